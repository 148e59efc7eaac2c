//! Requests and replies with one peer, many at a time, on one stream for each lane.
//!
//! Both kinds share a stream, so a reader that paused while its handlers were busy would also hold up the
//! replies that those handlers may be waiting for. Readers therefore never pause. Instead the asker keeps
//! within a [`Window`], and a peer that does not is cut off.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    io,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::{Buf, BufMut, Bytes};
use futures::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, FutureExt,
    future::BoxFuture,
    io::{BufReader, BufWriter},
};
use netx_rendezvous::{Handler, Lane, Unreachable};
use netx_schemas::NodeId;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    task::coop,
};

use crate::{
    State,
    budget::{Budget, Permit, WINDOW_REQUESTS_MAX},
    muxer::Stream,
};

pub(crate) const LANES: usize = 3;

/// The bytes of the unanswered requests together, in largest messages.
const WINDOW_MESSAGES_MAX: u64 = 2;
/// Requests that wait for the window or for a connection. Any more fail at once.
const UNSENT_MAX: usize = 16_384;
const BUFFER_BYTES: usize = 16 << 10;

/// A frame is its kind, the request's number, the length of the payload, and the payload.
const HEADER_BYTES: usize = 1 + 8 + 4;
pub(crate) const REQUEST: u8 = 0;
pub(crate) const REPLY: u8 = 1;
/// In place of a reply that could not be made or sent.
pub(crate) const NO_REPLY: u8 = 2;
/// A request about the membership log, which the network answers itself.
pub(crate) const MEMBERSHIP_REQUEST: u8 = 3;
/// The least time between the answers to one peer's, each of which holds the membership log.
const MEMBERSHIP_PAUSE: Duration = Duration::from_millis(2);

struct Frame {
    kind: u8,
    number: u64,
    payload: Bytes,
    /// A reply's part of the budget, until it is written.
    permit: Option<Permit>,
}

impl Frame {
    fn no_reply(number: u64) -> Self {
        Self { kind: NO_REPLY, number, payload: Bytes::new(), permit: None }
    }
}

/// The requests that one end has been sent and has not answered.
#[derive(Default)]
struct Window {
    requests: usize,
    bytes: u64,
}

impl Window {
    fn try_enter(&mut self, bytes: usize, message_bytes_max: u32) -> bool {
        let fits = self.requests < WINDOW_REQUESTS_MAX
            && self.bytes + bytes as u64 <= WINDOW_MESSAGES_MAX * u64::from(message_bytes_max);
        if fits {
            self.requests += 1;
            self.bytes += bytes as u64;
        }
        fits
    }

    fn leave(&mut self, bytes: usize) {
        self.requests -= 1;
        self.bytes -= bytes as u64;
    }
}

#[derive(Default)]
struct Queues {
    next_number: u64,
    unsent: BTreeMap<u64, (u8, Bytes, oneshot::Sender<Bytes>)>,
    /// With their sizes. One that was given up stays until its reply, since it still fills the window.
    sent: HashMap<u64, (usize, oneshot::Sender<Bytes>)>,
    /// With the sizes of their requests.
    replies: VecDeque<(usize, Frame)>,
    asked: Window,
    answering: Window,
    /// When a reply last came or went.
    used: Option<Instant>,
}

impl Queues {
    fn next_reply(&mut self) -> Option<Frame> {
        let (request_bytes, frame) = self.replies.pop_front()?;
        self.answering.leave(request_bytes);
        self.used = Some(Instant::now());
        Some(frame)
    }

    fn next_request(&mut self, peer: &Remote) -> Option<Frame> {
        loop {
            let first = self.unsent.first_entry()?;
            let bytes = first.get().1.len();
            if !peer.takes(bytes) {
                first.remove();
                continue;
            }
            if !self.asked.try_enter(bytes, peer.message_bytes_max) {
                return None;
            }
            let (number, (kind, payload, reply)) = first.remove_entry();
            self.sent.insert(number, (bytes, reply));
            return Some(Frame { kind, number, payload, permit: None });
        }
    }
}

/// Who answers a peer's requests.
#[derive(Clone)]
pub(crate) struct Handlers {
    pub(crate) protocol: Arc<dyn Handler>,
    /// It gives None for a request that is malformed.
    pub(crate) membership: fn(Arc<State>, NodeId, Bytes) -> BoxFuture<'static, Option<Bytes>>,
}

