//! Many filters against one document.

use netx_signature::{DocumentSignature, Matcher};
use rand::rngs::StdRng;

use crate::{
    measure::{
        CONTEXT, MILLION, Round, batch, compile, loaded, median, median_of, micros, parse, parsing,
        resident_bytes,
    },
    workload::{FILTERS, SHAPES, alert, zone_filter},
};

/// A matcher, and what it took a filter to compile and add them.
struct Loaded {
    matcher: Matcher<usize>,
    bytes: usize,
    parses: f64,
}

impl Loaded {
    fn new(xpaths: &[String], documents: &[String]) -> Self {
        let mut matcher = Matcher::default();
        let before = resident_bytes();
        let mut parses = 0.0;
        for (first, chunk) in (0..).step_by(1000).zip(xpaths.chunks(1000)) {
            let add = |(key, xpath): (_, &String)| matcher.insert(key, compile(xpath));
            parses += micros(|| (first..).zip(chunk).for_each(add)) / parsing(documents);
        }
        let bytes = resident_bytes().saturating_sub(before) / xpaths.len();
        Self { matcher, bytes, parses: parses / xpaths.len() as f64 }
    }
}

pub(crate) fn million(rng: &mut StdRng) {
    let xpaths = Vec::from_iter((0..MILLION).map(zone_filter));
    let Loaded { matcher: large, bytes, parses } = Loaded::new(&xpaths, &batch(50, || alert(rng, 1, 1)));
    let small = loaded((0..1000).map(zone_filter));

    let mut few = Vec::new();
    let mut many = Vec::new();
    let mut matches = 0;
    for _ in 0..400 {
        few.push(Round::run(&small, &batch(100, || alert(rng, 1000 / 4, 1))));
        let documents = batch(100, || alert(rng, MILLION / 4, 1));
        many.push(Round::run(&large, &documents));
        matches += large.matches(&parse(&documents[0]), &CONTEXT).len();
    }
    println!(
        "{} bytes a document, parsed in {:.1} µs; {:.1} matches",
        alert(rng, 1, 1).len(),
        median_of(&many, |round| round.parsing),
        matches as f64 / many.len() as f64
    );
    for (name, rounds) in [("1,000 filters", &few), ("1,000,000 filters", &many)] {
        let ratio = median_of(rounds, Round::ratio);
        let time = median_of(rounds, |round| round.matching);
        println!("{name:32}{ratio:.2}x parsing, {time:.1} µs");
    }
    let mut absent = Matcher::default();
    absent.insert(0, compile("/absent"));
    let none = Vec::from_iter((0..100).map(|_| Round::run(&absent, &batch(100, || alert(rng, 1, 1)))));
    println!("{:32}{:.2}x parsing", "one filter, and no candidate", median_of(&none, Round::ratio));
    let growth = median(many.iter().zip(&few).map(|(many, few)| many.matching / few.matching).collect());
    println!("{:32}{growth:.2}x 1,000 filters", "1,000,000 filters");
    println!("{:32}{bytes} bytes", "resident memory a filter");
    println!("{:32}{parses:.2}x parsing", "compiling and adding a filter");
}

pub(crate) fn shapes(rng: &mut StdRng) {
    println!(
        "{:32}{:>10}{:>12}{:>18}{:>16}{:>20}",
        "100,000 filters", "matches", "x parsing", "x 1,000 filters", "bytes a filter", "loading x parsing"
    );
    // Nothing is freed before the end, so that each shape's memory is new to the process.
    let mut kept = Vec::new();
    for shape in SHAPES {
        let xpaths = Vec::from_iter((0..FILTERS).map(|n| (shape.filter)(rng, n)));
        let Loaded { matcher, bytes, parses } = Loaded::new(&xpaths, &batch(50, || (shape.document)(rng)));
        let small = loaded(xpaths[..1000].iter().cloned());
        let mut rounds = Vec::new();
        let mut growth = Vec::new();
        let mut matches = 0;
        for _ in 0..40 {
            let documents = batch(100, || (shape.document)(rng));
            let round = Round::run(&matcher, &documents);
            growth.push(round.matching / Round::run(&small, &documents).matching);
            matches +=
                documents.iter().map(|xml| matcher.matches(&parse(xml), &CONTEXT).len()).sum::<usize>();
            rounds.push(round);
        }
        let matches = matches as f64 / 4000.0;
        let ratio = median_of(&rounds, Round::ratio);
        let growth = median(growth);
        println!("{:32}{matches:10.1}{ratio:12.2}{growth:18.2}{bytes:16}{parses:20.2}", shape.name);
        kept.push((xpaths, matcher, small));
    }
}

pub(crate) fn sizes(rng: &mut StdRng) {
    println!(
        "{:32}{:>10}{:>12}{:>18}",
        "100,000 filters, document bytes", "ns a byte", "x parsing", "signing x parsing"
    );
    let matcher = loaded((0..FILTERS).map(zone_filter));
    for infos in [1, 10, 100, 1000] {
        let mut rounds = Vec::new();
        let mut signing = Vec::new();
        let mut bytes = 0;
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
