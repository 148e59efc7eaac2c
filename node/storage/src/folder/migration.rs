//! From format 1 to format 2.
//!
//! The new store is built beside the old one, and writing the `version` file is the switch. Before it, the old release
//! can open the folder and change it, so whatever an earlier attempt left is thrown away. After it, only deleting
//! remains, which any start finishes.

#[cfg(test)]
mod tests;

use std::{path::Path, sync::Arc};

use netx_schemas::FOLDER_VERSION;
use netx_store::{Store, StoreError};

use super::{FolderError, OLD_STORE, STORE, STORE_UNFINISHED, at, clear, read_version, write_version};
use crate::{
    disk::Loader,
    durable,
    v1::{self, OldStore},
};

/// The store comes last: while it is there, the others are known to be of format 1.
const OLD_FOLDERS: [&str; 3] = ["text", "private-text", OLD_STORE];

pub(super) fn run(
    folder: &Path,
    reserve_bytes: u64,
    migrate: impl FnOnce(&Path, Arc<dyn Store>, Arc<dyn Store>) -> Result<(), StoreError>,
) -> Result<(), FolderError> {
    // A folder that has lost its `version` file may be of either format, and the new store may be the live one.
    if read_version(folder)?.is_none() && folder.join(STORE).exists() {
        return Err(FolderError::Version { path: folder.into(), found: String::new() });
    }
    discard_new(folder)?;
    let outcome = build(folder, reserve_bytes, migrate)
        .map_err(|cause| FolderError::Migration { path: folder.into(), cause })
        .and_then(|()| switch(folder));
    // The version may have been replaced even though that failed.
    if outcome.is_err() && matches!(read_version(folder), Ok(None | Some(v1::VERSION))) {
        discard_new(folder)
            .unwrap_or_else(|error| tracing::warn!("cannot free the space of a failed upgrade: {error}"));
    }
    outcome
}

fn build(
    folder: &Path,
    reserve_bytes: u64,
    migrate: impl FnOnce(&Path, Arc<dyn Store>, Arc<dyn Store>) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    let old = Arc::new(OldStore::open(&folder.join(OLD_STORE))?);
    let new = Arc::new(Loader::create(&folder.join(STORE_UNFINISHED), reserve_bytes)?);
    migrate(folder, old.clone(), new.clone())?;
    match (Arc::into_inner(old), Arc::into_inner(new)) {
        (Some(_), Some(new)) => new.finish(),
        _ => Err(StoreError::Failed("the migration has kept a handle on a store".into())),
    }
}

fn switch(folder: &Path) -> Result<(), FolderError> {
    durable::rename(folder, STORE_UNFINISHED, STORE).map_err(at(&folder.join(STORE)))?;
    write_version(folder, FOLDER_VERSION)
}

fn discard_new(folder: &Path) -> Result<(), FolderError> {
    clear(&folder.join(STORE_UNFINISHED))?;
    clear(&folder.join(STORE))
}

/// Deletes what is left of format 1 in a folder of format 2. The node can run even if that fails.
pub(super) fn remove_old(folder: &Path) {
    if !folder.join(OLD_STORE).exists() || !folder.join(STORE).exists() {
        return;
    }
    // A start that was killed just after the switch may not have made it durable.
    let removed = durable::sync_folder(folder)
        .map_err(at(folder))
        .and_then(|()| OLD_FOLDERS.into_iter().try_for_each(|name| clear(&folder.join(name))));
    if let Err(error) = removed {
        tracing::warn!("cannot delete the store of format 1: {error}");
    }
}
