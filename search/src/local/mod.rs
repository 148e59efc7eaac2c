//! What a node answers about the documents that it stores, published and collected alike.
//!
//! A request is about a `view` of them. Its segments' indexes give the `candidates` in the order of the answer, with
//! `scoring` for keywords, and the `verifier` decides each on its bytes. Where that order is no help, as in
//! counting and sorting, the `scanner` makes a `scan` of each segment, and the answer is merged from the `scanned` hits.

mod candidates;
mod scan;
mod scanned;
mod scanner;
mod scoring;
mod snippet;
mod verifier;
mod view;

use std::sync::Arc;

use bytes::Bytes;
use netx_dissemination::Dissemination;
use netx_rendezvous::{BlockingPool, Entitlement, Entitlements, Overlay};
use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    membership::Right,
    pull::{
        Among, AwaitIndex, Check, CountWords, Criteria, Fetch, Fetched, Order, Position, Proven, Select,
        Selected, WordStatistics,
    },
    tally::{Count, Counted, ListRows, Rows},
};
use netx_store::{Clock, DocumentStore, StoreError};
use netx_xpath::{Limits, words::Query};

use self::{
    candidates::Candidates, scan::Purpose, scanned::Scanned, scanner::Scanner, scoring::Scoring,
    verifier::invalid, view::View,
};
pub(crate) use self::{
    verifier::{Budget, Verifier},
    view::Candidate,
};
use crate::{collections::Collections, keywords::TextIndex};

const INLINE_LOOKUPS_MAX: usize = 256;

