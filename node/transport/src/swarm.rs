//! The thread that runs QUIC and libp2p's swarm: dials, lookups, the routing table and the relay.
//!
//! The routing table holds connected members only, and none that is outbound-only. One leaves it with its last
//! connection, so that lookups do not wait for the dead, and returns with its next.

use std::{collections::HashMap, io, net::SocketAddr, num::NonZeroUsize, sync::Arc, thread, time::Duration};

use futures::StreamExt;
use libp2p::{
    Multiaddr, PeerId, Swarm, Transport,
    core::{muxing::StreamMuxerBox, transport::ListenerId},
    identity::Keypair,
    kad,
    swarm::{
        self, DialError, NetworkBehaviour, SwarmEvent,
        dial_opts::{DialOpts, PeerCondition},
    },
};
use netx_schemas::{Contact, NodeId};
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

use crate::{
    State, address, admission,
    admission::Admitted,
    connection,
    dial_failures::{self, DialFailures},
    lookups,
    lookups::{Kademlia, Lookups},
    pending_limits::PendingLimits,
    quic::Quic,
    relay,
    relay::Reservations,
    round_trip::{ROUND_TRIP_MAX, RoundTrip},
};

/// For the first interface to be listed.
const LISTEN_WAIT: Duration = Duration::from_secs(2);
/// For the other interfaces behind an unspecified address to be listed.
const INTERFACES_WAIT: Duration = Duration::from_millis(100);
/// For QUIC to send its closing packets.
const CLOSE_WAIT: Duration = Duration::from_millis(20);

pub(crate) enum Command {
    Dial(NodeId, Vec<Multiaddr>, oneshot::Sender<()>),
    LookUp(Vec<u8>, NonZeroUsize, oneshot::Sender<Vec<NodeId>>),
    Adopt(Box<Admitted>),
    /// A connected member's host names have been resolved.
    Route(NodeId, Vec<SocketAddr>),
    /// Stops the thread, as SIGSTOP would, until the sender is dropped.
    #[cfg(test)]
    Freeze(oneshot::Sender<()>, std::sync::mpsc::Receiver<()>),
}

/// Whether the peer is connected, or becomes so by this dial or by one under way.
pub(crate) async fn dial(state: &State, id: NodeId, addresses: Vec<Multiaddr>) -> bool {
    let (connected, outcome) = oneshot::channel();
    state.commands.send(Command::Dial(id, addresses, connected)).ok();
    outcome.await.is_ok()
}

/// The closest other nodes that answered, closest first, and at most 20.
pub(crate) async fn look_up(state: &State, key: Vec<u8>, count: usize) -> Vec<NodeId> {
    let Some(count) = NonZeroUsize::new(count) else { return Vec::new() };
    let (found, outcome) = oneshot::channel();
    state.commands.send(Command::LookUp(key, count, found)).ok();
    outcome.await.unwrap_or_default()
}

/// Starts the thread, and returns the address that it listens on.
pub(crate) async fn start(
    state: Arc<State>,
    listen: SocketAddr,
    commands: mpsc::UnboundedReceiver<Command>,
) -> io::Result<SocketAddr> {
    let (report, listening) = oneshot::channel();
    let running = state.tasks.token();
    thread::Builder::new().name("netx-network".into()).spawn(move || {
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Err(error) => drop(report.send(Err(error))),
            // The runtime's end takes QUIC's tasks with it, which would otherwise hold the port for seconds.
            Ok(runtime) => runtime.block_on(async {
                let mut driver = Driver::new(state);
                match driver.listen(listen).await {
                    Err(error) => drop(report.send(Err(error))),
                    Ok((listener, address)) => {
                        // A relay must name some address when it grants a reservation. Nobody dials that.
                        driver.swarm.add_external_address(address::multiaddr(address));
                        report.send(Ok(address)).ok();
                        driver.run(listener, commands).await;
                    }
                }
            }),
        }
        drop(running);
    })?;
    listening.await.map_err(io::Error::other)?
}

#[derive(NetworkBehaviour)]
struct Behaviour {
    pending_limits: PendingLimits,
    kademlia: Kademlia,
    relay: libp2p::relay::Behaviour,
    circuits: libp2p::relay::client::Behaviour,
}

struct Driver {
    state: Arc<State>,
    swarm: Swarm<Behaviour>,
    /// Who waits for each dial. Dropping them says that it failed.
    dials: HashMap<PeerId, Vec<oneshot::Sender<()>>>,
    dial_failures: DialFailures,
    lookups: Lookups,
    reservations: Reservations,
    /// The addresses of connected members, including those that a full bucket has no room for.
    routes: HashMap<PeerId, Vec<SocketAddr>>,
}

