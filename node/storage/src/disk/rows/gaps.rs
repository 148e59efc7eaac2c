//! Ranges of keys that are known to have no rows.
//!
//! A queue is read from its front, which is deleted page by page. Until compaction catches up, each scan would pass
//! over all the pages before it.

use std::{collections::BTreeMap, ops::Range};

use crate::disk::row::Key;

const GAPS_MAX: usize = 1024;

/// The end of each gap, by its start. No two touch.
#[derive(Default)]
pub(super) struct Gaps(BTreeMap<Key, Key>);

impl Gaps {
    /// The first key from `key` on that may have a row.
    pub(super) fn skip<'a>(&'a self, key: &'a Key) -> &'a Key {
        self.0.range::<Key, _>(..=key).next_back().map_or(key, |(_, end)| end.max(key))
    }

    pub(super) fn add(&mut self, mut gap: Range<Key>) {
        while let Some((start, end)) = self.0.range::<Key, _>(..=&gap.end).next_back()
            && *end >= gap.start
        {
            let start = start.clone();
            gap.end = gap.end.max(end.clone());
            self.0.remove(&start);
            gap.start = gap.start.min(start);
        }
        if self.0.len() == GAPS_MAX {
            self.0.clear();
        }
        self.0.insert(gap.start, gap.end);
    }

    /// Notes that `key` has a row.
    pub(super) fn fill(&mut self, key: &Key) {
        if let Some((_, end)) = self.0.range_mut::<Key, _>(..=key).next_back()
            && *end > *key
        {
            *end = key.clone();
        }
    }
}
