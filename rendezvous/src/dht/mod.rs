//! The set of shards on one node, from loading them to stopping.

mod access;
mod author;
mod find;
mod follow;
mod holder;
mod index;
mod moment;
mod placement;
mod recent;
mod reconcile;
mod record_set;
mod replication;
mod row;
mod shard;
mod split;
mod upkeep;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use netx_schemas::{
    NodeId, Signed,
    call::Refusal,
    shard::{Record, ShardKey, Topic},
};
use netx_store::{Clock, Store, StoreError, Table};
use parking_lot::Mutex;

pub use self::{
    author::Transaction,
    find::Findings,
    follow::{Arrival, Following},
    holder::PREFILTER_MAX,
    moment::Moment,
    placement::HOLDERS,
    replication::{Announced, ReplicationStatus},
};
use self::{
    placement::Placement,
    row::Row,
    shard::{Lease, Shard},
};
use crate::{Accounts, Keyring, Overlay, Rpc, Settings, Tasks};

/// The pause after a holder has failed to answer.
const RETRY: Duration = Duration::from_millis(500);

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

type OrphanListener = Arc<dyn Fn(&Record) -> Result<(), StoreError> + Send + Sync>;

/// A node's part in the overlay's shards.
///
/// Locks are taken in the order `authoring`, `shards`, a shard's contents, the members.
pub struct Rendezvous {
    id: NodeId,
    incarnation: u64,
    keys: Arc<Keyring>,
    clock: Clock,
    store: Arc<dyn Store>,
    settings: Settings,
    tasks: Tasks,
    accounts: Arc<Accounts>,
    rpc: Arc<Rpc>,
    placement: Arc<Placement>,
    authoring: Mutex<()>,
    shards: Mutex<BTreeMap<ShardKey, Arc<Shard>>>,
    last_version: AtomicU64,
    orphan_listeners: Mutex<Vec<OrphanListener>>,
    last_arrival: AtomicU64,
}

impl Rendezvous {
    /// Loads the shards from the store, and starts looking after them. Needs a tokio runtime.
    pub fn start(overlay: &Overlay) -> Result<Arc<Self>, StoreError> {
        let rendezvous = Arc::new(Self {
            id: overlay.id,
            incarnation: overlay.incarnation,
            keys: overlay.keys.clone(),
            clock: overlay.clock.clone(),
            store: overlay.store.clone(),
            settings: overlay.settings,
            tasks: overlay.tasks.clone(),
            accounts: overlay.accounts.clone(),
            rpc: overlay.rpc.clone(),
            placement: Placement::new(overlay),
            authoring: Mutex::default(),
            shards: Mutex::default(),
            last_version: AtomicU64::new(0),
            orphan_listeners: Mutex::default(),
            last_arrival: AtomicU64::new(0),
        });
        let shards = rendezvous.load()?;
        rendezvous.shards.lock().clone_from(&shards);
        rendezvous.serve_shards();
        overlay.rpc.start(overlay.clock.clone());
        overlay.tasks.spawn(rendezvous.placement.clone().greet_neighbours());
        shards.into_values().for_each(|shard| rendezvous.tasks.spawn(rendezvous.clone().keep_up(shard)));
        Ok(rendezvous)
    }

    fn load(&self) -> Result<BTreeMap<ShardKey, Arc<Shard>>, StoreError> {
        let mut shards = BTreeMap::new();
        for row in self.store.rows::<Row>(Table::Records, &[], &[]) {
            let (_, row) = row?;
            let key = row.shard();
            let shard = shards.entry(key).or_insert_with(|| Arc::new(Shard::new(key, self)));
            shard.admit(&mut shard.contents.lock(), &row, self.next_arrival());
            if row.record.author == self.id {
                self.last_version.fetch_max(row.record.content.version, Ordering::Relaxed);
            }
        }
        for row in self.store.rows::<Lease>(Table::Leases, &[], &[]) {
            let (_, lease) = row?;
            if let Some(shard) = shards.get(&lease.shard)
                && let Some(record_set) = shard.contents.lock().record_sets.get_mut(&lease.author)
            {
                record_set.kept_until_us = lease.kept_until_us;
            }
        }
        // Before anything is passed on: after a long absence, the tombstones of these records may be gone.
        for shard in shards.values() {
            shard.sweep(&mut shard.contents.lock(), false)?;
        }
        Ok(shards)
    }

    /// Ends the tasks of every layer, at once and writing nothing more.
    pub async fn stop(&self) {
        self.rpc.stop().await;
        self.orphan_listeners.lock().clear();
    }

    /// The node nearest to a topic's key, perhaps this one.
    pub async fn nearest(&self, topic: Topic) -> NodeId {
        self.placement.nearest(topic).await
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
            let shard = Arc::new(Shard::new(key, self));
            self.tasks.spawn(self.clone().keep_up(shard.clone()));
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
            let record_sets = &shard.contents.lock().record_sets;
            record_sets
                .iter()
                .filter(|(author, _)| **author != self.id)
                .map(|(_, record_set)| record_set.body_bytes)
                .sum()
        };
        let shards = self.shards.lock();
        shards.values().filter(|shard| matches!(shard.key.topic, Topic::Mailbox(_))).map(left_by_others).sum()
    }

    pub(crate) fn check_record(&self, shard: ShardKey, record: &Signed<Record>) -> Result<(), Refusal> {
        if record.content.topic != shard.topic || !shard.prefix.covers(record.content.place) {
            Err(Refusal::Invalid("a record belongs to another shard".into()))
        } else if !self.keys.verifier.verify(record) {
            Err(Refusal::Invalid("a record's signature is false".into()))
        } else {
            Ok(())
        }
    }
}
