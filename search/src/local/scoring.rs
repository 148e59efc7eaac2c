//! Which documents have the words that a query needs, and with what score.

use std::cell::OnceCell;

use netx_schemas::{
    call::Refusal,
    pull::WordStatistics,
    words::{TermWeight, Totals, Word},
};
use netx_store::{
    StoreError,
    segment::{Lengths, List, WordCounts, Words},
};
use netx_xpath::words::{Forms, Query};
use serde::Serialize;

use super::view::View;
use crate::keywords::{Plan, bm25};

/// A score shares 64 bits with a rank.
const SCORE_MAX: u64 = u64::MAX >> 16;

/// Places with their scores, in order.
type Scores = Vec<(u32, u64)>;

/// A keyword query with its term weights.
#[derive(Serialize)]
pub(super) struct Scoring {
    plan: Plan,
    terms: Vec<(Sought, TermWeight)>,
}

/// What one word of a query stands for.
#[derive(Serialize)]
enum Sought {
    Word(Word),
    Forms(Forms),
}

impl Sought {
    fn all(query: &Query) -> impl Iterator<Item = Self> {
        let words = query.words().iter().enumerate();
        words.map(|(place, &(word, _))| query.forms(place).cloned().map_or(Self::Word(word), Self::Forms))
    }

    fn count_in(&self, document: &WordCounts) -> Option<u32> {
        match self {
            &Self::Word(word) => document.count(word).map(u32::from),
            Self::Forms(forms) => document.count_forms(forms),
        }
    }

    fn list(&self, words: &Words) -> Result<List, StoreError> {
        match self {
            &Self::Word(word) => words.list(word),
            Self::Forms(forms) => words.list_forms(forms),
        }
    }

    fn documents(&self, words: &Words) -> Result<u64, StoreError> {
        match self {
            &Self::Word(word) => words.count(word),
            Self::Forms(_) => Ok(self.list(words)?.places.len() as u64),
        }
    }
}

impl Scoring {
    pub(super) fn new(query: &Query, term_weights: Vec<TermWeight>) -> Result<Self, Refusal> {
        if query.words().len() != term_weights.len() {
            return Err(Refusal::Invalid("a word has no term weight".into()));
        }
        Ok(Self { plan: Plan::of(query), terms: Sought::all(query).zip(term_weights).collect() })
    }

    /// One that gives every candidate zero.
    pub(super) fn flat(query: &Query) -> Self {
        let terms = Sought::all(query).map(|sought| (sought, TermWeight { weight: 0, mean_length: 1 }));
        Self { plan: Plan::of(query), terms: terms.collect() }
    }

    /// None if the document is no candidate.
    pub(super) fn of_document(&self, document: &WordCounts) -> Option<u64> {
        self.score(&self.plan, document).map(|score| score.min(SCORE_MAX))
    }

    fn score(&self, plan: &Plan, document: &WordCounts) -> Option<u64> {
        match plan {
            &Plan::Word(term) => {
                let (word, term_weight) = &self.terms[term];
                word.count_in(document).map(|count| bm25(count, document.length.into(), *term_weight))
            }
            Plan::Any(parts) => {
                parts.iter().filter_map(|part| self.score(part, document)).reduce(u64::saturating_add)
            }
            Plan::All { parts, without } => {
                let sum = parts
                    .iter()
                    .try_fold(0, |sum, part| Some(self.score(part, document)?.saturating_add(sum)));
                sum.filter(|_| without.iter().all(|&term| self.terms[term].0.count_in(document).is_none()))
            }
        }
    }

    /// The places of a segment's candidates, with their scores.
    pub(super) fn in_segment(&self, words: &Words) -> Result<Scores, StoreError> {
        let lists = self.terms.iter().map(|_| OnceCell::new()).collect();
        let mut scores =
            Lists { scoring: self, words, lists, lengths: OnceCell::new() }.evaluate(&self.plan, None)?;
        scores.iter_mut().for_each(|(_, score)| *score = SCORE_MAX.min(*score));
        Ok(scores)
    }
}

/// One segment's lists, each read when it is first needed.
struct Lists<'a> {
    scoring: &'a Scoring,
    words: &'a Words,
    lists: Vec<OnceCell<List>>,
    lengths: OnceCell<Lengths>,
}

fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T, StoreError>) -> Result<&T, StoreError> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}

/// Finds places that ascend in a list of them.
fn finder(places: &[u32]) -> impl FnMut(u32) -> Option<usize> {
    const STRIDE: usize = 16;
    let mut start = 0;
    move |wanted| {
        while places.get(start + STRIDE).is_some_and(|&place| place <= wanted) {
            start += STRIDE;
        }
        // Counting has no branch to mispredict.
        let window = &places[start..places.len().min(start + STRIDE)];
        let at = start + window.iter().filter(|&&place| place < wanted).count();
        (places.get(at) == Some(&wanted)).then_some(at)
    }
}

