//! Searching a shard: every holder is asked, and the answer is the union.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, FuturesUnordered},
};
use netx_schemas::{
    NodeId,
    shard::{Find, Prefix, ShardKey, Slot, Topic, Wanted},
};
use netx_store::StoreError;
use tokio::time::timeout;

use super::{Moment, Rendezvous};

/// Once a majority of the holders have answered, the rest get this long.
const STRAGGLER_WAIT: Duration = Duration::from_millis(250);

/// Bounds how many nodes one search tries as holders turn out absent or name others.
const ASKED_MAX: usize = 12;

/// A page is often full before the later children of a split shard have been asked.
const CHILDREN_AT_ONCE: usize = 8;

/// The live records that a search found, in the order of their slots.
#[derive(Clone, Debug)]
pub struct Findings {
    /// Each slot with its authors.
    pub slots: BTreeMap<Slot, BTreeSet<NodeId>>,
    /// If there may be more, the last slot that this answer speaks for.
    pub through: Option<Slot>,
    /// Each author with the digest of its records, as any holder has them. If one is the author's own, the answer
    /// lacks nothing of that author's.
    pub digests: BTreeSet<(NodeId, u64)>,
    /// False if no holder was sure of its copy. A partition can hide records all the same.
    pub complete: bool,
}

impl Default for Findings {
    fn default() -> Self {
        Self { slots: BTreeMap::new(), through: None, digests: BTreeSet::new(), complete: true }
    }
}

impl Findings {
    /// The authors of all its slots.
    pub fn authors(&self) -> BTreeSet<NodeId> {
        self.slots.values().flatten().copied().collect()
    }

    /// Adds another answer. The union reaches only as far as both do.
    fn merge(&mut self, other: Self) {
        for (slot, authors) in other.slots {
            self.slots.entry(slot).or_default().extend(authors);
        }
        self.through = self.through.into_iter().chain(other.through).min();
        self.slots.retain(|&slot, _| self.through.is_none_or(|last| slot <= last));
        self.digests.extend(other.digests);
        self.complete &= other.complete;
    }
}

impl Rendezvous {
    /// Finds every slot in a topic.
    pub async fn find_all(&self, topic: Topic, wanted: Wanted) -> Findings {
        if self.permit_finding(self.id, topic, &wanted).is_err() {
            return Findings { complete: false, ..Findings::default() };
        }
        let mut all = Findings::default();
        let mut after = None;
        loop {
            let page = self.find_below(Find { shard: topic.into(), wanted: wanted.clone(), after }).await;
            after = page.through;
            all.merge(Findings { through: None, ..page });
            if after.is_none() {
                return all;
            }
        }
    }

    /// Some authors' bodies in one slot of a topic that this node holds, each with when it was written. There are
    /// none while the neighbours may have newer ones.
    pub async fn held_bodies(
        self: &Arc<Self>,
        topic: Topic,
        slot: Slot,
        authors: &[NodeId],
    ) -> Result<Vec<(NodeId, Bytes, Moment)>, StoreError> {
        let shard = self.shard(topic.into());
        let mut bodies = Vec::new();
        if shard.catch_up().await {
            for &author in authors {
                let row = shard.load(author, slot)?;
                bodies.extend(row.and_then(|row| Some((author, row.record.content.body?, row.born))));
            }
        }
        Ok(bodies)
    }

    /// Searches a shard and then its children, where a slot begins with its record's place. In this order,
    /// a record that is being moved is found in one or the other.
    fn find_below(&self, find: Find) -> BoxFuture<'_, Findings> {
        async move {
            let (mut findings, is_split) = self.find_in(&find).await;
            let may_have = |child: &ShardKey| match find.wanted {
                Wanted::Slot(slot) => child.prefix.covers(Prefix::common(&[slot.pair().0])),
                Wanted::DividedBy(_) | Wanted::Document(_) => {
                    find.after.is_none_or(|after| after.pair().0 <= child.prefix.last())
                }
            };
            let children: Vec<_> =
                find.shard.children().filter(|child| is_split && may_have(child)).collect();
            let searches: Vec<_> =
                children.iter().map(|&shard| self.find_below(Find { shard, ..find.clone() })).collect();
            let mut below = stream::iter(searches).buffered(CHILDREN_AT_ONCE).zip(stream::iter(children));
            while let Some((found, child)) = below.next().await {
                findings.merge(found);
                if findings.through.is_some_and(|last| last.pair().0 <= child.prefix.last()) {
                    break;
                }
            }
            findings
        }
        .boxed()
    }

    /// What one shard has, and whether it is split.
    async fn find_in(&self, find: &Find) -> (Findings, bool) {
        let &Find { shard, after, .. } = find;
        let mut is_split = false;
        self.placement.locate(shard).await;
        let mut findings = Findings::default();
        let mut asked = BTreeSet::new();
        let mut ready = 0;
        let mut answers = FuturesUnordered::new();
        loop {
            for holder in self.placement.holders(shard) {
                if asked.len() < ASKED_MAX && asked.insert(holder) {
                    answers.push(self.rpc.call(holder, find).map(move |found| (holder, found)));
                }
            }
            let answer = match ready > crate::HOLDERS / 2 {
                true => timeout(STRAGGLER_WAIT, answers.next()).await.unwrap_or_default(),
                false => answers.next().await,
            };
            let Some((holder, answer)) = answer else { break };
            let Ok(found) = answer else { continue };
            self.placement.hear_of(holder, &found.holders);
            ready += usize::from(found.ready);
            is_split |= found.is_split;
            let later = found.slots.into_iter().filter(|&(slot, _)| Some(slot) > after);
            let counts = |&author: &NodeId| self.rpc.role(author).counts_in(shard.topic);
            let mut slots: BTreeMap<_, BTreeSet<_>> =
                later.map(|(slot, authors)| (slot, authors.into_iter().filter(counts).collect())).collect();
            let through = slots.keys().next_back().copied().filter(|_| found.more);
            slots.retain(|_, authors| !authors.is_empty());
            findings.merge(Findings {
                slots,
                through,
                digests: found.digests.into_iter().collect(),
                complete: true,
            });
        }
        findings.complete = ready > 0 && !self.rpc.is_cut_off();
        (findings, is_split)
    }
}
