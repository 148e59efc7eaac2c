//! How long matching can be held up by a filter that comes or goes. A change has the matcher to itself.

use netx_signature::Matcher;
use netx_xpath::roxmltree;
use rand::{rngs::StdRng, seq::SliceRandom};

use crate::{
    measure::{CONTEXT, MILLION, compile, micros, parse},
    workload::{FILTERS, SHAPES, Shape, alert, zone_filter},
};

const ZONES: Shape = Shape {
    name: "1,000,000 zones",
    filter: |_, n| zone_filter(n),
    document: |rng| alert(rng, MILLION / 4, 1),
};

/// A document is matched after this many changes.
const CHANGES_A_DOCUMENT: usize = 100;

pub(crate) fn changes(rng: &mut StdRng) {
    println!(
        "{:32}{:>24}{:>24}{:>24}{:>24}",
        "µs: median, 99.9%, slowest", "adding", "removing", "a document meanwhile", "parsing alone"
    );
    row(&ZONES, MILLION, rng);
    SHAPES.iter().for_each(|shape| row(shape, FILTERS, rng));
}

/// Times each change alone, from no filters up to `count` and down again in another order. The documents between
/// would show work that a change had put off, and parsing them shows the machine's own pauses.
fn row(shape: &Shape, count: usize, rng: &mut StdRng) {
    let mut matcher = Matcher::default();
    let mut keys = Vec::from_iter(0..count);
    let [mut adding, mut removing, mut matching, mut parsing] = [(); 4].map(|()| Vec::with_capacity(count));
    let mut publish = |matcher: &Matcher<usize>, xml: String| {
        matching.push(micros(|| matcher.matches(&parse(&xml), &CONTEXT)));
        parsing.push(micros(|| roxmltree::Document::parse(&xml).unwrap()));
    };
    for keys in keys.chunks(CHANGES_A_DOCUMENT) {
        for &key in keys {
            let filter = compile(&(shape.filter)(rng, key));
            adding.push(micros(|| matcher.insert(key, filter)));
        }
        publish(&matcher, (shape.document)(rng));
    }
    keys.shuffle(rng);
    for keys in keys.chunks(CHANGES_A_DOCUMENT) {
        removing.extend(keys.iter().map(|key| micros(|| assert!(matcher.remove(key)))));
        publish(&matcher, (shape.document)(rng));
    }
    println!("{:32}{}", shape.name, [adding, removing, matching, parsing].map(spread).concat());
}

fn spread(mut times: Vec<f64>) -> String {
    times.sort_by(f64::total_cmp);
    let last = times.len() - 1;
    format!("{:10.1}{:7.0}{:7.0}", times[last / 2], times[last - last / 1000], times[last])
}
