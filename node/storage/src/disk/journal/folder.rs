//! The journal's files, each named by its first batch.
//!
//! A file that a checkpoint has covered is written over. A sync then has no size and no blocks to record, and on
//! ext4 takes 80 µs, against 150 to 210 for a file that grows or was preallocated.

use std::{
    collections::VecDeque,
    fs::{self, File},
    path::Path,
};

use parking_lot::Mutex;

use super::frame::{MARGIN_BYTES, Seed};
use crate::disk::{
    error::{At, DiskError},
    numbered::NumberedFolder,
};

/// A new file has this name until it has its margin.
const UNFINISHED: &str = "unfinished";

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
    pub(in crate::disk) fn new(store: &Path, salt: u64) -> Self {
        Self {
            files: NumberedFolder::new(store.join("journal"), 20),
            salt,
            closed: Mutex::default(),
            spares: Mutex::default(),
        }
    }

    pub(in crate::disk) fn path(&self) -> &Path {
        self.files.path()
    }

    pub(super) fn seed(&self, first: u64) -> Seed {
        Seed::new(self.salt, first)
    }

    /// A file for the batches from `first` on, whose name is on disk. It replaces any that an earlier attempt left.
    pub(super) fn begin(&self, first: u64) -> Result<File, DiskError> {
        let path = self.files.entry(first);
        let spare = self.spares.lock().pop_front().map(|spare| self.files.entry(spare));
        let source = spare.clone().unwrap_or_else(|| self.path().join(UNFINISHED));
        let file =
            File::options().create(true).write(true).truncate(spare.is_none()).open(&source).at(&path)?;
        if file.metadata().at(&path)?.len() < MARGIN_BYTES as u64 {
            file.set_len(MARGIN_BYTES as u64).and_then(|()| file.sync_data()).at(&path)?;
        }
        fs::rename(source, &path).at(&path)?;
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
