//! The documents that this node stores, its own and those that it keeps, and their records in the overlay.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use netx_rendezvous::{Rendezvous, StoreError, Transaction};
use netx_schemas::{
    DocumentId, NodeId, Table, decode,
    delivery::Publication,
    encode,
    pull::Hit,
    shard::{Prefix, Record, Slot, Topic},
};
use netx_signature::{DocumentSignature, Name, Structure};
use netx_xpath::Document;
use serde::{Deserialize, Serialize};

use crate::{
    expiry::Expiry,
    keys::{counter, key},
};

/// What the overlay's index is told of a document.
pub(crate) struct Listing {
    pub(crate) signature: DocumentSignature,
    structure: Structure,
}

impl Listing {
    pub(crate) fn of(document: &Document) -> Self {
        let signature = DocumentSignature::of(document);
        Self { structure: signature.structure(), signature }
    }
}

/// One publisher's reason for a document to be here.
#[derive(Serialize, Deserialize)]
struct Holding {
    /// Of the latest publication.
    number: u64,
    meta: BTreeMap<String, String>,
    source: Option<String>,
    /// On this node's clock.
    ends_us: u64,
    /// Sooner, if what lasts longest is an earlier publication that has been replaced.
    shown_until_us: u64,
    is_replaced: bool,
}

/// A row of [`Table::Holdings`].
#[derive(Serialize, Deserialize)]
struct Holdings {
    root: Name,
    by: BTreeMap<NodeId, Holding>,
}

impl Holdings {
    fn is_listed(&self) -> bool {
        self.by.values().any(|holding| !holding.is_replaced)
    }
}

type Listener = Box<dyn Fn(&[DocumentId]) + Send + Sync>;

/// The stored documents.
pub struct Library {
    pub(crate) rendezvous: Arc<Rendezvous>,
    pub(crate) listener: OnceLock<Listener>,
}

impl Library {
    /// Calls `listener` after each change with the documents that it listed or unlisted. There is only one.
    pub fn on_relisting(&self, listener: impl Fn(&[DocumentId]) + Send + Sync + 'static) {
        self.listener.get_or_init(|| Box::new(listener));
    }

    /// The documents that queries can find, and those that have expired but are not yet swept.
    pub fn listed_ids(&self) -> Result<Vec<DocumentId>, StoreError> {
        let mut ids = Vec::new();
        for row in self.rendezvous.overlay.store.rows::<Holdings>(Table::Holdings, &[], &[]) {
            let (key, holdings) = row?;
            ids.extend(key.first_chunk().filter(|_| holdings.is_listed()).map(|&id| DocumentId(id)));
        }
        Ok(ids)
    }

    /// Whether a document is one of those.
    pub fn is_listed(&self, id: DocumentId) -> Result<bool, StoreError> {
        let holdings = self.rendezvous.overlay.store.load(Table::Holdings, &id.0)?;
        Ok(holdings.as_ref().is_some_and(Holdings::is_listed))
    }

    /// The bytes of one of those.
    pub fn listed_bytes(&self, id: DocumentId) -> Result<Option<Bytes>, StoreError> {
        if self.is_listed(id)? {
            self.rendezvous.overlay.store.load(Table::Documents, &id.0)
        } else {
            Ok(None)
        }
    }

    fn current_holdings(&self, id: DocumentId) -> Result<BTreeMap<NodeId, Holding>, StoreError> {
        let overlay = &self.rendezvous.overlay;
        let holdings: Option<Holdings> = overlay.store.load(Table::Holdings, &id.0)?;
        let mut current = holdings.map(|holdings| holdings.by).unwrap_or_default();
        current.retain(|_, holding| holding.ends_us > overlay.clock.now_us());
        Ok(current)
    }

    /// A document's bytes, unless it has expired or been withdrawn.
    pub fn bytes(&self, id: DocumentId) -> Result<Option<Bytes>, StoreError> {
        if self.current_holdings(id)?.is_empty() {
            return Ok(None);
        }
        self.rendezvous.overlay.store.load(Table::Documents, &id.0)
    }

