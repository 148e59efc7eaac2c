//! Adds to this node's publications, and reads them back for matching.

use std::sync::Arc;

use netx_rendezvous::{Entitlements, Overlay};
use netx_schemas::{DocumentId, NodeId, act::Links};
use netx_signature::Name;
use netx_store::{
    Batch, Clock, Store, StoreError, Table,
    documents::{Change, Mark, Retraction},
    keys::{counter, key},
    segment::{self, IndexedDocument, parse_stored},
};
use netx_xpath::Document;

use super::{
    names::Names,
    publications::{Publications, Unsigned},
};
use crate::{CitationRules, Draft, Settings, citations, expiry::Expiry, stored::Retractions};

/// A publication, ready to be matched. A withdrawal has no document.
pub(super) struct Entry {
    pub(super) unsigned: Unsigned,
    pub(super) document: Option<Document>,
}

impl Entry {
    pub(super) fn number(&self) -> u64 {
        self.unsigned.publication.number
    }
}

/// What became of a draft.
pub(super) enum Logged {
    /// With the names in its document.
    New(Box<Entry>, Vec<Name>),
    /// Its idempotency key stands for the publication with this number.
    Repeat(DocumentId, u64),
    /// It replaces this document, which this node cannot correct.
    Refused(DocumentId),
}

pub(super) struct Log {
    pub(super) publications: Publications,
    pub(super) names: Names,
    /// The number of the last publication.
    pub(super) last: u64,
    /// What has been logged on account of other publications since the router last took it, with its names.
    pub(super) derived: Vec<(Entry, Vec<Name>)>,
    pub(super) entitlements: Arc<Entitlements>,
    pub(super) id: NodeId,
    pub(super) retention_us: u64,
    pub(super) citation_rules: CitationRules,
    pub(super) work_max: u64,
    pub(super) store: Arc<dyn Store>,
    retractions: Retractions,
    clock: Clock,
}

impl Log {
    pub(super) fn open(
        overlay: &Overlay,
        publications: Publications,
        retractions: Retractions,
        settings: &Settings,
    ) -> Result<Self, StoreError> {
        Ok(Self {
            publications,
            names: Names::load(&*overlay.store)?,
            last: overlay.store.load(Table::Counters, counter::PUBLISHED)?.unwrap_or(0),
            derived: Vec::new(),
            entitlements: overlay.rpc.entitlements.clone(),
            citation_rules: settings.citation_rules.clone(),
            work_max: settings.limits.work_max,
            store: overlay.store.clone(),
            retractions,
            id: overlay.id,
            clock: overlay.clock.clone(),
            retention_us: overlay.settings.retention_us(),
        })
    }

