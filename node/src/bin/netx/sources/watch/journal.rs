//! The file `watch-HASH` in the data folder: how much of each file has been published.
//!
//! Changes are appended, and the file is written afresh once most of it is out of date.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    ops::Bound,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};

use super::file::Progress;
use crate::files::write_whole;

/// A file's path within the drop folder, and what is known of it now.
type Line = (OsString, Option<Progress>);

pub(super) struct Journal {
    path: PathBuf,
    files: BTreeMap<PathBuf, Progress>,
    unwritten: Vec<u8>,
    /// How many lines it has. None if the last may be torn, so that it must be written afresh.
    lines: Option<usize>,
    _lock: File,
}

impl Journal {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let unreadable = || format!("cannot read {}", path.display());
        let lock = File::create(path.with_extension("lock")).with_context(unreadable)?;
        lock.try_lock().map_err(|_| anyhow!("another netx pub is watching this folder"))?;
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            bytes => bytes.with_context(unreadable)?,
        };
        let mut files = BTreeMap::new();
        let mut rest = &bytes[..];
        while let Ok(((name, progress), after)) = postcard::take_from_bytes::<Line>(rest) {
            rest = after;
            match progress {
                Some(progress) => files.insert(name.into(), progress),
                None => files.remove(Path::new(&name)),
            };
        }
        Ok(Self { path, files, unwritten: Vec::new(), lines: None, _lock: lock })
    }

    pub(super) fn get(&self, name: &Path) -> Option<&Progress> {
        self.files.get(name)
    }

    /// In order of their names.
    pub(super) fn after(&self, name: &Path) -> impl Iterator<Item = (&PathBuf, &Progress)> + use<'_> {
        self.files.range::<Path, _>((Bound::Excluded(name), Bound::Unbounded))
    }

    pub(super) fn set(&mut self, name: &Path, progress: Option<Progress>) {
        append(&mut self.unwritten, name, progress.as_ref());
        self.lines = self.lines.map(|lines| lines + 1);
        match progress {
            Some(progress) => self.files.insert(name.into(), progress),
            None => self.files.remove(name),
        };
    }

    /// Returns once all changes are on disk.
    pub(super) fn sync(&mut self) -> Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        match self.lines.take().filter(|&lines| lines < 2 * self.files.len() + 1000 && self.path.exists()) {
            Some(lines) => {
                let file = File::options().append(true).open(&self.path);
                let written =
                    file.and_then(|mut file| file.write_all(&self.unwritten).and_then(|()| file.sync_data()));
                written.with_context(|| format!("cannot write {}", self.path.display()))?;
                self.lines = Some(lines);
            }
            None => {
                let mut bytes = Vec::new();
                self.files.iter().for_each(|(name, progress)| append(&mut bytes, name, Some(progress)));
                write_whole(&self.path, &bytes)?;
                self.lines = Some(self.files.len());
            }
        }
        self.unwritten.clear();
        Ok(())
    }
}

fn append(bytes: &mut Vec<u8>, name: &Path, progress: Option<&Progress>) {
    postcard::to_io(&(name.as_os_str(), progress), bytes).expect("a vector has room");
}
