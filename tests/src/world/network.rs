//! A network in memory. It carries the protocol's real bytes, counts them, and delays or loses them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use netx_rendezvous::{Handler, Lane, Network, Role, Standing, Unreachable, Uplink};
use netx_schemas::{
    NodeId,
    membership::{Rights, Terms},
};
use parking_lot::Mutex;
use rand::{RngExt, rngs::StdRng, seq::IteratorRandom};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Setup, routing_table::Contacts, tap::Tap};
use crate::history::Node;

/// How long a transport goes on retransmitting before it gives a connection up.
const PATIENCE: Duration = Duration::from_secs(10);

const RETRANSMISSION_INTERVAL: Duration = Duration::from_millis(700);

/// Something wrong with the network, until it is mended.
#[derive(Clone, Debug)]
pub enum NetworkFault {
    /// Nothing passes between these nodes and the rest.
    Partition(BTreeSet<Node>),
    /// These nodes hear the rest, and are not heard.
    Mute(BTreeSet<Node>),
    /// These nodes are heard by the rest, and do not hear them.
    Deaf(BTreeSet<Node>),
    /// Two nodes cannot reach each other, though both reach the rest.
    BrokenLink(Node, Node),
    /// Each request and each reply is lost with this probability.
    Loss(f64),
    /// Each request and each reply takes up to this much longer, so they also overtake each other.
    Delay(Duration),
}

impl NetworkFault {
    fn blocks(&self, from: Node, to: Node) -> bool {
        match self {
            Self::Partition(side) => side.contains(&from) != side.contains(&to),
            Self::Mute(side) => side.contains(&from) && !side.contains(&to),
            Self::Deaf(side) => !side.contains(&from) && side.contains(&to),
            &Self::BrokenLink(a, b) => (from, to) == (a, b) || (from, to) == (b, a),
            Self::Loss(_) | Self::Delay(_) => false,
        }
    }
}

/// What a node has put on the network and taken from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Requests and replies sent.
    pub messages_sent: u64,
    /// Their bytes.
    pub bytes_sent: u64,
    /// The bytes that arrived.
    pub bytes_received: u64,
    /// The requests of its lookups, which are modelled and not among the rest.
    pub kademlia_requests: u64,
}

/// One node's place on the network.
pub(super) struct Station {
    pub(super) id: NodeId,
    standing: Standing,
    /// It has been made to believe that it may do anything.
    pub(super) ignores_limits: bool,
    /// On a plane where distance is one-way delay in milliseconds.
    position: (f64, f64),
    /// What its access link adds to every path.
    access: Duration,
    uplink: Option<Arc<Uplink>>,
    /// When it last exchanged a message with each peer.
    pub(super) talked: BTreeMap<Node, Instant>,
    pub(super) handler: Option<Arc<dyn Handler>>,
    /// Counts the times that it went down.
    run: u64,
    /// The peers that it has a connection to.
    connected: BTreeSet<Node>,
    pub(super) contacts: Contacts,
    pub(super) traffic: Traffic,
}

pub(super) struct Wires {
    pub(super) stations: Vec<Station>,
    by_id: BTreeMap<NodeId, Node>,
    pub(super) faults: BTreeMap<usize, NetworkFault>,
    pub(super) random: StdRng,
    pub(super) tap: Tap,
}

impl Wires {
    pub(super) fn new(random: StdRng) -> Self {
        Self {
            stations: Vec::new(),
            by_id: BTreeMap::new(),
            faults: BTreeMap::new(),
            random,
            tap: Tap::new(),
        }
    }

    pub(super) fn add(&mut self, id: NodeId, setup: &Setup) {
        let side = setup.delay_max.as_secs_f64() * 1000.0 / 2f64.sqrt();
        self.by_id.insert(id, self.stations.len());
        self.stations.push(Station {
            id,
            standing: Standing { role: Role::Holder, terms: Terms::plain() },
            ignores_limits: false,
            position: (self.random.random_range(0.0..=side), self.random.random_range(0.0..=side)),
            access: setup.access_delay_max.mul_f64(self.random.random()),
            uplink: setup.uplink.map(|rate| Arc::new(Uplink::new(rate))),
            talked: BTreeMap::new(),
            handler: None,
            run: 0,
            connected: BTreeSet::new(),
            contacts: Contacts::new(id.point()),
            traffic: Traffic::default(),
        });
        self.assign(self.by_id[&id], |_| {});
    }

