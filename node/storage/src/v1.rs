//! The store of format 1, which is only read to be migrated, and only written to restore a backup.
//!
//! It is a fjall database with two keyspaces, one for small rows and one for documents. A key begins with its table's
//! number.

use std::{
    mem,
    ops::Bound,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use fjall::{Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, OwnedWriteBatch, PersistMode};
use futures::{
    FutureExt,
    future::{self, BoxFuture},
};
use netx_store::{Batch, FileId, KeyRange, Store, StoreError, StoredFile, Table};

pub(crate) const VERSION: u32 = 1;

const BULKY_TABLES: [u8; 4] = [3, 15, 27, 30];
const DESCRIPTORS_MAX: usize = 128;
const MEMTABLE_BYTES_MAX: u64 = 16 << 20;
const DOCUMENT_FILE_BYTES: u64 = 8 << 20;
/// The least that fjall allows.
const JOURNAL_BYTES_MAX: u64 = 64 << 20;
/// With only two, fjall's first thread spins for as long as the second compacts.
const WORKER_THREADS: usize = 4;
const RESTORED_BATCH_BYTES: usize = 4 << 20;

pub(crate) struct OldStore {
    small: Keyspace,
    bulky: Keyspace,
    database: Database,
    path: PathBuf,
}

impl OldStore {
    /// Makes it if need be. fjall recovers it as the old release would, which changes no row.
    pub(crate) fn open(path: &Path) -> Result<Self, StoreError> {
        let open = || {
            let database = Database::builder(path)
                .max_cached_files(Some(DESCRIPTORS_MAX))
                .max_journaling_size(JOURNAL_BYTES_MAX)
                .worker_threads(WORKER_THREADS)
                .open()?;
            let options = || KeyspaceCreateOptions::default().max_memtable_size(MEMTABLE_BYTES_MAX);
            let separation =
                KvSeparationOptions::default().age_cutoff(0.0).file_target_size(DOCUMENT_FILE_BYTES);
            let small = database.keyspace("small", options)?;
            let bulky = database.keyspace("bulky", || options().with_kv_separation(Some(separation)))?;
            Ok(Self { small, bulky, database, path: path.into() })
        };
        open().map_err(failed(path))
    }

    fn keyspace(&self, table: u8) -> &Keyspace {
        if BULKY_TABLES.contains(&table) { &self.bulky } else { &self.small }
    }

    fn refusal(&self) -> StoreError {
        StoreError::Failed(format!(
            "{} is of format 1: it is read-only, and has no files",
            self.path.display()
        ))
    }
}

fn failed(path: &Path) -> impl Fn(fjall::Error) -> StoreError {
    move |cause| {
        let cause = match cause {
            fjall::Error::Io(cause) | fjall::Error::Storage(lsm_tree::Error::Io(cause)) => cause.to_string(),
            cause => format!("{cause:?}"),
        };
        StoreError::Failed(format!("cannot use {}: {cause}", path.display()))
    }
}

fn row_key(table: Table, key: &[u8]) -> Result<Vec<u8>, StoreError> {
    if key.len() >= usize::from(u16::MAX) {
        return Err(StoreError::Failed(format!("a key of {} bytes is too long", key.len())));
    }
    Ok([&[table as u8], key].concat())
}

impl Store for OldStore {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        let value = self.keyspace(table as u8).get(row_key(table, key)?);
        Ok(value.map_err(failed(&self.path))?.map(Bytes::from_owner))
    }

    fn scan(
        &self,
        table: Table,
        range: KeyRange<'_>,
        limit: usize,
    ) -> Result<Vec<(Bytes, Bytes)>, StoreError> {
        let bound = |bound, otherwise| match bound {
            Bound::Included(key) => row_key(table, key).map(Bound::Included),
            Bound::Excluded(key) => row_key(table, key).map(Bound::Excluded),
            Bound::Unbounded => Ok(otherwise),
        };
        let start = bound(range.0, Bound::Included(vec![table as u8]))?;
        let end = bound(range.1, Bound::Excluded(vec![table as u8 + 1]))?;
        let rows = self.keyspace(table as u8).range((start, end)).take(limit).map(|row| {
            let (key, value) = row.into_inner().map_err(failed(&self.path))?;
            Ok((Bytes::copy_from_slice(&key[1..]), Bytes::from_owner(value)))
        });
        rows.collect()
    }

    fn write(&self, _: Batch) -> Result<(), StoreError> {
        Err(self.refusal())
    }

    fn sync(&self) -> BoxFuture<'static, Result<(), StoreError>> {
        future::ok(()).boxed()
    }

    fn create_file(&self, _: Bytes) -> Result<Arc<dyn StoredFile>, StoreError> {
        Err(self.refusal())
    }

    fn open_file(&self, _: FileId) -> Result<Arc<dyn StoredFile>, StoreError> {
        Err(self.refusal())
    }

    fn check_room(&self, _: u64) -> Result<(), StoreError> {
        Err(self.refusal())
    }
}

/// A new store of format 1 that is being filled.
pub(crate) struct OldLoader {
    batch: OwnedWriteBatch,
    batch_bytes: usize,
    store: OldStore,
}

impl OldLoader {
    pub(crate) fn create(path: &Path) -> Result<Self, StoreError> {
        let store = OldStore::open(path)?;
        Ok(Self { batch: store.database.batch(), batch_bytes: 0, store })
    }

    /// The key has 1 to 65,535 bytes, and the value less than 4 GiB.
    pub(crate) fn add(&mut self, is_bulky: bool, key: Vec<u8>, value: Vec<u8>) -> Result<(), StoreError> {
        self.batch_bytes += key.len() + value.len();
        self.batch.insert(if is_bulky { &self.store.bulky } else { &self.store.small }, key, value);
        if self.batch_bytes >= RESTORED_BATCH_BYTES {
            self.batch_bytes = 0;
            let full = mem::replace(&mut self.batch, self.store.database.batch());
            full.commit().map_err(failed(&self.store.path))?;
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<(), StoreError> {
        let finished = self.batch.commit().and_then(|()| self.store.database.persist(PersistMode::SyncAll));
        finished.map_err(failed(&self.store.path))
    }
}
