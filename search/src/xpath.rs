//! XPath queries, paged in the order of document ids.

use std::collections::BTreeSet;

use futures::future::join;
use netx_schemas::{DocumentId, NodeId, call::Ping, pull::Criteria, words::Scored};
use netx_signature::Divisor;
use netx_xpath::{Filter, FilterSource};

use crate::{Hit, Scope, Search, SearchError, hits::Hits};

/// Some of a query's hits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    /// The hits, by id.
    pub hits: Vec<Hit>,
    /// Where the next page begins, if there is one.
    pub next: Option<DocumentId>,
    /// The members that did not answer, or could not decide. The page is complete if there are none.
    pub lacks: BTreeSet<NodeId>,
    /// The revoked nodes whose documents match, and are not shown.
    pub left_out: BTreeSet<NodeId>,
}

impl Search {
    pub(crate) fn divisor(&self, filter: &FilterSource) -> Result<Divisor, SearchError> {
        Ok(Divisor::of(&Filter::compile(filter, &self.limits).map_err(SearchError::Filter)?))
    }

    /// The first `limit` stored documents that match, among those with ids after `after`.
    pub async fn query(
        &self,
        filter: &FilterSource,
        scope: &Scope,
        after: Option<DocumentId>,
        limit: usize,
    ) -> Result<Page, SearchError> {
        let divisor = self.divisor(filter)?;
        let criteria = Criteria { filter: Some(filter.clone()), ..self.asker.criteria(scope)? };
        let after = after.map(|id| Scored { id, score: 0 });
        let published = async {
            let mut hits = Hits::for_page(limit, scope);
            if scope.collection.is_none() {
                hits.gather(self.asker.published(&divisor).await.after(after), &criteria, &[]).await;
            }
            hits
        };
        let collected = async {
            let listing = self.collections.within(scope, &divisor).await?;
            let mut hits = Hits::for_page(limit, scope);
            hits.gather(self.asker.holders(&listing).after(after), &criteria, &[]).await;
            Ok::<_, SearchError>(hits)
        };
        let (mut hits, collected) = join(published, collected).await;
        hits.merge(collected?);
        let lacks = std::mem::take(&mut hits.lacks);
        let left_out = std::mem::take(&mut hits.left_out);
        let (page, last) = hits.page();
        Ok(Page {
            hits: page.into_values().map(|(hit, _)| hit).collect(),
            next: last.map(|it| it.id),
            lacks,
            left_out,
        })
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
