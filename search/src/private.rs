//! Private documents, of which the index knows only who stores some for whom. Their readers ask those nodes.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::join_all;
use netx_rendezvous::Findings;
use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    pull::{Browse, Browsed, RankPrivate},
    shard::{Slot, Topic, Wanted},
    words::{Best, Ranking, Stretch},
};
use netx_xpath::words::Query;

use crate::{
    Search,
    words::{COUNT_MAX, Merger, Peers, fill_scales},
};

/// The nodes that may store private documents for this one.
#[derive(Clone)]
pub(crate) struct Confidants {
    pub(crate) nodes: BTreeSet<NodeId>,
    /// Whether those are surely all.
    pub(crate) complete: bool,
}

impl Search {
    pub(crate) async fn confidants(&self) -> Confidants {
        let own = self.rendezvous.overlay.id;
        let found = self.rendezvous.find(Topic::Rosters, Wanted::Slot(Slot::of_reader(own)), None, 1).await;
        let others = found.slots.into_values().flatten().filter(|&node| !self.node.shuns(node));
        Confidants { nodes: others.chain([own]).collect(), complete: found.complete }
    }

    /// One confidant's candidates for a query.
    pub(crate) async fn browse(&self, node: NodeId, browse: &Browse) -> Findings {
        let is_onward = |it: &Browsed| it.through.is_none() || it.through > browse.after;
        let Some(Browsed { ids, through }) = self.rendezvous.call(node, browse).await.ok().filter(is_onward)
        else {
            return Findings { complete: false, ..Findings::default() };
        };
        let later = ids.into_iter().filter(|&id| Some(id) > browse.after);
        let slots = later.map(|id| (Slot(id.0), [node].into())).collect();
        Findings { slots, through: through.map(|id| Slot(id.0)), complete: true }
    }

    /// Adds the confidants' candidates to a ranking of public documents, on its scales.
    pub(crate) async fn rank_private(
        &self,
        confidants: &Confidants,
        (query, stretch): (&Query, &Stretch),
        mut ranking: Ranking,
    ) -> Ranking {
        fill_scales(&mut ranking.scales, self.words.gossiped(query));
        let rank = &RankPrivate(Stretch { scales: ranking.scales.clone(), ..stretch.clone() });
        ranking.complete &= confidants.complete;
        let mut merger = Merger::new(ranking, stretch.count.min(COUNT_MAX) as usize);
        let ask = async |&node: &NodeId| (node, self.rendezvous.call(node, rank).await.ok());
        for (node, answer) in join_all(confidants.nodes.iter().map(ask)).await {
            merger.add(node, answer);
        }
        merger.finish()
    }

    pub(crate) async fn answer_browse(
        self: Arc<Self>,
        from: NodeId,
        browse: Browse,
    ) -> Result<Browsed, Refusal> {
        Ok(self.node.library.browse(from, &browse)?)
    }

    pub(crate) async fn answer_rank_private(
        self: Arc<Self>,
        from: NodeId,
        RankPrivate(stretch): RankPrivate,
    ) -> Result<Best, Refusal> {
        let library = self.node.library.clone();
        self.private_words.rank_here(stretch, move |id: DocumentId| library.is_confided(id, from)).await
    }
}
