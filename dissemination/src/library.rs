//! The documents that this node stores, its own and those that it keeps, and their records in the overlay.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use netx_rendezvous::{Rendezvous, StoreError};
use netx_schemas::{
    DocumentId, NodeId, Table,
    pull::{Browse, Browsed, Hit},
    shard::{Prefix, Record, Topic},
};
use netx_signature::{DocumentSignature, Structure};
use netx_xpath::Document;

use crate::{
    change::Change,
    holdings::{Catalogue, Holding, Holdings},
    keys::{Key, counter, key},
};

/// What the overlay's index is told of a document.
pub(crate) struct Listing {
    pub(crate) signature: DocumentSignature,
    pub(crate) structure: Structure,
}

impl Listing {
    pub(crate) fn of(document: &Document) -> Self {
        let signature = DocumentSignature::of(document);
        Self { structure: signature.structure(), signature }
    }
}

/// One request looks at no more private documents than this.
const BROWSED_MAX: usize = 4096;

type Listener = Box<dyn Fn(&[DocumentId]) + Send + Sync>;

/// The stored documents.
pub struct Library {
    pub(crate) rendezvous: Arc<Rendezvous>,
    /// By [`Catalogue`].
    pub(crate) listeners: [OnceLock<Listener>; 2],
}

impl Library {
    /// Calls a catalogue's one `listener` after each change with the documents that it listed or unlisted.
    pub fn on_relisting(
        &self,
        catalogue: Catalogue,
        listener: impl Fn(&[DocumentId]) + Send + Sync + 'static,
    ) {
        self.listeners[catalogue as usize].get_or_init(|| Box::new(listener));
    }

    /// The documents that queries can find, and those that have expired but are not yet swept.
    pub fn listed_ids(&self, catalogue: Catalogue) -> Result<Vec<DocumentId>, StoreError> {
        let mut ids = Vec::new();
        for row in self.rendezvous.overlay.store.rows::<Holdings>(Table::Holdings, &[], &[]) {
            let (key, holdings) = row?;
            ids.extend(key.first_chunk().filter(|_| holdings.is_listed(catalogue)).map(|&id| DocumentId(id)));
        }
        Ok(ids)
    }

    /// Whether a document is one of those.
    pub fn is_listed(&self, catalogue: Catalogue, id: DocumentId) -> Result<bool, StoreError> {
        let holdings: Option<Holdings> = self.rendezvous.overlay.store.load(Table::Holdings, &id.0)?;
        Ok(holdings.is_some_and(|holdings| holdings.is_listed(catalogue)))
    }

    /// The bytes of one of those.
    pub fn listed_bytes(&self, catalogue: Catalogue, id: DocumentId) -> Result<Option<Bytes>, StoreError> {
        if self.is_listed(catalogue, id)? {
            self.rendezvous.overlay.store.load(Table::Documents, &id.0)
        } else {
            Ok(None)
        }
    }

    /// The holdings that have not ended, as far as a node may know of them.
    fn current_holdings(&self, id: DocumentId, reader: NodeId) -> Result<Vec<Holding>, StoreError> {
        let overlay = &self.rendezvous.overlay;
        let holdings: Option<Holdings> = overlay.store.load(Table::Holdings, &id.0)?;
        let mut current = holdings.map(|holdings| holdings.all).unwrap_or_default();
        current.retain(|it| it.to.admits(reader) || [it.publisher, overlay.id].contains(&reader));
        current.retain(|holding| holding.ends_us > overlay.clock.now_us());
        Ok(current)
    }

    /// A document's bytes, unless it has expired, has been withdrawn, or is not for this reader.
    pub fn bytes(&self, id: DocumentId, reader: NodeId) -> Result<Option<Bytes>, StoreError> {
        if self.current_holdings(id, reader)?.is_empty() {
            return Ok(None);
        }
        self.rendezvous.overlay.store.load(Table::Documents, &id.0)
    }

    /// What a reader's query shows of a document, unless it is hidden, and when it was published.
    pub fn describe(&self, id: DocumentId, reader: NodeId) -> Result<Option<(Hit, u64)>, StoreError> {
        let mut listed = self.current_holdings(id, reader)?;
        let now_us = self.rendezvous.overlay.clock.now_us();
        listed.retain(|holding| !holding.is_replaced && holding.shown_until_us > now_us);
        let publishers = Vec::from_iter(listed.iter().map(|it| it.publisher).collect::<BTreeSet<_>>());
        let latest = listed.into_iter().max_by_key(|holding| holding.number);
        Ok(latest.map(|Holding { number, meta, source, .. }| {
            (Hit { id, publishers, source, meta, collection: None }, number)
        }))
    }

