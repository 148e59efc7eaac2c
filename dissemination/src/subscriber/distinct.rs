//! Which documents a `distinct` subscription drops as repeats.
//!
//! Bytes are a repeat only while they tell the subscriber nothing new. If a publisher sends A, corrects it with B and
//! goes back to A, the second A is news. If a redundant publisher then sends the same three, none of them is.

use std::collections::BTreeSet;

use netx_schemas::{DocumentId, NodeId, delivery::SubscriptionId};
use netx_store::{
    StoreError, Table,
    keys::{Key, key},
};
use serde::{Deserialize, Serialize};

/// The kinds of row in [`Table::Seen`] that say a document was delivered, and that it was then retracted.
pub(super) const SEEN_DOCUMENT: &[u8] = b"d";
const SEEN_RETRACTION: &[u8] = b"r";

/// The subscriber has been told that a document which it got no longer stands.
#[derive(Default, Serialize, Deserialize)]
struct Retraction {
    is_withdrawn: bool,
    /// Any other publisher that sends the document is only behind these.
    replaced_by: BTreeSet<NodeId>,
}

/// What one subscription has been told of documents, within the retention period.
pub(super) struct Deduplicator<'r, 'a> {
    pub(super) rows: &'r mut netx_store::Transaction<'a>,
    pub(super) subscription: SubscriptionId,
}

impl Deduplicator<'_, '_> {
    fn key(&self, kind: &[u8], id: DocumentId) -> Key {
        key(self.subscription).and(kind).and(id)
    }

    fn has(&self, id: DocumentId) -> Result<bool, StoreError> {
        self.rows.has_prefix(Table::Seen, &self.key(SEEN_DOCUMENT, id))
    }

    fn retraction(&self, id: DocumentId) -> Result<Option<Retraction>, StoreError> {
        self.rows.load(Table::Seen, &self.key(SEEN_RETRACTION, id))
    }

    pub(super) fn is_repeat(
        &self,
        id: DocumentId,
        publisher: NodeId,
        replaces: &[DocumentId],
    ) -> Result<bool, StoreError> {
        if !self.has(id)? {
            return Ok(false);
        }
        if let Some(retraction) = self.retraction(id)? {
            return Ok(!retraction.is_withdrawn && !retraction.replaced_by.contains(&publisher));
        }
        for &original in replaces.iter().filter(|&&original| original != id) {
            if self.has(original)? && self.retraction(original)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The document stands, and those that it replaces do not.
    pub(super) fn note_document(
        &mut self,
        id: DocumentId,
        publisher: NodeId,
        replaces: &[DocumentId],
    ) -> Result<(), StoreError> {
        for &original in replaces {
            self.retract(original, |retraction| _ = retraction.replaced_by.insert(publisher))?;
        }
        self.forget_retraction(id)
    }

    /// A publisher whose correction is dropped has caught up, and may be the one that goes back on it.
    pub(super) fn note_repeat(
        &mut self,
        publisher: NodeId,
        replaces: &[DocumentId],
    ) -> Result<(), StoreError> {
        for &original in replaces {
            if self.retraction(original)?.is_some() {
                self.retract(original, |retraction| _ = retraction.replaced_by.insert(publisher))?;
            }
        }
        Ok(())
    }

    pub(super) fn note_withdrawal(&mut self, id: DocumentId) -> Result<(), StoreError> {
        self.retract(id, |retraction| retraction.is_withdrawn = true)
    }

    fn retract(&mut self, id: DocumentId, change: impl FnOnce(&mut Retraction)) -> Result<(), StoreError> {
        if self.has(id)? {
            let mut retraction = self.retraction(id)?.unwrap_or_default();
            change(&mut retraction);
            self.rows.put(Table::Seen, self.key(SEEN_RETRACTION, id), &retraction);
        }
        Ok(())
    }

    fn forget_retraction(&mut self, id: DocumentId) -> Result<(), StoreError> {
        if self.retraction(id)?.is_some() {
            self.rows.delete(Table::Seen, self.key(SEEN_RETRACTION, id));
        }
        Ok(())
    }

    /// An event of the document has been pruned. Its retraction goes with the last of them.
    pub(super) fn note_pruned(&mut self, id: DocumentId) -> Result<(), StoreError> {
        if self.retraction(id)?.is_some() && !self.has(id)? { self.forget_retraction(id) } else { Ok(()) }
    }
}
