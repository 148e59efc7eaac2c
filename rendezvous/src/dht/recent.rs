//! A shard's latest rows, kept in memory until its next sweep.
//!
//! Soon after a record comes, it is read once for each holder and again for the index.

use std::collections::VecDeque;

use super::row::Row;

/// For a topic's first shard. Each level below it has more shards, and a quarter as much for each.
const BYTES_MAX: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Recent {
    /// In order of arrival.
    rows: VecDeque<(u64, Row)>,
    bytes: usize,
}

impl Recent {
    pub(crate) fn push(&mut self, arrival: u64, row: Row) {
        let bytes_max = BYTES_MAX.unbounded_shr(2 * row.prefix.depth());
        self.bytes += row.bytes();
        self.rows.push_back((arrival, row));
        while self.bytes > bytes_max
            && let Some((_, oldest)) = self.rows.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
    }

    pub(crate) fn get(&self, arrival: u64) -> Option<&Row> {
        let at = self.rows.binary_search_by_key(&arrival, |&(arrival, _)| arrival).ok()?;
        Some(&self.rows[at].1)
    }
}
