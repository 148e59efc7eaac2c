//! Appending events to subscriptions, each publication once.

use std::collections::BTreeMap;

use bytes::Bytes;
use netx_schemas::{
    DocumentId, NodeId,
    delivery::{GapReason, Publication, SubscriptionId},
};
use netx_store::{
    Store, StoreError, Table,
    documents::Change,
    keys::{Key, counter, key},
};
use serde::{Deserialize, Serialize};

use super::{
    Inbox, PublisherState, Registry,
    distinct::{Deduplicator, SEEN_DOCUMENT},
};

/// A row of [`Table::Progress`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) last_seq: u64,
    pub(super) acknowledged: u64,
    pub(super) matches: u64,
    pub(super) last_delivery_us: Option<u64>,
    /// The first event that is still stored, and when it was.
    pub(super) oldest: Option<(u64, u64)>,
}

/// Which publication an event is about.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct PublicationRef {
    pub(super) id: DocumentId,
    pub(super) publisher: NodeId,
    pub(super) number: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum EventBody {
    Document { publication_ref: PublicationRef, received: u64, late: bool },
    Withdrawn(PublicationRef),
    Overrun(PublicationRef),
    Gap(Option<NodeId>, GapReason),
}

/// A row of [`Table::Events`].
#[derive(Serialize, Deserialize)]
pub(super) struct StoredEvent {
    pub(super) seq: u64,
    pub(super) stored_us: u64,
    pub(super) event_body: EventBody,
}

/// A row of [`Table::Received`], shared by all the subscriptions that got it. Its key is when it came.
#[derive(Serialize, Deserialize)]
pub(super) struct Received {
    pub(super) publication: Publication,
    pub(super) body: Bytes,
}

/// A row of [`Table::Heard`]: one subscription's marks in one publisher's numbers.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Heard {
    /// Whatever comes with a lower number is late.
    highest: u64,
    /// Events up to this number have been pruned, so a repeat of one would not be recognised.
    pub(super) forgotten: u64,
}

const SEEN_WITHDRAWAL: &[u8] = b"w";

impl EventBody {
    fn publisher(&self) -> Option<NodeId> {
        match *self {
            Self::Document { publication_ref, .. }
            | Self::Withdrawn(publication_ref)
            | Self::Overrun(publication_ref) => Some(publication_ref.publisher),
            Self::Gap(publisher, _) => publisher,
        }
    }

    /// The publication, and the row of [`Table::Seen`] that keeps this from happening twice.
    pub(super) fn seen(&self, subscription: SubscriptionId) -> Option<(PublicationRef, Key)> {
        let (kind, publication_ref): (&[u8], _) = match *self {
            Self::Document { publication_ref, .. } => (SEEN_DOCUMENT, publication_ref),
            Self::Withdrawn(publication_ref) => (SEEN_WITHDRAWAL, publication_ref),
            Self::Overrun(publication_ref) => (b"o", publication_ref),
            Self::Gap(..) => return None,
        };
        Some((
            publication_ref,
            key(subscription)
                .and(kind)
                .and(publication_ref.id)
                .and(publication_ref.publisher)
                .and(publication_ref.number),
        ))
    }
}

/// Whether a subscription has had notice that a publication was withdrawn.
fn was_withdrawn(
    store: &(dyn Store + 'static),
    id: SubscriptionId,
    publication_ref: PublicationRef,
) -> Result<bool, StoreError> {
    let notices = key(id).and(SEEN_WITHDRAWAL).and(publication_ref.id).and(publication_ref.publisher);
    Ok(store.raw_rows(Table::Seen, &notices, &key(publication_ref.number)).next().transpose()?.is_some())
}

/// A transaction on subscriptions' events.
pub(super) struct EventWriter<'j, 'a> {
    pub(super) change: &'j mut Change<'a>,
    store: &'j (dyn Store + 'static),
    pub(super) registry: &'j Registry,
    now_us: u64,
    progress: BTreeMap<SubscriptionId, Progress>,
    sources: BTreeMap<NodeId, PublisherState>,
}

impl EventWriter<'_, '_> {
    pub(super) fn source(&mut self, publisher: NodeId) -> &mut PublisherState {
        self.sources.entry(publisher).or_insert_with(|| self.registry.source(publisher))
    }

    pub(super) fn progress(&mut self, id: SubscriptionId) -> Option<&mut Progress> {
        let subscription = self.registry.subscriptions.get(&id)?;
        Some(self.progress.entry(id).or_insert(subscription.progress))
    }

    /// The key for the next row of [`Table::Received`].
    pub(super) fn next_received(&mut self) -> Result<u64, StoreError> {
        let last: u64 = self.change.rows.load(Table::Counters, counter::RECEIVED)?.unwrap_or(0);
        let next = self.now_us.max(last + 1);
        self.change.rows.put(Table::Counters, counter::RECEIVED, &next);
        Ok(next)
    }

