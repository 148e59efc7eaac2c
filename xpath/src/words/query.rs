//! A keyword query, and whether a document meets it.

use memchr::memmem;

use super::{Text, Word, text::spell};
use crate::{Document, Overrun};

/// A search through this many bytes is one unit of work.
const BYTES_PER_WORK: usize = 16;

/// A parsed keyword query.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub(super) words: Vec<(Word, String)>,
    pub(super) root: Term,
}

/// A part of a query.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// One word, or several in a row, as places in [`Query::words`].
    Phrase(Vec<usize>),
    /// What must not hold.
    Not(Box<Term>),
    /// What must all hold.
    All(Vec<Term>),
    /// Alternatives.
    Any(Vec<Term>),
}

impl Term {
    /// Whether only documents with some word of it can meet it.
    pub fn needs_a_word(&self) -> bool {
        match self {
            Self::Phrase(_) => true,
            Self::Not(_) => false,
            Self::All(terms) => terms.iter().any(Self::needs_a_word),
            Self::Any(terms) => terms.iter().all(Self::needs_a_word),
        }
    }
}

impl Query {
    /// Its distinct words, each with its folded text.
    pub fn words(&self) -> &[(Word, String)] {
        &self.words
    }

    /// Its structure, which always [needs a word](Term::needs_a_word).
    pub fn root(&self) -> &Term {
        &self.root
    }

    /// Whether a document meets it.
    pub fn matches(&self, document: &Document, work_max: u64) -> Result<bool, Overrun> {
        let mut work_left = work_max;
        self.matches_within(document, &mut |units| {
            work_left = work_left.checked_sub(units as u64).ok_or(Overrun)?;
            Ok(())
        })
    }

    pub(crate) fn matches_within(&self, document: &Document, spend: &mut Spend) -> Result<bool, Overrun> {
        self.holds(&self.root, document.words(), spend)
    }

    fn holds(&self, term: &Term, text: &Text, spend: &mut Spend) -> Result<bool, Overrun> {
        match term {
            Term::Phrase(places) => {
                let words = places.iter().map(|&place| self.words[place].0);
                spend(places.len())?;
                let has_all = words.clone().all(|word| text.has(word));
                if !has_all || places.len() == 1 {
                    return Ok(has_all);
                }
                spend(text.spelled().len() / BYTES_PER_WORK)?;
                Ok(memmem::find(text.spelled(), &words.flat_map(spell).collect::<Vec<_>>()).is_some())
            }
            Term::Not(term) => Ok(!self.holds(term, text, spend)?),
            Term::All(terms) | Term::Any(terms) => {
                let decisive = matches!(term, Term::Any(_));
                for term in terms {
                    if self.holds(term, text, spend)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
        }
    }
}

type Spend<'a> = dyn FnMut(usize) -> Result<(), Overrun> + 'a;
