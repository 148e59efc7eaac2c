//! Indexing what is asked for, beside indexing every word and none (Klemm et al.).
//!
//! Each policy has one overlay, which goes through the query rates from the lowest up, so the adaptive one
//! starts empty and never has a list that only a higher rate would have made.

use std::time::Duration;

use netx_schemas::{
    DocumentId,
    shard::Find,
    words::{Audit, Post, Prefilter},
};
use netx_search::keywords::Policy;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::{Instant, sleep_until};

use crate::{
    corpus::{Vocabulary, xml},
    overlay::{NODES, Overlay},
    popularity, simulate,
};

const DOCUMENTS: usize = 5000;
const WORDS: usize = 10_000;
const DAY: Duration = Duration::from_secs(24 * 3600);

/// A page of ten, and one more that shows whether there is another.
const HITS: u32 = 11;

/// The seconds between one node's queries, and the queries for which it is measured. The first row is the
/// first day, and the second only lets the index fill.
const STAGES: [(u64, u32); 7] = [
    (7200, 12_000),
    (7200, 96_000),
    (7200, 24_000),
    (1800, 24_000),
    (600, 24_000),
    (120, 24_000),
    (30, 24_000),
];
const FILLING: usize = 1;

/// With no index, a query costs the same at any rate.
const UNINDEXED_QUERIES: u32 = 1000;

struct Run {
    overlay: Overlay,
    vocabulary: Vocabulary,
    random: StdRng,
    ids: Vec<DocumentId>,
    replaced: usize,
    next_replacement: Instant,
}

/// Megabytes a day, over the whole overlay.
#[derive(Clone, Copy)]
struct Cost {
    all: f64,
    posts: f64,
    lists: usize,
}

impl Run {
    async fn new(policy: Policy) -> Self {
        let overlay = Overlay::new(policy);
        let vocabulary = Vocabulary::new(WORDS);
        let mut random = StdRng::seed_from_u64(3);
        let publish = |number| overlay.publish(number % NODES, xml(&vocabulary.document(&mut random)));
        let ids = (0..DOCUMENTS).map(publish).collect();
        popularity::converge(&overlay).await;
        if policy == Policy::Forever {
            for word in 0..WORDS {
                overlay.sift(word, Prefilter::Whole).await;
            }
        }
        Self { overlay, vocabulary, random, ids, replaced: 0, next_replacement: Instant::now() }
    }

    /// Audits and readings of the roster come days apart, so they are averaged over the whole run.
    fn audit_bytes(&self) -> u64 {
        self.overlay.network.bytes::<Audit>() + self.overlay.network.bytes::<Find>()
    }

    async fn stage(&mut self, (seconds, queries): (u64, u32)) -> Cost {
        let began = Instant::now();
        let gap = Duration::from_secs(seconds) / NODES as u32;
        let bytes = |run: &Self| {
            [run.overlay.network.all_bytes() - run.audit_bytes(), run.overlay.network.bytes::<Post>()]
        };
        let before = bytes(self);
        for due in (1..=queries).map(|query| began + gap * query) {
            while self.next_replacement <= due {
                sleep_until(self.next_replacement).await;
                let number = self.replaced % DOCUMENTS;
                self.overlay.withdraw(number % NODES, self.ids[number]);
                let words = self.vocabulary.document(&mut self.random);
                self.ids[number] = self.overlay.publish(number % NODES, xml(&words));
                self.replaced += 1;
                self.next_replacement += DAY / DOCUMENTS as u32;
            }
            sleep_until(due).await;
            let words = self.vocabulary.query(2, &mut self.random);
            self.overlay.rank(self.random.random_range(0..NODES), &words, " ", HITS).await;
        }
        let [all, posts] = [0, 1].map(|kind| daily(bytes(self)[kind] - before[kind], gap * queries));
        Cost { all, posts, lists: self.overlay.nodes.iter().map(|node| node.lists_held()).sum() }
    }
}

fn daily(bytes: u64, span: Duration) -> f64 {
    bytes as f64 / 1e6 / span.div_duration_f64(DAY)
}

/// The cost with no index, if each node asks every second.
fn unindexed() -> f64 {
    let overlay = Overlay::new(Policy::Adaptive);
    let vocabulary = Vocabulary::new(WORDS);
    let mut random = StdRng::seed_from_u64(3);
    let documents = Vec::from_iter((0..DOCUMENTS).map(|_| vocabulary.document(&mut random)));
    let ask = |_| {
        let words = vocabulary.query(2, &mut random);
        let has_all = |document: &&Vec<usize>| words.iter().all(|word| document.contains(word));
        overlay.ask_everyone(
            &words,
            |node| documents[node..].iter().step_by(NODES).filter(has_all).count(),
            HITS as usize,
        )
    };
    daily((0..UNINDEXED_QUERIES).map(ask).sum(), Duration::from_secs(UNINDEXED_QUERIES.into()) / NODES as u32)
}

/// The cost at each stage, and the part of it that is audits.
fn measure(policy: Policy) -> (Vec<Cost>, f64) {
    simulate(async {
        let mut run = Run::new(policy).await;
        let began = Instant::now();
        let before = run.audit_bytes();
        let mut costs = Vec::new();
        for stage in STAGES {
            costs.push(run.stage(stage).await);
        }
        let audits = daily(run.audit_bytes() - before, began.elapsed());
        (costs.into_iter().map(|cost| Cost { all: cost.all + audits, ..cost }).collect(), audits)
    })
}

pub(crate) fn run() {
    let unindexed_each_second = simulate(async { unindexed() });
    let [(every, every_audits), (adaptive, adaptive_audits)] =
        [Policy::Forever, Policy::Adaptive].map(measure);
    println!("\n{NODES} nodes, {DOCUMENTS} documents replaced daily, {WORDS} words: megabytes a day\n");
    println!("| A node asks every | No index | Every word | Adaptive | Against the better | Words indexed |");
    println!("|---|---|---|---|---|---|");
    for (stage, &(seconds, _)) in STAGES.iter().enumerate().filter(|&(stage, _)| stage != FILLING) {
        let none = unindexed_each_second / seconds as f64;
        let every = every[stage].all;
        let Cost { all, lists, .. } = adaptive[stage];
        let note = if stage == 0 { ", first day" } else { "" };
        println!(
            "| {seconds} s{note} | {none:.0} | {every:.0} | {all:.0} | {:.2}x | {lists} |",
            all / none.min(every)
        );
    }
    println!(
        "\nOf that, posts are {:.0} for every word and {:.0} for adaptive, and audits {every_audits:.0} and {adaptive_audits:.0}",
        every[FILLING + 1].posts,
        adaptive[FILLING + 1].posts,
    );
}
