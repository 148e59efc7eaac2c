//! The documents that this node stores, its own and those that it keeps, and their records in the overlay.

use std::sync::{Arc, OnceLock};

use netx_rendezvous::Rendezvous;
use netx_schemas::{
    DocumentId, NodeId,
    shard::{Prefix, Record, Topic},
};
use netx_signature::{DocumentSignature, Structure};
use netx_store::{
    Clock, DocumentStore, Store, StoreError, Table,
    references::{References, Visibility},
};
use netx_xpath::Document;

use crate::change::Change;

/// What the overlay's index is told of a document.
pub(crate) struct IndexEntry {
    pub(crate) signature: DocumentSignature,
    pub(crate) structure: Structure,
}

impl IndexEntry {
    pub(crate) fn of(document: &Document) -> Self {
        let signature = DocumentSignature::of(document);
        Self { structure: signature.structure(), signature }
    }
}

type Listener = Box<dyn Fn(&[DocumentId]) + Send + Sync>;

/// Changes the stored documents, together with their records in the overlay.
pub struct DocumentWriter {
    pub(crate) reader: DocumentStore,
    pub(crate) id: NodeId,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Clock,
    pub(crate) retention_us: u64,
    pub(crate) rendezvous: Arc<Rendezvous>,
    /// By [`Visibility`].
    pub(crate) listeners: [OnceLock<Listener>; 2],
}

impl std::ops::Deref for DocumentWriter {
    type Target = DocumentStore;

    fn deref(&self) -> &DocumentStore {
        &self.reader
    }
}

impl DocumentWriter {
    /// Calls an index's one `listener` after each change with the documents that it listed or unlisted.
    pub fn on_relisting(
        &self,
        visibility: Visibility,
        listener: impl Fn(&[DocumentId]) + Send + Sync + 'static,
    ) {
        self.listeners[visibility as usize].get_or_init(|| Box::new(listener));
    }

    /// Runs a transaction that may add and remove documents.
    pub(crate) fn change<T>(
        &self,
        change: impl FnOnce(&mut Change<'_, '_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let ((output, relisted), _) = self.rendezvous.transact(|rows| {
            let mut staged = Change::new(rows, self);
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
                    change.rows.announce_expiring(Topic::DocumentDirectory, Prefix::default(), slot, None);
                }
            }
            for slot in self.rendezvous.own_slots(Topic::Rosters).0 {
                if let Some(reader) = slot.reader()
                    && !change.rows.has_prefix(Table::Private, &reader.0)?
                {
                    change.rows.announce_expiring(Topic::Rosters, Prefix::default(), slot, None);
                }
            }
            Ok(())
        })
    }

    /// Squares the library with a record that this node wrote after the backup that it now runs from.
    pub(crate) fn meet_orphan(&self, record: &Record) -> Result<(), StoreError> {
        let id = DocumentId(record.slot.0);
        self.change(|change| match (record.topic, &record.body) {
            (Topic::Locations, None) => change.amend(id, |all| all.retain(|it| !it.to.is_public())),
            (Topic::Documents(_), None) => {
                change.amend(id, |all| all.iter_mut().for_each(|it| it.is_replaced |= it.to.is_public()))
            }
            (Topic::Locations | Topic::Documents(_), Some(_)) => {
                let references = change.rows.load::<References>(Table::References, &id.0)?;
                if references.is_none_or(|it| !it.exposure(self.id).is_located) {
                    change.rows.announce_expiring(record.topic, record.place, record.slot, None);
                }
                Ok(())
            }
            // It may not cover the documents that are here now.
            (Topic::DocumentDirectory, _) => {
                match self.rendezvous.own_body(record.topic, record.slot)? {
                    Some(ours) => change.rows.announce(record.topic, record.place, record.slot, ours),
                    None => change.rows.announce_expiring(record.topic, record.place, record.slot, None),
                }
                Ok(())
            }
            _ => Ok(()),
        })
    }
}
