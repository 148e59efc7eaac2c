//! One table's tree.
//!
//! Rows come in only by ingestion, so lsm-tree's own memtable stays empty. Nobody reads old versions: an iterator
//! keeps the files that it began with.

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use lsm_tree::{
    AbstractTree, AnyTree, Cache, Config, DescriptorTable, Guard, SeqNo, SequenceNumberCounter, Slice,
    compaction::Leveled, config::PinningPolicy,
};
use netx_store::StoreError;
use parking_lot::Mutex;

use super::{cancel::UntilClosed, listing};
use crate::disk::{
    error::{At, DiskError},
    health::Health,
    row::{Change, Key},
    worker::Signal,
};

const LATEST: SeqNo = SeqNo::MAX;
const FILE_BYTES: u64 = 8 << 20;
/// Each unmerged run slows every read, and takes a descriptor while it is merged.
const UNMERGED_RUNS_MAX: usize = 24;
/// Of the small rows that are set, one in so many is looked up to see what it replaces.
const SAMPLE_ONE_IN: usize = 16;
/// A smaller value is copied out of its block, which it would otherwise keep in memory.
const LARGE_VALUE_BYTES: usize = 1024;
/// What a tombstone and the row under it take besides their keys and the value.
const DELETION_OVERHEAD_BYTES: u64 = 16;
/// An eighth of what a rewrite gets through in that time, since one is due at an eighth of garbage.
const GARBAGE_BYTES_PER_SLOW_MICROSECOND: u64 = 8;

/// What all trees of a store use.
pub(super) struct Shared {
    pub(super) cache: Arc<Cache>,
    pub(super) descriptors: Arc<DescriptorTable>,
    pub(super) compactor: Arc<Signal>,
    pub(super) health: Arc<Health>,
}

/// Where a tree is, and whom to tell if it is damaged.
struct Site {
    path: PathBuf,
    health: Arc<Health>,
}

impl Site {
    /// lsm-tree names no file, so this looks for it. No layer can tell what a lost row meant, so damage ends the store.
    fn blame(&self, error: lsm_tree::Error) -> DiskError {
        let damage = match DiskError::of_tree(error, &self.path).into_damage() {
            Ok(damage) if self.health.failure().is_some() => damage,
            Ok(damage) => {
                listing::verify(&self.path).err().and_then(|it| it.into_damage().ok()).unwrap_or(damage)
            }
            Err(other) => return other,
        };
        self.health.fail(StoreError::NeedsRepair(damage.clone()));
        damage.into()
    }
}

pub(in crate::disk) struct Tree {
    tree: AnyTree,
    site: Arc<Site>,
    /// Moves on whenever the tree's files change.
    version: SequenceNumberCounter,
    /// An estimate of what deleted and replaced rows take.
    garbage_bytes: AtomicU64,
    compacting: Mutex<()>,
    compactor: Arc<Signal>,
}

impl Tree {
    pub(super) fn open(path: &Path, shared: &Shared) -> Result<Self, DiskError> {
        listing::verify(path)?;
        Self::open_or_create(path, shared)
    }

    pub(super) fn open_or_create(path: &Path, shared: &Shared) -> Result<Self, DiskError> {
        let version = SequenceNumberCounter::default();
        // Filters and indexes are paged through the cache, so that memory does not grow with the rows.
        let config = Config::new(path, version.clone(), SequenceNumberCounter::default())
            .use_cache(shared.cache.clone())
            .use_descriptor_table(Some(shared.descriptors.clone()))
            .filter_block_partitioning_policy(PinningPolicy::all(true))
            .index_block_partitioning_policy(PinningPolicy::all(true))
            .filter_block_pinning_policy(PinningPolicy::disabled())
            .index_block_pinning_policy(PinningPolicy::disabled())
            .with_compaction_filter_factory(Some(Arc::new(UntilClosed::new(&shared.compactor))));
        let tree = config.open().map_err(|error| DiskError::of_tree(error, path))?;
        version.set(tree.get_highest_seqno().map_or(0, |highest| highest + 1));
        let bytes_per_entry = tree.disk_space() / tree.approximate_len().max(1) as u64;
        Ok(Self {
            garbage_bytes: AtomicU64::new(2 * tree.tombstone_count() * bytes_per_entry),
            tree,
            site: Arc::new(Site { path: path.into(), health: shared.health.clone() }),
            version,
            compacting: Mutex::default(),
            compactor: shared.compactor.clone(),
        })
    }

    pub(in crate::disk) fn get(&self, key: &Key) -> Result<Option<Bytes>, DiskError> {
        Ok(self.tree.get(key, LATEST).map_err(|error| self.site.blame(error))?.map(to_bytes))
    }

