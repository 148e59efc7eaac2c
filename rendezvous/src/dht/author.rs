//! Writing this node's own records, together with the rows that they speak of.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, DerefMut},
    sync::{Arc, atomic::Ordering},
};

use bytes::Bytes;
use netx_schemas::{
    Signed,
    census::Extent,
    shard::{Prefix, Record, ShardKey, Slot, Topic},
};
use netx_store::{Batch, StoreError};

use super::{Announced, Moment, Rendezvous, row::Row, shard::Shard};

/// A transaction on rows that also changes this node's records.
pub struct Transaction<'a> {
    rows: netx_store::Transaction<'a>,
    records: BTreeMap<(Topic, Slot), Record>,
    retention_us: u64,
}

impl<'a> Deref for Transaction<'a> {
    type Target = netx_store::Transaction<'a>;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.rows
    }
}

impl Transaction<'_> {
    /// Sets one of this node's records, which lasts until it is changed.
    pub fn announce(&mut self, topic: Topic, place: Prefix, slot: Slot, body: Bytes) {
        self.stage(Record { topic, place, slot, version: 0, lifetime_us: None, body: Some(body) });
    }

    /// Sets one of this node's records for the retention period. Without a body it is a tombstone.
    pub fn announce_expiring(&mut self, topic: Topic, place: Prefix, slot: Slot, body: Option<Bytes>) {
        self.announce_for(self.retention_us, topic, place, slot, body);
    }

    /// Sets one of this node's records for a time.
    pub fn announce_for(
        &mut self,
        lifetime_us: u64,
        topic: Topic,
        place: Prefix,
        slot: Slot,
        body: Option<Bytes>,
    ) {
        self.stage(Record { topic, place, slot, version: 0, lifetime_us: Some(lifetime_us), body });
    }

    fn stage(&mut self, record: Record) {
        self.records.insert((record.topic, record.slot), record);
    }
}

impl Rendezvous {
    /// Runs `change`, alone among transactions, and applies what it did unless it fails. The records are
    /// signed as one batch. Nothing is synced.
    pub fn transact<T, E: From<StoreError>>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<(T, Announced), E> {
        let _authoring = self.authoring.lock();
        let mut transaction = Transaction {
            rows: netx_store::Transaction::new(&*self.store),
            records: BTreeMap::new(),
            retention_us: self.settings.retention_us(),
        };
        let output = change(&mut transaction)?;
        let Transaction { rows, records, .. } = transaction;
        let batch = rows.into_batch();
        let mut announced = Announced::default();
        let housed =
            records.into_values().map(|it| (self.home(it.topic.into(), it.place, &mut announced), it));
        let rows = self.sign(housed.collect());
        self.write_rows(batch, &rows, &mut announced)?;
        Ok((output, announced))
    }

    /// The shard, at or below one, where this node keeps records of a place. Its markers on the way are noted.
    pub(crate) fn home(&self, mut shard: ShardKey, place: Prefix, announced: &mut Announced) -> ShardKey {
        while let Some(child) = shard.child(place)
            && let Some(marker) = self.existing_shard(shard).and_then(|shard| shard.own_marker())
        {
            announced.note(shard, marker);
            shard = child;
        }
        shard
    }

    /// From the clock, so that a node restored from a backup does not repeat a version.
    pub(crate) fn next_version(&self) -> u64 {
        let version = self.clock.now_us().max(self.last_version.load(Ordering::Relaxed).saturating_add(1));
        self.last_version.fetch_max(version, Ordering::Relaxed);
        version
    }

    /// Signs records shard by shard, so that a holder has few signatures to check.
    pub(crate) fn sign(&self, mut records: Vec<(ShardKey, Record)>) -> Vec<Row> {
        let version = self.next_version();
        let born = Moment::at(self.clock.now_us());
        records.sort_by_key(|&(shard, _)| shard);
        let (prefixes, records): (Vec<_>, Vec<_>) =
            records.into_iter().map(|(shard, record)| (shard.prefix, Record { version, ..record })).unzip();
        let signed = Signed::batch(&self.keys.identity, records);
        prefixes.into_iter().zip(signed).map(|(prefix, record)| Row { prefix, record, born }).collect()
    }

    /// Writes this node's own rows with a batch, and has them announced. The caller holds `authoring`.
    pub(crate) fn write_rows(
        self: &Arc<Self>,
        mut batch: Batch,
        rows: &[Row],
        announced: &mut Announced,
    ) -> Result<(), StoreError> {
        let by_shard: Vec<_> = rows
            .chunk_by(|a, b| a.shard() == b.shard())
            .map(|rows| (self.shard(rows[0].shard()), rows))
            .collect();
        for (shard, rows) in &by_shard {
            rows.iter().for_each(|row| shard.save(row, &mut batch));
        }
        self.store.commit(batch)?;
        for (shard, rows) in by_shard {
            let mut contents = shard.contents.lock();
            rows.iter().for_each(|row| shard.admit(&mut contents, row, self.next_arrival()));
            announced.note(shard.key, contents.own_head);
            shard.arrived.raise();
        }
        Ok(())
    }

    /// The slots of this node's live records in a topic that never splits, and the bytes of their bodies.
    pub fn own_slots(&self, topic: Topic) -> (BTreeSet<Slot>, u64) {
        let Some(shard) = self.existing_shard(topic.into()) else { return Default::default() };
        let contents = shard.contents.lock();
        let Some(record_set) = contents.record_sets.get(&self.id) else { return Default::default() };
        (
            record_set.entries.iter().filter(|(_, entry)| entry.is_live).map(|(&slot, _)| slot).collect(),
            record_set.body_bytes,
        )
    }

    /// Whether this node has any live record in a topic.
    pub fn has_own(&self, topic: Topic) -> bool {
        self.own_digest(topic) != 0
    }

    /// The digest of this node's live records in a topic, or zero for none. If the topic has split, it is that of
    /// the last shard with any, which is where a lone record has moved to.
    pub fn own_digest(&self, topic: Topic) -> u64 {
        let digest = |shard: &Arc<Shard>| Some(shard.contents.lock().record_sets.get(&self.id)?.live_digest);
        self.shards_of(topic).iter().filter_map(digest).rfind(|&digest| digest != 0).unwrap_or(0)
    }

    /// The extent of this node's live records in a topic that never splits.
    pub fn own_extent(&self, topic: Topic) -> Extent {
        let Some(shard) = self.existing_shard(topic.into()) else { return Extent::default() };
        let contents = shard.contents.lock();
        let entries = contents.record_sets.get(&self.id).into_iter().flat_map(|it| it.entries.values());
        entries.filter(|entry| entry.is_live).fold(Extent::default(), |extent, entry| Extent {
            version: extent.version.max(entry.version),
            records: extent.records + 1,
        })
    }

    /// The body of one of this node's records in a topic that never splits.
    pub fn own_body(&self, topic: Topic, slot: Slot) -> Result<Option<Bytes>, StoreError> {
        let Some(shard) = self.existing_shard(topic.into()) else { return Ok(None) };
        Ok(shard.load(self.id, slot)?.and_then(|row| row.record.content.body))
    }

    /// Calls `listener` with each record of this node's that a holder has and this node has lost, as
    /// after restoring a backup. Unless the listener writes its slot anew, the record is adopted.
    pub fn on_orphan(&self, listener: impl Fn(&Record) -> Result<(), StoreError> + Send + Sync + 'static) {
        self.orphan_listeners.lock().push(Arc::new(listener));
    }
}
