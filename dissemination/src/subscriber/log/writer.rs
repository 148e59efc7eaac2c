//! One transaction on the log: appending events and their documents, and trimming chunks.

use std::collections::{BTreeMap, btree_map::Entry};

use netx_schemas::{
    DocumentId, NodeId,
    delivery::{Publication, SubscriptionId},
};
use netx_store::{
    Batch, Store, StoreError, Table, Transaction,
    keys::{Key, counter, key},
};
use parking_lot::MutexGuard;

use super::{
    bodies::{Bodies, State, Update},
    chunk::{Chunk, StoredEvent, StoredKind},
    references::{self, Reference},
    seen::{Cause, Seen},
    tail::{self, RowWriter},
};
use crate::{schedule::after_end, subscriber::chores::Chore};

/// Gathers changes, so that it writes a few rows for each subscription however many events there are.
pub(crate) struct LogWriter<'a> {
    store: &'a (dyn Store + 'static),
    bodies: MutexGuard<'a, State>,
    now_us: u64,
    retention_us: u64,
    chunks: BTreeMap<SubscriptionId, Vec<Chunk>>,
    seen: BTreeMap<(SubscriptionId, NodeId), Seen<'a>>,
    /// The rows of [`Table::Notices`] to set or delete.
    notices: Batch,
    row: RowWriter,
    added: Vec<Reference>,
    /// How many references each document loses.
    released: BTreeMap<u64, u32>,
    /// How many events it has looked at for deletion.
    visited: usize,
}

/// A transaction whose rows are still to be written.
#[must_use]
pub(crate) struct Staged<'a> {
    bodies: MutexGuard<'a, State>,
    update: Update,
    now_us: u64,
}

impl Staged<'_> {
    /// Call it once they are.
    pub(crate) fn apply(mut self) {
        self.bodies.apply(self.update, self.now_us);
    }
}

fn notices_of(subscription: SubscriptionId, id: DocumentId, publisher: NodeId) -> Key {
    key(subscription).and(id).and(publisher)
}