    /// Adds an event, unless the subscription is gone, has had it, or does not accept its publisher.
    /// True if it did. `replaces` is what a document corrects.
    pub(super) fn append(
        &mut self,
        id: SubscriptionId,
        mut event_body: EventBody,
        replaces: &[DocumentId],
    ) -> Result<bool, StoreError> {
        let Some(subscription) = self.registry.subscriptions.get(&id) else { return Ok(false) };
        if event_body.publisher().is_some_and(|publisher| !self.registry.accepts(subscription, publisher)) {
            return Ok(false);
        }
        let rows = &mut self.change.rows;
        if let Some((publication_ref, seen)) = event_body.seen(id) {
            let marks = key(id).and(publication_ref.publisher);
            let heard: Heard = rows.load(Table::Heard, &marks)?.unwrap_or_default();
            let is_late = publication_ref.number <= heard.highest;
            if is_late
                && (publication_ref.number <= heard.forgotten
                    || rows.load::<()>(Table::Seen, &seen)?.is_some())
            {
                return Ok(false);
            }
            if let EventBody::Document { late, .. } = &mut event_body {
                // A mailbox batch sealed before a withdrawal can be opened after its notice.
                if is_late && was_withdrawn(self.store, id, publication_ref)? {
                    return Ok(false);
                }
                *late = is_late;
            }
            if subscription.distinct {
                let mut deduplicator = Deduplicator { rows, subscription: id };
                match event_body {
                    EventBody::Document { .. }
                        if deduplicator.is_repeat(
                            publication_ref.id,
                            publication_ref.publisher,
                            replaces,
                        )? =>
                    {
                        deduplicator.note_repeat(publication_ref.publisher, replaces)?;
                        return Ok(false);
                    }
                    EventBody::Document { .. } => {
                        deduplicator.note_document(publication_ref.id, publication_ref.publisher, replaces)?
                    }
                    EventBody::Withdrawn(_) => deduplicator.note_withdrawal(publication_ref.id)?,
                    EventBody::Overrun(_) | EventBody::Gap(..) => {}
                }
            }
            rows.put(Table::Seen, seen, &());
            rows.put(
                Table::Heard,
                marks,
                &Heard { highest: heard.highest.max(publication_ref.number), ..heard },
            );
        }
        let progress = self.progress.entry(id).or_insert(subscription.progress);
        progress.last_seq += 1;
        progress.oldest.get_or_insert((progress.last_seq, self.now_us));
        if let EventBody::Document { .. } = event_body {
            progress.matches += 1;
            progress.last_delivery_us = Some(self.now_us);
        }
        let event = StoredEvent { seq: progress.last_seq, stored_us: self.now_us, event_body };
        rows.put(Table::Events, key(id).and(event.seq), &event);
        Ok(true)
    }

    /// Reports a gap to some subscriptions, or to all.
    pub(super) fn report_gap(
        &mut self,
        subscriptions: Option<&[SubscriptionId]>,
        publisher: Option<NodeId>,
        reason: GapReason,
    ) -> Result<(), StoreError> {
        let all = || self.registry.subscriptions.keys().copied().collect();
        let told: Vec<_> = subscriptions.map_or_else(all, <[_]>::to_vec);
        told.into_iter().try_for_each(|id| self.append(id, EventBody::Gap(publisher, reason), &[]).map(drop))
    }
}

impl Inbox {
    /// Runs a transaction on the events. They can be read after the next [`Inbox::flush`].
    pub(super) fn write<T>(
        &self,
        write: impl FnOnce(&mut EventWriter<'_, '_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let registry = &mut *self.registry.lock();
        let (output, progress, sources) = self.documents.change(|change| {
            let now_us = self.clock.now_us();
            let progress = BTreeMap::new();
            let sources = BTreeMap::new();
            let mut writer = EventWriter { change, store: &*self.store, registry, now_us, progress, sources };
            let output = write(&mut writer)?;
            let EventWriter { change, progress, sources, .. } = writer;
            progress.iter().for_each(|(&id, progress)| change.rows.put(Table::Progress, key(id), progress));
            sources.iter().for_each(|source| change.rows.put(Table::Positions, source.0.0, &source));
            Ok((output, progress, sources))
        })?;
        for (id, progress) in progress {
            let Some(subscription) = registry.subscriptions.get_mut(&id) else { continue };
            subscription.progress = progress;
            if progress.last_seq > subscription.readable {
                registry.unsynced.insert(id, progress.last_seq);
            }
        }
        if !sources.is_empty() {
            registry.sources.extend(sources);
            self.advanced.raise();
        }
        Ok(output)
    }

    /// Puts all that has been written on disk, and only then shows it to readers.
    pub(super) async fn flush(&self) -> Result<(), StoreError> {
        let written = self.registry.lock().unsynced.clone();
        self.store.sync().await?;
        let registry = &mut *self.registry.lock();
        for (id, seq) in written {
            if registry.unsynced.get(&id) == Some(&seq) {
                registry.unsynced.remove(&id);
            }
            if let Some(subscription) = registry.subscriptions.get_mut(&id) {
                subscription.readable = subscription.readable.max(seq);
                subscription.changed.raise();
            }
        }
        Ok(())
    }
}