    /// Whether a document is among the private ones that a node may read.
    pub fn is_confided(&self, id: DocumentId, reader: NodeId) -> Result<bool, StoreError> {
        Ok(self.rendezvous.overlay.store.get(Table::Private, &key(reader).and(id))?.is_some())
    }

    /// The next of those whose signatures a filter's divides.
    pub fn browse(&self, reader: NodeId, browse: &Browse) -> Result<Browsed, StoreError> {
        let (overlay, mut ids) = (&self.rendezvous.overlay, Vec::new());
        let from = browse.after.map_or_else(Key::default, |id| key(id).and(&[0][..]));
        for (row, count) in overlay.store.raw_rows(Table::Private, &reader.0, &from).zip(1..) {
            let Some(id) = row?.0.last_chunk().copied().map(DocumentId) else { continue };
            let signature: Option<DocumentSignature> =
                overlay.store.load(Table::Private, &key(overlay.id).and(id))?;
            ids.extend(signature.filter(|it| it.is_divisible_by(&browse.filter)).map(|_| id));
            if count == BROWSED_MAX || ids.len() >= browse.limit {
                return Ok(Browsed { ids, through: Some(id) });
            }
        }
        Ok(Browsed { ids, through: None })
    }

    pub(crate) fn is_own(&self, id: DocumentId) -> Result<bool, StoreError> {
        let own = self.rendezvous.overlay.id;
        Ok(self.current_holdings(id, own)?.iter().any(|holding| holding.publisher == own))
    }

    pub(crate) fn count(&self) -> Result<u64, StoreError> {
        Ok(self.rendezvous.overlay.store.load(Table::Counters, counter::DOCUMENTS)?.unwrap_or(0))
    }

    /// Runs a transaction that may add and remove documents.
    pub(crate) fn change<T>(
        &self,
        change: impl FnOnce(&mut Change<'_, '_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let ((output, relisted), _) = self.rendezvous.transact(|rows| {
            let mut staged = Change::new(rows, &self.rendezvous);
            Ok::<_, StoreError>((change(&mut staged)?, staged.finish()?))
        })?;
        for (listener, ids) in self.listeners.iter().zip(&relisted).filter(|(_, ids)| !ids.is_empty()) {
            listener.get().inspect(|listener| listener(ids));
        }
        Ok(output)
    }

    /// Takes the roots that no listed document has any more out of the directory, and this node off the
    /// rosters of those that it has no private document for.
    pub(crate) fn tidy_directory(&self) -> Result<(), StoreError> {
        self.change(|change| {
            for slot in self.rendezvous.own_slots(Topic::DocumentDirectory).0 {
                if slot.name().is_none_or(|root| !self.rendezvous.has_own(Topic::Documents(root))) {
                    change.rows.announce_fading(Topic::DocumentDirectory, Prefix::default(), slot, None);
                }
            }
            for slot in self.rendezvous.own_slots(Topic::Rosters).0 {
                if let Some(reader) = slot.reader()
                    && !change.rows.has_prefix(Table::Private, &reader.0)?
                {
                    change.rows.announce_fading(Topic::Rosters, Prefix::default(), slot, None);
                }
            }
            Ok(())
        })
    }

    /// Squares the library with a record that this node wrote after the backup that it now runs from.
    pub(crate) fn meet_stray(&self, record: &Record) -> Result<(), StoreError> {
        let id = DocumentId(record.slot.0);
        self.change(|change| match (record.topic, &record.body) {
            (Topic::Locations, None) => change.amend(id, |all| all.retain(|it| !it.to.is_public())),
            (Topic::Documents(_), None) => {
                change.amend(id, |all| all.iter_mut().for_each(|it| it.is_replaced |= it.to.is_public()))
            }
            (Topic::Locations | Topic::Documents(_), Some(_)) => {
                let holdings = change.rows.load::<Holdings>(Table::Holdings, &id.0)?;
                if holdings.is_none_or(|it| !it.exposure(self.rendezvous.overlay.id).is_located) {
                    change.rows.announce_fading(record.topic, record.place, record.slot, None);
                }
                Ok(())
            }
            // It may not cover the documents that are here now.
            (Topic::DocumentDirectory, _) => {
                match self.rendezvous.own_body(record.topic, record.slot)? {
                    Some(ours) => change.rows.announce(record.topic, record.place, record.slot, ours),
                    None => change.rows.announce_fading(record.topic, record.place, record.slot, None),
                }
                Ok(())
            }
            _ => Ok(()),
        })
    }
}
