//! The rows of all tables: recent changes in memory, over a tree on disk for each table.
//!
//! No tree is touched while the memtable is locked, so no writer waits for a reader's disk.

mod gaps;
mod memtable;
mod merge;

use std::{
    iter,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

pub(super) use self::memtable::Memtable;
use self::merge::{Row, merge};
use super::{
    error::DiskError,
    row::{self, Key},
    trees::Trees,
};

/// Generous, so that only deleted rows or a cold disk make a scan take longer.
const SCAN_TIME: Duration = Duration::from_millis(1);
const SCAN_TIME_PER_ROW: Duration = Duration::from_micros(10);

pub(super) struct Rows {
    pub(super) memtable: Mutex<Memtable>,
    trees: Arc<Trees>,
    /// No tree has a row from a later batch. A reader whose view of the memtable is older than this tries again.
    horizon: AtomicU64,
    slow_seek: Duration,
}

impl Rows {
    pub(super) fn new(memtable: Memtable, trees: Arc<Trees>, slow_seek: Duration) -> Self {
        Self { memtable: Mutex::new(memtable), trees, horizon: AtomicU64::new(0), slow_seek }
    }

    pub(super) fn get(&self, key: &Key) -> Result<Option<Bytes>, DiskError> {
        if let Some(value) = self.memtable.lock().get(key) {
            return Ok(value);
        }
        self.trees.get(key[0]).map_or(Ok(None), |tree| tree.get(key))
    }

    /// The first rows of a range within one table, as they were at one moment.
    pub(super) fn scan(&self, range: &Range<Key>, limit: usize) -> Result<Vec<(Key, Bytes)>, DiskError> {
        let table = range.start[0];
        loop {
            let started = Instant::now();
            let memtable = self.memtable.lock();
            let start = memtable.gaps.skip(&range.start).clone();
            if start >= range.end || limit == 0 {
                return Ok(Vec::new());
            }
            let changes = memtable.changes(&start..&range.end, limit);
            let last = memtable.last();
            drop(memtable);

            let tree = self.trees.get(table);
            let older = tree.map(|tree| tree.range(start.clone()..range.end.clone()));
            if self.horizon.load(SeqCst) > last {
                continue;
            }
            let mut merged = merge(changes, older.into_iter().flatten());
            let Some(first) = merged.next().transpose()? else {
                self.note_gap(&start..&range.end, last, started);
                return Ok(Vec::new());
            };
            self.note_gap(&start..&first.0, last, started);

            let sought = Instant::now();
            let rows: Vec<_> = iter::once(Ok(first)).chain(merged).take(limit).collect::<Result<_, _>>()?;
            let expected = SCAN_TIME + SCAN_TIME_PER_ROW * rows.len() as u32;
            if let Some((tree, delay)) = tree.zip(sought.elapsed().checked_sub(expected)) {
                tree.note_slow_scan(delay);
            }
            return Ok(rows);
        }
    }

    /// Remembers a range that had no rows after batch `last`, if it was slow to cross and still has none.
    fn note_gap(&self, gap: Range<&Key>, last: u64, started: Instant) {
        if !gap.is_empty() && started.elapsed() >= self.slow_seek {
            let mut memtable = self.memtable.lock();
            if self.horizon.load(SeqCst) <= last && !memtable.has_rows(gap.clone()) {
                memtable.gaps.add(gap.start.clone()..gap.end.clone());
            }
        }
    }

    /// Every row as it is now, however long reading them takes, and what `also` gives between the same two batches.
    pub(super) fn snapshot<T, F: Fn() -> T>(
        &self,
        also: F,
    ) -> (impl Iterator<Item = Row> + Send + use<T, F>, T) {
        loop {
            let memtable = self.memtable.lock();
            let changes = memtable.changes(&Key::from([0])..&Key::from([u8::MAX]), usize::MAX);
            let last = memtable.last();
            let also = also();
            drop(memtable);

            let older: Vec<_> =
                self.trees.iter().map(|(table, tree)| tree.range(row::keys_of(table))).collect();
            if self.horizon.load(SeqCst) <= last {
                return (merge(changes, older.into_iter().flatten()), also);
            }
        }
    }

    /// Moves to the trees the rows that were last changed by a batch up to `through`, which must be on disk.
    pub(super) fn move_to_trees(&self, through: u64) -> Result<(), DiskError> {
        self.horizon.fetch_max(through, SeqCst);
        let next_table = |table| self.memtable.lock().next_table(table);
        for table in iter::successors(next_table(0), |table| next_table(table + 1)) {
            let old = self.chunks(table, |memtable, range| memtable.copy_chunk(range, through));
            self.trees.ingest(table, old.flatten())?;
            self.chunks(table, |memtable, range| memtable.remove_chunk(range, through)).for_each(drop);
        }
        Ok(())
    }

    /// Goes through a table's changes, and lets those who wait for the memtable in after each step.
    fn chunks<T>(
        &self,
        table: u8,
        step: impl Fn(&mut Memtable, &mut Range<Key>) -> T,
    ) -> impl Iterator<Item = T> {
        let mut range = row::keys_of(table);
        iter::from_fn(move || {
            (!range.is_empty()).then(|| {
                let mut memtable = self.memtable.lock();
                let chunk = step(&mut memtable, &mut range);
                MutexGuard::unlock_fair(memtable);
                chunk
            })
        })
    }
}
