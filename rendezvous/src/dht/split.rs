//! Moving this node's records out of a crowded shard, into its sixteen children.
//!
//! Nothing has to be agreed. Each author moves its own records, and leaves a marker that sends readers on.
//! Those of an absent author stay where they are, and readers read the parent too. The marker first only
//! points. Once the children have the records, it also tells the parent's holders to drop them.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use netx_schemas::{
    NodeId, encode,
    shard::{Record, ShardKey, Slot, Topic},
};
use netx_store::{Batch, StoreError};
use tokio::time::sleep;

use super::{
    Announced, RETRY, Rendezvous, ReplicationStatus,
    row::Row,
    shard::{Contents, Shard},
};
use crate::either;

/// With fewer members than this, children would only fall on the same nodes. Each level needs four times as many.
const MEMBERS_TO_SPLIT: usize = 8;

impl Contents {
    /// Whether some author has records below this shard.
    pub(crate) fn is_split(&self) -> bool {
        self.record_sets.values().any(|record_set| record_set.moved_before.is_some())
    }
}

impl Shard {
    /// Whether authors should move on, as far as this copy shows.
    pub(crate) fn is_crowded(&self, contents: &Contents) -> bool {
        let is_full = || {
            contents.arrivals.len() > self.settings.shard_records_max
                && self.rpc.members.lock().present() >= MEMBERS_TO_SPLIT << (2 * self.key.prefix.depth())
        };
        self.key.children().next().is_some() && (is_full() || contents.is_split())
    }

    pub(crate) fn note_crowded(&self, is_crowded: bool) {
        if is_crowded && !std::mem::replace(&mut self.contents.lock().is_said_crowded, true) {
            self.progressed.raise();
        }
    }

    /// Whether a record is one that its author has since moved to a child.
    pub(crate) fn has_moved(&self, contents: &Contents, author: NodeId, record: &Record) -> bool {
        let moved_before = contents.record_sets.get(&author).and_then(|record_set| record_set.moved_before);
        Some(record.version) < moved_before && self.key.child(record.place).is_some()
    }

    pub(crate) fn drop_moved(&self, contents: &mut Contents, author: NodeId, batch: &mut Batch) {
        let Some(record_set) = contents.record_sets.get(&author) else { return };
        let moved = record_set
            .entries
            .iter()
            .filter(|(_, it)| it.is_movable && Some(it.version) < record_set.moved_before);
        for slot in moved.map(|(&slot, _)| slot).collect::<Vec<_>>() {
            self.remove(contents, author, slot, batch);
        }
    }

    /// The arrival of this node's marker, if it has one here.
    pub(crate) fn own_marker(&self) -> Option<u64> {
        let marker = self.contents.lock().entry(self.id, Slot::of_split(self.key.prefix))?;
        marker.is_live.then_some(marker.arrival)
    }

    fn has_own_to_move(&self, contents: &Contents) -> bool {
        contents.record_sets.get(&self.id).is_some_and(|record_set| record_set.movable > 0)
    }
}

impl Rendezvous {
    /// The shards of a topic that this node has a copy of.
    pub(crate) fn shards_of(&self, topic: Topic) -> Vec<Arc<Shard>> {
        let shards = self.shards.lock();
        let later = shards.range(ShardKey::from(topic)..).map(|(_, shard)| shard);
        later.take_while(|shard| shard.key.topic == topic).cloned().collect()
    }

    pub(crate) async fn split_when_crowded(self: &Arc<Self>, shard: &Arc<Shard>) {
        let is_due = || {
            let contents = shard.contents.lock();
            shard.has_own_to_move(&contents) && (contents.is_said_crowded || shard.is_crowded(&contents))
        };
        loop {
            either(shard.arrived.until(is_due), shard.progressed.until(is_due)).await;
            if let Err(error) = self.move_down(shard).await {
                tracing::warn!(%error, shard = ?shard.key, "cannot split a shard");
            }
            sleep(RETRY).await;
        }
    }

    async fn move_down(self: &Arc<Self>, shard: &Arc<Shard>) -> Result<(), StoreError> {
        while !self.recall_before_moving(shard).await {
            sleep(4 * RETRY).await;
        }
        let (announced, moved_before) = self.copy_down(shard)?;
        while self.settle(&announced).await? != ReplicationStatus::Confirmed || self.rpc.is_cut_off() {
            sleep(4 * RETRY).await;
        }
        let _authoring = self.authoring.lock();
        self.mark(shard, Some(moved_before))?;
        let mut batch = Batch::default();
        shard.drop_moved(&mut shard.contents.lock(), self.id, &mut batch);
        self.store.commit(batch)
    }

    /// After a restore, the holders may have later records than this node's, which its marker would have them drop
    /// unseen. False if that failed with one of them.
    async fn recall_before_moving(&self, shard: &Shard) -> bool {
        let others = self.placement.holders(shard.key).into_iter().filter(|&holder| holder != self.id);
        let recall = |holder| shard.reconcile_and_recall(holder, Some(self.id), Duration::ZERO);
        join_all(others.map(recall)).await.iter().all(Result::is_ok)
    }

    /// Returns where the copies stand, and a version that is higher than any of theirs.
    fn copy_down(self: &Arc<Self>, shard: &Arc<Shard>) -> Result<(Announced, u64), StoreError> {
        let _authoring = self.authoring.lock();
        let own = self.id;
        if shard.own_marker().is_none() {
            self.mark(shard, Some(0))?;
        }
        let slots: Vec<Slot> = (shard.contents.lock().record_sets.get(&own).iter())
            .flat_map(|record_set| {
                record_set.entries.iter().filter(|(_, entry)| entry.is_movable).map(|(&slot, _)| slot)
            })
            .collect();
        let mut announced = Announced::default();
        let mut copies = Vec::new();
        for slot in slots {
            let Some(row) = shard.load(own, slot)? else { continue };
            let home = self.shard(self.home(shard.key, row.record.content.place, &mut announced));
            let there = home.contents.lock().entry(own, slot);
            match there.filter(|entry| entry.version >= row.record.content.version) {
                Some(entry) => announced.note(home.key, entry.arrival),
                None => copies.push(Row { prefix: home.key.prefix, ..row }),
            }
        }
        copies.sort_by_key(|row| row.prefix);
        self.write_rows(Batch::default(), &copies, &mut announced)?;
        Ok((announced, self.next_version()))
    }

    /// Removes this node's marker once it has nothing left below the shard.
    pub(crate) fn unmark_if_empty(self: &Arc<Self>, shard: &Shard) -> Result<(), StoreError> {
        if shard.own_marker().is_none() {
            return Ok(());
        }
        let _authoring = self.authoring.lock();
        let mut children = shard.key.children().filter_map(|child| self.existing_shard(child));
        if children.any(|child| child.contents.lock().record_sets.contains_key(&self.id))
            || shard.has_own_to_move(&shard.contents.lock())
        {
            return Ok(());
        }
        shard.contents.lock().is_said_crowded = false;
        self.mark(shard, None)
    }

    /// Writes the marker, or its tombstone. The caller holds `authoring`.
    fn mark(self: &Arc<Self>, shard: &Shard, moved_before: Option<u64>) -> Result<(), StoreError> {
        let ShardKey { topic, prefix } = shard.key;
        let marker = Record {
            topic,
            place: prefix,
            slot: Slot::of_split(prefix),
            version: 0,
            lifetime_us: moved_before.is_none().then(|| self.settings.retention_us()),
            body: moved_before.as_ref().map(encode),
        };
        self.write_rows(Batch::default(), &self.sign(vec![(shard.key, marker)]), &mut Announced::default())
    }
}
