//! This node's copy of a shard: what it holds for others, and what it wrote itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use netx_schemas::{
    NodeId, decode,
    shard::{ShardKey, Slot, Topic, WireRecord},
};
use netx_store::{Batch, Clock, Store, StoreError, Table};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    index::Index,
    placement::Placement,
    recent::Recent,
    record_set::{self, Entry, RecordSet},
    row::Row,
};
use crate::{Accounts, Rendezvous, Rpc, Settings, Signal, Tasks};

/// A message stops taking records once it has this many bytes.
const PAGE_BYTES: usize = 1 << 20;

/// How many records are indexed before others get a turn.
const INDEX_STEP: usize = 256;

/// A checkpoint speaks for a member that is away, and so stays until the member has left or is revoked.
const CHECKPOINT_LEASE_US: u64 = u64::MAX / 4;

/// A row of [`Table::Leases`].
#[derive(Serialize, Deserialize)]
pub(crate) struct Lease {
    pub(crate) shard: ShardKey,
    pub(crate) author: NodeId,
    pub(crate) kept_until_us: u64,
}

/// How much of this copy another holder is known to have, by arrival.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    pub(crate) own: u64,
    pub(crate) everyones: u64,
    /// It turned down this node's own records up to here.
    pub(crate) refused: u64,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) record_sets: BTreeMap<NodeId, RecordSet>,
    /// Arrival numbers are this node's own, and last for one run.
    pub(crate) arrivals: BTreeMap<u64, (NodeId, Slot)>,
    pub(crate) own_head: u64,
    pub(crate) foreign_head: u64,
    /// Records with a lifetime, by its end and their arrival.
    expiring: BTreeSet<(u64, u64)>,
    pub(crate) index: Option<Index>,
    indexed: u64,
    recent: Recent,
    pub(crate) progress: BTreeMap<NodeId, Progress>,
    /// Those who follow this copy: how far they have read, and when they last said so.
    pub(crate) watchers: BTreeMap<NodeId, (u64, Instant)>,
    /// The neighbours that have handed over, each with how often it had returned by then.
    pub(crate) caught_up_with: BTreeMap<NodeId, u64>,
    pub(crate) catching_up: bool,
    /// A holder has asked authors to move on.
    pub(crate) is_said_crowded: bool,
}

pub(crate) struct Shard {
    pub(crate) key: ShardKey,
    pub(super) id: NodeId,
    pub(super) clock: Clock,
    pub(super) store: Arc<dyn Store>,
    pub(super) settings: Settings,
    pub(super) tasks: Tasks,
    pub(super) accounts: Arc<Accounts>,
    pub(super) rpc: Arc<Rpc>,
    pub(super) placement: Arc<Placement>,
    pub(crate) contents: Mutex<Contents>,
    /// Raised on every arrival.
    pub(crate) arrived: Signal,
    /// Raised when a holder or a watcher gets further.
    pub(crate) progressed: Signal,
    row_prefix: [u8; 16],
}

impl Contents {
    pub(crate) fn head(&self) -> u64 {
        self.own_head.max(self.foreign_head)
    }

    pub(crate) fn entry(&self, author: NodeId, slot: Slot) -> Option<Entry> {
        self.record_sets.get(&author)?.entries.get(&slot).copied()
    }

    pub(crate) fn arrivals_after(&self, arrival: u64) -> impl Iterator<Item = (u64, NodeId)> {
        let later = self.arrivals.range((Bound::Excluded(arrival), Bound::Unbounded));
        later.map(|(&arrival, &(author, _))| (arrival, author))
    }

    /// The digest of each author's records, or of one's.
    pub(crate) fn digests(&self, only: Option<NodeId>) -> Vec<(NodeId, u64)> {
        let record_sets =
            self.record_sets.range(only.map_or((Bound::Unbounded, Bound::Unbounded), |author| {
                (Bound::Included(author), Bound::Included(author))
            }));
        record_sets.map(|(&author, record_set)| (author, record_set.digest)).collect()
    }

    /// The digest of each author's live records, unless the index has yet to follow some of them.
    pub(crate) fn searchable_digests(&self) -> Vec<(NodeId, u64)> {
        let indexed = if self.index.is_some() { self.indexed } else { u64::MAX };
        let behind = BTreeSet::from_iter(self.arrivals_after(indexed).map(|(_, author)| author));
        let digests = self.record_sets.iter().map(|(&author, record_set)| (author, record_set.live_digest));
        digests.filter(|(author, digest)| *digest != 0 && !behind.contains(author)).collect()
    }

