//! Deleting what an outbox no longer needs.
//!
//! An entry is kept for the retention period even once acknowledged, so that a node restored from a backup can be
//! brought up to date. It goes sooner if it is acknowledged and its document has expired, since it would then deliver
//! nothing. Only the first of these can cost a subscriber anything, so only that is noted as lapsed.

use std::collections::BTreeMap;

use netx_schemas::{NodeId, delivery::SubscriptionId};
use netx_store::{
    Batch, StoreError, Table,
    keys::{SWEPT_ROWS_MAX, delete_prefix, key, trailing_number},
    micros,
};

use super::{
    chunk::{Chunk, Expiring},
    outbox::Outbox,
    session::Session,
};
use crate::{
    schedule::{after_backoff, after_end, due},
    settings::SILENCE_MIN,
};

/// The note of a node's last answer is renewed after this part of the retention period.
const CONTACT_NOTES_PER_RETENTION: u64 = 64;

impl Outbox {
    /// Prunes some of the entries whose documents have expired. True if that was all.
    pub(super) fn prune_expired(&self) -> Result<bool, StoreError> {
        let now_us = self.clock.now_us();
        let retention_us = self.settings.retention_us();
        let mut work = 0;
        for row in due::<Expiring>(&*self.store, Table::OutboxExpiries, now_us) {
            let (row, Expiring { filled_us, chunks }) = row?;
            let mut unacknowledged = Expiring { filled_us, chunks: Vec::new() };
            let mut lasting = Expiring { filled_us, chunks: Vec::new() };
            let mut next_end_us = u64::MAX;
            for (node, last) in chunks {
                work += 1;
                let Some(session) = self.session(node) else { continue };
                let offsets = session.state.lock().offsets;
                if last <= offsets.floor.count {
                    continue;
                }
                if last > offsets.acknowledged {
                    unacknowledged.chunks.push((node, last));
                } else if let Some(chunk) = self.store.load::<Chunk>(Table::Outbox, &key(node).and(last))? {
                    work += chunk.entries.len();
                    if let Some(end_us) = self.prune_chunk(&session, chunk, now_us)? {
                        lasting.chunks.push((node, last));
                        next_end_us = next_end_us.min(end_us);
                    }
                }
            }
            let mut batch = Batch::default();
            batch.delete(Table::OutboxExpiries, row);
            unacknowledged.schedule(&mut batch, after_backoff(now_us, filled_us), retention_us);
            lasting.schedule(&mut batch, after_end(now_us, next_end_us), retention_us);
            self.store.commit(batch)?;
            if work >= SWEPT_ROWS_MAX {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Blanks a chunk's expired entries, and returns when the next of the rest expires.
    fn prune_chunk(
        &self,
        session: &Session,
        mut chunk: Chunk,
        now_us: u64,
    ) -> Result<Option<u64>, StoreError> {
        let node = session.node;
        let mut batch = Batch::default();
        chunk.entries.retain(|entry| entry.expires_us.is_none_or(|end_us| end_us > now_us));
        session.state.lock().oldest_us = 0;
        // Behind an entry that lasts, blanks would otherwise leave a row for each pass.
        let before = self.store.load::<Chunk>(Table::Outbox, &key(node).and(chunk.previous.count))?;
        if let Some(blank) =
            before.filter(|it| it.entries.is_empty() && it.last.incarnation == chunk.last.incarnation)
        {
            batch.delete(Table::Outbox, blank.key(node));
            chunk.previous = blank.previous;
        }
        batch.put(Table::Outbox, chunk.key(node), &chunk);
        self.store.commit(batch).map(|()| chunk.first_end_us())
    }

    /// Drops some of the first entries, if they are blank, older than the retention period, or for a node that is gone.
    /// True if that was all.
    pub(super) fn prune_old(
        &self,
        exists: impl Fn(NodeId, SubscriptionId) -> bool,
    ) -> Result<bool, StoreError> {
        let oldest_us = self.clock.now_us().saturating_sub(self.settings.retention_us());
        let mut is_done = true;
        for session in self.all_sessions() {
            let oldest_us = if self.rpc.role(session.node).is_gone() { u64::MAX } else { oldest_us };
            let state = session.state.lock();
            let is_due = state.offsets.floor.count < state.durable && state.oldest_us <= oldest_us;
            drop(state);
            if is_due {
                is_done &= self.prune_front(&session, oldest_us, &exists)?;
            }
        }
        Ok(is_done)
    }

    fn prune_front(
        &self,
        session: &Session,
        oldest_us: u64,
        exists: impl Fn(NodeId, SubscriptionId) -> bool,
    ) -> Result<bool, StoreError> {
        let node = session.node;
        let mut floor = session.state.lock().offsets.floor;
        let durable = session.state.lock().durable;
        let mut batch = Batch::default();
        let mut lapsed = BTreeMap::new();
        let mut work = 0;
        for row in self.store.rows::<Chunk>(Table::Outbox, &node.0, &key(floor.count + 1)) {
            let (row, chunk) = row?;
            let is_needed = chunk.filled_us >= oldest_us && !chunk.entries.is_empty();
            if is_needed || chunk.last.count > durable || work >= SWEPT_ROWS_MAX {
                session.state.lock().oldest_us = chunk.filled_us;
                break;
            }
            work += 1 + chunk.entries.len();
            for entry in &chunk.entries {
                lapsed.extend(entry.addressees.all().map(|subscription| (subscription, entry.count)));
            }
            batch.delete(Table::Outbox, row);
            floor = chunk.last;
        }
        if work == 0 {
            return Ok(true);
        }
        for (subscription, count) in
            lapsed.into_iter().filter(|&(subscription, _)| exists(node, subscription))
        {
            batch.put(Table::Lapsed, key(node).and(subscription), &count);
        }
        self.raise_floor(session, floor, batch).map(|()| work < SWEPT_ROWS_MAX)
    }

    /// A node's subscriptions that retention has cost a delivery after a count.
    pub(super) fn lapsed_after(&self, node: NodeId, count: u64) -> Result<Vec<SubscriptionId>, StoreError> {
        let mut lapsed = Vec::new();
        for row in self.store.rows::<u64>(Table::Lapsed, &node.0, &[]) {
            let (key, last) = row?;
            lapsed.extend((last > count).then(|| SubscriptionId(trailing_number(&key))));
        }
        Ok(lapsed)
    }

    /// Closes the sessions that have nothing to tell, with nodes that are gone or have been silent for the retention
    /// period. Such a node has forgotten its position by then, so both ends start again from nothing.
    pub(super) fn close_idle_sessions(&self) -> Result<(), StoreError> {
        let now_us = self.clock.now_us();
        let retention_us = self.settings.retention_us().max(micros(SILENCE_MIN));
        let precision_us = retention_us / CONTACT_NOTES_PER_RETENTION;
        for session in self.all_sessions() {
            let is_gone = self.rpc.role(session.node).is_gone();
            let mut state = session.state.lock();
            let silent_us = now_us.saturating_sub(state.offsets.contact_us);
            if silent_us > precision_us && std::mem::take(&mut state.has_answered) {
                state.offsets.contact_us = now_us;
                drop(state);
                self.save(&session, Batch::default())?;
                continue;
            }
            let offsets = state.offsets;
            let owes_gap = state.is_subscribed && offsets.acknowledged < offsets.floor.count;
            let is_silent = silent_us > retention_us.saturating_add(2 * precision_us);
            drop(state);
            if offsets.floor == offsets.head
                && (is_gone || is_silent && !owes_gap)
                && delete_prefix(&*self.store, Table::Lapsed, &session.node.0)?
            {
                self.close_session(&session)?;
            }
        }
        Ok(())
    }
}
