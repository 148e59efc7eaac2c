//! The asker's choice of who works out a ranking: the holder of one list, or the asker.

use std::sync::Arc;

use netx_schemas::{
    NodeId,
    call::Refusal,
    words::{Lead, PageRequest, Ranking},
};
use netx_xpath::{FilterError, words::Query};

use super::{Peers, Words, combine::Combining, list::DOCUMENTS_MAX, plan::Plan};

/// Lists are read one after another, so a query with more words is quicker put to everyone.
const LISTS_MAX: usize = 24;

/// The most candidates in one ranking.
const COUNT_MAX: u32 = 100_000;

impl<P: Peers> Words<P> {
    /// The next candidates for a query: the documents that have the words which it needs. None if lists cannot
    /// give them, so that the publishers must be asked.
    pub async fn rank(self: &Arc<Self>, mut page_request: PageRequest, explain: bool) -> Option<Ranking> {
        let query = self.read_page(&mut page_request).ok()?;
        self.join_gossip();
        let plan = Plan::of(&query);
        let (_, sizes) = self.estimates(&query);
        let words = plan.words();
        if words.len() > LISTS_MAX || words.iter().any(|&word| sizes[word] > DOCUMENTS_MAX as u64) {
            return None;
        }
        let (first, is_alternative) = plan.driver(&sizes);
        // A candidate comes back with its owner, and so costs twice what it does in a list.
        if is_alternative && sizes[first] <= 2 * u64::from(page_request.count) {
            return Combining::run(self, (&query, &page_request), None, explain).await;
        }
        let holder = self.peers.holder(query.words()[first].0).await;
        self.peers.call(holder, &Lead { page_request, first: first as u32, explain }).await.ok()?
    }

    /// Parses the query, and fits the rest to it.
    fn read_page(&self, page_request: &mut PageRequest) -> Result<Query, FilterError> {
        let query = Query::parse(&page_request.query, &self.limits)?;
        page_request.term_weights.resize(query.words().len(), None);
        page_request.count = page_request.count.clamp(1, COUNT_MAX);
        Ok(query)
    }

    pub(super) async fn answer_lead(
        self: Arc<Self>,
        _: NodeId,
        mut lead: Lead,
    ) -> Result<Option<Ranking>, Refusal> {
        let query =
            self.read_page(&mut lead.page_request).map_err(|error| Refusal::Invalid(error.to_string()))?;
        if Plan::of(&query).words().len() > LISTS_MAX {
            return Ok(None);
        }
        Ok(Combining::run(&self, (&query, &lead.page_request), Some(lead.first as usize), lead.explain).await)
    }
}
