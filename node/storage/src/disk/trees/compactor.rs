//! Keeps the trees shallow, and gives back the space of deleted rows without waiting for further writes.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{Trees, tree::Tree};
use crate::disk::error::DiskError;

/// Less is not worth the syncs of a rewrite.
const GARBAGE_BYTES_MIN: u64 = 8 << 10;
/// A tree that is half garbage is rewritten at once, if that frees this much.
const URGENT_GARBAGE_BYTES_MIN: u64 = 16 << 20;
/// A failed compaction leaves its files until the next start, so each further failure doubles the pause, up to this.
const PAUSE_MAX: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Schedule {
    /// A rewrite is put off a little, since one deletion is usually followed by more.
    rewrite_at: Option<Instant>,
    /// After a failure: when to try again, and how long that was.
    retry: Option<(Instant, Duration)>,
}

/// Returns when [`Trees::compactor`] is closed.
pub(in crate::disk) fn keep_compacting(trees: &Trees, interval: Duration) {
    let signal = trees.compactor();
    let mut schedules = BTreeMap::<u8, Schedule>::new();
    while !signal.is_closed() {
        for (table, tree) in trees.iter().take_while(|_| !signal.is_closed()) {
            let schedule = schedules.entry(table).or_default();
            if schedule.retry.is_some_and(|(at, _)| Instant::now() < at) {
                continue;
            }
            let failed_before = schedule.retry.take();
            match step(tree, &mut schedule.rewrite_at, interval) {
                Ok(false) => {}
                Ok(true) => signal.raise(),
                Err(_) if signal.is_closed() => return,
                Err(error) => {
                    tracing::warn!("cannot compact a table: {error}");
                    let pause = failed_before.map_or(interval, |(_, pause)| (2 * pause).min(PAUSE_MAX));
                    schedule.retry = Some((Instant::now() + pause, pause));
                }
            }
        }
        let due = schedules.values().filter_map(|each| each.retry.map(|(at, _)| at).or(each.rewrite_at));
        signal.wait(due.min());
    }
}

/// Whether there may be more to do at once.
fn step(tree: &Tree, rewrite_at: &mut Option<Instant>, delay: Duration) -> Result<bool, DiskError> {
    let has_changed = tree.compact()?;
    let garbage_bytes = tree.garbage_bytes();
    if garbage_bytes < (tree.bytes() / 8).max(GARBAGE_BYTES_MIN) {
        *rewrite_at = None;
        return Ok(has_changed);
    }
    let is_urgent = garbage_bytes >= (tree.bytes() / 2).max(URGENT_GARBAGE_BYTES_MIN);
    let now = Instant::now();
    if !is_urgent && now < *rewrite_at.get_or_insert(now + delay) {
        return Ok(has_changed);
    }
    tree.rewrite()?;
    *rewrite_at = None;
    Ok(true)
}
