//! Okapi BM25 (Robertson et al.), and sets of scored documents in the order of their ids.

use netx_schemas::{
    pull::WordStatistics,
    words::{Posting, Scored, TermWeight, Totals},
};

/// The usual constants.
const K1: f64 = 1.2;
const B: f64 = 0.75;

/// A word that every document has must still tell them apart in whole units of score.
const RARITY_MIN: f64 = 0.01;

/// The term weight of a word that so many documents have.
pub(super) fn term_weight(documents: u64, totals: Totals) -> TermWeight {
    let having = documents as f64;
    let all = totals.documents.max(documents) as f64;
    let rarity = ((all - having + 0.5) / (having + 0.5)).ln_1p().max(RARITY_MIN);
    let mean_length = (totals.words as f64 / totals.documents.max(1) as f64).round() as u32;
    TermWeight { weight: (rarity * Scored::UNIT) as u32, mean_length }
}

/// Gives a term weight to each word that has none, from its number of documents.
pub(super) fn fill_term_weights(term_weights: &mut [Option<TermWeight>], statistics: &WordStatistics) {
    for (known, &documents) in term_weights.iter_mut().zip(&statistics.documents) {
        known.get_or_insert(term_weight(documents, statistics.totals));
    }
}

pub(super) fn score(Posting { id, count, length }: Posting, term_weight: TermWeight) -> Scored {
    Scored { id, score: bm25(count, length, term_weight) }
}

/// Of a word that is so often among a document's `length` words.
#[inline]
pub(crate) fn bm25(count: u32, length: u32, term_weight: TermWeight) -> u64 {
    let count = f64::from(count);
    let relative_length = f64::from(length) / f64::from(term_weight.mean_length.max(1));
    let saturated = count * (K1 + 1.0) / (count + K1 * (1.0 - B + B * relative_length));
    (f64::from(term_weight.weight) * saturated) as u64
}

/// In the order of ids, each once.
pub(super) type Set = Vec<Scored>;

fn score_in(set: &[Scored], item: &Scored) -> Option<u64> {
    set.binary_search_by_key(&item.id, |other| other.id).ok().map(|place| set[place].score)
}

/// Makes a set of what a peer sent.
pub(super) fn tidy(mut items: Vec<Scored>) -> Set {
    items.sort_by_key(|item| item.id);
    items.dedup_by_key(|item| item.id);
    items
}

/// The documents of either, with their scores added.
pub(super) fn union(mut set: Set, other: Set) -> Set {
    set.extend(other);
    // The sort finds the two runs and merges them.
    set.sort_by_key(|item| item.id);
    set.dedup_by(|later, kept| {
        if later.id == kept.id {
            kept.score = kept.score.saturating_add(later.score);
        }
        later.id == kept.id
    });
    set
}

/// The documents of both, with their scores added.
pub(super) fn intersection(mut set: Set, other: &[Scored]) -> Set {
    set.retain_mut(|item| {
        score_in(other, item).map(|more| item.score = item.score.saturating_add(more)).is_some()
    });
    set
}

/// The documents of the first that are in the second, or that are not.
pub(super) fn select(mut set: Set, other: &[Scored], are_in: bool) -> Set {
    set.retain(|item| score_in(other, item).is_some() == are_in);
    set
}

/// The best `count` after a place, best first, and whether more follow.
pub(super) fn best(mut items: Vec<Scored>, after: Option<Scored>, count: usize) -> (Vec<Scored>, bool) {
    items.retain(|&item| Some(item) > after);
    let more = items.len() > count;
    if more {
        items.select_nth_unstable(count);
        items.truncate(count);
    }
    items.sort_unstable();
    (items, more)
}
