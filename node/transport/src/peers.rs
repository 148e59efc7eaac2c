//! Which link leads to each peer.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    net::SocketAddr,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use netx_rendezvous::Lane;
use netx_schemas::NodeId;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{PeerInfo, admission, admission::Admitted, budget::Budget, link::Link, round_trip::RoundTrip};

/// Connections that begin this close together come of both ends dialling at once. Both are kept, since
/// either may carry requests already. A later one means that the peer has lost those before it.
const SIMULTANEOUS: Duration = Duration::from_secs(5);
/// Kademlia's k: how many neighbours a node makes itself known to.
pub(crate) const NEIGHBOURS: usize = 20;
/// How many of the members nearest to an outbound-only node are tried as relays. Its view of them may be old.
pub(crate) const RELAY_CANDIDATES: usize = 8;
const CONNECTIONS_PER_PEER_MAX: usize = 4;
/// A connection is given this long for whatever it was opened for, such as a lookup.
const IDLE_MIN: Duration = Duration::from_secs(2);

struct Connection {
    info: PeerInfo,
    boot: u64,
    since: Instant,
    round_trip: Arc<RoundTrip>,
    link: Link,
    closed: CancellationToken,
}

impl Connection {
    /// A span that suits an ordinary link, with what this one may add to a few exchanges.
    fn stretched(&self, span: Duration) -> Duration {
        span + self.round_trip.get() * admission::ROUND_TRIPS_MAX
    }

    fn end(self) {
        self.link.close();
        self.closed.cancel();
    }
}

#[derive(Default)]
struct Table {
    /// Never empty. Requests take the first, which keeps them in order.
    connected: BTreeMap<NodeId, Vec<Connection>>,
    /// Links that wait for a connection.
    awaited: HashMap<NodeId, Link>,
    /// How many reservations and circuits connected peers have at this relay.
    pins: HashMap<NodeId, usize>,
    /// Each lasts as long as a connection or a handler uses it.
    budgets: BTreeMap<(NodeId, Lane), Weak<Budget>>,
}

pub(crate) struct Peers {
    table: Mutex<Table>,
    own: NodeId,
    connected_max: usize,
}

impl Peers {
    pub(crate) fn new(own: NodeId, connected_max: usize) -> Self {
        Self { table: Mutex::default(), own, connected_max }
    }

    /// Past the limit, closes the connections that have been idle longest. Those to the nearest members
    /// stay, since Kademlia finds this node through them, and so do those that carry circuits.
    pub(crate) fn trim(&self) {
        let Table { connected, pins, budgets, .. } = &mut *self.table.lock();
        pins.retain(|id, count| *count > 0 && connected.contains_key(id));
        budgets.retain(|_, budget| budget.strong_count() > 0);
        let Some(excess @ 1..) = connected.len().checked_sub(self.connected_max) else { return };
        let own = self.own.point();
        let mut by_distance = Vec::from_iter(connected.keys().copied());
        by_distance.sort_by_cached_key(|id| own.distance(id.point()));
        let idle_since = |id: NodeId| {
            let each: Option<Vec<_>> = connected[&id].iter().map(|it| it.link.idle_since(it.since)).collect();
            let idle_min = connected[&id][0].stretched(IDLE_MIN);
            Some((each?.into_iter().max().filter(|since| since.elapsed() >= idle_min)?, id))
        };
        let distant = by_distance.into_iter().skip(NEIGHBOURS.min(self.connected_max / 2));
        let relays: HashSet<_> = connected.values().flatten().filter_map(|it| it.info.relay).collect();
        let unused = distant.filter(|id| !pins.contains_key(id) && !relays.contains(id));
        let mut idle: Vec<_> = unused.filter_map(idle_since).collect();
        idle.sort_unstable();
        for old in idle.into_iter().take(excess).filter_map(|(_, id)| connected.remove(&id)).flatten() {
            old.end();
        }
    }

    pub(crate) fn pin(&self, id: NodeId, change: isize) {
        let pins = &mut self.table.lock().pins;
        let count = pins.entry(id).or_default();
        *count = count.saturating_add_signed(change);
    }

    pub(crate) fn disconnect(&self, id: NodeId) {
        self.table.lock().connected.remove(&id).into_iter().flatten().for_each(Connection::end);
    }

    pub(crate) fn ids(&self) -> Vec<NodeId> {
        self.table.lock().connected.keys().copied().collect()
    }

