//! Which documents a `distinct` subscription drops as repeats.
//!
//! Bytes are a repeat only while they tell the subscriber nothing new. If a publisher sends A, corrects it with B and
//! goes back to A, the second A is news. If a redundant publisher then sends the same three, none of them is.

use std::collections::BTreeSet;

use netx_schemas::{DocumentId, NodeId, delivery::SubscriptionId};
use netx_store::{
    StoreError, Table, Transaction,
    keys::{Key, key},
};
use serde::{Deserialize, Serialize};

/// A row of [`Table::Distinct`]. It lasts for the retention period, even if its event goes sooner.
#[derive(Serialize, Deserialize)]
struct Known {
    delivered_us: u64,
    retraction: Option<Retraction>,
}

/// The subscriber has been told that a document which it got no longer stands.
#[derive(Default, Serialize, Deserialize)]
struct Retraction {
    is_withdrawn: bool,
    /// Any other publisher that sends the document is only behind these.
    replaced_by: BTreeSet<NodeId>,
}

/// What one subscription has been told of documents, within the retention period.
pub(crate) struct Deduplicator<'r, 'a> {
    pub(crate) rows: &'r mut Transaction<'a>,
    pub(crate) subscription: SubscriptionId,
}

impl Deduplicator<'_, '_> {
    fn key(&self, id: DocumentId) -> Key {
        key(self.subscription).and(id)
    }

    fn known(&self, id: DocumentId) -> Result<Option<Known>, StoreError> {
        self.rows.load(Table::Distinct, &self.key(id))
    }

    pub(crate) fn is_repeat(
        &self,
        id: DocumentId,
        publisher: NodeId,
        replaces: &[DocumentId],
    ) -> Result<bool, StoreError> {
        let Some(known) = self.known(id)? else { return Ok(false) };
        if let Some(retraction) = known.retraction {
            return Ok(!retraction.is_withdrawn && !retraction.replaced_by.contains(&publisher));
        }
        for &original in replaces.iter().filter(|&&original| original != id) {
            if self.known(original)?.is_some_and(|known| known.retraction.is_none()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The document stands, and those that it replaces do not. The caller schedules its [`Self::forget`].
    pub(crate) fn note_document(
        &mut self,
        id: DocumentId,
        publisher: NodeId,
        replaces: &[DocumentId],
        now_us: u64,
    ) -> Result<(), StoreError> {
        for &original in replaces {
            self.retract(original, |retraction| _ = retraction.replaced_by.insert(publisher))?;
        }
        self.rows.put(Table::Distinct, self.key(id), &Known { delivered_us: now_us, retraction: None });
        Ok(())
    }

    /// A publisher whose correction is dropped has caught up, and may be the one that goes back on it.
    pub(super) fn note_repeat(
        &mut self,
        publisher: NodeId,
        replaces: &[DocumentId],
    ) -> Result<(), StoreError> {
        for &original in replaces {
            if self.known(original)?.is_some_and(|known| known.retraction.is_some()) {
                self.retract(original, |retraction| _ = retraction.replaced_by.insert(publisher))?;
            }
        }
        Ok(())
    }

    /// False if the subscriber has been told so already.
    pub(crate) fn note_withdrawal(&mut self, id: DocumentId) -> Result<bool, StoreError> {
        let mut is_news = true;
        self.retract(id, |retraction| is_news = !std::mem::replace(&mut retraction.is_withdrawn, true))?;
        Ok(is_news)
    }

    fn retract(&mut self, id: DocumentId, change: impl FnOnce(&mut Retraction)) -> Result<(), StoreError> {
        if let Some(mut known) = self.known(id)? {
            change(known.retraction.get_or_insert_default());
            self.rows.put(Table::Distinct, self.key(id), &known);
        }
        Ok(())
    }

    /// Forgets a document, unless it has been delivered after a time.
    pub(super) fn forget(&mut self, id: DocumentId, through_us: u64) -> Result<(), StoreError> {
        if self.known(id)?.is_some_and(|known| known.delivered_us <= through_us) {
            self.rows.delete(Table::Distinct, self.key(id));
        }
        Ok(())
    }
}
