//! Dropping events when their time is up, and saying so when this node has been away for longer than that.

use netx_rendezvous::Transaction;
use netx_schemas::delivery::{GapReason, SubscriptionId};
use netx_store::{
    Batch, StoreError, Table,
    keys::{SWEPT_ROWS_MAX, all_rows, counter, delete_prefix, key, leading_number},
    micros,
};
use tokio::task::yield_now;

use super::{
    Inbox,
    distinct::Deduplicator,
    writer::{EventWriter, Heard, StoredEvent},
};
use crate::settings::SWEEP_INTERVAL;

/// The note of being in touch is renewed after this part of the retention period.
const IN_TOUCH_NOTES_PER_RETENTION: u64 = 64;

impl Inbox {
    pub(crate) async fn sweep(&self) -> Result<(), StoreError> {
        self.report_absence(!self.rpc.is_cut_off())?;
        self.tidy_directory()?;
        let oldest_us = self.clock.now_us().saturating_sub(self.settings.retention_us());
        let overdue: Vec<SubscriptionId> = (self.registry.lock().subscriptions.iter())
            .filter(|(_, it)| it.progress.oldest.is_some_and(|(_, stored_us)| stored_us < oldest_us))
            .map(|(&id, _)| id)
            .collect();
        for id in overdue {
            while !self.write(|writer| self.prune_events(writer, id, oldest_us))? {
                yield_now().await;
            }
        }
        while !(self.prune_bodies(oldest_us)? && self.purge_removed()?) {
            yield_now().await;
        }
        if self.registry.lock().unsynced.is_empty() { Ok(()) } else { self.flush().await }
    }

    /// Others keep an absent node's subscriptions for the retention period, so after that anything may be missing.
    pub(super) fn report_absence(&self, is_in_touch: bool) -> Result<(), StoreError> {
        let now_us = self.clock.now_us();
        let retention_us = self.settings.retention_us();
        let noted_us: Option<u64> = self.store.load(Table::Counters, counter::IN_TOUCH)?;
        let away_us = noted_us.map(|noted_us| now_us.saturating_sub(noted_us));
        // The note is renewed only by a sweep, which a short retention period may well end before.
        let is_too_long = away_us > Some(retention_us.max(2 * micros(SWEEP_INTERVAL)));
        let is_due = away_us
            .is_none_or(|away_us| is_in_touch && away_us > retention_us / IN_TOUCH_NOTES_PER_RETENTION);
        if !is_too_long && !is_due {
            return Ok(());
        }
        self.write(|writer| {
            writer.change.rows.put(Table::Counters, counter::IN_TOUCH, &now_us);
            if is_too_long { writer.report_gap(None, None, GapReason::Absence) } else { Ok(()) }
        })
    }

    /// True if no old event is left.
    fn prune_events(
        &self,
        writer: &mut EventWriter<'_, '_>,
        id: SubscriptionId,
        oldest_us: u64,
    ) -> Result<bool, StoreError> {
        let Some((first, _)) = writer.progress(id).and_then(|progress| progress.oldest) else {
            return Ok(true);
        };
        let is_distinct = writer.registry.subscriptions[&id].distinct;
        let rows = &mut writer.change.rows;
        let mut oldest = None;
        for (count, row) in self.store.rows::<StoredEvent>(Table::Events, &key(id), &key(first)).enumerate() {
            let (row, event) = row?;
            if event.stored_us >= oldest_us || count == SWEPT_ROWS_MAX {
                oldest = Some((event.seq, event.stored_us));
                break;
            }
            rows.delete(Table::Events, row);
            if let Some((publication_ref, seen)) = event.event_body.seen(id) {
                rows.delete(Table::Seen, seen);
                if is_distinct {
                    Deduplicator { rows, subscription: id }.note_pruned(publication_ref.id)?;
                }
                let marks = key(id).and(publication_ref.publisher);
                let mut heard: Heard = rows.load(Table::Heard, &marks)?.unwrap_or_default();
                heard.forgotten = heard.forgotten.max(publication_ref.number);
                rows.put(Table::Heard, marks, &heard);
            }
        }
        if let Some(progress) = writer.progress(id) {
            progress.oldest = oldest;
        }
        Ok(oldest.is_none_or(|(_, stored_us)| stored_us >= oldest_us))
    }

    /// Lets a subscription have documents again that are older than events which it has forgotten.
    pub(super) fn allow_replay(
        &self,
        rows: &mut Transaction<'_>,
        id: SubscriptionId,
    ) -> Result<(), StoreError> {
        for row in self.store.rows::<Heard>(Table::Heard, &key(id), &[]) {
            let (marks, mut heard) = row?;
            heard.forgotten = 0;
            rows.put(Table::Heard, marks, &heard);
        }
        Ok(())
    }

    fn prune_bodies(&self, oldest_us: u64) -> Result<bool, StoreError> {
        let store = &self.store;
        let mut batch = Batch::default();
        for row in store.raw_rows(Table::Received, &[], &[]).take(SWEPT_ROWS_MAX) {
            let (row, _) = row?;
            if leading_number(&row) >= oldest_us {
                break;
            }
            batch.delete(Table::Received, row);
        }
        let is_done = batch.changes.len() < SWEPT_ROWS_MAX;
        store.commit(batch).map(|()| is_done)
    }

    fn purge_removed(&self) -> Result<bool, StoreError> {
        let store = &*self.store;
        let mut batch = Batch::default();
        let mut removed = all_rows::<SubscriptionId>(store, Table::Removed);
        for id in removed.by_ref().take(64) {
            let prefix = key(id?);
            for table in [Table::Events, Table::Seen, Table::Heard] {
                if !delete_prefix(store, table, &prefix)? {
                    return store.commit(batch).map(|()| false);
                }
            }
            batch.delete(Table::Removed, prefix);
        }
        store.commit(batch).map(|()| removed.next().is_none())
    }
}
