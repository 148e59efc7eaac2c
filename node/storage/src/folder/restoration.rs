//! Which files a backup has, and making a data folder from one.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use super::{
    Folder, FolderError, OLD_STORE, STORE, STORE_UNFINISHED, VERSION, at, claim, clear, exists, read, write,
    write_version,
};
use crate::{durable, v1};

/// In place of the version, so that no node starts on half a folder.
const UNFINISHED: &[u8] = b"a restore that did not finish\n";

/// Whether a file of this name belongs in a backup. None leads out of the folder.
pub(crate) fn is_backed_up(name: &str) -> bool {
    let source = name.strip_prefix("feed-").or(name.strip_prefix("watch-"));
    source.is_some_and(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        || ["identity", "overlay-key", "http", "token", "api.token", "netx.toml"].contains(&name)
}

impl Folder {
    pub(crate) fn files_to_back_up(&self) -> Result<Vec<(String, Vec<u8>)>, FolderError> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path).map_err(at(&self.path))? {
            let name = entry.map_err(at(&self.path))?.file_name();
            if let Some(name) = name.to_str().filter(|name| is_backed_up(name)) {
                files.extend(self.read(name)?.map(|contents| (name.into(), contents)));
            }
        }
        Ok(files)
    }
}

pub(crate) struct Restoration {
    pub(crate) files: Vec<(String, Vec<u8>)>,
    path: PathBuf,
    _lock: File,
}

impl Restoration {
    pub(crate) fn begin(path: &Path) -> Result<Self, FolderError> {
        let lock = claim(path)?;
        let is_occupied = match read(&path.join(VERSION))? {
            Some(version) => version != UNFINISHED,
            None => exists(&path.join(STORE))? || exists(&path.join(OLD_STORE))?,
        };
        if is_occupied {
            return Err(FolderError::Occupied(path.into()));
        }
        write(path, VERSION, UNFINISHED)?;
        [STORE_UNFINISHED, STORE, OLD_STORE].into_iter().try_for_each(|name| clear(&path.join(name)))?;
        Ok(Self { files: Vec::new(), path: path.into(), _lock: lock })
    }

    /// Where to build the store.
    pub(crate) fn store_path(&self) -> PathBuf {
        self.path.join(STORE_UNFINISHED)
    }

    /// The store must be whole, closed, and of the format `version`.
    pub(crate) fn finish(self, version: u32) -> Result<(), FolderError> {
        let store = if version == v1::VERSION { OLD_STORE } else { STORE };
        durable::rename(&self.path, STORE_UNFINISHED, store).map_err(at(&self.path.join(store)))?;
        self.files.iter().try_for_each(|(name, contents)| write(&self.path, name, contents))?;
        write_version(&self.path, version)
    }
}
