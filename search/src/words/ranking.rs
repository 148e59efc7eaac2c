//! The asker's choice of who works out a ranking: the holder of one list, the asker, or every publisher.

use std::sync::Arc;

use netx_schemas::{
    NodeId,
    call::Refusal,
    words::{Lead, PageRequest, Ranking},
};
use netx_xpath::{FilterError, words::Query};

use super::{Peers, Policy, Words, combine::Combining, list::DOCUMENTS_MAX, plan::Plan};

/// Lists are read one after another, so a query with more words is quicker put to everyone.
const LISTS_MAX: usize = 24;

/// The most candidates in one ranking.
pub(crate) const COUNT_MAX: u32 = 100_000;

impl<P: Peers> Words<P> {
    /// The next candidates for a query: the documents that have the words which it needs.
    pub async fn rank(
        self: &Arc<Self>,
        mut page_request: PageRequest,
        explain: bool,
    ) -> Result<Ranking, FilterError> {
        let query = self.read_page(&mut page_request)?;
        self.join_gossip();
        let plan = Plan::of(&query);
        let (_, sizes) = self.estimates(&query);
        let words = plan.words();
        let has_lists =
            words.len() <= LISTS_MAX && words.iter().all(|&word| sizes[word] <= DOCUMENTS_MAX as u64);
        if has_lists && self.policy != Policy::Never {
            let (first, is_alternative) = plan.driver(&sizes);
            // A candidate comes back with its owner, and so costs twice what it does in a list.
            let ranking = if is_alternative && sizes[first] <= 2 * u64::from(page_request.count) {
                Combining::run(self, (&query, &page_request), None, explain).await
            } else {
                let holder = self.peers.holder(query.words()[first].0).await;
                let lead = Lead { page_request: page_request.clone(), first: first as u32, explain };
                self.peers.call(holder, &lead).await.ok().flatten()
            };
            if let Some(ranking) = ranking {
                return Ok(ranking);
            }
        }
        Ok(self.ask_everyone(&query, page_request, explain).await)
    }

    /// Parses the query, and fits the rest to it.
    pub(super) fn read_page(&self, page_request: &mut PageRequest) -> Result<Query, FilterError> {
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
