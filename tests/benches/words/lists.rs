//! AND and OR over 370,000 documents (Chen et al.), with every hit fetched.

use std::collections::BTreeSet;

use netx_schemas::{
    DocumentId,
    call::Call,
    pack,
    words::{Kept, Lead, Prefilter, Ranking, Sift, Sifted},
};
use netx_search::keywords::{
    Policy,
    bloom::{self, Bloom},
    fingerprints,
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{
    corpus::{Vocabulary, xml},
    overlay::{NODES, Overlay},
    popularity, simulate,
};

const DOCUMENTS: usize = 370_000;
const WORDS: usize = 100_000;
const QUERIES: usize = 400;
const ALL_HITS: u32 = 100_000;

/// Zipf's words are independent, so pairs of further words are planted. The first has this many documents,
/// of which this percentage have the second.
const OVERLAPS: [(usize, usize); 8] =
    [(5000, 0), (5000, 10), (5000, 25), (5000, 50), (5000, 75), (5000, 90), (5000, 100), (200, 100)];
const PLANTED_DOCUMENTS: usize = 5000;

fn planted(row: usize) -> [usize; 2] {
    [WORDS + 2 * row, WORDS + 2 * row + 1]
}

struct Bench {
    overlay: Overlay,
    ids: Vec<DocumentId>,
    /// The truth: the documents of each word.
    having: Vec<Vec<u32>>,
    random: StdRng,
}

/// Bytes, summed over queries.
#[derive(Default)]
struct And {
    whole: u64,
    /// What the last four share: the query, and the hits with their owners.
    delivery: u64,
    forward: u64,
    least_error: u64,
    least_traffic: u64,
    planner: u64,
    better_of_two: u64,
}

#[derive(Default)]
struct Or {
    whole: u64,
    planner: u64,
    worst_ratio: f64,
    published: u64,
    hits: usize,
    published_hits: usize,
}

fn found(ranking: &Ranking) -> BTreeSet<DocumentId> {
    ranking.candidates.iter().map(|candidate| candidate.id).collect()
}

impl Bench {
    fn new(vocabulary: &Vocabulary) -> Self {
        let overlay = Overlay::new(Policy::Adaptive);
        let mut random = StdRng::seed_from_u64(2);
        let mut ids = Vec::new();
        let mut having = vec![Vec::new(); WORDS + 2 * OVERLAPS.len()];
        for number in 0..DOCUMENTS {
            let mut words = vocabulary.document(&mut random);
            for (row, &(size, overlap)) in OVERLAPS.iter().enumerate() {
                let start = size * (100 - overlap) / 100;
                let has = [number < size, (start..start + PLANTED_DOCUMENTS).contains(&number)];
                words.extend(planted(row).into_iter().zip(has).filter_map(|(word, has)| has.then_some(word)));
            }
            ids.push(overlay.publish(number % NODES, xml(&words)));
            words.sort_unstable();
            words.dedup();
            words.into_iter().for_each(|word| having[word].push(number as u32));
        }
        Self { overlay, ids, having, random }
    }

    fn truth(&self, word: usize) -> BTreeSet<DocumentId> {
        self.having[word].iter().map(|&number| self.ids[number as usize]).collect()
    }

    /// The bytes of the lists sent whole, which also enters the words.
    async fn whole(&self, words: &[usize]) -> u64 {
        let mut bytes = 0;
        for &word in words {
            bytes += self.overlay.sift(word, Prefilter::Whole).await.1;
        }
        bytes
    }

    /// The hits, then the bytes between the lists and those to and from the leader.
    async fn search(&mut self, words: &[usize], joiner: &str) -> (BTreeSet<DocumentId>, u64, u64) {
        let network = &self.overlay.network;
        let before = (network.bytes::<Sift>(), network.bytes::<Lead>());
        let ranking = self.overlay.rank(self.random.random_range(0..NODES), words, joiner, ALL_HITS).await;
        (found(&ranking), network.bytes::<Sift>() - before.0, network.bytes::<Lead>() - before.1)
    }

    /// The baselines know the true sizes, and so always take the words in the best order.
    async fn and(&mut self, mut words: Vec<usize>, sum: &mut And) {
        sum.whole += self.whole(&words).await;
        let (hits, planner, delivery) = self.search(&words, " ").await;
        words.sort_by_key(|&word| self.having[word].len());
        let mut left = self.truth(words[0]);
        for &word in &words[1..] {
            if left.is_empty() {
                break;
            }
            let list = self.truth(word);
            let ids = || left.iter().copied();
            let strangers = (list.len() - list.intersection(&left).count()) as f64;
            let filtered = async |bits| {
                self.overlay.sift(word, Prefilter::Passing(Bloom::of(ids(), bits).into_wire())).await.1
            };
            let is_clean = |&bits: &usize| strangers * bloom::false_positive_rate(bits, left.len()) < 0.01;
            sum.least_error += filtered(bloom::sizes().find(is_clean).expect("some size is enough")).await;
            let filter = filtered(bloom::cheapest(left.len(), strangers, 88.0).0).await;
            let forward = self
                .overlay
                .sift(word, Prefilter::Among(fingerprints::of(ids(), fingerprints::FULL_BITS)))
                .await
                .1;
            sum.least_traffic += filter;
            sum.forward += forward;
            sum.better_of_two += filter.min(forward);
            left = &left & &list;
        }
        assert_eq!(hits, left, "{words:?}");
        sum.planner += planner;
        sum.delivery += delivery;
    }

    async fn or(&mut self, mut words: Vec<usize>, sum: &mut Or) {
        let whole = self.whole(&words).await;
        let (hits, planner, _) = self.search(&words, " OR ").await;
        words.sort_by_key(|&word| self.having[word].len());
        let shorter = self.truth(words[0]);
        assert_eq!(hits, &shorter | &self.truth(words[1]), "{words:?}");
        sum.whole += whole;
        sum.planner += planner;
        sum.hits += hits.len();
        sum.worst_ratio = sum.worst_ratio.max(planner as f64 / whole as f64);

        // As published: one list whole, a filter of it with 8 to 16 bits an id, and only what that lacks.
        let bits = bloom::sizes().find(|&bits| bits >= 8 * shorter.len()).expect("some size is enough");
        let filter = Bloom::of(shorter.iter().copied(), bits).into_wire();
        let (sifted, exact_bytes) = self.overlay.sift(words[1], Prefilter::Lacking(filter)).await;
        let Kept::Split { lacking, .. } = sifted.kept.clone() else { panic!("the reply is of another kind") };
        sum.published_hits += shorter.len() + lacking.len();
        let bytes = |sifted: &Sifted| pack(Sift::KIND, sifted).len() as u64;
        let withheld_bytes = bytes(&sifted) - bytes(&Sifted { kept: Kept::Ids(lacking), ..sifted });
        sum.published += self.whole(&words[..1]).await + exact_bytes - withheld_bytes;
    }
}

fn fingerprint_or(label: &str, sum: &Or) {
    let share = |bytes| 100.0 * bytes as f64 / sum.whole as f64;
    let recall = 100.0 * sum.published_hits as f64 / sum.hits as f64;
    println!("| {label} | {:.1}% | {:.1}% | {recall:.2}% |", share(sum.planner), share(sum.published));
}

pub(crate) fn run() {
    simulate(async {
        let vocabulary = Vocabulary::new(WORDS);
        let mut bench = Bench::new(&vocabulary);
        popularity::report(&bench.overlay, &bench.having.iter().map(Vec::len).collect::<Vec<_>>()).await;
        let pairs: Vec<_> = (0..QUERIES).map(|_| vocabulary.query(2, &mut bench.random)).collect();
        let triples: Vec<_> = (0..QUERIES / 4).map(|_| vocabulary.query(3, &mut bench.random)).collect();

        for queries in [&pairs, &triples] {
            let mut sum = And::default();
            for words in queries {
                bench.and(words.clone(), &mut sum).await;
            }
            let mean = |bytes| bytes / queries.len() as u64;
            println!("\nAND of {} words, {} queries, all exact\n", queries[0].len(), queries.len());
            println!("| Method | Bytes between lists | With the hits | Saving |\n|---|---|---|---|");
            println!("| Whole lists | {0} | {0} | |", mean(sum.whole));
            for (method, bytes) in [
                ("Forwarding the shorter", sum.forward),
                ("Filter of least error", sum.least_error),
                ("Filter of least traffic", sum.least_traffic),
                ("The better of those for each query", sum.better_of_two),
                ("netx", sum.planner),
            ] {
                let saving = 100.0 - 100.0 * (bytes + sum.delivery) as f64 / sum.whole as f64;
                println!("| {method} | {} | {} | {saving:.1}% |", mean(bytes), mean(bytes + sum.delivery));
            }
        }

        println!("\nAND with a list of {PLANTED_DOCUMENTS}, in bytes between them\n");
        println!("| Overlap | Forwarding | Filter | netx, first time | netx, again |\n|---|---|---|---|---|");
        for (row, &(size, overlap)) in OVERLAPS.iter().enumerate() {
            let mut sums = [And::default(), And::default()];
            for sum in &mut sums {
                bench.and(planted(row).into(), sum).await;
            }
            let [And { forward, least_traffic, planner, .. }, again] = sums;
            println!(
                "| {overlap}% of {size} | {forward} | {least_traffic} | {planner} | {} |",
                again.planner
            );
        }

        println!("\nOR, all exact, in bytes against whole lists\n");
        println!("| Overlap | netx | As published | Its recall |\n|---|---|---|---|");
        for (row, &(size, overlap)) in OVERLAPS.iter().enumerate() {
            let mut sum = Or::default();
            bench.or(planted(row).into(), &mut sum).await;
            fingerprint_or(&format!("{overlap}% of {size}"), &sum);
        }
        let mut sum = Or::default();
        for words in pairs {
            bench.or(words, &mut sum).await;
        }
        fingerprint_or("Zipf queries", &sum);
        println!("\nThe dearest of those queries took {:.1}% of whole lists", 100.0 * sum.worst_ratio);
    });
}
