//! Fetching one document by its id.

use std::{collections::BTreeSet, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream::FuturesUnordered};
use netx_dissemination::NoRoom;
use netx_rendezvous::Denied;
use netx_schemas::{
    DocumentId, NodeId,
    chunks::Outline,
    delivery::Readers,
    membership::Right,
    pull::{Fetch, Fetched},
};
use netx_store::{StoreError, UnlessDamaged};
use tokio::time::sleep;

use crate::{Search, census, sources::Sources};

/// An unknown id gets a second look, once the census here and the one at its taker are both from after the call.
const SECOND_LOOK_PAUSE: Duration = census::LIFETIME_MIN.saturating_mul(2);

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
    /// It may be stored by these members, which did not give it.
    #[error("the nodes that may store {0} do not answer")]
    Unreachable(DocumentId, BTreeSet<NodeId>),
    /// This node may not read.
    #[error(transparent)]
    Denied(#[from] Denied),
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
        if let Some(bytes) = self.get_stored(id).await? {
            return Ok(bytes);
        }
        self.asker.rpc.own_entitlement().require(Right::Read)?;
        let outcome = self.look_for(id).await;
        if outcome != Err(GetError::NotFound(id)) {
            return outcome;
        }
        sleep(SECOND_LOOK_PAUSE).await;
        self.look_for(id).await
    }

    /// The same for a published document that is stored here.
    pub async fn get_stored(&self, id: DocumentId) -> Result<Option<Bytes>, StoreError> {
        self.node.until_informed().await;
        Ok(self.node.documents.bytes(id, self.asker.id).unless_damaged()?.flatten())
    }

    async fn look_for(&self, id: DocumentId) -> Result<Bytes, GetError> {
        let lacks = match self.fetch(id, self.asker.storing(id).await).await {
            Err(GetError::NotFound(_)) => BTreeSet::new(),
            Err(GetError::Unreachable(_, lacks)) => lacks,
            published => return published,
        };
        let mut listing = self.collections.listing(|_| true).await;
        listing.lacks.extend(lacks);
        self.fetch(id, self.asker.holders(&listing)).await
    }

    async fn fetch(&self, id: DocumentId, mut sources: Sources<'_>) -> Result<Bytes, GetError> {
        let replies = sources.ask_all(|among| Fetch { among, id }).await;
        let examiner = &self.asker.examiner;
        let mut outline = None;
        let mut offering = Vec::new();
        // One of them must have had the right to publish it.
        let mut authors = BTreeSet::new();
        let is_published = |authors: &BTreeSet<NodeId>, bytes: &Bytes| {
            let now_us = self.clock.now_us();
            authors
                .iter()
                .any(|&author| author == self.asker.id || examiner.may_publish(author, bytes, now_us))
        };
        for (source, (node, reply)) in sources.pending.clone().iter().zip(replies) {
            let Some((fetched, evidence)) = reply else { continue };
            authors.extend(sources.authors(source));
            authors.extend(
                evidence.iter().filter(|signed| examiner.proves(signed, id)).map(|signed| signed.author),
            );
            match fetched {
                Fetched::Whole(bytes) if DocumentId::of(&bytes) == id => {
                    if is_published(&authors, &bytes) {
                        return Ok(bytes);
                    }
                }
                Fetched::Chunked(theirs) if theirs.leads_to(id) => {
                    outline = Some(theirs);
                    offering.push(node);
                }
                _ => _ = sources.lacks.insert(node),
            }
        }
        if let Some(outline) = outline
            && let Some(bytes) = self.download(id, &outline, &offering).await?
        {
            if is_published(&authors, &bytes) {
                return Ok(bytes);
            }
            offering.clear();
        }
        let mut lacks = sources.lacks;
        lacks.extend(offering);
        Err(if lacks.is_empty() { GetError::NotFound(id) } else { GetError::Unreachable(id, lacks) })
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