    /// The rows as they are at this call.
    pub(in crate::disk) fn range(
        &self,
        range: Range<Key>,
    ) -> impl Iterator<Item = Result<(Key, Bytes), DiskError>> + Send + use<> {
        let site = self.site.clone();
        let rows = self.tree.range(range, LATEST, None);
        rows.map(move |row| {
            row.into_inner().map(|(key, value)| (key, to_bytes(value))).map_err(|error| site.blame(error))
        })
    }

    pub(super) fn bytes(&self) -> u64 {
        self.tree.disk_space()
    }

    pub(super) fn garbage_bytes(&self) -> u64 {
        self.garbage_bytes.load(Relaxed)
    }

    /// Counts lost time as garbage, so that tombstones are cleared once they have cost as much as clearing them.
    pub(in crate::disk) fn note_slow_scan(&self, delay: Duration) {
        if self.tree.tombstone_count() > 0 {
            self.garbage_bytes
                .fetch_add(delay.as_micros() as u64 * GARBAGE_BYTES_PER_SLOW_MICROSECOND, Relaxed);
            self.compactor.raise();
        }
    }

    pub(super) fn ingest(&self, changes: impl Iterator<Item = Change>) -> Result<(), DiskError> {
        while self.tree.l0_run_count() >= UNMERGED_RUNS_MAX && self.compact()? {}
        // Begun late, since it makes a file even if it is given nothing.
        let mut ingestion = None;
        let mut garbage_bytes = 0;
        for (index, Change { key, value }) in changes.enumerate() {
            let weight = match &value {
                Some(value) if value.len() < LARGE_VALUE_BYTES && index >= SAMPLE_ONE_IN => {
                    if index.is_multiple_of(SAMPLE_ONE_IN) { SAMPLE_ONE_IN as u64 } else { 0 }
                }
                _ => 1,
            };
            let replaced = if weight > 0 {
                self.tree.size_of(&key, LATEST).map_err(|error| self.site.blame(error))?
            } else {
                None
            };
            if let Some(value_bytes) = replaced {
                garbage_bytes +=
                    weight * (key.len() as u64 + u64::from(value_bytes) + DELETION_OVERHEAD_BYTES);
            } else if value.is_none() {
                continue;
            }
            let ingestion = match &mut ingestion {
                Some(ingestion) => ingestion,
                None => ingestion.insert(self.tree.ingestion().map_err(|error| self.site.blame(error))?),
            };
            match value {
                Some(value) => ingestion.write(key, &value[..]).map_err(|error| self.site.blame(error))?,
                None => ingestion.write_tombstone(key).map_err(|error| self.site.blame(error))?,
            }
        }
        if let Some(ingestion) = ingestion {
            ingestion.finish().map_err(|error| self.site.blame(error))?;
            self.garbage_bytes.fetch_add(garbage_bytes, Relaxed);
            self.compactor.raise();
        }
        Ok(())
    }

    /// Takes one step of leveled compaction, and says whether the tree has changed.
    pub(super) fn compact(&self) -> Result<bool, DiskError> {
        let _alone = self.compacting.lock();
        let version = self.version.get();
        let bytes = self.bytes();
        let strategy = Leveled::default().with_table_target_size(FILE_BYTES);
        self.tree.compact(Arc::new(strategy), LATEST).map_err(|error| self.site.blame(error))?;
        self.forget_garbage(bytes.saturating_sub(self.bytes()));
        Ok(self.version.get() != version)
    }

    /// Rewrites the live rows and drops the rest. False if the disk lacks the room: it writes before it frees.
    pub(super) fn rewrite(&self) -> Result<bool, DiskError> {
        let _alone = self.compacting.lock();
        let garbage_bytes = self.garbage_bytes();
        let entries = self.tree.approximate_len().max(1) as f64;
        let live_share = (1.0 - 2.0 * self.tree.tombstone_count() as f64 / entries).max(0.0);
        let live_bytes = (self.bytes() as f64 * live_share) as u64;
        if fs4::available_space(&self.site.path).at(&self.site.path)? / 2 < live_bytes {
            return Ok(false);
        }
        self.tree.major_compact(FILE_BYTES, LATEST).map_err(|error| self.site.blame(error))?;
        self.forget_garbage(garbage_bytes);
        Ok(true)
    }

    /// Only under `compacting`, so nobody else subtracts meanwhile.
    fn forget_garbage(&self, bytes: u64) {
        self.garbage_bytes.fetch_sub(bytes.min(self.garbage_bytes()), Relaxed);
    }
}

fn to_bytes(value: Slice) -> Bytes {
    if value.len() < LARGE_VALUE_BYTES { Bytes::copy_from_slice(&value) } else { Bytes::from_owner(value) }
}
