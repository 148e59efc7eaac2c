//! Searching a shard: every holder is asked, and the answer is the union.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use netx_schemas::{
    NodeId,
    shard::{Find, ShardKey, Slot, Topic, Wanted},
};
use tokio::time::timeout;

use crate::Rendezvous;

/// Once a majority of the holders have answered, the rest get this long.
const STRAGGLER_WAIT: Duration = Duration::from_millis(250);

/// Bounds how many nodes one search tries as holders turn out absent or name others.
const ASKED_MAX: usize = 12;

/// The live records that a search found, in the order of their slots.
#[derive(Clone, Debug)]
pub struct Findings {
    /// Each slot with its authors.
    pub slots: BTreeMap<Slot, BTreeSet<NodeId>>,
    /// If there may be more, the last slot that this answer speaks for.
    pub through: Option<Slot>,
    /// False if part of the answer may be missing.
    pub complete: bool,
}

impl Default for Findings {
    fn default() -> Self {
        Self { slots: BTreeMap::new(), through: None, complete: true }
    }
}

impl Findings {
    /// Adds another answer. The union reaches only as far as both do.
    pub fn merge(&mut self, other: Self) {
        for (slot, authors) in other.slots {
            self.slots.entry(slot).or_default().extend(authors);
        }
        self.through = self.through.into_iter().chain(other.through).min();
        self.slots.retain(|&slot, _| self.through.is_none_or(|last| slot <= last));
        self.complete &= other.complete;
    }

    /// Keeps the first `count` slots, of which there is at least one.
    pub fn truncate(&mut self, count: usize) {
        if let Some(&first_dropped) = self.slots.keys().nth(count.max(1)) {
            self.slots.split_off(&first_dropped);
            self.through = self.slots.keys().next_back().copied();
        }
    }
}

impl Rendezvous {
    /// Finds about `limit` slots after `after` in a topic.
    pub async fn find(&self, topic: Topic, wanted: Wanted, after: Option<Slot>, limit: usize) -> Findings {
        let (overlay, shard) = (&self.overlay, ShardKey::from(topic));
        overlay.locate(shard).await;
        let find = &Find { shard, wanted, after, limit };
        let (mut findings, mut asked, mut ready) = (Findings::default(), BTreeSet::new(), 0);
        let mut answers = FuturesUnordered::new();
        loop {
            for holder in overlay.holders(shard) {
                if asked.len() < ASKED_MAX && asked.insert(holder) {
                    answers.push(overlay.call(holder, find));
                }
            }
            let answer = match ready > crate::HOLDERS / 2 {
                true => timeout(STRAGGLER_WAIT, answers.next()).await.unwrap_or_default(),
                false => answers.next().await,
            };
            let Some(answer) = answer else { break };
            let Ok(found) = answer else { continue };
            overlay.hear_of(&found.holders);
            ready += usize::from(found.ready);
            let later = found.slots.into_iter().filter(|&(slot, _)| Some(slot) > after);
            let slots: BTreeMap<_, _> =
                later.map(|(slot, authors)| (slot, authors.into_iter().collect())).collect();
            let through = slots.keys().next_back().copied().filter(|_| found.more);
            findings.merge(Findings { slots, through, complete: true });
        }
        findings.complete = ready > 0 && !overlay.is_cut_off();
        findings
    }
}
