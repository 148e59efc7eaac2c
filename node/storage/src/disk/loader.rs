//! A new store that a blocking thread fills as fast as it can.

use std::{io::Read, path::Path, sync::Arc};

use bytes::Bytes;
use futures::{executor::block_on, future::BoxFuture};
use netx_store::{Batch, FileId, KeyRange, Store, StoreError, StoredFile, Table, UnlessDamaged};

use super::{Change, Disk, Handle};

/// Few enough that a batch of the largest rows fits in memory.
const BATCH_ROWS: usize = 32;

/// Its writes block until the disk has caught up, and are refused before they eat into the reserve.
pub(crate) struct Loader(Disk);

impl Loader {
    pub(crate) fn create(path: &Path, reserve_bytes: u64) -> Result<Self, StoreError> {
        Disk::create(path)?;
        Disk::open(path, reserve_bytes, None).map(Self)
    }

    pub(crate) fn apply(&self, changes: Vec<Change>) -> Result<(), StoreError> {
        self.check_room(changes.iter().map(Change::memory_bytes).sum::<usize>() as u64)?;
        self.0.apply(changes)
    }

    /// Writes a file under the id that it had in another store. The contents end with their checksum.
    pub(crate) fn restore_file(
        &self,
        id: FileId,
        contents: impl Read,
    ) -> Result<Arc<dyn StoredFile>, StoreError> {
        verified(self.0.files.create(id, contents)?)
    }

    /// The same for a file that is on this disk.
    pub(super) fn adopt_file(&self, id: FileId, path: &Path) -> Result<Arc<dyn StoredFile>, StoreError> {
        verified(self.0.files.adopt(id, path)?)
    }

    /// Writes rows, of which there may be any number.
    pub(crate) fn load(&self, mut changes: impl Iterator<Item = Change>) -> Result<(), StoreError> {
        loop {
            let batch = Vec::from_iter(changes.by_ref().take(BATCH_ROWS));
            if batch.is_empty() {
                return Ok(());
            }
            self.apply(batch)?;
        }
    }

    /// Closes the store, with everything on disk.
    pub(crate) fn finish(self) -> Result<(), StoreError> {
        self.0.files.sync()?;
        self.0.journal.sync_blocking().map(drop)
    }

    fn wait_for_disk(&self) -> Result<(), StoreError> {
        let Disk { journal, rows, checkpointer, limits, .. } = &self.0;
        if journal.memory_bytes() as u64 > limits.journal_file_bytes {
            journal.sync_blocking()?;
        }
        while rows.memtable.lock().bytes() > limits.congested_bytes() {
            block_on(checkpointer.next_round())?;
        }
        Ok(())
    }
}

/// A file that was damaged in the other store is known for that in this one too.
fn verified(file: Handle) -> Result<Arc<dyn StoredFile>, StoreError> {
    file.verify().unless_damaged()?;
    Ok(Arc::new(file))
}

impl Store for Loader {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        self.0.get(table, key)
    }

    fn scan(
        &self,
        table: Table,
        range: KeyRange<'_>,
        limit: usize,
    ) -> Result<Vec<(Bytes, Bytes)>, StoreError> {
        self.0.scan(table, range, limit)
    }

    fn write(&self, batch: Batch) -> Result<(), StoreError> {
        self.apply(Change::all_of(batch)?)
    }

    fn sync(&self) -> BoxFuture<'static, Result<(), StoreError>> {
        self.0.sync()
    }

    fn create_file(&self, contents: Bytes) -> Result<Arc<dyn StoredFile>, StoreError> {
        self.check_room(contents.len() as u64)?;
        self.0.create_file(contents)
    }

    fn open_file(&self, id: FileId) -> Result<Arc<dyn StoredFile>, StoreError> {
        self.0.open_file(id)
    }

    fn check_room(&self, bytes: u64) -> Result<(), StoreError> {
        self.wait_for_disk()?;
        self.0.check_room(bytes)
    }
}
