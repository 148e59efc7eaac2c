//! Many filters against one document, exactly.

mod filing;
mod plans;

use netx_xpath::{Context, Document, Filter};

use self::plans::Plans;
use crate::filter::needs;

/// Each term of a filter that is taken apart has the whole limit on work, so they must be few.
const TERMS_MAX: usize = 4;

/// Why a filter is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It matches the document.
    Match,
    /// It ran out of work, so whether it matches is unknown.
    Overrun,
    /// It met an error, such as a cast that failed, so that is unknown too.
    Failed,
}

/// Filters under keys. Equal filters are stored and evaluated once, and twigs share their steps and tests.
///
/// It reads a document only for what its filters use. That lets it index more than a signature can carry: pieces
/// of text, and values beside the attribute or sibling that names them.
pub struct Matcher<K> {
    whole: Plans<K>,
    /// An `or` with a term that needs nothing would be tried on every document. Taken apart, only that term is, and
    /// once for all the filters that have it, as in `intersects(//polygon, '...') or not(//polygon)`.
    terms: Plans<(K, usize)>,
    len: usize,
}

impl<K> Default for Matcher<K> {
    fn default() -> Self {
        Self { whole: Plans::default(), terms: Plans::default(), len: 0 }
    }
}

impl<K: Ord + Copy> Matcher<K> {
    /// Adds a filter, in place of any that the key had.
    pub fn insert(&mut self, key: K, filter: Filter) {
        self.remove(&key);
        self.len += 1;
        let terms = filter.terms().map(|terms| Vec::from_iter(terms.take(TERMS_MAX + 1)));
        match terms.filter(|terms| terms.len() <= TERMS_MAX && needs(&filter).iter().any(Vec::is_empty)) {
            Some(terms) => {
                terms.into_iter().enumerate().for_each(|(at, term)| self.terms.insert((key, at), term))
            }
            None => self.whole.insert(key, filter),
        }
    }

    /// True if the key was there.
    pub fn remove(&mut self, key: &K) -> bool {
        let was_there =
            self.whole.remove(key) || (0..).take_while(|&at| self.terms.remove(&(*key, at))).count() > 0;
        self.len -= usize::from(was_there);
        was_there
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The keys of the filters that match the document or are undecided, in order.
    pub fn matches(&self, document: &Document, context: &Context) -> Vec<(K, Verdict)> {
        let mut verdicts = self.whole.matches(document, context);
        let of_terms = self.terms.matches(document, context);
        if !of_terms.is_empty() {
            verdicts.extend(of_terms.into_iter().map(|((key, _), verdict)| (key, verdict)));
            verdicts.sort_by_key(|&(key, verdict)| (key, verdict as u8));
            verdicts.dedup_by_key(|&mut (key, _)| key);
        }
        verdicts
    }
}
