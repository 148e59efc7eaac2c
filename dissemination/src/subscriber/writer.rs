//! Appending events to subscriptions, each publication once.

use std::collections::BTreeMap;

use netx_schemas::{
    DocumentId, NodeId,
    delivery::{GapReason, Publication, SubscriptionId},
};
use netx_store::{StoreError, Table, documents::Change, keys::key};

use super::{
    Inbox, Progress, PublisherState, Registry,
    chores::Chore,
    distinct::Deduplicator,
    log::{End, LogWriter, Novelty, StoredEvent, StoredKind},
};

/// A publication that has come.
#[derive(Clone, Copy)]
pub(super) struct Arrived<'p> {
    pub(super) publisher: NodeId,
    pub(super) publication: &'p Publication,
    pub(super) end: Option<End>,
}

/// A transaction on subscriptions' events.
pub(super) struct EventWriter<'w, 'c, 'a> {
    pub(super) change: &'w mut Change<'c>,
    pub(super) log: LogWriter<'a>,
    pub(super) registry: &'w Registry,
    pub(super) now_us: u64,
    progress: BTreeMap<SubscriptionId, Progress>,
    sources: BTreeMap<NodeId, PublisherState>,
    /// The documents that distinct subscriptions have been given.
    distinct: BTreeMap<SubscriptionId, Vec<DocumentId>>,
}

impl EventWriter<'_, '_, '_> {
    pub(super) fn source(&mut self, publisher: NodeId) -> &mut PublisherState {
        let written_us = self.now_us;
        self.sources
            .entry(publisher)
            .or_insert_with(|| PublisherState { written_us, ..self.registry.source(publisher) })
    }

    pub(super) fn progress(&mut self, id: SubscriptionId) -> Option<&mut Progress> {
        let subscription = self.registry.subscriptions.get(&id)?;
        Some(self.progress.entry(id).or_insert(subscription.progress))
    }

    /// Adds an event, unless the subscription is gone, has had it, or does not accept its publisher. True if it did.
    pub(super) fn append(
        &mut self,
        id: SubscriptionId,
        arrived: Arrived<'_>,
        kind: StoredKind,
    ) -> Result<bool, StoreError> {
        let Arrived { publisher, publication, end } = arrived;
        let Some(subscription) = self.registry.accepting(id, publisher) else { return Ok(false) };
        let mut event = StoredEvent { seq: 0, number: publication.number, end, kind };
        match (self.log.seen(id, publisher)?.novelty(&event)?, &mut event.kind) {
            (Novelty::Stale, _) => return Ok(false),
            (Novelty::Late, StoredKind::Document { late, .. }) => {
                // A mailbox batch sealed before a withdrawal can be opened after its notice.
                if self.log.was_withdrawn(id, publisher, publication)? {
                    return Ok(false);
                }
                *late = true;
            }
            (Novelty::New | Novelty::Late, _) => {}
        }
        if subscription.distinct && !self.is_distinct(id, arrived, kind)? {
            return Ok(false);
        }
        self.push(id, Some(publisher), event).map(|()| true)
    }

    /// Notes what a distinct subscription is told. False if that is no news.
    fn is_distinct(
        &mut self,
        subscription: SubscriptionId,
        Arrived { publisher, publication, .. }: Arrived<'_>,
        kind: StoredKind,
    ) -> Result<bool, StoreError> {
        let &Publication { id, ref replaces, .. } = publication;
        let mut deduplicator = Deduplicator { rows: &mut self.change.rows, subscription };
        match kind {
            StoredKind::Document { .. } if deduplicator.is_repeat(id, publisher, replaces)? => {
                return deduplicator.note_repeat(publisher, replaces).map(|()| false);
            }
            StoredKind::Document { .. } => {
                deduplicator.note_document(id, publisher, replaces, self.now_us)?;
                self.distinct.entry(subscription).or_default().push(id);
            }
            StoredKind::Withdrawn(_) => return deduplicator.note_withdrawal(id),
            StoredKind::Overrun(_) | StoredKind::Gap(_) => {}
        }
        Ok(true)
    }

    /// Gives an event its `seq`, and logs it.
    fn push(
        &mut self,
        id: SubscriptionId,
        publisher: Option<NodeId>,
        event: StoredEvent,
    ) -> Result<(), StoreError> {
        let now_us = self.now_us;
        let Some(progress) = self.progress(id) else { return Ok(()) };
        progress.last_seq += 1;
        if let StoredKind::Document { .. } = event.kind {
            progress.matches += 1;
            progress.last_delivery_us = Some(now_us);
        }
        let seq = progress.last_seq;
        self.log.append(id, publisher, StoredEvent { seq, ..event })
    }

    /// Reports a gap to some subscriptions, or to all.
    pub(super) fn report_gap(
        &mut self,
        subscriptions: Option<&[SubscriptionId]>,
        publisher: Option<NodeId>,
        reason: GapReason,
    ) -> Result<(), StoreError> {
        let registry = self.registry;
        let all = || registry.subscriptions.keys().copied().collect();
        let mut told: Vec<_> = subscriptions.map_or_else(all, <[_]>::to_vec);
        told.retain(|&id| publisher.is_none_or(|publisher| registry.accepting(id, publisher).is_some()));
        let gap = StoredEvent { seq: 0, number: 0, end: None, kind: StoredKind::Gap(reason) };
        told.into_iter().try_for_each(|id| self.push(id, publisher, gap))
    }
}

impl Inbox {
    /// Runs a transaction on the events. They can be read after the next [`Inbox::flush`].
    pub(super) fn write<T>(
        &self,
        write: impl FnOnce(&mut EventWriter<'_, '_, '_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let registry = &mut *self.registry.lock();
        let (output, staged, progress, sources) = self.documents.change(|change| {
            let now_us = self.clock.now_us();
            let mut writer = EventWriter {
                change,
                log: LogWriter::new(&*self.store, &self.bodies, now_us, self.settings.retention_us()),
                registry,
                now_us,
                progress: BTreeMap::new(),
                sources: BTreeMap::new(),
                distinct: BTreeMap::new(),
            };
            let output = write(&mut writer)?;
            let EventWriter { change, log, progress, sources, distinct, .. } = writer;
            let rows = &mut change.rows;
            progress.iter().for_each(|(&id, progress)| rows.put(Table::Progress, key(id), progress));
            sources.iter().for_each(|source| rows.put(Table::Positions, source.0.0, &source));
            for (id, documents) in distinct {
                Chore::Distinct(id, documents).schedule_after_retention(rows, now_us);
            }
            Ok((output, log.finish(rows)?, progress, sources))
        })?;
        staged.apply();
        self.sealer.wake();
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
        let written = Vec::from_iter(self.registry.lock().unsynced.iter().map(|(&id, &seq)| (id, seq)));
        self.store.sync().await?;
        let registry = &mut *self.registry.lock();
        for (id, seq) in written {
            if registry.unsynced.get(&id) == Some(&seq) {
                registry.unsynced.remove(&id);
            }
            if let Some(subscription) = registry.subscriptions.get_mut(&id)
                && subscription.readable < seq
            {
                subscription.readable = seq;
                subscription.changed.raise();
            }
        }
        Ok(())
    }
}
