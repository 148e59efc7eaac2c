//! What a node answers about the documents that it stores.

use std::sync::Arc;

use netx_dissemination::quick_look;
use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    encode,
    pull::{Evaluate, Evaluated, Hit},
    words::{Check, Checked},
};
use netx_xpath::{Context, Document, Filter, FilterError, Overrun, words::Query};
use serde::Serialize;
use tokio::task::yield_now;

use crate::{Search, snippet::snippet};

/// One request stops after this many bytes of documents, or of hits, and the asker sends the rest again.
const READ_BYTES: usize = 32 << 20;
const REPLY_BYTES: usize = 1 << 20;

/// Each costs the whole work limit.
const OVERRUNS_MAX: usize = 8;

fn invalid(error: FilterError) -> Refusal {
    Refusal::Invalid(error.to_string())
}

impl Search {
    /// Judges the first documents. Returns how many, the hits among them, and whether any stayed undecided.
    async fn examine<T: Serialize + Send + 'static>(
        &self,
        reader: NodeId,
        ids: Vec<DocumentId>,
        judge: impl Fn(Hit, &Document, &Context) -> Result<Option<T>, Overrun> + Send + Sync + 'static,
    ) -> Result<(usize, Vec<T>, bool), Refusal> {
        let (library, judge) = (&self.node.library, Arc::new(judge));
        let (mut count, mut hits, mut read_bytes, mut reply_bytes, mut overruns) = (0, Vec::new(), 0, 0, 0);
        for id in ids {
            if read_bytes >= READ_BYTES || reply_bytes >= REPLY_BYTES || overruns == OVERRUNS_MAX {
                break;
            }
            count += 1;
            let Some(((hit, published_us), bytes)) =
                library.describe(id, reader)?.zip(library.bytes(id, reader)?)
            else {
                continue;
            };
            read_bytes += bytes.len();
            let context =
                Context { published_ms: (published_us / 1000).cast_signed(), work_max: self.limits.work_max };
            let (document, judge) = (Document::parse(&bytes, &self.limits).ok(), judge.clone());
            let mut verdict =
                document.as_ref().and_then(|it| judge(hit.clone(), it, &quick_look(context, &bytes)).ok());
            if let Some(document) = document.filter(|_| verdict.is_none()) {
                let turn = self.rendezvous.overlay.aside.turn().await;
                verdict = turn.run(move || judge(hit, &document, &context).ok()).await.flatten();
            }
            match verdict {
                Some(Some(hit)) => {
                    reply_bytes += encode(&hit).len();
                    hits.push(hit);
                }
                Some(None) => {}
                None => overruns += 1,
            }
            yield_now().await;
        }
        Ok((count, hits, overruns > 0))
    }

    pub(crate) async fn answer_evaluate(
        self: Arc<Self>,
        from: NodeId,
        request: Evaluate,
    ) -> Result<Evaluated, Refusal> {
        let filter = Filter::compile(&request.filter, &self.limits).map_err(invalid)?;
        let examining = self.examine(from, request.ids, move |hit, document, context| {
            Ok(filter.matches(document, context)?.then_some(hit))
        });
        examining.await.map(|(count, hits, undecided)| Evaluated { count, hits, undecided })
    }

    pub(crate) async fn answer_check(
        self: Arc<Self>,
        from: NodeId,
        request: Check,
    ) -> Result<Checked, Refusal> {
        let query = Query::parse(&request.query, &self.limits).map_err(invalid)?;
        let filter =
            request.filter.map(|it| Filter::compile(&it, &self.limits)).transpose().map_err(invalid)?;
        let examining = self.examine(from, request.ids, move |hit, document, context| {
            let matches = filter.as_ref().map_or(Ok(true), |filter| filter.matches(document, context))?
                && query.matches(document, context.work_max)?;
            Ok(matches.then(|| (hit, snippet(document, &query))))
        });
        examining.await.map(|(count, hits, undecided)| Checked { count, hits, undecided })
    }
}
