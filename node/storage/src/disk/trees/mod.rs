//! An LSM tree for each table that has outlived a checkpoint.
//!
//! Apart, a table with ascending keys is hardly ever rewritten, and clearing out one table does not copy the others.

mod cancel;
mod compactor;
mod listing;
mod scavenge;
mod tree;

use std::{
    collections::BTreeSet,
    fs,
    path::Path,
    sync::{Arc, OnceLock},
};

use lsm_tree::{Cache, DescriptorTable};

use self::tree::{Shared, Tree};
pub(super) use self::{compactor::keep_compacting, scavenge::Remains};
use super::{
    error::{At, DiskError},
    health::Health,
    numbered::NumberedFolder,
    row::Change,
    worker::Signal,
};

const CACHE_BYTES: u64 = 8 << 20;
const DESCRIPTORS_MAX: usize = 96;

/// Where a store has its trees.
pub(super) fn folder_of(store: &Path) -> NumberedFolder {
    NumberedFolder::new(store.join("tables"), 2)
}

pub(super) struct Trees {
    folder: NumberedFolder,
    /// By the table's number.
    trees: Vec<OnceLock<Tree>>,
    shared: Shared,
}

impl Trees {
    /// Opens the trees of `tables`. Any other was begun by a checkpoint that did not end, and is deleted.
    pub(super) fn open(store: &Path, tables: &BTreeSet<u8>, health: &Arc<Health>) -> Result<Self, DiskError> {
        let folder = folder_of(store);
        let shared = Shared {
            cache: Arc::new(Cache::with_capacity_bytes(CACHE_BYTES)),
            descriptors: Arc::new(DescriptorTable::new(DESCRIPTORS_MAX)),
            compactor: Arc::default(),
            health: health.clone(),
        };
        let mut trees = Vec::new();
        for table in 0..=u8::MAX {
            let path = folder.entry(table.into());
            trees.push(match (tables.contains(&table), path.try_exists().at(&path)?) {
                (true, true) => Tree::open(&path, &shared)?.into(),
                (true, false) => return Err(DiskError::damaged(&path, "it is missing")),
                (false, true) => fs::remove_dir_all(&path).map(|()| OnceLock::new()).at(&path)?,
                (false, false) => OnceLock::new(),
            });
        }
        Ok(Self { folder, trees, shared })
    }

    pub(super) fn get(&self, table: u8) -> Option<&Tree> {
        self.trees[usize::from(table)].get()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u8, &Tree)> {
        (0..=u8::MAX).filter_map(|table| Some((table, self.get(table)?)))
    }

    /// Closing it also abandons the compaction that is under way.
    pub(super) fn compactor(&self) -> &Arc<Signal> {
        &self.shared.compactor
    }

    /// Adds changes to a table, in key order. They are on disk when this returns. One thread at a time may call it.
    pub(super) fn ingest(&self, table: u8, changes: impl Iterator<Item = Change>) -> Result<(), DiskError> {
        if let Some(tree) = self.get(table) {
            return tree.ingest(changes);
        }
        let mut rows = changes.filter(|change| change.value.is_some()).peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        let tree = Tree::open_or_create(&self.folder.entry(table.into()), &self.shared)?;
        self.folder.sync()?;
        self.trees[usize::from(table)].get_or_init(|| tree).ingest(rows)
    }
}
