//! Numeric ranges, which no factor can express.
//!
//! `a > 10 and a < 20` is true of a document whose two `a` are 5 and 25. So a document does not give points but a
//! span for each name, from its least number to its greatest, and a range needs only to overlap that.

use std::collections::BTreeMap;

use super::slab::Id;
use crate::feature::Tag;

/// Some number of a name is at least `low`, and some number is at most `high`. Neither is NaN.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interval {
    pub(crate) tag: Tag,
    pub(crate) low: f64,
    pub(crate) high: f64,
}

impl Interval {
    pub(crate) fn width(&self) -> f64 {
        (self.high - self.low).max(0.0)
    }

    fn overlaps(&self, span: &Self) -> bool {
        self.low <= span.high && self.high >= span.low
    }
}

/// The span of each name's numbers in a document, in order of name.
#[derive(Default)]
pub(crate) struct Spans(Vec<Interval>);

impl Spans {
    pub(crate) fn of(mut intervals: Vec<Interval>) -> Self {
        intervals.sort_unstable_by_key(|interval| interval.tag);
        intervals.dedup_by(|next, span| {
            let same_name = next.tag == span.tag;
            if same_name {
                (span.low, span.high) = (span.low.min(next.low), span.high.max(next.high));
            }
            same_name
        });
        Self(intervals)
    }

    pub(crate) fn meet(&self, interval: &Interval) -> bool {
        self.0
            .binary_search_by_key(&interval.tag, |span| span.tag)
            .is_ok_and(|at| interval.overlaps(&self.0[at]))
    }
}

/// Intervals of like width share a shelf, sorted by one end. Those that overlap a span are then one run of it,
/// of which at least about half really do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shelf {
    /// Open below, so sorted by the negated upper end.
    AtMost,
    /// Sorted by the lower end, and narrower than the float that has these bits.
    Within(u64),
}

/// The ids of profiles, by their first interval. The second is kept at hand, which settles a box on the spot.
#[derive(Default)]
pub(super) struct IntervalIndex(BTreeMap<(Tag, Shelf), Shelved>);

type Shelved = BTreeMap<(i64, Id), [Interval; 2]>;

/// Sorts as the float does.
fn rank(end: f64) -> i64 {
    let magnitude = end.abs().to_bits() as i64;
    if end < 0.0 { -magnitude } else { magnitude }
}

fn position(interval: &Interval) -> ((Tag, Shelf), i64) {
    if interval.low == f64::NEG_INFINITY {
        return ((interval.tag, Shelf::AtMost), rank(-interval.high));
    }
    let next_power_of_two = ((interval.width().abs().to_bits() >> 52) + 1) << 52;
    ((interval.tag, Shelf::Within(next_power_of_two.min(f64::INFINITY.to_bits()))), rank(interval.low))
}

impl IntervalIndex {
    pub(super) fn insert(&mut self, id: Id, first: &Interval, second: Option<&Interval>) {
        let (shelf, end) = position(first);
        self.0.entry(shelf).or_default().insert((end, id), [*first, *second.unwrap_or(first)]);
    }

    pub(super) fn remove(&mut self, id: Id, first: &Interval) {
        let (shelf, end) = position(first);
        if let Some(shelved) = self.0.get_mut(&shelf) {
            shelved.remove(&(end, id));
            if shelved.is_empty() {
                self.0.remove(&shelf);
            }
        }
    }

    pub(super) fn search(&self, spans: &Spans, found: &mut Vec<Id>) {
        for span in &spans.0 {
            let shelves = self.0.range((span.tag, Shelf::AtMost)..=(span.tag, Shelf::Within(u64::MAX)));
            for (&(_, shelf), shelved) in shelves {
                let (from, to) = match shelf {
                    Shelf::AtMost => (f64::NEG_INFINITY, -span.low),
                    // `max` turns the NaN of infinity less infinity into no bound.
                    Shelf::Within(bits) => {
                        ((span.low - f64::from_bits(bits)).max(f64::NEG_INFINITY), span.high)
                    }
                };
                for (&(_, id), [first, second]) in shelved.range((rank(from), 0)..=(rank(to), Id::MAX)) {
                    if spans.meet(second) && first.overlaps(span) {
                        found.push(id);
                    }
                }
            }
        }
    }
}
