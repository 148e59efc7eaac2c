//! Kademlia, set up to find the closest nodes quickly though some never answer.

use std::{
    collections::{HashMap, VecDeque},
    num::NonZeroUsize,
    time::{Duration, Instant},
};

use libp2p::{
    PeerId, StreamProtocol,
    kad::{
        self, GetClosestPeersError, GetClosestPeersOk, GetClosestPeersResult, QueryId, store::MemoryStore,
    },
};
use netx_schemas::NodeId;
use tokio::sync::oneshot;

use crate::address;

const PROTOCOL: StreamProtocol = StreamProtocol::new("/netx/kad");
/// Twice Kademlia's usual, since a frozen node keeps its slot for the whole lookup.
const PARALLELISM: NonZeroUsize = NonZeroUsize::new(6).unwrap();
/// A lookup ends with what it has once nobody has answered for this long.
const PATIENCE: Duration = Duration::from_millis(900);
/// Or for this many round trips, if that is longer. Dialling a node and asking it takes four.
const PATIENCE_ROUND_TRIPS: u32 = 5;
const TIMEOUT: Duration = Duration::from_secs(25);
/// Kademlia asks a peer 32 things at a time. Further lookups would spend their patience in its queue.
const RUNNING_MAX: usize = 16;
/// How often to call [`Lookups::end_stalled`].
pub(crate) const TICK: Duration = Duration::from_millis(50);

pub(crate) type Kademlia = kad::Behaviour<MemoryStore>;

/// A node that cannot be dialled only asks.
pub(crate) fn kademlia(own: PeerId, is_reachable: bool) -> Kademlia {
    let mut config = kad::Config::new(PROTOCOL);
    config
        .set_parallelism(PARALLELISM)
        .set_query_timeout(TIMEOUT)
        .set_kbucket_inserts(kad::BucketInserts::Manual)
        // Kademlia only finds nodes here, and stores nothing.
        .set_record_filtering(kad::StoreInserts::FilterBoth);
    let mut kademlia = Kademlia::with_config(own, MemoryStore::new(own), config);
    kademlia.set_mode(Some(if is_reachable { kad::Mode::Server } else { kad::Mode::Client }));
    kademlia
}

type Found = oneshot::Sender<Vec<NodeId>>;

struct Lookup {
    found: Found,
    answers: u32,
    last_answer: Instant,
}

#[derive(Default)]
pub(crate) struct Lookups {
    running: HashMap<QueryId, Lookup>,
    waiting: VecDeque<(Vec<u8>, NonZeroUsize, Found)>,
}

impl Lookups {
    pub(crate) fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub(crate) fn begin(&mut self, kademlia: &mut Kademlia, key: Vec<u8>, count: NonZeroUsize, found: Found) {
        self.waiting.push_back((key, count, found));
        self.run_waiting(kademlia);
    }

    fn run_waiting(&mut self, kademlia: &mut Kademlia) {
        while self.running.len() < RUNNING_MAX
            && let Some((key, count, found)) = self.waiting.pop_front()
        {
            if !found.is_closed() {
                let query = kademlia.get_n_closest_peers(key, count);
                self.running.insert(query, Lookup { found, answers: 0, last_answer: Instant::now() });
            }
        }
    }

    pub(crate) fn end(&mut self, kademlia: &mut Kademlia, query: QueryId, result: GetClosestPeersResult) {
        let (Ok(GetClosestPeersOk { peers, .. }) | Err(GetClosestPeersError::Timeout { peers, .. })) = result;
        if let Some(Lookup { found, .. }) = self.running.remove(&query) {
            found.send(peers.iter().filter_map(|peer| address::node_id(peer.peer_id)).collect()).ok();
        }
        self.run_waiting(kademlia);
    }

    /// Kademlia would wait ten seconds for each silent node, and sets no timer of its own.
    pub(crate) fn end_stalled(&mut self, kademlia: &mut Kademlia, round_trip: Duration) {
        let patience = PATIENCE.max(round_trip * PATIENCE_ROUND_TRIPS);
        for mut query in kademlia.iter_queries_mut() {
            let Some(lookup) = self.running.get_mut(&query.id()) else { continue };
            let answers = query.stats().num_successes();
            if answers > lookup.answers {
                lookup.answers = answers;
                lookup.last_answer = Instant::now();
            }
            if lookup.last_answer.elapsed() > patience || lookup.found.is_closed() {
                query.finish();
            }
        }
    }
}
