//! Checksummed copies of the folder's small files, by which damage to those is noticed and mended.
//!
//! Other programs read the files themselves, so they carry no checksum. A copy is deleted before its file changes, and
//! so a crash can leave a file without one, but never with one that differs.

use std::{fs, path::Path};

use netx_store::Damage;

use super::{FolderError, VERSION, at, erase_file, read};
use crate::{checksum, durable};

const COPIES: &str = "copies";

/// The files that have a copy. Those that say where a node listens are written anew at each start.
const COPIED: [&str; 6] = [VERSION, "identity", "overlay-key", "http", "token", "api.token"];

/// Deleting any other is a way to reset it.
const INDISPENSABLE: [&str; 2] = [VERSION, "identity"];

/// A file that differs from its copy.
pub(super) struct Fault {
    pub(super) damage: Damage,
    pub(super) name: &'static str,
    /// What the file should have, if it is not the copy that is damaged.
    pub(super) original: Option<Vec<u8>>,
}

pub(super) fn faults(folder: &Path) -> Result<Vec<Fault>, FolderError> {
    let mut faults = Vec::new();
    for name in COPIED {
        let path = folder.join(name);
        let copy_path = folder.join(COPIES).join(name);
        let Some(copy) = read(&copy_path)? else { continue };
        let original = checksum::strip(&copy);
        let damage = match (original, read(&path)?) {
            (None, _) => Damage::new(copy_path, checksum::FAILED),
            (Some(original), Some(contents)) if original != contents => {
                Damage::new(path, "it differs from its copy")
            }
            (Some(_), None) if INDISPENSABLE.contains(&name) => Damage::new(path, "it is missing"),
            _ => continue,
        };
        faults.push(Fault { damage, name, original: original.map(Vec::from) });
    }
    Ok(faults)
}

/// Whether a file and its copy both have these contents.
pub(super) fn agree(folder: &Path, name: &str, contents: &[u8]) -> Result<bool, FolderError> {
    let copy = read(&folder.join(COPIES).join(name))?;
    Ok(copy.as_deref().and_then(checksum::strip) == Some(contents)
        && read(&folder.join(name))?.as_deref() == Some(contents))
}

/// Copies the files that lack a copy, and erases the copies of those that were deleted.
pub(super) fn complete(folder: &Path) -> Result<(), FolderError> {
    for name in COPIED {
        match read(&folder.join(name))? {
            Some(contents) if !folder.join(COPIES).join(name).exists() => save(folder, name, &contents)?,
            Some(_) => {}
            None => erase(folder, name)?,
        }
    }
    Ok(())
}

pub(super) fn save(folder: &Path, name: &str, contents: &[u8]) -> Result<(), FolderError> {
    if !COPIED.contains(&name) {
        return Ok(());
    }
    let copies = folder.join(COPIES);
    fs::create_dir_all(&copies)
        .and_then(|()| durable::replace(&copies, name, &checksum::append(contents)))
        .map_err(at(&copies.join(name)))
}

/// It is moved aside first, since one that was half erased would look damaged.
pub(super) fn erase(folder: &Path, name: &str) -> Result<(), FolderError> {
    const ERASING: &str = "erasing";
    let copies = folder.join(COPIES);
    if copies.join(name).exists() {
        durable::rename(&copies, name, ERASING).map_err(at(&copies.join(name)))?;
    }
    erase_file(&copies, ERASING)
}
