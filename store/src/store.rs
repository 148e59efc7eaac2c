//! What the protocol needs of a disk. The node provides it on disk, the simulator in memory.

use std::{ops::Bound, sync::Arc};

use bytes::Bytes;
use futures::future::BoxFuture;
use netx_schemas::{DecodeError, call::Refusal, encode};
use serde::Serialize;

use crate::{Damage, FileId, StoredFile, Table};

/// The store could not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// There is too little room to take on more.
    #[error("the disk is full: {free_bytes} bytes are free, and {needed_bytes} must be")]
    Full {
        /// What is left.
        free_bytes: u64,
        /// The reserve, and the size of what was to be written.
        needed_bytes: u64,
    },
    /// Reading or writing failed.
    #[error("the store failed: {0}")]
    Failed(String),
    /// A row is not what was written.
    #[error("the store is damaged: {0}")]
    Damaged(#[from] DecodeError),
    /// A file of documents, or an index of them, is not what was written.
    #[error(transparent)]
    DamagedFile(Damage),
    /// The document may have been in a block that is damaged, or that a repair could not save.
    #[error("the document may be lost to damage")]
    Lost,
    /// A file is damaged that the node cannot do without.
    #[error("{0}; run `netx check --repair`")]
    NeedsRepair(Damage),
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::Unable(error.to_string())
    }
}

/// Changes that take effect together or not at all.
#[derive(Debug, Default)]
pub struct Batch {
    /// Rows to set, or with no value to delete. Of two changes to one row, the later wins.
    pub changes: Vec<(Table, Vec<u8>, Option<Bytes>)>,
}

impl Batch {
    /// Sets a row to an encoded value.
    pub fn put(&mut self, table: Table, key: impl Into<Vec<u8>>, value: &impl Serialize) {
        self.changes.push((table, key.into(), Some(encode(value))));
    }

    /// Deletes a row, if it is there.
    pub fn delete(&mut self, table: Table, key: impl Into<Vec<u8>>) {
        self.changes.push((table, key.into(), None));
    }
}

/// The keys between two bounds. It is empty if they cross.
pub type KeyRange<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

/// Ordered tables of bytes, and immutable files.
///
/// A write can be read at once. A crash may lose the writes since the last [`Store::sync`], but only
/// from the newest backwards, and never part of a batch.
pub trait Store: Send + Sync + 'static {
    /// One row.
    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>, StoreError>;

    /// The first `limit` rows in a range, in key order.
    fn scan(
        &self,
        table: Table,
        range: KeyRange<'_>,
        limit: usize,
    ) -> Result<Vec<(Bytes, Bytes)>, StoreError>;

    /// Applies a batch.
    fn write(&self, batch: Batch) -> Result<(), StoreError>;

    /// Ends once every write made before this call is on disk. Callers share flushes.
    fn sync(&self) -> BoxFuture<'static, Result<(), StoreError>>;

    /// Writes a file, and blocks until it is on disk. It may use the reserve. See [`Batch::keep_file`].
    fn create_file(&self, contents: Bytes) -> Result<Arc<dyn StoredFile>, StoreError>;

    /// A file that is a part of the store.
    fn open_file(&self, id: FileId) -> Result<Arc<dyn StoredFile>, StoreError>;

    /// Refuses if `bytes` more would eat into the reserve that keeps bookkeeping and deletion working.
    /// Whoever takes on new data asks first; it is cheap.
    fn check_room(&self, bytes: u64) -> Result<(), StoreError>;
}