impl Lists<'_> {
    fn list(&self, term: usize) -> Result<&List, StoreError> {
        once(&self.lists[term], || self.scoring.terms[term].0.list(self.words))
    }

    /// Keeps the places that have a word, or those that do not.
    fn sift(&self, places: &mut Vec<u32>, term: usize, have_it: bool) -> Result<(), StoreError> {
        if !places.is_empty() {
            let mut find = finder(&self.list(term)?.places);
            places.retain(|&place| find(place).is_some() == have_it);
        }
        Ok(())
    }

    /// The places that have all the words among some parts, if there is a word or a bound.
    fn having_all(&self, parts: &[Plan], within: Option<&[u32]>) -> Result<Option<Vec<u32>>, StoreError> {
        let mut by_length = Vec::new();
        for part in parts {
            if let &Plan::Word(term) = part {
                match self.list(term)?.places.len() {
                    0 => return Ok(Some(Vec::new())),
                    length => by_length.push((length, term)),
                }
            }
        }
        by_length.sort_unstable();
        let mut terms = by_length.into_iter().map(|(_, term)| term);
        let mut places = match within {
            Some(within) => within.to_vec(),
            None => match terms.next() {
                Some(shortest) => self.list(shortest)?.places.clone(),
                None => return Ok(None),
            },
        };
        terms.try_for_each(|term| self.sift(&mut places, term, true))?;
        Ok(Some(places))
    }

    fn evaluate(&self, plan: &Plan, within: Option<&[u32]>) -> Result<Scores, StoreError> {
        match plan {
            _ if within == Some(&[]) => Ok(Scores::new()),
            &Plan::Word(term) => {
                let List { places, counts } = self.list(term)?;
                if places.is_empty() {
                    return Ok(Scores::new());
                }
                let lengths = once(&self.lengths, || self.words.lengths())?;
                let term_weight = self.scoring.terms[term].1;
                let scored = |at: usize| (places[at], bm25(counts[at], lengths.get(places[at]), term_weight));
                Ok(match within {
                    Some(within) => within.iter().copied().filter_map(finder(places)).map(scored).collect(),
                    None => (0..places.len()).map(scored).collect(),
                })
            }
            Plan::Any(parts) => {
                // One sort for them all, or a thousand alternatives would take a thousand merges.
                let mut all = Scores::new();
                parts
                    .iter()
                    .try_for_each(|part| self.evaluate(part, within).map(|scores| all.extend(scores)))?;
                all.sort_by_key(|&(place, _)| place);
                let sum =
                    |run: &[(u32, u64)]| (run[0].0, run.iter().map(|it| it.1).fold(0, u64::saturating_add));
                Ok(all.chunk_by(|a, b| a.0 == b.0).map(sum).collect())
            }
            Plan::All { parts, without } => {
                // Scoring costs more than intersecting, so it comes last.
                let mut places = match self.having_all(parts, within)? {
                    Some(places) => places,
                    None => self.evaluate(&parts[0], None)?.into_iter().map(|(place, _)| place).collect(),
                };
                without.iter().try_for_each(|&term| self.sift(&mut places, term, false))?;
                let mut sums = Vec::from_iter(places.iter().map(|&place| (place, 0)));
                for part in parts {
                    let mut scores = self.evaluate(part, Some(&places))?.into_iter().peekable();
                    sums.retain_mut(|(place, sum): &mut (u32, u64)| {
                        let score = scores.next_if(|(found, _)| found == place);
                        score.map(|(_, score)| *sum = sum.saturating_add(score)).is_some()
                    });
                    places.clear();
                    places.extend(sums.iter().map(|&(place, _)| place));
                }
                Ok(sums)
            }
        }
    }
}

/// How many of a view's documents have each word of a query.
pub(super) fn statistics(view: &View, query: &Query) -> Result<WordStatistics, StoreError> {
    let mut documents = vec![0; query.words().len()];
    let mut totals = Totals::default();
    let sought = Vec::from_iter(Sought::all(query));
    for words in view.segments().filter_map(|segment| segment.words.as_ref()) {
        totals.absorb(view.readable(words.totals())?.unwrap_or_default());
        for (sum, word) in documents.iter_mut().zip(&sought) {
            *sum += view.readable(word.documents(words))?.unwrap_or(0);
        }
    }
    for words in view.tail.iter().map(|document| document.words()) {
        totals.absorb(Totals { documents: 1, words: words.length.into() });
        for (sum, word) in documents.iter_mut().zip(&sought) {
            *sum += u64::from(word.count_in(words).is_some());
        }
    }
    Ok(WordStatistics { documents, totals })
}
