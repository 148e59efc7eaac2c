//! Counting filters against plain ones while a list changes (Wang et al.).

use std::{
    collections::BTreeSet,
    hint::black_box,
    ops::Range,
    time::{Duration, Instant},
};

use netx_schemas::DocumentId;
use netx_search::keywords::bloom::{Bloom, Counting};

const LIST: usize = 20_000;
const BITS: usize = 1 << 18;

/// The churn comes in this many steps, with a query after each.
const QUERIES: usize = 100;

/// The least of several runs, which other work on the machine disturbs the least.
fn timed(mut run: impl FnMut() -> Bloom) -> (Duration, Bloom) {
    let mut once = || {
        let began = Instant::now();
        let filter = run();
        (began.elapsed(), filter)
    };
    (0..9).map(|_| once()).min_by_key(|(took, _)| *took).expect("it ran")
}

pub(crate) fn run() {
    let ids: Vec<_> = (0..3 * LIST).map(|number| DocumentId::of(&number.to_le_bytes())).collect();
    let part = |numbers: Range<usize>| ids[numbers].iter().copied();
    // It shares half of the first list as that was, and keeps its own copies of the documents that leave.
    let other: BTreeSet<_> = part(0..LIST).step_by(2).chain(part(2 * LIST..5 * LIST / 2)).collect();
    let mut first = Counting::with_room(LIST);
    part(0..LIST).for_each(|id| first.insert(id));

    println!("\nA list of {LIST} under churn: the recall of OR as published, and CPU for a query\n");
    println!("| Churn | Never rebuilt | Rebuilt | Counting | Rebuilding | Counting and folding |");
    println!("|---|---|---|---|---|---|");
    for percent in (20..=70).step_by(10) {
        let gone = LIST * percent / 100;
        let step = LIST * percent / 100 / QUERIES;
        let starts = || (1..=QUERIES).map(|query| query * step);
        let (rebuilding, rebuilt) = timed(|| {
            let filters = starts().map(|start| black_box(Bloom::of(part(start..start + LIST), BITS)));
            filters.reduce(|_, later| later).expect("there are queries")
        });
        let (folding, folded) = timed(|| {
            let mut counting = first.clone();
            let filters = starts().map(|start| {
                part(start - step..start).for_each(|id| counting.remove(id));
                part(start + LIST - step..start + LIST).for_each(|id| counting.insert(id));
                black_box(counting.fold(BITS).expect("it is large enough"))
            });
            filters.reduce(|_, later| later).expect("there are queries")
        });
        assert!(part(gone..gone + LIST).all(|id| folded.passes(id)), "an AND would miss a hit");

        let union = other.iter().copied().chain(part(gone..gone + LIST)).collect::<BTreeSet<_>>().len();
        let recall = |filter: &Bloom| {
            100.0 * (LIST + other.iter().filter(|&&id| !filter.passes(id)).count()) as f64 / union as f64
        };
        println!(
            "| {percent}% | {:.1}% | {:.1}% | {:.1}% | {} µs | {} µs |",
            recall(&Bloom::of(part(0..gone + LIST), BITS)),
            recall(&rebuilt),
            recall(&folded),
            (rebuilding / QUERIES as u32).as_micros(),
            (folding / QUERIES as u32).as_micros(),
        );
    }
}
