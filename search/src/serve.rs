//! What a node answers about the documents in its library.

use std::sync::Arc;

use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    pull::{Evaluate, Evaluated},
    words::{Check, Checked},
};

use crate::{
    Search,
    verifier::{Effort, Verifier},
};

impl Search {
    /// Verifies the first of some documents, as far as a reader may see them.
    async fn examine(
        &self,
        reader: NodeId,
        ids: Vec<DocumentId>,
        verifier: Arc<Verifier>,
    ) -> Result<Checked, Refusal> {
        let document_store = &self.node.document_store;
        let mut effort = Effort::default();
        let mut count = 0;
        let mut hits = Vec::new();
        for id in ids {
            if effort.is_spent() {
                break;
            }
            count += 1;
            if let Some(((hit, published_us), bytes)) =
                document_store.describe(id, reader)?.zip(document_store.bytes(id, reader)?)
                && let Some(snippet) = verifier.decide(&bytes, published_us, &mut effort).await
            {
                effort.note_reply(&(&hit, &snippet));
                hits.push((hit, snippet));
            }
        }
        Ok(Checked { count, hits, undecided: effort.overruns > 0 })
    }

    pub(crate) async fn answer_evaluate(
        self: Arc<Self>,
        from: NodeId,
        Evaluate { filter, ids }: Evaluate,
    ) -> Result<Evaluated, Refusal> {
        let verifier = Verifier::new(&self.blocking, self.limits, Some(&filter), None)?;
        let Checked { count, hits, undecided } = self.examine(from, ids, verifier).await?;
        Ok(Evaluated { count, hits: hits.into_iter().map(|(hit, _)| hit).collect(), undecided })
    }

    pub(crate) async fn answer_check(
        self: Arc<Self>,
        from: NodeId,
        check: Check,
    ) -> Result<Checked, Refusal> {
        let verifier = Verifier::new(&self.blocking, self.limits, check.filter.as_ref(), Some(&check.query))?;
        self.examine(from, check.ids, verifier).await
    }
}
