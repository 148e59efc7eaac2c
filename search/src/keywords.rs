//! Keyword searches, paged best first. Lists give the candidates, and their owners have the last word.

use std::collections::{BTreeMap, BTreeSet};

use futures::{
    FutureExt,
    future::{join, join_all},
};
use netx_schemas::{
    DocumentId, NodeId,
    collections::SearchSegments,
    pull::Hit,
    words::{Check, PageRequest, Ranking, Scored, Step, TermWeight, Totals},
};
use netx_xpath::{Filter, FilterError, FilterSource, words::Query};
use serde::{Deserialize, Serialize};

use crate::{
    Scope, Search,
    collections::Segment,
    hits::Hits,
    words::{Peers, fill_term_weights},
};

/// When candidates fail their check, each further ranking asks for this many times more.
const GROWTH: u32 = 8;

/// A keyword search.
#[derive(Clone, Debug)]
pub struct Keywords {
    /// The query.
    pub query: String,
    /// What hits must match as well.
    pub filter: Option<FilterSource>,
    /// Which documents to look in.
    pub scope: Scope,
    /// Where the last page ended.
    pub after: Option<Cursor>,
    /// The most hits on this page.
    pub limit: usize,
    /// Whether to report the steps.
    pub explain: bool,
}

/// Where a page ended. It keeps the term weights, so that no hit moves across it as the overlay changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    query: [u8; 4],
    term_weights: Vec<Option<TermWeight>>,
    last: Scored,
}

/// Why a search was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SearchError {
    /// The query is malformed or past a limit.
    #[error(transparent)]
    Query(FilterError),
    /// The filter is.
    #[error(transparent)]
    Filter(FilterError),
    /// The cursor came from another query.
    #[error("`after` is not the `next` of an earlier page of this search")]
    Cursor,
}

/// A document that a search found.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    /// The document.
    pub hit: Hit,
    /// Its BM25.
    pub score: f64,
    /// Some of its text, around the query's words.
    pub snippet: String,
}

/// Some of a search's hits.
#[derive(Clone, Debug)]
pub struct Matches {
    /// Best first.
    pub hits: Vec<Match>,
    /// Where the next page begins, if there is one.
    pub next: Option<Cursor>,
    /// False if a part of the overlay did not answer, or could not decide.
    pub complete: bool,
    /// How the candidates were found, each step with its word.
    pub steps: Vec<(String, Step)>,
}

/// A search among published documents, as it goes.
struct Published<'s> {
    page_request: PageRequest,
    check: Check,
    scope: &'s Scope,
    wanted: usize,
    hits: Hits,
    /// If they are asked for.
    steps: Option<Vec<Step>>,
}

impl Search {
    /// The best stored documents for a keyword query.
    pub async fn search(&self, keywords: Keywords) -> Result<Matches, SearchError> {
        let Keywords { query: text, filter, scope, after, limit, explain } = keywords;
        let query = Query::parse(&text, &self.limits).map_err(SearchError::Query)?;
        filter
            .iter()
            .try_for_each(|it| Filter::compile(it, &self.limits).map(drop))
            .map_err(SearchError::Filter)?;
        let name = DocumentId::of(text.as_bytes()).0.as_chunks().0[0];
        if after.as_ref().is_some_and(|cursor| cursor.query != name) {
            return Err(SearchError::Cursor);
        }
        // One hit more than is wanted shows that there is a next page.
        let (limit, wanted) = (limit.max(1), limit.max(1).saturating_add(1));
        let (after, mut term_weights) =
            after.map(|cursor| (Some(cursor.last), cursor.term_weights)).unwrap_or_default();
        let segments = self.collections.within(&scope).await;
        if !segments.is_empty() {
            self.weigh_terms(&segments, (&text, &query), &scope, &mut term_weights).await;
        }
        let keywords = Some((text.clone(), term_weights.iter().flatten().copied().collect()));
        let search_segments =
            SearchSegments { segments: Vec::new(), filter: filter.clone(), keywords, after, limit: wanted };
        let mut published = Published {
            page_request: PageRequest {
                query: text.clone(),
                term_weights,
                after,
                count: wanted.try_into().unwrap_or(u32::MAX),
            },
            check: Check { query: text, filter, ids: Vec::new() },
            steps: explain.then(Vec::new),
            hits: Hits::default(),
            scope: &scope,
            wanted,
        };
        let (outcome, collected) = join(
            self.search_published(&query, &mut published),
            self.collections.search_segments(&segments, search_segments),
        )
        .await;
        outcome.map_err(SearchError::Query)?;

        let Published { mut hits, page_request: PageRequest { term_weights, .. }, steps, .. } = published;
        hits.merge(collected);
        let complete = hits.complete;
        let (page, last) = hits.page(limit);
        let scored = |(Scored { score, .. }, (hit, snippet))| Match {
            hit,
            score: score as f64 / Scored::UNIT,
            snippet,
        };
        let word = |step: Step| Some((query.words().get(step.word as usize)?.1.clone(), step));
        Ok(Matches {
            hits: page.into_iter().map(scored).collect(),
            next: last.map(|last| Cursor { query: name, term_weights, last }),
            complete,
            steps: steps.into_iter().flatten().filter_map(word).collect(),
        })
    }

