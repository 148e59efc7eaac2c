//! The part of a query that posting lists can answer.
//!
//! A phrase needs all its words, and of the exclusions only single words are kept. What is left over is for
//! the documents' owners to check.

use netx_xpath::words::{Query, Term};
use serde::Serialize;

/// Words are places in the query's words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Plan {
    Word(usize),
    All { parts: Vec<Plan>, without: Vec<usize> },
    Any(Vec<Plan>),
}

fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}

impl Plan {
    pub(crate) fn of(query: &Query) -> Self {
        let mut plan = Self::of_term(query.root());
        if !query.is_plain() {
            plan.drop_exclusions();
        }
        plan
    }

    /// For a query that may match a document which is in the list of a word that it excludes.
    fn drop_exclusions(&mut self) {
        if let Self::All { without, .. } = self {
            without.clear();
        }
        if let Self::All { parts, .. } | Self::Any(parts) = self {
            parts.iter_mut().for_each(Self::drop_exclusions);
        }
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
