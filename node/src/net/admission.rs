//! The first exchange on a connection, in which each end shows that it is a member.
//!
//! On the first stream the dialler sends its wire version and its [`Hello`]. The listener answers with its
//! own version, and then its `Hello` or what is wrong with the chain. That stream becomes the control lane.
//! A dialler may try several addresses at once, so the listener counts the connection only when a byte on
//! each further stream, one for each other lane, says that this is the one that was kept.

use std::{future::poll_fn, io, sync::Arc, time::Duration};

use futures::{AsyncReadExt, AsyncWriteExt};
use libp2p::{
    PeerId,
    core::{
        ConnectedPoint,
        muxing::{StreamMuxerBox, StreamMuxerExt},
    },
    multiaddr::Protocol,
};
use netx_schemas::{ChainError, Hello, NodeId, decode, encode};
use serde::{Serialize, de::DeserializeOwned};
use tokio_util::sync::CancellationToken;

use super::{
    PeerInfo, Refusal, Shared, address,
    link::LANES,
    muxer::{Muxer, Stream},
    settings::is_label,
    swarm::Command,
};

pub(super) const TIMEOUT: Duration = Duration::from_secs(3);
/// Twice what the longest chain takes.
const HELLO_BYTES_MAX: u32 = 72 << 10;

/// A connection to a member.
pub(super) struct Admitted {
    pub(super) info: PeerInfo,
    pub(super) hello: Hello,
    /// One for each lane.
    pub(super) streams: [Stream; LANES],
    pub(super) dialled: bool,
    /// Cancelled when the connection ends, and to end it.
    pub(super) closed: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Hands a connection on to the swarm if a member is at the other end.
pub(super) async fn admit(
    shared: Arc<Shared>,
    peer: PeerId,
    connection: StreamMuxerBox,
    point: ConnectedPoint,
) -> io::Result<(PeerId, StreamMuxerBox)> {
    let (remote, dialled) = (point.get_remote_address(), point.is_dialer());
    if dialled && remote.iter().last() != Some(Protocol::P2p(peer)) {
        return Err(io::Error::other("another node has that address now"));
    }
    let known = address::node_id(peer).zip(address::socket_address(remote));
    let (id, address) = known.ok_or_else(|| io::Error::other("not a netx node"))?;
    let closed = CancellationToken::new();
    let mut muxer = Muxer::new(connection, shared.traffic.clone(), closed.clone());
    let exchange = async {
        if dialled { knock(&shared, id, &mut muxer).await } else { answer(&shared, id, &mut muxer).await }
    };
    let (hello, streams) = match tokio::time::timeout(TIMEOUT, exchange).await? {
        Ok(admitted) => admitted,
        Err(Failure::Io(error)) => return Err(error),
        Err(Failure::Refused(refusal)) => {
            let last = if dialled {
                shared.refusal.lock().replace((id, refusal)).map(|(_, last)| last)
            } else {
                shared.turned_away.lock().replace(refusal)
            };
            // Nodes keep trying, and the log need not repeat it.
            if last != Some(refusal) {
                tracing::warn!("no connection with {id:.8} at {address}: {refusal}");
            }
            return Err(io::Error::other(refusal));
        }
    };
    let info = PeerInfo { id, label: hello.label.clone().filter(|label| is_label(label)), address };
    let admitted = Box::new(Admitted { info, hello, streams, dialled, closed });
    muxer.once_established(move || drop(shared.commands.send(Command::Adopt(admitted))));
    Ok((peer, StreamMuxerBox::new(muxer)))
}

async fn knock(shared: &Shared, id: NodeId, muxer: &mut Muxer) -> Result<(Hello, [Stream; LANES]), Failure> {
    let mut control = poll_fn(|cx| muxer.poll_outbound_unpin(cx)).await?;
    send(shared, &mut control, own_hello(shared)).await?;
    let reply: Result<Hello, ChainError> = receive(shared, &mut control).await?;
    let hello = reply.map_err(Refusal::NotAdmitted)?;
    verify(shared, id, &hello).map_err(Refusal::Stranger)?;
    let bulk = poll_fn(|cx| muxer.poll_outbound_unpin(cx)).await?;
    let chunks = poll_fn(|cx| muxer.poll_outbound_unpin(cx)).await?;
    Ok((hello, [control, bulk, chunks]))
}

async fn answer(shared: &Shared, id: NodeId, muxer: &mut Muxer) -> Result<(Hello, [Stream; LANES]), Failure> {
    let mut control = poll_fn(|cx| muxer.poll_inbound_unpin(cx)).await?;
    let hello = match receive(shared, &mut control).await {
        Err(refusal @ Failure::Refused(_)) => return Err(turn_away(shared, control, (), refusal).await),
        hello => hello?,
    };
    if let Err(fault) = verify(shared, id, &hello) {
        return Err(turn_away(shared, control, Err::<Hello, _>(fault), Refusal::Stranger(fault).into()).await);
    }
    send(shared, &mut control, Ok::<_, ChainError>(own_hello(shared))).await?;
    Ok((hello, [control, confirmed(muxer).await?, confirmed(muxer).await?]))
}

async fn confirmed(muxer: &mut Muxer) -> io::Result<Stream> {
    let mut stream = poll_fn(|cx| muxer.poll_inbound_unpin(cx)).await?;
    stream.read_exact(&mut [0]).await?;
    Ok(stream)
}

/// The dialler's last word, once the swarm has kept the connection.
pub(super) async fn confirm(stream: &mut Stream) -> io::Result<()> {
    stream.write_all(&[0]).await
}

async fn turn_away(shared: &Shared, mut stream: Stream, reply: impl Serialize, failure: Failure) -> Failure {
    if send(shared, &mut stream, reply).await.is_ok() {
        // Closing would discard the reply, so let the dialler hang up.
        let hung_up = futures::io::copy(stream.take(HELLO_BYTES_MAX.into()), &mut futures::io::sink()).await;
        hung_up.ok();
    }
    failure
}

fn own_hello(shared: &Shared) -> Hello {
    Hello {
        chain: shared.credentials.chain().clone(),
        label: shared.label.clone(),
        addresses: shared.addresses(),
        boot: shared.boot,
        message_bytes_max: shared.message_bytes_max,
    }
}

fn verify(shared: &Shared, id: NodeId, hello: &Hello) -> Result<(), ChainError> {
    hello.chain.verify(shared.credentials.chain().overlay(), id, &shared.verifier)
}

async fn send(shared: &Shared, stream: &mut Stream, value: impl Serialize) -> io::Result<()> {
    let body = encode(&value);
    let header = [shared.wire_version, body.len() as u32].map(u32::to_be_bytes);
    stream.write_all(&[header.as_flattened(), &body].concat()).await
}

async fn receive<T: DeserializeOwned>(shared: &Shared, stream: &mut Stream) -> Result<T, Failure> {
    let theirs = read_u32(stream).await?;
    if theirs != shared.wire_version {
        return Err(Refusal::Version { theirs, ours: shared.wire_version }.into());
    }
    let bytes = read_u32(stream).await?;
    if bytes > HELLO_BYTES_MAX {
        return Err(io::Error::other("the greeting is too long").into());
    }
    let mut body = vec![0; bytes as usize];
    stream.read_exact(&mut body).await?;
    Ok(decode(&body).map_err(io::Error::other)?)
}

async fn read_u32(stream: &mut Stream) -> io::Result<u32> {
    let mut bytes = [0; 4];
    stream.read_exact(&mut bytes).await?;
    Ok(u32::from_be_bytes(bytes))
}
