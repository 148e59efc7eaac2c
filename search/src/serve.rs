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
    judge::{Effort, Judge},
};

impl Search {
    /// Judges the first of some documents, as far as a reader may see them.
    async fn examine(
        &self,
        reader: NodeId,
        ids: Vec<DocumentId>,
        judge: Arc<Judge>,
    ) -> Result<Checked, Refusal> {
        let (library, mut effort, mut count, mut hits) =
            (&self.node.library, Effort::default(), 0, Vec::new());
        for id in ids {
            if effort.is_spent() {
                break;
            }
            count += 1;
            if let Some(((hit, published_us), bytes)) =
                library.describe(id, reader)?.zip(library.bytes(id, reader)?)
                && let Some(snippet) = judge.decide(&bytes, published_us, &mut effort).await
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
        let judge = Judge::new(&self.rendezvous.overlay, self.limits, Some(&filter), None)?;
        let Checked { count, hits, undecided } = self.examine(from, ids, judge).await?;
        Ok(Evaluated { count, hits: hits.into_iter().map(|(hit, _)| hit).collect(), undecided })
    }

    pub(crate) async fn answer_check(
        self: Arc<Self>,
        from: NodeId,
        check: Check,
    ) -> Result<Checked, Refusal> {
        let judge =
            Judge::new(&self.rendezvous.overlay, self.limits, check.filter.as_ref(), Some(&check.query))?;
        self.examine(from, check.ids, judge).await
    }
}