/// The far end of a lane.
#[derive(Clone)]
pub(crate) struct Remote {
    pub(crate) id: NodeId,
    pub(crate) message_bytes_max: u32,
    pub(crate) budget: Arc<Budget>,
}

impl Remote {
    fn takes(&self, bytes: usize) -> bool {
        let Self { id, message_bytes_max, .. } = *self;
        let fits = bytes <= message_bytes_max as usize;
        if !fits {
            tracing::warn!("a message of {bytes} bytes is past {id:.8}'s limit of {message_bytes_max}");
        }
        fits
    }
}

/// One lane of a link.
pub(crate) struct Channel {
    /// None once it has closed.
    queues: Mutex<Option<Queues>>,
    writable: Notify,
}

/// Takes requests from before there is a connection until that connection ends.
#[derive(Clone)]
pub(crate) struct Link(pub(crate) [Arc<Channel>; LANES]);

impl Link {
    pub(crate) fn new() -> Self {
        let channel = || Channel { queues: Mutex::new(Some(Queues::default())), writable: Notify::new() };
        Self(std::array::from_fn(|_| channel().into()))
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0[0], &other.0[0])
    }

    /// Queues a request now. Dropping the future withdraws it, unless it has been sent.
    pub(crate) fn request(
        &self,
        lane: Lane,
        message: Bytes,
    ) -> impl Future<Output = Result<Bytes, Unreachable>> + use<> {
        self.queue(lane, REQUEST, message)
    }

    /// The same for a request about the membership log.
    pub(crate) fn request_membership(
        &self,
        message: Bytes,
    ) -> impl Future<Output = Result<Bytes, Unreachable>> + use<> {
        self.queue(Lane::Control, MEMBERSHIP_REQUEST, message)
    }

    fn queue(
        &self,
        lane: Lane,
        kind: u8,
        message: Bytes,
    ) -> impl Future<Output = Result<Bytes, Unreachable>> + use<> {
        let channel = self.0[lane as usize].clone();
        let (sender, reply) = oneshot::channel();
        let queued = channel.update(|queues| {
            queues.next_number += 1;
            if queues.unsent.len() < UNSENT_MAX {
                queues.unsent.insert(queues.next_number, (kind, message, sender));
            }
            queues.next_number
        });
        let withdrawal = queued.map(|number| Withdrawal { channel, number });
        async move {
            let _withdrawal = withdrawal;
            reply.await.map_err(|_| Unreachable)
        }
    }

    /// Since when no request has been open either way, on a connection that began at `since`.
    pub(crate) fn idle_since(&self, since: Instant) -> Option<Instant> {
        self.0.iter().try_fold(since, |latest, channel| {
            channel.with(|Queues { unsent, asked, answering, used, .. }| {
                (unsent.len() + asked.requests + answering.requests == 0)
                    .then(|| used.map_or(latest, |it| it.max(latest)))
            })?
        })
    }

    /// Fails every request, now and from now on.
    pub(crate) fn close(&self) {
        for channel in &self.0 {
            channel.queues.lock().take();
        }
    }
}

struct Withdrawal {
    channel: Arc<Channel>,
    number: u64,
}

impl Drop for Withdrawal {
    fn drop(&mut self) {
        if self.channel.with(|queues| queues.unsent.remove(&self.number)).flatten().is_some() {
            self.channel.writable.notify_one();
        }
    }
}

impl Channel {
    fn with<T>(&self, action: impl FnOnce(&mut Queues) -> T) -> Option<T> {
        self.queues.lock().as_mut().map(action)
    }

    /// Makes a change that may give the writer something to do.
    fn update<T>(&self, action: impl FnOnce(&mut Queues) -> T) -> Option<T> {
        let outcome = self.with(action);
        self.writable.notify_one();
        outcome
    }

    /// Moves frames both ways until the stream fails.
    pub(crate) async fn run(
        self: &Arc<Self>,
        stream: Stream,
        peer: &Remote,
        state: &Arc<State>,
        handlers: &Handlers,
    ) -> io::Result<()> {
        let (reader, writer) = stream.split();
        tokio::select! {
            biased;
            ended = self.read(BufReader::with_capacity(BUFFER_BYTES, reader), peer, state, handlers) => ended,
            ended = self.write(BufWriter::with_capacity(BUFFER_BYTES, writer), peer) => ended,
        }
    }