impl Driver {
    fn new(state: Arc<State>) -> Self {
        let key =
            Keypair::ed25519_from_bytes(state.credentials.identity.secret()).expect("any 32 bytes are a key");
        let own = key.public().to_peer_id();

        let direct = Quic::new(&key).map(|(peer, it), _| (peer, it.round_trip(), StreamMuxerBox::new(it)));
        let (relayed, circuits) = relay::client(&key);
        // Until admission measures it. Only a member gets a circuit, so no stranger gains by the long wait.
        let relayed = Transport::map(relayed, |(peer, it), _| (peer, RoundTrip::Relayed(ROUND_TRIP_MAX), it));
        let admitting = state.clone();
        let transport = relayed.or_transport(direct).and_then(move |either, point| {
            let (peer, round_trip, connection) = either.into_inner();
            let commands = admitting.commands.clone();
            admission::admit(admitting, peer, connection, round_trip, point, move |admitted| {
                drop(commands.send(Command::Adopt(admitted)))
            })
        });
        let behaviour = Behaviour {
            pending_limits: PendingLimits::new(state.outbound_only),
            kademlia: lookups::kademlia(own, !state.outbound_only),
            relay: relay::server(own, !state.outbound_only),
            circuits,
        };

        // The swarm does not see the lanes, and would take a busy connection for an idle one.
        let config = swarm::Config::with_tokio_executor().with_idle_connection_timeout(Duration::MAX);
        let swarm = Swarm::new(transport.boxed(), behaviour, own, config);
        Self {
            state,
            swarm,
            dials: HashMap::new(),
            dial_failures: DialFailures::default(),
            lookups: Lookups::default(),
            reservations: Reservations::default(),
            routes: HashMap::new(),
        }
    }

    async fn listen(&mut self, mut address: SocketAddr) -> io::Result<(ListenerId, SocketAddr)> {
        let listener = self.swarm.listen_on(address::multiaddr(address)).map_err(|error| match error {
            libp2p::TransportError::Other(error) => error,
            unsupported => io::Error::other(unsupported),
        })?;
        loop {
            let first = self.state.listening.lock().first().copied();
            if let Some(bound) = first.filter(|_| !address.ip().is_unspecified()) {
                return Ok((listener, bound));
            }
            let wait = if first.is_some() { INTERFACES_WAIT } else { LISTEN_WAIT };
            match timeout(wait, self.swarm.select_next_some()).await {
                Ok(event) => self.observe(event),
                Err(_) => {
                    address.set_port(first.ok_or_else(|| io::Error::other("no interface is up"))?.port());
                    return Ok((listener, address));
                }
            }
        }
    }

