//! Gives back the space of deleted rows, which fjall alone does only under further writes.
//!
//! fjall would also rewrite all partly empty files of documents at once, and so fill the very disk that
//! needs the space. That is switched off, and done here a few files at a time.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        atomic::Ordering,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use fjall::{AbstractTree, AnyTree, Keyspace, SeqNo};
use lsm_tree::Guard;
use netx_schemas::decode;

use super::{Engine, Space, failed};

const RECLAIM_INTERVAL: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 10 });
/// Reclaiming rests this many times as long as it worked, unless somebody is refused room.
const RECLAIM_REST: u32 = if cfg!(test) { 1 } else { 30 };
/// A smaller keyspace has too little to give back.
const RECLAIM_BYTES_MIN: u64 = 1 << 20;
/// In one round, which closing the store waits for.
const MOVED_BYTES_MAX: u64 = 128 << 20;
/// A row outside every table. Writing it gives fjall something to flush.
const FLUSH_MARK: [u8; 1] = [u8::MAX];

impl Engine {
    pub(super) fn keep_reclaiming(&self, closing: &mpsc::Receiver<()>) {
        let mut rested = Instant::now();
        while closing.recv_timeout(RECLAIM_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let started = Instant::now();
            if !self.has_refused.swap(false, Ordering::Relaxed) && started < rested {
                continue;
            }
            for space in [&self.bulky, &self.small] {
                if let Err(cause) = self.reclaim(space) {
                    tracing::warn!("cannot give back the space of deleted rows: {}", failed(cause));
                }
            }
            rested = started + started.elapsed() * RECLAIM_REST;
        }
    }

    fn reclaim(&self, Space { rows, has_deletions }: &Space) -> fjall::Result<()> {
        let bytes = rows.disk_space() + rows.tree.active_memtable().size();
        if bytes < RECLAIM_BYTES_MIN || !has_deletions.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        flush(rows)?;
        let deleted = rows.tree.tombstone_count();
        let outcome = if rows.is_kv_separated() {
            self.reclaim_documents(rows, deleted > 0)
        } else if deleted > rows.approximate_len() as u64 / 8 {
            self.compact(rows)
        } else {
            Ok(true)
        };
        if !matches!(outcome, Ok(true)) {
            has_deletions.store(true, Ordering::Relaxed);
        }
        outcome.map(drop)
    }

    /// Whether nothing is left to do.
    fn reclaim_documents(&self, rows: &Keyspace, has_deletions: bool) -> fjall::Result<bool> {
        // The first pass finds the garbage, and the second drops the files that hold nothing else.
        let drop_dead_files = || fjall::Result::Ok(self.compact(rows)? && self.compact(rows)?);
        let has_dead_files = sparse_files(rows)?.first().is_some_and(|(live_bytes, _)| *live_bytes == 0);
        if (has_deletions || has_dead_files) && !drop_dead_files()? {
            return Ok(false);
        }
        // A row that moves is written twice, and the node must still find room for its own writes.
        let budget = (self.free_bytes()? / 4).min(MOVED_BYTES_MAX);
        let sparse = sparse_files(rows)?;
        let mut bytes = 0;
        let affordable = sparse.iter().take_while(|(live_bytes, _)| {
            bytes += live_bytes;
            bytes <= budget
        });
        let chosen: HashSet<_> = affordable.map(|(_, file)| *file).collect();
        if chosen.is_empty() {
            return Ok(sparse.is_empty());
        }
        self.move_out_of(rows, &chosen)?;
        drop_dead_files().map(|dropped| dropped && chosen.len() == sparse.len())
    }

    /// Writes rows again as they are, which leaves only garbage in the files that held them.
    fn move_out_of(&self, rows: &Keyspace, files: &HashSet<u64>) -> fjall::Result<()> {
        let AnyTree::Blob(tree) = &rows.tree else { return Ok(()) };
        for entry in tree.index.iter(SeqNo::MAX, None) {
            let (key, pointer) = entry.into_inner()?;
            // Four varints: offset, file and two sizes. A short value may look so too, and moving it is harmless.
            if decode(&pointer).is_ok_and(|[_, file, _, _]: [u64; 4]| files.contains(&file)) {
                let _no_other_write = self.committing.write();
                if let Some(value) = rows.get(&key)? {
                    rows.insert(key, value)?;
                }
            }
        }
        flush(rows)
    }

    /// Rewrites the keys and small values, if there is room: compaction writes before it frees.
    fn compact(&self, rows: &Keyspace) -> fjall::Result<bool> {
        let bytes: u64 = rows.tree.current_version().iter_levels().map(|level| level.size()).sum();
        let dead_share = 2.0 * rows.tree.tombstone_count() as f64 / rows.approximate_len().max(1) as f64;
        if self.free_bytes()? / 2 < (bytes as f64 * (1.0 - dead_share)) as u64 {
            return Ok(false);
        }
        rows.major_compact()?;
        // Superseded files are unlinked only at a later flush.
        flush(rows).map(|()| true)
    }
}

/// The live bytes and number of each file of documents that is over a third garbage, emptiest first.
fn sparse_files(rows: &Keyspace) -> fjall::Result<Vec<(u64, u64)>> {
    let version = rows.tree.current_version();
    let mut live_bytes = HashMap::<_, u64>::new();
    for table in version.iter_tables() {
        for link in table.list_blob_file_references()?.unwrap_or_default() {
            *live_bytes.entry(link.blob_file_id).or_default() += link.on_disk_bytes;
        }
    }
    let mut sparse = Vec::new();
    for file in version.blob_files.iter().filter(|file| version.gc_stats().contains_key(&file.id())) {
        let live = live_bytes.get(&file.id()).copied().unwrap_or(0);
        if live < file.path().metadata()?.len() / 3 * 2 {
            sparse.push((live, file.id()));
        }
    }
    sparse.sort_unstable();
    Ok(sparse)
}

pub(super) fn flush(rows: &Keyspace) -> fjall::Result<()> {
    rows.insert(FLUSH_MARK, [])?;
    rows.rotate_memtable()?;
    // fjall's own wait never ends if the flush fails.
    let deadline = Instant::now() + Duration::from_secs(10);
    while rows.sealed_memtable_count() > 0 && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}
