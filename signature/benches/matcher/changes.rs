//! How long matching can be held up by a filter that comes or goes. A change has the matcher to itself.

use netx_signature::Matcher;
use rand::{RngExt, rngs::StdRng, seq::SliceRandom};

use crate::{
    measure::{CONTEXT, MILLION, batch, compile, median, micros, parse},
    workload::{FILTERS, SHAPES, Shape, alert, zone_filter},
};

const ZONES: Shape =
    Shape { name: "1,000,000 zones", filter: |_, n| zone_filter(n), document: |rng| alert(rng, MILLION / 4, 1) };

pub(crate) fn changes(rng: &mut StdRng) {
    println!(
        "{:32}{:>24}{:>24}{:>24}",
        "µs: median, 99.99%, slowest", "adding", "removing", "matching amid changes"
    );
    row(&ZONES, MILLION, rng);
    SHAPES.iter().for_each(|shape| row(shape, FILTERS, rng));
}

/// Times each change alone, from no filters up to `count` and down again in another order.
fn row(shape: &Shape, count: usize, rng: &mut StdRng) {
    let (mut matcher, mut keys) = (Matcher::default(), Vec::from_iter(0..count));
    let adding = spread(keys.iter().map(|&key| {
        let filter = compile(&(shape.filter)(rng, key));
        micros(|| matcher.insert(key, filter))
    }));
    let slowing = median((0..20).map(|_| slowing(&mut matcher, shape, rng)).collect());
    keys.shuffle(rng);
    let removing = spread(keys.iter().map(|key| micros(|| assert!(matcher.remove(key)))));
    println!("{:32}{adding:>24}{removing:>24}{slowing:23.2}x", shape.name);
}

/// The cost of a document when a filter is replaced before each, over its cost when none is. It would show work
/// that a change had put off.
fn slowing(matcher: &mut Matcher<usize>, shape: &Shape, rng: &mut StdRng) -> f64 {
    let [changing, steady] = [true, false].map(|changes| {
        let documents = batch(50, || (shape.document)(rng));
        let cost = |xml: &String| {
            if changes {
                let key = rng.random_range(0..matcher.len());
                matcher.insert(key, compile(&(shape.filter)(rng, key)));
            }
            micros(|| matcher.matches(&parse(xml), &CONTEXT))
        };
        median(documents.iter().map(cost).collect())
    });
    changing / steady
}

fn spread(times: impl Iterator<Item = f64>) -> String {
    let mut times = Vec::from_iter(times);
    times.sort_by(f64::total_cmp);
    let last = times.len() - 1;
    format!("{:.1}{:8.0}{:8.0}", times[last / 2], times[last - last / 10_000], times[last])
}