    /// The membership log is not modelled. All know of a change at once, or when they start.
    pub(super) fn assign(&mut self, node: Node, change: impl FnOnce(&mut Standing)) {
        change(&mut self.stations[node].standing);
        for (observer, station) in self.stations.iter().enumerate() {
            station
                .handler
                .iter()
                .for_each(|it| it.assign(self.stations[node].id, self.standing(node, observer)));
        }
    }

    fn standing(&self, node: Node, observer: Node) -> Standing {
        let Station { standing, ignores_limits, .. } = &self.stations[node];
        let mut standing = standing.clone();
        if node == observer && *ignores_limits {
            standing.terms.rights = Rights::all();
        }
        standing
    }

    pub(super) fn plug(&mut self, node: Node, handler: Arc<dyn Handler>) {
        self.stations[node].handler = Some(handler);
    }

    /// Gives a newcomer the contacts of a ticket: its sponsor, and some of the sponsor's connected peers.
    pub(super) fn invite(&mut self, newcomer: Node, sponsor: Node, peers: usize) {
        let connected = self.stations[sponsor].connected.iter().copied();
        for node in connected.sample(&mut self.random, peers).into_iter().chain([sponsor]) {
            let point = self.stations[node].id.point();
            self.stations[newcomer].contacts.add(node, point);
        }
    }

    pub(super) fn unplug(&mut self, node: Node) {
        self.stations[node].handler = None;
        self.stations[node].run += 1;
        for peer in std::mem::take(&mut self.stations[node].connected) {
            self.stations[peer].connected.remove(&node);
        }
    }

    pub(super) fn carries(&self, from: Node, to: Node) -> bool {
        self.stations[to].handler.is_some() && !self.faults.values().any(|fault| fault.blocks(from, to))
    }

    pub(super) fn is_lost(&mut self) -> bool {
        let Self { faults, random, .. } = self;
        faults.values().any(|fault| matches!(fault, &NetworkFault::Loss(rate) if random.random_bool(rate)))
    }

    /// The least that a message between two nodes can take.
    pub(super) fn distance(&self, from: Node, to: Node) -> Duration {
        let from = &self.stations[from];
        let to = &self.stations[to];
        let x = from.position.0 - to.position.0;
        let y = from.position.1 - to.position.1;
        Duration::from_secs_f64((x * x + y * y).sqrt() / 1000.0) + from.access + to.access
    }

    pub(super) fn delay(&mut self, from: Node, to: Node) -> Duration {
        let mut delay = self.distance(from, to).mul_f64(self.random.random_range(1.0..1.2));
        for fault in self.faults.values() {
            if let NetworkFault::Delay(extra) = fault {
                delay += extra.mul_f64(self.random.random());
            }
        }
        delay
    }

    /// Opens a connection unless there is one. Both ends then know of each other.
    pub(super) fn connect(&mut self, a: Node, b: Node) {
        if self.stations[a].handler.is_none() || self.stations[a].connected.contains(&b) {
            return;
        }
        for (node, peer) in [(a, b), (b, a)] {
            let id = self.stations[peer].id;
            let station = &mut self.stations[node];
            station.connected.insert(peer);
            station.contacts.add(peer, id.point());
            station.handler.iter().for_each(|handler| handler.met(id));
        }
    }
}

/// The network as one run of one node sees it.
#[derive(Clone)]
pub(super) struct Socket {
    wires: Arc<Mutex<Wires>>,
    node: Node,
    run: u64,
}

impl Socket {
    pub(super) fn new(wires: &Arc<Mutex<Wires>>, node: Node) -> Self {
        Self { wires: wires.clone(), node, run: wires.lock().stations[node].run }
    }

    fn is_open(&self) -> bool {
        self.wires.lock().stations[self.node].run == self.run
    }

