//! The set of shards on one node, from loading them to stopping.

use std::{
    collections::BTreeMap,
    num::NonZeroU64,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use netx_schemas::{
    Identity, MESSAGE_OVERHEAD_BYTES_MAX, Signed, Table,
    call::Refusal,
    shard::{Record, ShardKey, Topic},
};
use parking_lot::Mutex;

use crate::{
    Clock, Handler, Network, Overlay, Quotas, Store, StoreError,
    aside::Run,
    micros,
    overlay::Door,
    shard::{Lease, Row, Shard},
};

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
    pub run_aside: Run,
}

/// What an operator may choose.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long events, tombstones and an absent node's records are kept.
    pub retention: Duration,
    /// The largest message taken from a peer, once unpacked.
    pub message_bytes_max: usize,
    /// What one publisher may leave in one mailbox.
    pub mailbox_bytes_max: u64,
    /// A shard with more records than this splits.
    pub shard_records_max: usize,
    /// The bytes a second that this node may send, outside the control lane.
    pub upload_limit: Option<NonZeroU64>,
    /// What one member may cost.
    pub quotas: Quotas,
    /// Others cannot dial this node, so it holds no shards.
    pub outbound_only: bool,
    /// Off, nothing missed is made up for. That is only for showing that a checker notices.
    pub repair: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            retention: Self::RETENTION_DEFAULT,
            message_bytes_max: (16 << 20) + MESSAGE_OVERHEAD_BYTES_MAX,
            mailbox_bytes_max: 64 << 20,
            shard_records_max: 16_384,
            upload_limit: None,
            quotas: Quotas::default(),
            outbound_only: false,
            repair: true,
        }
    }
}

impl Settings {
    /// A week.
    pub const RETENTION_DEFAULT: Duration = Duration::from_secs(7 * 24 * 3600);

    /// The retention period in microseconds.
    pub fn retention_us(&self) -> u64 {
        micros(self.retention)
    }
}

/// What a node holds of the overlay's index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The shards with records that it is a holder of.
    pub shards_held: usize,
    /// The records in them, tombstones included.
    pub records_held: usize,
    /// The records that it has for any reason, its own and those not yet handed over included.
    pub records_stored: usize,
}

type StrayListener = Arc<dyn Fn(&Record) -> Result<(), StoreError> + Send + Sync>;

/// A node's part in the overlay's shards.
///
/// Locks are taken in the order `authoring`, `shards`, a shard's contents, the members.
pub struct Rendezvous {
    /// What the layers above share with this one.
    pub overlay: Arc<Overlay>,
    pub(crate) authoring: Mutex<()>,
    pub(crate) shards: Mutex<BTreeMap<ShardKey, Arc<Shard>>>,
    pub(crate) last_version: AtomicU64,
    pub(crate) stray_listeners: Mutex<Vec<StrayListener>>,
    last_arrival: AtomicU64,
}

impl Rendezvous {
    /// Loads the shards from the store, and starts looking after them. Needs a tokio runtime.
    pub fn start(host: Host, settings: Settings) -> Result<Arc<Self>, StoreError> {
        let rendezvous = Arc::new(Self {
            overlay: Overlay::new(host, settings),
            authoring: Mutex::default(),
            shards: Mutex::default(),
            last_version: AtomicU64::new(0),
            stray_listeners: Mutex::default(),
            last_arrival: AtomicU64::new(0),
        });
        let shards = rendezvous.load()?;
        rendezvous.shards.lock().clone_from(&shards);
        rendezvous.serve_shards();
        rendezvous.overlay.start();
        shards
            .into_values()
            .for_each(|shard| rendezvous.overlay.tasks.spawn(rendezvous.clone().keep_up(shard)));
        Ok(rendezvous)
    }

    fn load(&self) -> Result<BTreeMap<ShardKey, Arc<Shard>>, StoreError> {
        let mut shards = BTreeMap::new();
        for row in self.overlay.store.rows::<Row>(Table::Records, &[], &[]) {
            let (_, row) = row?;
            let key = row.shard();
            let shard = shards.entry(key).or_insert_with(|| Arc::new(Shard::new(key, self.overlay.clone())));
            shard.admit(&mut shard.contents.lock(), &row, self.next_arrival());
            if row.record.author == self.overlay.id {
                self.last_version.fetch_max(row.record.content.version, Ordering::Relaxed);
            }
        }
        for row in self.overlay.store.rows::<Lease>(Table::Leases, &[], &[]) {
            let (_, lease) = row?;
            if let Some(shard) = shards.get(&lease.shard)
                && let Some(shelf) = shard.contents.lock().shelves.get_mut(&lease.author)
            {
                shelf.kept_until_us = lease.kept_until_us;
            }
        }
        // Before anything is passed on: after a long absence, the tombstones of these records may be gone.
        for shard in shards.values() {
            shard.sweep(&mut shard.contents.lock(), false)?;
        }
        Ok(shards)
    }

    /// What the network should call with requests.
    pub fn handler(&self) -> Arc<dyn Handler> {
        Arc::new(Door(self.overlay.clone()))
    }

    /// Ends the tasks of every layer, at once and writing nothing more.
    pub async fn stop(&self) {
        self.overlay.stop().await;
        self.stray_listeners.lock().clear();
    }

    /// What this node holds.
    pub fn status(&self) -> Status {
        let mut status = Status::default();
        for shard in self.shards.lock().values() {
            let records = shard.contents.lock().arrivals.len();
            status.records_stored += records;
            if records > 0 && shard.is_held_here() {
                status.shards_held += 1;
                status.records_held += records;
            }
        }
        status
    }

    pub(crate) fn existing_shard(&self, key: ShardKey) -> Option<Arc<Shard>> {
        self.shards.lock().get(&key).cloned()
    }

    pub(crate) fn shard(self: &Arc<Self>, key: ShardKey) -> Arc<Shard> {
        let start = || {
            let shard = Arc::new(Shard::new(key, self.overlay.clone()));
            self.overlay.tasks.spawn(self.clone().keep_up(shard.clone()));
            shard
        };
        self.shards.lock().entry(key).or_insert_with(start).clone()
    }

    /// One count for all shards, so that a shard that is dropped and made again repeats no number.
    pub(crate) fn next_arrival(&self) -> u64 {
        self.last_arrival.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// The bytes that others have left in the mailboxes here.
    pub(crate) fn mailbox_bytes(&self) -> u64 {
        let left_by_others = |shard: &Arc<Shard>| -> u64 {
            let shelves = &shard.contents.lock().shelves;
            shelves
                .iter()
                .filter(|(author, _)| **author != self.overlay.id)
                .map(|(_, shelf)| shelf.body_bytes)
                .sum()
        };
        let shards = self.shards.lock();
        shards.values().filter(|shard| matches!(shard.key.topic, Topic::Mailbox(_))).map(left_by_others).sum()
    }

    pub(crate) fn check_record(&self, shard: ShardKey, record: &Signed<Record>) -> Result<(), Refusal> {
        if record.content.topic != shard.topic || !shard.prefix.covers(record.content.place) {
            Err(Refusal::Invalid("a record belongs to another shard".into()))
        } else if !self.overlay.verifier.verify(record) {
            Err(Refusal::Invalid("a record's signature is false".into()))
        } else {
            Ok(())
        }
    }
}
