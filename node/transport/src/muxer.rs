//! A QUIC connection that counts its bytes, and whose life can be watched and ended from outside the swarm.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::{Context, Poll},
};

use futures::{AsyncRead, AsyncWrite, FutureExt, future::BoxFuture};
use libp2p::core::muxing::{StreamMuxer, StreamMuxerBox, StreamMuxerEvent, StreamMuxerExt, SubstreamBox};
use tokio_util::sync::{CancellationToken, DropGuard};

#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) sent: AtomicU64,
    pub(crate) received: AtomicU64,
}

pub(crate) struct Muxer {
    inner: StreamMuxerBox,
    traffic: Arc<Traffic>,
    established: Option<Box<dyn FnOnce() + Send>>,
    closed: BoxFuture<'static, ()>,
    _close_on_drop: DropGuard,
}

impl Muxer {
    pub(crate) fn new(inner: StreamMuxerBox, traffic: Arc<Traffic>, closed: CancellationToken) -> Self {
        let _close_on_drop = closed.clone().drop_guard();
        Self {
            inner,
            traffic,
            established: None,
            closed: closed.cancelled_owned().fuse().boxed(),
            _close_on_drop,
        }
    }

    /// Calls back when the swarm first polls the connection, which it does only to those that it keeps.
    pub(crate) fn once_established(&mut self, callback: impl FnOnce() + Send + 'static) {
        self.established = Some(Box::new(callback));
    }
}

impl StreamMuxer for Muxer {
    type Substream = Stream;
    type Error = io::Error;

    fn poll_inbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<Stream>> {
        self.inner.poll_inbound_unpin(cx).map_ok(|inner| Stream { inner, traffic: self.traffic.clone() })
    }

    fn poll_outbound(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<Stream>> {
        self.inner.poll_outbound_unpin(cx).map_ok(|inner| Stream { inner, traffic: self.traffic.clone() })
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner.poll_close_unpin(cx)
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<StreamMuxerEvent>> {
        if let Some(established) = self.established.take() {
            established();
        }
        if self.closed.poll_unpin(cx).is_ready() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        self.inner.poll_unpin(cx)
    }
}

pub(crate) struct Stream {
    inner: SubstreamBox,
    traffic: Arc<Traffic>,
}

fn count(counter: &AtomicU64, moved: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
    if let Poll::Ready(Ok(bytes)) = moved {
        counter.fetch_add(bytes as u64, Ordering::Relaxed);
    }
    moved
}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let Self { inner, traffic } = self.get_mut();
        count(&traffic.received, Pin::new(inner).poll_read(cx, buffer))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let Self { inner, traffic } = self.get_mut();
        count(&traffic.sent, Pin::new(inner).poll_write(cx, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_close(cx)
    }
}
