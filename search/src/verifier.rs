//! Checking candidates exactly, on the node that stores them, within the work that one request may cost.

use std::sync::Arc;

use netx_dissemination::inline_budget;
use netx_rendezvous::BlockingPool;
use netx_schemas::{call::Refusal, encode};
use netx_xpath::{Context, Document, Filter, FilterError, FilterSource, Limits, Overrun, words::Query};
use serde::Serialize;
use tokio::task::yield_now;

use crate::snippet::snippet;

/// One request stops after this many bytes of documents, or of hits, and the asker goes on from there.
const READ_BYTES: usize = 32 << 20;
const REPLY_BYTES: usize = 1 << 20;

/// Each costs the whole work limit.
const OVERRUNS_MAX: usize = 8;

pub(crate) fn invalid(error: FilterError) -> Refusal {
    Refusal::Invalid(error.to_string())
}

/// What a request has cost so far.
#[derive(Default)]
pub(crate) struct Effort {
    read_bytes: usize,
    reply_bytes: usize,
    /// The documents that stayed undecided.
    pub(crate) overruns: usize,
}

impl Effort {
    pub(crate) fn is_spent(&self) -> bool {
        self.read_bytes >= READ_BYTES || self.reply_bytes >= REPLY_BYTES || self.overruns >= OVERRUNS_MAX
    }

    pub(crate) fn note_reply(&mut self, hit: &impl Serialize) {
        self.reply_bytes += encode(hit).len();
    }
}

pub(crate) struct Verifier {
    blocking: BlockingPool,
    limits: Limits,
    pub(crate) filter: Option<Filter>,
    pub(crate) query: Option<Query>,
}

impl Verifier {
    pub(crate) fn new(
        blocking: &BlockingPool,
        limits: Limits,
        filter: Option<&FilterSource>,
        query: Option<&str>,
    ) -> Result<Arc<Self>, Refusal> {
        let filter = filter.map(|it| Filter::compile(it, &limits)).transpose().map_err(invalid)?;
        let query = query.map(|it| Query::parse(it, &limits)).transpose().map_err(invalid)?;
        Ok(Arc::new(Self { blocking: blocking.clone(), limits, filter, query }))
    }

    fn verifier(&self, document: &Document, context: &Context) -> Result<Option<String>, Overrun> {
        if !self.filter.as_ref().map_or(Ok(true), |filter| filter.matches(document, context))? {
            return Ok(None);
        }
        let Some(query) = &self.query else { return Ok(Some(String::new())) };
        Ok(query.matches(document, context.work_max)?.then(|| snippet(document, query)))
    }

    /// If a document is a hit, its snippet, which is empty unless there are keywords.
    pub(crate) async fn decide(
        self: &Arc<Self>,
        bytes: &[u8],
        published_us: u64,
        effort: &mut Effort,
    ) -> Option<String> {
        let context =
            Context { published_ms: (published_us / 1000).cast_signed(), work_max: self.limits.work_max };
        let document = Document::parse(bytes, &self.limits).ok();
        let mut verdict =
            document.as_ref().and_then(|it| self.verifier(it, &inline_budget(context, bytes)).ok());
        if let Some(document) = document.filter(|_| verdict.is_none()) {
            let verifier = self.clone();
            let turn = self.blocking.permit().await;
            verdict = turn.run(move || verifier.verifier(&document, &context).ok()).await.flatten();
        }
        effort.read_bytes += bytes.len();
        effort.overruns += usize::from(verdict.is_none());
        yield_now().await;
        verdict.flatten()
    }
}
