//! A disk in memory: syncing takes time, a crash takes back what was not synced, and it can be full.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Bound,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use netx_store::{Batch, FileId, KeyRange, Store, StoreError, StoredFile, Table, keys::leading_number};
use parking_lot::{Mutex, MutexGuard};
use rand::{RngExt, rngs::StdRng};
use tokio::time::sleep;

/// What a disk that counts as full still has for bookkeeping and deletion.
const RESERVE_BYTES: u64 = 1 << 20;

type Change = (Table, Vec<u8>, Option<Bytes>);

/// The contents of a data folder.
#[derive(Clone, Default)]
pub(crate) struct Folder {
    tables: BTreeMap<Table, BTreeMap<Vec<u8>, Bytes>>,
    files: BTreeMap<FileId, Bytes>,
    /// Of the rows, and of the files that have one.
    bytes: u64,
}

impl Folder {
    /// Applies changes, and returns those that take them back.
    fn apply(&mut self, changes: Vec<Change>) -> Vec<Change> {
        let mut undo = Vec::new();
        for (table, key, value) in changes {
            let file = (table == Table::Files).then(|| &self.files[&FileId(leading_number(&key))]);
            let size = |value: &Option<Bytes>| {
                value.as_ref().map_or(0, |value| key.len() + value.len() + file.map_or(0, Bytes::len))
            };
            self.bytes += size(&value) as u64;
            let rows = self.tables.entry(table).or_default();
            let old = match value {
                Some(value) => rows.insert(key.clone(), value),
                None => rows.remove(&key),
            };
            self.bytes -= size(&old) as u64;
            undo.push((table, key, old));
        }
        undo.reverse();
        undo
    }
}

#[derive(Default)]
struct State {
    folder: Folder,
    /// How to take back each unsynced batch, oldest first.
    unsynced: VecDeque<Vec<Change>>,
    batches_written: u64,
    bytes_max: Option<u64>,
    crashes: u64,
    last_file: u64,
}

/// A node's disk, which outlasts its runs.
#[derive(Clone)]
pub(crate) struct Disk {
    state: Arc<Mutex<State>>,
    sync_time: Duration,
}

impl Disk {
    pub(crate) fn new(sync_time: Duration) -> Self {
        Self { state: Arc::default(), sync_time }
    }

    /// The disk as one run sees it. After a crash it fails, so that an orphan task can write nothing.
    pub(crate) fn mount(&self) -> Arc<dyn Store> {
        Arc::new(Mount { disk: self.clone(), crashes: self.state.lock().crashes })
    }

    /// Takes back some or all of the unsynced batches, newest first.
    pub(crate) fn crash(&self, random: &mut StdRng) {
        let state = &mut *self.state.lock();
        let kept = if random.random() { 0 } else { random.random_range(0..=state.unsynced.len()) };
        for undo in state.unsynced.split_off(kept).into_iter().rev() {
            state.folder.apply(undo);
        }
        state.unsynced.clear();
        state.crashes += 1;
        let Folder { tables, files, .. } = &mut state.folder;
        files.retain(|id, _| tables.get(&Table::Files).is_some_and(|rows| rows.contains_key(&id.key()[..])));
    }

    /// A snapshot of what has been synced.
    pub(crate) fn back_up(&self) -> Folder {
        let state = self.state.lock();
        let mut folder = state.folder.clone();
        for undo in state.unsynced.iter().rev() {
            folder.apply(undo.clone());
        }
        folder
    }

    pub(crate) fn restore(&self, folder: Folder) {
        self.state.lock().folder = folder;
    }

    /// Leaves this many bytes free above the reserve, or with None lifts the limit.
    pub(crate) fn leave_room(&self, bytes: Option<u64>) {
        let mut state = self.state.lock();
        state.bytes_max = bytes.map(|bytes| state.folder.bytes + RESERVE_BYTES + bytes);
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.state.lock().folder.bytes
    }
}

/// An empty store in memory.
pub fn memory_store() -> Arc<dyn Store> {
    Disk::new(Duration::ZERO).mount()
}

#[derive(Clone)]
struct Mount {
    disk: Disk,
    crashes: u64,
}

impl Mount {
    fn state(&self) -> Result<MutexGuard<'_, State>, StoreError> {
        let state = self.disk.state.lock();
        if state.crashes == self.crashes { Ok(state) } else { Err(StoreError::Failed("it crashed".into())) }
    }
}

