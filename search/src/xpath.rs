//! XPath queries, paged in the order of document ids.

use futures::future::join;
use netx_schemas::{DocumentId, pull::Criteria, words::Scored};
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
    /// False if a part of the overlay did not answer, or could not decide.
    pub complete: bool,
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
        let criteria =
            Criteria { filter: Some(filter.clone()), keywords: None, labels: scope.labels.clone() };
        let after = after.map(|id| Scored { id, score: 0 });
        let published = async {
            let mut hits = Hits::for_page(limit);
            if scope.collection.is_none() {
                hits.gather(self.asker.published(&divisor).await.after(after), &criteria, &[]).await;
            }
            hits
        };
        let collected = async {
            let segments = self.collections.within(scope, &divisor).await?;
            let mut hits = Hits::for_page(limit);
            hits.gather(self.asker.holders(&segments).after(after), &criteria, &[]).await;
            Ok(hits)
        };
        let (mut hits, collected) = join(published, collected).await;
        hits.merge(collected?);
        let complete = hits.complete;
        let (page, last) = hits.page();
        Ok(Page {
            hits: page.into_values().map(|(hit, _)| hit).collect(),
            next: last.map(|it| it.id),
            complete,
        })
    }
}
