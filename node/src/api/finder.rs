//! Finding and fetching stored documents, wherever they are.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use bytes::Bytes;
use data_encoding::BASE64URL_NOPAD;
use futures::TryFutureExt;
use netx_schemas::{decode, encode};
use netx_search::{GetError, Keywords, Match, Scope, SearchError};
use netx_transport::Transport;

use crate::{
    DocumentId, Error, ErrorCode, Hit, Lacked, Page, Query, Search, Subscription,
    api::{
        collections,
        lifecycle::Lifecycle,
        party::Directory,
        plan::step,
        query::{Within, check_limit},
    },
};

/// Runs queries and searches, and fetches their hits.
pub(crate) struct Finder {
    transport: Arc<Transport>,
    search: Arc<netx_search::Search>,
    directory: Directory,
    lifecycle: Arc<Lifecycle>,
    documents_fetched: AtomicU64,
}

impl Finder {
    pub(crate) fn new(
        transport: Arc<Transport>,
        search: Arc<netx_search::Search>,
        directory: Directory,
        lifecycle: Arc<Lifecycle>,
    ) -> Self {
        Self { transport, search, directory, lifecycle, documents_fetched: AtomicU64::default() }
    }

    async fn scope(&self, Within { collection, labels, from }: Within) -> Result<Scope, Error> {
        Ok(Scope {
            collection,
            labels: collections::labels(&labels)?,
            from: self.directory.resolve(&from).await?,
        })
    }

    pub(crate) async fn query(&self, query: Query, after: Option<&str>, limit: usize) -> Result<Page, Error> {
        check_limit(limit)?;
        let no_cursor = |_| Error::new(ErrorCode::BadRequest, "`after` is not the `next` of an earlier page");
        let after = after.map(str::parse).transpose().map_err(no_cursor)?;
        let Query { filter, within } = query;
        let scope = self.scope(within).await?;
        let page = self.lifecycle.while_running(self.search.query(&filter.0, &scope, after, limit)).await?;
        Ok(Page {
            hits: page.hits.into_iter().map(Hit::new).collect(),
            complete: page.lacks.is_empty(),
            lacks: Lacked::all(page.lacks, &self.transport),
            left_out: Lacked::all(page.left_out, &self.transport),
            next: page.next.map(|id| id.to_string()),
            plan: None,
        })
    }

    pub(crate) async fn search(
        &self,
        search: Search,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page, Error> {
        let Search { query, filter, within, explain } = search;
        check_limit(limit)?;
        let cursor = |text: &str| decode(&BASE64URL_NOPAD.decode(text.as_bytes()).ok()?).ok();
        let after = after.map(|text| cursor(text).ok_or(SearchError::Cursor)).transpose()?;
        let filter = filter.map(|filter| filter.0);
        let scope = self.scope(within).await?;
        let keywords = Keywords { query, filter, scope, after, limit, explain };
        let found = self.lifecycle.while_running(self.search.search(keywords)).await?;
        let hit = |Match { hit, score, snippet }| Hit {
            score: Some(score),
            snippet: Some(snippet),
            ..Hit::new(hit)
        };
        Ok(Page {
            hits: found.hits.into_iter().map(hit).collect(),
            complete: found.lacks.is_empty(),
            lacks: Lacked::all(found.lacks, &self.transport),
            left_out: Lacked::all(found.left_out, &self.transport),
            next: found.next.map(|cursor| BASE64URL_NOPAD.encode(&encode(&cursor))),
            plan: explain.then(|| found.steps.into_iter().map(step).collect()),
        })
    }

    pub(crate) async fn get(&self, id: DocumentId) -> Result<Bytes, Error> {
        if let Ok(Some(bytes)) = self.search.get_stored(id).await {
            return Ok(bytes);
        }
        let name_members = |error: GetError| match error.clone() {
            GetError::Unreachable(_, lacks) => {
                Error::from(error).lacking(Lacked::all(lacks, &self.transport))
            }
            _ => error.into(),
        };
        let bytes = self.lifecycle.while_running(self.search.get(id).map_err(name_members)).await?;
        self.documents_fetched.fetch_add(1, Ordering::Relaxed);
        Ok(bytes)
    }

    pub(crate) async fn backfill_lacks(&self, subscription: Subscription) -> Result<Vec<Lacked>, Error> {
        let options = subscription.options(&self.directory, false)?;
        if options.since.is_none() {
            return Ok(Vec::new());
        }
        let lacks =
            self.lifecycle.while_running(self.search.out_of_reach(&options.filter, &options.from)).await?;
        Ok(Lacked::all(lacks, &self.transport))
    }

    /// How many documents' words the searches that wait are waiting for.
    pub(crate) fn documents_unindexed(&self) -> u64 {
        self.search.unindexed()
    }

    /// How many documents [`Finder::get`] has fetched from other nodes.
    pub(crate) fn documents_fetched(&self) -> u64 {
        self.documents_fetched.load(Ordering::Relaxed)
    }
}
