//! Writing this node's own records, together with the rows that they speak of.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::{Arc, atomic::Ordering},
};

use bytes::Bytes;
use netx_schemas::{
    Signed, Table, decode, encode,
    shard::{Prefix, Record, Slot, Topic},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Batch, Moment, Overlay, Rendezvous, StoreError, either, shard::Row};

/// Changes to rows and records that take effect together. It reads its own writes.
pub struct Transaction<'a> {
    overlay: &'a Overlay,
    rows: BTreeMap<(Table, Vec<u8>), Option<Bytes>>,
    records: BTreeMap<(Topic, Slot), Record>,
}

impl Transaction<'_> {
    /// One row.
    pub fn load<T: DeserializeOwned>(&self, table: Table, key: &[u8]) -> Result<Option<T>, StoreError> {
        match self.rows.get(&(table, key.to_vec())) {
            Some(staged) => Ok(staged.as_deref().map(decode).transpose()?),
            None => self.overlay.store.load(table, key),
        }
    }

    /// Whether any row begins with a prefix, or did before this transaction.
    pub fn has_prefix(&self, table: Table, prefix: &[u8]) -> Result<bool, StoreError> {
        let mut staged = self.rows.range((table, prefix.to_vec())..);
        if staged.next().is_some_and(|((found, key), _)| *found == table && key.starts_with(prefix)) {
            return Ok(true);
        }
        let first = self.overlay.store.scan(table, (Bound::Included(prefix), Bound::Unbounded), 1)?;
        Ok(first.first().is_some_and(|(key, _)| key.starts_with(prefix)))
    }

    /// Sets a row.
    pub fn put(&mut self, table: Table, key: impl Into<Vec<u8>>, value: &impl Serialize) {
        self.rows.insert((table, key.into()), Some(encode(value)));
    }

    /// Deletes a row.
    pub fn delete(&mut self, table: Table, key: impl Into<Vec<u8>>) {
        self.rows.insert((table, key.into()), None);
    }

    /// Sets one of this node's records, which lasts until it is changed.
    pub fn announce(&mut self, topic: Topic, place: Prefix, slot: Slot, body: Bytes) {
        self.stage(Record { topic, place, slot, version: 0, lifetime_us: None, body: Some(body) });
    }

    /// Sets one of this node's records for the retention period. Without a body it is a tombstone.
    pub fn announce_fading(&mut self, topic: Topic, place: Prefix, slot: Slot, body: Option<Bytes>) {
        let lifetime_us = Some(self.overlay.settings.retention_us());
        self.stage(Record { topic, place, slot, version: 0, lifetime_us, body });
    }

    fn stage(&mut self, record: Record) {
        self.records.insert((record.topic, record.slot), record);
    }
}

/// Where a transaction's records stand in this node's shards.
#[derive(Clone, Debug, Default)]
pub struct Announced(BTreeMap<Topic, u64>);

/// How far this node's records in a topic have got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// A majority of the holders in reach have them on disk.
    Confirmed,
    /// Not yet.
    Pending,
    /// No holder in reach takes them.
    Refused,
}

impl Rendezvous {
    /// Runs `change`, alone among transactions, and applies what it did unless it fails. The records are
    /// signed as one batch. Nothing is synced.
    pub fn transact<T, E: From<StoreError>>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<(T, Announced), E> {
        let _authoring = self.authoring.lock();
        let mut transaction =
            Transaction { overlay: &self.overlay, rows: BTreeMap::new(), records: BTreeMap::new() };
        let output = change(&mut transaction)?;
        let Transaction { rows, records, .. } = transaction;
        let mut batch =
            Batch { changes: rows.into_iter().map(|((table, key), value)| (table, key, value)).collect() };

        // From the clock, so that a node restored from a backup does not repeat a version.
        let now_us = self.overlay.clock.now_us();
        let version = now_us.max(self.last_version.load(Ordering::Relaxed).saturating_add(1));
        self.last_version.fetch_max(version, Ordering::Relaxed);
        let versioned = records.into_values().map(|record| Record { version, ..record });
        let rows: Vec<Row> = (Signed::batch(&self.overlay.identity, versioned).into_iter())
            .map(|record| Row { prefix: Prefix::default(), record, born: Moment::at(now_us) })
            .collect();
        let by_shard: Vec<_> = (rows.chunk_by(|a, b| a.record.content.topic == b.record.content.topic))
            .map(|rows| (self.shard(rows[0].record.content.topic.into()), rows))
            .collect();
        for (shard, rows) in &by_shard {
            rows.iter().for_each(|row| shard.save(row, &mut batch));
        }
        self.overlay.store.commit(batch)?;

        let mut announced = Announced::default();
        for (shard, rows) in by_shard {
            let mut contents = shard.contents.lock();
            rows.iter().for_each(|row| shard.admit(&mut contents, row, self.next_arrival()));
            announced.0.insert(shard.key.topic, contents.own_head);
            shard.arrived.raise();
        }
        Ok((output, announced))
    }

