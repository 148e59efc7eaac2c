//! Queries, paged by id, by time or by value.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join, join_all};
use netx_schemas::{
    NodeId,
    call::Ping,
    pull::{Criteria, Order, Position},
};
use netx_signature::Divisor;
use netx_xpath::{Filter, FilterSource};
use serde::{Deserialize, Serialize};

use crate::{
    Hit, Question, Scope, Search, SearchError, collections::Listing, hits::Hits, question::Prepared,
    sources::Sources,
};

/// Where a page ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    /// Its last hit.
    pub last: Position,
    /// When the first page was asked for, if the question depends on that.
    pub asked_us: Option<u64>,
    /// The time of the first hit, if the newest come first. A later publication moves no hit to a page that is past.
    pub newest_us: Option<u64>,
}

/// Some of a query's hits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// The hits, in order.
    pub hits: Vec<Hit>,
    /// Where the next page begins, if there is one.
    pub next: Option<Bookmark>,
    /// The members that did not answer, or could not decide. The page is complete if there are none.
    pub lacks: BTreeSet<NodeId>,
    /// Whether any of them answered, and could not decide.
    pub is_undecided: bool,
    /// The revoked nodes whose documents match, and are not shown.
    pub left_out: BTreeSet<NodeId>,
}

impl Search {
    pub(crate) fn divisor(&self, filter: &FilterSource) -> Result<Divisor, SearchError> {
        Ok(Divisor::of(&Filter::compile(filter, &self.limits).map_err(SearchError::Filter)?))
    }

    /// The nodes whose published documents are in a scope, and the segments of collections that are.
    pub(crate) async fn sources(
        &self,
        scope: &Scope,
        divisor: &Divisor,
    ) -> Result<(Sources<'_>, Listing), SearchError> {
        let published = async {
            if scope.collection.is_none() {
                self.asker.published(divisor).await
            } else {
                self.asker.no_sources()
            }
        };
        let (published, listing) = Box::pin(join(published, self.collections.within(scope, divisor))).await;
        Ok((published, listing?))
    }

    /// The first `limit` hits after a page, in any order but by score.
    pub async fn query(
        &self,
        question: &Question,
        after: Option<Bookmark>,
        limit: usize,
    ) -> Result<Page, SearchError> {
        let prepared = self.prepare(question, after.as_ref().and_then(|it| it.asked_us))?;
        let mut page = Page { next: after, ..Page::default() };
        loop {
            let wanted = limit.saturating_sub(page.hits.len());
            let attempt = || Box::pin(self.page(&prepared, &question.scope, page.next.as_ref(), wanted));
            let Page { hits, next, lacks, is_undecided, left_out } =
                self.once_indexed(question, attempt, |it| &it.lacks).await?;
            page.hits.extend(hits);
            page.lacks.extend(lacks);
            page.left_out.extend(left_out);
            page.is_undecided |= is_undecided;
            page.next = next;
            if page.next.is_none() || page.hits.len() >= limit {
                return Ok(page);
            }
        }
    }

    /// It has fewer than `limit` hits if some were earlier publications of the same bytes.
    async fn page(
        &self,
        prepared: &Prepared,
        scope: &Scope,
        after: Option<&Bookmark>,
        limit: usize,
    ) -> Result<Page, SearchError> {
        let Prepared { criteria, divisor, asked_us, .. } = prepared;
        let (published, listing) = self.sources(scope, divisor).await?;
        let sources = self.asker.holders(&listing).and(published).after(after.map(|it| &it.last));
        let mut everyone = self.asker.holders(&listing);
        everyone.pending.clone_from(&sources.pending);
        let mut hits = Hits::for_page(limit, scope);
        hits.gather(sources, criteria, &[]).await;
        let mut lacks = std::mem::take(&mut hits.lacks);
        let left_out = std::mem::take(&mut hits.left_out);
        let is_undecided = hits.is_undecided;
        let (mut found, last) = hits.page();

        let first_us =
            found.keys().next().and_then(Position::time_us).filter(|_| criteria.order == Order::Newest);
        let newest_us = after.and_then(|it| it.newest_us).or(first_us);
        if let Some(newest_us) = newest_us.filter(|_| !everyone.are_distinct(everyone.pending.iter())) {
            let window = criteria.window.through(newest_us);
            let Criteria { labels, from, current, .. } = criteria.clone();
            let criteria = Criteria { labels, from, current, window, ..Criteria::default() };
            lacks.extend(keep_latest(&mut found, &everyone, &criteria, scope).await);
        }
        let next = last.map(|last| Bookmark { last, asked_us: *asked_us, newest_us });
        Ok(Page { hits: found.into_values().collect(), next, lacks, is_undecided, left_out })
    }

    /// The members that may store published matches and do not answer. If any are named, it is among those, and
    /// the index is not told the filter.
    pub async fn out_of_reach(
        &self,
        filter: &FilterSource,
        named: &BTreeSet<NodeId>,
    ) -> Result<BTreeSet<NodeId>, SearchError> {
        let divisor = if named.is_empty() { self.divisor(filter)? } else { Divisor::one() };
        let mut sources = self.asker.published(&divisor).await;
        sources.pending.retain(|source| {
            named.is_empty() || self.asker.rpc.entitlements.principal(source.node).is_among(named)
        });
        sources.ask_all(|_| Ping).await;
        Ok(sources.lacks)
    }
}

/// The same bytes have a position for each time that they were published, perhaps on other pages. This keeps the hits
/// that are at their latest, and returns the members that could not say.
async fn keep_latest(
    found: &mut BTreeMap<Position, Hit>,
    sources: &Sources<'_>,
    criteria: &Criteria,
    scope: &Scope,
) -> Vec<NodeId> {
    let candidates = BTreeSet::from_iter(found.keys().map(|position| position.scored));
    let checking = sources.pending.iter().map(|source| sources.check(source, criteria, candidates.clone()));
    let mut all = Hits::for_page(usize::MAX, scope);
    let mut lacks = Vec::new();
    for (source, (hits, undecided)) in sources.pending.iter().zip(join_all(checking).await) {
        hits.into_iter().for_each(|hit| all.add(sources, &source.among, hit));
        lacks.extend((!undecided.is_empty()).then_some(source.node));
    }
    found.retain(|position, hit| {
        let Some(everywhere) = all.found.get(&position.scored.into()) else { return true };
        hit.absorb(everywhere.clone());
        position.time_us() >= Some(everywhere.published_us)
    });
    lacks
}
