//! Immutable files, which rows keep alive.

use std::path::PathBuf;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Batch, Damage, StoreError, Table};

/// Names a file of a store. No two files of one run have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId(pub u64);

/// A handle on a file that never changes.
///
/// A file is a part of its store while [`Table::Files`] has a row for it. One that has none is deleted once no crash
/// can bring the row back and the last handle is dropped, or else at the next start.
pub trait StoredFile: Send + Sync + 'static {
    /// Its name.
    fn id(&self) -> FileId;

    /// Its size.
    fn bytes(&self) -> u64;

    /// Exactly so many bytes from an offset.
    fn read(&self, offset: u64, length: usize) -> Result<Bytes, StoreError>;

    /// What errors call it.
    fn path(&self) -> PathBuf {
        format!("the store's file {}", self.id().0).into()
    }

    /// Reads all of it, to see whether it is as it was written. If not, the store reports it and keeps it as evidence.
    fn verify(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// What is wrong with it, if it has been found to differ from what was written.
    fn damage(&self) -> Option<Damage> {
        None
    }
}

impl FileId {
    /// Its row in [`Table::Files`].
    pub fn key(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }
}

impl Batch {
    /// Makes a file a part of the store.
    pub fn keep_file(&mut self, id: FileId) {
        self.put(Table::Files, id.key(), &());
    }

    /// Lets a file go.
    pub fn drop_file(&mut self, id: FileId) {
        self.delete(Table::Files, id.key());
    }
}