    /// Runs a transaction that makes publications, and then announces the retractions that it lists.
    pub(super) fn append<T>(
        &mut self,
        append: impl FnOnce(&mut Self, &mut Change<'_>, &mut Vec<Retraction>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut public = Vec::new();
        let output = self.publications.documents.clone().change(|change| {
            let output = append(self, change, &mut public)?;
            change.rows.put(Table::Counters, counter::PUBLISHED, &self.last);
            Ok(output)
        })?;
        self.retractions.announce(&public).map(|()| output)
    }

    /// Stores drafts as publications, all or none.
    pub(super) fn publish(&mut self, drafts: impl Iterator<Item = Draft>) -> Result<Vec<Logged>, StoreError> {
        self.append(|log, change, public| drafts.map(|draft| log.store(change, draft, public)).collect())
    }

    fn store(
        &mut self,
        change: &mut Change<'_>,
        draft: Draft,
        public: &mut Vec<Retraction>,
    ) -> Result<Logged, StoreError> {
        let Draft { mut stored, idempotency_key, document, names, citation } = draft;
        let id = stored.id;
        let hash = idempotency_key.map(|text| *blake3::keyed_hash(&id.0, text.as_bytes()).as_bytes());
        if let Some(hash) = &hash
            && let Some(earlier) = change.rows.load(Table::IdempotencyKeys, hash)?
        {
            return Ok(Logged::Repeat(id, earlier));
        }
        for &original in &stored.entry.metadata.replaces {
            if !self.can_correct(change, original)? {
                return Ok(Logged::Refused(original));
            }
        }

        self.resolve(change, &mut stored, &citation)?;
        let corrections = self.corrections(change, id, &citation)?;
        stored.entry.metadata.links.is_outdated = corrections.iter().any(|it| it.outdates(&citation));
        self.number(change, &mut stored.entry, public)?;
        if let Some(hash) = hash {
            change.rows.put(Table::IdempotencyKeys, hash, &self.last);
            Expiry::IdempotencyKey(hash).schedule(&mut change.rows, self.after_retention());
        }
        citations::index::add(&mut change.rows, id, &stored.entry, &citation)?;
        let entry = self.add(change, stored, document, &names);
        self.repeat(change, (id, citation), entry.number(), corrections)?;
        Ok(Logged::New(entry.into(), names))
    }

    pub(super) fn can_correct(&self, change: &Change<'_>, original: DocumentId) -> Result<bool, StoreError> {
        Ok(change.has_published(original)? || !self.kept_from_colleagues(original)?.is_empty())
    }

    /// Gives an entry the next number, and marks what it replaces.
    pub(super) fn number(
        &mut self,
        change: &mut Change<'_>,
        segment::Entry { serial, metadata, .. }: &mut segment::Entry,
        public: &mut Vec<Retraction>,
    ) -> Result<(), StoreError> {
        metadata.links.adopted = self.adopt(change, &metadata.replaces)?;
        // The numbers just before a correction's are for the notices that may have to go in its place.
        metadata.replaces.iter().for_each(|_| _ = change.next_serial());
        self.last = change.next_serial();
        *serial = self.last;
        let retract = |&original| self.retract(change, original, &metadata.links, Mark::Replaced, public);
        metadata.replaces.iter().try_for_each(retract)
    }

    pub(super) fn add(
        &mut self,
        change: &mut Change<'_>,
        stored: IndexedDocument,
        document: Document,
        names: &[Name],
    ) -> Entry {
        let until_us = stored.entry.ends_us().saturating_add(self.retention_us);
        self.names.note(&mut change.rows, names, self.last, until_us);
        let unsigned = Unsigned::of(stored.id, stored.entry.clone());
        change.add(stored);
        Entry { unsigned, document: Some(document) }
    }

    /// Marks a document's publications as withdrawn, and logs a notice of that.
    pub(super) fn withdraw(&mut self, id: DocumentId) -> Result<Entry, StoreError> {
        self.append(|log, change, public| {
            let links = Links { adopted: log.adopt(change, &[id])?, ..Links::default() };
            log.last = change.next_serial();
            log.retract(change, id, &links, Mark::Withdrawn, public)?;
            let notice = (id, links);
            change.rows.put(Table::Withdrawals, key(log.last), &notice);
            Expiry::Withdrawal(log.last).schedule(&mut change.rows, log.after_retention());
            Ok(Entry { unsigned: Unsigned::withdrawal(log.last, notice), document: None })
        })
    }

    fn retract(
        &self,
        change: &mut Change<'_>,
        id: DocumentId,
        links: &Links,
        mark: Mark,
        public: &mut Vec<Retraction>,
    ) -> Result<(), StoreError> {
        let Some(mark) = mark.unless_cited(id, links) else { return Ok(()) };
        let own = Retraction { id, publisher: self.id, before: self.last, mark };
        let adopted = links.adopted.iter().filter(|(original, _)| *original == id);
        for retraction in adopted.map(|&(_, origin)| Retraction::through(id, origin, mark)).chain([own]) {
            public.extend(change.retract(retraction)?.then_some(retraction));
        }
        Ok(())
    }

    fn after_retention(&self) -> u64 {
        self.clock.now_us().saturating_add(self.retention_us)
    }

    /// Forgets the names that no document has any more, and returns them.
    pub(super) fn sweep(&mut self, batch: &mut Batch) -> Vec<Name> {
        self.names.sweep(self.clock.now_us(), batch)
    }

    /// The publications from a number on, passing over those whose documents are gone.
    pub(super) fn read(&self, from: u64) -> impl Iterator<Item = Result<Entry, StoreError>> {
        self.publications.from(from).map(|unsigned| {
            let unsigned = unsigned?;
            let document = unsigned.body.as_deref().map(parse_stored).transpose();
            let document =
                document.map_err(|error| StoreError::Failed(format!("a document is damaged: {error}")))?;
            Ok(Entry { unsigned, document })
        })
    }
}
