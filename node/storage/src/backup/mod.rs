//! A node's whole state at one moment, as one stream.

mod check;
mod restore;
mod stream;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use netx_store::{StoreError, StoredFile};

use self::stream::{Kind, Writer};
pub use self::{check::check_backup, restore::restore};
use crate::{
    disk::Snapshot,
    folder::{Folder, FolderError},
};

/// A backup could not be written or restored.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    /// Its source failed.
    #[error("cannot read the backup: {0}")]
    Read(io::Error),
    /// Its destination failed, or the store that it is taken from.
    #[error("cannot write the backup: {0}")]
    Write(io::Error),
    /// It does not end with its own hash.
    #[error("the backup is cut short or damaged")]
    Damaged,
    /// Its format is unknown to this version.
    #[error("the backup is from a later version of netx")]
    LaterVersion,
    /// It does not begin as a backup does.
    #[error("this is not a backup of a netx node")]
    NotABackup,
    /// The folder to restore into cannot be used.
    #[error(transparent)]
    Folder(#[from] FolderError),
    /// The new store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A data folder as it was at one moment, ready to be written out.
pub struct Backup {
    files: Vec<(String, Vec<u8>)>,
    store: Snapshot,
}

impl Backup {
    /// Takes a snapshot of a folder, which stays in use. That includes its secret keys and tokens.
    pub fn of(folder: &Folder) -> Result<Self, FolderError> {
        Ok(Self { files: folder.files_to_back_up()?, store: folder.snapshot() })
    }

    /// Writes it as one stream. This blocks.
    pub fn write(self, to: impl Write) -> Result<(), BackupError> {
        self.write_entries(to).map_err(BackupError::Write)
    }

    fn write_entries(self, to: impl Write) -> io::Result<()> {
        let mut to = Writer::begin(to)?;
        for (name, contents) in &self.files {
            to.entry(Kind::FolderFile, name.as_bytes(), contents)?;
        }
        // Before the rows that keep them.
        for file in self.store.files {
            let file = file.map_err(io::Error::other)?;
            to.header(Kind::StoredFile, &file.id().key(), file.stored_bytes())?;
            file.copy_to(&mut to)?;
        }
        for row in self.store.rows {
            let (key, value) = row.map_err(io::Error::other)?;
            to.entry(Kind::Row, &key, &value)?;
        }
        to.finish()
    }
}
