//! Subscriptions' events, which were a row each, and the documents that they refer to.
//!
//! What recognises repeats is made anew from the events, as it was in the first place.

use netx_schemas::{NodeId, decode, delivery::SubscriptionId};
use netx_store::{
    PageCache, StoreError, Table, Transaction,
    keys::{key, leading_number},
};

use super::{
    migration::{BATCH_BYTES, BATCH_ROWS, Migration, id_at},
    rows::{self, EventBody, PublicationRef},
};
use crate::subscriber::{
    Definition, Progress, PublisherState,
    chores::Chore,
    distinct::Deduplicator,
    log::{Bodies, End, LogWriter, StoredEvent, StoredKind},
};

/// A chunk counts as stored with its last event, so retention takes the others up to this much later.
const CHUNK_SPAN_US: u64 = 60_000_000;

pub(super) fn convert(migration: &Migration<'_>) -> Result<(), StoreError> {
    migration.convert(Table::Positions, |key, value, batch| {
        let (publisher, old): (NodeId, _) = decode(&value)?;
        let rows::PublisherState { position, gap_reported, heard_us, unwanted, is_blocked } = old;
        let written_us = migration.now_us;
        let state = PublisherState { position, gap_reported, heard_us, unwanted, is_blocked, written_us };
        batch.put(Table::Positions, key, &(publisher, state));
        Ok(())
    })?;
    migration.convert(Table::Progress, |key, value, batch| {
        let rows::Progress { last_seq, acknowledged, matches, last_delivery_us, .. } = decode(&value)?;
        batch.put(
            Table::Progress,
            key,
            &Progress { last_seq, acknowledged, matches, last_delivery_us, unfiled: 0 },
        );
        Ok(())
    })?;
    let bodies =
        Bodies::open(migration.new, &migration.clock(), PageCache::default(), migration.sealing.bytes)?;
    let log = Log { migration, bodies };
    // What removed subscriptions had left is thereby passed over.
    for row in migration.new.rows::<Definition>(Table::Subscriptions, &[], &[]) {
        let (_, definition) = row?;
        log.convert_events(&definition)?;
        log.convert_marks(definition.id)?;
    }
    log.convert_documents()
}

struct Log<'m, 'a> {
    migration: &'m Migration<'a>,
    bodies: Bodies,
}

impl Log<'_, '_> {
    fn write(
        &self,
        now_us: u64,
        write: impl FnOnce(&mut LogWriter<'_>, &mut Transaction<'_>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let store = &**self.migration.new;
        let mut writer = LogWriter::new(store, &self.bodies, now_us, self.migration.retention_us);
        let mut rows = Transaction::new(store);
        write(&mut writer, &mut rows)?;
        let staged = writer.finish(&mut rows)?;
        store.commit(rows.into_batch())?;
        staged.apply();
        Ok(())
    }

    fn convert_events(&self, definition: &Definition) -> Result<(), StoreError> {
        let mut together = Vec::<rows::Event>::new();
        for row in self.migration.rows::<rows::Event>(Table::Events.into(), &key(definition.id)) {
            let (_, event) = row?;
            if together.len() == BATCH_ROWS
                || together
                    .first()
                    .is_some_and(|first| first.stored_us.abs_diff(event.stored_us) > CHUNK_SPAN_US)
            {
                self.append_all(definition, &std::mem::take(&mut together))?;
            }
            together.push(event);
            self.migration.step();
        }
        self.append_all(definition, &together)
    }

    fn append_all(&self, definition: &Definition, events: &[rows::Event]) -> Result<(), StoreError> {
        let Some(stored_us) = events.iter().map(|event| event.stored_us).max() else { return Ok(()) };
        let subscription = definition.id;
        self.write(stored_us, |writer, rows| {
            let mut distinct = Vec::new();
            for &rows::Event { seq, body, .. } in events {
                let event = |number, kind| StoredEvent { seq, number, end: None, kind };
                let (publisher, event) = match body {
                    EventBody::Gap(publisher, reason) => (publisher, event(0, StoredKind::Gap(reason))),
                    EventBody::Overrun(PublicationRef { id, publisher, number }) => {
                        (Some(publisher), event(number, StoredKind::Overrun(id)))
                    }
                    EventBody::Withdrawn(PublicationRef { id, publisher, number }) => {
                        Deduplicator { rows, subscription }.note_withdrawal(id)?;
                        (Some(publisher), event(number, StoredKind::Withdrawn(id)))
                    }
                    EventBody::Document {
                        publication: PublicationRef { id, publisher, number },
                        received,
                        late,
                    } => {
                        let Some(rows::Received { publication, .. }) =
                            self.migration.load(Table::Received, &key(received))?
                        else {
                            // Retention was taking it.
                            writer.seen(subscription, publisher)?.raise(number, number);
                            continue;
                        };
                        if definition.options.distinct {
                            let mut deduplicator = Deduplicator { rows, subscription };
                            deduplicator.note_document(id, publisher, &publication.replaces, stored_us)?;
                            distinct.push(id);
                        }
                        let references: u32 = rows.load(Table::Scratch, &key(received))?.unwrap_or(0);
                        rows.put(Table::Scratch, key(received), &(references + 1));
                        // It had no more than its whole lifetime left when it came.
                        let end = publication.expires_us.map(|there_us| End {
                            there_us,
                            here_us: stored_us.saturating_add(there_us.saturating_sub(number)),
                        });
                        let event = event(number, StoredKind::Document { body: received, late });
                        (Some(publisher), StoredEvent { end, ..event })
                    }
                };
                writer.append(subscription, publisher, event)?;
            }
            if !distinct.is_empty() {
                Chore::Distinct(subscription, distinct).schedule_after_retention(rows, stored_us);
            }
            Ok(())
        })
    }

    fn convert_marks(&self, subscription: SubscriptionId) -> Result<(), StoreError> {
        self.write(self.migration.now_us, |writer, _| {
            for row in self.migration.rows(Table::Heard.into(), &key(subscription)) {
                let (key, rows::Heard { highest, forgotten }) = row?;
                writer.seen(subscription, NodeId(id_at(&key, size_of::<u64>())?))?.raise(highest, forgotten);
            }
            Ok(())
        })
    }

    /// Stores the documents whose references have been counted, under the numbers that they had.
    fn convert_documents(&self) -> Result<(), StoreError> {
        let mut counted = self.migration.new.rows::<u32>(Table::Scratch, &[], &[]).peekable();
        while counted.peek().is_some() {
            self.write(self.migration.now_us, |writer, rows| {
                let mut bytes = 0;
                while bytes < BATCH_BYTES
                    && let Some((key, references)) = counted.next().transpose()?
                {
                    if let Some(rows::Received { publication, body }) =
                        self.migration.load(Table::Received, &key)?
                    {
                        bytes += publication.bytes() + body.len();
                        writer.add_document(leading_number(&key), &publication, &body, references);
                    }
                    rows.delete(Table::Scratch, key);
                }
                Ok(())
            })?;
            while let Some(job) = self.bodies.next_job()? {
                self.bodies.apply(job.run()?)?;
            }
        }
        Ok(())
    }
}
