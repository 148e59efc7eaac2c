//! Checking candidates exactly, within the work that one request may cost.

use std::sync::Arc;

use bytes::Bytes;
use netx_dissemination::{CitationRules, inline_budget};
use netx_rendezvous::Entitlement;
use netx_schemas::{
    call::Refusal,
    encode,
    membership::Right,
    pull::{Cells, Criteria, Evidence, Excerpt, Order, Position, Provenance, Selected, Verified},
};
use netx_signature::{Divisor, Needles};
use netx_store::{StoreError, segment::stored_limits};
use netx_xpath::{
    Context, Document, Filter, FilterError, Limits, Scalar, Undecided, outline, sort_value, values,
    words::{Query, Term},
};

use super::{snippet::snippet, view::Candidate};

/// One request stops after this many bytes of documents, or of hits, and the asker goes on from there.
const READ_BYTES: usize = 32 << 20;
pub(super) const REPLY_BYTES: usize = 1 << 20;

/// Finding a document and expanding its block cost about as much as reading this much of it.
const CANDIDATE_BYTES: usize = 2 << 10;

/// The text in one hit's columns, which must fit in a message.
const CELLS_BYTES_MAX: usize = 4 << 20;

/// Each costs the whole work limit.
pub(super) const OVERRUNS_MAX: usize = 8;

/// Hits are sparse once the misses are past the first, and the second for each hit.
const MISSES_MAX: usize = 256;
const MISSES_PER_HIT: usize = 4;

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

/// How much an attempt at a request may cost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Budget {
    /// It gives up on a costly document, and also when hits are so sparse that a scan finds them sooner.
    Dense,
    /// It gives up on a costly document.
    Quick,
    Full,
}

/// A request's criteria, compiled.
pub(crate) struct Verifier {
    pub(super) criteria: Criteria,
    limits: Limits,
    filter: Option<Filter>,
    pub(super) divisor: Option<Divisor>,
    needles: Option<Needles>,
    pub(super) keywords: Option<Query>,
    sort: Option<(Filter, bool)>,
    columns: Vec<Filter>,
    /// The asker's, if it may not read everything.
    pub(super) limited: Option<Arc<Entitlement>>,
    /// If only current documents are wanted: how to tell when one ends, and this node's time.
    pub(super) current: Option<(CitationRules, u64)>,
}

impl Verifier {
    pub(crate) fn new(
        criteria: Criteria,
        limited: Option<Arc<Entitlement>>,
        limits: Limits,
    ) -> Result<Self, FilterError> {
        let compile = |source| Filter::compile(source, &limits);
        let filter = criteria.filter.as_ref().map(compile).transpose()?;
        let sort = match &criteria.order {
            Order::Value { of, descending } => Some((compile(of)?, *descending)),
            _ => None,
        };
        Ok(Self {
            keywords: criteria.keywords.as_ref().map(|it| Query::compile(it, &limits)).transpose()?,
            columns: criteria.columns.iter().map(compile).collect::<Result<_, _>>()?,
            divisor: filter.as_ref().map(Divisor::of),
            needles: filter.as_ref().and_then(Needles::of),
            criteria,
            limits,
            filter,
            sort,
            limited,
            current: None,
        })
    }

    pub(crate) fn divisor(&self) -> Divisor {
        self.divisor.clone().unwrap_or_else(Divisor::one)
    }

    /// Whether its verdicts or values depend on when it is asked.
    pub(crate) fn reads_clock(&self) -> bool {
        let mut xpaths = self.filter.iter().chain(self.sort.iter().map(|(of, _)| of)).chain(&self.columns);
        xpaths.any(Filter::reads_clock) || self.keywords.as_ref().is_some_and(Query::reads_clock)
    }

    pub(super) fn context(&self, published_us: u64) -> Context {
        let [published_ms, now_ms] = [published_us, self.criteria.now_us].map(|us| (us / 1000).cast_signed());
        Context { published_ms, now_ms, work_max: self.limits.work_max }
    }

    pub(super) fn may_read(&self, body: &[u8], published_us: u64) -> bool {
        self.limited.as_ref().is_none_or(|it| it.permits(Right::Read, body, published_us))
    }

    /// False only if the document is no hit.
    pub(super) fn may_match(&self, body: &[u8]) -> bool {
        self.needles.as_ref().is_none_or(|needles| needles.may_match(body))
    }

    /// A copy of another node's segment has not been checked against this node's limits.
    pub(super) fn parse(&self, body: &[u8], is_collected: bool) -> Result<Document, Undecided> {
        Document::parse(body, &if is_collected { self.limits } else { stored_limits() })
            .map_err(|_| Undecided::Overrun)
    }

    fn passes_filter(&self, document: &Document, context: &Context) -> Result<bool, Undecided> {
        self.filter.as_ref().map_or(Ok(true), |filter| filter.matches(document, context))
    }

