//! One ranking out of several that were made on the same term weights.

use std::collections::{BTreeMap, BTreeSet};

use netx_schemas::{
    NodeId,
    words::{Best, Ranking, Scored},
};

pub(crate) struct Merger {
    /// All but the candidates and their owners.
    pub(crate) ranking: Ranking,
    best: BTreeMap<Scored, BTreeSet<NodeId>>,
    count: usize,
}

impl Merger {
    /// Goes on from a ranking. It and each answer have the first `count` of their candidates.
    pub(crate) fn new(mut ranking: Ranking, count: usize) -> Self {
        let mut best: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (owner, places) in std::mem::take(&mut ranking.owners) {
            for &candidate in places.iter().filter_map(|&place| ranking.candidates.get(place as usize)) {
                best.entry(candidate).or_default().insert(owner);
            }
        }
        ranking.candidates.drain(..).for_each(|candidate| _ = best.entry(candidate).or_default());
        Self { ranking, best, count }
    }

    /// Adds a node's answer, or notes that it gave none.
    pub(crate) fn add(&mut self, owner: NodeId, answer: Option<Best>) {
        self.ranking.complete &= answer.as_ref().is_some_and(|answer| !answer.is_behind);
        let Some(Best { candidates, more, .. }) = answer else { return };
        self.ranking.more |= more;
        for candidate in candidates {
            self.best.entry(candidate).or_default().insert(owner);
            self.ranking.more |= self.best.len() > self.count && self.best.pop_last().is_some();
        }
    }

    pub(crate) fn finish(self) -> Ranking {
        let mut owners: BTreeMap<NodeId, Vec<u32>> = BTreeMap::new();
        for (nodes, place) in self.best.values().zip(0..) {
            nodes.iter().for_each(|&node| owners.entry(node).or_default().push(place));
        }
        Ranking {
            candidates: self.best.into_keys().collect(),
            owners: owners.into_iter().collect(),
            ..self.ranking
        }
    }
}
