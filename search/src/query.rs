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
    pull::{Browse, Evaluate, Hit},
    shard::{Slot, Topic, Wanted},
};
use netx_signature::{FilterSignature, Name};
use netx_xpath::{Filter, FilterError, FilterSource};

use crate::Search;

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

impl Search {
    /// The first `limit` stored documents that match, among those with ids after `after`.
    pub async fn query(
        &self,
        source: &FilterSource,
        after: Option<DocumentId>,
        limit: usize,
    ) -> Result<Page, FilterError> {
        let filter = FilterSignature::of(&Filter::compile(source, &self.limits)?);
        let wanted = Wanted::DividedBy(filter.clone());
        let ((roots, complete), confidants) = join(self.roots(&wanted), self.confidants()).await;
        let complete = complete && confidants.complete;
        let (mut page, limit) = (Page { hits: Vec::new(), next: None, complete }, limit.max(1));
        let (mut after, mut count) =
            (after.map(|id| Slot(id.0)), CANDIDATES_MIN.max(limit.saturating_add(1)));
        // One hit more than is wanted shows that there is a next page.
        while page.hits.len() <= limit {
            let mut candidates = Findings::default();
            let browse =
                Browse { filter: filter.clone(), after: after.map(|it| DocumentId(it.0)), limit: count };
            let find =
                |&root| self.rendezvous.find(Topic::Documents(root), wanted.clone(), after, count).boxed();
            let private = confidants.nodes.iter().map(|&node| self.browse(node, &browse).boxed());
            let finding: Vec<_> = roots.iter().map(find).chain(private).collect();
            let mut found = stream::iter(finding).buffered(SHARDS_AT_ONCE);
            while let Some(findings) = found.next().await {
                candidates.merge(findings);
                candidates.truncate(count);
            }
            let (hits, all_decided) = self.evaluate(source, candidates.slots).await;
            page.hits.extend(hits);
            page.complete &= candidates.complete && all_decided;
            (after, count) = (candidates.through, count.saturating_mul(2));
            if after.is_none() {
                break;
            }
        }
        if page.hits.len() > limit {
            page.hits.truncate(limit);
            page.next = page.hits.last().map(|hit| hit.id);
        }
        Ok(page)
    }

    /// The root names under which a match may be, and whether those are surely all.
    async fn roots(&self, wanted: &Wanted) -> (Vec<Name>, bool) {
        let (mut roots, mut complete, mut after) = (Vec::new(), true, None);
        loop {
            let found =
                self.rendezvous.find(Topic::DocumentDirectory, wanted.clone(), after, usize::MAX).await;
            roots.extend(found.slots.keys().filter_map(|slot| slot.name()));
            (complete, after) = (complete && found.complete, found.through);
            if after.is_none() {
                return (roots, complete);
            }
        }
    }

    /// The candidates that match, by id, and whether each was decided by some node that stores it.
    async fn evaluate(
        &self,
        source: &FilterSource,
        candidates: BTreeMap<Slot, BTreeSet<NodeId>>,
    ) -> (Vec<Hit>, bool) {
        let mut by_node: BTreeMap<NodeId, Vec<DocumentId>> = BTreeMap::new();
        for (slot, nodes) in &candidates {
            nodes.iter().for_each(|&node| by_node.entry(node).or_default().push(DocumentId(slot.0)));
        }
        let answers =
            join_all(by_node.into_iter().map(|(node, ids)| self.evaluate_at(node, source, ids))).await;
        let mut hits: BTreeMap<DocumentId, Hit> = BTreeMap::new();
        let mut decided = BTreeSet::new();
        for (found, looked_at) in answers {
            decided.extend(looked_at);
            for hit in found {
                decided.insert(hit.id);
                let publishers = hit.publishers.clone();
                let merged = &mut hits.entry(hit.id).or_insert(hit).publishers;
                merged.extend(publishers);
                merged.sort_unstable();
                merged.dedup();
            }
        }
        (hits.into_values().collect(), decided.len() == candidates.len())
    }

    /// A hit without its blocked and revoked publishers, if it has any other.
    pub(crate) fn unless_shunned(&self, mut hit: Hit) -> Option<Hit> {
        hit.publishers.retain(|&publisher| !self.node.shuns(publisher));
        (!hit.publishers.is_empty()).then_some(hit)
    }

    /// One node's hits among ids, which are in order, and those of the ids that it decided.
    async fn evaluate_at(
        &self,
        node: NodeId,
        source: &FilterSource,
        ids: Vec<DocumentId>,
    ) -> (Vec<Hit>, Vec<DocumentId>) {
        let overlay = &self.rendezvous.overlay;
        let (mut hits, mut decided) = (Vec::new(), Vec::new());
        let mut request = Evaluate { filter: source.clone(), ids };
        while !request.ids.is_empty() && !overlay.is_absent(node) {
            let Ok(outcome) = overlay.call(node, &request).await else { break };
            let looked_at: Vec<_> = request.ids.drain(..outcome.count.clamp(1, request.ids.len())).collect();
            let asked_for = outcome.hits.into_iter().filter(|hit| looked_at.binary_search(&hit.id).is_ok());
            hits.extend(asked_for.filter_map(|hit| self.unless_shunned(hit)));
            if !outcome.undecided {
                decided.extend(looked_at);
            }
        }
        (hits, decided)
    }
}
