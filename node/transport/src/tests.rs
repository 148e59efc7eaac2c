//! Real transports on loopback, in one process.

mod departures;
mod hostile;
mod joining;
mod lookups;
mod outbound;
mod packets;
mod requests;
mod restarts;

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use netx_rendezvous::{Handler, Lane, Network, Role, Unreachable};
use netx_schemas::{ChainError, NodeId, Ticket};
use netx_storage::{Folder, RESERVE_BYTES_DEFAULT};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{NetConfig, NetError, Refusal, Transport, swarm::Command};

const MESSAGE_BYTES_MAX: usize = 6 << 20;
const FREE_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// Only so that a failure ends. No test measures time.
const PATIENCE: Duration = Duration::from_secs(90);

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Replies with the request, except to these four.
#[derive(Default)]
struct Echo {
    requests: Mutex<Vec<(NodeId, Bytes)>>,
    met: Mutex<Vec<NodeId>>,
    roles: Mutex<BTreeMap<NodeId, Role>>,
    release: CancellationToken,
}

/// Answered only once [`Echo::release`] is cancelled.
const HOLD: Bytes = Bytes::from_static(b"hold");
/// Answered with more than the asker takes.
const FLOOD: Bytes = Bytes::from_static(b"flood");
/// Answered with as much as the asker takes.
const LARGEST: Bytes = Bytes::from_static(b"largest");
const PANIC: Bytes = Bytes::from_static(b"panic");

impl Handler for Echo {
    fn handle(&self, from: NodeId, message: Bytes) -> BoxFuture<'static, Bytes> {
        self.requests.lock().push((from, message.clone()));
        let release = self.release.clone();
        async move {
            assert_ne!(message, PANIC, "as the test asked");
            if message == HOLD {
                release.cancelled().await;
            }
            let is_large = message == FLOOD || message == LARGEST;
            if is_large { vec![0; MESSAGE_BYTES_MAX + usize::from(message == FLOOD)].into() } else { message }
        }
        .boxed()
    }

    fn met(&self, peer: NodeId) {
        assert!(self.roles.lock().contains_key(&peer), "a role comes before `met`");
        self.met.lock().push(peer);
    }

    fn assign(&self, node: NodeId, standing: netx_rendezvous::Standing) {
        self.roles.lock().insert(node, standing.role);
    }
}

fn config(join: Option<Ticket>) -> NetConfig {
    NetConfig {
        listen: None,
        advertise: None,
        label: None,
        outbound_only: None,
        join,
        message_bytes_max: MESSAGE_BYTES_MAX,
        connections_max: 256,
    }
}

struct Member {
    id: NodeId,
    net: Arc<Transport>,
    echo: Arc<Echo>,
    home: Home,
}

/// What outlasts a run.
struct Home {
    folder: Folder,
    _dir: TempDir,
}

impl Home {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { folder: Folder::open(dir.path(), RESERVE_BYTES_DEFAULT, |_, _| Ok(())).unwrap(), _dir: dir }
    }

    async fn start(self, config: NetConfig) -> Member {
        self.try_start(config).await.unwrap()
    }

    async fn try_start(self, config: NetConfig) -> Result<Member, NetError> {
        let net = Transport::start(&self.folder, config).await?;
        let echo = Arc::new(Echo::default());
        net.serve(echo.clone());
        Ok(Member { id: net.identity().id(), net, echo, home: self })
    }

    async fn join(self, config: NetConfig) -> Member {
        let member = self.start(config).await;
        soon(member.net.joined()).await.unwrap();
        member
    }

    async fn refusal(&self, config: NetConfig) -> String {
        Transport::start(&self.folder, config).await.err().unwrap().to_string()
    }
}

impl Member {
    async fn founder() -> Self {
        Home::new().join(config(None)).await
    }

    async fn invitee(&self) -> Self {
        let ticket = self.net.unchecked_ticket(DAY).to_string().parse().unwrap();
        let invitee = Home::new().join(config(Some(ticket))).await;
        until(|| self.is_connected_to(&invitee)).await;
        invitee
    }

    /// Stops, and reads the folder afresh.
    async fn stop(self) -> Home {
        soon(self.net.stop()).await;
        let Home { folder, _dir: dir } = self.home;
        drop(folder);
        Home { folder: Folder::open(dir.path(), RESERVE_BYTES_DEFAULT, |_, _| Ok(())).unwrap(), _dir: dir }
    }

    /// Falls silent, as under SIGSTOP, until the result is dropped.
    async fn freeze(&self) -> std::sync::mpsc::Sender<()> {
        let (thaw, thawed) = std::sync::mpsc::channel();
        let (frozen, is_frozen) = tokio::sync::oneshot::channel();
        assert!(self.net.state.commands.send(Command::Freeze(frozen, thawed)).is_ok());
        is_frozen.await.unwrap();
        thaw
    }

    async fn hears(&self, id: NodeId, role: Role) {
        until(|| self.echo.roles.lock().get(&id) == Some(&role)).await;
    }

    /// Waits until a member has turned it away.
    async fn is_refused(&self, cause: ChainError) {
        until(|| self.net.state.refusal.lock().is_some_and(|(_, it)| it == Refusal::NotAdmitted(cause)))
            .await;
    }

    fn is_connected_to(&self, other: &Self) -> bool {
        self.net.peers().iter().any(|peer| peer.id == other.id)
    }

    async fn ask(&self, other: &Self, message: impl Into<Bytes>) -> Result<Bytes, Unreachable> {
        soon(self.net.request(other.id, Lane::Control, message.into())).await
    }

    /// Asks until there is an answer, as the protocol does.
    async fn reach(&self, other: &Self) {
        soon(async {
            while self.ask(other, "again").await.is_err() {
                sleep(Duration::from_millis(50)).await;
            }
        })
        .await;
    }
}

/// Each member is invited by an earlier one.
async fn overlay(size: usize) -> Vec<Member> {
    let mut members = vec![Member::founder().await];
    for n in 1..size {
        members.push(members[n / 2].invitee().await);
    }
    members
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future).await.expect("it never happened")
}

async fn until(mut condition: impl FnMut() -> bool) {
    soon(async {
        while !condition() {
            sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}
