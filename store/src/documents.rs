//! The documents that this node stores: its own, and those that it keeps.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use netx_schemas::{
    DocumentId, NodeId,
    pull::{Browse, Browsed, Hit},
};
use netx_signature::DocumentSignature;

use crate::{
    Clock, Store, StoreError, Table,
    keys::{Key, counter, key},
    references::{Reference, References, Visibility},
};

/// One request looks at no more private documents than this.
const BROWSED_MAX: usize = 4096;

/// Reads the stored documents.
#[derive(Clone)]
pub struct DocumentStore {
    store: Arc<dyn Store>,
    clock: Clock,
    id: NodeId,
}

impl DocumentStore {
    /// Those of the node with this id.
    pub fn new(store: Arc<dyn Store>, clock: Clock, id: NodeId) -> Self {
        Self { store, clock, id }
    }

    /// The documents that queries can find, and those that have expired but are not yet swept.
    pub fn listed_ids(&self, visibility: Visibility) -> Result<Vec<DocumentId>, StoreError> {
        let mut ids = Vec::new();
        for row in self.store.rows::<References>(Table::References, &[], &[]) {
            let (key, references) = row?;
            ids.extend(
                key.first_chunk().filter(|_| references.is_listed(visibility)).map(|&id| DocumentId(id)),
            );
        }
        Ok(ids)
    }

    /// Whether a document is one of those.
    pub fn is_listed(&self, visibility: Visibility, id: DocumentId) -> Result<bool, StoreError> {
        let references: Option<References> = self.store.load(Table::References, &id.0)?;
        Ok(references.is_some_and(|references| references.is_listed(visibility)))
    }

    /// The bytes of one of those.
    pub fn listed_bytes(&self, visibility: Visibility, id: DocumentId) -> Result<Option<Bytes>, StoreError> {
        if self.is_listed(visibility, id)? { self.store.load(Table::Documents, &id.0) } else { Ok(None) }
    }

    /// The references that have not ended, as far as a node may know of them.
    fn current_references(&self, id: DocumentId, reader: NodeId) -> Result<Vec<Reference>, StoreError> {
        let references: Option<References> = self.store.load(Table::References, &id.0)?;
        let mut current = references.map(|references| references.all).unwrap_or_default();
        current.retain(|it| it.to.admits(reader) || [it.publisher, self.id].contains(&reader));
        current.retain(|reference| reference.ends_us > self.clock.now_us());
        Ok(current)
    }

    /// A document's bytes, unless it has expired, has been withdrawn, or is not for this reader.
    pub fn bytes(&self, id: DocumentId, reader: NodeId) -> Result<Option<Bytes>, StoreError> {
        if self.current_references(id, reader)?.is_empty() {
            return Ok(None);
        }
        self.store.load(Table::Documents, &id.0)
    }

    /// What a reader's query shows of a document, unless it is hidden, and when it was published.
    pub fn describe(&self, id: DocumentId, reader: NodeId) -> Result<Option<(Hit, u64)>, StoreError> {
        let mut listed = self.current_references(id, reader)?;
        let now_us = self.clock.now_us();
        listed.retain(|reference| !reference.is_replaced && reference.shown_until_us > now_us);
        let publishers = Vec::from_iter(listed.iter().map(|it| it.publisher).collect::<BTreeSet<_>>());
        let latest = listed.into_iter().max_by_key(|reference| reference.number);
        Ok(latest.map(|Reference { number, meta, source, .. }| {
            (Hit { id, publishers, source, meta, collection: None }, number)
        }))
    }

    /// Whether a document is among the private ones that a node may read.
    pub fn is_private_for(&self, id: DocumentId, reader: NodeId) -> Result<bool, StoreError> {
        Ok(self.store.get(Table::Private, &key(reader).and(id))?.is_some())
    }

    /// The next of those whose signatures a filter's divides.
    pub fn browse(&self, reader: NodeId, browse: &Browse) -> Result<Browsed, StoreError> {
        let mut ids = Vec::new();
        let from = browse.after.map_or_else(Key::default, |id| key(id).and(&[0][..]));
        for (row, count) in self.store.raw_rows(Table::Private, &reader.0, &from).zip(1..) {
            let Some(id) = row?.0.last_chunk().copied().map(DocumentId) else { continue };
            let signature: Option<DocumentSignature> =
                self.store.load(Table::Private, &key(self.id).and(id))?;
            ids.extend(signature.filter(|it| it.is_divisible_by(&browse.filter)).map(|_| id));
            if count == BROWSED_MAX || ids.len() >= browse.limit {
                return Ok(Browsed { ids, through: Some(id) });
            }
        }
        Ok(Browsed { ids, through: None })
    }

    /// Whether this node has published a document that has not ended.
    pub fn is_own(&self, id: DocumentId) -> Result<bool, StoreError> {
        let own = self.id;
        Ok(self.current_references(id, own)?.iter().any(|reference| reference.publisher == own))
    }

    /// How many there are.
    pub fn count(&self) -> Result<u64, StoreError> {
        Ok(self.store.load(Table::Counters, counter::DOCUMENTS)?.unwrap_or(0))
    }
}
