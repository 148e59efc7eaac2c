//! The socket that a node listens on: who dials it, and which addresses lead to it.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    task::{Context, Poll, ready},
};

use futures::{FutureExt, StreamExt, stream, stream::BoxStream};
use if_watch::{IfEvent, tokio::IfWatcher};
use libp2p::core::transport::{ListenerId, TransportEvent};
use quinn::{Endpoint, Incoming};

use super::{Connection, Handshake};
use crate::address;

pub(super) struct Listener {
    pub(super) id: ListenerId,
    pub(super) endpoint: Endpoint,
    bound: SocketAddr,
    /// The machine's addresses as they come and go, or just the one that the socket is bound to.
    interfaces: BoxStream<'static, io::Result<IfEvent>>,
    incoming: BoxStream<'static, Incoming>,
}

impl Listener {
    pub(super) fn new(id: ListenerId, endpoint: Endpoint) -> io::Result<Self> {
        let bound = endpoint.local_addr()?;
        let interfaces = match bound.ip() {
            ip if ip.is_unspecified() => IfWatcher::new()?.fuse().boxed(),
            ip => stream::iter([Ok(IfEvent::Up(ip.into()))]).boxed(),
        };
        let accept = |endpoint: Endpoint| async move { Some((endpoint.accept().await?, endpoint)) };
        let incoming = stream::unfold(endpoint.clone(), accept).boxed();
        Ok(Self { id, endpoint, bound, interfaces, incoming })
    }

    /// Whether to dial an address from this socket. One on loopback stays there, and so reaches no other machine.
    pub(super) fn reaches(&self, remote: SocketAddr) -> bool {
        let own = self.bound.ip();
        own.is_ipv4() == remote.is_ipv4()
            && (own.is_unspecified() || own.is_loopback() || !remote.ip().is_loopback())
    }

    /// Ends its connections too.
    pub(super) fn close(&self) {
        self.endpoint.close(0u32.into(), &[]);
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<TransportEvent<Handshake, io::Error>> {
        let listener_id = self.id;
        let bound = self.bound;
        let is_served = |ip: IpAddr| ip.is_ipv4() == bound.is_ipv4();
        let at = |ip: IpAddr| address::multiaddr((ip, bound.port()).into());
        while let Poll::Ready(Some(change)) = self.interfaces.poll_next_unpin(cx) {
            return Poll::Ready(match change {
                Ok(IfEvent::Up(net)) if is_served(net.addr()) => {
                    TransportEvent::NewAddress { listener_id, listen_addr: at(net.addr()) }
                }
                Ok(IfEvent::Down(net)) if is_served(net.addr()) => {
                    TransportEvent::AddressExpired { listener_id, listen_addr: at(net.addr()) }
                }
                Ok(_) => continue,
                Err(error) => TransportEvent::ListenerError { listener_id, error },
            });
        }
        Poll::Ready(match ready!(self.incoming.poll_next_unpin(cx)) {
            Some(incoming) => TransportEvent::Incoming {
                listener_id,
                local_addr: address::multiaddr(bound),
                send_back_addr: address::multiaddr(incoming.remote_address()),
                // If the swarm has no room it drops this, which refuses the peer before any work on keys.
                upgrade: async move { Connection::establish(incoming.accept()?).await }.boxed(),
            },
            None => TransportEvent::ListenerClosed { listener_id, reason: Ok(()) },
        })
    }
}