    pub(super) fn is_hit(&self, document: &Document, context: &Context) -> Result<bool, Undecided> {
        Ok(self.passes_filter(document, context)?
            && self.keywords.as_ref().map_or(Ok(true), |query| query.matches(document, context))?)
    }

    /// When a document stops being a hit. Its publisher's reading of that comes first.
    pub(super) fn end_us(
        &self,
        stated_us: Option<u64>,
        document: &Document,
        context: &Context,
    ) -> Result<u64, Undecided> {
        let Some((rules, _)) = &self.current else { return Ok(u64::MAX) };
        Ok(if stated_us.is_some() { stated_us } else { rules.stated_end_us(document, context)? }
            .unwrap_or(u64::MAX))
    }

    /// The key of a hit's position, if the order is by value.
    pub(super) fn key(&self, document: &Document, context: &Context) -> Result<Bytes, Undecided> {
        let Some((of, descending)) = &self.sort else { return Ok(Bytes::new()) };
        Ok(Position::key_of_value(sort_value(of, document, context)?.as_ref(), *descending))
    }

    pub(super) fn cells(&self, document: &Document, context: &Context) -> Result<Cells, Undecided> {
        let mut room = CELLS_BYTES_MAX;
        let cell = |column| {
            let mut values = values(column, document, context)?;
            values.retain(|value| !matches!(value, Scalar::Number(number) if number.is_nan()));
            let bytes =
                values.iter().map(|value| if let Scalar::Text(text) = value { 8 + text.len() } else { 8 });
            room = room.checked_sub(bytes.sum()).ok_or(Undecided::Overrun)?;
            Ok(values)
        };
        self.columns.iter().map(cell).collect()
    }

    /// If a document is a hit, its snippet, which is empty unless there are keywords.
    fn snippet(&self, document: &Document, context: &Context) -> Result<Option<String>, Undecided> {
        if !self.passes_filter(document, context)? {
            return Ok(None);
        }
        let Some(query) = &self.keywords else { return Ok(Some(String::new())) };
        let needs_positions = has_phrase(query.root()) || !query.is_plain();
        if needs_positions && !query.matches(document, context)? {
            return Ok(None);
        }
        // This spares reading most hits' words twice.
        let (snippet, seen) = snippet(document, query, context)?;
        let has = |words: &[usize]| Ok(words.iter().all(|word| seen.contains(word)));
        Ok((needs_positions || query.root().holds(&has)?).then_some(snippet))
    }

    fn excerpt(&self, candidate: &Candidate, context: &Context) -> Result<Option<Excerpt>, Undecided> {
        let Some((provenance, _)) = candidate.provenances.first().filter(|_| self.may_match(&candidate.body))
        else {
            return Ok(None);
        };
        let document = self.parse(&candidate.body, matches!(provenance, Provenance::Collected(_)))?;
        let Some(snippet) = self.snippet(&document, context)? else { return Ok(None) };
        if let Some((_, now_us)) = self.current
            && self.end_us(candidate.stated_end_us, &document, context)? <= now_us
        {
            return Ok(None);
        }
        let paths = self.criteria.wants_paths.then(|| outline(&document));
        Ok(Some(Excerpt { snippet, cells: self.cells(&document, context)?, paths }))
    }

    /// The first `limit` hits among some candidates. None if the budget is too small.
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
        for (tried, candidate) in candidates.enumerate() {
            if budget == Budget::Dense && tried > MISSES_MAX + (MISSES_PER_HIT + 1) * documents {
                return Ok(None);
            }
            let candidate = candidate?;
            // An answer must not even end at a document that its asker may not read.
            if !self.may_read(&candidate.body, candidate.published_us) {
                continue;
            }
            read_bytes += CANDIDATE_BYTES + candidate.body.len();
            let full = self.context(candidate.published_us);
            let context = if budget == Budget::Full { full } else { inline_budget(full, &candidate.body) };
            match self.excerpt(&candidate, &context) {
                Ok(None) => {}
                Ok(Some(excerpt)) => {
                    documents += 1;
                    for (provenance, source) in candidate.provenances {
                        let evidence = self.criteria.wants_evidence.then(|| Evidence {
                            body: candidate.body.clone(),
                            publications: candidate.publications.clone(),
                        });
                        let hit = Verified {
                            position: candidate.position.clone(),
                            published_us: candidate.published_us,
                            excerpt: excerpt.clone(),
                            provenance,
                            source,
                            evidence,
                        };
                        reply_bytes += encode(&hit).len();
                        selected.hits.push(hit);
                    }
                }
                Err(Undecided::Overrun) if context != full => return Ok(None),
                Err(Undecided::Overrun) => overruns += 1,
                Err(Undecided::Failed(_)) => selected.undecided = true,
            }
            if documents >= limit
                || read_bytes >= READ_BYTES
                || reply_bytes >= REPLY_BYTES
                || overruns >= OVERRUNS_MAX
            {
                selected.through = Some(candidate.position);
                break;
            }
        }
        Ok(Some(Selected { undecided: selected.undecided || overruns > 0, ..selected }))
    }
}
