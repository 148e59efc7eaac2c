//! Changes to rows that are staged, and then written as one batch.

use std::collections::BTreeMap;

use bytes::Bytes;
use netx_schemas::{decode, encode};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Batch, Store, StoreError, Table};

/// Changes to rows that take effect together. It reads its own writes.
pub struct Transaction<'a> {
    store: &'a (dyn Store + 'static),
    rows: BTreeMap<(Table, Vec<u8>), Option<Bytes>>,
}

impl<'a> Transaction<'a> {
    /// One with no changes yet.
    pub fn new(store: &'a (dyn Store + 'static)) -> Self {
        Self { store, rows: BTreeMap::new() }
    }

    /// One row.
    pub fn load<T: DeserializeOwned>(&self, table: Table, key: &[u8]) -> Result<Option<T>, StoreError> {
        match self.rows.get(&(table, key.to_vec())) {
            Some(staged) => Ok(staged.as_deref().map(decode).transpose()?),
            None => self.store.load(table, key),
        }
    }

    /// Whether any row begins with a prefix.
    pub fn has_prefix(&self, table: Table, prefix: &[u8]) -> Result<bool, StoreError> {
        let staged = self.rows.range((table, prefix.to_vec())..);
        let mut staged = staged.take_while(|((found, key), _)| *found == table && key.starts_with(prefix));
        if staged.any(|(_, value)| value.is_some()) {
            return Ok(true);
        }
        for row in self.store.raw_rows(table, prefix, &[]) {
            if !self.rows.contains_key(&(table, row?.0.into())) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sets a row.
    pub fn put(&mut self, table: Table, key: impl Into<Vec<u8>>, value: &impl Serialize) {
        self.rows.insert((table, key.into()), Some(encode(value)));
    }

    /// Deletes a row.
    pub fn delete(&mut self, table: Table, key: impl Into<Vec<u8>>) {
        self.rows.insert((table, key.into()), None);
    }

    /// Adds the changes of a batch.
    pub fn extend(&mut self, batch: Batch) {
        self.rows.extend(batch.changes.into_iter().map(|(table, key, value)| ((table, key), value)));
    }

    /// Its changes, to be written.
    pub fn into_batch(self) -> Batch {
        Batch { changes: self.rows.into_iter().map(|((table, key), value)| (table, key, value)).collect() }
    }
}
