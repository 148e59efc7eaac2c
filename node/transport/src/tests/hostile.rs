//! A member that writes what it likes on its streams.

use std::{future::poll_fn, pin::Pin};

use futures::{AsyncReadExt, AsyncWriteExt};
use libp2p::{
    Transport as _,
    core::{
        Endpoint,
        muxing::StreamMuxerBox,
        transport::{DialOpts, ListenerId, PortUse},
    },
    identity::Keypair,
};
use netx_schemas::{
    Identity, Signed, encode,
    membership::{Fact, LogRequest, Revocation},
};

use super::*;
use crate::{
    State, address, admission,
    admission::HELLO_BYTES_MAX,
    budget::{HANDLED_MAX, REPLY_MESSAGES_MAX, WINDOW_REQUESTS_MAX},
    link::{MEMBERSHIP_REQUEST, NO_REPLY, REPLY, REQUEST},
    muxer::{Muxer, Stream},
    pending_limits::PENDING_PER_SOURCE_MAX,
    quic::Quic,
};

struct Rogue {
    /// Of a member that has stopped, for its keys and its proof.
    state: Arc<State>,
    quic: Quic,
    victim: Member,
    bystander: Member,
}

/// A connection, and its control lane.
struct RawConnection {
    control: Stream,
    _rest: (Mutex<Muxer>, [Stream; 2]),
}

impl Rogue {
    async fn new() -> Self {
        let victim = Member::founder().await;
        let bystander = victim.invitee().await;
        let member = victim.invitee().await;
        let state = member.net.state.clone();
        member.stop().await;
        let key = Keypair::ed25519_from_bytes(state.credentials.identity.secret()).unwrap();
        let mut quic = Quic::new(&key);
        quic.listen_on(ListenerId::next(), address::multiaddr(FREE_PORT)).unwrap();
        poll_fn(|cx| Pin::new(&mut quic).poll(cx)).await;
        Self { state, quic, victim, bystander }
    }

    async fn connect(&mut self) -> Option<Mutex<Muxer>> {
        let options = DialOpts { role: Endpoint::Dialer, port_use: PortUse::Reuse };
        let dial = self.quic.dial(address::multiaddr(self.victim.net.address()), options).unwrap();
        let connection = StreamMuxerBox::new(soon(dial).await.ok()?.1);
        Some(Mutex::new(Muxer::new(connection, Arc::default(), CancellationToken::new())))
    }

    async fn admitted(&mut self) -> RawConnection {
        let muxer = self.connect().await.unwrap();
        let (_, [control, mut bulk, chunks]) =
            admission::handshake_outbound(&self.state, self.victim.id, &muxer).await.unwrap();
        admission::confirm(&mut bulk).await.unwrap();
        RawConnection { control, _rest: (muxer, [bulk, chunks]) }
    }

    fn handled(&self) -> usize {
        let own = self.state.credentials.identity.id();
        self.victim.echo.requests.lock().iter().filter(|(from, _)| *from == own).count()
    }

    async fn has_harmed_nobody(&self) {
        assert_eq!(self.bystander.ask(&self.victim, "hello").await.unwrap(), "hello");
    }
}

fn header(kind: u8, number: u64, bytes: usize) -> Vec<u8> {
    [&[kind][..], &number.to_be_bytes(), &(bytes as u32).to_be_bytes()].concat()
}

fn frames(kind: u8, count: usize, payload: &[u8]) -> Vec<u8> {
    (0..count as u64)
        .flat_map(|number| [header(kind, number, payload.len()), payload.into()].concat())
        .collect()
}

impl RawConnection {
    async fn gets_cut_after(mut self, bytes: &[u8]) {
        self.control.write_all(bytes).await.ok();
        soon(futures::io::copy(self.control, &mut futures::io::sink())).await.ok();
    }

    /// The kind of the next frame that is no request of the victim's own.
    async fn next_reply(&mut self) -> u8 {
        loop {
            let mut header = [0; 13];
            soon(self.control.read_exact(&mut header)).await.unwrap();
            let mut payload = vec![0; u32::from_be_bytes(*header.last_chunk().unwrap()) as usize];
            soon(self.control.read_exact(&mut payload)).await.unwrap();
            if header[0] != MEMBERSHIP_REQUEST {
                return header[0];
            }
        }
    }
}

#[tokio::test]
async fn a_frame_that_breaks_the_rules_ends_its_connection() {
    let mut rogue = Rogue::new().await;
    let oversized = [MESSAGE_BYTES_MAX + 1, u32::MAX as usize].map(|bytes| header(REQUEST, 0, bytes));
    let malformed = [header(9, 0, 0), header(REPLY, u64::MAX, MESSAGE_BYTES_MAX), vec![0xff; 100]];
    for bytes in oversized.iter().chain(&malformed) {
        rogue.admitted().await.gets_cut_after(bytes).await;
    }
    assert_eq!(rogue.handled(), 0);
    rogue.has_harmed_nobody().await;
}

