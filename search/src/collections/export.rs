//! Reading a whole collection, in the order of adding.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use netx_schemas::{collections::Section, membership::Right};
use netx_store::{PagedFile, segment::Records};

use super::{CatalogEntry, CollectionError, Collections, Item};

impl Collections {
    /// The documents of the collections with a name, a segment at a time. Those that are not here are fetched.
    pub async fn export(
        self: &Arc<Self>,
        name: &str,
    ) -> Result<impl Stream<Item = Result<Vec<Item>, CollectionError>> + Send + use<>, CollectionError> {
        let mut segments = self.listing(|manifest| manifest.collection == name).await.segments;
        segments.retain(|segment| !self.node.shuns(segment.owner));
        if segments.is_empty() {
            return Err(CollectionError::Unknown(name.into()));
        }
        if segments.iter().any(|segment| segment.owner != self.id) {
            self.rpc.own_entitlement().require_all(Right::Read)?;
        }
        segments.sort_by_key(|segment| segment.manifest.added_us);
        let collections = self.clone();
        Ok(stream::iter(segments).then(move |segment| collections.clone().items(segment)))
    }

    async fn items(self: Arc<Self>, segment: CatalogEntry) -> Result<Vec<Item>, CollectionError> {
        let records = self.records(&segment).await.ok_or(CollectionError::Unreachable(1))?;
        let read = move || {
            let entries = records.entries_from(0)?.zip(0..=u16::MAX);
            let kept = entries.filter(|&(_, place)| !segment.manifest.removed.has(place));
            kept.map(|(entry, _)| {
                entry.map(|entry| Item { source: entry.metadata.source, bytes: entry.body })
            })
            .collect()
        };
        Ok(self.readers.run(read).await?)
    }

    async fn records(&self, segment: &CatalogEntry) -> Option<Records> {
        if let Some(held) = self.held(segment.id).filter(|held| !held.segment.is_damaged()) {
            return Some(held.segment.records.clone());
        }
        for &source in segment.holders.iter().chain([&segment.owner]).filter(|&&it| !self.rpc.is_absent(it)) {
            if let Ok(file) = self.pull(source, segment.id, Section::Records, segment.manifest.records).await
            {
                return Some(Records::new(PagedFile::in_memory(file).bounded(self.page_bytes_max())));
            }
        }
        None
    }
}
