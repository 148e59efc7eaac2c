//! The part of a query that posting lists can answer.
//!
//! A phrase needs all its words, and of the exclusions only single words are kept. What is left over is for
//! the documents' owners to check.

use netx_schemas::words::{TermWeight, Word};
use netx_store::StoreError;
use netx_xpath::words::{Query, Term};

use super::score;

/// Words are places in the query's words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Plan {
    Word(usize),
    All { parts: Vec<Plan>, without: Vec<usize> },
    Any(Vec<Plan>),
}

fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}

/// How often a document has a word, and how many words it has.
pub(crate) type Frequency = (u32, u32);

/// Documents with their scores, in the order of whatever names them, each once.
type Ranked<K> = Vec<(K, u64)>;

/// A query's candidates in one index, which gives a word's documents. Each word has a term weight.
pub(crate) fn evaluate<K: Ord + Copy>(
    query: &Query,
    term_weights: &[TermWeight],
    postings: impl Fn(Word) -> Result<Vec<(K, Frequency)>, StoreError>,
) -> Result<Ranked<K>, StoreError> {
    Plan::of(query).evaluate(&|word| {
        let postings = postings(query.words()[word].0)?.into_iter();
        let mut list = Vec::from_iter(
            postings.map(|(key, (count, length))| (key, score::bm25(count, length, term_weights[word]))),
        );
        list.sort_by_key(|&(key, _)| key);
        list.dedup_by_key(|&mut (key, _)| key);
        Ok(list)
    })
}

/// Keeps the documents that are in `other` too, with their scores added, or those that are not.
fn sift<K: Ord + Copy>(set: &mut Ranked<K>, other: Ranked<K>, are_in: bool) {
    let mut other = other.into_iter().peekable();
    set.retain_mut(|(key, score)| {
        while other.next_if(|(theirs, _)| theirs < key).is_some() {}
        other
            .next_if(|(theirs, _)| theirs == key)
            .map(|(_, more)| *score = score.saturating_add(more))
            .is_some()
            == are_in
    });
}

impl Plan {
    fn evaluate<K: Ord + Copy>(
        &self,
        list: &dyn Fn(usize) -> Result<Ranked<K>, StoreError>,
    ) -> Result<Ranked<K>, StoreError> {
        match self {
            &Self::Word(word) => list(word),
            Self::Any(parts) => {
                // One sort for them all, or a thousand alternatives would take a thousand merges.
                let mut all = Vec::new();
                parts.iter().try_for_each(|part| part.evaluate(list).map(|set| all.extend(set)))?;
                all.sort_by_key(|&(key, _)| key);
                let sum =
                    |run: &[(K, u64)]| (run[0].0, run.iter().map(|it| it.1).fold(0, u64::saturating_add));
                Ok(all.chunk_by(|a, b| a.0 == b.0).map(sum).collect())
            }
            Self::All { parts, without } => {
                let mut set = parts[0].evaluate(list)?;
                for part in &parts[1..] {
                    if !set.is_empty() {
                        sift(&mut set, part.evaluate(list)?, true);
                    }
                }
                for &word in without {
                    if !set.is_empty() {
                        sift(&mut set, list(word)?, false);
                    }
                }
                Ok(set)
            }
        }
    }

    pub(super) fn of(query: &Query) -> Self {
        Self::of_term(query.root())
    }

    /// The term needs a word.
    fn of_term(term: &Term) -> Self {
        let mut parts = Vec::new();
        let mut without = Vec::new();
        match term {
            Term::Any(terms) => return Self::Any(distinct(terms.iter().map(Self::of_term).collect())),
            _ => Self::gather(term, &mut parts, &mut without),
        }
        match (distinct(parts), distinct(without)) {
            (mut parts, without) if parts.len() == 1 && without.is_empty() => parts.remove(0),
            (parts, without) => Self::All { parts, without },
        }
    }

    fn gather(term: &Term, parts: &mut Vec<Self>, without: &mut Vec<usize>) {
        match term {
            Term::Phrase(words) => parts.extend(words.iter().copied().map(Self::Word)),
            Term::All(terms) => terms.iter().for_each(|term| Self::gather(term, parts, without)),
            Term::Any(_) => parts.extend(term.needs_a_word().then(|| Self::of_term(term))),
            Term::Not(term) => match &**term {
                Term::Phrase(words) if words.len() == 1 => without.push(words[0]),
                _ => {}
            },
        }
    }

    /// The words that it reads, once for each time.
    pub(super) fn words(&self) -> Vec<usize> {
        match self {
            Self::Word(word) => vec![*word],
            Self::All { parts, without } => {
                parts.iter().flat_map(Self::words).chain(without.clone()).collect()
            }
            Self::Any(parts) => parts.iter().flat_map(Self::words).collect(),
        }
    }

    /// At most how many documents meet it, given each word's number.
    pub(super) fn size(&self, sizes: &[u64]) -> u64 {
        match self {
            Self::Word(word) => sizes[*word],
            Self::All { parts, .. } => parts.iter().map(|part| part.size(sizes)).min().unwrap_or(0),
            Self::Any(parts) => parts.iter().map(|part| part.size(sizes)).fold(0, u64::saturating_add),
        }
    }

    /// The longest list that would have to be taken whole, and whether it is one of several.
    pub(super) fn driver(&self, sizes: &[u64]) -> (usize, bool) {
        let size = |part: &&Self| part.size(sizes);
        let driver = match self {
            Self::Word(word) => Some((*word, false)),
            Self::All { parts, .. } => parts.iter().min_by_key(size).map(|part| part.driver(sizes)),
            Self::Any(parts) => parts.iter().max_by_key(size).map(|part| (part.driver(sizes).0, true)),
        };
        driver.expect("a plan has a word")
    }
}
