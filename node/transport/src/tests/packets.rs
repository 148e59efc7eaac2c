use std::{future::poll_fn, pin::Pin};

use futures::{AsyncReadExt, AsyncWriteExt};
use libp2p::{
    Transport as _,
    core::{
        Endpoint,
        muxing::StreamMuxerExt,
        transport::{DialOpts, ListenerId, PortUse},
    },
    identity::Keypair,
};

use super::*;
use crate::{address, quic::Quic, round_trip::RoundTrip};

/// What QUIC assumes of a path that it has not probed.
const MTU_MIN: u16 = 1200;

#[tokio::test]
async fn packets_grow_to_the_paths_mtu_and_leave_in_batches() {
    let keys = [1, 2].map(|n| Keypair::ed25519_from_bytes([n; 32]).unwrap());
    let [mut dialler, mut listener] = keys.each_ref().map(Quic::new);
    for quic in [&mut dialler, &mut listener] {
        quic.listen_on(ListenerId::next(), address::multiaddr(FREE_PORT)).unwrap();
    }
    let mut next_event = async || poll_fn(|cx| Pin::new(&mut listener).poll(cx)).await;
    let address = next_event().await.into_new_address().unwrap();
    let dial = dialler.dial(address, DialOpts { role: Endpoint::Dialer, port_use: PortUse::Reuse }).unwrap();
    let accept = async { next_event().await.into_incoming().unwrap().0.await };
    let ((far, mut sender), (near, mut receiver)) =
        soon(futures::future::try_join(dial, accept)).await.unwrap();
    assert_eq!([near, far], keys.map(|key| key.public().to_peer_id()));

    let sent = vec![7; 4 << 20];
    let mut received = Vec::new();
    let send = async {
        let mut stream = poll_fn(|cx| sender.poll_outbound_unpin(cx)).await?;
        stream.write_all(&sent).await?;
        stream.close().await?;
        stream.close().await
    };
    let receive =
        async { poll_fn(|cx| receiver.poll_inbound_unpin(cx)).await?.read_to_end(&mut received).await };
    soon(futures::future::try_join(send, receive)).await.unwrap();
    assert!(received == sent);

    let RoundTrip::Direct(quic) = sender.round_trip() else { panic!("there is no relay") };
    let quinn::ConnectionStats { path, udp_tx, .. } = quic.stats();
    assert!(path.current_mtu > MTU_MIN, "{path:?}");
    // Only Linux is sure to have segmentation offload.
    assert!(!cfg!(target_os = "linux") || udp_tx.ios < udp_tx.datagrams / 2, "{udp_tx:?}");
}
