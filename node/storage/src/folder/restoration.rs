//! Which files a backup has, and making a data folder from one.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use netx_schemas::FOLDER_VERSION;

use super::{
    Folder, FolderError, STORE, STORE_UNFINISHED, VERSION, at, claim, clear, move_into_place, read, write,
};
use crate::disk::copy::Filling;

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
    pub(crate) rows: Filling,
    pub(crate) files: Vec<(String, Vec<u8>)>,
    path: PathBuf,
    _lock: File,
}

impl Restoration {
    pub(crate) fn begin(path: &Path) -> Result<Self, FolderError> {
        let lock = claim(path)?;
        let unfinished = path.join(STORE_UNFINISHED);
        if read(&path.join(VERSION))?.map_or(path.join(STORE).exists(), |version| version != UNFINISHED) {
            return Err(FolderError::Occupied(path.into()));
        }
        write(path, VERSION, UNFINISHED)?;
        clear(&unfinished)?;
        let rows =
            Filling::create(&unfinished).map_err(|cause| FolderError::Store { path: unfinished, cause })?;
        Ok(Self { rows, files: Vec::new(), path: path.into(), _lock: lock })
    }

    pub(crate) fn finish(self) -> Result<(), FolderError> {
        let finished = self.path.join(STORE);
        let unfinished = self.path.join(STORE_UNFINISHED);
        self.rows.finish().map_err(|cause| FolderError::Store { path: unfinished.clone(), cause })?;
        clear(&finished)?;
        move_into_place(&self.path, &unfinished, &finished).map_err(at(&finished))?;
        self.files.iter().try_for_each(|(name, contents)| write(&self.path, name, contents))?;
        write(&self.path, VERSION, format!("{FOLDER_VERSION}\n").as_bytes())
    }
}
