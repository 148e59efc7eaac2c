//! Finds the profiles whose intervals overlap a document's spans.

use std::collections::BTreeMap;

use super::slab::Id;
use crate::{
    feature::Tag,
    interval::{Interval, Rank, Spans},
};

/// Profiles by their first interval. The second is kept at hand, which settles a box on the spot.
#[derive(Default)]
pub(super) struct RangeIndex(BTreeMap<Shelf, BTreeMap<(Rank, Id), Rest>>);

/// Intervals of like width share a shelf, sorted by their lower end. Those that overlap a span are then within one
/// run of it, and make up about half of that run or more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shelf {
    tag: Tag,
    second_tag: Tag,
    /// Intervals that are open below are shelved in mirror image, open above.
    mirrored: bool,
    /// No interval here is wider.
    width: u32,
}

struct Rest {
    high: Rank,
    second: (Rank, Rank),
}

fn mirror(interval: Interval, mirrored: bool) -> Interval {
    if mirrored { Interval { low: !interval.high, high: !interval.low, ..interval } } else { interval }
}

fn position(intervals: &[Interval]) -> (Shelf, Rank, Rest) {
    let mirrored = intervals[0].low == Rank::MIN;
    let (first, second) = (mirror(intervals[0], mirrored), intervals.get(1).unwrap_or(&intervals[0]));
    let width = u32::MAX >> (first.width() | 1).leading_zeros();
    let shelf = Shelf { tag: first.tag, second_tag: second.tag, mirrored, width };
    (shelf, first.low, Rest { high: first.high, second: (second.low, second.high) })
}

impl RangeIndex {
    /// There is at least one interval.
    pub(super) fn insert(&mut self, id: Id, intervals: &[Interval]) {
        let (shelf, low, rest) = position(intervals);
        self.0.entry(shelf).or_default().insert((low, id), rest);
    }

    pub(super) fn remove(&mut self, id: Id, intervals: &[Interval]) {
        let (shelf, low, _) = position(intervals);
        if let Some(shelved) = self.0.get_mut(&shelf) {
            shelved.remove(&(low, id));
            if shelved.is_empty() {
                self.0.remove(&shelf);
            }
        }
    }

    pub(super) fn search(&self, spans: &Spans, found: &mut Vec<Id>) {
        let mut search_shelf = |(shelf, shelved): (&Shelf, &BTreeMap<(Rank, Id), Rest>)| {
            let (Some(span), Some(second_span)) = (spans.get(shelf.tag), spans.get(shelf.second_tag)) else {
                return;
            };
            let span = mirror(span, shelf.mirrored);
            let run = (span.low.saturating_sub_unsigned(shelf.width), 0)..=(span.high, Id::MAX);
            for (&(_, id), &Rest { high, second }) in shelved.range(run) {
                if (second.0 <= second_span.high) & (second.1 >= second_span.low) & (high >= span.low) {
                    found.push(id);
                }
            }
        };
        match spans.listed() {
            Some(listed) if listed.len() < self.0.len() => {
                for &Interval { tag, .. } in listed {
                    let shelves = self.0.range(Shelf { tag, second_tag: 0, mirrored: false, width: 0 }..);
                    shelves.take_while(|(shelf, _)| shelf.tag == tag).for_each(&mut search_shelf);
                }
            }
            _ => self.0.iter().for_each(search_shelf),
        }
    }
}