    fn replace(&mut self, author: NodeId, slot: Slot, entry: Option<Entry>) -> Option<Entry> {
        let old = self.record_sets.entry(author).or_default().replace(slot, entry);
        if let Some(old) = old {
            self.arrivals.remove(&old.arrival);
            self.index.iter_mut().for_each(|index| index.remove(old.arrival));
        }
        self.arrivals.extend(entry.map(|entry| (entry.arrival, (author, slot))));
        old
    }
}

/// One digest for several authors' record sets.
pub(crate) fn combined(digests: &[(NodeId, u64)]) -> u64 {
    // Two authors can have the same slot and version, which must not cancel out.
    let weighted = |&(author, digest): &(NodeId, u64)| digest.wrapping_mul(Slot(author.0).pair().0 | 1);
    digests.iter().map(weighted).fold(0, u64::wrapping_add)
}

impl Shard {
    pub(crate) fn new(key: ShardKey, node: &Rendezvous) -> Self {
        let hash = blake3::hash(&key.routing_key());
        Self {
            key,
            id: node.id,
            clock: node.clock.clone(),
            store: node.store.clone(),
            settings: node.settings,
            tasks: node.tasks.clone(),
            accounts: node.accounts.clone(),
            rpc: node.rpc.clone(),
            placement: node.placement.clone(),
            contents: Mutex::new(Contents { index: Index::for_topic(key.topic), ..Contents::default() }),
            arrived: Signal::default(),
            progressed: Signal::default(),
            row_prefix: std::array::from_fn(|i| hash.as_bytes()[i]),
        }
    }

    pub(crate) fn is_held_here(&self) -> bool {
        self.placement.holders(self.key).contains(&self.id)
    }

    /// How long holders are to keep this node's records without word from it.
    pub(crate) fn own_lease_us(&self) -> u64 {
        if self.key.topic == Topic::Checkpoints { CHECKPOINT_LEASE_US } else { self.settings.retention_us() }
    }

    fn lease_key(&self, author: NodeId) -> Vec<u8> {
        [&self.row_prefix[..], &author.0].concat()
    }

    fn row_key(&self, author: NodeId, slot: Slot) -> Vec<u8> {
        [&self.row_prefix[..], &author.0, &slot.0].concat()
    }

    pub(crate) fn save(&self, row: &Row, batch: &mut Batch) {
        batch.put(Table::Records, self.row_key(row.record.author, row.record.content.slot), row);
    }

    pub(crate) fn load(&self, author: NodeId, slot: Slot) -> Result<Option<Row>, StoreError> {
        self.store.load(Table::Records, &self.row_key(author, slot))
    }

    fn arrived_row(
        &self,
        recent: &Recent,
        arrival: u64,
        author: NodeId,
        slot: Slot,
    ) -> Result<Option<Row>, StoreError> {
        recent.get(arrival).map_or_else(|| self.load(author, slot), |row| Ok(Some(row.clone())))
    }

    fn replace(&self, contents: &mut Contents, author: NodeId, slot: Slot, entry: Option<Entry>) {
        let usage = |entry| record_set::usage(self.key.topic, entry);
        self.accounts.replace(author, usage(contents.replace(author, slot, entry)), usage(entry));
    }

    /// Notes a row that is in the store, under an arrival number higher than any before.
    pub(crate) fn admit(&self, contents: &mut Contents, row: &Row, arrival: u64) {
        let author = row.record.author;
        let record = &row.record.content;
        let body_bytes = record.body.as_ref().map_or(0, |body| body.len().try_into().unwrap_or(u32::MAX));
        let is_live = record.body.is_some();
        let is_movable = self.key.child(record.place).is_some();
        let entry = Entry { version: record.version, arrival, body_bytes, is_live, is_movable };
        self.replace(contents, author, record.slot, Some(entry));
        if record.slot == Slot::of_split(self.key.prefix) {
            let moved_before = record.body.as_deref().and_then(|body| decode(body).ok());
            contents.record_sets.entry(author).or_default().moved_before = moved_before;
        }
        if author == self.id || contents.index.is_some() {
            contents.recent.push(arrival, row.clone());
        }
        contents.expiring.extend(row.expires_us().map(|end| (end, arrival)));
        *if author == self.id { &mut contents.own_head } else { &mut contents.foreign_head } = arrival;
    }