#[tokio::test]
async fn a_flood_of_requests_is_bounded_over_any_number_of_connections() {
    let mut rogue = Rogue::new().await;
    let flood = frames(REQUEST, WINDOW_REQUESTS_MAX + 1, &HOLD);
    for round in 1..=2 {
        rogue.admitted().await.gets_cut_after(&flood).await;
        assert_eq!(rogue.handled(), round * WINDOW_REQUESTS_MAX);
    }
    let mut connection = rogue.admitted().await;
    connection.control.write_all(&frames(REQUEST, 1, &HOLD)).await.unwrap();
    assert_eq!((connection.next_reply().await, rogue.handled()), (NO_REPLY, HANDLED_MAX));
    rogue.has_harmed_nobody().await;

    rogue.victim.echo.release.cancel();
    soon(async {
        loop {
            connection.control.write_all(&frames(REQUEST, 1, b"again")).await.unwrap();
            if connection.next_reply().await == REPLY {
                break;
            }
        }
    })
    .await;
}

#[tokio::test]
async fn replies_that_are_never_read_do_not_pile_up() {
    let mut rogue = Rogue::new().await;
    let mut connection = rogue.admitted().await;
    connection.control.write_all(&frames(REQUEST, 50, &LARGEST)).await.unwrap();
    until(|| rogue.handled() == 50).await;
    rogue.has_harmed_nobody().await;
    let mut kept = 0;
    for _ in 0..50 {
        kept += usize::from(connection.next_reply().await == REPLY);
    }
    // QUIC's own buffers may have taken one meanwhile.
    assert!((REPLY_MESSAGES_MAX..=REPLY_MESSAGES_MAX + 1).contains(&kept), "{kept}");
}

#[tokio::test]
async fn forged_and_malformed_news_of_members_changes_nothing() {
    let mut rogue = Rogue::new().await;
    let mut connection = rogue.admitted().await;
    connection.control.write_all(&frames(MEMBERSHIP_REQUEST, 1, &[0xff; 40])).await.unwrap();
    assert_eq!(connection.next_reply().await, NO_REPLY);

    let revocation =
        Revocation { target: rogue.bystander.net.state.credentials.certificate, spared: Vec::new() };
    let not_above = Signed::new(&rogue.state.credentials.identity, revocation.clone());
    let mut forged = Signed::new(&Identity::from_secret([1; 32]), revocation);
    forged.author = rogue.victim.net.overlay_id();
    for revocation in [not_above, forged] {
        let news = encode(&LogRequest::Tell(vec![Fact::Revocation(revocation)]));
        rogue.admitted().await.gets_cut_after(&frames(MEMBERSHIP_REQUEST, 1, &news)).await;
    }
    rogue.has_harmed_nobody().await;
}

#[tokio::test]
async fn a_bad_greeting_gets_nothing() {
    let mut rogue = Rogue::new().await;
    let sized = |body: &[u8]| [&(body.len() as u32).to_be_bytes()[..], body].concat();
    let borrowed = sized(&encode(&rogue.bystander.net.state.hello()));
    for greeting in [(HELLO_BYTES_MAX + 1).to_be_bytes().to_vec(), sized(&[0xff; 99]), borrowed] {
        let muxer = rogue.connect().await.unwrap();
        let [mut control, mut bulk, _chunks] = admission::open_lanes(&rogue.state, &muxer).await.unwrap();
        control.write_all(&[greeting, frames(REQUEST, 1, b"hello")].concat()).await.unwrap();
        admission::confirm(&mut bulk).await.ok();
        let mut answer = Vec::new();
        control.close().await.ok();
        soon(control.read_to_end(&mut answer)).await.ok();
        // A version, a length and a cause at most.
        assert!(answer.len() <= 10, "{answer:?}");
    }
    assert_eq!(rogue.handled(), 0);
    rogue.has_harmed_nobody().await;
}

#[tokio::test]
async fn silent_connections_do_not_keep_a_newcomer_out() {
    let mut rogue = Rogue::new().await;
    let began = std::time::Instant::now();
    let mut silent = Vec::new();
    for _ in 0..3 * PENDING_PER_SOURCE_MAX {
        silent.extend(rogue.connect().await);
    }
    // Each is given up after the time for admission, which makes room for another.
    let turns = 1 + began.elapsed().as_secs() / admission::TIMEOUT.as_secs();
    assert!(silent.len() <= turns as usize * PENDING_PER_SOURCE_MAX, "{}", silent.len());
    rogue.victim.invitee().await.reach(&rogue.victim).await;
}
