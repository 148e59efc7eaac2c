//! The latest change to each row that has changed since it was last checkpointed.

use std::{
    collections::{BTreeMap, btree_map},
    ops::Range,
};

use bytes::Bytes;

use super::gaps::Gaps;
use crate::disk::row::{self, Change, Key};

/// A checkpoint goes through this many rows at a time, so that no writer waits long for it.
const CHUNK_ROWS: usize = 512;

struct Entry {
    value: Option<Bytes>,
    sequence: u64,
}

#[derive(Default)]
pub(in crate::disk) struct Memtable {
    entries: BTreeMap<Key, Entry>,
    bytes: usize,
    last: u64,
    pub(super) gaps: Gaps,
}

impl Memtable {
    /// An empty one, for the batches after `last`.
    pub(in crate::disk) fn after(last: u64) -> Self {
        Self { last, ..Self::default() }
    }

    pub(in crate::disk) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The last batch that was applied.
    pub(in crate::disk) fn last(&self) -> u64 {
        self.last
    }

    pub(in crate::disk) fn apply(&mut self, sequence: u64, changes: Vec<Change>) {
        self.last = sequence;
        for Change { key, value } in changes {
            if value.is_some() {
                self.gaps.fill(&key);
            }
            self.bytes += row::memory_bytes(&key, &value);
            match self.entries.entry(key) {
                btree_map::Entry::Vacant(slot) => _ = slot.insert(Entry { value, sequence }),
                btree_map::Entry::Occupied(mut slot) => {
                    let old = slot.insert(Entry { value, sequence });
                    self.bytes -= row::memory_bytes(slot.key(), &old.value);
                }
            }
        }
    }

    /// None if only the tree knows.
    pub(super) fn get(&self, key: &Key) -> Option<Option<Bytes>> {
        self.entries.get(key).map(|entry| entry.value.clone())
    }

    /// The changes in a range, up to the last of the first `limit` that set a row.
    pub(super) fn changes(&self, range: Range<&Key>, limit: usize) -> Vec<Change> {
        let mut changes = Vec::new();
        let mut rows = 0;
        for (key, entry) in self.entries.range::<Key, _>(range) {
            if rows == limit {
                break;
            }
            rows += usize::from(entry.value.is_some());
            changes.push(Change { key: key.clone(), value: entry.value.clone() });
        }
        changes
    }

    pub(super) fn has_rows(&self, range: Range<&Key>) -> bool {
        self.entries.range::<Key, _>(range).any(|(_, entry)| entry.value.is_some())
    }

    /// The first table from `table` on that has changes.
    pub(super) fn next_table(&self, table: u8) -> Option<u8> {
        self.entries.range(Key::from([table])..).next().map(|(key, _)| key[0])
    }

    /// The last key of a table that has changed.
    pub(in crate::disk) fn last_key(&self, table: u8) -> Option<&Key> {
        self.entries.range(row::keys_of(table)).next_back().map(|(key, _)| key)
    }

    /// Takes a chunk off the front of `range`, and returns its changes from the batches up to `through`.
    pub(super) fn copy_chunk(&self, range: &mut Range<Key>, through: u64) -> Vec<Change> {
        let old = self.entries.range(self.split_chunk(range)).filter(|(_, entry)| entry.sequence <= through);
        old.map(|(key, entry)| Change { key: key.clone(), value: entry.value.clone() }).collect()
    }

    /// The same, and removes those changes.
    pub(super) fn remove_chunk(&mut self, range: &mut Range<Key>, through: u64) -> Vec<Change> {
        let old = self.entries.extract_if(self.split_chunk(range), |_, entry| entry.sequence <= through);
        let changes: Vec<_> = old.map(|(key, entry)| Change { key, value: entry.value }).collect();
        self.bytes -= changes.iter().map(Change::memory_bytes).sum::<usize>();
        changes
    }

    fn split_chunk(&self, range: &mut Range<Key>) -> Range<Key> {
        let end =
            self.entries.range(range.clone()).nth(CHUNK_ROWS).map_or(&range.end, |(key, _)| key).clone();
        std::mem::replace(&mut range.start, end.clone())..end
    }
}