impl State {
    fn check_room(&self, needed_bytes: u64) -> Result<(), StoreError> {
        let free_bytes = self.bytes_max.map_or(u64::MAX, |max| max.saturating_sub(self.folder.bytes));
        if free_bytes < needed_bytes { Err(StoreError::Full { free_bytes, needed_bytes }) } else { Ok(()) }
    }
}

struct File {
    id: FileId,
    contents: Bytes,
}

impl StoredFile for File {
    fn id(&self) -> FileId {
        self.id
    }

    fn bytes(&self) -> u64 {
        self.contents.len() as u64
    }

    fn read(&self, offset: u64, length: usize) -> Result<Bytes, StoreError> {
        Ok(self.contents.slice(offset as usize..offset as usize + length))
    }
}

impl Store for Mount {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(self.state()?.folder.tables.get(&table).and_then(|rows| rows.get(key)).cloned())
    }

    fn scan(
        &self,
        table: Table,
        (start, end): KeyRange<'_>,
        limit: usize,
    ) -> Result<Vec<(Bytes, Bytes)>, StoreError> {
        let state = self.state()?;
        // A `BTreeMap` panics on bounds that cross, so the end is applied separately.
        let rows = state.folder.tables.get(&table).into_iter();
        let from_start = rows.flat_map(|rows| rows.range::<[u8], _>((start, Bound::Unbounded)));
        let within = from_start.take_while(|(key, _)| match end {
            Bound::Included(end) => key.as_slice() <= end,
            Bound::Excluded(end) => key.as_slice() < end,
            Bound::Unbounded => true,
        });
        Ok(within.take(limit).map(|(key, value)| (Bytes::copy_from_slice(key), value.clone())).collect())
    }

    fn write(&self, batch: Batch) -> Result<(), StoreError> {
        let mut state = self.state()?;
        let values = batch.changes.iter().filter_map(|(_, _, value)| value.as_ref());
        state.check_room(values.map(|value| value.len() as u64).sum())?;
        let undo = state.folder.apply(batch.changes);
        state.unsynced.push_back(undo);
        state.batches_written += 1;
        Ok(())
    }

    fn sync(&self) -> BoxFuture<'static, Result<(), StoreError>> {
        let mount = self.clone();
        let asked = self.state().map(|state| (state.batches_written, state.unsynced.is_empty()));
        async move {
            let (through, is_clean) = asked?;
            if !is_clean {
                sleep(mount.disk.sync_time).await;
            }
            let mut state = mount.state()?;
            let written_since = (state.batches_written - through) as usize;
            let synced = state.unsynced.len().saturating_sub(written_since);
            state.unsynced.drain(..synced);
            Ok(())
        }
        .boxed()
    }

    fn create_file(&self, contents: Bytes) -> Result<Arc<dyn StoredFile>, StoreError> {
        let mut state = self.state()?;
        state.check_room(contents.len() as u64)?;
        state.last_file += 1;
        let id = FileId(state.last_file);
        state.folder.files.insert(id, contents.clone());
        Ok(Arc::new(File { id, contents }))
    }

    fn open_file(&self, id: FileId) -> Result<Arc<dyn StoredFile>, StoreError> {
        let contents = self.state()?.folder.files.get(&id).cloned();
        Ok(Arc::new(File {
            id,
            contents: contents.ok_or_else(|| StoreError::Failed(format!("{id:?} is gone")))?,
        }))
    }

    fn check_room(&self, bytes: u64) -> Result<(), StoreError> {
        self.state()?.check_room(RESERVE_BYTES.saturating_add(bytes))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::SeedableRng;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_crash_keeps_what_was_synced_and_a_prefix_of_the_rest() {
        let mut outcomes = BTreeSet::new();
        for seed in 0..32 {
            let disk = Disk::new(Duration::from_millis(5));
            let store = disk.mount();
            let write =
                |key| store.write(Batch { changes: vec![(Table::Tail, vec![key], Some(Bytes::new()))] });
            write(1).unwrap();
            let sync = store.sync();
            write(2).unwrap();
            sync.await.unwrap();
            write(3).unwrap();
            disk.crash(&mut StdRng::seed_from_u64(seed));
            assert!(write(4).is_err());
            let rows = disk.mount().scan(Table::Tail, (Bound::Unbounded, Bound::Unbounded), 9).unwrap();
            outcomes.insert(rows.iter().map(|(key, _)| key[0]).collect::<Vec<_>>());
        }
        assert_eq!(outcomes, BTreeSet::from([vec![1], vec![1, 2], vec![1, 2, 3]]));
    }
}