    async fn run(mut self, listener: ListenerId, mut commands: mpsc::UnboundedReceiver<Command>) {
        let stopping = self.state.stopping.clone();
        let mut ticks = tokio::time::interval(lookups::TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut renewals = tokio::time::interval(relay::TICK);
        renewals.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                event = self.swarm.select_next_some() => self.observe(event),
                Some(command) = commands.recv() => self.execute(command),
                _ = ticks.tick(), if !self.lookups.is_empty() => {
                    let round_trip = self.state.peers.median_round_trip();
                    self.lookups.end_stalled(&mut self.swarm.behaviour_mut().kademlia, round_trip);
                }
                _ = renewals.tick(), if self.state.outbound_only => self.reservations.renew(&self.state, &mut self.swarm),
                () = stopping.cancelled() => break,
            }
        }
        self.swarm.remove_listener(listener);
        drop((self, commands));
        sleep(CLOSE_WAIT).await;
    }

    fn execute(&mut self, command: Command) {
        match command {
            Command::Dial(id, _, connected) if self.state.peers.is_connected(id) => drop(connected.send(())),
            Command::Dial(id, addresses, connected) => {
                let peer = address::peer_id(id);
                let options =
                    DialOpts::peer_id(peer).condition(PeerCondition::NotDialing).addresses(addresses);
                if let Ok(()) | Err(DialError::DialPeerConditionFalse(_)) = self.swarm.dial(options.build()) {
                    self.dials.entry(peer).or_default().push(connected);
                }
            }
            Command::LookUp(key, count, found) => {
                self.lookups.begin(&mut self.swarm.behaviour_mut().kademlia, key, count, found)
            }
            Command::Adopt(admitted) => self.adopt(*admitted),
            Command::Route(id, addresses) => self.route(address::peer_id(id), addresses),
            #[cfg(test)]
            Command::Freeze(frozen, thaw) => {
                frozen.send(()).ok();
                thaw.recv().ok();
            }
        }
    }

    fn adopt(&mut self, admitted: Admitted) {
        let id = admitted.info.id;
        let peer = address::peer_id(admitted.info.id);
        let Admitted { info, hello, .. } = &admitted;
        let mut addresses = address::worth_keeping(&hello.addresses, info.address);
        // Where a relayed peer was seen is the relay's address.
        addresses.retain(|it| !info.outbound_only && (info.relay.is_none() || hello.addresses.contains(it)));
        let literal: Vec<SocketAddr> = addresses.iter().filter_map(|text| text.parse().ok()).collect();
        if literal.len() < addresses.len() {
            let addresses = addresses.clone();
            let commands = self.state.commands.clone();
            self.state.spawn(async move {
                drop(commands.send(Command::Route(id, address::resolve(&addresses).await)))
            });
        }
        self.route(peer, literal);
        self.dial_failures.connected(id);
        self.state.address_book.note(Contact { id, addresses });
        connection::adopt(&self.state, admitted);
        if self.state.outbound_only {
            self.reservations.renew(&self.state, &mut self.swarm);
        }
        for connected in self.dials.remove(&peer).into_iter().flatten() {
            connected.send(()).ok();
        }
    }

    /// Replaces what the routing table says of a member, unless it has gone again.
    fn route(&mut self, peer: PeerId, mut addresses: Vec<SocketAddr>) {
        if !self.swarm.is_connected(&peer) {
            return;
        }
        // Kademlia passes these on to other machines, where loopback would lead to somebody else.
        if addresses.iter().any(|address| !address.ip().is_loopback()) {
            addresses.retain(|address| !address.ip().is_loopback());
        }
        let kademlia = &mut self.swarm.behaviour_mut().kademlia;
        if self.routes.get(&peer) != Some(&addresses) {
            kademlia.remove_peer(&peer);
        }
        for address in &addresses {
            kademlia.add_address(&peer, address::multiaddr(*address));
        }
        self.routes.insert(peer, addresses);
    }

    fn prune(&mut self, peer: PeerId) {
        self.routes.remove(&peer);
        let kademlia = &mut self.swarm.behaviour_mut().kademlia;
        if kademlia.remove_peer(&peer).is_some() {
            // Another member may have been waiting for that place.
            for (peer, addresses) in &self.routes {
                for address in addresses {
                    kademlia.add_address(peer, address::multiaddr(*address));
                }
            }
        }
    }

    fn log_failure(&mut self, peer: PeerId, error: &DialError) {
        let state = &self.state;
        let is_missed = |id: &NodeId| !state.peers.is_connected(*id) && !state.membership.has_departed(*id);
        let Some(id) = address::node_id(peer).filter(is_missed) else { return };
        let cause = dial_failures::cause(error);
        // Admission logs its own refusals.
        if !state.refusal.lock().is_some_and(|(_, refusal)| cause.ends_with(&refusal.to_string())) {
            self.dial_failures.log(id, &cause);
        }
    }

    fn observe(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::NewListenAddr { address, .. } if !address::is_relayed(&address) => {
                self.state.listening.lock().extend(address::socket_address(&address));
            }
            SwarmEvent::ExpiredListenAddr { address, .. } if !address::is_relayed(&address) => {
                self.state.listening.lock().retain(|own| Some(*own) != address::socket_address(&address));
            }
            SwarmEvent::OutgoingConnectionError { peer_id: Some(peer), error, .. } => {
                self.log_failure(peer, &error);
                self.dials.remove(&peer);
            }
            SwarmEvent::ConnectionClosed { peer_id, num_established: 0, .. } => self.prune(peer_id),
            SwarmEvent::ListenerClosed { listener_id, reason, .. } => {
                self.reservations.ended(listener_id, reason.is_err())
            }
            SwarmEvent::Behaviour(BehaviourEvent::Relay(event)) => relay::observe(&self.state, event),
            SwarmEvent::Behaviour(BehaviourEvent::Kademlia(kad::Event::OutboundQueryProgressed {
                id,
                result: kad::QueryResult::GetClosestPeers(result),
                ..
            })) => self.lookups.end(&mut self.swarm.behaviour_mut().kademlia, id, result),
            _ => {}
        }
    }
}
