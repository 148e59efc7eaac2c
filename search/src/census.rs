//! Who is in the overlay and what each has announced, so that an answer is complete only if it accounts for all.
//!
//! The index alone cannot show that. Behind a partition, its shards have new holders and look empty. So one node, the
//! nearest to the members' checkpoints, enquires of every member, and askers compare what it heard with what the index
//! had. A member that is unknown, or whose records were not all there, is asked directly.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream};
use netx_dissemination::Checkpointer;
use netx_rendezvous::{Findings, Overlay, Rendezvous, Role, Rpc, Tasks};
use netx_schemas::{
    NodeId,
    call::Refusal,
    census::{Checkpoint, Digests, Enquire, Holdings, Returns, TakeCensus},
    decode,
    shard::Topic,
};
use netx_store::Clock;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::sources::CALLS_AT_ONCE;

/// A census is used for this long after it began.
pub(crate) const LIFETIME_MIN: Duration = Duration::from_millis(100);
/// Or for this long for each member, so that the taker's load does not grow with their number.
const LIFETIME_PER_MEMBER: Duration = Duration::from_millis(5);

/// So many takers are tried, as each turns out absent, before the asker takes the census itself.
const TAKERS_MAX: usize = 3;

const PROBE_LIFETIME: Duration = Duration::from_secs(1);

/// The holdings of every other member.
pub(crate) struct Census(BTreeMap<NodeId, Holdings>);

impl Census {
    pub(crate) fn members(&self) -> impl Iterator<Item = (NodeId, Holdings)> {
        self.0.iter().map(|(&member, &holdings)| (member, holdings))
    }

    /// Whether it is known what published documents each has announced.
    pub(crate) fn knows_all_documents(&self) -> bool {
        self.0.values().all(|holdings| holdings.documents.is_some())
    }

    pub(crate) fn knows_collections(&self, member: NodeId) -> bool {
        self.0.get(&member).is_some_and(|holdings| holdings.collections.is_some())
    }

    /// The authors that a search of one topic found, and the members of which it may have missed a record.
    pub(crate) fn candidates(&self, found: &Findings, topic: fn(Digests) -> u64) -> BTreeSet<NodeId> {
        let was_searched = |member, digest| digest == 0 || found.digests.contains(&(member, digest));
        let missed = self
            .members()
            .filter(|&(member, it)| !it.documents.is_some_and(|it| was_searched(member, topic(it))));
        missed.map(|(member, _)| member).chain(found.authors()).collect()
    }
}

/// One piece of work for all who come while it is fresh.
struct Shared<T>(tokio::sync::Mutex<Option<(Instant, T)>>);

impl<T: Clone> Shared<T> {
    fn new() -> Self {
        Self(None.into())
    }

    /// `work` gives its outcome, and how many members that is about.
    async fn get(&self, work: impl Future<Output = (T, usize)>) -> T {
        let arrived = Instant::now();
        let mut last = self.0.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(stale_at, _)| *stale_at > arrived) {
            return outcome.clone();
        }
        let began = Instant::now();
        let (outcome, members) = work.await;
        let lifetime = LIFETIME_MIN.max(LIFETIME_PER_MEMBER.saturating_mul(members as u32));
        last.insert((began + lifetime, outcome)).1.clone()
    }
}

/// Asks for the census, and takes it when asked.
pub(crate) struct Registrar {
    id: NodeId,
    is_dialable: bool,
    clock: Clock,
    tasks: Tasks,
    rpc: Arc<Rpc>,
    rendezvous: Arc<Rendezvous>,
    asked: Shared<Arc<Census>>,
    taken: Shared<Returns>,
    /// When each absent member's port was last probed, and whether it was closed.
    probes: Mutex<BTreeMap<NodeId, (Instant, bool)>>,
}

impl Registrar {
    pub(crate) fn start(overlay: &Overlay, rendezvous: &Arc<Rendezvous>) -> Arc<Self> {
        let registrar = Arc::new(Self {
            id: overlay.id,
            is_dialable: !overlay.settings.outbound_only,
            clock: overlay.clock.clone(),
            tasks: overlay.tasks.clone(),
            rpc: overlay.rpc.clone(),
            rendezvous: rendezvous.clone(),
            asked: Shared::new(),
            taken: Shared::new(),
            probes: Mutex::default(),
        });
        overlay.rpc.serve(&registrar, Self::answer_take_census);
        registrar
    }

