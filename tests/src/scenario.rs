//! A random run: users at work under faults, then healing, then the check.
//!
//! Each seed switches on its own subset of the faults, which finds more than all of them at once would
//! (swarm testing, after Groce and others).

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use rand::{
    RngExt,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom},
};
use tokio::time::sleep;

use crate::{
    Backup, FaultId, NetworkFault, Report, Setup, World,
    checker::RESUMPTION,
    history::{Node, Time},
    simulate,
    workload::Users,
};

/// The mean time between two things that users do.
const PACE: Duration = Duration::from_millis(400);

/// Under churn, a node stays up or down about this long.
const SESSION: Duration = Duration::from_secs(30);

/// Under churn, this share of the nodes that go down never come back, and newcomers take their places.
const CHURN_DEPARTURES: f64 = 0.25;

/// On odd seeds a shard splits at so few records.
const CROWDED_RECORDS: usize = 4;

/// A kind of trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Fault {
    /// Up to 40% of messages are lost.
    Loss,
    /// Messages take up to 3 s longer.
    Delay,
    /// The overlay splits in two.
    Partition,
    /// It splits in one direction only.
    OneWay,
    /// Two nodes cannot reach each other.
    Link,
    /// Up to three nodes lose power, and come back.
    Crash,
    /// A node is stopped in good order, and comes back.
    Stop,
    /// A node joins.
    Join,
    /// A node leaves for good, without warning.
    Departure,
    /// A node is backed up, and later restored from that backup.
    Restore,
    /// A node's disk is full.
    FullDisk,
}

/// What a random run is like.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// How many nodes there are at first.
    pub nodes: usize,
    /// How long users work before all is healed.
    pub duration: Duration,
    /// The kinds of trouble that a seed chooses from.
    pub faults: Vec<Fault>,
    /// The percentage of the nodes that is down at any moment, with ever different nodes.
    pub churn_percent: usize,
    /// The nodes and the network.
    pub setup: Setup,
}

impl Default for Scenario {
    fn default() -> Self {
        let faults = <Fault as clap::ValueEnum>::value_variants().to_vec();
        Self {
            nodes: 10,
            duration: Duration::from_secs(60),
            faults,
            churn_percent: 0,
            setup: Setup::default(),
        }
    }
}

enum Remedy {
    Mend(FaultId),
    Start(Node),
    Restore(Backup),
}

struct Mischief {
    world: Arc<World>,
    users: Arc<Users>,
    random: StdRng,
    /// What is to be done, by when. The node that a remedy names is left alone until then.
    agenda: BTreeMap<Time, Remedy>,
    /// The nodes that churn has taken down. None stands for one that has departed.
    churned: Vec<Option<Node>>,
}

impl Scenario {
    /// Runs one seed.
    pub fn run(&self, seed: u64) -> Report {
        let mut setup = self.setup.clone();
        if seed % 2 == 1 {
            setup.settings.shard_records_max = CROWDED_RECORDS;
        }
        if seed % 5 < 2 {
            setup.broadcast_min = 1 + seed as usize % 5;
        }
        if !seed.is_multiple_of(3) {
            // Segments of a few documents each, so that faults meet sealing, merging and expiry.
            setup.sealing.bytes = 4096;
            // Deliveries wait for sealing, so at 2 s for each of those a node would take in only 2 KB a second.
            setup.long_job = Duration::from_millis(400);
        }
        simulate(seed, setup, async |world| {
            world.populate(self.nodes).await;
            let mut random = world.random();
            let users = Users::new(world, random.random_range(1..=3));
            let faults: Vec<_> = self.faults.iter().copied().filter(|_| random.random_bool(0.6)).collect();
            let fault_rate = random.random_range(0.03..0.2);
            for _ in 0..self.nodes / 2 {
                let users = users.clone();
                let mut random = world.random();
                tokio::spawn(async move { users.manage_subscription(&mut random).await });
            }
            let agenda = Default::default();
            let churned = Default::default();
            let mut mischief = Mischief {
                world: world.clone(),
                users: users.clone(),
                random: world.random(),
                agenda,
                churned,
            };
            let down = self.nodes * self.churn_percent / 100;
            let end = world.now() + self.duration;
            let mut turnover = 0.0;
            while world.now() < end {
                sleep(PACE.mul_f64(random.random_range(0.0..2.0))).await;
                tokio::spawn(users.clone().act(world.random()));
                // Often so soon that the fault strikes in the middle of what has just begun.
                sleep(Duration::from_millis(1 << random.random_range(0..8))).await;
                mischief.remedy(world.now()).await;
                if let Some(&fault) = faults.choose(&mut random).filter(|_| random.random_bool(fault_rate)) {
                    mischief.strike(fault).await;
                }
                turnover += down as f64 * PACE.div_duration_f64(SESSION);
                while turnover >= 1.0 || mischief.churned.len() < down && world.up().len() > 2 {
                    mischief.churn(down).await;
                    turnover = (turnover - 1.0).max(0.0);
                }
            }
            mischief.heal().await;
            // Long enough for the requests that were waiting to be retried, and then to be delivered.
            sleep(RESUMPTION + Duration::from_secs(10)).await;
            let stuck = users.unanswered().into_iter();
            let stuck =
                stuck.map(|(node, name)| format!("node {node} never answered about subscription {name}"));
            world.history.lock().complaints.extend(stuck);
            world.check().await
        })
    }
}

