//! Fetching one document by its id.

use std::time::Duration;

use bytes::Bytes;
use netx_rendezvous::StoreError;
use netx_schemas::{
    DocumentId,
    pull::Fetch,
    shard::{Slot, Topic, Wanted},
};
use tokio::time::sleep;

use crate::Search;

/// A publisher announces its documents just after their receipts, so an unknown id gets a second look.
const ANNOUNCING: Duration = Duration::from_millis(300);

/// Why a document could not be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GetError {
    /// No node stores it.
    #[error("no node stores {0}")]
    NotFound(DocumentId),
    /// It may be stored where this node cannot reach.
    #[error("the nodes that may store {0} do not answer")]
    Unreachable(DocumentId),
    /// This node's disk is failing.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Search {
    /// A document's exact bytes, from this node or any other that stores it.
    pub async fn get(&self, id: DocumentId) -> Result<Bytes, GetError> {
        if let Some(bytes) = self.library.bytes(id)? {
            return Ok(bytes);
        }
        match self.fetch(id).await {
            Err(GetError::NotFound(_)) => {
                sleep(ANNOUNCING).await;
                self.fetch(id).await
            }
            outcome => outcome,
        }
    }

    async fn fetch(&self, id: DocumentId) -> Result<Bytes, GetError> {
        let overlay = &self.rendezvous.overlay;
        let findings = self.rendezvous.find(Topic::Locations, Wanted::Slot(Slot(id.0)), None, 1).await;
        let mut sources: Vec<_> = findings.slots.into_values().flatten().collect();
        sources.sort_by_key(|&source| overlay.is_absent(source));
        let mut all_answered = findings.complete;
        for source in sources {
            match overlay.call(source, &Fetch(id)).await {
                Ok(Some(bytes)) if DocumentId::of(&bytes) == id => return Ok(bytes),
                Ok(None) => {}
                Ok(Some(_)) | Err(_) => all_answered = false,
            }
        }
        Err(if all_answered { GetError::NotFound(id) } else { GetError::Unreachable(id) })
    }
}
