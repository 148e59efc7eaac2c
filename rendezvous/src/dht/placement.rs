//! Which nodes hold a shard: the closest to its key among those that this node believes are up.
//!
//! Kademlia lookups and the holders' own word only add to the members known, so the answer is always at
//! hand, and changes the moment a holder is found absent.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{
    StreamExt,
    future::{AbortHandle, abortable, join_all},
    stream::FuturesUnordered,
};
use netx_schemas::{
    NodeId, Point,
    shard::{ShardKey, Topic},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{Overlay, Rpc, Signal, Tasks, either};

/// How many nodes hold a shard.
pub const HOLDERS: usize = 3;

/// Lookups ask for stand-ins too, so that losing a holder needs no new lookup.
pub(crate) const NEIGHBOURS: usize = 6;

/// Holders name any closer node in their replies, so lookups are only the safety net.
const LOOKUP_LIFETIME: Duration = Duration::from_secs(60);

/// When an absent member returns, a partition may have healed, and lookups last only this long.
const LOOKUP_LIFETIME_AFTER_RETURN: Duration = Duration::from_secs(4);

/// Past this, work starts on the members already known, and moves if the lookup finds closer ones.
const LOOKUP_WAIT: Duration = Duration::from_millis(500);

/// Members are met in bursts, and a node may be working on hundreds of shards.
const REPLACING_INTERVAL: Duration = Duration::from_millis(30);

#[derive(Clone, Copy)]
struct Lookup {
    began: Instant,
    returns: u64,
    ever_finished: bool,
}

pub(super) struct Placement {
    id: NodeId,
    rpc: Arc<Rpc>,
    tasks: Tasks,
    lookups: Mutex<BTreeMap<ShardKey, Lookup>>,
    /// Raised when a lookup ends.
    finished: Signal,
}

impl Lookup {
    fn is_stale(&self, returns: u64) -> bool {
        let lifetime = if self.returns == returns { LOOKUP_LIFETIME } else { LOOKUP_LIFETIME_AFTER_RETURN };
        self.began.elapsed() >= lifetime
    }
}

impl Placement {
    pub(super) fn new(overlay: &Overlay) -> Arc<Self> {
        Arc::new(Self {
            id: overlay.id,
            rpc: overlay.rpc.clone(),
            tasks: overlay.tasks.clone(),
            lookups: Mutex::default(),
            finished: Signal::default(),
        })
    }

    /// The holders of a shard, perhaps this node among them.
    pub(crate) fn holders(&self, shard: ShardKey) -> Vec<NodeId> {
        // A mailbox has one more, so that three remain whichever node is the sender.
        self.closest(shard, HOLDERS + usize::from(matches!(shard.topic, Topic::Mailbox(_))))
    }

    /// The node nearest to a topic's key, perhaps this one.
    pub(super) async fn nearest(self: &Arc<Self>, topic: Topic) -> NodeId {
        self.locate(topic.into()).await;
        self.closest(topic.into(), 1).first().copied().unwrap_or(self.id)
    }

    pub(crate) fn closest(&self, shard: ShardKey, count: usize) -> Vec<NodeId> {
        let owner = if let Topic::Mailbox(owner) = shard.topic { Some(owner) } else { None };
        self.rpc.members.lock().closest(Point::of(&shard.routing_key()), count, owner)
    }

    /// Takes note of the holders that a peer has named.
    pub(crate) fn hear_of(&self, peer: NodeId, nodes: &[NodeId]) {
        self.rpc
            .update_members(|members| nodes.iter().take(NEIGHBOURS).for_each(|&id| members.hear(peer, id)));
    }

    /// Looks a shard up unless that was done lately. Only the first lookup is waited for, and briefly.
    pub(crate) async fn locate(self: &Arc<Self>, shard: ShardKey) {
        let returns = self.rpc.members.lock().returns;
        let lookups = &self.lookups;
        let last = lookups.lock().get(&shard).copied();
        if last.is_none_or(|last| last.is_stale(returns)) {
            let ever_finished = last.is_some_and(|last| last.ever_finished);
            lookups.lock().insert(shard, Lookup { began: Instant::now(), returns, ever_finished });
            let placement = self.clone();
            self.tasks.spawn(async move {
                placement.rpc.look_up(shard.routing_key(), NEIGHBOURS).await;
                placement.lookups.lock().entry(shard).and_modify(|lookup| lookup.ever_finished = true);
                placement.finished.raise();
            });
        }
        let finished = || lookups.lock().get(&shard).is_none_or(|lookup| lookup.ever_finished);
        either(self.finished.until(finished), sleep(LOOKUP_WAIT)).await;
    }

    /// Makes this node known to those beside it, which hold the shards that it should take over.
    pub(crate) async fn greet_neighbours(self: Arc<Self>) {
        loop {
            let round = Lookup {
                began: Instant::now(),
                returns: self.rpc.members.lock().returns,
                ever_finished: true,
            };
            let neighbours = self.rpc.look_up(self.id.routing_key(), NEIGHBOURS).await;
            join_all(neighbours.iter().map(|&neighbour| self.rpc.check_on(neighbour))).await;
            self.lookups.lock().retain(|_, lookup| lookup.began.elapsed() < 10 * LOOKUP_LIFETIME);
            sleep(LOOKUP_LIFETIME_AFTER_RETURN).await;
            while !neighbours.is_empty() && !round.is_stale(self.rpc.members.lock().returns) {
                sleep(LOOKUP_LIFETIME_AFTER_RETURN).await;
            }
        }
    }

    /// Keeps one `work` running for each holder of a shard, as they come and go. It never ends.
    pub(crate) async fn with_each_holder<F: Future<Output = ()>>(
        self: &Arc<Self>,
        shard: ShardKey,
        work: impl Fn(NodeId) -> F,
    ) {
        let mut started: BTreeMap<NodeId, AbortHandle> = BTreeMap::new();
        let mut running = FuturesUnordered::new();
        self.locate(shard).await;
        loop {
            let epoch = self.rpc.members.lock().epoch;
            let holders = self.holders(shard);
            started.extract_if(.., |holder, _| !holders.contains(holder)).for_each(|(_, work)| work.abort());
            for holder in holders {
                started.entry(holder).or_insert_with(|| {
                    let (work, handle) = abortable(work(holder));
                    running.push(work);
                    handle
                });
            }
            let drive = async {
                while running.next().await.is_some() {}
                std::future::pending::<()>().await;
            };
            let refresh = async {
                sleep(LOOKUP_LIFETIME_AFTER_RETURN).await;
                self.locate(shard).await;
            };
            let changed = async {
                sleep(REPLACING_INTERVAL).await;
                self.rpc.membership.until(|| self.rpc.members.lock().epoch != epoch).await;
            };
            either(either(changed, refresh), drive).await;
        }
    }
}