impl Mischief {
    /// A node that is up, and that nothing else is planned for. At least two stay up.
    fn victim(&mut self) -> Option<Node> {
        let up = self.world.up();
        let is_free = |&node: &Node| {
            !self
                .agenda
                .values()
                .any(|remedy| matches!(remedy, Remedy::Restore(backup) if backup.node() == node))
        };
        up.iter().copied().filter(is_free).choose(&mut self.random).filter(|_| up.len() > 2)
    }

    fn side(&mut self) -> BTreeSet<Node> {
        let up = self.world.up();
        let size = if self.random.random() { 1 } else { self.random.random_range(1..=up.len().div_ceil(2)) };
        up.into_iter().sample(&mut self.random, size).into_iter().collect()
    }

    fn plan(&mut self, remedy: Remedy) {
        let wait = Duration::from_secs_f64(self.random.random_range(0.3f64..5.0).powi(2));
        self.agenda.insert(self.world.now() + wait, remedy);
    }

    fn inject(&mut self, fault: NetworkFault) {
        self.plan(Remedy::Mend(self.world.inject(fault)));
    }

    async fn strike(&mut self, fault: Fault) {
        let (world, side, Some(node)) = (self.world.clone(), self.side(), self.victim()) else { return };
        world.history.lock().faults += 1;
        match fault {
            Fault::Loss => {
                let rate = self.random.random_range(0.02..0.4);
                self.inject(NetworkFault::Loss(rate));
            }
            Fault::Delay => {
                let extra = Duration::from_millis(self.random.random_range(100..3000));
                self.inject(NetworkFault::Delay(extra));
            }
            Fault::Partition => self.inject(NetworkFault::Partition(side)),
            Fault::OneWay if self.random.random() => self.inject(NetworkFault::Mute(side)),
            Fault::OneWay => self.inject(NetworkFault::Deaf(side)),
            Fault::Link => {
                side.into_iter().for_each(|other| self.inject(NetworkFault::BrokenLink(node, other)))
            }
            Fault::Crash => {
                for _ in 0..self.random.random_range(1..=3) {
                    let Some(node) = self.victim() else { return };
                    world.crash(node).await;
                    self.plan(Remedy::Start(node));
                }
            }
            Fault::Stop => {
                world.stop(node).await;
                self.plan(Remedy::Start(node));
            }
            Fault::Join => drop(world.join(Some(node))),
            Fault::Departure => world.depart(node).await,
            Fault::Restore if self.users.is_busy(node) => {}
            Fault::Restore => self.plan(Remedy::Restore(world.back_up(node))),
            Fault::FullDisk => self.plan(Remedy::Mend(world.fill_disk(node, 0))),
        }
    }

    /// Takes one node down, and brings another up if that leaves more than `down` of them down.
    async fn churn(&mut self, down: usize) {
        if self.churned.len() >= down {
            let returning = self.churned.swap_remove(self.random.random_range(0..self.churned.len()));
            self.bring_back(returning);
        }
        let Some(node) = self.victim() else { return self.churned.push(None) };
        self.world.history.lock().faults += 1;
        let departs = self.random.random_bool(CHURN_DEPARTURES);
        if departs {
            self.world.depart(node).await
        } else {
            self.world.crash(node).await
        }
        self.churned.push((!departs).then_some(node));
    }

    fn bring_back(&mut self, node: Option<Node>) {
        match node {
            Some(node) => self.world.start(node),
            None => drop(self.world.join(self.world.up().choose(&mut self.random).copied())),
        }
    }

    async fn remedy(&mut self, until: Time) {
        while let Some(due) = self.agenda.first_entry().filter(|due| *due.key() <= until) {
            match due.remove() {
                Remedy::Mend(fault) => self.world.mend(fault),
                Remedy::Start(node) => self.world.start(node),
                Remedy::Restore(backup) => self.world.restore(backup).await,
            }
        }
    }

    async fn heal(&mut self) {
        self.remedy(Time::MAX).await;
        std::mem::take(&mut self.churned).into_iter().for_each(|node| self.bring_back(node));
        tracing::info!("all is healed");
    }
}