impl<'a> LogWriter<'a> {
    pub(crate) fn new(
        store: &'a (dyn Store + 'static),
        bodies: &'a Bodies,
        now_us: u64,
        retention_us: u64,
    ) -> Self {
        Self {
            store,
            bodies: bodies.lock(),
            now_us,
            retention_us,
            chunks: BTreeMap::new(),
            seen: BTreeMap::new(),
            notices: Batch::default(),
            row: RowWriter::default(),
            added: Vec::new(),
            released: BTreeMap::new(),
            visited: 0,
        }
    }

    pub(crate) fn seen(
        &mut self,
        subscription: SubscriptionId,
        publisher: NodeId,
    ) -> Result<&mut Seen<'a>, StoreError> {
        Ok(match self.seen.entry((subscription, publisher)) {
            Entry::Occupied(seen) => seen.into_mut(),
            Entry::Vacant(place) => place.insert(Seen::load(self.store, subscription, publisher)?),
        })
    }

    /// Whether a subscription has had notice that a publication was withdrawn.
    pub(crate) fn was_withdrawn(
        &self,
        subscription: SubscriptionId,
        publisher: NodeId,
        publication: &Publication,
    ) -> Result<bool, StoreError> {
        let notices = notices_of(subscription, publication.id, publisher);
        Ok(self.store.first_row::<()>(Table::Notices, &notices, &key(publication.number))?.is_some())
    }

    /// Adds an event. Its `seq` must be higher than the subscription's last.
    pub(crate) fn append(
        &mut self,
        subscription: SubscriptionId,
        publisher: Option<NodeId>,
        event: StoredEvent,
    ) -> Result<(), StoreError> {
        if let Some(publisher) = publisher.filter(|_| !matches!(event.kind, StoredKind::Gap(_))) {
            self.seen(subscription, publisher)?.insert(&event)?;
            if let StoredKind::Withdrawn(id) = event.kind {
                self.notices.put(
                    Table::Notices,
                    notices_of(subscription, id, publisher).and(event.number),
                    &(),
                );
            }
        }
        let chunks = self.chunks.entry(subscription).or_default();
        match chunks.last_mut() {
            Some(chunk) if chunk.publisher == publisher => chunk.events.push(event),
            _ => chunks.push(Chunk { publisher, events: vec![event] }),
        }
        Ok(())
    }

    /// Makes room for documents of about this size in all.
    pub(crate) fn reserve(&mut self, bytes: usize) {
        self.row.reserve(bytes);
    }

    /// The serial that the next document should have.
    pub(crate) fn next_serial(&self) -> u64 {
        self.added.last().map_or(self.bodies.last_serial, |last| last.serial) + 1
    }

    /// Stores the document of so many events. Serials must ascend.
    pub(crate) fn add_document(&mut self, serial: u64, publication: &Publication, body: &[u8], events: u32) {
        let bytes = self.row.add(serial, publication, body);
        self.added.push(Reference { serial, bytes, events });
    }

    /// A measure of the work that deleting has taken.
    pub(crate) fn visited(&self) -> usize {
        self.visited
    }

    /// Deletes a chunk's events: all for retention, and otherwise those that have expired. Unless that empties it, it
    /// returns when the next of them expires, which may be never.
    pub(crate) fn trim(
        &mut self,
        rows: &mut Transaction<'_>,
        (subscription, last_seq): (SubscriptionId, u64),
        cause: Cause,
    ) -> Result<Option<u64>, StoreError> {
        let row = key(subscription).and(last_seq);
        let Some(mut chunk) = rows.load::<Chunk>(Table::Events, &row)? else { return Ok(None) };
        let now_us = self.now_us;
        let has_expired = |event: &StoredEvent| event.end.is_some_and(|end| end.here_us <= now_us);
        let count = chunk.events.len();
        self.visited += count;
        for event in chunk.events.extract_if(.., |event| cause == Cause::Retention || has_expired(event)) {
            let Some(publisher) = chunk.publisher else { continue };
            match event.kind {
                StoredKind::Document { body, .. } => *self.released.entry(body).or_default() += 1,
                StoredKind::Withdrawn(id) => {
                    self.notices
                        .delete(Table::Notices, notices_of(subscription, id, publisher).and(event.number));
                }
                StoredKind::Overrun(_) => {}
                StoredKind::Gap(_) => continue,
            }
            // The mark of expiry is the one that hides nothing else.
            let cause = if has_expired(&event) { Cause::Expiry } else { Cause::Retention };
            self.seen(subscription, publisher)?.remove(&event, cause)?;
        }
        if chunk.events.is_empty() {
            rows.delete(Table::Events, row);
            return Ok(None);
        }
        if chunk.events.len() < count {
            rows.put(Table::Events, row, &chunk);
        }
        Ok(Some(chunk.first_end_us().unwrap_or(u64::MAX)))
    }

    /// Lets go of the documents of a removed subscription's chunk.
    pub(crate) fn release(&mut self, chunk: &Chunk) {
        self.visited += chunk.events.len();
        for event in &chunk.events {
            if let StoredKind::Document { body, .. } = event.kind {
                *self.released.entry(body).or_default() += 1;
            }
        }
    }

    /// Has chunks trimmed at a time, or when their retention ends if that is sooner.
    pub(crate) fn schedule_trim(
        &self,
        rows: &mut Transaction<'_>,
        stored_us: u64,
        chunks: Vec<(SubscriptionId, u64)>,
        due_us: u64,
    ) {
        if chunks.is_empty() {
            return;
        }
        let chore = Chore::Trim { stored_us, chunks };
        if due_us < stored_us.saturating_add(self.retention_us) {
            chore.schedule(rows, due_us);
        } else {
            chore.schedule_after_retention(rows, stored_us);
        }
    }

    pub(crate) fn finish(mut self, rows: &mut Transaction<'_>) -> Result<Staged<'a>, StoreError> {
        let mut written = Vec::new();
        let mut first_end_us = u64::MAX;
        for (&subscription, chunks) in &self.chunks {
            for chunk in chunks {
                let last_seq = chunk.events.last().map_or(0, |event| event.seq);
                rows.put(Table::Events, key(subscription).and(last_seq), chunk);
                written.push((subscription, last_seq));
                first_end_us = first_end_us.min(chunk.first_end_us().unwrap_or(u64::MAX));
            }
        }
        self.schedule_trim(rows, self.now_us, written, after_end(self.now_us, first_end_us));
        for ((subscription, publisher), seen) in self.seen {
            if seen.is_new {
                Chore::Heard(subscription, publisher).schedule_after_retention(rows, self.now_us);
            }
            seen.write(rows);
        }

        let mut update = self.bodies.collect(references::release(self.store, rows, self.released)?);
        let mut batch = std::mem::take(&mut self.notices);
        update.write(&mut batch);
        if let Some(last) = self.added.last().map(|reference| reference.serial) {
            let row = self.row.finish();
            update.added = tail::items(&row)?;
            batch.changes.push((Table::Received, key(last).into(), Some(row)));
            batch.put(Table::References, key(last), &self.added);
            batch.put(Table::Counters, counter::RECEIVED, &last);
        }
        rows.extend(batch);
        Ok(Staged { bodies: self.bodies, update, now_us: self.now_us })
    }
}
