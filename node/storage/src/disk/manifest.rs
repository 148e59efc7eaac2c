//! The file that says where the last checkpoint ended.

use std::{collections::BTreeSet, path::Path};

use netx_schemas::{decode, encode};
use serde::{Deserialize, Serialize};

use super::error::{self, At, DiskError};
use crate::{checksum, durable};

/// Without it the journal cannot be read, so there are two. Either will do, even if a crash came between them.
pub(super) const NAMES: [&str; 2] = ["manifest", "manifest.copy"];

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
    /// It fails if either file is damaged.
    pub(super) fn read(folder: &Path) -> Result<Self, DiskError> {
        let [first, copy] = NAMES.map(|name| Self::read_file(&folder.join(name)));
        first.and_then(|manifest| copy.map(|_| manifest))
    }

    pub(super) fn read_file(path: &Path) -> Result<Self, DiskError> {
        let contents = error::read(path)?;
        let body = checksum::strip(&contents).ok_or_else(|| DiskError::damaged(path, checksum::FAILED))?;
        decode(body).map_err(|cause| DiskError::damaged(path, cause))
    }

    pub(super) fn write(&self, folder: &Path) -> Result<(), DiskError> {
        let contents = checksum::append(&encode(self));
        NAMES
            .into_iter()
            .try_for_each(|name| durable::replace(folder, name, &contents).at(&folder.join(name)))
    }
}