    pub(crate) fn remove(&self, contents: &mut Contents, author: NodeId, slot: Slot, batch: &mut Batch) {
        self.replace(contents, author, slot, None);
        batch.delete(Table::Records, self.row_key(author, slot));
    }

    /// Keeps an author's records for `lease_us` more. The lease is rounded up, so that it is seldom written.
    pub(crate) fn renew(&self, contents: &mut Contents, author: NodeId, lease_us: u64, batch: &mut Batch) {
        let Some(record_set) = contents.record_sets.get_mut(&author) else { return };
        let wanted_until_us = self.clock.now_us().saturating_add(lease_us);
        if wanted_until_us > record_set.kept_until_us {
            record_set.kept_until_us = wanted_until_us.saturating_add(lease_us / 64);
            let lease = Lease { shard: self.key, author, kept_until_us: record_set.kept_until_us };
            batch.put(Table::Leases, self.lease_key(author), &lease);
        }
    }

    /// Loads arrivals for sending until a message is full. Those that have been replaced are passed over.
    pub(crate) fn page(
        &self,
        contents: &Contents,
        arrivals: &mut impl Iterator<Item = u64>,
    ) -> Result<(Vec<WireRecord>, Option<u64>), StoreError> {
        let mut records = Vec::new();
        let mut bytes = 0;
        let now_us = self.clock.now_us();
        for arrival in arrivals {
            let Some(&(author, slot)) = contents.arrivals.get(&arrival) else { continue };
            let Some(row) = self.arrived_row(&contents.recent, arrival, author, slot)? else { continue };
            let lease_us = match contents.record_sets.get(&author) {
                Some(record_set) if author != self.id => record_set.kept_until_us.saturating_sub(now_us),
                _ => self.own_lease_us(),
            };
            bytes += row.bytes();
            records.push(WireRecord { record: row.record, age: row.born.age(now_us), lease_us });
            if bytes >= PAGE_BYTES {
                return Ok((records, Some(arrival)));
            }
        }
        Ok((records, None))
    }

    /// Brings the index up to the arrivals so far. It follows them only where the shard is held or asked,
    /// so that an author does not pay to index its own records.
    pub(crate) async fn update_index(&self) -> Result<(), StoreError> {
        let head = self.contents.lock().head();
        while self.index_some(head)? {
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn index_some(&self, head: u64) -> Result<bool, StoreError> {
        let Contents { index: Some(index), indexed, arrivals, recent, .. } = &mut *self.contents.lock()
        else {
            return Ok(false);
        };
        for (&arrival, &(author, slot)) in arrivals.range(*indexed + 1..).take(INDEX_STEP) {
            if let Some(row) = self.arrived_row(recent, arrival, author, slot)?.filter(|_| !slot.is_split()) {
                index.insert(arrival, &row);
            }
            *indexed = arrival;
        }
        Ok(*indexed < head && arrivals.range(*indexed + 1..).next().is_some())
    }

    /// Drops the records past their lifetime or their author's lease or membership, and with
    /// `handed_over` all that others wrote.
    pub(crate) fn sweep(&self, contents: &mut Contents, handed_over: bool) -> Result<(), StoreError> {
        let now_us = self.clock.now_us();
        contents.recent = Recent::default();
        let expired = contents.expiring.extract_if(..(now_us, 0), |_| true);
        let mut doomed: Vec<_> =
            expired.filter_map(|(_, arrival)| contents.arrivals.get(&arrival).copied()).collect();
        for (&author, record_set) in &contents.record_sets {
            let has_lapsed =
                record_set.kept_until_us <= now_us || !self.rpc.role(author).counts_in(self.key.topic);
            if author != self.id && (handed_over || has_lapsed) {
                doomed.extend(record_set.entries.keys().map(|&slot| (author, slot)));
            }
        }
        let mut batch = Batch::default();
        for (author, slot) in doomed {
            self.remove(contents, author, slot, &mut batch);
        }
        for (author, _) in contents.record_sets.extract_if(.., |_, record_set| record_set.entries.is_empty())
        {
            batch.delete(Table::Leases, self.lease_key(author));
        }
        self.store.commit(batch)
    }
}
