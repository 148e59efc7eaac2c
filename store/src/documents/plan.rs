//! Which job is due.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{DocumentStore, Job, Kind, Sealed, jobs::Task};
use crate::{StoreError, UnlessDamaged, micros, segment::DOCUMENTS_MAX};

/// Merging builds a segment in memory, so it stops at this size on disk.
const SEGMENT_BYTES_MAX: u64 = 32 << 20;

/// The tail is sealed at this many times its idle time, however busy it stays.
const OPEN_IDLE_TIMES_MAX: u64 = 20;

/// Writers wait while the tail is this many times the size at which it is sealed.
const TAILS_MAX: usize = 3;

/// A withdrawn document's bytes go after this long, and a second more for each so many bytes that must be written again.
const PURGE_WAIT_US: u64 = 5_000_000;
const PURGE_BYTES_PER_SECOND: u64 = 100_000;

/// Past this many tombstones, of 40 bytes each, the oldest go before their time.
const TOMBSTONES_MAX: u64 = 2_000_000;

/// When documents are sealed and merged.
#[derive(Clone, Copy, Debug)]
pub struct Sealing {
    /// The tail is sealed once it takes this much memory.
    pub bytes: usize,
    /// Or once nothing has been added for this long.
    pub idle: Duration,
    /// So many small segments are merged at once.
    pub merged_at_once: usize,
}

impl Default for Sealing {
    fn default() -> Self {
        Self { bytes: 8 << 20, idle: Duration::from_secs(30), merged_at_once: 8 }
    }
}

impl DocumentStore {
    /// Whether the tail is as large as a segment.
    pub fn is_tail_full(&self) -> bool {
        self.state.read().tail.bytes >= self.sealing.bytes
    }

    /// Whether sealing has fallen so far behind that writers should wait.
    pub fn is_overfull(&self) -> bool {
        self.state.read().tail.bytes >= TAILS_MAX * self.sealing.bytes
    }

    /// The sealing of the tail, if that is due or `is_forced`. Only one may be under way.
    pub fn next_seal(&self, is_forced: bool) -> Result<Option<Job>, StoreError> {
        let now_us = self.clock.now_us();
        let idle_us = micros(self.sealing.idle);
        let state = self.state.read();
        let mut serials = state.tail.documents().map(|document| document.entry.serial);
        let Some(first) = serials.next() else { return Ok(None) };
        let last = serials.next_back().unwrap_or(first);
        let mut is_due = is_forced
            || state.tail.bytes >= self.sealing.bytes
            || now_us.abs_diff(last) >= idle_us
            || now_us.abs_diff(first) >= OPEN_IDLE_TIMES_MAX.saturating_mul(idle_us)
            || state.tail.documents().all(|document| document.entry.ends_us() <= now_us);
        if !is_due && state.withdrawn > 0 {
            let purge = self.marks.purges(first).next().transpose()?;
            is_due = purge.is_some_and(|(_, since_us)| now_us.abs_diff(since_us) >= PURGE_WAIT_US);
        }
        Ok(is_due.then(|| self.job(Task::Seal(state.tail.front(self.sealing.bytes)), state.indexes_words)))
    }

    /// The most urgent job on sealed segments. Only one may be under way. Deleting comes first, since it needs no room.
    pub fn next_job(&self) -> Result<Option<Job>, StoreError> {
        let state = self.state.read();
        let segments = state.segments.clone();
        let indexes_words = state.indexes_words;
        let has_purges = state.withdrawn > 0;
        drop(state);

        let has_room = |segments: &[Arc<Sealed>]| {
            self.store.check_room(segments.iter().map(|sealed| sealed.segment.bytes()).sum()).is_ok()
        };
        let mut task = self.deletion(&segments);
        if task.is_none() && has_purges {
            task = self.purge(&segments)?;
        }
        let indexing = || {
            let lacks_words =
                |it: &&Arc<Sealed>| it.segment.signatures.is_some() && it.segment.words.is_none();
            segments.iter().rfind(lacks_words).filter(|_| indexes_words).cloned().map(Task::IndexWords)
        };
        let reindexing = || {
            let lacks_index = |it: &&Arc<Sealed>| it.segment.is_damaged() && !it.has_damaged_records();
            let run = vec![segments.iter().find(lacks_index)?.clone()];
            has_room(&run).then_some(Task::Rebuild(run))
        };
        let task = task
            .or_else(reindexing)
            .or_else(indexing)
            .or_else(|| self.mergeable(&segments).filter(|run| has_room(run)).map(|run| self.merge(run)));
        Ok(task.map(|task| self.job(task, indexes_words)))
    }

