//! Making a data folder from a backup.

use std::{collections::BTreeMap, io::Read, path::Path};

use netx_store::FileId;

use super::{
    BackupError,
    stream::{Header, Kind, Reader},
};
use crate::{
    disk::{Change, Loader, file_of},
    folder::restoration::{Restoration, is_backed_up},
    v1::{self, OldLoader},
};

const BATCH_BYTES: usize = 1 << 20;

/// Makes a new data folder from what [`Backup::write`](super::Backup::write) wrote. This blocks.
///
/// A backup of format 1 gives a folder of format 1, which its first start migrates.
pub fn restore(backup: impl Read, folder: &Path) -> Result<(), BackupError> {
    let mut restoration = Restoration::begin(folder)?;
    let (mut backup, version) = Reader::begin(backup)?;
    if version == v1::VERSION {
        restore_old_store(&mut backup, &mut restoration)?;
    } else {
        restore_store(&mut backup, &mut restoration)?;
    }
    Ok(restoration.finish(version)?)
}

fn restore_store(backup: &mut Reader<impl Read>, restoration: &mut Restoration) -> Result<(), BackupError> {
    let store = Loader::create(&restoration.store_path(), 0)?;
    // Their handles keep them until their rows do.
    let mut files = BTreeMap::new();
    let mut batch = Vec::new();
    let mut batch_bytes = 0;
    while let Some(Header { kind, key, value_bytes }) = next_of_store(backup, restoration)? {
        match kind {
            Kind::StoredFile => {
                let id = key.try_into().ok().map(|id| FileId(u64::from_be_bytes(id)));
                let id = id.filter(|id| !files.contains_key(id)).ok_or(BackupError::Damaged)?;
                files.insert(id, store.restore_file(id, backup.take(value_bytes))?);
                backup.failure.take().map_or(Ok(()), |cause| Err(BackupError::Read(cause)))?;
            }
            Kind::Row if file_of(&key).is_none_or(|id| files.contains_key(&id)) => {
                let value = backup.field(value_bytes)?;
                let row = Change::checked(&key, Some(value.into())).ok_or(BackupError::Damaged)?;
                batch_bytes += row.memory_bytes();
                batch.push(row);
                if batch_bytes >= BATCH_BYTES {
                    store.apply(std::mem::take(&mut batch))?;
                    batch_bytes = 0;
                }
            }
            _ => return Err(BackupError::Damaged),
        }
    }
    store.apply(batch)?;
    Ok(store.finish()?)
}

fn restore_old_store(
    backup: &mut Reader<impl Read>,
    restoration: &mut Restoration,
) -> Result<(), BackupError> {
    let mut store = OldLoader::create(&restoration.store_path())?;
    while let Some(Header { kind, key, value_bytes }) = next_of_store(backup, restoration)? {
        if kind == Kind::StoredFile || key.is_empty() {
            return Err(BackupError::Damaged);
        }
        store.add(kind == Kind::BulkyRow, key, backup.field(value_bytes)?)?;
    }
    Ok(store.finish()?)
}

/// The next entry that belongs in the store. The folder's own files are taken in on the way.
fn next_of_store(
    backup: &mut Reader<impl Read>,
    restoration: &mut Restoration,
) -> Result<Option<Header>, BackupError> {
    loop {
        match backup.next_header()? {
            Some(Header { kind: Kind::FolderFile, key, value_bytes }) => {
                let name = String::from_utf8(key).ok().filter(|name| is_backed_up(name));
                restoration.files.push((name.ok_or(BackupError::Damaged)?, backup.field(value_bytes)?));
            }
            other => return Ok(other),
        }
    }
}
