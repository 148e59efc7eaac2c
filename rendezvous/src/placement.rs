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
use tokio::time::{Instant, sleep, timeout};

use crate::{Overlay, Signal, either};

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

const LOOKUP_DEADLINE: Duration = Duration::from_secs(10);

/// Members are met in bursts, and a node may be working on hundreds of shards.
const REPLACING_INTERVAL: Duration = Duration::from_millis(30);

#[derive(Clone, Copy)]
struct Lookup {
    began: Instant,
    returns: u64,
    ever_finished: bool,
}

#[derive(Default)]
pub(crate) struct Lookups {
    by_shard: Mutex<BTreeMap<ShardKey, Lookup>>,
    finished: Signal,
}

impl Lookup {
    fn is_stale(&self, returns: u64) -> bool {
        let lifetime = if self.returns == returns { LOOKUP_LIFETIME } else { LOOKUP_LIFETIME_AFTER_RETURN };
        self.began.elapsed() >= lifetime
    }
}

impl Overlay {
    /// The holders of a shard, perhaps this node among them.
    pub(crate) fn holders(&self, shard: ShardKey) -> Vec<NodeId> {
        // A mailbox has one more, so that three remain whichever node is the sender.
        self.closest(shard, HOLDERS + usize::from(matches!(shard.topic, Topic::Mailbox(_))))
    }

    /// The node nearest to a topic's key, perhaps this one.
    pub async fn nearest(self: &Arc<Self>, topic: Topic) -> NodeId {
        self.locate(topic.into()).await;
        self.closest(topic.into(), 1).first().copied().unwrap_or(self.id)
    }

    pub(crate) fn closest(&self, shard: ShardKey, count: usize) -> Vec<NodeId> {
        let owner = if let Topic::Mailbox(owner) = shard.topic { Some(owner) } else { None };
        self.members.lock().closest(Point::of(&shard.routing_key()), count, owner)
    }

    /// Takes note of the holders that a peer has named.
    pub(crate) fn hear_of(&self, peer: NodeId, nodes: &[NodeId]) {
        self.update_members(|members| nodes.iter().take(NEIGHBOURS).for_each(|&id| members.hear(peer, id)));
    }

    /// Looks a shard up unless that was done lately. Only the first lookup is waited for, and briefly.
    pub(crate) async fn locate(self: &Arc<Self>, shard: ShardKey) {
        let returns = self.members.lock().returns;
        let lookups = &self.lookups.by_shard;
        let last = lookups.lock().get(&shard).copied();
        if last.is_none_or(|last| last.is_stale(returns)) {
            let ever_finished = last.is_some_and(|last| last.ever_finished);
            lookups.lock().insert(shard, Lookup { began: Instant::now(), returns, ever_finished });
            let overlay = self.clone();
            self.tasks.spawn(async move {
                overlay.look_up(shard.routing_key()).await;
                overlay.lookups.by_shard.lock().entry(shard).and_modify(|lookup| lookup.ever_finished = true);
                overlay.lookups.finished.raise();
            });
        }
        let finished = || lookups.lock().get(&shard).is_none_or(|lookup| lookup.ever_finished);
        either(self.lookups.finished.until(finished), sleep(LOOKUP_WAIT)).await;
    }

    async fn look_up(&self, routing_key: Vec<u8>) -> Vec<NodeId> {
        let lookup = self.network.look_up(routing_key, NEIGHBOURS);
        let found = timeout(LOOKUP_DEADLINE, lookup).await.unwrap_or_default();
        self.update_members(|members| found.iter().for_each(|&node| members.learn(node)));
        found
    }

    /// Makes this node known to those beside it, which hold the shards that it should take over.
    pub(crate) async fn greet_neighbours(self: Arc<Self>) {
        loop {
            let round =
                Lookup { began: Instant::now(), returns: self.members.lock().returns, ever_finished: true };
            let neighbours = self.look_up(self.id.routing_key()).await;
            join_all(neighbours.iter().map(|&neighbour| self.check_on(neighbour))).await;
            self.lookups.by_shard.lock().retain(|_, lookup| lookup.began.elapsed() < 10 * LOOKUP_LIFETIME);
            sleep(LOOKUP_LIFETIME_AFTER_RETURN).await;
            while !neighbours.is_empty() && !round.is_stale(self.members.lock().returns) {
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
            let epoch = self.members.lock().epoch;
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
                self.membership.until(|| self.members.lock().epoch != epoch).await;
            };
            either(either(changed, refresh), drive).await;
        }
    }
}
