//! Adding and removing documents, together with all that is on record about them.

use std::collections::BTreeMap;

use bytes::Bytes;
use netx_rendezvous::Transaction;
use netx_schemas::{
    DocumentId, NodeId, decode,
    delivery::Publication,
    encode,
    shard::{Prefix, Slot, Topic},
};
use netx_signature::{Name, Structure};
use netx_store::{
    StoreError, Table,
    keys::{counter, key},
    references::{Audience, Exposure, Reference, References, Visibility},
};

use crate::{DocumentWriter, document_store::IndexEntry, expiry::Expiry};

/// A transaction on the library.
pub(crate) struct Change<'t, 'a> {
    pub(crate) rows: &'t mut Transaction<'a>,
    pub(crate) writer: &'t DocumentWriter,
    structures: BTreeMap<Name, Structure>,
    growth: i64,
    /// By [`Visibility`].
    relisted: [Vec<DocumentId>; 2],
}

fn place(id: DocumentId) -> Prefix {
    Prefix::common(&[Slot(id.0).pair().0])
}

impl<'t, 'a> Change<'t, 'a> {
    pub(crate) fn new(rows: &'t mut Transaction<'a>, writer: &'t DocumentWriter) -> Self {
        Self { rows, writer, structures: BTreeMap::new(), growth: 0, relisted: Default::default() }
    }

    /// Stores a document until `ends_us`, or longer if an earlier publication of it asks that.
    pub(crate) fn add(
        &mut self,
        (publisher, publication): (NodeId, &Publication),
        (bytes, index_entry): (&Bytes, &IndexEntry),
        ends_us: Option<u64>,
    ) -> Result<(), StoreError> {
        let id = publication.id;
        let root = index_entry.signature.root();
        let own = self.writer.id;
        let mut references =
            self.rows.load(Table::References, &id.0)?.unwrap_or(References { root, all: Vec::new() });
        if let Some(ends_us) = ends_us {
            self.schedule(ends_us, &Expiry::Reference(id));
        }
        let before = references.exposure(own);
        let ends_us = ends_us.unwrap_or(u64::MAX);
        let earlier =
            references.all.extract_if(.., |it| it.publisher == publisher && it.to == publication.to).last();
        let still_shown = earlier.as_ref().filter(|earlier| !earlier.is_replaced);
        references.all.push(Reference {
            publisher,
            to: publication.to.clone(),
            number: publication.number,
            meta: publication.meta.clone(),
            source: publication.source.clone(),
            shown_until_us: still_shown.map_or(ends_us, |earlier| earlier.shown_until_us.max(ends_us)),
            ends_us: earlier.map_or(ends_us, |earlier| earlier.ends_us.max(ends_us)),
            is_replaced: false,
        });
        self.rows.put(Table::References, id.0, &references);

        let after = references.exposure(own);
        if !before.is_stored {
            self.rows.put(Table::Documents, id.0, bytes);
            self.growth += 1;
        }
        if after.is_located && !before.is_located {
            self.rows.announce(Topic::Locations, place(id), Slot(id.0), Bytes::new());
        }
        if self.relist(id, &before, &after) {
            self.rows.announce(Topic::Documents(root), place(id), Slot(id.0), encode(&index_entry.signature));
            self.structures.entry(root).or_default().absorb(&index_entry.structure);
        }
        for &reader in after.readers.difference(&before.readers) {
            if reader == own {
                self.rows.put(Table::Private, key(own).and(id), &index_entry.signature);
                continue;
            }
            self.rows.put(Table::Private, key(reader).and(id), &());
            if self.writer.rendezvous.own_body(Topic::Rosters, Slot::of_reader(reader))?.is_none() {
                self.rows.announce(Topic::Rosters, Prefix::default(), Slot::of_reader(reader), Bytes::new());
            }
        }
        Ok(())
    }

    /// Notes the indexes that a document has entered or left. True if the public one is among them.
    fn relist(&mut self, id: DocumentId, before: &Exposure, after: &Exposure) -> bool {
        let differs = |visibility: usize| before.is_listed[visibility] != after.is_listed[visibility];
        for (visibility, ids) in self.relisted.iter_mut().enumerate() {
            ids.extend(differs(visibility).then_some(id));
        }
        differs(Visibility::Public as usize)
    }

    /// Removes what a publication withdraws and hides what it replaces, unless they were published after it.
    pub(crate) fn heed(&mut self, publisher: NodeId, publication: &Publication) -> Result<(), StoreError> {
        let is_earlier = |it: &Reference| it.publisher == publisher && it.number < publication.number;
        if publication.withdraws {
            self.amend(publication.id, |all| all.retain(|reference| !is_earlier(reference)))?;
        }
        for &id in &publication.replaces {
            self.amend(id, |all| {
                all.iter_mut().for_each(|reference| reference.is_replaced |= is_earlier(reference))
            })?;
        }
        Ok(())
    }

    pub(crate) fn drop_expired(&mut self, id: DocumentId) -> Result<(), StoreError> {
        let now_us = self.writer.clock.now_us();
        self.amend(id, |all| {
            all.retain(|reference| reference.ends_us > now_us);
            all.iter_mut().for_each(|reference| reference.is_replaced |= reference.shown_until_us <= now_us);
        })
    }

    /// Removes or hides references, and then whatever depended on them.
    pub(crate) fn amend(
        &mut self,
        id: DocumentId,
        amend: impl FnOnce(&mut Vec<Reference>),
    ) -> Result<(), StoreError> {
        let Some(mut references) = self.rows.load::<References>(Table::References, &id.0)? else {
            return Ok(());
        };
        let own = self.writer.id;
        let before = references.exposure(own);
        let was_own = references.is_by(own);
        amend(&mut references.all);
        let after = references.exposure(own);
        if self.relist(id, &before, &after) {
            self.rows.announce_expiring(Topic::Documents(references.root), place(id), Slot(id.0), None);
        }
        if before.is_located && !after.is_located {
            self.rows.announce_expiring(Topic::Locations, place(id), Slot(id.0), None);
        }
        for &reader in before.readers.difference(&after.readers) {
            self.rows.delete(Table::Private, key(reader).and(id));
        }
        if was_own && !references.is_by(own) {
            self.strike_from_log(id)?;
        }
        if after.is_stored {
            self.rows.put(Table::References, id.0, &references);
        } else {
            self.rows.delete(Table::References, id.0);
            self.rows.delete(Table::Documents, id.0);
            self.growth -= 1;
        }
        Ok(())
    }

    fn strike_from_log(&mut self, id: DocumentId) -> Result<(), StoreError> {
        for row in self.writer.store.rows::<u64>(Table::Publications, &id.0, &[]) {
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
            let references = self.rows.load::<References>(Table::References, &id.0)?;
            let is_stored = references.is_some_and(|references| references.is_by(self.writer.id));
            if !is_stored && !self.rows.has_prefix(Table::Audiences, &id.0)? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Returns the documents that have entered or left each index.
    pub(crate) fn finish(self) -> Result<[Vec<DocumentId>; 2], StoreError> {
        for (root, added) in self.structures {
            let slot = Slot::of_name(Some(root));
            let announced = self.writer.rendezvous.own_body(Topic::DocumentDirectory, slot)?;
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