    /// What a query shows of a document, unless it is hidden from queries, and when it was published.
    pub fn describe(&self, id: DocumentId) -> Result<Option<(Hit, u64)>, StoreError> {
        let mut listed = self.current_holdings(id)?;
        let now_us = self.rendezvous.overlay.clock.now_us();
        listed.retain(|_, holding| !holding.is_replaced && holding.shown_until_us > now_us);
        let publishers = listed.keys().copied().collect();
        let latest = listed.into_values().max_by_key(|holding| holding.number);
        Ok(latest.map(|Holding { number, meta, source, .. }| (Hit { id, publishers, source, meta }, number)))
    }

    pub(crate) fn is_own(&self, id: DocumentId) -> Result<bool, StoreError> {
        Ok(self.current_holdings(id)?.contains_key(&self.rendezvous.overlay.id))
    }

    pub(crate) fn count(&self) -> Result<u64, StoreError> {
        Ok(self.rendezvous.overlay.store.load(Table::Counters, counter::DOCUMENTS)?.unwrap_or(0))
    }

    /// Runs a transaction that may add and remove documents.
    pub(crate) fn change<T>(
        &self,
        change: impl FnOnce(&mut Change<'_, '_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let (rendezvous, mut relisted) = (&*self.rendezvous, Vec::new());
        let (output, _) = self.rendezvous.transact(|rows| {
            let mut staged =
                Change { rows, rendezvous, structures: BTreeMap::new(), growth: 0, relisted: &mut relisted };
            let output = change(&mut staged)?;
            staged.finish().map(|()| output)
        })?;
        if let Some(listener) = self.listener.get().filter(|_| !relisted.is_empty()) {
            listener(&relisted);
        }
        Ok(output)
    }

    /// Takes the roots that no listed document has any more out of the directory.
    pub(crate) fn tidy_directory(&self) -> Result<(), StoreError> {
        self.change(|change| {
            for slot in self.rendezvous.own_slots(Topic::DocumentDirectory).0 {
                if slot.name().is_none_or(|root| !self.rendezvous.has_own(Topic::Documents(root))) {
                    change.rows.announce_fading(Topic::DocumentDirectory, Prefix::default(), slot, None);
                }
            }
            Ok(())
        })
    }

    /// Squares the library with a record that this node wrote after the backup that it now runs from.
    pub(crate) fn meet_stray(&self, record: &Record) -> Result<(), StoreError> {
        let id = DocumentId(record.slot.0);
        self.change(|change| match (record.topic, &record.body) {
            (Topic::Locations, None) => change.amend(id, BTreeMap::clear),
            (Topic::Documents(_), None) => {
                change.amend(id, |by| by.values_mut().for_each(|holding| holding.is_replaced = true))
            }
            (Topic::Locations | Topic::Documents(_), Some(_)) => {
                if change.rows.load::<Holdings>(Table::Holdings, &id.0)?.is_none() {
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

/// A transaction on the library.
pub(crate) struct Change<'t, 'a> {
    pub(crate) rows: &'t mut Transaction<'a>,
    pub(crate) rendezvous: &'t Rendezvous,
    structures: BTreeMap<Name, Structure>,
    growth: i64,
    relisted: &'t mut Vec<DocumentId>,
}

fn place(id: DocumentId) -> Prefix {
    Prefix::common(&[Slot(id.0).pair().0])
}

impl Change<'_, '_> {
    /// Stores a document until `ends_us`, or longer if an earlier publication of it asks that.
    pub(crate) fn add(
        &mut self,
        (publisher, publication): (NodeId, &Publication),
        (bytes, listing): (&Bytes, &Listing),
        ends_us: Option<u64>,
    ) -> Result<(), StoreError> {
        let (id, root) = (publication.id, listing.signature.root());
        let mut holdings =
            self.rows.load(Table::Holdings, &id.0)?.unwrap_or(Holdings { root, by: BTreeMap::new() });
        if holdings.by.is_empty() {
            self.rows.put(Table::Documents, id.0, bytes);
            self.rows.announce(Topic::Locations, place(id), Slot(id.0), Bytes::new());
            self.growth += 1;
        }
        if !holdings.is_listed() {
            self.relisted.push(id);
            self.rows.announce(Topic::Documents(root), place(id), Slot(id.0), encode(&listing.signature));
            self.structures.entry(root).or_default().absorb(&listing.structure);
        }
        if let Some(ends_us) = ends_us {
            self.schedule(ends_us, &Expiry::Holding(id));
        }
        let (earlier, ends_us) = (holdings.by.get(&publisher), ends_us.unwrap_or(u64::MAX));
        let still_shown = earlier.filter(|earlier| !earlier.is_replaced);
        let holding = Holding {
            number: publication.number,
            meta: publication.meta.clone(),
            source: publication.source.clone(),
            ends_us: earlier.map_or(ends_us, |earlier| earlier.ends_us.max(ends_us)),
            shown_until_us: still_shown.map_or(ends_us, |earlier| earlier.shown_until_us.max(ends_us)),
            is_replaced: false,
        };
        holdings.by.insert(publisher, holding);
        self.rows.put(Table::Holdings, id.0, &holdings);
        Ok(())
    }

    /// Removes what a publication withdraws and hides what it replaces, unless they were published after it.
    pub(crate) fn heed(&mut self, publisher: NodeId, publication: &Publication) -> Result<(), StoreError> {
        let is_earlier =
            |by: &NodeId, holding: &Holding| *by == publisher && holding.number < publication.number;
        if publication.withdraws {
            self.amend(publication.id, |by| by.retain(|by, holding| !is_earlier(by, holding)))?;
        }
        for &id in &publication.replaces {
            self.amend(id, |by| {
                by.iter_mut().for_each(|(by, holding)| holding.is_replaced |= is_earlier(by, holding))
            })?;
        }
        Ok(())
    }

    pub(crate) fn drop_expired(&mut self, id: DocumentId) -> Result<(), StoreError> {
        let now_us = self.rendezvous.overlay.clock.now_us();
        self.amend(id, |by| {
            by.retain(|_, holding| holding.ends_us > now_us);
            by.values_mut().for_each(|holding| holding.is_replaced |= holding.shown_until_us <= now_us);
        })
    }

    /// Removes or hides holdings, and then whatever depended on them.
    fn amend(
        &mut self,
        id: DocumentId,
        amend: impl FnOnce(&mut BTreeMap<NodeId, Holding>),
    ) -> Result<(), StoreError> {
        let Some(mut holdings) = self.rows.load::<Holdings>(Table::Holdings, &id.0)? else { return Ok(()) };
        let own = self.rendezvous.overlay.id;
        let (was_listed, was_own) = (holdings.is_listed(), holdings.by.contains_key(&own));
        amend(&mut holdings.by);
        if was_listed && !holdings.is_listed() {
            self.relisted.push(id);
            self.rows.announce_fading(Topic::Documents(holdings.root), place(id), Slot(id.0), None);
        }
        if was_own && !holdings.by.contains_key(&own) {
            self.strike_from_log(id)?;
        }
        if holdings.by.is_empty() {
            self.rows.delete(Table::Holdings, id.0);
            self.rows.delete(Table::Documents, id.0);
            self.rows.announce_fading(Topic::Locations, place(id), Slot(id.0), None);
            self.growth -= 1;
        } else {
            self.rows.put(Table::Holdings, id.0, &holdings);
        }
        Ok(())
    }

    fn strike_from_log(&mut self, id: DocumentId) -> Result<(), StoreError> {
        let overlay = &self.rendezvous.overlay;
        for row in overlay.store.rows::<u64>(Table::Publications, &id.0, &[]) {
            let (indexed, number) = row?;
            self.rows.delete(Table::Publications, indexed);
            self.rows.delete(Table::Log, key(number));
        }
        // A correction can come after the original has expired.
        self.schedule_after_retention(&Expiry::Audience(id));
        Ok(())
    }

    fn finish(self) -> Result<(), StoreError> {
        for (root, added) in self.structures {
            let slot = Slot::of_name(Some(root));
            let announced = self.rendezvous.own_body(Topic::DocumentDirectory, slot)?;
            let mut structure: Structure = announced.as_deref().map(decode).transpose()?.unwrap_or_default();
            if structure.absorb(&added) || announced.is_none() {
                self.rows.announce(Topic::DocumentDirectory, Prefix::default(), slot, encode(&structure));
            }
        }
        if self.growth != 0 {
            let count: u64 = self.rows.load(Table::Counters, counter::DOCUMENTS)?.unwrap_or(0);
            self.rows.put(Table::Counters, counter::DOCUMENTS, &count.saturating_add_signed(self.growth));
        }
        Ok(())
    }
}
