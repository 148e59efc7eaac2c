//! Gives back the space of deleted rows, which fjall alone does only under further writes.

use std::{
    sync::{
        atomic::Ordering,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use fjall::{AbstractTree, Keyspace};

use super::{Engine, Space, failed};

const RECLAIM_PAUSE_MIN: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 10 });
/// Reclaiming rests this many times as long as it worked.
const RECLAIM_REST: u32 = 30;
/// A smaller keyspace has too little to give back.
const RECLAIM_BYTES_MIN: u64 = 1 << 20;
/// A row outside every table. Writing it gives fjall something to flush.
const FLUSH_MARK: [u8; 1] = [u8::MAX];

impl Engine {
    pub(super) fn keep_reclaiming(&self, closing: &mpsc::Receiver<()>) {
        let mut pause = RECLAIM_PAUSE_MIN;
        while closing.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let started = Instant::now();
            for space in [&self.bulky, &self.small] {
                if let Err(cause) = self.reclaim(space) {
                    tracing::warn!("cannot give back the space of deleted rows: {}", failed(cause));
                }
            }
            pause = RECLAIM_PAUSE_MIN.max(started.elapsed() * RECLAIM_REST);
        }
    }

    fn reclaim(&self, Space { rows, has_deletions }: &Space) -> fjall::Result<()> {
        let bytes = rows.disk_space() + rows.tree.active_memtable().size();
        if bytes < RECLAIM_BYTES_MIN || !has_deletions.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        flush(rows)?;
        let (deleted, all) = (rows.tree.tombstone_count(), rows.approximate_len() as u64);
        // A single document may be large, and costs little to drop. Small rows must be many.
        let passes = match rows.is_kv_separated() {
            // The first pass finds the garbage in the documents' files, and the second drops it.
            true if deleted > 0 || rows.fragmented_blob_bytes() > rows.disk_space() / 4 => 2,
            false if deleted > all / 8 => 1,
            _ => return Ok(()),
        };
        for _ in 0..passes {
            // Compaction writes before it frees, and must not fill the disk under the journal.
            if self.free_bytes()? < compaction_bytes(rows) {
                has_deletions.store(true, Ordering::Relaxed);
                break;
            }
            rows.major_compact()?;
            // Superseded files are unlinked only at a later flush.
            flush(rows)?;
        }
        Ok(())
    }
}

/// About how much a compaction of the whole keyspace writes.
fn compaction_bytes(rows: &Keyspace) -> u64 {
    let tables: u64 = rows.tree.current_version().iter_levels().map(|level| level.size()).sum();
    let dead_share = 2.0 * rows.tree.tombstone_count() as f64 / rows.approximate_len().max(1) as f64;
    // A file of documents is rewritten once a quarter of it is garbage.
    let garbage = rows.fragmented_blob_bytes();
    let moved = (3 * garbage).min(rows.disk_space().saturating_sub(garbage));
    (tables as f64 * (1.0 - dead_share)) as u64 + moved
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
