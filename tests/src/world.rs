//! An overlay of nodes that run the production protocol, and all that can befall them.

mod disk;
mod kademlia;
mod misconduct;
mod network;
mod reader;
mod routing_table;
mod tap;
mod user;

use std::{
    collections::BTreeMap,
    num::NonZeroU64,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::FutureExt;
use netx_dissemination::Dissemination;
use netx_rendezvous::{Host, JobLength, Lane, Overlay, Rendezvous, Signal};
use netx_schemas::{Identity, NodeId, collections::Labels};
use netx_search::Search;
use netx_store::{Clock, documents::Sealing, micros};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::Instant;

pub use self::{
    disk::memory_store,
    network::{NetworkFault, Traffic},
    user::{Failure, Publish, Subscribe},
};
use self::{
    disk::{Disk, Folder},
    network::{Socket, Wires},
};
use crate::history::{Doc, History, Life, NEVER, Node, Subscription, Time};

/// What the wall clocks read when a run begins, skew aside: the start of 2026.
const EPOCH: Duration = Duration::from_secs(1_767_225_600);

/// A ticket names the inviter and this many of its peers, as the real one does.
const TICKET_PEERS: usize = 3;

const SHORT_JOB: Duration = Duration::from_millis(1);

/// What all nodes of a world have in common.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The nodes' settings.
    pub settings: netx_rendezvous::Settings,
    /// How many others a node forwards a document to.
    pub fanout: u16,
    /// When documents are sealed and merged.
    pub sealing: Sealing,
    /// How many of a node's subscriptions make a document a broadcast there.
    pub broadcast_min: usize,
    /// What long work, such as sealing, takes on the blocking pool, unless a node is given another pace.
    pub long_job: Duration,
    /// The one-way delay between the farthest nodes, their access links aside.
    pub delay_max: Duration,
    /// The most that a node's access link adds to a path.
    pub access_delay_max: Duration,
    /// The bytes a second that the network takes from each node, if there is a limit.
    pub uplink: Option<NonZeroU64>,
    /// How far a node's clock may be ahead or behind.
    pub skew_max: Duration,
    /// How long the slowest disk takes to sync.
    pub sync_time_max: Duration,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            settings: netx_rendezvous::Settings::default(),
            fanout: 3,
            // Far sooner than on a real node, so that short runs have segments.
            sealing: Sealing { idle: Duration::from_secs(1), merged_at_once: 2, ..Sealing::default() },
            broadcast_min: netx_dissemination::Settings::default().broadcast_min,
            long_job: Duration::from_secs(2),
            delay_max: Duration::from_millis(80),
            access_delay_max: Duration::ZERO,
            uplink: None,
            skew_max: Duration::from_secs(3600),
            sync_time_max: Duration::from_millis(20),
        }
    }
}

/// The layers of a node that is up.
#[derive(Clone)]
pub struct Running {
    /// The parts that its layers share.
    pub overlay: Overlay,
    /// Its shards.
    pub rendezvous: Arc<Rendezvous>,
    /// Its publications and subscriptions.
    pub dissemination: Arc<Dissemination>,
    /// Its queries.
    pub search: Arc<Search>,
}

struct Machine {
    identity: Identity,
    /// The system's, which is this far ahead after its jumps.
    clock: Clock,
    jumped_us: Arc<AtomicU64>,
    disk: Disk,
    running: Option<Running>,
    worker: Option<Labels>,
    job_time: Duration,
}

/// A node's data folder as it once was.
pub struct Backup {
    node: Node,
    taken: Time,
    folder: Folder,
    subscriptions: Vec<(usize, Subscription)>,
}

impl Backup {
    /// Whose it is.
    pub fn node(&self) -> Node {
        self.node
    }
}

/// Names a fault, for mending it.
#[derive(Clone, Copy, Debug)]
pub struct FaultId(usize);

/// A simulated overlay. Whatever is done through it goes into the history that the checker reads.
pub struct World {
    pub(crate) setup: Setup,
    began: Instant,
    machines: Mutex<Vec<Machine>>,
    wires: Arc<Mutex<Wires>>,
    full_disks: Mutex<BTreeMap<usize, Node>>,
    random: Mutex<StdRng>,
    pub(crate) history: Mutex<History>,
    /// Raised when a node starts or departs.
    pub(crate) changed: Signal,
}

/// Runs a story in a new world, on one thread and on paused time. The seed decides all that is random.
pub fn simulate<T>(seed: u64, setup: Setup, story: impl AsyncFnOnce(&Arc<World>) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O needs nothing of the system").block_on(async {
        let mut random = StdRng::seed_from_u64(seed);
        let world = Arc::new(World {
            setup,
            began: Instant::now(),
            machines: Mutex::default(),
            wires: Arc::new(Mutex::new(Wires::new(StdRng::from_rng(&mut random)))),
            full_disks: Mutex::default(),
            random: Mutex::new(random),
            history: Mutex::default(),
            changed: Signal::default(),
        });
        let outcome = story(&world).await;
        // A running node's layers hold each other, and would outlive the run.
        for node in world.up() {
            world.crash(node).await;
        }
        outcome
    })
}

