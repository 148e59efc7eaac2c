//! Appending events to subscriptions, each publication once.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use netx_schemas::{
    DocumentId, NodeId,
    delivery::{GapReason, Publication, SubscriptionId},
};
use netx_store::{
    StoreError, Table,
    documents::{Change, Mark},
    keys::key,
};

use super::{
    Inbox, Progress, PublisherState, Registry,
    chores::Chore,
    distinct::Deduplicator,
    log::{Broadcast, End, LogWriter, Novelty, StoredEvent, StoredKind},
};

/// A publication that has come.
#[derive(Clone, Copy)]
pub(super) struct Arrived<'p> {
    pub(super) publisher: NodeId,
    pub(super) publication: &'p Publication,
    pub(super) end: Option<End>,
}

/// What a transaction has made of one subscription.
struct Changed {
    progress: Progress,
    /// Broadcasts alone are not worth a row.
    needs_row: bool,
    /// Its earlier broadcasts are in chunks now.
    has_filed: bool,
    unfiled: Vec<Arc<Broadcast>>,
}

impl Changed {
    fn new(progress: Progress) -> Self {
        Self { progress, needs_row: false, has_filed: false, unfiled: Vec::new() }
    }
}

/// What changes in the registry if a transaction succeeds.
#[derive(Default)]
struct Outcome {
    changed: HashMap<SubscriptionId, Changed>,
    /// Each with the number of its events.
    broadcasts: Vec<(Broadcast, usize)>,
    highest: BTreeMap<NodeId, u64>,
    sources: BTreeMap<NodeId, PublisherState>,
}

/// A transaction on subscriptions' events.
pub(super) struct EventWriter<'w, 'c, 'a> {
    pub(super) change: &'w mut Change<'c>,
    pub(super) log: LogWriter<'a>,
    pub(super) registry: &'w Registry,
    pub(super) now_us: u64,
    retention_us: u64,
    outcome: Outcome,
    /// The documents that distinct subscriptions have been given.
    distinct: BTreeMap<SubscriptionId, Vec<DocumentId>>,
}

