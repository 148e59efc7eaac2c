//! Keyword searches, paged best first. Lists give the candidates, and their owners have the last word.

use std::collections::{BTreeMap, BTreeSet};

use futures::{
    FutureExt,
    future::{join, join_all},
};
use netx_schemas::{
    DocumentId, NodeId,
    pull::Hit,
    words::{Check, Ranking, Scale, Scored, Step, Stretch},
};
use netx_xpath::{Filter, FilterError, FilterSource, words::Query};
use serde::{Deserialize, Serialize};

use crate::{Search, words::Peers};

/// When candidates fail their check, each further ranking asks for this many times more.
const GROWTH: u32 = 8;

/// A keyword search.
#[derive(Clone, Debug)]
pub struct Keywords {
    /// The query.
    pub query: String,
    /// What hits must match as well.
    pub filter: Option<FilterSource>,
    /// Where the last page ended.
    pub after: Option<Cursor>,
    /// The most hits on this page.
    pub limit: usize,
    /// Whether to report the steps.
    pub explain: bool,
}

/// Where a page ended. It keeps the scales, so that no hit moves across it as the overlay changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    query: [u8; 4],
    scales: Vec<Option<Scale>>,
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

impl Search {
    /// The best stored documents for a keyword query.
    pub async fn search(&self, keywords: Keywords) -> Result<Matches, SearchError> {
        let Keywords { query: text, filter, after, limit, explain } = keywords;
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
        let (limit, check) = (limit.max(1), Check { query: text.clone(), filter, ids: Vec::new() });
        let (after, scales) = after.map(|cursor| (Some(cursor.last), cursor.scales)).unwrap_or_default();
        let count = u32::try_from(limit).unwrap_or(u32::MAX).saturating_add(1);
        let mut stretch = Stretch { query: text, scales, after, count };
        let (mut found, mut complete, mut steps) = (Vec::new(), true, Vec::new());
        let confidants = self.confidants().boxed().shared();
        while found.len() <= limit {
            let (public, confidants) =
                join(self.words.rank(stretch.clone(), explain), confidants.clone()).await;
            let public = public.map_err(SearchError::Query)?;
            let mut ranking = self.rank_private(&confidants, (&query, &stretch), public).await;
            let word = |step: Step| Some((query.words().get(step.word as usize)?.1.clone(), step));
            steps.extend(ranking.steps.drain(..).filter_map(word));
            complete &= ranking.complete & self.check_ranking(&ranking, &check, limit, &mut found).await;
            stretch.scales = ranking.scales;
            let last = ranking.candidates.last().copied();
            if !ranking.more || last <= stretch.after {
                break;
            }
            (stretch.after, stretch.count) = (last, stretch.count.saturating_mul(GROWTH));
        }
        let next = (found.len() > limit).then(|| Cursor {
            query: name,
            scales: stretch.scales,
            last: found[limit - 1].0,
        });
        let hits = (found.into_iter().take(limit)).map(|(Scored { score, .. }, (hit, snippet))| Match {
            hit,
            score: score as f64 / Scored::UNIT,
            snippet,
        });
        Ok(Matches { hits: hits.collect(), next, complete, steps })
    }

    /// Checks candidates, best first, until more than `limit` are found. False if some stayed undecided.
    async fn check_ranking(
        &self,
        ranking: &Ranking,
        check: &Check,
        limit: usize,
        found: &mut Vec<(Scored, (Hit, String))>,
    ) -> bool {
        let (mut start, mut all_decided) = (0, true);
        while start < ranking.candidates.len() && found.len() <= limit {
            let count = (limit - found.len()).saturating_add(1).max(start);
            let round = start..ranking.candidates.len().min(start.saturating_add(count));
            let asking = ranking.owners.iter().map(|(owner, places)| {
                let places = places.iter().map(|&place| place as usize).filter(|place| round.contains(place));
                let ids: BTreeSet<_> = places.map(|place| ranking.candidates[place].id).collect();
                self.check_at(*owner, check, ids.into_iter().collect())
            });
            let (mut hits, mut undecided) = (BTreeMap::<DocumentId, (Hit, String)>::new(), Vec::new());
            for (theirs, left) in join_all(asking).await {
                undecided.extend(left);
                for (hit, snippet) in theirs {
                    let publishers = hit.publishers.clone();
                    let merged = &mut hits.entry(hit.id).or_insert((hit, snippet)).0.publishers;
                    merged.extend(publishers);
                    merged.sort_unstable();
                    merged.dedup();
                }
            }
            all_decided &= undecided.iter().all(|id| hits.contains_key(id));
            let candidates = ranking.candidates[round.clone()].iter();
            found.extend(candidates.filter_map(|&candidate| Some((candidate, hits.remove(&candidate.id)?))));
            start = round.end;
        }
        all_decided
    }

    /// One node's hits among ids, which are in order, and those of the ids that it left undecided.
    async fn check_at(
        &self,
        owner: NodeId,
        check: &Check,
        ids: Vec<DocumentId>,
    ) -> (Vec<(Hit, String)>, Vec<DocumentId>) {
        let (mut hits, mut undecided) = (Vec::new(), Vec::new());
        if ids.is_empty() {
            return (hits, undecided);
        }
        let mut request = Check { ids, ..check.clone() };
        while !request.ids.is_empty() {
            let Ok(outcome) = self.rendezvous.call(owner, &request).await else { break };
            let looked_at: Vec<_> = request.ids.drain(..outcome.count.clamp(1, request.ids.len())).collect();
            let asked_for =
                outcome.hits.into_iter().filter(|(hit, _)| looked_at.binary_search(&hit.id).is_ok());
            hits.extend(asked_for.filter_map(|(hit, snippet)| Some((self.unless_shunned(hit)?, snippet))));
            if outcome.undecided {
                undecided.extend(looked_at);
            }
        }
        undecided.extend(request.ids);
        (hits, undecided)
    }
}