impl World {
    /// The true time, later at each call.
    pub fn now(&self) -> Time {
        let latest = &mut self.history.lock().latest;
        *latest = self.began.elapsed().max(*latest + Duration::from_nanos(1));
        *latest
    }

    /// A generator of its own for the caller.
    pub fn random(&self) -> StdRng {
        StdRng::from_rng(&mut *self.random.lock())
    }

    /// Starts a new node, on a ticket from `sponsor` unless it founds the overlay.
    pub fn join(self: &Arc<Self>, sponsor: Option<Node>) -> Node {
        let mut random = self.random();
        let began = self.began;
        let identity = Identity::from_secret(random.random());
        let start = EPOCH - self.setup.skew_max + self.setup.skew_max.mul_f64(random.random_range(0.0..2.0));
        let id = identity.id();
        let node = self.machines.lock().len();
        let jumped_us = Arc::new(AtomicU64::default());
        self.machines.lock().push(Machine {
            identity,
            jumped_us: jumped_us.clone(),
            clock: Clock::new(move || micros(start + began.elapsed()) + jumped_us.load(Ordering::Relaxed)),
            disk: Disk::new(self.setup.sync_time_max.mul_f64(random.random())),
            running: None,
            worker: None,
            job_time: self.setup.long_job,
        });
        let life =
            Life { id, runs: Vec::new(), stops: Vec::new(), has_departed: false, forgotten: Vec::new() };
        self.history.lock().nodes.push(life);
        self.wires.lock().add(id, &self.setup);
        sponsor.into_iter().for_each(|sponsor| self.invite(node, sponsor));
        self.start(node);
        node
    }

    /// Gives a node that is down a ticket for its next start.
    pub fn invite(&self, node: Node, sponsor: Node) {
        self.wires.lock().invite(node, sponsor, TICKET_PEERS);
    }

