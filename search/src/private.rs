//! Private documents, of which the index knows only who stores some for whom. Their readers ask those nodes.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::join_all;
use netx_rendezvous::Findings;
use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    pull::{Browse, Browsed},
    shard::{Slot, Topic, Wanted},
    words::{Best, PageRequest, RankPrivate, Ranking},
};
use netx_xpath::words::Query;

use crate::{
    Search,
    words::{COUNT_MAX, Merger, Peers, fill_term_weights},
};

/// The nodes that may store private documents for this one.
#[derive(Clone)]
pub(crate) struct PrivateSources {
    pub(crate) nodes: BTreeSet<NodeId>,
    /// Whether those are surely all.
    pub(crate) complete: bool,
}

impl Search {
    pub(crate) async fn private_sources(&self) -> PrivateSources {
        let own = self.id;
        let found = self.rendezvous.find(Topic::Rosters, Wanted::Slot(Slot::of_reader(own)), None, 1).await;
        let others = found.slots.into_values().flatten().filter(|&node| !self.node.shuns(node));
        PrivateSources { nodes: others.chain([own]).collect(), complete: found.complete }
    }

    /// One private source's candidates for a query.
    pub(crate) async fn browse(&self, node: NodeId, browse: &Browse) -> Findings {
        let is_onward = |it: &Browsed| it.through.is_none() || it.through > browse.after;
        let Some(Browsed { ids, through }) = self.peers.call(node, browse).await.ok().filter(is_onward)
        else {
            return Findings { complete: false, ..Findings::default() };
        };
        let later = ids.into_iter().filter(|&id| Some(id) > browse.after);
        let slots = later.map(|id| (Slot(id.0), [node].into())).collect();
        Findings { slots, through: through.map(|id| Slot(id.0)), complete: true }
    }

    /// Adds the private sources' candidates to a ranking of public documents, on its term weights.
    pub(crate) async fn rank_private(
        &self,
        private_sources: &PrivateSources,
        (query, page_request): (&Query, &PageRequest),
        mut ranking: Ranking,
    ) -> Ranking {
        fill_term_weights(&mut ranking.term_weights, self.words.gossiped(query));
        let rank =
            &RankPrivate(PageRequest { term_weights: ranking.term_weights.clone(), ..page_request.clone() });
        ranking.complete &= private_sources.complete;
        let mut merger = Merger::new(ranking, page_request.count.min(COUNT_MAX) as usize);
        let ask = async |&node: &NodeId| (node, self.peers.call(node, rank).await.ok());
        for (node, answer) in join_all(private_sources.nodes.iter().map(ask)).await {
            merger.add(node, answer);
        }
        merger.finish()
    }

    pub(crate) async fn answer_browse(
        self: Arc<Self>,
        from: NodeId,
        browse: Browse,
    ) -> Result<Browsed, Refusal> {
        Ok(self.node.document_store.browse(from, &browse)?)
    }

    pub(crate) async fn answer_rank_private(
        self: Arc<Self>,
        from: NodeId,
        RankPrivate(page_request): RankPrivate,
    ) -> Result<Best, Refusal> {
        let document_store = self.node.document_store.clone();
        self.private_words
            .rank_here(page_request, move |id: DocumentId| document_store.is_private_for(id, from))
            .await
    }
}
