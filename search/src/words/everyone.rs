//! Searching without lists: every publisher ranks its own documents, on scales from gossip.
//!
//! It serves words that are too common to list, very long queries, and a holder that fails in mid-search.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, stream};
use netx_rendezvous::StoreError;
use netx_schemas::{
    NodeId,
    call::Refusal,
    words::{Best, Method, Rank, Ranking, Scale, Scored, Step, Stretch},
};
use netx_xpath::words::Query;
use tokio::time::Instant;

use super::{
    Duty, Peers, Words,
    combine::wire_bytes,
    holder::CALLS_AT_ONCE,
    plan::Plan,
    score::{self, Set},
};

impl<P: Peers> Words<P> {
    pub(super) async fn ask_everyone(&self, query: &Query, mut stretch: Stretch, explain: bool) -> Ranking {
        let mut complete = self.read_roster(Instant::now()).await;
        let publishers: Vec<_> = self.lists.lock().publishers.keys().copied().collect();
        let ((estimates, sizes), totals) = (self.estimates(query), self.popularity.lock().totals());
        for (scale, &size) in stretch.scales.iter_mut().zip(&sizes) {
            scale.get_or_insert(score::scale(size, totals));
        }
        let (count, rank) = (stretch.count as usize, &Rank(stretch));
        let asking = stream::iter(publishers).map(|id| async move { (id, self.peers.call(id, rank).await) });
        let mut answers = asking.buffer_unordered(CALLS_AT_ONCE);
        let (mut best, mut more, mut bytes) = (BTreeMap::<Scored, Vec<NodeId>>::new(), false, 0);
        while let Some((publisher, answer)) = answers.next().await {
            complete &= answer.as_ref().is_ok_and(|answer| !answer.is_behind);
            let Ok(answer) = answer else { continue };
            bytes += if explain && publisher != self.peers.id() { wire_bytes(rank, &answer) } else { 0 };
            more |= answer.more;
            for candidate in answer.candidates {
                best.entry(candidate).or_default().push(publisher);
                more |= best.len() > count && best.pop_last().is_some();
            }
        }
        let mut owners: BTreeMap<NodeId, Vec<u32>> = BTreeMap::new();
        for (publishers, place) in best.values().zip(0..) {
            publishers.iter().for_each(|&publisher| owners.entry(publisher).or_default().push(place));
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
        Ranking {
            candidates: best.into_keys().collect(),
            owners: owners.into_iter().collect(),
            more,
            complete,
            scales: rank.0.scales.clone(),
            steps: (0..if explain { sizes.len() } else { 0 }).map(step).collect(),
        }
    }

    pub(super) async fn answer_rank(
        self: Arc<Self>,
        _: NodeId,
        Rank(mut stretch): Rank,
    ) -> Result<Best, Refusal> {
        let query = self.read_stretch(&mut stretch).map_err(|error| Refusal::Invalid(error.to_string()))?;
        let scales: Option<Vec<_>> = stretch.scales.iter().copied().collect();
        let scales = scales.ok_or_else(|| Refusal::Invalid("a word has no scale".into()))?;
        self.join_gossip();
        let is_behind = !self.backlog.catch_up().await;
        let ranking = self.offload(Duty::Reading, move |words| {
            let set = words.evaluate_here(&Plan::of(&query), &query, &scales)?;
            Ok(score::best(set, stretch.after, stretch.count as usize))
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