    /// Where this node's present records in some slots stand, for those that it has.
    pub fn announced(&self, slots: impl IntoIterator<Item = (Topic, Slot)>) -> Announced {
        let mut announced = Announced::default();
        for (topic, slot) in slots {
            let shard = self.existing_shard(topic.into());
            if let Some(entry) = shard.and_then(|shard| shard.contents.lock().entry(self.overlay.id, slot)) {
                let arrival = announced.0.entry(topic).or_default();
                *arrival = entry.arrival.max(*arrival);
            }
        }
        announced
    }

    /// How far announced records have got, taking the worst of their topics.
    pub fn standing(&self, announced: &Announced) -> Standing {
        let standings: Vec<_> =
            announced.0.iter().map(|(&topic, &arrival)| self.standing_in(topic, arrival)).collect();
        let mut worst_first = [Standing::Refused, Standing::Pending].into_iter();
        worst_first.find(|standing| standings.contains(standing)).unwrap_or(Standing::Confirmed)
    }

    fn standing_in(&self, topic: Topic, arrival: u64) -> Standing {
        let Some(shard) = self.existing_shard(topic.into()) else { return Standing::Confirmed };
        let holders = self.overlay.holders(shard.key);
        let contents = shard.contents.lock();
        let (mut willing, mut having) = (0, 0);
        for holder in holders {
            let progress = contents.progress.get(&holder).copied().unwrap_or_default();
            // The sender's own copy of a mailbox is no help once it is gone.
            let is_self = holder == self.overlay.id;
            if is_self && matches!(topic, Topic::Mailbox(_)) {
                continue;
            }
            let has = is_self || progress.own >= arrival;
            having += usize::from(has);
            willing += usize::from(has || progress.refused < arrival);
        }
        match willing {
            0 => Standing::Refused,
            _ if having > willing / 2 => Standing::Confirmed,
            _ => Standing::Pending,
        }
    }

    /// Waits until announced records are on this disk and no longer pending. Holders that do not answer
    /// are replaced, so it ends even if this node is alone.
    pub async fn settle(&self, announced: &Announced) -> Result<Standing, StoreError> {
        self.overlay.store.sync().await?;
        for (&topic, &arrival) in &announced.0 {
            let Some(shard) = self.existing_shard(topic.into()) else { continue };
            self.overlay.locate(shard.key).await;
            let settled = || self.standing_in(topic, arrival) != Standing::Pending;
            either(shard.progressed.until(settled), self.overlay.membership.until(settled)).await;
            shard.let_watchers_read(arrival).await;
            if self.standing_in(topic, arrival) == Standing::Refused {
                return Ok(Standing::Refused);
            }
        }
        Ok(Standing::Confirmed)
    }

    /// The slots of this node's live records in a topic, and the bytes of their bodies.
    pub fn own_slots(&self, topic: Topic) -> (BTreeSet<Slot>, u64) {
        let Some(shard) = self.existing_shard(topic.into()) else { return Default::default() };
        let contents = shard.contents.lock();
        let Some(shelf) = contents.shelves.get(&self.overlay.id) else { return Default::default() };
        (
            shelf.entries.iter().filter(|(_, entry)| entry.is_live).map(|(&slot, _)| slot).collect(),
            shelf.body_bytes,
        )
    }

    /// Whether this node has any live record in a topic.
    pub fn has_own(&self, topic: Topic) -> bool {
        self.existing_shard(topic.into()).is_some_and(|shard| {
            let shelves = &shard.contents.lock().shelves;
            shelves
                .get(&self.overlay.id)
                .is_some_and(|shelf| shelf.entries.values().any(|entry| entry.is_live))
        })
    }

    /// The body of one of this node's records.
    pub fn own_body(&self, topic: Topic, slot: Slot) -> Result<Option<Bytes>, StoreError> {
        let Some(shard) = self.existing_shard(topic.into()) else { return Ok(None) };
        Ok(shard.load(self.overlay.id, slot)?.and_then(|row| row.record.content.body))
    }

    /// Calls `listener` with each record of this node's that a holder has and this node has lost, as
    /// after restoring a backup. Unless the listener writes its slot anew, the record is adopted.
    pub fn on_stray(&self, listener: impl Fn(&Record) -> Result<(), StoreError> + Send + Sync + 'static) {
        self.stray_listeners.lock().push(Arc::new(listener));
    }
}