    /// Gives every word one term weight for segments and published documents alike. The segments are counted exactly, and
    /// what is published is known from gossip.
    async fn weigh_terms(
        &self,
        segments: &[Segment],
        (text, query): (&str, &Query),
        scope: &Scope,
        term_weights: &mut Vec<Option<TermWeight>>,
    ) {
        term_weights.resize(query.words().len(), None);
        if term_weights.contains(&None) {
            let (mut sizes, mut totals) = match scope.collection {
                Some(_) => (vec![0; term_weights.len()], Totals::default()),
                None => self.words.gossiped(query),
            };
            self.collections.count(segments, text, (&mut sizes, &mut totals)).await;
            fill_term_weights(term_weights, (sizes, totals));
        }
    }

    async fn search_published(&self, query: &Query, search: &mut Published<'_>) -> Result<(), FilterError> {
        let private_sources = self.private_sources().boxed().shared();
        while search.scope.collection.is_none() && search.hits.len() < search.wanted {
            let public = self.words.rank(search.page_request.clone(), search.steps.is_some());
            let (public, private_sources) = join(public, private_sources.clone()).await;
            let mut ranking =
                self.rank_private(&private_sources, (query, &search.page_request), public?).await;
            search.steps.iter_mut().for_each(|steps| steps.append(&mut ranking.steps));
            search.hits.complete &= ranking.complete;
            self.check_ranking(&ranking, search).await;
            let page_request = &mut search.page_request;
            let last = ranking.candidates.last().copied();
            page_request.term_weights = ranking.term_weights;
            if !ranking.more || last <= page_request.after {
                break;
            }
            page_request.after = last;
            page_request.count = page_request.count.saturating_mul(GROWTH);
        }
        Ok(())
    }

    /// Checks candidates, best first, until enough are found.
    async fn check_ranking(
        &self,
        ranking: &Ranking,
        Published { check, hits, scope, wanted, .. }: &mut Published<'_>,
    ) {
        let mut start = 0;
        while start < ranking.candidates.len() && hits.len() < *wanted {
            let round =
                start..ranking.candidates.len().min(start.saturating_add((*wanted - hits.len()).max(start)));
            let scores: BTreeMap<_, _> =
                ranking.candidates[round.clone()].iter().map(|&it| (it.id, it)).collect();
            let asking = ranking.owners.iter().map(|(owner, places)| {
                let places = places.iter().map(|&place| place as usize).filter(|place| round.contains(place));
                let ids: BTreeSet<_> = places.map(|place| ranking.candidates[place].id).collect();
                self.check_at(*owner, check, ids.into_iter().collect())
            });
            let mut undecided = Vec::new();
            for (theirs, left) in join_all(asking).await {
                undecided.extend(left);
                for (hit, snippet) in theirs {
                    self.admit(hit, scope)
                        .into_iter()
                        .for_each(|hit| hits.add(scores[&hit.id], hit, snippet.clone()));
                }
            }
            hits.complete &= undecided.iter().all(|id| hits.contains(scores[id]));
            start = round.end;
        }
    }

    /// One node's hits among ids, which are in order, and those of the ids that it left undecided.
    async fn check_at(
        &self,
        owner: NodeId,
        check: &Check,
        ids: Vec<DocumentId>,
    ) -> (Vec<(Hit, String)>, Vec<DocumentId>) {
        let mut hits = Vec::new();
        let mut undecided = Vec::new();
        if ids.is_empty() {
            return (hits, undecided);
        }
        let mut request = Check { ids, ..check.clone() };
        while !request.ids.is_empty() {
            let Ok(outcome) = self.peers.call(owner, &request).await else { break };
            let looked_at: Vec<_> = request.ids.drain(..outcome.count.clamp(1, request.ids.len())).collect();
            hits.extend(outcome.hits.into_iter().filter(|(hit, _)| looked_at.binary_search(&hit.id).is_ok()));
            if outcome.undecided {
                undecided.extend(looked_at);
            }
        }
        undecided.extend(request.ids);
        (hits, undecided)
    }
}