    fn deletion(&self, segments: &[Arc<Sealed>]) -> Option<Task> {
        let now_us = self.clock.now_us();
        let (tombstones, documents): (Vec<_>, Vec<_>) =
            segments.iter().partition(|it| it.info.group.kind == Kind::Tombstones);
        let count: u64 = tombstones.iter().map(|sealed| u64::from(sealed.info.documents)).sum();
        let oldest = tombstones.into_iter().min_by_key(|sealed| sealed.info.last_end_us);
        let oldest = oldest.filter(|sealed| sealed.info.last_end_us <= now_us || count > TOMBSTONES_MAX);
        let expired = documents.into_iter().find(|sealed| sealed.info.last_end_us <= now_us);
        oldest
            .cloned()
            .map(Task::Forget)
            .or_else(|| expired.map(|sealed| Task::Rebuild(vec![sealed.clone()])))
    }

    /// A segment that has long had a withdrawn document. A damaged one waits for a repair, since writing it again
    /// would hide what it has lost.
    fn purge(&self, segments: &[Arc<Sealed>]) -> Result<Option<Task>, StoreError> {
        let now_us = self.clock.now_us();
        for sealed in
            segments.iter().filter(|it| it.info.group.kind != Kind::Tombstones && !it.has_damaged_records())
        {
            let wait_us = PURGE_WAIT_US + sealed.segment.bytes() * 1_000_000 / PURGE_BYTES_PER_SECOND;
            for purge in self.marks.purges(sealed.info.first_serial) {
                let (serial, since_us) = purge?;
                if serial > sealed.info.last_serial {
                    break;
                }
                if now_us.abs_diff(since_us) >= wait_us
                    && sealed.segment.records.find(serial).unless_damaged()?.flatten().is_some()
                {
                    return Ok(Some(Task::Rebuild(vec![sealed.clone()])));
                }
            }
        }
        Ok(None)
    }

    /// Neighbours in one group that are of like size. Each document is then merged only a few times.
    fn mergeable(&self, segments: &[Arc<Sealed>]) -> Option<Vec<Arc<Sealed>>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        segments.iter().for_each(|sealed| groups.entry(&sealed.info.group).or_default().push(sealed.clone()));
        groups.values().flat_map(|group| group.split(|sealed| sealed.segment.is_damaged())).find_map(
            |group| {
                (self.sealing.merged_at_once..=group.len()).rev().find_map(|end| {
                    let length = run_length(&group[..end]);
                    (length >= self.sealing.merged_at_once).then(|| group[end - length..end].to_vec())
                })
            },
        )
    }

    /// Small segments have short blocks, which compress badly, so those are written anew.
    fn merge(&self, run: Vec<Arc<Sealed>>) -> Task {
        let is_small = run.iter().map(|sealed| sealed.info.weight).sum::<u64>() < self.sealing.bytes as u64;
        if is_small && run[0].info.group.kind != Kind::Tombstones {
            Task::Rebuild(run)
        } else {
            Task::Concatenate(run)
        }
    }
}

/// How many of a group's last segments could become one.
fn run_length(group: &[Arc<Sealed>]) -> usize {
    let mut documents = 0;
    let mut bytes = 0;
    let mut first_end_us = u64::MAX;
    let mut last_end_us = 0;
    let joins = |Sealed { info, segment }: &Sealed| {
        let is_of_like_size = documents == 0 || info.documents <= 2 * documents + 16;
        documents += info.documents;
        bytes += segment.bytes();
        first_end_us = first_end_us.min(info.first_end_us);
        last_end_us = last_end_us.max(info.last_end_us);
        // A segment is deleted whole, so none of its documents may outlast the others by much.
        let end_together =
            info.group.lifetime_class.is_none_or(|class| last_end_us - first_end_us <= (1 << class) / 4);
        is_of_like_size && end_together && documents as usize <= DOCUMENTS_MAX && bytes <= SEGMENT_BYTES_MAX
    };
    group.iter().rev().map(|sealed| &**sealed).map(joins).take_while(|&joins| joins).count()
}
