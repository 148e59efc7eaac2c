//! The journal's files, each named by its first batch.
//!
//! A file that a checkpoint has covered is written over. A sync then has no size and no blocks to record, and on
//! ext4 takes 80 µs, against 150 to 210 for a file that grows or was preallocated.

use std::{
    collections::VecDeque,
    fs::{self, File},
    path::PathBuf,
};

use parking_lot::Mutex;

use super::frame::Seed;
use crate::disk::{
    error::{At, DiskError},
    numbered::NumberedFolder,
};

/// The batches in a file that is synced and takes no more.
#[derive(Clone, Copy)]
pub(super) struct ClosedFile {
    pub(super) first: u64,
    pub(super) last: u64,
    pub(super) bytes: u64,
}

pub(in crate::disk) struct JournalFolder {
    pub(super) files: NumberedFolder,
    salt: u64,
    /// Oldest first.
    closed: Mutex<VecDeque<ClosedFile>>,
    spares: Mutex<VecDeque<u64>>,
}

impl JournalFolder {
    pub(in crate::disk) fn new(path: PathBuf, salt: u64) -> Self {
        Self {
            files: NumberedFolder::new(path, 20),
            salt,
            closed: Mutex::default(),
            spares: Mutex::default(),
        }
    }

    pub(super) fn seed(&self, first: u64) -> Seed {
        Seed::new(self.salt, first)
    }

    /// A file for the batches from `first` on, whose name is on disk.
    pub(super) fn begin(&self, first: u64) -> Result<File, DiskError> {
        let path = self.files.entry(first);
        let spare = self.spares.lock().pop_front();
        if let Some(spare) = spare {
            fs::rename(self.files.entry(spare), &path).at(&path)?;
        }
        let file = File::options().create(true).write(true).truncate(false).open(&path).at(&path)?;
        self.files.sync().map(|()| file)
    }

    pub(super) fn add_closed(&self, file: ClosedFile) {
        self.closed.lock().push_back(file);
    }

    /// The batch that a checkpoint must reach for the closed files to fit in `bytes_max`. None if they do.
    pub(in crate::disk) fn excess(&self, bytes_max: u64) -> Option<u64> {
        let mut bytes = 0;
        let closed = self.closed.lock();
        let newest_too_many = closed.iter().rev().find(|file| {
            bytes += file.bytes;
            bytes > bytes_max
        });
        newest_too_many.map(|file| file.last)
    }

    /// Lets go of the files that end by `checkpointed`, and deletes all but `spares_max` of them.
    pub(in crate::disk) fn retire(&self, checkpointed: u64, spares_max: usize) -> Result<(), DiskError> {
        let surplus: Vec<_> = {
            let mut closed = self.closed.lock();
            let mut spares = self.spares.lock();
            let covered = closed.partition_point(|file| file.last <= checkpointed);
            spares.extend(closed.drain(..covered).map(|file| file.first));
            let surplus = spares.len().saturating_sub(spares_max);
            spares.drain(..surplus).collect()
        };
        surplus.into_iter().try_for_each(|first| self.files.remove_file(first))
    }
}
