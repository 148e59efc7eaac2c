//! Writing files that are whole or not there.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use netx::DocumentId;
use tempfile::NamedTempFile;

/// Replaces a file, so that nobody ever sees a part of it, and returns once that is on disk.
pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let folder = std::path::absolute(path)?.with_file_name("");
        let mut file = tempfile::Builder::new().make_in(&folder, |path| File::create_new(path))?;
        file.write_all(bytes)?;
        persist(file, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn persist(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    let folder = file.path().with_file_name(".");
    file.persist(path)?;
    netx_storage::sync_folder(&folder)
}

/// The name is the id, because a publisher's own name for a file could lead anywhere.
pub(crate) fn save(folder: &Path, document: &[u8]) -> Result<PathBuf> {
    let path = folder.join(format!("{}.xml", DocumentId::of(document)));
    write_whole(&path, document).map(|()| path)
}
