//! A keyword query, and whether a document meets it.

use std::ops::Range;

use memchr::memmem;

use super::{Forms, Passage, Word, as_written, each_passage, passage::each_value, text::spell};
use crate::{
    Context, Document, Filter, Stop, Undecided,
    eval::{Evaluator, Focus},
    work::Work,
};

/// A search through this many bytes is one unit of work.
const BYTES_PER_WORK: usize = 16;

/// A parsed keyword query.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub(super) words: Vec<(Word, String)>,
    /// For those of the words that stand for several, by their places.
    pub(super) forms: Vec<(usize, Forms)>,
    pub(super) within: Option<Filter>,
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

    /// Whether it holds, given which phrases do.
    pub fn holds<E>(&self, has_phrase: &impl Fn(&[usize]) -> Result<bool, E>) -> Result<bool, E> {
        match self {
            Self::Phrase(places) => has_phrase(places),
            Self::Not(term) => Ok(!term.holds(has_phrase)?),
            Self::All(terms) | Self::Any(terms) => {
                let decisive = matches!(self, Self::Any(_));
                for term in terms {
                    if term.holds(has_phrase)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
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

    /// The words that the one at a place stands for, unless that is itself alone.
    pub fn forms(&self, place: usize) -> Option<&Forms> {
        self.forms.binary_search_by_key(&place, |&(own, _)| own).ok().map(|at| &self.forms[at].1)
    }

    /// Whether it is about whole documents and single words.
    pub fn is_plain(&self) -> bool {
        self.forms.is_empty() && self.within.is_none()
    }

    /// As [`Filter::reads_clock`].
    pub fn reads_clock(&self) -> bool {
        self.within.as_ref().is_some_and(Filter::reads_clock)
    }

    /// Whether a document meets it.
    pub fn matches(&self, document: &Document, context: &Context) -> Result<bool, Undecided> {
        let work = Work::new(context.work_max);
        self.matches_within(document, context, &work).map_err(|stop| work.cause(stop))
    }

    pub(crate) fn matches_within(
        &self,
        document: &Document,
        context: &Context,
        work: &Work,
    ) -> Result<bool, Stop> {
        if !self.is_plain() {
            return self.matches_by_position(document, context, work);
        }
        let text = document.words();
        self.root.holds(&|places| {
            let words = places.iter().map(|&place| self.words[place].0);
            work.spend(places.len())?;
            let has_all = words.clone().all(|word| text.has(word));
            if !has_all || places.len() == 1 {
                return Ok(has_all);
            }
            work.spend(text.spelled().len() / BYTES_PER_WORK)?;
            Ok(memmem::find(text.spelled(), &words.flat_map(spell).collect::<Vec<_>>()).is_some())
        })
    }

    /// One word of the document may be several of the query's here, so each of those gets its own positions.
    fn matches_by_position(&self, document: &Document, context: &Context, work: &Work) -> Result<bool, Stop> {
        let finder = self.finder();
        let mut positions = vec![Vec::new(); self.words.len()];
        let mut position = 0usize;
        let mut outcome = Ok(());
        let spent = self.each_passage(document, &Context { work_max: work.left(), ..*context }, |passage| {
            for seams in passage.readings() {
                outcome =
                    outcome.and_then(|()| work.spend(passage.text().len() * (1 + self.forms.len()) / 2));
                if outcome.is_err() {
                    return;
                }
                position += 1;
                passage.read(seams, |folded, place| {
                    position += 1;
                    // A node's edge may cut a word out of inline markup. The indexes know no such word.
                    let is_known = || self.within.is_none() || document.words().has(Word::of(folded));
                    let found = finder.places(folded, passage, place).filter(|_| is_known());
                    found.for_each(|place| positions[place].push(position));
                });
            }
        });
        let spent = spent.map_err(|cause| work.stop(cause))?;
        outcome.and_then(|()| work.spend(spent as usize))?;
        self.root.holds(&|places| {
            work.spend(places.len() * (1 + positions[places[0]].len()))?;
            let follows = |first: usize| {
                places.iter().zip(first..).all(|(&it, at)| positions[it].binary_search(&at).is_ok())
            };
            Ok(positions[places[0]].iter().copied().any(follows))
        })
    }

    /// Calls `take` with each passage that it looks in, and returns the work of finding them.
    pub fn each_passage(
        &self,
        document: &Document,
        context: &Context,
        mut take: impl FnMut(&Passage),
    ) -> Result<u64, Undecided> {
        let Some(within) = &self.within else {
            document.each_passage(take);
            return Ok(0);
        };
        let mut evaluator = Evaluator::new(document, context);
        for branch in within.branches() {
            evaluator.strict = branch.strict;
            let mut covered = 0;
            for &item in evaluator.explained(evaluator.nodes(branch.expr, Focus::ROOT))?.iter() {
                match evaluator.navigator.whole(item) {
                    Some(node) if node.id().get_usize() < covered => {}
                    Some(node) if node.is_element() || node.is_root() => {
                        covered = node.id().get_usize() + node.descendants().len();
                        each_passage(node, &mut take);
                    }
                    _ => each_value(vec![&evaluator.explained(evaluator.string_value(item))?], &mut take),
                }
            }
        }
        Ok(evaluator.work().spent())
    }

    /// What tells its words in a passage.
    pub fn finder(&self) -> Finder<'_> {
        let exact = self.words.iter().enumerate().filter(|&(place, _)| self.forms(place).is_none());
        let mut exact = Vec::from_iter(exact.map(|(place, &(word, _))| (word, place)));
        exact.sort_unstable();
        Finder { exact, forms: &self.forms }
    }
}

/// Tells which of a query's words a word of a document is.
pub struct Finder<'a> {
    exact: Vec<(Word, usize)>,
    forms: &'a [(usize, Forms)],
}

impl Finder<'_> {
    /// The places among the query's words of a folded word, which stands at `range` in a passage.
    pub fn places(
        &self,
        folded: &str,
        passage: &Passage,
        range: Range<usize>,
    ) -> impl Iterator<Item = usize> {
        let exact = self.exact.binary_search_by_key(&Word::of(folded), |&(word, _)| word);
        let source = &passage.text()[range];
        let forms =
            self.forms.iter().filter(move |(_, forms)| forms.includes(folded, || as_written(folded, source)));
        exact.ok().map(|at| self.exact[at].1).into_iter().chain(forms.map(|&(place, _)| place))
    }
}
