//! XPath queries, paged in the order of document ids.

use std::collections::{BTreeMap, BTreeSet};

use futures::{
    FutureExt, StreamExt,
    future::{join, join_all},
    stream,
};
use netx_rendezvous::Findings;
use netx_schemas::{
    DocumentId, NodeId,
    collections::SearchSegments,
    pull::{Browse, Evaluate, Hit},
    shard::{Slot, Topic, Wanted},
    words::Scored,
};
use netx_signature::{FilterSignature, Name};
use netx_xpath::{Filter, FilterError, FilterSource};

use crate::{Scope, Search, hits::Hits};

/// A round asks for at least this many candidates, since some will not match.
const CANDIDATES_MIN: usize = 256;

const SHARDS_AT_ONCE: usize = 16;

/// Some of a query's hits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    /// The hits, by id.
    pub hits: Vec<Hit>,
    /// Where the next page begins, if there is one.
    pub next: Option<DocumentId>,
    /// False if a part of the overlay did not answer, or could not decide.
    pub complete: bool,
}

fn unscored(id: DocumentId) -> Scored {
    Scored { id, score: 0 }
}

impl Search {
    /// The first `limit` stored documents that match, among those with ids after `after`.
    pub async fn query(
        &self,
        source: &FilterSource,
        scope: &Scope,
        after: Option<DocumentId>,
        limit: usize,
    ) -> Result<Page, FilterError> {
        let filter = FilterSignature::of(&Filter::compile(source, &self.limits)?);
        let limit = limit.max(1);
        // One hit more than is wanted shows that there is a next page.
        let wanted = limit.saturating_add(1);
        let collected = async {
            let filter = Some(source.clone());
            let after = after.map(unscored);
            let search_segments =
                SearchSegments { segments: Vec::new(), filter, keywords: None, after, limit: wanted };
            self.collections.search_segments(&self.collections.within(scope).await, search_segments).await
        };
        let (mut hits, collected) =
            join(self.query_published((source, filter), scope, after, wanted), collected).await;
        hits.merge(collected);
        let complete = hits.complete;
        let (page, last) = hits.page(limit);
        Ok(Page {
            hits: page.into_iter().map(|(_, (hit, _))| hit).collect(),
            next: last.map(|it| it.id),
            complete,
        })
    }

    async fn query_published(
        &self,
        (source, filter): (&FilterSource, FilterSignature),
        scope: &Scope,
        after: Option<DocumentId>,
        limit: usize,
    ) -> Hits {
        let mut hits = Hits::default();
        let wanted = Wanted::DividedBy(filter.clone());
        if scope.collection.is_some() {
            return hits;
        }
        let ((roots, complete), private_sources) = join(self.roots(&wanted), self.private_sources()).await;
        hits.complete = complete && private_sources.complete;
        let mut after = after.map(|id| Slot(id.0));
        let mut count = CANDIDATES_MIN.max(limit);
        while hits.len() < limit {
            let mut candidates = Findings::default();
            let browse =
                Browse { filter: filter.clone(), after: after.map(|it| DocumentId(it.0)), limit: count };
            let find =
                |&root| self.rendezvous.find(Topic::Documents(root), wanted.clone(), after, count).boxed();
            let private = private_sources.nodes.iter().map(|&node| self.browse(node, &browse).boxed());
            let finding: Vec<_> = roots.iter().map(find).chain(private).collect();
            let mut found = stream::iter(finding).buffered(SHARDS_AT_ONCE);
            while let Some(findings) = found.next().await {
                candidates.merge(findings);
                candidates.truncate(count);
            }
            hits.complete &= candidates.complete;
            self.evaluate((source, scope), candidates.slots, &mut hits).await;
            after = candidates.through;
            count = count.saturating_mul(2);
            if after.is_none() {
                break;
            }
        }
        hits
    }

    /// The root names under which a match may be, and whether those are surely all.
    async fn roots(&self, wanted: &Wanted) -> (Vec<Name>, bool) {
        let mut roots = Vec::new();
        let mut complete = true;
        let mut after = None;
        loop {
            let found =
                self.rendezvous.find(Topic::DocumentDirectory, wanted.clone(), after, usize::MAX).await;
            roots.extend(found.slots.keys().filter_map(|slot| slot.name()));
            complete = complete && found.complete;
            after = found.through;
            if after.is_none() {
                return (roots, complete);
            }
        }
    }

    /// Adds the candidates that match. Each must be decided by some node that stores it.
    async fn evaluate(
        &self,
        (source, scope): (&FilterSource, &Scope),
        candidates: BTreeMap<Slot, BTreeSet<NodeId>>,
        hits: &mut Hits,
    ) {
        let mut by_node: BTreeMap<NodeId, Vec<DocumentId>> = BTreeMap::new();
        for (slot, nodes) in &candidates {
            nodes.iter().for_each(|&node| by_node.entry(node).or_default().push(DocumentId(slot.0)));
        }
        let answers =
            join_all(by_node.into_iter().map(|(node, ids)| self.evaluate_at(node, source, ids))).await;
        let mut decided = BTreeSet::new();
        for (found, looked_at) in answers {
            decided.extend(looked_at.into_iter().chain(found.iter().map(|hit| hit.id)));
            for hit in found.into_iter().filter_map(|hit| self.admit(hit, scope)) {
                hits.add(unscored(hit.id), hit, String::new());
            }
        }
        hits.complete &= decided.len() == candidates.len();
    }

    /// One node's hits among ids, which are in order, and those of the ids that it decided.
    async fn evaluate_at(
        &self,
        node: NodeId,
        source: &FilterSource,
        ids: Vec<DocumentId>,
    ) -> (Vec<Hit>, Vec<DocumentId>) {
        let mut hits = Vec::new();
        let mut decided = Vec::new();
        let mut request = Evaluate { filter: source.clone(), ids };
        while !request.ids.is_empty() && !self.rpc.is_absent(node) {
            let Ok(outcome) = self.rpc.call(node, &request).await else { break };
            let looked_at: Vec<_> = request.ids.drain(..outcome.count.clamp(1, request.ids.len())).collect();
            hits.extend(outcome.hits.into_iter().filter(|hit| looked_at.binary_search(&hit.id).is_ok()));
            if !outcome.undecided {
                decided.extend(looked_at);
            }
        }
        (hits, decided)
    }
}