    /// The relays with a direct connection that are nearest to a node, nearest first.
    pub(crate) fn relays_near(&self, node: NodeId) -> Vec<(NodeId, SocketAddr)> {
        let table = self.table.lock();
        let direct = table.connected.values().filter_map(|all| all.iter().find(|it| it.info.relay.is_none()));
        let relays = direct.filter(|it| !it.info.outbound_only && it.info.id != node);
        let (mut relays, point): (Vec<_>, _) =
            (relays.map(|it| (it.info.id, it.info.address)).collect(), node.point());
        drop(table);
        relays.sort_by_cached_key(|(id, _)| point.distance(id.point()));
        relays.truncate(RELAY_CANDIDATES);
        relays
    }

    pub(crate) fn round_trip(&self, id: NodeId) -> Option<Duration> {
        self.table.lock().connected.get(&id).map(|connections| connections[0].round_trip.get())
    }

    /// Of the direct connections, or zero. It is long if this node's own link is slow, but not for one slow peer.
    pub(crate) fn median_round_trip(&self) -> Duration {
        let table = self.table.lock();
        let direct = table.connected.values().filter_map(|all| all.iter().find(|it| it.info.relay.is_none()));
        let mut round_trips: Vec<_> = direct.map(|it| it.round_trip.get()).collect();
        drop(table);
        round_trips.sort_unstable();
        round_trips.get(round_trips.len() / 2).copied().unwrap_or_default()
    }

    pub(crate) fn link_if_connected(&self, id: NodeId) -> Option<Link> {
        self.table.lock().connected.get(&id).map(|connections| connections[0].link.clone())
    }

    pub(crate) fn budget(&self, id: NodeId, lane: Lane, message_bytes_max: u32) -> Arc<Budget> {
        let budgets = &mut self.table.lock().budgets;
        let known = budgets.entry((id, lane)).or_default();
        let budget = known.upgrade().unwrap_or_else(|| Arc::new(Budget::new(message_bytes_max)));
        *known = Arc::downgrade(&budget);
        budget
    }

    pub(crate) fn connected(&self) -> Vec<PeerInfo> {
        self.table.lock().connected.values().map(|connections| connections[0].info.clone()).collect()
    }

    pub(crate) fn is_connected(&self, id: NodeId) -> bool {
        self.table.lock().connected.contains_key(&id)
    }

    /// The link to a peer, and whether it is new, so that the caller must find it a connection.
    pub(crate) fn link(&self, id: NodeId) -> (Link, bool) {
        let mut table = self.table.lock();
        if let Some(connections) = table.connected.get(&id) {
            return (connections[0].link.clone(), false);
        }
        let is_new = !table.awaited.contains_key(&id);
        (table.awaited.entry(id).or_insert_with(Link::new).clone(), is_new)
    }

    /// Fails a link's requests, unless it has got its connection.
    pub(crate) fn give_up(&self, id: NodeId, link: &Link) {
        let mut table = self.table.lock();
        if table.awaited.get(&id).is_some_and(|awaited| awaited.is(link)) {
            table.awaited.remove(&id);
            link.close();
        }
    }

    pub(crate) fn insert(&self, admitted: &Admitted) -> Link {
        let Admitted { info, hello, round_trip, closed, .. } = admitted;
        let mut table = self.table.lock();
        let link = table.awaited.remove(&info.id).unwrap_or_else(Link::new);
        let connections = table.connected.entry(info.id).or_default();
        let crowded = connections.len() == CONNECTIONS_PER_PEER_MAX;
        let is_stale = |old: &mut Connection| {
            crowded || old.boot != hello.boot || old.since.elapsed() > old.stretched(SIMULTANEOUS)
        };
        connections.extract_if(.., is_stale).for_each(Connection::end);
        let info = info.clone();
        let since = Instant::now();
        let closed = closed.clone();
        let round_trip = round_trip.clone();
        connections.push(Connection {
            info,
            boot: hello.boot,
            since,
            round_trip,
            link: link.clone(),
            closed,
        });
        link
    }

    pub(crate) fn remove(&self, id: NodeId, link: &Link) {
        let connected = &mut self.table.lock().connected;
        if let Some(connections) = connected.get_mut(&id) {
            connections.retain(|connection| !connection.link.is(link));
            if connections.is_empty() {
                connected.remove(&id);
            }
        }
        link.close();
    }
}
