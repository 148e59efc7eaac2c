//! Whether the holders have this node's records yet.

use std::collections::BTreeMap;

use netx_schemas::shard::{Prefix, ShardKey, Slot, Topic};
use netx_store::StoreError;

use super::Rendezvous;
use crate::either;

/// Where a transaction's records stand in this node's shards.
#[derive(Clone, Debug, Default)]
pub struct Announced(BTreeMap<ShardKey, u64>);

impl Announced {
    pub(crate) fn note(&mut self, shard: ShardKey, arrival: u64) {
        let latest = self.0.entry(shard).or_default();
        *latest = arrival.max(*latest);
    }
}

/// How far this node's records in a topic have got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicationStatus {
    /// A majority of the holders in reach have them on disk.
    Confirmed,
    /// Not yet.
    Pending,
    /// No holder in reach takes them.
    Refused,
}

impl Rendezvous {
    /// Where this node's present records in some slots stand, for those that it has.
    pub fn announced(&self, slots: impl IntoIterator<Item = (Topic, Prefix, Slot)>) -> Announced {
        let mut announced = Announced::default();
        // So that no record is looked for between a new marker and the copies that it points to.
        let _authoring = self.authoring.lock();
        for (topic, place, slot) in slots {
            let home = self.home(topic.into(), place, &mut announced);
            let entry =
                self.existing_shard(home).and_then(|shard| shard.contents.lock().entry(self.id, slot));
            entry.into_iter().for_each(|entry| announced.note(home, entry.arrival));
        }
        announced
    }

    /// How far announced records have got, taking the worst of their shards.
    pub fn replication(&self, announced: &Announced) -> ReplicationStatus {
        let statuses: Vec<_> =
            announced.0.iter().map(|(&key, &arrival)| self.replication_in(key, arrival)).collect();
        let mut worst_first = [ReplicationStatus::Refused, ReplicationStatus::Pending].into_iter();
        worst_first.find(|replication| statuses.contains(replication)).unwrap_or(ReplicationStatus::Confirmed)
    }

    fn replication_in(&self, key: ShardKey, arrival: u64) -> ReplicationStatus {
        let Some(shard) = self.existing_shard(key) else { return ReplicationStatus::Confirmed };
        let holders = self.placement.holders(shard.key);
        let contents = shard.contents.lock();
        let mut willing = 0;
        let mut having = 0;
        for holder in holders {
            let progress = contents.progress.get(&holder).copied().unwrap_or_default();
            // The sender's own copy of a mailbox is no help once it is gone.
            let is_self = holder == self.id;
            if is_self && matches!(key.topic, Topic::Mailbox(_)) {
                continue;
            }
            let has = is_self || progress.own >= arrival;
            having += usize::from(has);
            willing += usize::from(has || progress.refused < arrival);
        }
        match willing {
            0 => ReplicationStatus::Refused,
            _ if having > willing / 2 => ReplicationStatus::Confirmed,
            _ => ReplicationStatus::Pending,
        }
    }

    /// Waits until announced records are on this disk and no longer pending. Holders that do not answer
    /// are replaced, so it ends even if this node is alone.
    pub async fn settle(&self, announced: &Announced) -> Result<ReplicationStatus, StoreError> {
        self.store.sync().await?;
        for (&key, &arrival) in &announced.0 {
            let Some(shard) = self.existing_shard(key) else { continue };
            self.placement.locate(shard.key).await;
            let settled = || self.replication_in(key, arrival) != ReplicationStatus::Pending;
            either(shard.progressed.until(settled), self.rpc.membership.until(settled)).await;
            shard.let_watchers_read(arrival).await;
            if self.replication_in(key, arrival) == ReplicationStatus::Refused {
                return Ok(ReplicationStatus::Refused);
            }
        }
        Ok(ReplicationStatus::Confirmed)
    }
}
