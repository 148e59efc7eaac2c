//! What the layers of the protocol are built from.

use std::sync::Arc;

use netx_schemas::{Identity, NodeId};
use netx_store::{Clock, PageCache, Store};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{Accounts, BlockingPool, JobLength, Keyring, Network, Rpc, RunBlocking, Settings, Tasks};

/// With two, one caller that always has a job keeps no other waiting.
const LONG_JOBS_AT_ONCE: usize = 2;

/// All that the protocol takes from the world.
pub struct Host {
    /// The node's key.
    pub identity: Identity,
    /// Its peers.
    pub network: Arc<dyn Network>,
    /// Its disk.
    pub store: Arc<dyn Store>,
    /// Its wall clock.
    pub clock: Clock,
    /// Random bytes, new for each run.
    pub seed: [u8; 32],
    /// Runs a job where it may take seconds without holding up any task.
    pub run_blocking: RunBlocking,
    /// How many jobs can run at the same time.
    pub cores: usize,
}

/// The parts that the layers share. A type takes those that it needs when it is made, and none keeps the whole.
#[derive(Clone)]
pub struct Overlay {
    /// This node.
    pub id: NodeId,
    /// Names this run of the node. Later runs have higher ones, if the clock can be trusted.
    pub incarnation: u64,
    /// Its keys.
    pub keys: Arc<Keyring>,
    /// The wall clock.
    pub clock: Clock,
    /// The disk.
    pub store: Arc<dyn Store>,
    /// The pages of its files that are in memory.
    pub cache: PageCache,
    /// The settings.
    pub settings: Settings,
    /// The background tasks.
    pub tasks: Tasks,
    /// For work that takes long.
    pub blocking: BlockingPool,
    /// For reading segments.
    pub readers: BlockingPool,
    /// For going through whole segments, one on each core.
    pub scanners: BlockingPool,
    /// How many those are.
    pub cores: usize,
    /// What each member has used of its quotas.
    pub accounts: Arc<Accounts>,
    /// Its peers.
    pub rpc: Arc<Rpc>,
    /// The seeded generator.
    pub random: Random,
}

impl Overlay {
    /// Nothing runs until a layer is started.
    pub fn new(host: Host, settings: Settings) -> Self {
        let Host { identity, network, store, clock, seed, run_blocking, cores } = host;
        let id = identity.id();
        let tasks = Tasks::default();
        let accounts = Arc::new(Accounts::new(settings.quotas));
        let mut random = StdRng::from_seed(seed);
        Self {
            id,
            incarnation: clock.now_us() << 12 | random.random_range(0..1 << 12),
            keys: Arc::new(Keyring::new(identity)),
            rpc: Arc::new(Rpc::new(id, network, accounts.clone(), settings, tasks.clone())),
            blocking: BlockingPool::new(run_blocking.clone(), JobLength::Long, LONG_JOBS_AT_ONCE),
            scanners: BlockingPool::new(run_blocking.clone(), JobLength::Short, cores),
            cores,
            readers: BlockingPool::new(run_blocking, JobLength::Short, 2 * cores),
            random: Random(Arc::new(Mutex::new(random))),
            cache: PageCache::default(),
            clock,
            store,
            settings,
            tasks,
            accounts,
        }
    }
}

/// A node's seeded generator. Clones share it.
#[derive(Clone)]
pub struct Random(Arc<Mutex<StdRng>>);

impl Random {
    /// Unpredictable bytes.
    pub fn bytes<const N: usize>(&self) -> [u8; N] {
        self.0.lock().random()
    }

    /// An unpredictable number.
    pub fn number(&self) -> u64 {
        u64::from_le_bytes(self.bytes())
    }
}
