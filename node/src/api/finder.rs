//! Finding and fetching stored documents, wherever they are.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;
use data_encoding::BASE64URL_NOPAD;
use futures::TryFutureExt;
use netx_schemas::{decode, encode, pull};
use netx_search::{Bookmark, GetError, Match, Question, Scope, SearchError};
use netx_transport::Transport;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Counts, DocumentId, Error, Exploration, Grouping, Hit, Lacked, NodeId, Page, Query, Subscription,
    api::{
        collections,
        exploration::{Explorer, SAMPLE_DOCUMENTS},
        lifecycle::Lifecycle,
        page::check_limit,
        party::Directory,
        plan::step,
        query::Order,
    },
};

const EXPLORED_AT_ONCE: usize = 500;

fn write_cursor(cursor: &impl Serialize) -> String {
    BASE64URL_NOPAD.encode(&encode(cursor))
}

fn read_cursor<T: DeserializeOwned>(text: &str) -> Result<T, SearchError> {
    BASE64URL_NOPAD
        .decode(text.as_bytes())
        .ok()
        .and_then(|bytes| decode(&bytes).ok())
        .ok_or(SearchError::Cursor)
}

fn after_id(id: DocumentId) -> Bookmark {
    Bookmark { last: pull::Position::new(Bytes::new(), id), asked_us: None, newest_us: None }
}

/// The last hit's id, if that says it all.
fn write_bookmark(bookmark: &Bookmark) -> String {
    let id = bookmark.last.scored.id;
    if *bookmark == after_id(id) { id.to_string() } else { write_cursor(bookmark) }
}

fn read_bookmark(text: &str) -> Result<Bookmark, SearchError> {
    text.parse().map(after_id).or_else(|_| read_cursor(text))
}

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

    async fn question(&self, query: &Query) -> Result<Question, Error> {
        let by_value = |xpath, descending| pull::Order::Value { of: query.column(xpath), descending };
        let mut keywords = query.keywords.clone();
        keywords.iter_mut().for_each(|keywords| query.adapt(keywords));
        Ok(Question {
            filter: query.filter.clone().map(|filter| filter.0),
            scope: Scope {
                collection: query.collection.clone(),
                labels: collections::labels(&query.labels)?,
                from: self.directory.resolve(&query.from).await?,
                since: query.since.map(|since| since.0),
                until: query.until.map(|until| until.0),
                current: query.current,
            },
            order: match &query.order {
                Order::Usual if keywords.is_some() => pull::Order::Score,
                Order::Usual => pull::Order::Id,
                Order::Newest => pull::Order::Newest,
                Order::Ascending(xpath) => by_value(xpath, false),
                Order::Descending(xpath) => by_value(xpath, true),
            },
            columns: query.columns.iter().map(|xpath| query.column(xpath)).collect(),
            wants_paths: false,
            keywords,
        })
    }

    fn named(&self, members: BTreeSet<NodeId>) -> Vec<Lacked> {
        Lacked::all(members, &self.transport)
    }

    async fn unjudged(&self, question: &Question, is_undecided: bool) -> Result<u64, Error> {
        if is_undecided {
            self.lifecycle.while_running(Box::pin(self.search.unjudged(question))).await
        } else {
            Ok(0)
        }
    }

    pub(crate) async fn page(&self, query: Query, after: Option<&str>, limit: usize) -> Result<Page, Error> {
        check_limit(limit)?;
        let question = self.question(&query).await?;
        if question.order == pull::Order::Score {
            return self.ranked(&question, after, limit, query.explain).await;
        }
        let after = after.map(read_bookmark).transpose()?;
        let page = self.lifecycle.while_running(self.search.query(&question, after, limit)).await?;
        Ok(Page {
            hits: page.hits.into_iter().map(Hit::new).collect(),
            unjudged: self.unjudged(&question, page.is_undecided).await?,
            complete: page.lacks.is_empty(),
            lacks: self.named(page.lacks),
            left_out: self.named(page.left_out),
            next: page.next.as_ref().map(write_bookmark),
            plan: None,
        })
    }

    async fn ranked(
        &self,
        question: &Question,
        after: Option<&str>,
        limit: usize,
        explain: bool,
    ) -> Result<Page, Error> {
        let after = after.map(read_cursor).transpose()?;
        let found = self.lifecycle.while_running(self.search.search(question, after, limit, explain)).await?;
        let hit = |Match { hit, score }| Hit { score: Some(score), ..Hit::new(hit) };
        Ok(Page {
            hits: found.hits.into_iter().map(hit).collect(),
            unjudged: self.unjudged(question, found.is_undecided).await?,
            complete: found.lacks.is_empty(),
            lacks: self.named(found.lacks),
            left_out: self.named(found.left_out),
            next: found.next.as_ref().map(write_cursor),
            plan: explain.then(|| found.steps.into_iter().map(step).collect()),
        })
    }

    pub(crate) async fn count(&self, query: Query, grouping: &Grouping) -> Result<Counts, Error> {
        let (measures, measured): (Vec<_>, Vec<_>) = grouping.measures.iter().cloned().unzip();
        let question =
            self.question(&Query { columns: [&grouping.by[..], &measured].concat(), ..query }).await?;
        let counts = self.lifecycle.while_running(self.search.count(&question, &measures)).await?;
        Ok(Counts {
            count: counts.tally.documents,
            groups: grouping.groups(counts.tally),
            unjudged: self.unjudged(&question, counts.is_undecided).await?,
            complete: counts.lacks.is_empty(),
            lacks: self.named(counts.lacks),
            left_out: self.named(counts.left_out),
        })
    }

    pub(crate) async fn explore(&self, query: Query) -> Result<Exploration, Error> {
        let question = self.question(&Query { columns: Vec::new(), ..query }).await?;
        let question = Question { order: pull::Order::Id, wants_paths: true, ..question };
        let mut explorer = Explorer::default();
        let mut lacks = BTreeSet::new();
        let mut after = None;
        loop {
            let page =
                self.lifecycle.while_running(self.search.query(&question, after, EXPLORED_AT_ONCE)).await?;
            page.hits.into_iter().for_each(|hit| explorer.add(hit.excerpt.paths.unwrap_or_default()));
            lacks.extend(page.lacks);
            after = page.next;
            if after.is_none() || explorer.documents >= SAMPLE_DOCUMENTS {
                return Ok(explorer.finish(after.is_some(), self.named(lacks)));
            }
        }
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
