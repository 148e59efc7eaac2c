//! Documents for thousands of subscriptions.
//!
//! Rows of its own would cost each subscription some ten microseconds. So such a document's events are stored in one
//! row, and read from memory. Later each subscription *files* all that it has gathered, as one chunk.

use std::{sync::Arc, time::Duration};

use netx_store::{
    Batch, StoreError, Table,
    keys::{all_rows, key},
    micros,
};
use tokio::task::yield_now;

use super::{
    Inbox, Registry,
    log::{Broadcast, BroadcastRow},
};

/// An unfiled event takes 8 to 16 bytes of memory. Past this many, deliveries wait for the filing.
const UNFILED_MAX: usize = 2_000_000;

/// Retention and expiry deal only with chunks, so no event stays unfiled much longer than this.
const UNFILED_AGE_MAX: Duration = Duration::from_secs(30);

/// Other tasks get their turn after this many subscriptions.
const FILED_AT_ONCE: usize = 256;

/// A row of [`Table::Broadcasts`] that is still needed.
pub(super) struct Stored {
    pub(super) events: usize,
    pub(super) stored_us: u64,
}

impl Inbox {
    /// Call it once the subscriptions are registered.
    pub(super) fn load_broadcasts(&self, registry: &mut Registry) -> Result<(), StoreError> {
        for row in all_rows::<BroadcastRow>(&*self.store, Table::Broadcasts) {
            let (broadcast, events) = row?;
            let broadcast = Arc::new(broadcast);
            registry.note_broadcast(&broadcast, events.len());
            for (id, seq) in events {
                let Some(subscription) = registry.subscriptions.get_mut(&id) else { continue };
                let progress = &mut subscription.progress;
                if seq > progress.last_seq {
                    progress.count_match(broadcast.stored_us);
                    progress.unfiled += 1;
                    subscription.readable = seq;
                }
                if seq > progress.last_filed() {
                    subscription.unfiled.push(broadcast.clone());
                    registry.to_file.insert(id);
                }
            }
        }
        Ok(())
    }

    /// Files all events if there are too many unfiled, or some are too old.
    pub(super) async fn file_if_due(&self) -> Result<(), StoreError> {
        let is_due = || {
            let Registry { broadcasts, broadcast_events, .. } = &*self.registry.lock();
            let age_us = broadcasts.values().next().map(|it| self.clock.now_us().abs_diff(it.stored_us));
            *broadcast_events > UNFILED_MAX || age_us > Some(micros(UNFILED_AGE_MAX))
        };
        if !is_due() {
            return Ok(());
        }
        let _alone = self.filing.lock().await;
        if is_due() { self.file_all().await } else { Ok(()) }
    }

    async fn file_all(&self) -> Result<(), StoreError> {
        let (serials, concerned) = {
            let registry = self.registry.lock();
            (
                Vec::from_iter(registry.broadcasts.keys().copied()),
                Vec::from_iter(registry.to_file.iter().copied()),
            )
        };
        for ids in concerned.chunks(FILED_AT_ONCE) {
            self.write(|writer| ids.iter().try_for_each(|&id| writer.file(id)))?;
            yield_now().await;
        }
        let mut batch = Batch::default();
        serials.iter().for_each(|&serial| batch.delete(Table::Broadcasts, key(serial)));
        self.store.commit(batch)?;
        let registry = &mut *self.registry.lock();
        for serial in serials {
            registry.broadcast_events -= registry.broadcasts.remove(&serial).map_or(0, |it| it.events);
        }
        Ok(())
    }
}

impl Registry {
    pub(super) fn note_broadcast(&mut self, broadcast: &Broadcast, events: usize) {
        self.broadcasts.insert(broadcast.body, Stored { events, stored_us: broadcast.stored_us });
        self.broadcast_events += events;
        let highest = self.highest.entry(broadcast.publisher).or_default();
        *highest = broadcast.number.max(*highest);
    }
}
