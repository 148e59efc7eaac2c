//! Searching without lists: every publisher ranks its own documents, on term weights from gossip.
//!
//! It serves words that are too common to list, very long queries, and a holder that fails in mid-search.

use std::sync::Arc;

use futures::{StreamExt, stream};
use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    words::{Best, Method, PageRequest, Rank, Ranking, Scored, Step, Totals},
};
use netx_store::StoreError;
use netx_xpath::words::Query;
use tokio::time::Instant;

use super::{Duty, Merger, Peers, Words, combine::wire_bytes, holder::CALLS_AT_ONCE, plan::evaluate, score};

impl<P: Peers> Words<P> {
    pub(super) async fn ask_everyone(
        &self,
        query: &Query,
        mut page_request: PageRequest,
        explain: bool,
    ) -> Ranking {
        let complete = self.read_roster(Instant::now()).await;
        let publishers: Vec<_> = self.lists.lock().publishers.keys().copied().collect();
        let (estimates, sizes) = self.estimates(query);
        score::fill_term_weights(&mut page_request.term_weights, self.gossiped(query));
        let ranking =
            Ranking { complete, term_weights: page_request.term_weights.clone(), ..Ranking::default() };
        let mut merger = Merger::new(ranking, page_request.count as usize);
        let rank = &Rank(page_request);
        let mut bytes = 0;
        let asking = stream::iter(publishers).map(|id| async move { (id, self.peers.call(id, rank).await) });
        let mut answers = asking.buffer_unordered(CALLS_AT_ONCE);
        while let Some((publisher, answer)) = answers.next().await {
            let measured = answer.as_ref().ok().filter(|_| explain && publisher != self.peers.id());
            bytes += measured.map_or(0, |answer| wire_bytes(rank, answer));
            merger.add(publisher, answer.ok());
        }
        let step = |word: usize| Step {
            word: word as u32,
            holder: self.peers.id(),
            method: Method::Everyone,
            estimate: estimates[word],
            size: sizes[word],
            entered: false,
            filter_bits: 0,
            bytes: std::mem::take(&mut bytes),
        };
        Ranking { steps: (0..if explain { sizes.len() } else { 0 }).map(step).collect(), ..merger.finish() }
    }

    /// By gossip, how many published documents have each word of a query, and how many there are.
    pub(crate) fn gossiped(&self, query: &Query) -> (Vec<u64>, Totals) {
        let (_, sizes) = self.estimates(query);
        (sizes, self.popularity.lock().totals())
    }

    pub(super) async fn answer_rank(
        self: Arc<Self>,
        _: NodeId,
        Rank(page_request): Rank,
    ) -> Result<Best, Refusal> {
        self.join_gossip();
        self.rank_here(page_request, |_| Ok(true)).await
    }

    /// Ranks those of this index's documents that the asker may see.
    pub(crate) async fn rank_here(
        self: &Arc<Self>,
        mut page_request: PageRequest,
        may_see: impl Fn(DocumentId) -> Result<bool, StoreError> + Send + 'static,
    ) -> Result<Best, Refusal> {
        let query = self.read_page(&mut page_request).map_err(|error| Refusal::Invalid(error.to_string()))?;
        let term_weights: Option<Vec<_>> = page_request.term_weights.iter().copied().collect();
        let term_weights = term_weights.ok_or_else(|| Refusal::Invalid("a word has no scale".into()))?;
        let is_behind = !self.backlog.catch_up().await;
        let ranking = self.offload(Duty::Reading, move |words| {
            let postings = |word| {
                Ok(words.index.postings(word)?.iter().map(|it| (it.id, (it.count, it.length))).collect())
            };
            let set = evaluate(&query, &term_weights, postings)?
                .into_iter()
                .map(|(id, score)| Scored { id, score });
            let seen = set.filter_map(|it| may_see(it.id).map(|may| may.then_some(it)).transpose());
            Ok(score::best(seen.collect::<Result<_, _>>()?, page_request.after, page_request.count as usize))
        });
        let (candidates, more) = ranking.await?;
        Ok(Best { candidates, more, is_behind })
    }
}
