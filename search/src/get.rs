//! Fetching one document by its id.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream::FuturesUnordered};
use netx_dissemination::NoRoom;
use netx_schemas::{
    DocumentId, NodeId,
    chunks::Outline,
    delivery::Readers,
    pull::{Fetch, Fetched},
};
use netx_store::{StoreError, UnlessDamaged};
use tokio::time::sleep;

use crate::{Search, sources::Sources};

/// A publisher announces its documents just after their receipts, so an unknown id gets a second look.
const ANNOUNCING: Duration = Duration::from_millis(300);

/// A large document is drawn from so many of its holders at once.
const SOURCES_MAX: usize = 16;

/// A holder that sends no chunk for this long is left to the others, unless it is the only one.
const PATIENCE: Duration = Duration::from_secs(10);
const SOLE_SOURCE_PATIENCE: Duration = Duration::from_secs(60);

/// Why a document could not be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GetError {
    /// No node stores it.
    #[error("no node stores {0}")]
    NotFound(DocumentId),
    /// It may be stored where this node cannot reach.
    #[error("the nodes that may store {0} do not answer")]
    Unreachable(DocumentId),
    /// This node has no room for it.
    #[error(transparent)]
    NoRoom(#[from] NoRoom),
    /// This node's disk is failing.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Search {
    /// A document's exact bytes, from this node or any others that store it. If a large one is cut
    /// short, the next call goes on from the chunks that came.
    pub async fn get(&self, id: DocumentId) -> Result<Bytes, GetError> {
        if let Some(bytes) = self.node.documents.bytes(id, self.asker.id).unless_damaged()?.flatten() {
            return Ok(bytes);
        }
        let published = self.fetch(id, self.asker.storing(id).await).await;
        if !matches!(published, Err(GetError::NotFound(_) | GetError::Unreachable(_))) {
            return published;
        }
        let segments = self.collections.segments(|manifest| manifest.indexes.is_some()).await;
        match self.fetch(id, self.asker.holders(&segments)).await {
            Err(GetError::NotFound(_)) if published == Err(GetError::NotFound(id)) => {
                sleep(ANNOUNCING).await;
                self.fetch(id, self.asker.storing(id).await).await
            }
            Err(GetError::NotFound(_)) => published,
            collected => collected,
        }
    }

    async fn fetch(&self, id: DocumentId, mut sources: Sources<'_>) -> Result<Bytes, GetError> {
        let replies = sources.ask_all(|among| Fetch { among, id }).await;
        let mut outline = None;
        let mut offering = Vec::new();
        for (node, fetched) in replies {
            match fetched {
                None => {}
                Some(Fetched::Whole(bytes)) if DocumentId::of(&bytes) == id => return Ok(bytes),
                Some(Fetched::Chunked(theirs)) if theirs.leads_to(id) => {
                    outline = Some(theirs);
                    offering.push(node);
                }
                Some(_) => sources.complete = false,
            }
        }
        match outline {
            Some(outline) => self.download(id, &outline, &offering).await?.ok_or(GetError::Unreachable(id)),
            None if sources.complete => Err(GetError::NotFound(id)),
            None => Err(GetError::Unreachable(id)),
        }
    }

    async fn download(
        &self,
        id: DocumentId,
        outline: &Outline,
        sources: &[NodeId],
    ) -> Result<Option<Bytes>, NoRoom> {
        let download = self.node.transfers.download(id, outline, &Readers([self.asker.id].into()))?;
        let patience = if sources.len() == 1 { SOLE_SOURCE_PATIENCE } else { PATIENCE };
        let mut drawing: FuturesUnordered<_> =
            sources.iter().take(SOURCES_MAX).map(|&source| download.draw_from(source, patience)).collect();
        while drawing.next().await.is_some_and(|whole| whole.is_none()) {}
        Ok(download.whole())
    }
}
