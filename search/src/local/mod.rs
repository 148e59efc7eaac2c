//! What a node answers about the documents that it stores, published and collected alike.
//!
//! A request is about a `view` of them. Its segments' indexes give the `candidates` in the order of the answer, with
//! `scoring` for keywords, and the `verifier` decides each on its bytes.

mod candidates;
mod scoring;
mod snippet;
mod verifier;
mod view;

use std::sync::Arc;

use bytes::Bytes;
use netx_dissemination::Dissemination;
use netx_rendezvous::{BlockingPool, Entitlement, Entitlements, Overlay};
use netx_schemas::{
    NodeId,
    call::Refusal,
    membership::Right,
    pull::{Among, AwaitIndex, Check, CountWords, Fetch, Fetched, Proven, Select, Selected, WordStatistics},
};
use netx_store::{Clock, DocumentStore, StoreError};
use netx_xpath::{Limits, words::Query};

use self::{candidates::Candidates, scoring::Scoring, verifier::invalid, view::View};
pub(crate) use self::{
    verifier::{Budget, Verifier},
    view::Candidate,
};
use crate::{collections::Collections, keywords::TextIndex};

const INLINE_LOOKUPS_MAX: usize = 256;

pub(crate) struct Responder {
    id: NodeId,
    documents: Arc<DocumentStore>,
    node: Arc<Dissemination>,
    entitlements: Arc<Entitlements>,
    clock: Clock,
    collections: Arc<Collections>,
    index: Arc<TextIndex>,
    limits: Limits,
    readers: BlockingPool,
    slow_jobs: BlockingPool,
}

impl Responder {
    pub(crate) fn start(
        overlay: &Overlay,
        node: &Arc<Dissemination>,
        collections: &Arc<Collections>,
        index: &Arc<TextIndex>,
    ) -> Arc<Self> {
        let responder = Arc::new(Self {
            id: overlay.id,
            documents: node.documents.clone(),
            node: node.clone(),
            entitlements: overlay.rpc.entitlements.clone(),
            clock: overlay.clock.clone(),
            collections: collections.clone(),
            index: index.clone(),
            limits: node.settings.limits,
            readers: overlay.readers.clone(),
            slow_jobs: overlay.blocking.clone(),
        });
        overlay.rpc.serve(&responder, Self::answer_select);
        overlay.rpc.serve(&responder, Self::answer_check);
        overlay.rpc.serve(&responder, Self::answer_count_words);
        overlay.rpc.serve(&responder, Self::answer_await_index);
        overlay.rpc.serve(&responder, Self::answer_fetch);
        responder
    }

    /// Refuses an asker that may read nothing, and returns the entitlement of one that may read only some documents.
    async fn admit(&self, asker: NodeId) -> Result<Option<Arc<Entitlement>>, Refusal> {
        self.node.until_informed().await;
        let entitlement = self.entitlements.of(asker);
        entitlement.require(Right::Read).map_err(|_| Refusal::NotPermitted)?;
        Ok(Some(entitlement).filter(|it| !it.reads_all()))
    }

    fn view(&self, among: &Among, reader: NodeId) -> Result<View, Refusal> {
        let mut view = View::new(self.documents.clone(), self.id, self.entitlements.principal(reader));
        match among {
            Among::Segments(ids) => view.add_collected(self.collections.finished(ids)?),
            _ => view.add_published(among),
        }
        Ok(view)
    }

    /// The same for a request that needs the words of all its documents.
    fn indexed_view(&self, among: &Among, reader: NodeId) -> Result<View, Refusal> {
        let view = self.view(among, reader)?;
        if view.has_published() {
            self.index.require(view.segments())?;
        }
        Ok(view)
    }

    /// A request that meets a costly document starts again among the slow jobs, so that it holds up no quick one.
    async fn verify(
        &self,
        view: View,
        job: impl Fn(&View, Budget) -> Result<Option<Selected>, StoreError> + Send + Sync + 'static,
    ) -> Result<Selected, Refusal> {
        let job = Arc::new(move |budget| {
            let selected = job(&view, budget)?;
            Ok(selected.map(|it| Selected { undecided: it.undecided || view.has_met_damage(), ..it }))
        });
        let quick = job.clone();
        if let Some(selected) = self.readers.run(move || quick(Budget::Quick)).await? {
            return Ok(selected);
        }
        let selected = self.slow_jobs.run(move || job(Budget::Full)).await?;
        Ok(selected.unwrap_or(Selected { undecided: true, ..Selected::default() }))
    }

