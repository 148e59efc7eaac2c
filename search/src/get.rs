//! Fetching one document by its id.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, future::join, stream::FuturesUnordered};
use netx_dissemination::NoRoom;
use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    chunks::Outline,
    delivery::Readers,
    pull::{Fetch, Fetched},
    shard::{Slot, Topic, Wanted},
};
use netx_store::StoreError;
use tokio::time::sleep;

use crate::Search;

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
        if let Some(bytes) = self.node.document_store.bytes(id, self.id)? {
            return Ok(bytes);
        }
        let failure = match self.fetch(id).await {
            Err(failure @ (GetError::NotFound(_) | GetError::Unreachable(_))) => failure,
            outcome => return outcome,
        };
        match self.collections.fetch_document(id).await {
            (Some(bytes), _) => Ok(bytes),
            (None, true) if failure == GetError::NotFound(id) => {
                sleep(ANNOUNCING).await;
                self.fetch(id).await
            }
            (None, _) => Err(GetError::Unreachable(id)),
        }
    }

    async fn fetch(&self, id: DocumentId) -> Result<Bytes, GetError> {
        let located = self.rendezvous.find(Topic::Locations, Wanted::Slot(Slot(id.0)), None, 1);
        let (findings, private_sources) = join(located, self.private_sources()).await;
        let mut sources: Vec<_> = findings.slots.into_values().flatten().collect();
        let mut all_answered = findings.complete;
        if sources.is_empty() {
            sources.extend(private_sources.nodes.into_iter().filter(|&node| node != self.id));
            all_answered &= private_sources.complete;
        }
        sources.sort_by_key(|&source| self.rpc.is_absent(source));
        for (index, &source) in sources.iter().enumerate() {
            let fetched = match self.rpc.call(source, &Fetch(id)).await {
                Ok(Some(Fetched::Whole(bytes))) => Some(bytes).filter(|bytes| DocumentId::of(bytes) == id),
                Ok(Some(Fetched::Chunked(outline))) if outline.leads_to(id) => {
                    self.download(id, &outline, &sources[index..]).await?
                }
                Ok(None) => continue,
                _ => None,
            };
            match fetched {
                Some(bytes) => return Ok(bytes),
                None => all_answered = false,
            }
        }
        Err(if all_answered { GetError::NotFound(id) } else { GetError::Unreachable(id) })
    }

    async fn download(
        &self,
        id: DocumentId,
        outline: &Outline,
        sources: &[NodeId],
    ) -> Result<Option<Bytes>, NoRoom> {
        let download = self.node.transfers.download(id, outline, &Readers([self.id].into()))?;
        let patience = if sources.len() == 1 { SOLE_SOURCE_PATIENCE } else { PATIENCE };
        let mut drawing: FuturesUnordered<_> =
            sources.iter().take(SOURCES_MAX).map(|&source| download.draw_from(source, patience)).collect();
        while drawing.next().await.is_some_and(|whole| whole.is_none()) {}
        Ok(download.whole())
    }

    pub(crate) async fn answer_fetch(
        self: Arc<Self>,
        from: NodeId,
        Fetch(id): Fetch,
    ) -> Result<Option<Fetched>, Refusal> {
        let node = &self.node;
        let asker = Readers([from].into());
        let describe =
            |bytes| node.transfers.offer(id, &bytes, &asker).map_or(Fetched::Whole(bytes), Fetched::Chunked);
        Ok(node.document_store.bytes(id, from)?.map(describe))
    }
}
