//! What keyword search needs of the overlay.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use netx_rendezvous::{CallError, Rendezvous, Standing, StoreError};
use netx_schemas::{
    NodeId,
    call::{Call, Refusal},
    shard::{Prefix, Slot, Topic, Wanted},
    words::Word,
};
use tokio::time::sleep;

const LONELY_PAUSE: Duration = Duration::from_secs(2);

/// A roster. Each side enrols before it reads the other's, so of two that race, one sees the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The nodes that have documents.
    Publisher,
    /// The nodes that have held a list.
    Holder,
}

impl Role {
    /// Where its records are in [`Topic::Rosters`].
    pub fn slot(self) -> Slot {
        Slot::from_pair(self as u64, 0)
    }
}

/// The other nodes. Benchmarks that run for simulated weeks provide this without the shards' upkeep.
pub trait Peers: Send + Sync + 'static {
    /// This node.
    fn id(&self) -> NodeId;

    /// A number from the seeded generator.
    fn random(&self) -> u64;

    /// Runs a task until the node stops.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static);

    /// Answers every request of one type.
    fn serve<S, C, F>(&self, state: &Arc<S>, answer: fn(Arc<S>, NodeId, C) -> F)
    where
        S: Send + Sync + 'static,
        C: Call,
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static;

    /// Makes a request of a peer, or of this node itself.
    fn call<C: Call>(&self, to: NodeId, call: &C)
    -> impl Future<Output = Result<C::Reply, CallError>> + Send;

    /// The node that should hold a word's list. Nodes that disagree only cause a second list.
    fn holder(&self, word: Word) -> impl Future<Output = NodeId> + Send;

    /// Another node at random, once there is one.
    fn partner(&self) -> impl Future<Output = NodeId> + Send;

    /// Whether a member has failed to answer, and has not answered since.
    fn is_absent(&self, peer: NodeId) -> bool;

    /// All such members.
    fn absent(&self) -> Vec<NodeId>;

    /// Whether a node has left for good, or been revoked.
    fn is_gone(&self, _node: NodeId) -> bool {
        false
    }

    /// How often an absent member has come back. Each time, a partition may have healed.
    fn returns(&self) -> u64;

    /// Waits until that count is another.
    fn returned(&self, returns: u64) -> impl Future<Output = ()> + Send;

    /// Joins or leaves a roster. True once readers will see that.
    fn enrol(&self, role: Role, is_on: bool) -> impl Future<Output = bool> + Send;

    /// The nodes on a roster, and whether those are surely all.
    fn roster(&self, role: Role) -> impl Future<Output = (Vec<NodeId>, bool)> + Send;
}

impl Peers for Arc<Rendezvous> {
    fn id(&self) -> NodeId {
        self.overlay.id
    }

    fn random(&self) -> u64 {
        u64::from_le_bytes(self.overlay.random())
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.overlay.tasks.spawn(task);
    }

    fn serve<S, C, F>(&self, state: &Arc<S>, answer: fn(Arc<S>, NodeId, C) -> F)
    where
        S: Send + Sync + 'static,
        C: Call,
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        self.overlay.serve(state, answer);
    }

    async fn call<C: Call>(&self, to: NodeId, call: &C) -> Result<C::Reply, CallError> {
        if self.is_absent(to) { Err(CallError::Unanswered) } else { self.overlay.call(to, call).await }
    }

    async fn holder(&self, word: Word) -> NodeId {
        self.overlay.nearest(Topic::Postings(word)).await
    }

    async fn partner(&self) -> NodeId {
        loop {
            let present = self.overlay.members_where(|is_absent| !is_absent);
            if let Some(place) = self.random().checked_rem(present.len() as u64) {
                return present[place as usize];
            }
            sleep(LONELY_PAUSE).await;
        }
    }

    fn is_absent(&self, peer: NodeId) -> bool {
        self.overlay.is_absent(peer)
    }

    fn absent(&self) -> Vec<NodeId> {
        self.overlay.members_where(|is_absent| is_absent)
    }

    fn is_gone(&self, node: NodeId) -> bool {
        self.overlay.role(node).is_gone()
    }

    fn returns(&self) -> u64 {
        self.overlay.returns()
    }

    async fn returned(&self, returns: u64) {
        self.overlay.membership.until(|| self.returns() != returns).await;
    }

    async fn enrol(&self, role: Role, is_on: bool) -> bool {
        let (topic, slot) = (Topic::Rosters, role.slot());
        let enrol = async {
            if self.own_body(topic, slot)?.is_some() != is_on {
                self.transact(|records| {
                    match is_on {
                        true => records.announce(topic, Prefix::default(), slot, Bytes::new()),
                        false => records.announce_fading(topic, Prefix::default(), slot, None),
                    }
                    Ok::<_, StoreError>(())
                })?;
            }
            self.settle(&self.announced([(topic, Prefix::default(), slot)])).await
        };
        enrol.await == Ok(Standing::Confirmed)
    }

    async fn roster(&self, role: Role) -> (Vec<NodeId>, bool) {
        let found = self.find(Topic::Rosters, Wanted::Slot(role.slot()), None, 1).await;
        (found.slots.into_values().flatten().collect(), found.complete)
    }
}
