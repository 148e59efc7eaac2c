//! What a data folder takes on disk.

use std::{fs, path::Path, time::Instant};

use parking_lot::Mutex;

use super::STORE;

/// A measurement serves for this many times as long as it took, so asking often costs little in a large folder.
const LIFETIME_FACTOR: u32 = 100;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The immutable files.
    pub files: u64,
    /// The LSM trees.
    pub tables: u64,
    /// The journal.
    pub journal: u64,
    /// What is free on its disk.
    pub free: u64,
    /// What must stay free.
    pub reserve: u64,
}

#[derive(Default)]
pub(super) struct Cache(Mutex<Option<(Usage, Instant)>>);

/// Files come and go meanwhile, and one that cannot be read counts for nothing.
fn bytes_below(folder: &Path) -> u64 {
    let bytes = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some(if metadata.is_dir() { bytes_below(&entry.path()) } else { metadata.len() })
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(bytes).sum()
}

impl Cache {
    pub(super) fn get(&self, folder: &Path, reserve: u64) -> Usage {
        let mut cached = self.0.lock();
        let began = Instant::now();
        if let Some((usage, _)) = cached.filter(|&(_, stale)| began < stale) {
            return usage;
        }
        let [files, tables, journal] =
            ["files", "tables", "journal"].map(|name| bytes_below(&folder.join(STORE).join(name)));
        let usage =
            Usage { files, tables, journal, free: fs4::available_space(folder).unwrap_or(0), reserve };
        *cached = Some((usage, began + LIFETIME_FACTOR * began.elapsed()));
        usage
    }
}
