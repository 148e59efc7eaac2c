//! Finding where two membership logs differ, at a cost that follows the difference.

use std::collections::{BTreeMap, HashSet};

use netx_schemas::{
    encode,
    membership::{FactId, LogPage},
};

use super::MembershipLog;

/// One for each bit of a `u64`.
const BUCKETS: usize = 64;
/// A page ends with the fact that takes it past this.
pub(super) const PAGE_BYTES: usize = 128 << 10;

fn bucket_of(id: FactId) -> usize {
    usize::from(id.0[0]) % BUCKETS
}

#[derive(Default)]
struct Bucket {
    positions: BTreeMap<FactId, u64>,
    /// None after a change.
    digest: Option<FactId>,
}

/// The position of each fact, by its name.
pub(super) struct Index([Bucket; BUCKETS]);

impl Default for Index {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Bucket::default()))
    }
}

impl Index {
    pub(super) fn position(&self, id: FactId) -> Option<u64> {
        self.0[bucket_of(id)].positions.get(&id).copied()
    }

    pub(super) fn insert(&mut self, id: FactId, position: u64) {
        self.changing(id).insert(id, position);
    }

    pub(super) fn remove(&mut self, id: FactId) -> Option<u64> {
        self.changing(id).remove(&id)
    }

    fn changing(&mut self, id: FactId) -> &mut BTreeMap<FactId, u64> {
        let bucket = &mut self.0[bucket_of(id)];
        bucket.digest = None;
        &mut bucket.positions
    }
}

impl MembershipLog {
    pub(crate) fn bucket_digests(&mut self) -> Vec<FactId> {
        let digest = |Bucket { positions, digest }: &mut Bucket| {
            *digest.get_or_insert_with(|| FactId::of("bucket", &Vec::from_iter(positions.keys())))
        };
        self.index.0.iter_mut().map(digest).collect()
    }

    pub(crate) fn digest(&mut self) -> FactId {
        FactId::of("log", &self.bucket_digests())
    }

    /// A bit for each bucket in which a peer differs, and the facts that this membership log has in those.
    pub(crate) fn differences(&mut self, theirs: &[FactId]) -> (u64, Vec<FactId>) {
        let mut buckets = 0;
        let mut have = Vec::new();
        for (n, (ours, theirs)) in self.bucket_digests().iter().zip(theirs).enumerate() {
            if ours != theirs {
                buckets |= 1 << n;
                have.extend(self.index.0[n].positions.keys());
            }
        }
        (buckets, have)
    }

    /// What a peer lacks, given its [`MembershipLog::differences`].
    pub(crate) fn page(&self, buckets: u64, have: &HashSet<FactId>, from: u64) -> LogPage {
        let mut facts = Vec::new();
        let mut bytes = 0;
        for (&position, (id, fact)) in self.facts.range(from..) {
            if buckets >> bucket_of(*id) & 1 == 1 && !have.contains(id) {
                if bytes >= PAGE_BYTES {
                    return LogPage { facts, next: Some(position) };
                }
                bytes += encode(fact).len();
                facts.push(fact.clone());
            }
        }
        LogPage { facts, next: None }
    }
}
