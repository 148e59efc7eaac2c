//! What the layers are given to repair a store.
//!
//! The new store has every row that could be read, and no files. Each layer takes the files that it still has a use
//! for, and makes its tables agree with each other again.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{Batch, FileId, Store, StoreError, StoredFile, Table, keys::delete_prefix};

/// The tables that may lack rows, or have rows that are out of date.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LostRows {
    /// Those with these numbers.
    In(BTreeSet<u8>),
    /// Any of them, since whole batches are lost.
    Anywhere,
}

/// A repair in progress.
pub struct Salvage {
    /// The new store.
    pub store: Arc<dyn Store>,
    /// What its rows lack.
    pub lost_rows: LostRows,
    /// The old store's files that no layer has taken. Each has been verified.
    pub files: BTreeMap<FileId, Arc<dyn StoredFile>>,
    /// What is lost and what follows from that, for the operator.
    pub losses: Vec<String>,
}

impl Salvage {
    /// Whether any of some tables may have lost rows.
    pub fn affects(&self, tables: &[Table]) -> bool {
        match &self.lost_rows {
            LostRows::In(lost) => tables.iter().any(|&table| lost.contains(&(table as u8))),
            LostRows::Anywhere => true,
        }
    }

    /// Makes files a part of the new store.
    pub fn keep<'a>(
        &self,
        files: impl IntoIterator<Item = &'a Arc<dyn StoredFile>>,
    ) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        files.into_iter().for_each(|file| batch.keep_file(file.id()));
        self.store.commit(batch)
    }

    /// Deletes a row.
    pub fn delete(&self, table: Table, key: impl Into<Vec<u8>>) -> Result<(), StoreError> {
        self.store.write(Batch { changes: vec![(table, key.into(), None)] })
    }

    /// Deletes all the rows of a table.
    pub fn clear(&self, table: Table) -> Result<(), StoreError> {
        while !delete_prefix(&*self.store, table, &[])? {}
        Ok(())
    }
}
