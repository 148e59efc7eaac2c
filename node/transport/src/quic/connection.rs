//! A QUIC connection and its streams, in the shapes that libp2p's swarm takes.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{
    AsyncRead, AsyncWrite, FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use libp2p::{
    PeerId,
    core::muxing::{StreamMuxer, StreamMuxerEvent},
    tls,
};
use quinn::{Connecting, ConnectionError, RecvStream, SendStream, rustls::pki_types::CertificateDer};
use tokio::time::timeout;

use crate::round_trip::RoundTrip;

/// Ends a handshake that is answered and never finished. An honest one takes one round trip, or two after a loss.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

type Streams = BoxStream<'static, Result<(SendStream, RecvStream), ConnectionError>>;

/// Dropping it closes the connection, whatever streams are left.
pub(crate) struct Connection {
    quic: quinn::Connection,
    inbound: Streams,
    outbound: Streams,
    lost: BoxFuture<'static, ConnectionError>,
}

impl Connection {
    /// Finishes the handshake, and tells whose key the other end holds.
    pub(super) async fn establish(connecting: Connecting) -> io::Result<(PeerId, Self)> {
        let quic = match timeout(HANDSHAKE_TIMEOUT, connecting).await {
            Ok(Ok(quic)) => quic,
            Ok(Err(ConnectionError::TimedOut)) => return Err(timed_out("no answer")),
            Ok(Err(error)) => return Err(error.into()),
            Err(_) => return Err(timed_out("the handshake took too long")),
        };
        let peer = peer_of(&quic).ok_or_else(|| io::Error::other("it has no libp2p certificate"))?;
        let inbound = stream::unfold(quic.clone(), async |quic| Some((quic.accept_bi().await, quic))).boxed();
        let outbound = stream::unfold(quic.clone(), async |quic| Some((quic.open_bi().await, quic))).boxed();
        let watched = quic.clone();
        let lost = async move { watched.closed().await }.fuse().boxed();
        Ok((peer, Self { quic, inbound, outbound, lost }))
    }

    pub(crate) fn round_trip(&self) -> RoundTrip {
        RoundTrip::Direct(self.quic.clone())
    }

    fn close(&self) {
        self.quic.close(0u32.into(), &[]);
    }
}

fn timed_out(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, cause)
}

fn peer_of(quic: &quinn::Connection) -> Option<PeerId> {
    let chain = quic.peer_identity()?.downcast::<Vec<CertificateDer<'static>>>().ok()?;
    Some(tls::certificate::parse(chain.first()?).ok()?.peer_id())
}

fn poll_stream(streams: &mut Streams, cx: &mut Context<'_>) -> Poll<io::Result<Stream>> {
    let (send, receive) = ready!(streams.poll_next_unpin(cx)).ok_or(io::ErrorKind::NotConnected)??;
    Poll::Ready(Ok(Stream { send, receive, is_finished: false }))
}

impl StreamMuxer for Connection {
    type Substream = Stream;
    type Error = io::Error;

    fn poll_inbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<Stream>> {
        poll_stream(&mut self.inbound, cx)
    }

    fn poll_outbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<Stream>> {
        poll_stream(&mut self.outbound, cx)
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.close();
        Poll::Ready(Ok(()))
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<StreamMuxerEvent>> {
        self.lost.poll_unpin(cx).map(|error| Err(error.into()))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

pub(crate) struct Stream {
    send: SendStream,
    receive: RecvStream,
    /// libp2p may close a stream twice, which quinn takes for an error.
    is_finished: bool,
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut [u8]) -> Poll<io::Result<usize>> {
        AsyncRead::poll_read(Pin::new(&mut self.receive), cx, into)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        AsyncWrite::poll_write(Pin::new(&mut self.send), cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.is_finished {
            self.send.finish()?;
            self.is_finished = true;
        }
        Poll::Ready(Ok(()))
    }
}
