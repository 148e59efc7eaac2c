//! Correcting or withdrawing what a colleague published: another node with the same vouched label.
//!
//! Only the colleague knows whom it sent the original to, and it may be dead. So this node logs its kept copy as an entry
//! that is matched and never sent. The correction then finds its audience as any other does.

use std::collections::{BTreeMap, BTreeSet};

use netx_schemas::{DocumentId, act::Origin};
use netx_signature::names;
use netx_store::{
    StoreError,
    documents::Change,
    segment::{self, IndexedDocument, Metadata, parse_stored},
};

use super::log::Log;

/// How many earlier documents of a chain of corrections are matched.
const CHAIN_MAX: usize = 1024;

impl Log {
    /// The latest kept entry of a document from each colleague.
    pub(super) fn kept_from_colleagues(&self, id: DocumentId) -> Result<Vec<segment::Entry>, StoreError> {
        let mut latest = BTreeMap::new();
        if self.entitlements.has_colleagues(self.id) {
            let mut entries = self.publications.documents.entries(id, self.id)?;
            entries.sort_by_key(|(entry, _)| entry.origin(self.id).number);
            latest.extend(entries.into_iter().map(|(entry, _)| (entry.origin(self.id).publisher, entry)));
            latest.retain(|&publisher, _| self.entitlements.are_colleagues(self.id, publisher));
        }
        Ok(latest.into_values().collect())
    }

    /// Logs colleagues' publications of some documents, after what those corrected in turn. It returns the former.
    pub(super) fn adopt(
        &mut self,
        change: &mut Change<'_>,
        originals: &[DocumentId],
    ) -> Result<Vec<(DocumentId, Origin)>, StoreError> {
        let mut chain = Vec::new();
        for &id in originals {
            chain.extend(self.kept_from_colleagues(id)?.into_iter().map(|entry| (id, entry)));
        }
        let adopted = Vec::from_iter(chain.iter().map(|(id, entry)| (*id, entry.origin(self.id))));
        let mut visited = BTreeSet::from_iter(originals.iter().copied());
        let mut next = 0;
        while let Some((_, entry)) = chain.get(next).filter(|_| next < CHAIN_MAX) {
            next += 1;
            for id in entry.metadata.replaces.clone() {
                if visited.insert(id) && !change.has_published(id)? {
                    chain.extend(self.kept_from_colleagues(id)?.into_iter().map(|entry| (id, entry)));
                }
            }
        }
        chain.sort_by_key(|(_, entry)| entry.serial);
        chain.into_iter().try_for_each(|(id, kept)| self.log_adopted(change, id, kept))?;
        Ok(adopted)
    }

    fn log_adopted(
        &mut self,
        change: &mut Change<'_>,
        id: DocumentId,
        kept: segment::Entry,
    ) -> Result<(), StoreError> {
        let document = parse_stored(&kept.body)
            .map_err(|error| StoreError::Failed(format!("a kept document is damaged: {error}")))?;
        self.last = change.next_serial();
        let lifetime_us = Some(kept.ends_us().saturating_sub(self.last).min(self.retention_us));
        let Metadata { meta, replaces, to, .. } = kept.metadata;
        let adopted_us = Some(kept.serial);
        let metadata = Metadata { lifetime_us, meta, replaces, to, adopted_us, ..Metadata::default() };
        let entry = segment::Entry { serial: self.last, metadata, body: kept.body };
        let stored = IndexedDocument::new(id, entry, &document, false);
        let names = names(&document);
        let entry = self.add(change, stored, document, &names);
        self.derived.push((entry, names));
        Ok(())
    }
}
