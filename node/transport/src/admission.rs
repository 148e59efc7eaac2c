//! The first exchange on a connection, in which each end shows that it is a member.
//!
//! The dialler opens a stream for each lane, and begins each with its wire version and the lane's number.
//! On the control lane its [`Hello`] follows. The listener answers with its own version, and then a
//! [`Welcome`] or what is wrong with the proof. A dialler may try several addresses at once, so the listener
//! counts the connection only when a further byte on the bulk lane says that this is the one that was kept.

use std::{
    future::{pending, poll_fn},
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{AsyncReadExt, AsyncWriteExt};
use libp2p::{
    PeerId,
    core::{
        ConnectedPoint,
        muxing::{StreamMuxerBox, StreamMuxerExt},
    },
    multiaddr::Protocol,
};
use netx_schemas::{
    ChainError, Hello, NodeId, decode, encode,
    membership::{Proof, Welcome},
};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use tokio_util::sync::CancellationToken;

use crate::{
    PeerInfo, Refusal, State, address,
    link::LANES,
    muxer::{Muxer, Stream},
    round_trip::RoundTrip,
};

/// The exchange may take this long, and [`ROUND_TRIPS_MAX`] more.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(3);
/// It needs one or two, and more for a long proof or a lost packet.
pub(crate) const ROUND_TRIPS_MAX: u32 = 4;
/// A welcome with two of the longest proofs.
pub(crate) const HELLO_BYTES_MAX: u32 = 512 << 10;

/// A connection to a member.
pub(crate) struct Admitted {
    pub(crate) info: PeerInfo,
    pub(crate) hello: Hello,
    /// One for each lane.
    pub(crate) streams: [Stream; LANES],
    pub(crate) dialled: bool,
    pub(crate) round_trip: Arc<RoundTrip>,
    /// Cancelled when the connection ends, and to end it.
    pub(crate) closed: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Io(#[from] io::Error),
}

type Handshake = Result<(Hello, [Stream; LANES]), Failure>;

/// Hands a connection on to the swarm if a member is at the other end. `adopt` gets it once the swarm has kept it.
pub(crate) async fn admit(
    state: Arc<State>,
    peer: PeerId,
    connection: StreamMuxerBox,
    mut round_trip: RoundTrip,
    point: ConnectedPoint,
    adopt: impl FnOnce(Box<Admitted>) + Send + 'static,
) -> io::Result<(PeerId, StreamMuxerBox)> {
    let dialled = point.is_dialer();
    if dialled && point.get_remote_address().iter().last() != Some(Protocol::P2p(peer)) {
        return Err(io::Error::other("another node has that address now"));
    }
    let known = address::node_id(peer).zip(address::far_end(&point));
    let (id, (address, relay)) = known.ok_or_else(|| io::Error::other("not a netx node"))?;
    let closed = CancellationToken::new();
    // The connection to a relay counts what passes through it.
    let traffic = if relay.is_none() { state.traffic.clone() } else { Arc::default() };
    let muxer = Mutex::new(Muxer::new(connection, traffic, closed.clone()));
    let exchange = async {
        // The streams of a relayed connection move only while it is polled. They fail when it does.
        let drive = async {
            while poll_fn(|cx| muxer.lock().poll_unpin(cx)).await.is_ok() {}
            pending().await
        };
        tokio::select! {
            biased;
            handshake = handshake_outbound(&state, id, &muxer), if dialled => handshake,
            handshake = handshake_inbound(&state, id, &muxer), if !dialled => handshake,
            never = drive => never,
        }
    };
    let began = Instant::now();
    let outcome = tokio::time::timeout(TIMEOUT + round_trip.get() * ROUND_TRIPS_MAX, exchange).await;
    let outcome = outcome.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "admission took too long"))?;
    if let RoundTrip::Relayed(measured) = &mut round_trip {
        *measured = began.elapsed();
    }
    let (hello, streams) = match outcome {
        Ok(admitted) => admitted,
        Err(Failure::Io(error)) => return Err(error),
        Err(Failure::Refused(refusal)) => {
            let last = if dialled {
                state.refusal.lock().replace((id, refusal)).map(|(_, last)| last)
            } else {
                state.last_refused_inbound.lock().replace(refusal)
            };
            // Nodes keep trying, and the log need not repeat it.
            if last != Some(refusal) {
                tracing::warn!("no connection with {id:.8} at {address}: {refusal}");
            }
            return Err(io::Error::other(refusal));
        }
    };
    let Some(note) = state.membership.log.lock().note_of(id).cloned() else {
        return Err(io::Error::other("it was revoked meanwhile"));
    };
    let info = PeerInfo { id, outbound_only: note.outbound_only, address, relay, release: hello.release };
    let admitted =
        Box::new(Admitted { info, hello, streams, dialled, round_trip: round_trip.into(), closed });
    let mut muxer = muxer.into_inner();
    muxer.once_established(move || adopt(admitted));
    Ok((peer, StreamMuxerBox::new(muxer)))
}

