//! Hits from several sources in one order, each document once.

use std::collections::{BTreeMap, BTreeSet};

use netx_schemas::{
    DocumentId, NodeId,
    pull::{Among, Criteria, Provenance, Select, Selected, Verified},
    words::{Scored, TermWeight},
};

use crate::sources::{Scope, Source, Sources};

/// A stored document that matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hit {
    /// The document.
    pub id: DocumentId,
    /// Who published these bytes.
    pub publishers: Vec<NodeId>,
    /// When they were last published, or were added to the collection.
    pub published_us: u64,
    /// The name of the file that it came from.
    pub source: Option<String>,
    /// Its labels.
    pub meta: BTreeMap<String, String>,
    /// The collection that it is in, if it is in one.
    pub collection: Option<String>,
}

/// A hit with its snippet.
type Snipped = (Hit, String);

/// The first hits of a page: best first, and by id among equals. Those of an XPath query all have the score zero.
pub(crate) struct Hits {
    found: BTreeMap<Scored, Snipped>,
    /// One more than the page takes, which shows that there is a next one.
    wanted: usize,
    /// The members that did not answer, or could not decide.
    pub(crate) lacks: BTreeSet<NodeId>,
    /// The revoked nodes whose documents were found, and are not shown.
    pub(crate) left_out: BTreeSet<NodeId>,
    /// See [`Scope::from`].
    from: BTreeSet<NodeId>,
}

impl Hits {
    pub(crate) fn for_page(limit: usize, scope: &Scope) -> Self {
        let wanted = limit.max(1).saturating_add(1);
        Self {
            found: BTreeMap::new(),
            wanted,
            lacks: BTreeSet::new(),
            left_out: BTreeSet::new(),
            from: scope.from.clone(),
        }
    }

    /// How many more it takes.
    pub(crate) fn lacking(&self) -> usize {
        self.wanted - self.found.len()
    }

    /// Whether a candidate is known to be a hit, or could not be on the page anyway.
    pub(crate) fn is_settled(&self, scored: Scored) -> bool {
        self.found.contains_key(&scored) || !self.has_room_after(Some(scored))
    }

    /// Whether a hit after this one could still be on the page.
    fn has_room_after(&self, after: Option<Scored>) -> bool {
        self.lacking() > 0 || after < self.found.keys().next_back().copied()
    }

    fn insert(&mut self, scored: Scored, (hit, snippet): Snipped) {
        if let Some((merged, _)) = self.found.get_mut(&scored) {
            merged.publishers.extend(hit.publishers);
            merged.publishers.sort_unstable();
            merged.publishers.dedup();
            merged.published_us = merged.published_us.max(hit.published_us);
            merged.collection = merged.collection.take().or(hit.collection);
        } else if self.found.insert(scored, (hit, snippet)).is_none() && self.found.len() > self.wanted {
            self.found.pop_last();
        }
    }

    /// Adds a source's hit, without its blocked and revoked publishers.
    pub(crate) fn add(&mut self, sources: &Sources<'_>, among: &Among, verified: Verified) {
        let Verified { scored, published_us, provenance, source, snippet, .. } = verified;
        let (mut publishers, meta, collection) = match (provenance, among) {
            (Provenance::Collected(id), Among::Segments(_)) => {
                let Some(segment) = sources.segment(id) else { return };
                (
                    vec![segment.owner],
                    segment.manifest.meta.clone(),
                    Some(segment.manifest.collection.clone()),
                )
            }
            (Provenance::Collected(_), _) | (_, Among::Segments(_)) => return,
            (Provenance::Published { publishers, meta }, _) => (publishers, meta, None),
        };
        let asker = sources.asker;
        publishers
            .retain(|&it| self.from.is_empty() || asker.rpc.entitlements.principal(it).is_among(&self.from));
        let is_hidden =
            |&mut it: &mut NodeId| asker.shuns(it) && !(asker.is_revoked(it) && self.from.contains(&it));
        let hidden = Vec::from_iter(publishers.extract_if(.., is_hidden));
        if publishers.is_empty() {
            self.left_out.extend(hidden.into_iter().filter(|&publisher| asker.is_revoked(publisher)));
        } else {
            self.insert(
                scored,
                (Hit { id: scored.id, publishers, published_us, source, meta, collection }, snippet),
            );
        }
    }

    /// Asks sources until none of them has a hit that belongs on the page.
    pub(crate) async fn gather(
        &mut self,
        mut sources: Sources<'_>,
        criteria: &Criteria,
        term_weights: &[TermWeight],
    ) {
        // Hits are mostly spread, so a source is at first asked for only twice its share.
        let mut limit = self.wanted.min(16 + self.wanted / sources.pending.len().max(1) * 2);
        loop {
            let mut due = std::mem::take(&mut sources.pending);
            due.retain(|source| self.has_room_after(source.after));
            if due.is_empty() {
                break;
            }
            let select = |sources: &Sources<'_>, source: &Source| Select {
                among: source.among.clone(),
                criteria: Criteria { wants_evidence: sources.needs_evidence(source), ..criteria.clone() },
                term_weights: term_weights.to_vec(),
                after: source.after,
                limit,
            };
            for (source, selected) in sources.ask(due, select).await {
                let Selected { hits, through, undecided } =
                    sources.examine(&source, criteria, selected).await;
                let is_stuck = through.is_some() && through <= source.after;
                self.lacks.extend((undecided || is_stuck).then_some(source.node));
                for hit in hits.into_iter().filter(|hit| Some(hit.scored) > source.after) {
                    self.add(&sources, &source.among, hit);
                }
                sources
                    .pending
                    .extend((through > source.after).then_some(Source { after: through, ..source }));
            }
            limit = self.wanted.min(limit.saturating_mul(4));
        }
        self.lacks.extend(sources.lacks);
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.lacks.extend(other.lacks);
        self.left_out.extend(other.left_out);
        other.found.into_iter().for_each(|(scored, snipped)| self.insert(scored, snipped));
    }

    /// The page, and its last hit if there are more.
    pub(crate) fn page(mut self) -> (BTreeMap<Scored, Snipped>, Option<Scored>) {
        let has_more = self.lacking() == 0 && self.found.pop_last().is_some();
        let last = self.found.keys().next_back().copied().filter(|_| has_more);
        (self.found, last)
    }
}