    /// A census that began at most a moment before this call.
    pub(crate) async fn census(self: &Arc<Self>) -> Arc<Census> {
        let ask = async {
            let returns = self.ask_taker().await;
            let certified = self.rpc.certified();
            let count = certified.len();
            // The taker may not have heard of them all.
            let mut members =
                BTreeMap::from_iter(certified.into_iter().map(|(id, _)| (id, Holdings::default())));
            members
                .extend(returns.into_iter().filter(|&(id, _)| id != self.id && !self.rpc.role(id).is_gone()));
            (Arc::new(Census(members)), count)
        };
        // Boxed, since every search of the index has this future beside it.
        Box::pin(self.asked.get(ask)).await
    }

    async fn ask_taker(self: &Arc<Self>) -> Returns {
        for _ in 0..TAKERS_MAX {
            let taker = self.rendezvous.nearest(Topic::Checkpoints).await;
            if taker == self.id {
                break;
            }
            match self.rpc.call(taker, &TakeCensus).await {
                Ok(returns) => return returns,
                Err(_) if self.rpc.is_absent(taker) => {}
                Err(_) => break,
            }
        }
        self.take().await
    }

    async fn answer_take_census(self: Arc<Self>, _: NodeId, _: TakeCensus) -> Result<Returns, Refusal> {
        Ok(self.take().await)
    }

    async fn take(self: &Arc<Self>) -> Returns {
        let take = async {
            let mut members = self.rpc.certified();
            members.push((self.id, if self.is_dialable { Role::Holder } else { Role::OutboundOnly }));
            let enquiries = stream::iter(members.clone()).map(|(member, _)| self.enquire(member));
            let answers: Vec<_> = enquiries.buffered(CALLS_AT_ONCE).collect().await;
            let mut returns = BTreeMap::new();
            let mut silent = Vec::new();
            let mut lead = 0;
            for ((member, role), answer) in members.into_iter().zip(answers) {
                returns.insert(member, answer.unwrap_or_default());
                silent.extend(answer.is_none().then_some(member));
                lead += i32::from(role == Role::Holder) * if answer.is_some() { 1 } else { -1 };
            }
            self.probes.lock().retain(|member, _| silent.contains(member));
            // A minority may be what is cut off, and have checkpoints that the rest have seen replaced.
            if lead > 0 && !silent.is_empty() {
                returns.extend(self.vouch_for(&silent).await);
            }
            let count = returns.len();
            (Vec::from_iter(returns), count)
        };
        self.taken.get(take).await
    }

    async fn enquire(&self, member: NodeId) -> Option<Holdings> {
        if self.rpc.is_absent(member) { None } else { self.rpc.call(member, &Enquire).await.ok() }
    }

    /// The holdings of those that are known not to be running, by their checkpoints.
    async fn vouch_for(self: &Arc<Self>, silent: &[NodeId]) -> Returns {
        let held = self.rendezvous.held_bodies(Topic::Checkpoints, Checkpointer::SLOT, silent).await;
        let vouching = held.unwrap_or_default().into_iter().map(|(member, body, born)| async move {
            let Checkpoint { stores_for_us, collections, stopped } = decode(&body).ok()?;
            if stopped.is_none() && !self.is_port_closed(member).await {
                return None;
            }
            let have_all_ended = born.latest_us.saturating_add(stores_for_us) <= self.clock.now_us();
            let documents = have_all_ended.then(Digests::default).or(stopped);
            Some((member, Holdings { documents, collections: Some(collections) }))
        });
        join_all(vouching).await.into_iter().flatten().collect()
    }

    /// Silence takes long to establish, so a port that was silent is probed again in the background.
    async fn is_port_closed(self: &Arc<Self>, member: NodeId) -> bool {
        let registrar = self.clone();
        let probe = async move {
            let began = Instant::now();
            let is_closed = registrar.rpc.is_port_closed(member).await;
            registrar.probes.lock().insert(member, (began, is_closed));
            is_closed
        };
        let last = self.probes.lock().get(&member).copied();
        match last {
            Some((began, is_closed)) if began.elapsed() < PROBE_LIFETIME => is_closed,
            Some((_, false)) => {
                self.probes.lock().insert(member, (Instant::now(), false));
                self.tasks.spawn(async { _ = probe.await });
                false
            }
            _ => probe.await,
        }
    }
}
