//! A store for unit tests, which never crashes or fills.

use std::{
    collections::BTreeMap,
    ops::{Bound, RangeBounds},
    sync::Arc,
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use netx_store::{Batch, FileId, KeyRange, Store, StoreError, StoredFile, Table};
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct MemoryStore {
    tables: Mutex<BTreeMap<Table, BTreeMap<Vec<u8>, Bytes>>>,
    files: Mutex<Vec<Bytes>>,
}

impl MemoryStore {
    pub(crate) fn empty() -> Arc<dyn Store> {
        Arc::new(Self::default())
    }
}

struct File(FileId, Bytes);

impl StoredFile for File {
    fn id(&self) -> FileId {
        self.0
    }

    fn bytes(&self) -> u64 {
        self.1.len() as u64
    }

    fn read(&self, offset: u64, length: usize) -> Result<Bytes, StoreError> {
        Ok(self.1.slice(offset as usize..offset as usize + length))
    }
}

impl Store for MemoryStore {
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(self.tables.lock().entry(table).or_default().get(key).cloned())
    }

    fn scan(
        &self,
        table: Table,
        range: KeyRange<'_>,
        limit: usize,
    ) -> Result<Vec<(Bytes, Bytes)>, StoreError> {
        let tables = &mut *self.tables.lock();
        let rows = tables.entry(table).or_default().range::<[u8], _>((range.0, Bound::Unbounded));
        let within = rows.take_while(|(key, _)| RangeBounds::<[u8]>::contains(&range, &key[..]));
        Ok(within.take(limit).map(|(key, value)| (key.clone().into(), value.clone())).collect())
    }

    fn write(&self, batch: Batch) -> Result<(), StoreError> {
        let tables = &mut *self.tables.lock();
        for (table, key, value) in batch.changes {
            let rows = tables.entry(table).or_default();
            match value {
                Some(value) => rows.insert(key, value),
                None => rows.remove(&key),
            };
        }
        Ok(())
    }

    fn sync(&self) -> BoxFuture<'static, Result<(), StoreError>> {
        async { Ok(()) }.boxed()
    }

    fn create_file(&self, contents: Bytes) -> Result<Arc<dyn StoredFile>, StoreError> {
        let files = &mut *self.files.lock();
        files.push(contents.clone());
        Ok(Arc::new(File(FileId(files.len() as u64 - 1), contents)))
    }

    fn open_file(&self, id: FileId) -> Result<Arc<dyn StoredFile>, StoreError> {
        assert!(self.get(Table::Files, &id.key())?.is_some(), "{id:?} is no part of the store");
        Ok(Arc::new(File(id, self.files.lock()[id.0 as usize].clone())))
    }

    fn check_room(&self, _: u64) -> Result<(), StoreError> {
        Ok(())
    }
}
