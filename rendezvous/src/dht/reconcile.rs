//! Giving another node the records of a shard that it lacks.
//!
//! It only ever pushes. Both ends of a pair run it, and a node that wants to pull asks to be pushed to.

use std::{collections::BTreeMap, time::Duration};

use netx_schemas::{
    NodeId,
    call::{Ping, Refusal},
    shard::{Compare, HandOver, Inventory, Put, Topic},
};

use super::{
    record_set::{Entry, RecordSet},
    shard::{Shard, combined},
};
use crate::CallError;

/// Records up to this size go first, so that a full mailbox still gets its tombstones and its note.
const SMALL_BODY_BYTES: u32 = 16 << 10;

/// How a reconciliation ended.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reconciled {
    /// The peer turned some records down.
    pub(crate) refused: bool,
    /// Some authors were left for later.
    pub(crate) deferred: bool,
    /// How many authors the peer has records of.
    pub(crate) authors: u32,
    /// The peer has records by this node that this node does not.
    orphans: bool,
}

impl Shard {
    /// Puts to `peer` what it lacks of one author's records, or of everyone's. An author whose records
    /// changed within `settling` is left for later, since it is probably still sending them itself.
    pub(crate) async fn reconcile(
        &self,
        peer: NodeId,
        only: Option<NodeId>,
        settling: Duration,
    ) -> Result<Reconciled, CallError> {
        let ours = self.contents.lock().digests(only);
        let lease_us = self.own_lease_us();
        let compare = Compare { shard: self.key, author: only, digest: combined(&ours), lease_us };
        let compared = self.rpc.call(peer, &compare).await?;
        // A stranger is taken for a holder, and shows what it is only on connecting.
        if only != Some(peer) && !self.rpc.entitlements.of(peer).reads_all() {
            return Err(Refusal::NotPermitted.into());
        }
        self.placement.hear_of(peer, &compared.holders);
        self.note_crowded(compared.is_crowded);
        let mut outcome = Reconciled { authors: compared.authors, ..Reconciled::default() };
        let Some(theirs) = compared.digests else { return Ok(outcome) };
        let theirs: BTreeMap<NodeId, u64> = theirs.into_iter().collect();
        let mut missing = Vec::new();
        for (author, digest) in ours {
            if theirs.get(&author) == Some(&digest) {
                continue;
            }
            if self.with_records(author, |record_set| record_set.changed.elapsed() < settling) {
                outcome.deferred = true;
            } else if theirs.contains_key(&author) {
                let (lacking, has_more) = self.differences(peer, author).await?;
                missing.extend(lacking);
                outcome.orphans |= has_more && author == self.id;
            } else {
                missing.extend(self.with_records(author, |record_set| {
                    record_set.entries.values().copied().collect::<Vec<_>>()
                }));
            }
        }
        missing.sort_by_key(|entry| (entry.body_bytes > SMALL_BODY_BYTES, entry.arrival));
        outcome.refused = !self.put(peer, missing.iter().map(|entry| entry.arrival).collect()).await?;
        Ok(outcome)
    }

    /// Reconciles, and then fetches any records of its own that this node has lost to a restored backup.
    pub(crate) async fn reconcile_and_recall(
        &self,
        peer: NodeId,
        only: Option<NodeId>,
        settling: Duration,
    ) -> Result<Reconciled, CallError> {
        let outcome = self.reconcile(peer, only, settling).await?;
        if outcome.orphans {
            self.rpc.call(peer, &HandOver { shard: self.key, author: Some(self.id) }).await?;
        }
        Ok(outcome)
    }

    fn with_records<T>(&self, author: NodeId, read: impl FnOnce(&RecordSet) -> T) -> T {
        match self.contents.lock().record_sets.get(&author) {
            Some(record_set) => read(record_set),
            None => read(&RecordSet::default()),
        }
    }

    /// An author's entries that the peer lacks, and whether it has any that this node lacks.
    async fn differences(&self, peer: NodeId, author: NodeId) -> Result<(Vec<Entry>, bool), CallError> {
        let buckets = self.with_records(author, RecordSet::buckets);
        let mut inventory = Inventory { shard: self.key, author, buckets, after: None };
        let mut lacking = Vec::new();
        let mut has_more = false;
        loop {
            let page = self.rpc.call(peer, &inventory).await?;
            let through = page.versions.last().filter(|_| page.more).map(|&(slot, _)| slot);
            if page.differing.len() != inventory.buckets.len() || page.more && through <= inventory.after {
                return Err(Refusal::Unable("its inventory does not fit the question".into()).into());
            }
            let theirs: BTreeMap<_, _> = page.versions.into_iter().collect();
            self.with_records(author, |record_set| {
                let listed = record_set.within(&page.differing, inventory.after);
                let listed = listed.take_while(|&(slot, _)| through.is_none_or(|last| slot <= last));
                let newer = listed.filter(|(slot, entry)| theirs.get(slot) < Some(&entry.version));
                lacking.extend(newer.map(|(_, entry)| entry));
                has_more |= theirs.iter().any(|(slot, &version)| {
                    record_set.entries.get(slot).is_none_or(|entry| entry.version < version)
                });
            });
            if through.is_none() {
                return Ok((lacking, has_more));
            }
            inventory.after = through;
        }
    }

    /// Puts arrivals to a peer. False if it turned some down, after which the rest are not tried.
    pub(crate) async fn put(&self, peer: NodeId, arrivals: Vec<u64>) -> Result<bool, CallError> {
        let mut arrivals = arrivals.into_iter();
        while arrivals.len() > 0 {
            // A profile that seemed younger than it is would miss documents, however long this takes to arrive.
            let left_after_us = match self.key.topic {
                Topic::Profiles(_) => Some(self.rpc.call(peer, &Ping).await?),
                _ => None,
            };
            let (records, _) = self.page(&self.contents.lock(), &mut arrivals).map_err(Refusal::from)?;
            let stored = self.rpc.call(peer, &Put { shard: self.key, left_after_us, records }).await?;
            self.placement.hear_of(peer, &stored.holders);
            self.note_crowded(stored.is_crowded);
            if !stored.all {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