/// All are opened before the listener answers, so that none can be mistaken for one of libp2p's.
pub(crate) async fn open_lanes(state: &State, muxer: &Mutex<Muxer>) -> io::Result<[Stream; LANES]> {
    let open = async |lane: u8| {
        let mut stream = poll_fn(|cx| muxer.lock().poll_outbound_unpin(cx)).await?;
        stream.write_all(&[&state.wire_version.to_be_bytes()[..], &[lane]].concat()).await?;
        io::Result::Ok(stream)
    };
    Ok([open(0).await?, open(1).await?, open(2).await?])
}

pub(crate) async fn handshake_outbound(state: &Arc<State>, id: NodeId, muxer: &Mutex<Muxer>) -> Handshake {
    let [mut control, bulk, chunks] = open_lanes(state, muxer).await?;
    let own = state.hello();
    send(&mut control, &own).await?;
    check_version(state, &mut control).await?;
    let reply: Result<Welcome, ChainError> = receive(&mut control).await?;
    let Welcome { hello, chain } = reply.map_err(Refusal::NotAdmitted)?;
    state.authenticate(id, &hello).map_err(Refusal::NotMember)?;
    if let Proof::Newcomer(_) = own.proof {
        let chain = state.enrol(chain).map_err(Refusal::NotMember)?;
        let credentials = state.credentials.clone();
        let saved = tokio::task::spawn_blocking(move || credentials.admitted(chain)).await;
        let saved = saved.map_err(io::Error::other)?;
        saved.inspect_err(|error| tracing::warn!("cannot join: {error}")).map_err(io::Error::other)?;
    }
    Ok((hello, [control, bulk, chunks]))
}

async fn handshake_inbound(state: &Arc<State>, id: NodeId, muxer: &Mutex<Muxer>) -> Handshake {
    let mut lanes = [const { None }; LANES];
    for _ in 0..LANES {
        let mut stream = poll_fn(|cx| muxer.lock().poll_inbound_unpin(cx)).await?;
        match check_version(state, &mut stream).await {
            Err(Failure::Refused(refusal)) => return Err(refuse(state, stream, (), refusal).await),
            checked => checked?,
        }
        let [lane] = read(&mut stream).await?;
        *lanes.get_mut(usize::from(lane)).ok_or_else(|| io::Error::other("no such lane"))? = Some(stream);
    }
    let [Some(mut control), Some(mut bulk), Some(chunks)] = lanes else {
        return Err(io::Error::other("a lane is missing").into());
    };
    let hello: Hello = receive(&mut control).await?;
    match state.authenticate(id, &hello) {
        Ok(chain) => {
            reply(state, &mut control, Ok::<_, ChainError>(Welcome { hello: state.hello(), chain })).await?
        }
        Err(fault) => {
            return Err(refuse(state, control, Err::<Welcome, _>(fault), Refusal::NotMember(fault)).await);
        }
    }
    let [_confirmation] = read(&mut bulk).await?;
    Ok((hello, [control, bulk, chunks]))
}

/// The dialler's last word, once the swarm has kept the connection.
pub(crate) async fn confirm(bulk: &mut Stream) -> io::Result<()> {
    bulk.write_all(&[0]).await
}

async fn refuse(state: &State, mut stream: Stream, why: impl Serialize, refusal: Refusal) -> Failure {
    if reply(state, &mut stream, why).await.is_ok() {
        // Closing would discard the reply, so let the dialler hang up.
        let hung_up = futures::io::copy(stream.take(HELLO_BYTES_MAX.into()), &mut futures::io::sink()).await;
        hung_up.ok();
    }
    refusal.into()
}

async fn check_version(state: &State, stream: &mut Stream) -> Result<(), Failure> {
    let theirs = u32::from_be_bytes(read(stream).await?);
    let ours = state.wire_version;
    if theirs == ours { Ok(()) } else { Err(Refusal::Version { theirs, ours }.into()) }
}

async fn reply(state: &State, stream: &mut Stream, value: impl Serialize) -> io::Result<()> {
    stream.write_all(&state.wire_version.to_be_bytes()).await?;
    send(stream, value).await
}

pub(crate) async fn send(stream: &mut Stream, value: impl Serialize) -> io::Result<()> {
    let body = encode(&value);
    stream.write_all(&[&(body.len() as u32).to_be_bytes()[..], &body].concat()).await
}

async fn receive<T: DeserializeOwned>(stream: &mut Stream) -> io::Result<T> {
    let bytes = u32::from_be_bytes(read(stream).await?);
    if bytes > HELLO_BYTES_MAX {
        return Err(io::Error::other("the greeting is too long"));
    }
    // It grows with what comes, not with what a stranger promises.
    let mut body = Vec::new();
    stream.take(bytes.into()).read_to_end(&mut body).await?;
    decode(&body).map_err(io::Error::other)
}

async fn read<const N: usize>(stream: &mut Stream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}