    async fn write(&self, mut writer: impl AsyncWrite + Unpin, peer: &Remote) -> io::Result<()> {
        loop {
            // One of each, so that neither kind starves the other.
            let frames =
                self.with(|queues| [queues.next_reply(), queues.next_request(peer)]).unwrap_or_default();
            if frames.iter().all(Option::is_none) {
                writer.flush().await?;
                self.writable.notified().await;
            }
            for Frame { kind, number, payload, permit } in frames.into_iter().flatten() {
                let mut header = [0; HEADER_BYTES];
                let mut fields = &mut header[..];
                fields.put_u8(kind);
                fields.put_u64(number);
                fields.put_u32(payload.len() as u32);
                writer.write_all(&header).await?;
                writer.write_all(&payload).await?;
                drop(permit);
            }
        }
    }

    async fn read(
        self: &Arc<Self>,
        mut reader: impl AsyncRead + Unpin,
        peer: &Remote,
        state: &Arc<State>,
        handlers: &Handlers,
    ) -> io::Result<()> {
        let breach = |what| Err(io::Error::new(io::ErrorKind::InvalidData, what));
        loop {
            coop::consume_budget().await;
            let mut header = [0; HEADER_BYTES];
            reader.read_exact(&mut header).await?;
            let mut fields = &header[..];
            let kind = fields.get_u8();
            let number = fields.get_u64();
            let bytes = fields.get_u32();
            if kind > MEMBERSHIP_REQUEST || bytes > state.message_bytes_max {
                return breach("a frame is too long or of an unknown kind");
            }
            let is_reply = matches!(kind, REPLY | NO_REPLY);
            let is_due = self.with(|queues| match is_reply {
                true => queues.sent.contains_key(&number),
                false => queues.answering.try_enter(bytes as usize, state.message_bytes_max),
            });
            match is_due {
                Some(true) => {}
                Some(false) if is_reply => return breach("a reply answers no request"),
                Some(false) => return breach("too many requests are unanswered"),
                None => return Ok(()),
            }
            let mut payload = vec![0; bytes as usize];
            reader.read_exact(&mut payload).await?;
            if is_reply {
                self.settle(number, (kind == REPLY).then(|| payload.into()));
            } else {
                self.answer(
                    Frame { kind, number, payload: payload.into(), permit: None },
                    peer,
                    state,
                    handlers,
                );
            }
        }
    }

    fn settle(&self, number: u64, reply: Option<Bytes>) {
        let asker = self.update(|queues| {
            let (bytes, asker) = queues.sent.remove(&number)?;
            queues.asked.leave(bytes);
            queues.used = Some(Instant::now());
            Some(asker)
        });
        if let Some((asker, reply)) = asker.flatten().zip(reply) {
            asker.send(reply).ok();
        }
    }

    fn answer(self: &Arc<Self>, request: Frame, peer: &Remote, state: &Arc<State>, handlers: &Handlers) {
        let Frame { kind, number, payload, .. } = request;
        let channel = self.clone();
        let request_bytes = payload.len();
        let Some(handling) = peer.budget.request(request_bytes) else {
            self.update(|queues| queues.replies.push_back((request_bytes, Frame::no_reply(number))));
            return;
        };
        let reply = if kind == REQUEST {
            handlers.protocol.handle(peer.id, payload).map(Some).left_future()
        } else {
            let state = state.clone();
            let peer = peer.clone();
            let answer = handlers.membership;
            let answering = async move {
                let _turn = peer.budget.membership_turn.lock().await;
                tokio::time::sleep(MEMBERSHIP_PAUSE).await;
                answer(state, peer.id, payload).await
            };
            answering.boxed().right_future()
        };
        let peer = peer.clone();
        let mut answering = AssertUnwindSafe(reply).catch_unwind().map(move |reply| {
            drop(handling);
            let payload = reply.ok().flatten().filter(|payload| peer.takes(payload.len()));
            let frame = payload.and_then(|payload| {
                let permit = Some(peer.budget.reply(payload.len())?);
                Some(Frame { kind: REPLY, number, payload, permit })
            });
            let frame = frame.unwrap_or_else(|| Frame::no_reply(number));
            channel.update(|queues| queues.replies.push_back((request_bytes, frame)));
        });
        // The first poll is made here, so that handlers start in order and quick ones cost no task. One
        // that has started runs to its end even if the connection does not.
        if coop::unconstrained(&mut answering).now_or_never().is_none() {
            state.spawn(answering);
        }
    }
}
