//! Adding and removing documents, together with all that is on record about them.

use std::collections::BTreeMap;

use bytes::Bytes;
use netx_rendezvous::{Rendezvous, StoreError, Transaction};
use netx_schemas::{
    DocumentId, NodeId, Table, decode,
    delivery::Publication,
    encode,
    shard::{Prefix, Slot, Topic},
};
use netx_signature::{Name, Structure};

use crate::{
    expiry::Expiry,
    holdings::{Audience, Catalogue, Exposure, Holding, Holdings},
    keys::{counter, key},
    library::Listing,
};

/// A transaction on the library.
pub(crate) struct Change<'t, 'a> {
    pub(crate) rows: &'t mut Transaction<'a>,
    pub(crate) rendezvous: &'t Rendezvous,
    structures: BTreeMap<Name, Structure>,
    growth: i64,
    /// By [`Catalogue`].
    relisted: [Vec<DocumentId>; 2],
}

fn place(id: DocumentId) -> Prefix {
    Prefix::common(&[Slot(id.0).pair().0])
}

impl<'t, 'a> Change<'t, 'a> {
    pub(crate) fn new(rows: &'t mut Transaction<'a>, rendezvous: &'t Rendezvous) -> Self {
        Self { rows, rendezvous, structures: BTreeMap::new(), growth: 0, relisted: Default::default() }
    }

    /// Stores a document until `ends_us`, or longer if an earlier publication of it asks that.
    pub(crate) fn add(
        &mut self,
        (publisher, publication): (NodeId, &Publication),
        (bytes, listing): (&Bytes, &Listing),
        ends_us: Option<u64>,
    ) -> Result<(), StoreError> {
        let (id, root, own) = (publication.id, listing.signature.root(), self.rendezvous.overlay.id);
        let mut holdings =
            self.rows.load(Table::Holdings, &id.0)?.unwrap_or(Holdings { root, all: Vec::new() });
        if let Some(ends_us) = ends_us {
            self.schedule(ends_us, &Expiry::Holding(id));
        }
        let (before, ends_us) = (holdings.exposure(own), ends_us.unwrap_or(u64::MAX));
        let earlier =
            holdings.all.extract_if(.., |it| it.publisher == publisher && it.to == publication.to).last();
        let still_shown = earlier.as_ref().filter(|earlier| !earlier.is_replaced);
        holdings.all.push(Holding {
            publisher,
            to: publication.to.clone(),
            number: publication.number,
            meta: publication.meta.clone(),
            source: publication.source.clone(),
            shown_until_us: still_shown.map_or(ends_us, |earlier| earlier.shown_until_us.max(ends_us)),
            ends_us: earlier.map_or(ends_us, |earlier| earlier.ends_us.max(ends_us)),
            is_replaced: false,
        });
        self.rows.put(Table::Holdings, id.0, &holdings);

        let after = holdings.exposure(own);
        if !before.is_stored {
            self.rows.put(Table::Documents, id.0, bytes);
            self.growth += 1;
        }
        if after.is_located && !before.is_located {
            self.rows.announce(Topic::Locations, place(id), Slot(id.0), Bytes::new());
        }
        if self.relist(id, &before, &after) {
            self.rows.announce(Topic::Documents(root), place(id), Slot(id.0), encode(&listing.signature));
            self.structures.entry(root).or_default().absorb(&listing.structure);
        }
        for &reader in after.readers.difference(&before.readers) {
            if reader == own {
                self.rows.put(Table::Private, key(own).and(id), &listing.signature);
                continue;
            }
            self.rows.put(Table::Private, key(reader).and(id), &());
            if self.rendezvous.own_body(Topic::Rosters, Slot::of_reader(reader))?.is_none() {
                self.rows.announce(Topic::Rosters, Prefix::default(), Slot::of_reader(reader), Bytes::new());
            }
        }
        Ok(())
    }

    /// Notes the catalogues that a document has entered or left. True if the public one is among them.
    fn relist(&mut self, id: DocumentId, before: &Exposure, after: &Exposure) -> bool {
        let differs = |catalogue: usize| before.is_listed[catalogue] != after.is_listed[catalogue];
        for (catalogue, ids) in self.relisted.iter_mut().enumerate() {
            ids.extend(differs(catalogue).then_some(id));
        }
        differs(Catalogue::Public as usize)
    }

    /// Removes what a publication withdraws and hides what it replaces, unless they were published after it.
    pub(crate) fn heed(&mut self, publisher: NodeId, publication: &Publication) -> Result<(), StoreError> {
        let is_earlier = |it: &Holding| it.publisher == publisher && it.number < publication.number;
        if publication.withdraws {
            self.amend(publication.id, |all| all.retain(|holding| !is_earlier(holding)))?;
        }
        for &id in &publication.replaces {
            self.amend(id, |all| {
                all.iter_mut().for_each(|holding| holding.is_replaced |= is_earlier(holding))
            })?;
        }
        Ok(())
    }

    pub(crate) fn drop_expired(&mut self, id: DocumentId) -> Result<(), StoreError> {
        let now_us = self.rendezvous.overlay.clock.now_us();
        self.amend(id, |all| {
            all.retain(|holding| holding.ends_us > now_us);
            all.iter_mut().for_each(|holding| holding.is_replaced |= holding.shown_until_us <= now_us);
        })
    }

    /// Removes or hides holdings, and then whatever depended on them.
    pub(crate) fn amend(
        &mut self,
        id: DocumentId,
        amend: impl FnOnce(&mut Vec<Holding>),
    ) -> Result<(), StoreError> {
        let Some(mut holdings) = self.rows.load::<Holdings>(Table::Holdings, &id.0)? else { return Ok(()) };
        let own = self.rendezvous.overlay.id;
        let (before, was_own) = (holdings.exposure(own), holdings.is_by(own));
        amend(&mut holdings.all);
        let after = holdings.exposure(own);
        if self.relist(id, &before, &after) {
            self.rows.announce_fading(Topic::Documents(holdings.root), place(id), Slot(id.0), None);
        }
        if before.is_located && !after.is_located {
            self.rows.announce_fading(Topic::Locations, place(id), Slot(id.0), None);
        }
        for &reader in before.readers.difference(&after.readers) {
            self.rows.delete(Table::Private, key(reader).and(id));
        }
        if was_own && !holdings.is_by(own) {
            self.strike_from_log(id)?;
        }
        if after.is_stored {
            self.rows.put(Table::Holdings, id.0, &holdings);
        } else {
            self.rows.delete(Table::Holdings, id.0);
            self.rows.delete(Table::Documents, id.0);
            self.growth -= 1;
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
        // A correction can come after the original has expired. An empty audience allows it even if nobody got that.
        self.rows.put(Table::Audiences, key(id), &Audience::new());
        self.schedule_after_retention(&Expiry::Audience(id));
        Ok(())
    }

    /// The first of these documents that this node has not published, or no longer knows that it has.
    pub(crate) fn first_foreign(&self, ids: &[DocumentId]) -> Result<Option<DocumentId>, StoreError> {
        for &id in ids {
            let holdings = self.rows.load::<Holdings>(Table::Holdings, &id.0)?;
            let is_stored = holdings.is_some_and(|holdings| holdings.is_by(self.rendezvous.overlay.id));
            if !is_stored && !self.rows.has_prefix(Table::Audiences, &id.0)? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Returns the documents that have entered or left each catalogue.
    pub(crate) fn finish(self) -> Result<[Vec<DocumentId>; 2], StoreError> {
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
        Ok(self.relisted)
    }
}
