//! What keyword search needs of the overlay.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::join;
use netx_dissemination::Announcer;
use netx_rendezvous::{CallError, Overlay, Random, Rendezvous, ReplicationStatus, Rpc, Tasks};
use netx_schemas::{
    NodeId,
    call::{Call, Refusal},
    shard::{Prefix, Slot, Topic, Wanted},
    words::{Audit, Watch, Word},
};
use netx_signature::Divisor;
use netx_store::StoreError;
use tokio::time::sleep;

use crate::census::Registrar;

const LONELY_PAUSE: Duration = Duration::from_secs(2);

/// A roster. Each side enrols before it reads the other's, so of two that race, one sees the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The nodes that list public segments.
    Publisher,
    /// The nodes that have held a list.
    Holder,
}

/// A reading of a roster.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// The nodes on it.
    pub nodes: BTreeSet<NodeId>,
    /// Members that are known to have no public document.
    pub expired: BTreeSet<NodeId>,
    /// False if some may be missing.
    pub complete: bool,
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

    /// Waits until this node has come onto the roster of publishers more than so many times, and returns how often.
    fn appeared(&self, seen: u64) -> impl Future<Output = u64> + Send;

    /// Joins a roster. True once readers will see that.
    fn enrol(&self, role: Role) -> impl Future<Output = bool> + Send;

    /// Reads a roster.
    fn roster(&self, role: Role) -> impl Future<Output = Roster> + Send;
}

/// The peers of a real overlay.
#[derive(Clone)]
pub struct OverlayPeers {
    id: NodeId,
    random: Random,
    rpc: Arc<Rpc>,
    tasks: Tasks,
    rendezvous: Arc<Rendezvous>,
    announcer: Arc<Announcer>,
    registrar: Arc<Registrar>,
}

impl OverlayPeers {
    pub(crate) fn new(
        overlay: &Overlay,
        rendezvous: &Arc<Rendezvous>,
        announcer: &Arc<Announcer>,
        registrar: &Arc<Registrar>,
    ) -> Self {
        Self {
            id: overlay.id,
            random: overlay.random.clone(),
            rpc: overlay.rpc.clone(),
            tasks: overlay.tasks.clone(),
            rendezvous: rendezvous.clone(),
            announcer: announcer.clone(),
            registrar: registrar.clone(),
        }
    }
}

impl Peers for OverlayPeers {
    fn id(&self) -> NodeId {
        self.id
    }

    fn random(&self) -> u64 {
        self.random.number()
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    fn serve<S, C, F>(&self, state: &Arc<S>, answer: fn(Arc<S>, NodeId, C) -> F)
    where
        S: Send + Sync + 'static,
        C: Call,
        F: Future<Output = Result<C::Reply, Refusal>> + Send + 'static,
    {
        self.rpc.serve(state, answer);
    }

    async fn call<C: Call>(&self, to: NodeId, call: &C) -> Result<C::Reply, CallError> {
        // Any member may publish. All else is sent to holders and partners, and tells of words in any document.
        let is_to_publisher = [Watch::KIND, Audit::KIND].contains(&C::KIND);
        if !is_to_publisher && !self.rpc.entitlements.of(to).reads_all()
            || C::IS_FOR_FULL_READERS && !self.rpc.own_entitlement().reads_all()
        {
            return Err(Refusal::NotPermitted.into());
        }
        if self.is_absent(to) { Err(CallError::Unanswered) } else { self.rpc.call(to, call).await }
    }

    async fn holder(&self, word: Word) -> NodeId {
        self.rendezvous.nearest(Topic::Postings(word)).await
    }

    async fn partner(&self) -> NodeId {
        loop {
            let mut present = self.rpc.members_where(|is_absent| !is_absent);
            present.retain(|&member| self.rpc.entitlements.of(member).reads_all());
            if let Some(place) = self.random().checked_rem(present.len() as u64) {
                return present[place as usize];
            }
            sleep(LONELY_PAUSE).await;
        }
    }

    fn is_absent(&self, peer: NodeId) -> bool {
        self.rpc.is_absent(peer)
    }

    fn absent(&self) -> Vec<NodeId> {
        self.rpc.members_where(|is_absent| is_absent)
    }

    fn is_gone(&self, node: NodeId) -> bool {
        self.rpc.role(node).is_gone()
    }

    fn returns(&self) -> u64 {
        self.rpc.returns()
    }

    async fn returned(&self, returns: u64) {
        self.rpc.membership.until(|| self.returns() != returns).await;
    }

    async fn appeared(&self, seen: u64) -> u64 {
        self.announcer.appeared(seen).await
    }

    async fn enrol(&self, role: Role) -> bool {
        if role == Role::Publisher {
            return self.announcer.confirm().await == Ok(true);
        }
        let topic = Topic::Rosters;
        let enrol = async {
            if self.rendezvous.own_body(topic, Slot::LIST_HOLDERS)?.is_none() {
                self.rendezvous.transact(|records| {
                    records.announce(topic, Prefix::default(), Slot::LIST_HOLDERS, Bytes::new());
                    Ok::<_, StoreError>(())
                })?;
            }
            self.rendezvous
                .settle(&self.rendezvous.announced([(topic, Prefix::default(), Slot::LIST_HOLDERS)]))
                .await
        };
        enrol.await == Ok(ReplicationStatus::Confirmed)
    }

    async fn roster(&self, role: Role) -> Roster {
        if role == Role::Holder {
            let found = self.rendezvous.find_all(Topic::Rosters, Wanted::Slot(Slot::LIST_HOLDERS)).await;
            return Roster { nodes: found.authors(), expired: BTreeSet::new(), complete: found.complete };
        }
        let found = self.rendezvous.find_all(Topic::Segments, Wanted::DividedBy(Divisor::one()));
        let (census, found) = join(self.registrar.census(), found).await;
        // Else every member that was ever out of reach would be watched, and index its words.
        if !census.knows_all_documents() {
            return Roster { nodes: found.authors(), expired: BTreeSet::new(), complete: false };
        }
        let mut nodes = census.candidates(&found, |it| it.segments);
        let own_digest = self.rendezvous.own_digest(Topic::Segments);
        nodes.extend((own_digest != 0 && !found.digests.contains(&(self.id, own_digest))).then_some(self.id));
        let members = census.members().map(|(member, _)| member).chain([self.id]);
        Roster { expired: members.filter(|member| !nodes.contains(member)).collect(), nodes, complete: true }
    }
}
