//! Reaching the members that cannot be dialled, through libp2p's circuit relay.
//!
//! Every member that can be dialled is a relay. An outbound-only node makes a reservation at those nearest to
//! its own id, so whoever looks that id up has found its relays. A circuit carries a connection of its own,
//! with TLS and admission from end to end, which the relay can neither read nor change.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    time::{Duration, Instant},
};

use libp2p::{
    PeerId, Swarm, Transport,
    core::{
        muxing::StreamMuxerBox,
        transport::{Boxed, ListenerId},
        upgrade::Version,
    },
    identity::Keypair,
    relay::{self, Event},
    swarm::NetworkBehaviour,
    tls, yamux,
};
use netx_schemas::NodeId;

use crate::{State, address, round_trip::ROUND_TRIP_MAX};

/// How many relays an outbound-only node keeps a reservation at.
const RESERVATIONS: usize = 3;
/// A relay that refused is not asked again for this long.
const REFUSAL_PAUSE: Duration = Duration::from_secs(10);
/// How often to call [`Reservations::renew`].
pub(crate) const TICK: Duration = Duration::from_millis(500);

const RESERVATIONS_MAX: usize = 256;
const CIRCUITS_MAX: usize = 1024;
const CIRCUITS_PER_PEER_MAX: usize = 128;
/// A circuit ends at either of these, and the two nodes open another.
const CIRCUIT_DURATION_MAX: Duration = Duration::from_secs(24 * 3600);
const CIRCUIT_BYTES_MAX: u64 = 16 << 30;
/// A peer may ask for this many circuits or reservations at once, and then for one in each interval.
const REQUEST_BURST: NonZeroU32 = NonZeroU32::new(128).unwrap();
const REQUEST_INTERVAL: Duration = Duration::from_millis(50);
/// A reservation ends with its connection. libp2p panics if one runs out while it is being renewed.
const RESERVATION_DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// The circuit, TLS and yamux take five round trips through the relay, and nobody knows yet how long those are. A
/// dead relay or peer is not waited for so long, since the circuit ends with either's QUIC connection.
const HANDSHAKE_TIMEOUT: Duration = ROUND_TRIP_MAX.saturating_mul(8);
/// The three lanes, and Kademlia's 32 each way.
const STREAMS_MAX: usize = 80;

pub(crate) fn server(own: PeerId, is_reachable: bool) -> relay::Behaviour {
    let config = relay::Config {
        max_reservations: RESERVATIONS_MAX,
        max_reservations_per_peer: 2,
        reservation_duration: RESERVATION_DURATION,
        reservation_rate_limiters: Vec::new(),
        max_circuits: CIRCUITS_MAX,
        max_circuits_per_peer: CIRCUITS_PER_PEER_MAX,
        max_circuit_duration: CIRCUIT_DURATION_MAX,
        max_circuit_bytes: CIRCUIT_BYTES_MAX,
        circuit_src_rate_limiters: Vec::new(),
    };
    let config = config.reservation_rate_per_peer(REQUEST_BURST, REQUEST_INTERVAL);
    let mut server = relay::Behaviour::new(own, config.circuit_src_per_peer(REQUEST_BURST, REQUEST_INTERVAL));
    server.set_status(Some(if is_reachable { relay::Status::Enable } else { relay::Status::Disable }));
    server
}

pub(crate) fn client(key: &Keypair) -> (Boxed<(PeerId, StreamMuxerBox)>, relay::client::Behaviour) {
    let (circuits, behaviour) = relay::client::new(key.public().to_peer_id());
    let mut streams = yamux::Config::default();
    streams.set_max_num_streams(STREAMS_MAX);
    let secure = tls::Config::new(key).expect("an ed25519 key can sign a certificate");
    let transport = circuits.upgrade(Version::V1).authenticate(secure).multiplex(streams);
    (transport.timeout(HANDSHAKE_TIMEOUT).boxed(), behaviour)
}

/// Keeps open the connections that this relay's work runs over, though their own lanes be idle.
pub(crate) fn observe(state: &State, event: Event) {
    let (ends, change) = match event {
        Event::ReservationReqAccepted { src_peer_id, renewed: false } => (vec![src_peer_id], 1),
        Event::CircuitReqAccepted { src_peer_id, dst_peer_id } => (vec![src_peer_id, dst_peer_id], 1),
        Event::CircuitClosed { src_peer_id, dst_peer_id, .. } => (vec![src_peer_id, dst_peer_id], -1),
        _ => return,
    };
    ends.into_iter().filter_map(address::node_id).for_each(|id| state.peers.pin(id, change));
}

/// An outbound-only node's reservations at relays.
///
/// None is given up before its connection ends, since libp2p panics if the relay's answer comes after that.
#[derive(Default)]
pub(crate) struct Reservations {
    held: HashMap<ListenerId, NodeId>,
    refused: HashMap<NodeId, Instant>,
}

impl Reservations {
    /// Asks those of the nearest relays that it has no reservation at.
    pub(crate) fn renew(&mut self, state: &State, swarm: &mut Swarm<impl NetworkBehaviour>) {
        self.refused.retain(|_, when| when.elapsed() < REFUSAL_PAUSE);
        let nearest = state.peers.relays_near(state.credentials.identity.id());
        let willing = nearest.into_iter().filter(|(relay, _)| !self.refused.contains_key(relay));
        for (relay, address) in willing.take(RESERVATIONS) {
            if !self.held.values().any(|held| *held == relay)
                && let Ok(listener) = swarm.listen_on(address::circuit(relay, address))
            {
                self.held.insert(listener, relay);
            }
        }
    }

    pub(crate) fn ended(&mut self, listener: ListenerId, was_refused: bool) {
        if let Some(relay) = self.held.remove(&listener).filter(|_| was_refused) {
            self.refused.insert(relay, Instant::now());
        }
    }
}
