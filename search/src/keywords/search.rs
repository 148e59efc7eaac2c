//! Keyword searches, paged best first. Lists give the candidates, and their owners have the last word.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::Ordering,
    time::Duration,
};

use futures::future::{join, join_all};
use netx_schemas::{
    DocumentId, NodeId, encode,
    pull::{Among, AwaitIndex, CountWords, Criteria, Order, Position, WordStatistics},
    words::{Method, PageRequest, Ranking, Scored, Step, TermWeight, Totals},
};
use netx_signature::Divisor;
use netx_xpath::{Expression, words::Query};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::score::fill_term_weights;
use crate::{
    Hit, Question, Scope, Search, SearchError,
    hits::Hits,
    question::Prepared,
    sources::{Source, Sources},
};

/// When candidates fail their check, each further ranking asks for this many times more.
const GROWTH: u32 = 8;

/// Each ranking combines whole lists. With more candidates than this, the publishers are asked for the rest.
const RANKED_AGAIN_MAX: u64 = 4096;

/// A search waits for words to be indexed for as long as that gets on within this, and is tried so often.
const STALL_MAX: Duration = Duration::from_secs(60);
const ATTEMPTS_MAX: usize = 3;
const POLL_PAUSE: Duration = Duration::from_millis(100);

/// Where a page ended. It keeps the term weights, so that no hit moves across it as the overlay changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    query: [u8; 4],
    term_weights: Vec<Option<TermWeight>>,
    last: Scored,
    skips_lists: bool,
    asked_us: Option<u64>,
}

/// A document that a search found.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    /// The document.
    pub hit: Hit,
    /// Its BM25.
    pub score: f64,
}

/// Some of a search's hits.
#[derive(Clone, Debug)]
pub struct Matches {
    /// Best first.
    pub hits: Vec<Match>,
    /// Where the next page begins, if there is one.
    pub next: Option<Cursor>,
    /// The members that did not answer, or could not decide. The page is complete if there are none.
    pub lacks: BTreeSet<NodeId>,
    /// Whether any of them may have answered, and could not decide.
    pub is_undecided: bool,
    /// The revoked nodes whose documents match, and are not shown.
    pub left_out: BTreeSet<NodeId>,
    /// How the candidates were found, each step with its word.
    pub steps: Vec<(String, Step)>,
}

/// One attempt at a page.
struct Attempt<'s> {
    search: &'s Search,
    query: &'s Query,
    keywords: &'s Expression,
    divisor: &'s Divisor,
    criteria: &'s Criteria,
    after: Option<Scored>,
    term_weights: Vec<Option<TermWeight>>,
    skips_lists: bool,
    hits: Hits,
    /// If they are asked for.
    steps: Option<Vec<Step>>,
}

impl Search {
    /// The best stored documents for a keyword query. It waits for nodes that are indexing words for the first time.
    pub async fn search(
        &self,
        question: &Question,
        after: Option<Cursor>,
        limit: usize,
        explain: bool,
    ) -> Result<Matches, SearchError> {
        let keywords = question.keywords.clone().unwrap_or_default();
        let question = Question { keywords: Some(keywords.clone()), order: Order::Score, ..question.clone() };
        let Prepared { criteria, divisor, query, asked_us } =
            self.prepare(&question, after.as_ref().and_then(|cursor| cursor.asked_us))?;
        let query = query.expect("the question has keywords");
        let name = DocumentId::of(&encode(&keywords)).0.as_chunks().0[0];
        if after.as_ref().is_some_and(|it| it.query != name || it.term_weights.len() != query.words().len()) {
            return Err(SearchError::Cursor);
        }
        let attempt = || async {
            let mut attempt = Attempt {
                search: self,
                query: &query,
                keywords: &keywords,
                divisor: &divisor,
                criteria: &criteria,
                after: after.as_ref().map(|cursor| cursor.last),
                term_weights: after
                    .as_ref()
                    .map_or_else(|| vec![None; query.words().len()], |it| it.term_weights.clone()),
                // Lists are of single words in whole documents.
                skips_lists: !query.is_plain() || after.as_ref().is_some_and(|cursor| cursor.skips_lists),
                hits: Hits::for_page(limit, &question.scope),
                steps: explain.then(Vec::new),
            };
            Box::pin(attempt.run(&question.scope, limit)).await.map(|()| attempt)
        };
        let Attempt { mut hits, term_weights, skips_lists, steps, .. } =
            self.once_indexed(&question, attempt, |attempt| &attempt.hits.lacks).await?;

        let lacks = std::mem::take(&mut hits.lacks);
        let left_out = std::mem::take(&mut hits.left_out);
        let is_undecided = hits.is_undecided;
        let (page, last) = hits.page();
        let scored =
            |(Position { scored, .. }, hit)| Match { hit, score: scored.score as f64 / Scored::UNIT };
        let word = |step: Step| Some((query.words().get(step.word as usize)?.1.clone(), step));
        Ok(Matches {
            hits: page.into_iter().map(scored).collect(),
            next: last.map(|last| Cursor {
                query: name,
                term_weights,
                last: last.scored,
                skips_lists,
                asked_us,
            }),
            lacks,
            is_undecided,
            left_out,
            steps: steps.into_iter().flatten().filter_map(word).collect(),
        })
    }

