//! Folders whose entries are named by numbers.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::error::{At, DiskError};

pub(super) struct NumberedFolder {
    path: PathBuf,
    /// Enough for a listing to be in order.
    digits: usize,
}

impl NumberedFolder {
    pub(super) fn new(path: PathBuf, digits: usize) -> Self {
        Self { path, digits }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn entry(&self, number: u64) -> PathBuf {
        self.path.join(format!("{number:0digits$}", digits = self.digits))
    }

    /// In order. Whatever else lies there is not ours, and is left alone.
    pub(super) fn list(&self) -> Result<Vec<u64>, DiskError> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.path).at(&self.path)? {
            let entry = entry.at(&self.path)?;
            let number = entry.file_name().to_str().and_then(|name| name.parse().ok());
            numbers.extend(number.filter(|&number| self.entry(number) == entry.path()));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub(super) fn list_if_there(&self) -> Result<Vec<u64>, DiskError> {
        if self.path.try_exists().at(&self.path)? { self.list() } else { Ok(Vec::new()) }
    }

    pub(super) fn remove_file(&self, number: u64) -> Result<(), DiskError> {
        let path = self.entry(number);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.at(&path),
        }
    }

    pub(super) fn sync(&self) -> Result<(), DiskError> {
        crate::sync_folder(&self.path).at(&self.path)
    }
}
