//! Reading a whole collection, in the order of adding.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use netx_schemas::{collections::Section, membership::Right};
use netx_store::{PagedFile, segment::Records};

use super::{CatalogEntry, CollectionError, Collections, Item, catalog::Listing};

impl Collections {
    /// The documents of the collections with a name, a segment at a time. Those that are not here are fetched.
    pub async fn export(
        self: &Arc<Self>,
        name: &str,
    ) -> Result<impl Stream<Item = Result<Vec<Item>, CollectionError>> + Send + use<>, CollectionError> {
        let (mut segments, completeness) = self.named(name).await?;
        if segments.iter().any(|segment| segment.owner != self.id) {
            self.rpc.own_entitlement().require_all(Right::Read)?;
        }
        segments.sort_by_key(|segment| segment.manifest.added_us);
        let collections = self.clone();
        let items = stream::iter(segments).then(move |segment| collections.clone().items(segment));
        Ok(items.chain(stream::iter(completeness.err().map(Err))))
    }

    /// The known segments of the collections with a name, and an error if one of their owners may have more.
    pub(super) async fn named(
        self: &Arc<Self>,
        name: &str,
    ) -> Result<(Vec<CatalogEntry>, Result<(), CollectionError>), CollectionError> {
        let Listing { mut segments, mut lacks } = self.listing(|manifest| manifest.collection == name).await;
        segments.retain(|segment| !self.node.shuns(segment.owner));
        if segments.is_empty() {
            return Err(if lacks.is_empty() {
                CollectionError::Unknown(name.into())
            } else {
                CollectionError::Lacks(lacks)
            });
        }
        lacks.retain(|&member| segments.iter().any(|segment| segment.owner == member));
        Ok((segments, if lacks.is_empty() { Ok(()) } else { Err(CollectionError::Lacks(lacks)) }))
    }

    async fn items(self: Arc<Self>, segment: CatalogEntry) -> Result<Vec<Item>, CollectionError> {
        let records = self.records(&segment).await.ok_or(CollectionError::Unreachable(1))?;
        let read = move || {
            let entries = records.entries_from(0)?.zip(0..=u16::MAX);
            // One error stands for a whole block.
            let kept = entries.filter(|(it, place)| it.is_err() || !segment.manifest.removed.has(*place));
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
