//! Hits from several sources in one order, each document once.

use std::collections::BTreeMap;

use netx_schemas::{pull::Hit, words::Scored};

/// A hit with its snippet.
type Snipped = (Hit, String);

/// Best first, and by id among equals. Those of an XPath query all have the score zero.
pub(crate) struct Hits {
    found: BTreeMap<Scored, Snipped>,
    /// False if a source did not answer, or could not decide.
    pub(crate) complete: bool,
}

impl Default for Hits {
    fn default() -> Self {
        Self { found: BTreeMap::new(), complete: true }
    }
}

impl Hits {
    pub(crate) fn len(&self) -> usize {
        self.found.len()
    }

    pub(crate) fn contains(&self, scored: Scored) -> bool {
        self.found.contains_key(&scored)
    }

    pub(crate) fn add(&mut self, scored: Scored, hit: Hit, snippet: String) {
        let publishers = hit.publishers.clone();
        let collection = hit.collection.clone();
        let (merged, _) = self.found.entry(scored).or_insert((hit, snippet));
        merged.publishers.extend(publishers);
        merged.publishers.sort_unstable();
        merged.publishers.dedup();
        merged.collection = merged.collection.take().or(collection);
    }

    /// Both must have their first hits, up to at least as many as a page will take.
    pub(crate) fn merge(&mut self, other: Self) {
        self.complete &= other.complete;
        other.found.into_iter().for_each(|(scored, (hit, snippet))| self.add(scored, hit, snippet));
    }

    /// The first `limit`, and the last of those if there are more.
    pub(crate) fn page(self, limit: usize) -> (Vec<(Scored, Snipped)>, Option<Scored>) {
        let has_more = self.len() > limit;
        let page: Vec<_> = self.found.into_iter().take(limit).collect();
        let last = page.last().map(|&(scored, _)| scored).filter(|_| has_more);
        (page, last)
    }
}
