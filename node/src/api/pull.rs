//! Finding and fetching stored documents, wherever they are.

use std::{collections::BTreeMap, sync::atomic::Ordering};

use bytes::Bytes;
use netx_search::Scope;
use serde::{Deserialize, Serialize};

use crate::{DocumentId, Error, ErrorCode, Filter, Node, NodeId, Step, api::collections};

#[cfg(feature = "http")]
pub(crate) const PAGE_HITS_DEFAULT: usize = 100;
const PAGE_HITS_MAX: usize = 10_000;

/// Which stored documents to look in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Within {
    pub(crate) collection: Option<String>,
    pub(crate) labels: Vec<(String, String)>,
}

/// An XPath query with its options. A [`Filter`] or an XPath converts into one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    filter: Filter,
    pub(crate) within: Within,
}

impl Query {
    /// Finds the published documents that match, and those in collections.
    pub fn new(filter: impl Into<Filter>) -> Self {
        Self { filter: filter.into(), within: Within::default() }
    }

    /// Looks only in the collections of this name.
    #[must_use]
    pub fn collection(mut self, name: impl Into<String>) -> Self {
        self.within.collection = Some(name.into());
        self
    }

    /// Looks only at documents that have this label, besides any given before.
    #[must_use]
    pub fn where_meta(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.within.labels.push((key.into(), value.into()));
        self
    }
}

impl<F: Into<Filter>> From<F> for Query {
    fn from(filter: F) -> Self {
        Self::new(filter)
    }
}

/// A part of the answer to a query or a search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Page {
    /// The documents that match: in order of id for a query, and best first for a search.
    pub hits: Vec<Hit>,
    /// False if a part of the overlay did not answer, so that hits may be missing.
    pub complete: bool,
    /// Where the next page starts, if there is more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// How a search found the page, if it was asked to explain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub plan: Option<Vec<Step>>,
}

/// A stored document that matches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Hit {
    /// What to give [`Node::get`].
    pub id: DocumentId,
    /// The nodes that published these bytes.
    pub publishers: Vec<NodeId>,
    /// The name of the file that it was published from.
    pub source: Option<String>,
    /// What its publisher said about it.
    pub meta: BTreeMap<String, String>,
    /// The collection that it is in, if it is in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collection: Option<String>,
    /// In a search, its BM25.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// In a search, some of its plain text around the query's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
}

impl Hit {
    pub(crate) fn new(
        netx_search::Hit { id, publishers, source, meta, collection }: netx_search::Hit,
    ) -> Self {
        Self { id, publishers, source, meta, collection, score: None, snippet: None }
    }
}

pub(crate) fn check_limit(limit: usize) -> Result<(), Error> {
    if (1..=PAGE_HITS_MAX).contains(&limit) {
        return Ok(());
    }
    Err(Error::new(
        ErrorCode::BadRequest,
        format!("the limit is {limit}, and must be from 1 to {PAGE_HITS_MAX}"),
    ))
}

impl Node {
    /// A mistyped name is an error, and not an empty answer.
    pub(crate) async fn scope(&self, Within { collection, labels }: Within) -> Result<Scope, Error> {
        if let Some(name) = &collection {
            self.while_running(self.0.search.collections.named(name)).await?;
        }
        Ok(Scope { collection, labels: collections::labels(&labels)? })
    }

    /// Finds up to `limit` stored documents that match, at most 10,000. `after` is the last [`Page::next`].
    pub async fn query(
        &self,
        query: impl Into<Query>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page, Error> {
        check_limit(limit)?;
        let no_cursor = |_| Error::new(ErrorCode::BadRequest, "`after` is not the `next` of an earlier page");
        let after = after.map(str::parse).transpose().map_err(no_cursor)?;
        let Query { filter, within } = query.into();
        let scope = self.scope(within).await?;
        let page = self.while_running(self.0.search.query(&filter.0, &scope, after, limit)).await?;
        Ok(Page {
            hits: page.hits.into_iter().map(Hit::new).collect(),
            complete: page.complete,
            next: page.next.map(|id| id.to_string()),
            plan: None,
        })
    }

    /// A document's exact bytes, from this node or from one that stores it.
    pub async fn get(&self, id: DocumentId) -> Result<Bytes, Error> {
        if let Some(bytes) = self.0.dissemination.library.bytes(id, self.id())? {
            return Ok(bytes);
        }
        let bytes = self.while_running(self.0.search.get(id)).await?;
        self.0.documents_fetched.fetch_add(1, Ordering::Relaxed);
        Ok(bytes)
    }
}