    /// Founds an overlay of so many nodes, each invited by an earlier one.
    pub async fn populate(self: &Arc<Self>, nodes: usize) {
        let mut random = self.random();
        for node in 0..nodes {
            self.join((node > 0).then(|| random.random_range(0..node)));
            tokio::time::sleep(2 * self.setup.delay_max).await;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }

    /// Starts a node that is down, from its disk.
    pub fn start(self: &Arc<Self>, node: Node) {
        tracing::info!(node, id = ?self.id(node), "starts");
        let host = {
            let machine = &self.machines.lock()[node];
            assert!(machine.running.is_none(), "node {node} is up");
            let job_time = machine.job_time;
            let began = self.began;
            Host {
                identity: machine.identity.clone(),
                network: Arc::new(Socket::new(&self.wires, node)),
                store: machine.disk.mount(),
                clock: machine.clock.clone().steady(move || began.elapsed()),
                seed: self.random().random(),
                run_blocking: Arc::new(move |length, job| {
                    let time = if length == JobLength::Long { job_time } else { SHORT_JOB };
                    drop(tokio::spawn(tokio::time::sleep(time).map(|()| job())))
                }),
                cores: 2,
            }
        };
        let settings = netx_dissemination::Settings {
            fanout: self.setup.fanout,
            sealing: self.setup.sealing,
            broadcast_min: self.setup.broadcast_min,
            ..Default::default()
        };
        let overlay = Overlay::new(host, self.setup.settings);
        let rendezvous = Rendezvous::start(&overlay).expect("the shards load");
        let dissemination = Dissemination::start(&overlay, &rendezvous, settings).expect("the logs load");
        let worker = self.machines.lock()[node].worker.clone();
        let search = Search::start(&overlay, &rendezvous, &dissemination, worker).expect("the segments load");
        self.wires.lock().plug(node, overlay.rpc.handler());
        self.machines.lock()[node].running = Some(Running { overlay, rendezvous, dissemination, search });
        let now = self.now();
        self.history.lock().nodes[node].runs.push(now..NEVER);
        self.resume_readers(node);
        self.changed.raise();
    }

    /// Restarts a node, as a `worker` for parts with some labels or as none, and with a time for each long job.
    pub async fn equip(self: &Arc<Self>, node: Node, worker: Option<Labels>, job_time: Duration) {
        self.crash(node).await;
        {
            let machine = &mut self.machines.lock()[node];
            machine.worker = worker;
            machine.job_time = job_time;
        }
        self.start(node);
    }

    /// Cuts a node's power.
    pub async fn crash(&self, node: Node) {
        tracing::info!(node, "crashes");
        let Some(running) = self.machines.lock()[node].running.take() else { return };
        self.wires.lock().unplug(node);
        self.machines.lock()[node].disk.crash(&mut self.random());
        let now = self.now();
        self.history.lock().nodes[node].runs.last_mut().expect("it was up").end = now;
        running.rendezvous.stop().await;
    }

    /// Crashes a node for good.
    pub async fn depart(&self, node: Node) {
        self.crash(node).await;
        tracing::info!(node, "departs");
        self.history.lock().nodes[node].has_departed = true;
        self.end_subscriptions(node);
        self.changed.raise();
    }

    /// Ends a node's subscriptions as of its going down, and returns when that was.
    fn end_subscriptions(&self, node: Node) -> Time {
        let history = &mut *self.history.lock();
        let down = history.nodes[node].runs.last().expect("it has run").end;
        let own = history.subscriptions.iter_mut().filter(|it| it.node == node);
        own.for_each(|subscription| subscription.ended = subscription.ended.min(down));
        down
    }

    /// Copies a node's data folder. No request to subscribe or unsubscribe may be under way there.
    pub fn back_up(&self, node: Node) -> Backup {
        tracing::info!(node, "is backed up");
        let taken = self.now();
        let folder = self.machines.lock()[node].disk.back_up();
        let history = self.history.lock();
        let open = history.subscriptions.iter().cloned().enumerate();
        let open = open.filter(|(_, it)| it.node == node && it.ended == NEVER);
        Backup { node, taken, folder, subscriptions: open.collect() }
    }

    /// Crashes a node and starts it on an old copy of its data folder.
    pub async fn restore(self: &Arc<Self>, Backup { node, taken, folder, subscriptions }: Backup) {
        self.crash(node).await;
        tracing::info!(node, "is restored");
        self.machines.lock()[node].disk.restore(folder);
        let down = self.end_subscriptions(node);
        let now = self.now();
        {
            let history = &mut *self.history.lock();
            history.nodes[node].forgotten.push(taken..down);
            for statement in history.statements.iter_mut().filter(|it| it.publisher == node) {
                if statement.attempt.answered.is_none_or(|answered| answered > taken) {
                    statement.rolled_back.get_or_insert(down);
                }
            }
            let restored = subscriptions
                .into_iter()
                .map(|(index, it)| Subscription { restored: Some((now, index)), ..it });
            history.subscriptions.extend(restored);
        }
        self.start(node);
    }

    fn disturb(&self) -> usize {
        let now = self.now();
        let disturbances = &mut self.history.lock().disturbances;
        disturbances.push(now..NEVER);
        disturbances.len() - 1
    }

    /// Breaks the network.
    pub fn inject(&self, fault: NetworkFault) -> FaultId {
        let id = self.disturb();
        tracing::info!(id, ?fault, "injected");
        self.wires.lock().faults.insert(id, fault);
        FaultId(id)
    }

    /// Fills a node's disk, down to its reserve and `room_bytes`.
    pub fn fill_disk(&self, node: Node, room_bytes: u64) -> FaultId {
        let id = self.disturb();
        tracing::info!(id, node, "its disk is full");
        self.machines.lock()[node].disk.leave_room(Some(room_bytes));
        self.full_disks.lock().insert(id, node);
        FaultId(id)
    }

    /// Sets a machine's clock forward.
    pub fn jump_clock(&self, node: Node, by: Duration) {
        self.machines.lock()[node].jumped_us.fetch_add(micros(by), Ordering::Relaxed);
    }

    /// Ends a fault.
    pub fn mend(&self, FaultId(id): FaultId) {
        tracing::info!(id, "mended");
        self.wires.lock().faults.remove(&id);
        if let Some(node) = self.full_disks.lock().remove(&id) {
            self.machines.lock()[node].disk.leave_room(None);
        }
        let now = self.now();
        self.history.lock().disturbances[id].end = now;
    }

    /// The nodes that are up.
    pub fn up(&self) -> Vec<Node> {
        let machines = self.machines.lock();
        (0..machines.len()).filter(|&node| machines[node].running.is_some()).collect()
    }

    /// The layers of a node, if it is up.
    pub fn running(&self, node: Node) -> Option<Running> {
        self.machines.lock()[node].running.clone()
    }

    /// A node's public key.
    pub fn id(&self, node: Node) -> NodeId {
        self.history.lock().nodes[node].id
    }

    /// What a node has sent and received, over all its runs.
    pub fn traffic(&self, node: Node) -> Traffic {
        self.wires.lock().stations[node].traffic
    }

    /// How many peers a node has had messages from within a span of time.
    pub fn peers_within(&self, node: Node, span: Duration) -> usize {
        self.wires.lock().stations[node].talked.values().filter(|last| last.elapsed() < span).count()
    }

    /// Sends bytes that no protocol handles, through the same uplinks and wires as all else.
    pub async fn send_raw(&self, from: Node, to: Node, message: &Bytes) {
        Socket::new(&self.wires, from).transmit(to, Lane::Bulk, message).await.expect("the way is clear");
    }

    /// The least that a message between two nodes can take.
    pub fn distance(&self, from: Node, to: Node) -> Duration {
        self.wires.lock().distance(from, to)
    }

    /// The bytes of the rows on a node's disk.
    pub fn disk_bytes(&self, node: Node) -> u64 {
        self.machines.lock()[node].disk.bytes()
    }

    /// When each readable copy of each document reached each node.
    pub fn copies(&self) -> BTreeMap<(Node, Doc), Vec<Time>> {
        self.wires.lock().tap.copies.clone()
    }

    /// A hash of every message so far, with its ends and its time of arrival.
    pub fn fingerprint(&self) -> blake3::Hash {
        self.wires.lock().tap.fingerprint.finalize()
    }
}
