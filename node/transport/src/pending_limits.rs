//! Bounds the connections that have come in and are not admitted yet.

use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    net::IpAddr,
    task::{Context, Poll},
};

use libp2p::{
    Multiaddr, PeerId,
    core::{Endpoint, transport::PortUse},
    swarm::{
        ConnectionDenied, ConnectionId, FromSwarm, NetworkBehaviour, THandlerInEvent, THandlerOutEvent,
        ToSwarm, dummy,
    },
};

use crate::address;

const PENDING_MAX: usize = 256;
/// Many members may share the address of one NAT. Loopback is exempt.
const PENDING_PER_HOST_MAX: usize = 32;
/// From one socket, or from one peer through relays.
pub(crate) const PENDING_PER_SOURCE_MAX: usize = 8;

struct Pending {
    source: Multiaddr,
    /// The relay's, if it came through one.
    host: Option<IpAddr>,
}

pub(crate) struct PendingLimits {
    outbound_only: bool,
    pending: HashMap<ConnectionId, Pending>,
}

impl PendingLimits {
    pub(crate) fn new(outbound_only: bool) -> Self {
        Self { outbound_only, pending: HashMap::new() }
    }
}

/// One IPv6 host commonly has a whole /64.
fn host(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V4(_) => ip,
        IpAddr::V6(ip) => IpAddr::V6((ip.to_bits() >> 64 << 64).into()),
    }
}

impl NetworkBehaviour for PendingLimits {
    type ConnectionHandler = dummy::ConnectionHandler;
    type ToSwarm = Infallible;

    fn handle_pending_inbound_connection(
        &mut self,
        id: ConnectionId,
        local: &Multiaddr,
        source: &Multiaddr,
    ) -> Result<(), ConnectionDenied> {
        let deny = |reason| Err(ConnectionDenied::new(io::Error::other(reason)));
        let is_relayed = address::is_relayed(local);
        if self.outbound_only && !is_relayed {
            return deny("this node only dials out");
        }
        let ip = address::socket_address(if is_relayed { local } else { source }).map(|it| it.ip());
        let host = ip.filter(|ip| !ip.is_loopback()).map(host);
        let count =
            |is_alike: &dyn Fn(&Pending) -> bool| self.pending.values().filter(|it| is_alike(it)).count();
        if self.pending.len() >= PENDING_MAX
            || count(&|it| it.source == *source) >= PENDING_PER_SOURCE_MAX
            || host.is_some() && count(&|it| it.host == host) >= PENDING_PER_HOST_MAX
        {
            return deny("too many connections are waiting to be admitted");
        }
        self.pending.insert(id, Pending { source: source.clone(), host });
        Ok(())
    }

    fn handle_established_inbound_connection(
        &mut self,
        id: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<Self::ConnectionHandler, ConnectionDenied> {
        self.pending.remove(&id);
        Ok(dummy::ConnectionHandler)
    }

    fn handle_established_outbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Self::ConnectionHandler, ConnectionDenied> {
        Ok(dummy::ConnectionHandler)
    }

    fn on_swarm_event(&mut self, event: FromSwarm<'_>) {
        if let FromSwarm::ListenFailure(failure) = event {
            self.pending.remove(&failure.connection_id);
        }
    }

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, event: THandlerOutEvent<Self>) {
        match event {}
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Infallible, THandlerInEvent<Self>>> {
        Poll::Pending
    }
}
