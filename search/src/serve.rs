//! What a node answers about the documents that it stores.

use std::sync::Arc;

use bytes::Bytes;
use netx_schemas::{
    NodeId,
    call::Refusal,
    encode,
    pull::{Evaluate, Evaluated, Fetch},
};
use netx_xpath::{Context, Document, Filter};
use tokio::task::yield_now;

use crate::Search;

/// One request stops after this many bytes of documents, or of hits, and the asker sends the rest again.
const READ_BYTES: usize = 32 << 20;
const REPLY_BYTES: usize = 1 << 20;

/// Each costs the whole work limit.
const OVERRUNS_MAX: usize = 8;

impl Search {
    pub(crate) async fn answer_evaluate(
        self: Arc<Self>,
        _: NodeId,
        request: Evaluate,
    ) -> Result<Evaluated, Refusal> {
        let filter = Filter::compile(&request.filter, &self.limits);
        let filter = filter.map_err(|error| Refusal::Invalid(error.to_string()))?;
        let (mut outcome, mut read_bytes, mut reply_bytes, mut overruns) = (Evaluated::default(), 0, 0, 0);
        for id in request.ids {
            if read_bytes >= READ_BYTES || reply_bytes >= REPLY_BYTES || overruns == OVERRUNS_MAX {
                break;
            }
            outcome.count += 1;
            let Some(((hit, published_us), bytes)) = self.library.describe(id)?.zip(self.library.bytes(id)?)
            else {
                continue;
            };
            read_bytes += bytes.len();
            let context =
                Context { published_ms: (published_us / 1000).cast_signed(), work_max: self.limits.work_max };
            let document = Document::parse(&bytes, &self.limits).ok();
            match document.and_then(|document| filter.matches(&document, &context).ok()) {
                Some(true) => {
                    reply_bytes += encode(&hit).len();
                    outcome.hits.push(hit);
                }
                Some(false) => {}
                None => overruns += 1,
            }
            yield_now().await;
        }
        Ok(Evaluated { undecided: overruns > 0, ..outcome })
    }

    pub(crate) async fn answer_fetch(
        self: Arc<Self>,
        _: NodeId,
        Fetch(id): Fetch,
    ) -> Result<Option<Bytes>, Refusal> {
        Ok(self.library.bytes(id)?)
    }
}
