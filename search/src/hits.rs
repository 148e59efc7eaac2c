//! Hits from several sources in one order, each document once.

use std::collections::{BTreeMap, BTreeSet};

use netx_schemas::{
    DocumentId, NodeId,
    pull::{Among, Criteria, Excerpt, Position, Provenance, Select, Selected, Verified},
    words::TermWeight,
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
    /// What is shown of it.
    pub excerpt: Excerpt,
}

impl Hit {
    /// Adds what another source says of the same bytes.
    pub(crate) fn absorb(&mut self, other: Self) {
        self.publishers.extend(other.publishers);
        self.publishers.sort_unstable();
        self.publishers.dedup();
        self.published_us = self.published_us.max(other.published_us);
        self.collection = self.collection.take().or(other.collection);
    }
}

/// The first hits of a page.
pub(crate) struct Hits {
    pub(crate) found: BTreeMap<Position, Hit>,
    /// One more than the page takes, which shows that there is a next one.
    wanted: usize,
    /// The members that did not answer, or could not decide.
    pub(crate) lacks: BTreeSet<NodeId>,
    /// Whether any of them answered, and could not decide.
    pub(crate) is_undecided: bool,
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
            is_undecided: false,
            left_out: BTreeSet::new(),
            from: scope.from.clone(),
        }
    }

    /// How many more it takes.
    pub(crate) fn lacking(&self) -> usize {
        self.wanted - self.found.len()
    }

    /// Whether a candidate is known to be a hit, or could not be on the page anyway.
    pub(crate) fn is_settled(&self, position: &Position) -> bool {
        self.found.contains_key(position) || !self.has_room_after(Some(position))
    }

    /// Whether a hit after this one could still be on the page.
    fn has_room_after(&self, after: Option<&Position>) -> bool {
        self.lacking() > 0 || after < self.found.keys().next_back()
    }

    fn insert(&mut self, position: Position, hit: Hit) {
        if let Some(merged) = self.found.get_mut(&position) {
            merged.absorb(hit);
        } else if self.found.insert(position, hit).is_none() && self.found.len() > self.wanted {
            self.found.pop_last();
        }
    }

    /// Adds a source's hit, without its blocked and revoked publishers.
    pub(crate) fn add(&mut self, sources: &Sources<'_>, among: &Among, verified: Verified) {
        let Verified { position, published_us, provenance, source, excerpt, .. } = verified;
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
            let id = position.scored.id;
            self.insert(position, Hit { id, publishers, published_us, source, meta, collection, excerpt });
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
            due.retain(|source| self.has_room_after(source.after.as_ref()));
            if due.is_empty() {
                break;
            }
            let select = |sources: &Sources<'_>, source: &Source| Select {
                among: source.among.clone(),
                criteria: Criteria { wants_evidence: sources.needs_evidence(source), ..criteria.clone() },
                term_weights: term_weights.to_vec(),
                after: source.after.clone(),
                limit,
            };
            for (source, selected) in sources.ask(due, select).await {
                let Selected { hits, through, undecided } =
                    sources.examine(&source, criteria, selected).await;
                self.is_undecided |= undecided;
                let is_stuck = through.is_some() && through <= source.after;
                self.lacks.extend((undecided || is_stuck).then_some(source.node));
                for hit in hits.into_iter().filter(|hit| Some(&hit.position) > source.after.as_ref()) {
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
        self.is_undecided |= other.is_undecided;
        self.left_out.extend(other.left_out);
        other.found.into_iter().for_each(|(position, hit)| self.insert(position, hit));
    }

    /// The page, and its last hit if there are more.
    pub(crate) fn page(mut self) -> (BTreeMap<Position, Hit>, Option<Position>) {
        let has_more = self.lacking() == 0 && self.found.pop_last().is_some();
        let last = self.found.keys().next_back().filter(|_| has_more).cloned();
        (self.found, last)
    }
}
