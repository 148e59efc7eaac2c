//! Ids and addresses, as netx writes them and as libp2p does.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use futures::future::join_all;
use libp2p::{Multiaddr, PeerId, core::ConnectedPoint, multiaddr::Protocol};
use netx_schemas::NodeId;

/// How many addresses of one node are told, kept and dialled.
pub(crate) const ADDRESSES_MAX: usize = 6;
const HOST_BYTES_MAX: usize = 253;
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) fn peer_id(id: NodeId) -> PeerId {
    PeerId::from_bytes(&id.routing_key()).expect("any 32 bytes fit an identity multihash")
}

/// None unless the peer's key is ed25519.
pub(crate) fn node_id(peer: PeerId) -> Option<NodeId> {
    let bytes = peer.to_bytes();
    Some(NodeId(*bytes.last_chunk()?)).filter(|id| id.routing_key() == bytes)
}

pub(crate) fn multiaddr(address: SocketAddr) -> Multiaddr {
    Multiaddr::from(address.ip()).with(Protocol::Udp(address.port())).with(Protocol::QuicV1)
}

/// The way through a relay.
pub(crate) fn circuit(relay: NodeId, address: SocketAddr) -> Multiaddr {
    multiaddr(address).with(Protocol::P2p(peer_id(relay))).with(Protocol::P2pCircuit)
}

pub(crate) fn is_relayed(address: &Multiaddr) -> bool {
    address.iter().any(|part| part == Protocol::P2pCircuit)
}

/// Where a connection's packets go, and the relay if that is one.
pub(crate) fn far_end(point: &ConnectedPoint) -> Option<(SocketAddr, Option<NodeId>)> {
    let way = match point {
        ConnectedPoint::Listener { local_addr, .. } if point.is_relayed() => local_addr,
        _ => point.get_remote_address(),
    };
    let relay = match way.iter().nth(3) {
        _ if !point.is_relayed() => None,
        Some(Protocol::P2p(relay)) => Some(node_id(relay)?),
        _ => return None,
    };
    Some((socket_address(way)?, relay))
}

pub(crate) fn socket_address(address: &Multiaddr) -> Option<SocketAddr> {
    let mut parts = address.iter();
    match (parts.next()?, parts.next()?) {
        (Protocol::Ip4(ip), Protocol::Udp(port)) => Some((ip, port).into()),
        (Protocol::Ip6(ip), Protocol::Udp(port)) => Some((ip, port).into()),
        _ => None,
    }
}

/// Whether this is a `HOST:PORT` that could be dialled.
pub(crate) fn is_valid(text: &str) -> bool {
    if let Ok(address) = text.parse::<SocketAddr>() {
        return address.port() != 0 && !address.ip().is_unspecified();
    }
    text.split_once(':').is_some_and(|(host, port)| {
        (1..=HOST_BYTES_MAX).contains(&host.len())
            && host.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c))
            && port.parse::<u16>().is_ok_and(|port| port != 0)
    })
}

pub(crate) fn is_loopback(text: &str) -> bool {
    text.starts_with("localhost:") || text.parse().is_ok_and(|address: SocketAddr| address.ip().is_loopback())
}

/// Those of a socket's addresses that reach furthest.
pub(crate) fn worth_telling(listening: &[SocketAddr]) -> Vec<String> {
    let is_local = |address: &SocketAddr| match address.ip() {
        IpAddr::V4(ip) => ip.is_loopback(),
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unicast_link_local(),
    };
    let all_local = listening.iter().all(is_local);
    let best = listening.iter().filter(|address| all_local || !is_local(address));
    best.take(ADDRESSES_MAX).map(SocketAddr::to_string).collect()
}

/// Where to dial a peer next time: where it says, and where it was seen.
pub(crate) fn worth_keeping(told: &[String], seen: SocketAddr) -> Vec<String> {
    // The loopback of another machine is not ours.
    let usable = |text: &&String| is_valid(text) && (seen.ip().is_loopback() || !is_loopback(text));
    let mut addresses: Vec<_> = told.iter().filter(usable).take(ADDRESSES_MAX - 1).cloned().collect();
    if !addresses.contains(&seen.to_string()) {
        addresses.push(seen.to_string());
    }
    addresses
}

/// Looks up host names, and leaves out those that are not found in time.
pub(crate) async fn resolve(addresses: &[String]) -> Vec<SocketAddr> {
    let lookups =
        addresses.iter().map(|text| tokio::time::timeout(RESOLVE_TIMEOUT, tokio::net::lookup_host(text)));
    join_all(lookups).await.into_iter().flatten().flatten().flatten().take(ADDRESSES_MAX).collect()
}

#[cfg(test)]
mod tests {
    use libp2p::{identity::Keypair, kad::KBucketKey};
    use netx_schemas::{Identity, Point};

    use super::*;

    #[test]
    fn ids_and_distances_agree_with_libp2p() {
        let target = b"a shard's key".to_vec();
        for n in 0..50 {
            let id = Identity::from_secret([n; 32]).id();
            let peer = Keypair::ed25519_from_bytes([n; 32]).unwrap().public().to_peer_id();
            assert_eq!((peer_id(id), node_id(peer)), (peer, Some(id)));
            let (high, low) = id.point().distance(Point::of(&target));
            let theirs = KBucketKey::from(peer).distance(&KBucketKey::new(target.clone()));
            assert_eq!([high.to_be_bytes(), low.to_be_bytes()].concat(), theirs.0.to_big_endian());
        }
        assert_eq!(node_id(PeerId::random()), None);
    }

    #[test]
    fn only_addresses_that_could_work_are_kept() {
        let told =
            ["a.example:1", "127.0.0.1:2", "0.0.0.0:3", "a b:4", "a.example", "::1:5", "[2001:db8::1]:6"];
        let kept = worth_keeping(&told.map(String::from), "192.0.2.1:7".parse().unwrap());
        assert_eq!(kept, ["a.example:1", "[2001:db8::1]:6", "192.0.2.1:7"]);
    }
}