    async fn answer_select(self: Arc<Self>, from: NodeId, select: Select) -> Result<Selected, Refusal> {
        let Select { among, criteria, term_weights, after, limit } = select;
        let publishers = criteria.from.clone();
        let verifier = Verifier::new(criteria, self.admit(from).await?, self.limits)?;
        let scoring =
            verifier.keywords.as_ref().map(|query| Scoring::new(query, term_weights)).transpose()?;
        let mut view =
            if scoring.is_some() { self.indexed_view(&among, from) } else { self.view(&among, from) }?;
        if view.is_empty() {
            return Ok(Selected::default());
        }
        view.from = publishers;
        let divisor = verifier.divisor();
        self.verify(view, move |view, budget| {
            let candidates = Candidates::new(view, divisor.as_ref(), scoring.as_ref(), after)?;
            verifier.select(candidates, limit, budget)
        })
        .await
    }

    async fn answer_check(self: Arc<Self>, from: NodeId, check: Check) -> Result<Selected, Refusal> {
        let limited = self.admit(from).await?;
        let mut view = self.view(&Among::Public, from)?;
        view.from = check.criteria.from.clone();
        let verifier = Verifier::new(check.criteria, limited, self.limits)?;
        self.verify(view, move |view, budget| {
            let candidates =
                check.candidates.iter().map(|&scored| view.read(scored, view.locate(scored.id)?));
            verifier.select(candidates, usize::MAX, budget)
        })
        .await
    }

    async fn answer_count_words(
        self: Arc<Self>,
        from: NodeId,
        count: CountWords,
    ) -> Result<WordStatistics, Refusal> {
        let query = Query::parse(&count.keywords, &self.limits).map_err(invalid)?;
        if self.admit(from).await?.is_some() {
            // The counts would tell of documents that it may not read.
            return Ok(WordStatistics {
                documents: vec![0; query.words().len()],
                ..WordStatistics::default()
            });
        }
        let view = self.indexed_view(&count.among, from)?;
        // A few lookups take less than changing threads would.
        if view.tail.is_empty() && view.parts.len() * query.words().len() <= INLINE_LOOKUPS_MAX {
            return Ok(scoring::statistics(&view, &query)?);
        }
        Ok(self.readers.run(move || scoring::statistics(&view, &query)).await?)
    }

    async fn answer_await_index(self: Arc<Self>, _: NodeId, _: AwaitIndex) -> Result<Option<u64>, Refusal> {
        Ok(self.index.progress().await)
    }

    async fn answer_fetch(
        self: Arc<Self>,
        from: NodeId,
        Fetch { among, id }: Fetch,
    ) -> Result<Option<Proven>, Refusal> {
        let limited = self.admit(from).await?;
        let collected = matches!(among, Among::Segments(_)).then(|| self.view(&among, from)).transpose()?;
        let reader = self.entitlements.principal(from);
        let responder = self.clone();
        let read = move || {
            let Self { documents, entitlements, clock, .. } = &*responder;
            let bytes = collected.map_or_else(|| documents.bytes(id, reader), |view| view.bytes(id))?;
            let is_permitted =
                |bytes: &Bytes| limited.is_none_or(|it| it.permits(Right::Read, bytes, clock.now_us()));
            let Some(bytes) = bytes.filter(is_permitted) else { return Ok(None) };
            let is_believed = entitlements.of(responder.id).publishes_all();
            let entries = if is_believed { Vec::new() } else { documents.entries(id, reader)? };
            Ok(Some((
                bytes,
                entries.into_iter().filter_map(|(entry, _)| Some(*entry.metadata.evidence?)).collect(),
            )))
        };
        Ok(self.readers.run(read).await?.map(|(bytes, evidence)| {
            let outline = self.node.transfers.offer_to(id, &bytes, from);
            (outline.map_or(Fetched::Whole(bytes), Fetched::Chunked), evidence)
        }))
    }
}
