//! Checking candidates exactly, within the work that one request may cost.

use std::sync::Arc;

use netx_dissemination::inline_budget;
use netx_rendezvous::Entitlement;
use netx_schemas::{
    call::Refusal,
    collections::{Labels, has_labels},
    encode,
    membership::Right,
    pull::{Criteria, Evidence, Provenance, Selected, Verified},
};
use netx_signature::Divisor;
use netx_store::{StoreError, segment::parse_stored};
use netx_xpath::{
    Context, Document, Filter, FilterError, Limits, Overrun,
    words::{Query, Term},
};

use super::{snippet::snippet, view::Candidate};

/// One request stops after this many bytes of documents, or of hits, and the asker goes on from there.
const READ_BYTES: usize = 32 << 20;
const REPLY_BYTES: usize = 1 << 20;

/// Finding a document and expanding its block cost about as much as reading this much of it.
const CANDIDATE_BYTES: usize = 2 << 10;

/// Each costs the whole work limit.
const OVERRUNS_MAX: usize = 8;

pub(super) fn invalid(error: FilterError) -> Refusal {
    Refusal::Invalid(error.to_string())
}

fn has_phrase(term: &Term) -> bool {
    match term {
        Term::Phrase(words) => words.len() > 1,
        Term::All(terms) | Term::Any(terms) => terms.iter().any(has_phrase),
        Term::Not(term) => has_phrase(term),
    }
}

/// Decides a term with no phrase, which spares reading a hit's words twice.
fn holds(term: &Term, has: &dyn Fn(usize) -> bool) -> bool {
    match term {
        Term::Phrase(words) => words.iter().copied().all(has),
        Term::All(terms) => terms.iter().all(|term| holds(term, has)),
        Term::Any(terms) => terms.iter().any(|term| holds(term, has)),
        Term::Not(term) => !holds(term, has),
    }
}

/// The work that a document may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Budget {
    Quick,
    Full,
}

pub(crate) struct Verifier {
    limits: Limits,
    filter: Option<Filter>,
    pub(super) keywords: Option<Query>,
    labels: Labels,
    wants_evidence: bool,
    /// The asker's, if it may not read everything.
    limited: Option<Arc<Entitlement>>,
}

impl Verifier {
    pub(crate) fn new(
        Criteria { filter, keywords, labels, wants_evidence, .. }: Criteria,
        limited: Option<Arc<Entitlement>>,
        limits: Limits,
    ) -> Result<Self, Refusal> {
        let filter = filter.map(|it| Filter::compile(&it, &limits)).transpose().map_err(invalid)?;
        let keywords = keywords.map(|it| Query::parse(&it, &limits)).transpose().map_err(invalid)?;
        Ok(Self { limits, filter, keywords, labels, wants_evidence, limited })
    }

    pub(super) fn divisor(&self) -> Option<Divisor> {
        self.filter.as_ref().map(Divisor::of)
    }

    /// If a document is a hit, its snippet, which is empty unless there are keywords.
    fn decide(&self, document: &Document, context: &Context) -> Result<Option<String>, Overrun> {
        if !self.filter.as_ref().map_or(Ok(true), |filter| filter.matches(document, context))? {
            return Ok(None);
        }
        let Some(query) = &self.keywords else { return Ok(Some(String::new())) };
        if has_phrase(query.root()) {
            return Ok(query.matches(document, context.work_max)?.then(|| snippet(document, query).0));
        }
        let (snippet, seen) = snippet(document, query);
        Ok(holds(query.root(), &|word| seen.contains(&query.words()[word].0)).then_some(snippet))
    }

    /// A copy of another node's segment has not been checked against this node's limits.
    fn parse(&self, candidate: &Candidate) -> Option<Document> {
        match candidate.provenances.first()? {
            (Provenance::Published { .. }, _) => parse_stored(&candidate.body).ok(),
            (Provenance::Collected(_), _) => Document::parse(&candidate.body, &self.limits).ok(),
        }
    }

    /// The first `limit` hits among some candidates. None if one of them needs more than a quick budget.
    pub(crate) fn select(
        &self,
        candidates: impl Iterator<Item = Result<Candidate, StoreError>>,
        limit: usize,
        budget: Budget,
    ) -> Result<Option<Selected>, StoreError> {
        let mut selected = Selected::default();
        let mut documents = 0;
        let mut read_bytes = 0;
        let mut reply_bytes = 0;
        let mut overruns = 0;
        for candidate in candidates {
            let mut candidate = candidate?;
            // An answer must not even end at a document that its asker may not read.
            if self
                .limited
                .as_ref()
                .is_some_and(|it| !it.permits(Right::Read, &candidate.body, candidate.published_us))
            {
                continue;
            }
            candidate.provenances.retain(|(provenance, _)| match provenance {
                Provenance::Published { meta, .. } => has_labels(meta, &self.labels),
                Provenance::Collected(_) => true,
            });
            let Candidate { scored, published_us, .. } = candidate;
            read_bytes += CANDIDATE_BYTES + candidate.body.len();
            if !candidate.provenances.is_empty() {
                let full = Context {
                    published_ms: (published_us / 1000).cast_signed(),
                    work_max: self.limits.work_max,
                };
                let context =
                    if budget == Budget::Quick { inline_budget(full, &candidate.body) } else { full };
                match self.parse(&candidate).map(|document| self.decide(&document, &context)) {
                    Some(Ok(None)) => {}
                    Some(Ok(Some(snippet))) => {
                        documents += 1;
                        for (provenance, source) in candidate.provenances {
                            let evidence = self.wants_evidence.then(|| Evidence {
                                body: candidate.body.clone(),
                                publications: candidate.publications.clone(),
                            });
                            let snippet = snippet.clone();
                            let hit =
                                Verified { scored, published_us, provenance, source, snippet, evidence };
                            reply_bytes += encode(&hit).len();
                            selected.hits.push(hit);
                        }
                    }
                    Some(Err(_)) if context != full => return Ok(None),
                    Some(Err(_)) | None => overruns += 1,
                }
            }
            if documents >= limit
                || read_bytes >= READ_BYTES
                || reply_bytes >= REPLY_BYTES
                || overruns >= OVERRUNS_MAX
            {
                selected.through = Some(scored);
                break;
            }
        }
        Ok(Some(Selected { undecided: overruns > 0, ..selected }))
    }
}
