//! Many filters against one document, exactly.

use netx_xpath::{Context, Document, Filter, Overrun};

use crate::{
    dividend::Dividend,
    document::gather,
    filter::{local_profile, needs},
    index::Profiles,
    wants::InUse,
};

/// Why a filter is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It matches the document.
    Match,
    /// It ran out of work, so whether it matches is unknown.
    Overrun,
}

/// Filters under keys. Equal filters are stored and evaluated once.
///
/// It reads a document only for what its filters use. That lets it index more than a signature can carry: pieces
/// of text, and values beside the attribute that names them.
pub struct Matcher<K> {
    filters: Profiles<K, Filter>,
    in_use: InUse,
}

impl<K> Default for Matcher<K> {
    fn default() -> Self {
        Self { filters: Profiles::default(), in_use: InUse::default() }
    }
}

impl<K: Ord + Copy> Matcher<K> {
    /// Adds a filter, in place of any that the key had.
    pub fn insert(&mut self, key: K, filter: Filter) {
        self.remove(&key);
        self.filters.insert(key, filter, |filter| {
            needs(filter)
                .iter()
                .map(|needs| local_profile(needs, |want, factor| self.in_use.add(want, factor)))
                .collect()
        });
    }

    /// True if the key was there.
    pub fn remove(&mut self, key: &K) -> bool {
        self.filters.remove(key, |filter| {
            for needs in needs(&filter) {
                local_profile(&needs, |want, factor| self.in_use.remove(want, factor));
            }
        })
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.filters.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The keys of the filters that match the document or overran, in order.
    pub fn matches(&self, document: &Document, context: &Context) -> Vec<(K, Verdict)> {
        let (features, spans) = gather(document, &self.in_use);
        let mut verdicts = Vec::new();
        for candidate in self.filters.search(&Dividend::new(&features), &spans) {
            let verdict = match candidate.value.matches(document, context) {
                Ok(true) => Verdict::Match,
                Ok(false) => continue,
                Err(Overrun) => Verdict::Overrun,
            };
            verdicts.extend(candidate.keys().map(|key| (key, verdict)));
        }
        verdicts.sort_unstable_by_key(|&(key, _)| key);
        verdicts
    }
}