    /// Makes an attempt at a question again if it lacked nodes that were indexing their words.
    pub(crate) async fn once_indexed<T, F: Future<Output = Result<T, SearchError>>>(
        &self,
        question: &Question,
        attempt: impl Fn() -> F,
        lacks: fn(&T) -> &BTreeSet<NodeId>,
    ) -> Result<T, SearchError> {
        let may_wait = question.keywords.is_some() && question.scope.collection.is_none();
        let mut attempts = 1..ATTEMPTS_MAX;
        loop {
            let outcome = attempt().await?;
            let is_final = !may_wait || lacks(&outcome).is_empty() || attempts.next().is_none();
            if is_final || !Box::pin(self.await_indexes()).await {
                return Ok(outcome);
            }
        }
    }

    /// How many documents in the overlay are still to be indexed for the searches that wait here.
    pub fn unindexed(&self) -> u64 {
        self.unindexed.load(Ordering::Relaxed)
    }

    /// Waits for the nodes that are indexing words. False if a search can have missed none.
    async fn await_indexes(&self) -> bool {
        struct Reported<'a>(&'a Search);
        impl Drop for Reported<'_> {
            fn drop(&mut self) {
                self.0.unindexed.store(0, Ordering::Relaxed);
            }
        }
        let _reported = Reported(self);
        let mut sources = self.asker.published(&Divisor::one()).await;
        let mut least = u64::MAX;
        let mut progressed = Instant::now();
        let mut was_indexing = false;
        while !sources.pending.is_empty() && progressed.elapsed() < STALL_MAX {
            let replies = sources.ask_all(|_| AwaitIndex).await;
            let indexing =
                BTreeMap::from_iter(replies.into_iter().filter_map(|(node, left)| Some((node, left?))));
            was_indexing |= !indexing.is_empty();
            sources.pending.retain(|source| indexing.get(&source.node) > Some(&0));
            let unindexed = indexing.into_values().fold(0, u64::saturating_add);
            self.unindexed.store(unindexed, Ordering::Relaxed);
            if unindexed < least {
                least = unindexed;
                progressed = Instant::now();
            }
            if unindexed > 0 {
                sleep(POLL_PAUSE).await;
            }
        }
        was_indexing && sources.pending.is_empty()
    }
}

