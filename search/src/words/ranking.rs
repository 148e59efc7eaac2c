//! The asker's choice of who works out a ranking: the holder of one list, the asker, or every publisher.

use std::sync::Arc;

use netx_schemas::{
    NodeId,
    call::Refusal,
    words::{Lead, Ranking, Stretch},
};
use netx_xpath::{FilterError, words::Query};

use super::{Peers, Policy, Words, combine::Combining, list::DOCUMENTS_MAX, plan::Plan};

/// Lists are read one after another, so a query with more words is quicker put to everyone.
const LISTS_MAX: usize = 24;

/// The most candidates in one ranking.
pub(crate) const COUNT_MAX: u32 = 100_000;

impl<P: Peers> Words<P> {
    /// The next candidates for a query: the documents that have the words which it needs.
    pub async fn rank(self: &Arc<Self>, mut stretch: Stretch, explain: bool) -> Result<Ranking, FilterError> {
        let query = self.read_stretch(&mut stretch)?;
        self.join_gossip();
        let (plan, (_, sizes)) = (Plan::of(&query), self.estimates(&query));
        let words = plan.words();
        let has_lists =
            words.len() <= LISTS_MAX && words.iter().all(|&word| sizes[word] <= DOCUMENTS_MAX as u64);
        if has_lists && self.policy != Policy::Never {
            let (first, is_alternative) = plan.driver(&sizes);
            // A candidate comes back with its owner, and so costs twice what it does in a list.
            let ranking = if is_alternative && sizes[first] <= 2 * u64::from(stretch.count) {
                Combining::run(self, (&query, &stretch), None, explain).await
            } else {
                let holder = self.peers.holder(query.words()[first].0).await;
                let lead = Lead { stretch: stretch.clone(), first: first as u32, explain };
                self.peers.call(holder, &lead).await.ok().flatten()
            };
            if let Some(ranking) = ranking {
                return Ok(ranking);
            }
        }
        Ok(self.ask_everyone(&query, stretch, explain).await)
    }

    /// Parses the query, and fits the rest to it.
    pub(super) fn read_stretch(&self, stretch: &mut Stretch) -> Result<Query, FilterError> {
        let query = Query::parse(&stretch.query, &self.limits)?;
        stretch.scales.resize(query.words().len(), None);
        stretch.count = stretch.count.clamp(1, COUNT_MAX);
        Ok(query)
    }

    pub(super) async fn answer_lead(
        self: Arc<Self>,
        _: NodeId,
        mut lead: Lead,
    ) -> Result<Option<Ranking>, Refusal> {
        let query =
            self.read_stretch(&mut lead.stretch).map_err(|error| Refusal::Invalid(error.to_string()))?;
        if Plan::of(&query).words().len() > LISTS_MAX {
            return Ok(None);
        }
        Ok(Combining::run(&self, (&query, &lead.stretch), Some(lead.first as usize), lead.explain).await)
    }
}
