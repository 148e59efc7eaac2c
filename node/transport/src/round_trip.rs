//! How long a connection's round trip is, and so how long to wait for its peer.

use std::time::Duration;

use netx_rendezvous::Role;
use netx_schemas::NodeId;

use crate::State;

/// Two links of 3 s, through a relay. A peer can make its round trip seem as long as it likes.
pub(crate) const ROUND_TRIP_MAX: Duration = Duration::from_secs(6);

/// One for a request and its reply, and two to notice a lost packet and send it again.
const REPLY_ROUND_TRIPS: u32 = 3;
/// QUIC's handshake, and admission.
const DIAL_ROUND_TRIPS: u32 = 2;
/// Five for a circuit with its TLS and yamux, and one for admission.
const CIRCUIT_ROUND_TRIPS: u32 = 6;

pub(crate) enum RoundTrip {
    /// QUIC measures it all the time, with whatever queues are on the path.
    Direct(quinn::Connection),
    /// As it was at admission.
    Relayed(Duration),
}

impl RoundTrip {
    pub(crate) fn get(&self) -> Duration {
        match self {
            Self::Direct(quic) => quic.rtt(),
            Self::Relayed(measured) => *measured,
        }
        .min(ROUND_TRIP_MAX)
    }
}

impl State {
    /// How long a live peer may take to answer a small request. One with no connection is taken to be as far
    /// away as most are, and must be dialled first.
    pub(crate) fn reply_timeout(&self, peer: NodeId) -> Duration {
        if let Some(round_trip) = self.peers.round_trip(peer) {
            return round_trip * REPLY_ROUND_TRIPS;
        }
        let is_relayed = self.membership.role(peer) == Some(Role::OutboundOnly);
        let connecting = if is_relayed { CIRCUIT_ROUND_TRIPS } else { DIAL_ROUND_TRIPS };
        self.peers.median_round_trip() * (connecting + REPLY_ROUND_TRIPS)
    }
}
