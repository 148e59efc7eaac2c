//! Searching without lists: every publisher ranks its own documents, on scales from gossip.
//!
//! It serves words that are too common to list, very long queries, and a holder that fails in mid-search.

use std::sync::Arc;

use futures::{StreamExt, stream};
use netx_rendezvous::StoreError;
use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    words::{Best, Method, Rank, Ranking, Scale, Step, Stretch},
};
use netx_xpath::words::Query;
use tokio::time::Instant;

use super::{
    Duty, Merger, Peers, Words,
    combine::wire_bytes,
    holder::CALLS_AT_ONCE,
    plan::Plan,
    score::{self, Set},
};

impl<P: Peers> Words<P> {
    pub(super) async fn ask_everyone(&self, query: &Query, mut stretch: Stretch, explain: bool) -> Ranking {
        let complete = self.read_roster(Instant::now()).await;
        let publishers: Vec<_> = self.lists.lock().publishers.keys().copied().collect();
        let (estimates, sizes) = self.estimates(query);
        self.fill_scales(query, &mut stretch.scales);
        let ranking = Ranking { complete, scales: stretch.scales.clone(), ..Ranking::default() };
        let (mut merger, rank, mut bytes) = (Merger::new(ranking, stretch.count as usize), &Rank(stretch), 0);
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

    /// Gives the words that have no scale one from gossip.
    pub(crate) fn fill_scales(&self, query: &Query, scales: &mut Vec<Option<Scale>>) {
        let ((_, sizes), totals) = (self.estimates(query), self.popularity.lock().totals());
        scales.resize(sizes.len(), None);
        for (scale, size) in scales.iter_mut().zip(sizes) {
            scale.get_or_insert(score::scale(size, totals));
        }
    }

    pub(super) async fn answer_rank(
        self: Arc<Self>,
        _: NodeId,
        Rank(stretch): Rank,
    ) -> Result<Best, Refusal> {
        self.join_gossip();
        self.rank_here(stretch, |_| Ok(true)).await
    }

    /// Ranks those of this index's documents that the asker may see.
    pub(crate) async fn rank_here(
        self: &Arc<Self>,
        mut stretch: Stretch,
        may_see: impl Fn(DocumentId) -> Result<bool, StoreError> + Send + 'static,
    ) -> Result<Best, Refusal> {
        let query = self.read_stretch(&mut stretch).map_err(|error| Refusal::Invalid(error.to_string()))?;
        let scales: Option<Vec<_>> = stretch.scales.iter().copied().collect();
        let scales = scales.ok_or_else(|| Refusal::Invalid("a word has no scale".into()))?;
        let is_behind = !self.backlog.catch_up().await;
        let ranking = self.offload(Duty::Reading, move |words| {
            let set = words.evaluate_here(&Plan::of(&query), &query, &scales)?.into_iter();
            let seen = set.filter_map(|it| may_see(it.id).map(|may| may.then_some(it)).transpose());
            Ok(score::best(seen.collect::<Result<_, _>>()?, stretch.after, stretch.count as usize))
        });
        let (candidates, more) = ranking.await?;
        Ok(Best { candidates, more, is_behind })
    }

    fn evaluate_here(&self, plan: &Plan, query: &Query, scales: &[Scale]) -> Result<Set, StoreError> {
        let evaluate = |plan: &Plan| self.evaluate_here(plan, query, scales);
        match plan {
            &Plan::Word(word) => {
                let postings = self.index.postings(query.words()[word].0)?.into_iter();
                Ok(score::tidy(postings.map(|posting| score::score(posting, scales[word])).collect()))
            }
            Plan::Any(parts) => {
                // One sort for them all, or a thousand alternatives would take a thousand merges.
                let mut all = Vec::new();
                parts.iter().try_for_each(|part| evaluate(part).map(|set| all.extend(set)))?;
                Ok(score::union(all, Set::new()))
            }
            Plan::All { parts, without } => {
                let mut set = evaluate(&parts[0])?;
                for part in &parts[1..] {
                    if !set.is_empty() {
                        set = score::intersection(set, &evaluate(part)?);
                    }
                }
                for &word in without {
                    if !set.is_empty() {
                        set = score::select(set, &evaluate(&Plan::Word(word))?, false);
                    }
                }
                Ok(set)
            }
        }
    }
}