fn doubting(selected: Selected, is_undecided: bool) -> Selected {
    Selected { undecided: selected.undecided || is_undecided, ..selected }
}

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
    scanner: Arc<Scanner>,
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
            scanner: Scanner::new(overlay),
        });
        overlay.rpc.serve(&responder, Self::answer_select);
        overlay.rpc.serve(&responder, Self::answer_check);
        overlay.rpc.serve(&responder, Self::answer_count);
        overlay.rpc.serve(&responder, Self::answer_list_rows);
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

    async fn verifier(&self, asker: NodeId, criteria: Criteria) -> Result<Verifier, Refusal> {
        let mut verifier = Verifier::new(criteria, self.admit(asker).await?, self.limits).map_err(invalid)?;
        verifier.current = verifier
            .criteria
            .current
            .then(|| (self.node.settings.citation_rules.clone(), self.clock.now_us()));
        Ok(verifier)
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

    /// What a request is about, and what it asks of that.
    async fn prepare(
        &self,
        asker: NodeId,
        among: &Among,
        criteria: Criteria,
    ) -> Result<(View, Arc<Verifier>), Refusal> {
        let verifier = self.verifier(asker, criteria).await?;
        let mut view = if verifier.keywords.is_some() {
            self.indexed_view(among, asker)
        } else {
            self.view(among, asker)
        }?;
        view.narrow(&verifier.criteria, verifier.divisor.as_ref());
        Ok((view, verifier.into()))
    }

    /// A request that meets a costly document starts again among the slow jobs, so that it holds up no quick one.
    async fn verify(
        &self,
        job: impl Fn(Budget) -> Result<Option<Selected>, StoreError> + Send + Sync + 'static,
    ) -> Result<Selected, Refusal> {
        let job = Arc::new(job);
        let quick = job.clone();
        if let Some(selected) = self.readers.run(move || quick(Budget::Quick)).await? {
            return Ok(selected);
        }
        let selected = self.slow_jobs.run(move || job(Budget::Full)).await?;
        Ok(selected.unwrap_or(Selected { undecided: true, ..Selected::default() }))
    }

    async fn answer_select(self: Arc<Self>, from: NodeId, select: Select) -> Result<Selected, Refusal> {
        let Select { among, criteria, term_weights, after, limit } = select;
        let (mut view, verifier) = self.prepare(from, &among, criteria).await?;
        if view.is_empty() {
            return Ok(Selected::default());
        }
        let order = &verifier.criteria.order;
        // The times of segments would tell of documents that a limited reader may not know of.
        let floor_us = (*order == Order::Newest && verifier.limited.is_none())
            .then(|| {
                view.keep_newest(
                    after.as_ref().and_then(Position::time_us).unwrap_or(u64::MAX),
                    self.scanner.cores,
                )
            })
            .flatten();
        let view = Arc::new(view);
        let scoring = match &verifier.keywords {
            Some(query) if *order == Order::Score => Some(Scoring::new(query, term_weights)?),
            query => query.as_ref().map(Scoring::flat),
        };
        let by_index = {
            let view = view.clone();
            let verifier = verifier.clone();
            let after = after.as_ref().map(|after| after.scored);
            move |budget| {
                let candidates = Candidates::new(&view, verifier.divisor.as_ref(), scoring.as_ref(), after)?;
                Ok(verifier.select(candidates, limit, budget)?.map(|it| doubting(it, view.has_met_damage())))
            }
        };
        if *order == Order::Score {
            return self.verify(by_index).await;
        }
        if *order == Order::Id
            && !self.scanner.knows(&verifier)
            && let Some(selected) = self.readers.run(move || by_index(Budget::Dense)).await?
        {
            return Ok(selected);
        }

        let scans = self.scanner.scans(&view, &verifier, Purpose::Ordering).await?;
        let now_us = self.clock.now_us();
        let by_scans = move |budget| {
            let scanned = Scanned::new(&view, &verifier, &scans, Purpose::Ordering, now_us)?;
            Ok(verifier
                .select(scanned.after(after.as_ref())?, limit, budget)?
                .map(|it| doubting(it, scanned.is_undecided())))
        };
        let mut selected = self.verify(by_scans).await?;
        let floor =
            floor_us.map(|time_us| Position::new(Position::key_of_time(time_us), DocumentId([0xff; 32])));
        selected.through = selected.through.or(floor);
        Ok(selected)
    }

    async fn answer_check(self: Arc<Self>, from: NodeId, check: Check) -> Result<Selected, Refusal> {
        let Check { among, criteria, candidates } = check;
        let verifier = self.verifier(from, criteria).await?;
        let mut view = self.view(&among, from)?;
        view.narrow(&verifier.criteria, None);
        self.verify(move |budget| {
            let candidates =
                candidates.iter().map(|&scored| view.read(scored.into(), view.locate(scored.id)?));
            Ok(verifier.select(candidates, usize::MAX, budget)?.map(|it| doubting(it, view.has_met_damage())))
        })
        .await
    }

    async fn counting<T: Send + 'static>(
        &self,
        asker: NodeId,
        among: &Among,
        criteria: Criteria,
        purpose: Purpose,
        job: impl FnOnce(&Scanned) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (view, verifier) = self.prepare(asker, among, Criteria { order: Order::Id, ..criteria }).await?;
        let scans = self.scanner.scans(&view, &verifier, purpose).await?;
        let now_us = self.clock.now_us();
        let pool = if view.tail.is_empty() { &self.readers } else { &self.scanner.pool };
        Ok(pool.run(move || job(&Scanned::new(&view, &verifier, &scans, purpose, now_us)?)).await?)
    }

    async fn answer_count(self: Arc<Self>, from: NodeId, count: Count) -> Result<Counted, Refusal> {
        let purpose = if count.of_unjudged { Purpose::Doubting } else { Purpose::Counting };
        self.counting(from, &count.among, count.criteria, purpose, move |scanned| {
            scanned.count(&count.measures)
        })
        .await
    }

    async fn answer_list_rows(self: Arc<Self>, from: NodeId, list: ListRows) -> Result<Rows, Refusal> {
        self.counting(from, &list.among, list.criteria, Purpose::Counting, move |scanned| {
            scanned.rows(list.after)
        })
        .await
    }

    async fn answer_count_words(
        self: Arc<Self>,
        from: NodeId,
        count: CountWords,
    ) -> Result<WordStatistics, Refusal> {
        let query = Query::compile(&count.keywords, &self.limits).map_err(invalid)?;
        if self.admit(from).await?.is_some() {
            // The counts would tell of documents that it may not read.
            return Ok(WordStatistics {
                documents: vec![0; query.words().len()],
                ..WordStatistics::default()
            });
        }
        let view = self.indexed_view(&count.among, from)?;
        // A few lookups take less than changing threads would.
        if query.is_plain()
            && view.tail.is_empty()
            && view.parts.len() * query.words().len() <= INLINE_LOOKUPS_MAX
        {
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
