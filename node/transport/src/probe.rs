//! Telling a node that is not running from one that is cut off, by ICMP's "port unreachable".

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use futures::future::join_all;
use netx_schemas::NodeId;
use tokio::{io::Interest, net::UdpSocket, time::timeout};

use crate::{State, address};

/// Systems limit their ICMP, and it can be lost.
const TRIES: usize = 3;
const PATIENCE: Duration = Duration::from_millis(150);

/// Every address must refuse. A private one may lead to some other machine from here.
pub(crate) async fn is_port_closed(state: &State, peer: NodeId) -> bool {
    let addresses = address::resolve(&state.address_book.addresses(peer)).await;
    let patience = PATIENCE.max(state.peers.median_round_trip());
    let outcomes = join_all(addresses.into_iter().map(|address| is_refused(address, patience))).await;
    !outcomes.is_empty() && outcomes.into_iter().all(|outcome| outcome.unwrap_or(false))
}

async fn is_refused(address: SocketAddr, patience: Duration) -> io::Result<bool> {
    let own = match address.ip() {
        ip if ip.is_loopback() => ip,
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((own, 0)).await?;
    socket.connect(address).await?;
    for _ in 0..TRIES {
        // QUIC drops a datagram this short without a word.
        let probe = async {
            socket.send(&[0]).await?;
            socket.ready(Interest::READABLE | Interest::ERROR).await?;
            socket.take_error()?.map_or_else(|| socket.try_recv(&mut [0]), Err)
        };
        if let Ok(outcome) = timeout(patience, probe).await {
            // Windows calls it a reset.
            let refusals = [io::ErrorKind::ConnectionRefused, io::ErrorKind::ConnectionReset];
            return Ok(outcome.is_err_and(|error| refusals.contains(&error.kind())));
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_port_refuses_only_once_nothing_listens_on_it() {
        let silent = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = silent.local_addr().unwrap();
        assert!(!is_refused(address, Duration::from_millis(20)).await.unwrap());
        drop(silent);
        assert!(is_refused(address, Duration::from_secs(10)).await.unwrap());
    }
}
