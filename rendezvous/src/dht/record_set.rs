//! One author's records in one shard, and the digests by which two copies find where they differ.

use std::{collections::BTreeMap, ops::Bound};

use netx_schemas::shard::{Slot, Topic, Versions};
use tokio::time::Instant;

use crate::Usage;

/// With up to this many buckets, a million records narrow to some sixty for each difference.
pub(crate) const BUCKETS_MAX: usize = 16_384;

const RECORDS_PER_BUCKET: usize = 16;
const VERSIONS_PER_PAGE: usize = 20_000;

/// What is kept in memory of a record. The rest stays in the store.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) version: u64,
    pub(crate) arrival: u64,
    pub(crate) body_bytes: u32,
    pub(crate) is_live: bool,
    /// It could be in one of the shard's children.
    pub(crate) is_movable: bool,
}

/// What a slot counts for in its author's quota.
pub(crate) fn usage(topic: Topic, entry: Option<Entry>) -> Usage {
    entry.map_or_else(Usage::default, |it| Usage::of(topic, it.is_live.then_some(it.body_bytes as usize)))
}

pub(crate) struct RecordSet {
    pub(crate) entries: BTreeMap<Slot, Entry>,
    /// The XOR of its records' fingerprints.
    pub(crate) digest: u64,
    /// The same without tombstones and markers, which copies drop at different times.
    pub(crate) live_digest: u64,
    pub(crate) body_bytes: u64,
    /// How many entries are movable.
    pub(crate) movable: usize,
    /// What its marker says, if it has one.
    pub(crate) moved_before: Option<u64>,
    /// When its records are dropped, unless the author is heard from.
    pub(crate) kept_until_us: u64,
    pub(crate) changed: Instant,
}

/// SplitMix64's finaliser over the slot and version. An author could craft collisions, but only among
/// its own records.
fn fingerprint(slot: Slot, version: u64) -> u64 {
    let words = slot.0.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    words.chain([version]).fold(0x9e37_79b9_7f4a_7c15, |state, word| {
        let mut mixed = state ^ word;
        mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    })
}

fn bucket(slot: Slot, buckets: usize) -> usize {
    (fingerprint(slot, 0) % buckets as u64) as usize
}

impl Default for RecordSet {
    fn default() -> Self {
        Self {
            entries: BTreeMap::new(),
            digest: 0,
            live_digest: 0,
            body_bytes: 0,
            movable: 0,
            moved_before: None,
            kept_until_us: 0,
            changed: Instant::now(),
        }
    }
}

impl RecordSet {
    /// Sets or clears a slot, and returns what was there.
    pub(crate) fn replace(&mut self, slot: Slot, entry: Option<Entry>) -> Option<Entry> {
        let old = match entry {
            Some(entry) => self.entries.insert(slot, entry),
            None => self.entries.remove(&slot),
        };
        for entry in old.iter().chain(&entry) {
            let fingerprint = fingerprint(slot, entry.version);
            self.digest ^= fingerprint;
            if entry.is_live && !slot.is_split() {
                self.live_digest ^= fingerprint;
            }
        }
        let bytes = |entry: Option<Entry>| entry.map_or(0, |entry| u64::from(entry.body_bytes));
        self.body_bytes = self.body_bytes + bytes(entry) - bytes(old);
        let movable = |entry: Option<Entry>| usize::from(entry.is_some_and(|entry| entry.is_movable));
        self.movable = self.movable + movable(entry) - movable(old);
        self.changed = Instant::now();
        old
    }

    /// Digests for as many buckets as suit this record set's size.
    pub(crate) fn buckets(&self) -> Vec<u64> {
        self.digests((self.entries.len() / RECORDS_PER_BUCKET).clamp(1, BUCKETS_MAX))
    }

    fn digests(&self, buckets: usize) -> Vec<u64> {
        let mut digests = vec![0; buckets];
        for (&slot, entry) in &self.entries {
            digests[bucket(slot, buckets)] ^= fingerprint(slot, entry.version);
        }
        digests
    }

    /// The versions here in the buckets where another copy differs. `theirs` is not empty.
    pub(crate) fn versions(&self, theirs: &[u64], after: Option<Slot>) -> Versions {
        let differing: Vec<bool> =
            self.digests(theirs.len()).iter().zip(theirs).map(|(a, b)| a != b).collect();
        let mut listed = self.within(&differing, after).map(|(slot, entry)| (slot, entry.version));
        let versions = listed.by_ref().take(VERSIONS_PER_PAGE).collect();
        let more = listed.next().is_some();
        drop(listed);
        Versions { differing, versions, more }
    }

    /// The entries after a slot in the marked buckets. `marked` is not empty.
    pub(crate) fn within(&self, marked: &[bool], after: Option<Slot>) -> impl Iterator<Item = (Slot, Entry)> {
        let entries = self.entries.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        entries.map(|(&slot, &entry)| (slot, entry)).filter(|&(slot, _)| marked[bucket(slot, marked.len())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(version: u64) -> Option<Entry> {
        Some(Entry { version, arrival: 0, body_bytes: 10, is_live: true, is_movable: false })
    }

    #[test]
    fn one_difference_in_ten_thousand_costs_one_bucket() {
        let [mut ours, mut theirs] = [RecordSet::default(), RecordSet::default()];
        for number in 0..10_000 {
            ours.replace(Slot::from_pair(number, 0), entry(1));
            theirs.replace(Slot::from_pair(9_999 - number, 0), entry(1));
        }
        assert_eq!(ours.digest, theirs.digest);
        let changed = Slot::from_pair(77, 0);
        theirs.replace(changed, entry(2));
        assert_ne!(ours.digest, theirs.digest);
        let answer = theirs.versions(&ours.buckets(), None);
        assert!(answer.versions.contains(&(changed, 2)) && answer.versions.len() < 50);
        theirs.replace(changed, None);
        ours.replace(changed, None);
        assert_eq!((ours.digest, ours.body_bytes), (theirs.digest, 99_990));
    }
}
