//! Why the store failed, and in which file.

use std::{
    io,
    path::{Path, PathBuf},
};

use netx_store::StoreError;

use super::row::KEY_BYTES_MAX;

#[derive(Debug, thiserror::Error)]
pub(super) enum DiskError {
    #[error("cannot use {}: {cause}", .path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is damaged: {cause}", .path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("{} is not a part of the store", .0.display())]
    NoSuchFile(PathBuf),
    #[error("a key of {0} bytes is past the limit of {KEY_BYTES_MAX}")]
    KeyTooLong(usize),
    #[error("a value of {0} bytes is past the limit of 4 GiB")]
    ValueTooLong(usize),
    #[error("the disk is not keeping up: {0} bytes are waiting to be written")]
    Overloaded(usize),
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("it has closed")]
    Closed,
}

impl DiskError {
    pub(super) fn damaged(path: &Path, cause: impl Into<String>) -> Self {
        Self::Damaged { path: path.into(), cause: cause.into() }
    }
}

impl From<DiskError> for StoreError {
    fn from(error: DiskError) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Names the file or folder that an error is about.
pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T, DiskError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, DiskError> {
        self.map_err(|cause| DiskError::Io { path: path.into(), cause })
    }
}

impl<T> At<T> for lsm_tree::Result<T> {
    fn at(self, path: &Path) -> Result<T, DiskError> {
        self.map_err(|cause| match cause {
            lsm_tree::Error::Io(cause) => DiskError::Io { path: path.into(), cause },
            cause => DiskError::damaged(path, format!("{cause:?}")),
        })
    }
}
