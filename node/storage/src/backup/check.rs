//! Verifying a backup without restoring it.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use netx_store::{Damage, keys::leading_number};

use super::{
    BackupError,
    stream::{Header, Kind, Reader},
};
use crate::checksum;

/// What is wrong with a backup, and with the files that it was taken of. This blocks.
pub fn check_backup(path: &Path) -> Result<Vec<Damage>, BackupError> {
    let mut damage = Vec::new();
    let (mut backup, _) = Reader::begin(File::open(path).map_err(BackupError::Read)?)?;
    let mut read = || {
        while let Some(Header { kind, key, value_bytes }) = backup.next_header()? {
            let copied = checksum::copy(backup.by_ref(), value_bytes, io::sink());
            backup.failure.take().map_or(Ok(()), |cause| Err(BackupError::Read(cause)))?;
            if !copied.map_err(|_| BackupError::Damaged)? && kind == Kind::StoredFile {
                let cause =
                    format!("the store's file {} was damaged when it was taken", leading_number(&key));
                damage.push(Damage::new(path, cause));
            }
        }
        Ok(())
    };
    match read() {
        Ok(()) => Ok(damage),
        Err(BackupError::Damaged) => Ok(vec![Damage::new(path, "it is cut short, or fails its checksum")]),
        Err(error) => Err(error),
    }
}
