//! Why the store failed, and in which file.

use std::{
    io,
    path::{Path, PathBuf},
};

use netx_store::{Damage, StoreError};

use super::row::KEY_BYTES_MAX;

/// These have no `io::ErrorKind`, and the same numbers on every Unix.
const EIO: i32 = 5;
const ENFILE: i32 = 23;
const EMFILE: i32 = 24;

#[derive(Debug, thiserror::Error)]
pub(super) enum DiskError {
    #[error("cannot use {}: {cause}", .path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Damaged(#[from] Damage),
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
    pub(super) fn damaged(path: &Path, cause: impl ToString) -> Self {
        Damage::new(path, cause).into()
    }

    pub(super) fn of_tree(error: lsm_tree::Error, tree: &Path) -> Self {
        match error {
            lsm_tree::Error::Io(cause) => Self::Io { path: tree.into(), cause },
            cause => Self::damaged(tree, format!("{cause:?}")),
        }
    }

    /// Whether the system lacks space, descriptors or memory, which may come back at any time.
    pub(super) fn is_shortage(&self) -> bool {
        use io::ErrorKind::{OutOfMemory, QuotaExceeded, StorageFull};
        let Self::Io { cause, .. } = self else { return false };
        matches!(cause.kind(), StorageFull | QuotaExceeded | OutOfMemory)
            || cfg!(unix) && matches!(cause.raw_os_error(), Some(ENFILE | EMFILE))
    }

    /// The damage, if this is a read that failed because a file is missing, short or on a bad sector.
    pub(super) fn into_damage(self) -> Result<Damage, Self> {
        match self {
            Self::Damaged(damage) => Ok(damage),
            Self::Io { path, cause } => match cause.kind() {
                io::ErrorKind::NotFound => Ok(Damage::new(path, "it is missing")),
                io::ErrorKind::UnexpectedEof => Ok(Damage::new(path, "it is cut short")),
                _ if cfg!(unix) && cause.raw_os_error() == Some(EIO) => Ok(Damage::new(path, cause)),
                _ => Err(Self::Io { path, cause }),
            },
            other => Err(other),
        }
    }
}

impl From<DiskError> for StoreError {
    fn from(error: DiskError) -> Self {
        match error {
            DiskError::Damaged(damage) => Self::NeedsRepair(damage),
            error => Self::Failed(error.to_string()),
        }
    }
}

/// Reads a file that must be there.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, DiskError> {
    std::fs::read(path).at(path).map_err(|error| error.into_damage().map_or_else(|other| other, Into::into))
}

/// Adds damage to a list, and passes any other failure on.
pub(super) fn noting<T>(
    outcome: Result<T, DiskError>,
    found: &mut Vec<Damage>,
) -> Result<Option<T>, DiskError> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(error) => error.into_damage().map(|damage| found.push(damage)).map(|()| None),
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