impl EventWriter<'_, '_, '_> {
    pub(super) fn source(&mut self, publisher: NodeId) -> &mut PublisherState {
        let written_us = self.now_us;
        self.outcome
            .sources
            .entry(publisher)
            .or_insert_with(|| PublisherState { written_us, ..self.registry.source(publisher) })
    }

    pub(super) fn progress(&mut self, id: SubscriptionId) -> Option<&mut Progress> {
        let subscription = self.registry.subscriptions.get(&id)?;
        let changed = self.outcome.changed.entry(id).or_insert(Changed::new(subscription.progress));
        changed.needs_row = true;
        Some(&mut changed.progress)
    }

    /// Moves a subscription's broadcasts into a chunk. Any other event must follow them there.
    pub(super) fn file(&mut self, id: SubscriptionId) -> Result<(), StoreError> {
        let Some(subscription) = self.registry.subscriptions.get(&id) else { return Ok(()) };
        if self.outcome.changed.get(&id).map_or(subscription.progress, |it| it.progress).unfiled == 0 {
            return Ok(());
        }
        let changed = self.outcome.changed.entry(id).or_insert(Changed::new(subscription.progress));
        let earlier = if changed.has_filed { &[] } else { &subscription.unfiled[..] };
        for (broadcast, seq) in
            earlier.iter().chain(&changed.unfiled).zip(changed.progress.last_filed() + 1..)
        {
            self.log.append(id, Some(broadcast.publisher), broadcast.event(seq))?;
        }
        let progress = Progress { unfiled: 0, ..changed.progress };
        *changed = Changed { progress, needs_row: true, has_filed: true, unfiled: Vec::new() };
        Ok(())
    }

    /// Whether no subscription can have had a publication.
    pub(super) fn is_new(&self, Arrived { publisher, publication, .. }: Arrived<'_>) -> bool {
        [&self.outcome.highest, &self.registry.highest]
            .iter()
            .all(|it| it.get(&publisher) < Some(&publication.number))
    }

    /// Adds a [new](Self::is_new) document to those of some different subscriptions that take it, which `note_taken` hears of.
    pub(super) fn broadcast(
        &mut self,
        ids: &[SubscriptionId],
        arrived: Arrived<'_>,
        body: u64,
        mut note_taken: impl FnMut(SubscriptionId),
    ) -> Result<(), StoreError> {
        let Arrived { publisher, publication: &Publication { number, .. }, end } = arrived;
        let broadcast = Arc::new(Broadcast { publisher, number, end, body, stored_us: self.now_us });
        let mut events = Vec::with_capacity(ids.len());
        self.outcome.changed.reserve(ids.len());
        for &id in ids {
            let Some(subscription) = self.registry.accepting(id, publisher) else { continue };
            if subscription.distinct {
                if self.append(id, arrived, StoredKind::Document { body, late: false })? {
                    note_taken(id);
                }
                continue;
            }
            let changed = self.outcome.changed.entry(id).or_insert(Changed::new(subscription.progress));
            changed.progress.count_match(self.now_us);
            changed.progress.unfiled += 1;
            changed.unfiled.push(broadcast.clone());
            events.push((id, changed.progress.last_seq));
            note_taken(id);
        }
        if !events.is_empty() {
            self.change.rows.put(Table::Broadcasts, key(body), &(*broadcast, &events));
            self.outcome.broadcasts.push((*broadcast, events.len()));
            self.outcome.highest.insert(publisher, number);
        }
        Ok(())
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
        self.file(id)?;
        let highest = self.outcome.highest.entry(publisher).or_default();
        *highest = publication.number.max(*highest);
        let mut event = StoredEvent { seq: 0, number: publication.number, end, kind };
        let is_replaying =
            subscription.replayed_us.is_some_and(|it| self.now_us.saturating_sub(it) < self.retention_us);
        match (self.log.seen(id, publisher)?.novelty(&event, is_replaying)?, &mut event.kind) {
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

    /// Tells a subscription that will not get a correction that its originals no longer stand.
    pub(super) fn withdraw_originals(
        &mut self,
        id: SubscriptionId,
        arrived: Arrived<'_>,
    ) -> Result<(), StoreError> {
        let Arrived { publisher, publication: correction, .. } = arrived;
        if correction.replaces.is_empty() || self.registry.accepting(id, publisher).is_none() {
            return Ok(());
        }
        self.file(id)?;
        let event = StoredEvent {
            seq: 0,
            number: correction.number,
            end: None,
            kind: StoredKind::Withdrawn(correction.id),
        };
        if self.log.seen(id, publisher)?.novelty(&event, false)? != Novelty::New {
            return Ok(());
        }
        for (place, &original) in correction.replaces.iter().enumerate() {
            if Mark::Withdrawn.unless_cited(original, &correction.act.links).is_some() {
                let notice = Publication { number: correction.number_of_notice(place), ..correction.clone() };
                let arrived = Arrived { publisher, publication: &notice, end: None };
                self.append(id, arrived, StoredKind::Withdrawn(original))?;
            }
        }
        Ok(())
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
            StoredKind::Withdrawn(id) => return deduplicator.note_withdrawal(id),
            StoredKind::Overrun(_) | StoredKind::Gap(_) => {}
        }
        Ok(true)
    }

    /// Gives an event its `seq`, and logs it.
    pub(super) fn push(
        &mut self,
        id: SubscriptionId,
        publisher: Option<NodeId>,
        event: StoredEvent,
    ) -> Result<(), StoreError> {
        let now_us = self.now_us;
        self.file(id)?;
        let Some(progress) = self.progress(id) else { return Ok(()) };
        match event.kind {
            StoredKind::Document { .. } => progress.count_match(now_us),
            _ => progress.last_seq += 1,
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
        self.write_to(&mut self.registry.lock(), write)
    }

    /// The same, with the registry locked already.
    pub(super) fn write_to<T>(
        &self,
        registry: &mut Registry,
        write: impl FnOnce(&mut EventWriter<'_, '_, '_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let (output, staged, outcome) = self.documents.change(|change| {
            let now_us = self.clock.now_us();
            let mut writer = EventWriter {
                change,
                log: LogWriter::new(&*self.store, &self.bodies, now_us, self.settings.retention_us()),
                registry,
                now_us,
                retention_us: self.settings.retention_us(),
                outcome: Outcome::default(),
                distinct: BTreeMap::new(),
            };
            let output = write(&mut writer)?;
            let EventWriter { change, log, outcome, distinct, .. } = writer;
            let rows = &mut change.rows;
            for (&id, changed) in outcome.changed.iter().filter(|(_, it)| it.needs_row) {
                rows.put(Table::Progress, key(id), &changed.progress);
            }
            outcome.sources.iter().for_each(|source| rows.put(Table::Positions, source.0.0, &source));
            for (id, documents) in distinct {
                Chore::Distinct(id, documents).schedule_after_retention(rows, now_us);
            }
            Ok((output, log.finish(rows)?, outcome))
        })?;
        staged.apply();
        self.sealer.wake();
        let has_advanced = !outcome.sources.is_empty();
        registry.apply(outcome);
        if has_advanced {
            self.advanced.raise();
        }
        Ok(output)
    }

    /// Puts all that has been written on disk, and only then shows it to readers.
    pub(super) async fn flush(&self) -> Result<(), StoreError> {
        let written = {
            let registry = self.registry.lock();
            registry.synced + registry.unsynced.len()
        };
        self.store.sync().await?;
        let Registry { subscriptions, unsynced, synced, .. } = &mut *self.registry.lock();
        for (id, seq) in unsynced.drain(..written.saturating_sub(*synced)).flatten() {
            if let Some(subscription) = subscriptions.get_mut(&id) {
                subscription.readable = seq;
                subscription.changed.raise();
            }
        }
        *synced = written.max(*synced);
        Ok(())
    }
}

impl Registry {
    fn apply(&mut self, Outcome { changed, broadcasts, highest, sources }: Outcome) {
        let mut changed = Vec::from_iter(changed);
        // Readers are woken in the same order on every run.
        changed.sort_unstable_by_key(|&(id, _)| id);
        let mut unsynced = Vec::new();
        for (id, Changed { progress, has_filed, mut unfiled, .. }) in changed {
            let Some(subscription) = self.subscriptions.get_mut(&id) else { continue };
            unsynced.extend(
                (progress.last_seq > subscription.progress.last_seq).then_some((id, progress.last_seq)),
            );
            subscription.progress = progress;
            if has_filed {
                subscription.unfiled = Vec::new();
                self.to_file.remove(&id);
            }
            if subscription.unfiled.is_empty() && !unfiled.is_empty() {
                self.to_file.insert(id);
            }
            subscription.unfiled.append(&mut unfiled);
        }
        self.unsynced.extend((!unsynced.is_empty()).then_some(unsynced));
        broadcasts.iter().for_each(|(broadcast, events)| self.note_broadcast(broadcast, *events));
        for (publisher, number) in highest {
            let highest = self.highest.entry(publisher).or_default();
            *highest = number.max(*highest);
        }
        self.sources.extend(sources);
    }
}
