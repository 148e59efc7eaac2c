//! The cost of matching, in units of roxmltree parsing the same documents.
//!
//! `cargo bench -p netx-signature --bench matcher -- [million] [shapes] [sizes] [query]`

mod workload;

use std::hint::black_box;

use cpu_time::ThreadTime;
use netx_signature::{DocumentIndex, DocumentSignature, FilterSignature, Matcher};
use netx_xpath::{Context, Document, Filter, Limits, roxmltree};
use rand::{SeedableRng, rngs::StdRng};
use workload::{FILTERS, SHAPES, alert, zone_filter};

const CONTEXT: Context = Context { published_ms: 0, work_max: u64::MAX };
const MILLION: usize = 1_000_000;

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let parts: [(_, fn(&mut StdRng)); _] =
        [("million", million), ("shapes", shapes), ("sizes", sizes), ("query", query)];
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|wanted| wanted == name) {
            part(&mut StdRng::seed_from_u64(1));
            println!();
        }
    }
}

fn compile(xpath: &str) -> Filter {
    Filter::compile(&xpath.into(), &Limits::default()).unwrap()
}

fn parse(xml: &str) -> Document {
    Document::parse(xml.as_bytes(), &Limits::default()).unwrap()
}

/// This thread's processor time, which other work on the machine disturbs less than it does the clock.
fn micros<T>(work: impl FnOnce() -> T) -> f64 {
    let start = ThreadTime::now();
    black_box(work());
    start.elapsed().as_secs_f64() * 1e6
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn resident_bytes() -> usize {
    memory_stats::memory_stats().unwrap().physical_mem
}

fn loaded(filters: impl Iterator<Item = String>) -> (Matcher<usize>, Vec<Filter>) {
    let (mut matcher, filters) = (Matcher::default(), Vec::from_iter(filters.map(|xpath| compile(&xpath))));
    filters.iter().enumerate().for_each(|(key, filter)| matcher.insert(key, filter.clone()));
    (matcher, filters)
}

/// Microseconds a document, over one batch.
#[derive(Clone, Copy)]
struct Round {
    parsing: f64,
    matching: f64,
}

impl Round {
    /// Matching takes in decoding, parsing, signing, the index and exact evaluation. It meets each document once,
    /// so the filters that it reaches are as cold as in real use.
    fn run(matcher: &Matcher<usize>, batch: &[String]) -> Self {
        let parse_all =
            || batch.iter().for_each(|xml| drop(black_box(roxmltree::Document::parse(xml).unwrap())));
        parse_all();
        let parsing = micros(parse_all);
        let matching =
            micros(|| batch.iter().for_each(|xml| drop(black_box(matcher.matches(&parse(xml), &CONTEXT)))));
        Self { parsing: parsing / batch.len() as f64, matching: matching / batch.len() as f64 }
    }

    fn ratio(&self) -> f64 {
        self.matching / self.parsing
    }
}

fn median_of(rounds: &[Round], figure: impl Fn(&Round) -> f64) -> f64 {
    median(rounds.iter().map(figure).collect())
}

fn batch(count: usize, document: impl FnMut() -> String) -> Vec<String> {
    std::iter::repeat_with(document).take(count).collect()
}

fn million(rng: &mut StdRng) {
    let (xpaths, before) = (Vec::from_iter((0..MILLION).map(zone_filter)), resident_bytes());
    let (mut large, mut loads) = (Matcher::default(), Vec::new());
    for (number, chunk) in xpaths.chunks(100).enumerate() {
        loads.push(micros(|| {
            (number * 100..).zip(chunk).for_each(|(key, xpath)| large.insert(key, compile(xpath)))
        }));
    }
    let bytes = (resident_bytes() - before) / MILLION;
    let (small, _) = loaded((0..1000).map(zone_filter));

    let (mut few, mut many, mut matches) = (Vec::new(), Vec::new(), 0);
    for _ in 0..200 {
        few.push(Round::run(&small, &batch(100, || alert(rng, 1000 / 4, 1))));
        let documents = batch(100, || alert(rng, MILLION / 4, 1));
        many.push(Round::run(&large, &documents));
        matches += large.matches(&parse(&documents[0]), &CONTEXT).len();
    }
    let keys = Vec::from_iter((0..MILLION).map(|key| key * 7919 % MILLION));
    let removals =
        Vec::from_iter(keys.chunks(100).map(|keys| micros(|| keys.iter().all(|key| large.remove(key)))));

    let parsing = median_of(&many, |round| round.parsing);
    println!(
        "{} bytes a document, parsed in {parsing:.1} µs; {:.1} matches",
        alert(rng, 1, 1).len(),
        matches as f64 / 200.0
    );
    println!("{:32}{:.2}x parsing", "1,000 filters", median_of(&few, Round::ratio));
    println!("{:32}{:.2}x parsing", "1,000,000 filters", median_of(&many, Round::ratio));
    let growth = median(many.iter().zip(&few).map(|(many, few)| many.matching / few.matching).collect());
    println!("{:32}{growth:.2}x 1,000 filters", "1,000,000 filters");
    println!("{:32}{bytes} bytes", "resident memory a filter");
    for (name, hundreds) in [("compiling and adding a filter", loads), ("removing a filter", removals)] {
        let (mean, longest) =
            (hundreds.iter().sum::<f64>() / MILLION as f64, hundreds.iter().copied().fold(0.0, f64::max));
        println!(
            "{name:32}{:.2}x parsing; the slowest 100 in a row took {:.1} ms",
            mean / parsing,
            longest / 1e3
        );
    }
}

fn shapes(rng: &mut StdRng) {
    println!("{:32}{:>10}{:>12}{:>18}", "100,000 filters", "matches", "x parsing", "of which matches'");
    for shape in SHAPES {
        let (matcher, filters) = loaded((0..FILTERS).map(|n| (shape.filter)(rng, n)));
        let (mut rounds, mut own, mut matches) = (Vec::new(), Vec::new(), 0);
        for _ in 0..40 {
            let documents = batch(100, || (shape.document)(rng));
            let round = Round::run(&matcher, &documents);
            let documents = Vec::from_iter(documents.iter().map(|xml| parse(xml)));
            let mut pairs = Vec::new();
            for document in &documents {
                pairs.extend(
                    matcher.matches(document, &CONTEXT).iter().map(|&(key, _)| (document, &filters[key])),
                );
            }
            matches += pairs.len();
            pairs.dedup_by(|a, b| std::ptr::eq(a.0, b.0) && a.1 == b.1);
            let evaluating =
                micros(|| pairs.iter().all(|(document, filter)| filter.matches(document, &CONTEXT).unwrap()));
            own.push(evaluating / 100.0 / round.parsing);
            rounds.push(round);
        }
        let ratio = median_of(&rounds, Round::ratio);
        println!("{:32}{:10.1}{ratio:12.2}{:18.2}", shape.name, matches as f64 / 4000.0, median(own));
    }
}

fn sizes(rng: &mut StdRng) {
    println!(
        "{:32}{:>10}{:>12}{:>18}",
        "100,000 filters, document bytes", "ns a byte", "x parsing", "signing x parsing"
    );
    let (matcher, _) = loaded((0..FILTERS).map(zone_filter));
    for infos in [1, 10, 100, 1000] {
        let (mut rounds, mut signing, mut bytes) = (Vec::new(), Vec::new(), 0);
        for _ in 0..15 {
            // More zones for more blocks, so that every size has a few matches.
            let documents = batch((200 / infos).max(2), || alert(rng, FILTERS / 4 * infos, infos));
            let round = Round::run(&matcher, &documents);
            let parsed = parse(&documents[0]);
            let each =
                documents.iter().map(|xml| parse(xml)).map(|one| micros(|| DocumentSignature::of(&one)));
            signing.push(median(each.collect()) / round.parsing);
            bytes = parsed.text().len();
            rounds.push(round);
        }
        let nanos = median_of(&rounds, |round| round.matching) * 1e3 / bytes as f64;
        println!("{bytes:<32}{nanos:10.1}{:12.2}{:18.2}", median_of(&rounds, Round::ratio), median(signing));
    }
}

/// The scan is really run, over documents already in memory, as they go into the index.
fn query(rng: &mut StdRng) {
    const ZONES: usize = MILLION / 20;
    let filter = |zone| compile(&format!("//info[area/zone='Z{zone}' and magnitude > 5]"));
    let document = |key: usize| alert(&mut StdRng::seed_from_u64(key as u64), ZONES, 1);
    let (mut index, before, scanned) = (DocumentIndex::default(), resident_bytes(), filter(0));
    let (mut scanning, mut indexing, mut due) = (0.0, 0.0, 0);
    for first in (0..MILLION).step_by(100) {
        let documents = Vec::from_iter((first..first + 100).map(document));
        let mut signatures = Vec::new();
        scanning += micros(|| {
            due += documents.iter().filter(|xml| scanned.matches(&parse(xml), &CONTEXT).unwrap()).count()
        });
        signatures.extend(documents.iter().map(|xml| DocumentSignature::of(&parse(xml))));
        indexing +=
            micros(|| (first..).zip(&signatures).for_each(|(key, signature)| index.insert(key, signature)));
    }
    let bytes = resident_bytes().saturating_sub(before) / MILLION;
    let (mut times, mut hits) = (Vec::new(), Vec::new());
    for zone in std::iter::once(0).chain((0..100).map(|_| rand::RngExt::random_range(rng, 0..ZONES))) {
        let (filter, mut keys) = (filter(zone), Vec::new());
        let finding = micros(|| keys = index.candidates(&FilterSignature::of(&filter)));
        let found = Vec::from_iter(keys.into_iter().map(document));
        let evaluating = micros(|| {
            hits.push(found.iter().filter(|xml| filter.matches(&parse(xml), &CONTEXT).unwrap()).count())
        });
        times.push(finding + evaluating);
    }
    assert_eq!(hits[0], due, "the index and the scan disagree");
    let (time, hits) = (median(times), hits.iter().sum::<usize>() / hits.len());
    println!(
        "a query with {hits} hits among 1,000,000 documents: {time:.0} µs, {:.0}x faster than a scan",
        scanning / time
    );
    println!("the index takes {:.1} µs and {bytes} bytes a document", indexing / MILLION as f64);
}