impl Attempt<'_> {
    async fn run(&mut self, scope: &Scope, limit: usize) -> Result<(), SearchError> {
        let Self { search, criteria, after, .. } = *self;
        // Term weights are those of all the segments, whatever the filter rules out.
        let listing = search.collections.within(scope, &Divisor::one()).await?;
        let mut holders = search.asker.holders(&listing).after(after.map(Position::from).as_ref());
        if !listing.segments.is_empty() {
            let published = scope.collection.is_none().then(|| search.words.gossiped(self.query));
            self.weigh_terms(&mut holders, published).await;
        }
        let term_weights = self.settled_weights();
        let mut collected = Hits::for_page(limit, scope);
        let published = async {
            if scope.collection.is_none() {
                Box::pin(self.search_published()).await;
            }
        };
        join(published, collected.gather(holders, criteria, &term_weights)).await;
        self.hits.merge(collected);
        Ok(())
    }

    fn settled_weights(&self) -> Vec<TermWeight> {
        self.term_weights.iter().flatten().copied().collect()
    }

    /// Gives each word that has no term weight one from the sources' exact counts, and those of `others`.
    async fn weigh_terms(
        &mut self,
        sources: &mut Sources<'_>,
        others: Option<WordStatistics>,
    ) -> WordStatistics {
        let none =
            || WordStatistics { documents: vec![0; self.term_weights.len()], totals: Totals::default() };
        let mut statistics = others.unwrap_or_else(none);
        if self.term_weights.contains(&None) {
            let replies =
                sources.ask_all(|among| CountWords { among, keywords: self.keywords.clone() }).await;
            replies.iter().for_each(|(_, theirs)| statistics.absorb(theirs));
            fill_term_weights(&mut self.term_weights, &statistics);
        }
        statistics
    }

    async fn search_published(&mut self) {
        let Search { asker, words, .. } = self.search;
        let (rest, private) = join(self.search_lists(), asker.private()).await;
        let mut sources = private.after(self.after.map(Position::from).as_ref());
        match rest {
            None => fill_term_weights(&mut self.term_weights, &words.gossiped(self.query)),
            Some(after) => {
                sources =
                    asker.public(self.divisor).await.after(after.map(Position::from).as_ref()).and(sources);
                let sizes = self.weigh_terms(&mut sources, None).await.documents;
                let (estimates, _) = words.estimates(self.query);
                let step = |((size, estimate), word)| Step {
                    word,
                    holder: asker.id,
                    method: Method::Everyone,
                    estimate,
                    size,
                    entered: false,
                    filter_bits: 0,
                    bytes: 0,
                };
                if let Some(steps) = &mut self.steps {
                    steps.extend(sizes.into_iter().zip(estimates).zip(0..).map(step));
                }
            }
        }
        let term_weights = self.settled_weights();
        self.hits.gather(sources, self.criteria, &term_weights).await;
    }

    /// Finds public hits by the lists. If the publishers must be asked for more, it returns where those begin.
    async fn search_lists(&mut self) -> Option<Option<Scored>> {
        let mut after = self.after;
        let mut count = self.hits.lacking().try_into().unwrap_or(u32::MAX);
        self.skips_lists |= !self.search.asker.rpc.own_entitlement().reads_all();
        // No list can speak for a member that is unknown.
        self.skips_lists |= !self.search.asker.registrar.census().await.knows_all_documents();
        while !self.skips_lists {
            let request = PageRequest {
                query: self.keywords.words.clone().unwrap_or_default().query,
                term_weights: self.term_weights.clone(),
                after,
                count,
            };
            // Only the publishers can say whose part a list lacks.
            let ranking = self.search.words.rank(request, self.steps.is_some()).await;
            let Some(mut ranking) = ranking.filter(|ranking| ranking.complete) else { break };
            self.steps.iter_mut().for_each(|steps| steps.append(&mut ranking.steps));
            self.term_weights
                .iter_mut()
                .zip(&ranking.term_weights)
                .for_each(|(own, theirs)| *own = own.or(*theirs));
            self.skips_lists = ranking.total > RANKED_AGAIN_MAX;
            self.check_ranking(&ranking).await;
            let last = ranking.candidates.last().copied();
            if self.hits.lacking() == 0 || !ranking.more || last <= after {
                return None;
            }
            after = last;
            count = count.saturating_mul(GROWTH);
        }
        Some(after)
    }

    /// Checks candidates, best first, until enough are found.
    async fn check_ranking(&mut self, Ranking { candidates, owners, .. }: &Ranking) {
        let sources = self.search.asker.no_sources();
        let mut start = 0;
        while start < candidates.len() && self.hits.lacking() > 0 {
            let round = start..candidates.len().min(start.saturating_add(self.hits.lacking().max(start)));
            let asking = owners.iter().map(async |(owner, places)| {
                let places = places.iter().map(|&place| place as usize).filter(|place| round.contains(place));
                let source = Source { node: *owner, among: Among::Public, after: None };
                sources.check(&source, self.criteria, places.map(|place| candidates[place]).collect()).await
            });
            let (hits, undecided): (Vec<_>, Vec<_>) = join_all(asking).await.into_iter().unzip();
            hits.into_iter().flatten().for_each(|hit| self.hits.add(&sources, &Among::Public, hit));
            for ((owner, _), undecided) in owners.iter().zip(undecided) {
                if !undecided.into_iter().all(|scored| self.hits.is_settled(&scored.into())) {
                    self.hits.lacks.insert(*owner);
                    self.hits.is_undecided |= !self.search.asker.rpc.is_absent(*owner);
                }
            }
            start = round.end;
        }
    }
}
