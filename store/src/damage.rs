//! Stored bytes that are not as they were written.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::StoreError;

/// A file that is not as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{} is damaged: {cause}", .file.display())]
pub struct Damage {
    /// Its path, or words for one that is not on this node's disk.
    pub file: PathBuf,
    /// What is wrong with it.
    pub cause: String,
}

impl Damage {
    /// That of one file.
    pub fn new(file: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self { file: file.into(), cause: cause.to_string() }
    }
}

impl StoreError {
    /// Whether it costs only the documents that were being read, and trying again is of no use.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::DamagedFile(_) | Self::Lost)
    }
}

/// For readers that go on past damage.
pub trait UnlessDamaged<T> {
    /// None if what was read [is damaged](StoreError::is_damage). The store has then reported that.
    fn unless_damaged(self) -> Result<Option<T>, StoreError>;
}

impl<T> UnlessDamaged<T> for Result<T, StoreError> {
    fn unless_damaged(self) -> Result<Option<T>, StoreError> {
        self.map(Some).or_else(|error| if error.is_damage() { Ok(None) } else { Err(error) })
    }
}