    /// Takes a message across. One that cannot pass is tried again for a while, as a transport would, so
    /// it may arrive long after its sender stopped waiting.
    pub(super) async fn transmit(&self, to: Node, lane: Lane, message: &Bytes) -> Result<(), Unreachable> {
        let (from, uplink, peer) = {
            let stations = &self.wires.lock().stations;
            (self.node, stations[self.node].uplink.clone(), stations[to].id)
        };
        let began = match uplink {
            Some(uplink) => uplink.admit(peer, lane, message.len()).await.max(Instant::now()),
            None => Instant::now(),
        };
        let (delay, is_lost, patience) = {
            let mut wires = self.wires.lock();
            let traffic = &mut wires.stations[from].traffic;
            traffic.messages_sent += 1;
            traffic.bytes_sent += message.len() as u64;
            let patience = PATIENCE.mul_f64(wires.random.random::<f64>().powi(2));
            (wires.delay(from, to), wires.is_lost(), patience)
        };
        if !self.is_open() {
            return Err(Unreachable);
        }
        sleep_until(began + delay).await;
        while is_lost || !self.wires.lock().carries(from, to) {
            if began.elapsed() >= patience {
                return Err(Unreachable);
            }
            sleep(RETRANSMISSION_INTERVAL).await;
            if !self.is_open() {
                return Err(Unreachable);
            }
        }
        let mut wires = self.wires.lock();
        wires.stations[to].traffic.bytes_received += message.len() as u64;
        wires.stations[to].talked.insert(from, Instant::now());
        wires.tap.observe(from, to, message);
        Ok(())
    }

    async fn exchange(self, to: NodeId, lane: Lane, request: Bytes) -> Result<Bytes, Unreachable> {
        let peer = *self.wires.lock().by_id.get(&to).ok_or(Unreachable)?;
        self.transmit(peer, lane, &request).await?;
        let far_end = Self::new(&self.wires, peer);
        let (handler, own_id) = {
            let mut wires = self.wires.lock();
            wires.connect(self.node, peer);
            (wires.stations[peer].handler.clone().ok_or(Unreachable)?, wires.stations[self.node].id)
        };
        let reply = handler.handle(own_id, request).await;
        if far_end.is_open() && far_end.transmit(self.node, lane, &reply).await.is_ok() {
            return Ok(reply);
        }
        // A crash is silent: the caller learns of it only when its connection times out.
        if !far_end.is_open() {
            sleep(PATIENCE).await;
        }
        Err(Unreachable)
    }
}

impl Network for Socket {
    fn request(
        &self,
        to: NodeId,
        lane: Lane,
        message: Bytes,
    ) -> BoxFuture<'static, Result<Bytes, Unreachable>> {
        let exchange = self.clone().exchange(to, lane, message);
        // In a task of its own, because a request that has left goes on when its caller gives up.
        async move { tokio::spawn(exchange).await.unwrap_or(Err(Unreachable)) }.boxed()
    }

    fn reply_timeout(&self, peer: NodeId) -> Duration {
        let wires = self.wires.lock();
        // Three round trips, as the real one allows.
        wires.by_id.get(&peer).map_or(Duration::ZERO, |&peer| wires.distance(self.node, peer) * 6)
    }

    fn is_port_closed(&self, peer: NodeId) -> BoxFuture<'static, bool> {
        let socket = self.clone();
        async move {
            let Some(peer) = socket.wires.lock().by_id.get(&peer).copied() else { return false };
            let round_trip = socket.wires.lock().distance(socket.node, peer) * 2;
            sleep(round_trip).await;
            let mut wires = socket.wires.lock();
            let blocks =
                |fault: &NetworkFault| fault.blocks(socket.node, peer) || fault.blocks(peer, socket.node);
            wires.stations[peer].handler.is_none() && !wires.faults.values().any(blocks) && !wires.is_lost()
        }
        .boxed()
    }

    fn look_up(&self, routing_key: Vec<u8>, count: usize) -> BoxFuture<'static, Vec<NodeId>> {
        let socket = self.clone();
        async move {
            let (found, took) = socket.wires.lock().look_up(socket.node, &routing_key, count);
            sleep(took).await;
            found
        }
        .boxed()
    }

    fn remembered(&self) -> Vec<NodeId> {
        let wires = self.wires.lock();
        wires.stations[self.node].contacts.all().map(|(node, _)| wires.stations[node].id).collect()
    }

    fn standings(&self) -> Vec<(NodeId, Standing)> {
        let wires = self.wires.lock();
        wires.stations.iter().enumerate().map(|(node, it)| (it.id, wires.standing(node, self.node))).collect()
    }

    fn catch_up(&self, _: NodeId) -> BoxFuture<'static, Result<(), Unreachable>> {
        async { Ok(()) }.boxed()
    }
}
