//! Finds the profiles whose intervals overlap a document's spans.

use std::collections::BTreeMap;

use super::slab::Id;
use crate::{
    feature::Tag,
    interval::{Interval, Rank, Spans},
};

/// Profiles by their first interval. The second is stored with it, so both are tested in one pass.
#[derive(Default)]
pub(super) struct RangeIndex(BTreeMap<WidthClass, SortedIntervals>);

/// Intervals of like width share a class, sorted by their lower end. Those that overlap a span are then within one
/// run of it, and make up about half of that run or more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WidthClass {
    tag: Tag,
    second_tag: Tag,
    /// Intervals that are open below are stored in mirror image, open above.
    mirrored: bool,
    /// No interval here is wider.
    width: u32,
}

struct Entry {
    /// The lower end comes first.
    key: (Rank, Id),
    high: Rank,
    second: (Rank, Rank),
}

/// A page is halved when it has this many entries.
const PAGE: usize = 64;

/// Entries in order, in pages that are never empty. A search reads hundreds in a row, for which the nodes of a
/// `BTreeMap` are too small.
#[derive(Default)]
struct SortedIntervals {
    pages: Vec<Vec<Entry>>,
    /// The least key that each page after the first may have.
    bounds: Vec<(Rank, Id)>,
}

impl SortedIntervals {
    fn page_of(&self, key: (Rank, Id)) -> usize {
        self.bounds.partition_point(|&bound| bound <= key)
    }

    fn insert(&mut self, entry: Entry) {
        let page = self.page_of(entry.key);
        let Some(entries) = self.pages.get_mut(page) else {
            self.pages = vec![vec![entry]];
            return;
        };
        entries.insert(entries.partition_point(|held| held.key < entry.key), entry);
        if entries.len() == PAGE {
            let upper = entries.split_off(PAGE / 2);
            self.bounds.insert(page, upper[0].key);
            self.pages.insert(page + 1, upper);
        }
    }

    fn remove(&mut self, key: (Rank, Id)) {
        let page = self.page_of(key);
        let entries = &mut self.pages[page];
        entries.retain(|entry| entry.key != key);
        if entries.is_empty() {
            self.pages.remove(page);
            if !self.bounds.is_empty() {
                self.bounds.remove(page.saturating_sub(1));
            }
        } else if entries.len() * 4 < entries.capacity() {
            entries.shrink_to_fit();
        }
    }

    /// The pages that may have a lower end from `least` to `most`.
    fn between(&self, least: Rank, most: Rank) -> &[Vec<Entry>] {
        &self.pages[self.page_of((least, 0))..=self.page_of((most, Id::MAX))]
    }
}

fn mirror(interval: Interval, mirrored: bool) -> Interval {
    if mirrored { Interval { low: !interval.high, high: !interval.low, ..interval } } else { interval }
}

fn position(id: Id, intervals: &[Interval]) -> (WidthClass, Entry) {
    let mirrored = intervals[0].low == Rank::MIN;
    let first = mirror(intervals[0], mirrored);
    let second = intervals.get(1).unwrap_or(&intervals[0]);
    let width = u32::MAX >> (first.width() | 1).leading_zeros();
    let class = WidthClass { tag: first.tag, second_tag: second.tag, mirrored, width };
    (class, Entry { key: (first.low, id), high: first.high, second: (second.low, second.high) })
}

impl RangeIndex {
    /// There is at least one interval.
    pub(super) fn insert(&mut self, id: Id, intervals: &[Interval]) {
        let (class, entry) = position(id, intervals);
        self.0.entry(class).or_default().insert(entry);
    }

    pub(super) fn remove(&mut self, id: Id, intervals: &[Interval]) {
        let (class, entry) = position(id, intervals);
        if let Some(sorted) = self.0.get_mut(&class) {
            sorted.remove(entry.key);
            if sorted.pages.is_empty() {
                self.0.remove(&class);
            }
        }
    }

    pub(super) fn search(&self, spans: &Spans, found: &mut Vec<Id>) {
        let mut search_class = |(class, sorted): (&WidthClass, &SortedIntervals)| {
            let (Some(span), Some(second_span)) = (spans.get(class.tag), spans.get(class.second_tag)) else {
                return;
            };
            let span = mirror(span, class.mirrored);
            let run = sorted.between(span.low.saturating_sub_unsigned(class.width), span.high);
            for entries in run {
                for &Entry { key: (low, id), high, second } in entries {
                    let overlaps = (low <= span.high) & (high >= span.low);
                    if overlaps & (second.0 <= second_span.high) & (second.1 >= second_span.low) {
                        found.push(id);
                    }
                }
            }
        };
        match spans.listed() {
            Some(listed) if listed.len() < self.0.len() => {
                for &Interval { tag, .. } in listed {
                    let classes =
                        self.0.range(WidthClass { tag, second_tag: 0, mirrored: false, width: 0 }..);
                    classes.take_while(|(class, _)| class.tag == tag).for_each(&mut search_class);
                }
            }
            _ => self.0.iter().for_each(search_class),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_scan_while_pages_split_and_empty() {
        let rng = &mut StdRng::seed_from_u64(1);
        let interval = |rng: &mut StdRng| {
            let low = rng.random_range(-100..100);
            Interval { tag: 1, low, high: low + rng.random_range(0..8) }
        };
        let check = |index: &RangeIndex, held: &[(Id, Interval)], span: Interval| {
            let mut found = Vec::new();
            index.search(&Spans::of(vec![span]), &mut found);
            let mut due = Vec::from_iter(held.iter().filter(|one| one.1.overlaps(&span)).map(|one| one.0));
            found.sort_unstable();
            due.sort_unstable();
            assert_eq!(found, due);
        };
        let mut index = RangeIndex::default();
        let mut held = Vec::new();
        for id in 0..10 * PAGE as Id {
            held.push((id, interval(rng)));
            index.insert(id, &[held[id as usize].1]);
            check(&index, &held, interval(rng));
        }
        while !held.is_empty() {
            let (id, gone) = held.swap_remove(rng.random_range(0..held.len()));
            index.remove(id, &[gone]);
            check(&index, &held, interval(rng));
        }
        assert!(index.0.is_empty());
    }
}
