//! The store on disk.
//!
//! ```text
//! manifest    Where the last checkpoint ended, with a copy beside it
//! journal/    The batches since then, in order
//! tables/     An LSM tree for each table, by its number
//! files/      The immutable files, by id
//! damaged/    Second names for those that were found damaged
//! ```
//!
//! A write changes the memtable and joins the journal's queue. All else is left to four threads: one writes the
//! journal, one takes checkpoints, one compacts the trees, and one deletes files. All sleep while the store is idle.

mod checkpointer;
mod error;
mod files;
mod health;
mod journal;
mod limits;
mod loader;
mod manifest;
mod numbered;
mod open;
mod room;
mod row;
mod rows;
mod survey;
#[cfg(test)]
mod tests;
mod trees;
mod worker;

use std::{fs::File, io::Read, sync::Arc};

use bytes::Bytes;
use futures::{
    FutureExt,
    future::{self, BoxFuture},
};
use netx_store::{Batch, FileId, KeyRange, Store, StoreError, StoredFile, Table};

use self::{
    checkpointer::Requests,
    error::DiskError,
    files::{Files, Handle},
    health::Health,
    journal::Journal,
    limits::Limits,
    room::Room,
    row::Key,
    rows::Rows,
    worker::Worker,
};
pub(crate) use self::{files::file_of, loader::Loader, row::Change, survey::Survey};
use crate::checksum;

/// With this much waiting in memory, new data is refused. Only writers that never await a sync get so far.
const BACKLOG_BYTES_ADMITTED: usize = 96 << 20;
/// With this much, every write is.
const BACKLOG_BYTES_MAX: usize = 128 << 20;

pub(crate) struct Disk {
    /// First, and stopped in order: the last writes the journal, which the others need to the end.
    workers: Vec<Worker>,
    rows: Arc<Rows>,
    journal: Arc<Journal>,
    files: Arc<Files>,
    checkpointer: Arc<Requests>,
    room: Room,
    limits: Limits,
    pub(crate) health: Arc<Health>,
    /// Last, so that it is released only once all else has closed.
    lock: Option<File>,
}

/// A store at one moment.
pub(crate) struct Snapshot {
    pub(crate) files: Box<dyn Iterator<Item = Result<Handle, StoreError>> + Send>,
    /// A key begins with its table's number.
    pub(crate) rows: Box<dyn Iterator<Item = Result<(Key, Bytes), StoreError>> + Send>,
    /// Another store on the same folder would delete what this still reads.
    _disk: Arc<Disk>,
}

impl Disk {
    pub(crate) fn flushes(&self) -> prometheus::Histogram {
        self.journal.flushes.clone()
    }

    pub(crate) fn reserve_bytes(&self) -> u64 {
        self.room.reserve_bytes
    }

    pub(crate) fn snapshot(self: &Arc<Self>) -> Snapshot {
        let kept = self.files.clone();
        let (rows, files) = self.rows.snapshot(move || kept.all_kept());
        Snapshot {
            files: Box::new(files.into_iter().map(Handle::open)),
            rows: Box::new(rows.map(|row| Ok(row?))),
            _disk: self.clone(),
        }
    }

    /// What waits in memory. The memtable and the journal's queue mostly hold the same bytes.
    fn backlog_bytes(&self) -> usize {
        let memtable_bytes = self.rows.memtable.lock().bytes();
        memtable_bytes.max(self.journal.memory_bytes())
    }

    fn apply(&self, changes: Vec<Change>) -> Result<(), StoreError> {
        if changes.is_empty() {
            return Ok(());
        }
        let files = self.files.prepare(&changes)?;
        let memory_bytes = changes.iter().map(Change::memory_bytes).sum();
        let queued = changes.clone();

        let mut memtable = self.rows.memtable.lock();
        let backlog_bytes = memtable.bytes().max(self.journal.memory_bytes());
        if backlog_bytes > BACKLOG_BYTES_MAX {
            return Err(DiskError::Overloaded(backlog_bytes).into());
        }
        let was_empty = memtable.bytes() == 0;
        memtable.apply(self.journal.append(queued, memory_bytes)?, changes);
        self.files.apply(files);
        let is_full = memtable.bytes() > self.limits.memtable_bytes;
        drop(memtable);

        if was_empty || is_full {
            self.checkpointer.signal.raise();
        }
        // Once in the journal, and perhaps once more in a tree.
        self.room.take(2 * memory_bytes as u64);
        Ok(())
    }
}

impl Store for Disk {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(self.rows.get(&row::key(table as u8, key)?)?)
    }

    fn scan(
        &self,
        table: Table,
        range: KeyRange<'_>,
        limit: usize,
    ) -> Result<Vec<(Bytes, Bytes)>, StoreError> {
        let rows = self.rows.scan(&row::range(table as u8, range)?, limit)?;
        Ok(rows.into_iter().map(|(key, value)| (Bytes::copy_from_slice(&key[1..]), value)).collect())
    }

    fn write(&self, batch: Batch) -> Result<(), StoreError> {
        self.apply(Change::all_of(batch)?)
    }

    fn sync(&self) -> BoxFuture<'static, Result<(), StoreError>> {
        let synced = self.journal.sync();
        if self.rows.memtable.lock().bytes() <= self.limits.congested_bytes() {
            return synced;
        }
        // The batches are safe in the journal even if the checkpoint fails.
        future::join(synced, self.checkpointer.next_round()).map(|(synced, _)| synced).boxed()
    }

    fn create_file(&self, contents: Bytes) -> Result<Arc<dyn StoredFile>, StoreError> {
        self.room.take(contents.len() as u64);
        let checksum = checksum::of(&contents);
        let file = self.files.create(self.files.new_id(), Read::chain(&contents[..], &checksum[..]));
        Ok(Arc::new(file.map_err(StoreError::from).inspect_err(|error| self.health.note_setback(error))?))
    }

    fn open_file(&self, id: FileId) -> Result<Arc<dyn StoredFile>, StoreError> {
        Ok(Arc::new(self.files.open_kept(id)?))
    }

    fn check_room(&self, bytes: u64) -> Result<(), StoreError> {
        let backlog_bytes = self.backlog_bytes();
        self.room.check(bytes, backlog_bytes as u64)?;
        self.journal.check()?;
        if backlog_bytes > BACKLOG_BYTES_ADMITTED {
            Err(DiskError::Overloaded(backlog_bytes).into())
        } else {
            Ok(())
        }
    }
}
