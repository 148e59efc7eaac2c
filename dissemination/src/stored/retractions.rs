//! A publisher's latest corrections and withdrawals, kept in the overlay.
//!
//! Otherwise restoring a backup would bring back the documents that were withdrawn after it was taken.

use std::sync::Arc;

use netx_rendezvous::{Accounts, Overlay, Rendezvous, Usage};
use netx_schemas::{
    DocumentId, NodeId, decode, encode,
    shard::{Record, Slot, Topic},
};
use netx_store::{
    StoreError, Table,
    documents::{DocumentStore, Retraction},
    keys::counter,
};

/// Records take these slots in turn, so that they are bounded however many corrections there are.
const SLOTS: u64 = 4096;

#[derive(Clone)]
pub(crate) struct Retractions {
    id: NodeId,
    rendezvous: Arc<Rendezvous>,
    documents: Arc<DocumentStore>,
    accounts: Arc<Accounts>,
    /// They leave this much of the quota to the records that deliveries and queries depend on.
    spared_bytes: u64,
}

impl Retractions {
    pub(crate) fn start(
        overlay: &Overlay,
        rendezvous: &Arc<Rendezvous>,
        documents: &Arc<DocumentStore>,
    ) -> Self {
        if documents.count() > 0 {
            rendezvous.recall(Topic::Retractions.into());
        }
        Self {
            id: overlay.id,
            rendezvous: rendezvous.clone(),
            documents: documents.clone(),
            accounts: overlay.accounts.clone(),
            spared_bytes: overlay.settings.quotas.index_bytes_max / 2,
        }
    }

    /// They must be of public documents.
    pub(crate) fn announce(&self, retractions: &[Retraction]) -> Result<(), StoreError> {
        if retractions.is_empty()
            || self.accounts.check(self.id, Usage { profiles: 0, bytes: self.spared_bytes }).is_err()
        {
            return Ok(());
        }
        let announced = self.rendezvous.transact(|records| {
            let count: u64 = records.load(Table::Counters, counter::RETRACTIONS)?.unwrap_or(0);
            records.put(Table::Counters, counter::RETRACTIONS, &(count + 1));
            let slot = Slot(DocumentId::of(&encode(&(self.id, count % SLOTS))).0);
            records.announce_expiring(Topic::Retractions, slot.place(), slot, Some(encode(retractions)));
            Ok(())
        });
        announced.map(drop)
    }

    /// Applies a record that this node wrote after the backup that it now runs from.
    pub(crate) fn meet_orphan(&self, record: &Record) -> Result<(), StoreError> {
        let retractions: Vec<Retraction> =
            record.body.as_deref().map(decode).transpose()?.unwrap_or_default();
        self.documents
            .change(|change| retractions.into_iter().try_for_each(|it| change.retract(it).map(drop)))
    }
}
