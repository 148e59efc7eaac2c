//! What this crate's tests share.

use std::{
    fs,
    ops::Bound,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use bytes::Bytes;
use netx_store::{Batch, KeyRange, Store, Table};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::{Folder, FolderError};

pub(crate) const ALL: KeyRange<'_> = (Bound::Unbounded, Bound::Unbounded);

/// Opens a folder that is not of format 1.
pub(crate) fn open(path: &Path) -> Result<Folder, FolderError> {
    Folder::open(path, 0, |_, _, _| panic!("there is nothing to migrate"))
}

pub(crate) fn noise(seed: u64, bytes: usize) -> Bytes {
    let mut noise = vec![0u8; bytes];
    SmallRng::seed_from_u64(seed).fill(&mut noise[..]);
    noise.into()
}

/// Sets or deletes one row.
pub(crate) fn set(store: &dyn Store, table: Table, key: u64, value: Option<Bytes>) {
    store.write(Batch { changes: vec![(table, key.to_be_bytes().into(), value)] }).unwrap();
}

pub(crate) fn rows(store: &dyn Store, table: Table) -> Vec<(Bytes, Bytes)> {
    store.scan(table, ALL, usize::MAX).unwrap()
}

pub(crate) fn bytes_in(folder: &Path) -> u64 {
    let entries = WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    entries.filter(|entry| entry.is_file()).map(|file| file.len()).sum()
}

/// What kill -9 would leave of a folder in which nothing is being written.
pub(crate) fn copy_of(folder: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for entry in WalkDir::new(folder).min_depth(1).into_iter().map(Result::unwrap) {
        let to = copy.path().join(entry.path().strip_prefix(folder).unwrap());
        if entry.file_type().is_dir() { fs::create_dir(to) } else { fs::copy(entry.path(), to).map(drop) }
            .unwrap();
    }
    copy
}

#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "it never came true");
        thread::sleep(Duration::from_millis(2));
    }
}

/// The folders `publisher` and `subscriber` and the file `backup`, as the last release of format 1 wrote them.
pub(crate) fn samples_of_format_1() -> TempDir {
    let samples = tempfile::tempdir().unwrap();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/folders-1.tar.gz");
    let status = std::process::Command::new("tar").args(["-xzf", archive, "-C"]).arg(samples.path()).status();
    assert!(status.unwrap().success());
    samples
}
