//! quinn as a libp2p transport, with libp2p's TLS certificates to say who is at each end.
//!
//! libp2p has such a transport, but it offers no choice of `congestion` control and hides the round trip.

mod congestion;
mod connection;
mod listener;

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use libp2p::{
    Multiaddr, PeerId, Transport, TransportError,
    core::transport::{DialOpts, ListenerId, TransportEvent},
    identity::Keypair,
    tls,
};
use quinn::{
    ClientConfig, Endpoint, EndpointConfig, ServerConfig, TokioRuntime, TransportConfig, VarInt,
    crypto::rustls::{QuicClientConfig, QuicServerConfig},
};
use socket2::{Domain, Socket, Type};

pub(crate) use self::connection::Connection;
use self::listener::Listener;
use crate::address;

/// It runs from the first unanswered keep-alive, so a dead peer is noticed within the sum of the two. quinn
/// stretches it to three probe timeouts on a slow link. It also ends a dial that gets no answer at all.
const IDLE_TIMEOUT_MS: u32 = 4000;
const KEEP_ALIVE: Duration = Duration::from_millis(1500);
/// Under half the 10 MB that quinn buffers for a whole connection, so that two full lanes leave room
/// for control.
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 15_000_000;
/// The lanes, Kademlia's requests, and a stream for each circuit.
const STREAMS_MAX: u32 = 256;
/// TLS wants a name, though only the key is checked.
const SERVER_NAME: &str = "netx";

type Handshake = BoxFuture<'static, io::Result<(PeerId, Connection)>>;

/// It listens on one socket, and dials from that wherever it can.
pub(crate) struct Quic {
    client: ClientConfig,
    server: ServerConfig,
    listener: Option<Listener>,
    /// For IPv4 and IPv6 addresses that the listener's socket cannot reach.
    dialers: [Option<Endpoint>; 2],
    /// Whoever polled before there was a listener.
    waker: Option<Waker>,
}

impl Quic {
    pub(crate) fn new(key: &Keypair) -> Self {
        let mut transport = TransportConfig::default();
        transport
            .congestion_controller_factory(Arc::new(congestion::Factory))
            .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MS).into()))
            .keep_alive_interval(Some(KEEP_ALIVE))
            .stream_receive_window(STREAM_WINDOW_BYTES.into())
            .receive_window(CONNECTION_WINDOW_BYTES.into())
            .max_concurrent_bidi_streams(STREAMS_MAX.into())
            // Nothing would read these.
            .max_concurrent_uni_streams(0u32.into())
            .datagram_receive_buffer_size(None)
            .allow_spin(false);
        let transport = Arc::new(transport);

        let signs = "an ed25519 key can sign a certificate";
        let suits = "libp2p's TLS has QUIC's initial cipher suite";
        let client = QuicClientConfig::try_from(tls::make_client_config(key, None).expect(signs));
        let mut client = ClientConfig::new(Arc::new(client.expect(suits)));
        client.transport_config(transport.clone());
        let server = QuicServerConfig::try_from(tls::make_server_config(key).expect(signs));
        let mut server = ServerConfig::with_crypto(Arc::new(server.expect(suits)));
        // A peer's address is noted once, when it is admitted.
        server.transport_config(transport).migration(false);
        Self { client, server, listener: None, dialers: [None, None], waker: None }
    }

    fn endpoint_for(&mut self, remote: SocketAddr) -> io::Result<Endpoint> {
        if let Some(listener) = self.listener.as_ref().filter(|listener| listener.reaches(remote)) {
            return Ok(listener.endpoint.clone());
        }
        let (dialer, any) = match remote {
            SocketAddr::V4(_) => (&mut self.dialers[0], SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0))),
            SocketAddr::V6(_) => (&mut self.dialers[1], SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0))),
        };
        match dialer {
            Some(endpoint) => Ok(endpoint.clone()),
            None => Ok(dialer.insert(bind(any, None)?).clone()),
        }
    }
}

fn bind(address: SocketAddr, server: Option<ServerConfig>) -> io::Result<Endpoint> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    if address.is_ipv6() {
        // Or IPv4 peers would appear under mapped addresses, on some systems.
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    Endpoint::new(EndpointConfig::default(), server, socket.into(), Arc::new(TokioRuntime))
}

fn direct(multiaddr: Multiaddr) -> Result<SocketAddr, TransportError<io::Error>> {
    let address = address::socket_address(&multiaddr).filter(|_| !address::is_relayed(&multiaddr));
    address.ok_or(TransportError::MultiaddrNotSupported(multiaddr))
}

impl Transport for Quic {
    type Output = (PeerId, Connection);
    type Error = io::Error;
    type ListenerUpgrade = Handshake;
    type Dial = Handshake;

    fn listen_on(&mut self, id: ListenerId, address: Multiaddr) -> Result<(), TransportError<io::Error>> {
        let endpoint = bind(direct(address)?, Some(self.server.clone()));
        let listener = endpoint.and_then(|endpoint| Listener::new(id, endpoint));
        self.listener = Some(listener.map_err(TransportError::Other)?);
        self.waker.take().into_iter().for_each(Waker::wake);
        Ok(())
    }

    fn remove_listener(&mut self, id: ListenerId) -> bool {
        self.listener.as_ref().filter(|listener| listener.id == id).map(Listener::close).is_some()
    }

    fn dial(&mut self, address: Multiaddr, _: DialOpts) -> Result<Handshake, TransportError<io::Error>> {
        let remote = direct(address)?;
        let endpoint = self.endpoint_for(remote).map_err(TransportError::Other)?;
        let client = self.client.clone();
        // The swarm polls only a few of a peer's addresses at once, and the rest must send nothing until then.
        let handshake = async move {
            let connecting = endpoint.connect_with(client, remote, SERVER_NAME).map_err(io::Error::other)?;
            Connection::establish(connecting).await
        };
        Ok(handshake.boxed())
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<TransportEvent<Handshake, io::Error>> {
        let Some(listener) = &mut self.listener else {
            self.waker = Some(cx.waker().clone());
            return Poll::Pending;
        };
        let event = listener.poll(cx);
        self.listener.take_if(|_| matches!(event, Poll::Ready(TransportEvent::ListenerClosed { .. })));
        event
    }
}
