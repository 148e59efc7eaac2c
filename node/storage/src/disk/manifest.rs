//! The file that says where the last checkpoint ended.

use std::{collections::BTreeSet, fs, path::Path};

use netx_schemas::{decode, encode};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::error::{At, DiskError};
use crate::durable;

const NAME: &str = "manifest";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// A secret in the journal's checksums, so that no value can pass for a frame.
    pub(super) salt: u64,
    /// The last batch that need not be replayed.
    pub(super) checkpointed: u64,
    /// The last batch that must be. The trees lack the rows that later batches up to this one replaced.
    pub(super) synced: u64,
    /// The tables that have a tree.
    pub(super) trees: BTreeSet<u8>,
    /// No stored file had this id, or a later one.
    pub(super) next_file: u64,
}

impl Manifest {
    pub(super) fn read(folder: &Path) -> Result<Self, DiskError> {
        let path = folder.join(NAME);
        let contents = fs::read(&path).at(&path)?;
        match contents.split_last_chunk() {
            Some((body, checksum)) if xxh3_64(body).to_le_bytes() == *checksum => {
                decode(body).map_err(|cause| DiskError::damaged(&path, cause.to_string()))
            }
            _ => Err(DiskError::damaged(&path, "its checksum is wrong")),
        }
    }

    pub(super) fn write(&self, folder: &Path) -> Result<(), DiskError> {
        let body = encode(self);
        let contents = [&body[..], &xxh3_64(&body).to_le_bytes()].concat();
        durable::replace(folder, NAME, &contents).at(&folder.join(NAME))
    }
}
