//! Verifying a tree's files against the checksums that lsm-tree writes, and never reads.
//!
//! `current` names a list and has its checksum. The list names the files of rows and has theirs. lsm-tree trusts all of
//! them, so a flipped bit can make it abort, or delete the files that a list seems to lack.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use bytes::Buf;
use lsm_tree::{
    SeqNo,
    file::{CURRENT_VERSION_FILE, TABLES_FOLDER},
};
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    checksum,
    disk::error::{self, At, DiskError},
};

/// A file of rows.
pub(super) struct Listed {
    pub(super) path: PathBuf,
    checksum: u128,
    /// It is added to the sequence number of each row.
    pub(super) base: SeqNo,
}

impl Listed {
    pub(super) fn verify(&self) -> Result<(), DiskError> {
        let is_sound = xxh3_128(&error::read(&self.path)?) == self.checksum;
        if is_sound { Ok(()) } else { Err(DiskError::damaged(&self.path, checksum::FAILED)) }
    }
}

/// Reads all of a tree, and fails at its first damaged file.
pub(super) fn verify(tree: &Path) -> Result<(), DiskError> {
    read(tree)?.iter().try_for_each(Listed::verify)
}

pub(super) fn read(tree: &Path) -> Result<Vec<Listed>, DiskError> {
    let current = tree.join(CURRENT_VERSION_FILE);
    let contents = error::read(&current)?;
    let mut rest = &contents[..];
    let (Ok(version), Ok(checksum), [0]) = (rest.try_get_u64_le(), rest.try_get_u128_le(), rest) else {
        return Err(DiskError::damaged(&current, "it is malformed"));
    };
    let list = tree.join(format!("v{version}"));
    if !list.try_exists().at(&list)? {
        return Err(DiskError::damaged(&current, format!("it names {}, which is missing", list.display())));
    }
    if xxh3_128(&error::read(&list)?) != checksum {
        return Err(DiskError::damaged(
            &list,
            format!("it does not have the checksum in {}", current.display()),
        ));
    }
    let section = tables_section(&list).at(&list)?;
    parse(&section, &tree.join(TABLES_FOLDER)).map_err(|_| DiskError::damaged(&list, "it is malformed"))
}

fn tables_section(list: &Path) -> io::Result<Vec<u8>> {
    let archive = sfa::Reader::new(list).map_err(|error| match error {
        sfa::Error::Io(error) => error,
        error => io::Error::other(error),
    })?;
    let mut section = Vec::new();
    if let Some(entry) = archive.toc().section(b"tables") {
        entry.buf_reader(list)?.read_to_end(&mut section)?;
    }
    Ok(section)
}

fn parse(mut section: &[u8], folder: &Path) -> Result<Vec<Listed>, bytes::TryGetError> {
    let mut listed = Vec::new();
    for _level in 0..section.try_get_u8()? {
        for _run in 0..section.try_get_u8()? {
            for _file in 0..section.try_get_u32_le()? {
                let path = folder.join(section.try_get_u64_le()?.to_string());
                let _kind_of_checksum = section.try_get_u8()?;
                listed.push(Listed {
                    path,
                    checksum: section.try_get_u128_le()?,
                    base: section.try_get_u64_le()?,
                });
            }
        }
    }
    Ok(listed)
}
