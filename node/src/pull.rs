//! Finding and fetching stored documents, wherever they are.

use std::{collections::BTreeMap, sync::atomic::Ordering};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{DocumentId, Error, ErrorCode, Filter, Node, NodeId, Step};

pub(crate) const PAGE_HITS_DEFAULT: usize = 100;
const PAGE_HITS_MAX: usize = 10_000;

/// A part of the answer to a query or a search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    pub plan: Option<Vec<Step>>,
}

/// A stored document that matches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// In a search, its BM25.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// In a search, some of its plain text around the query's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snippet: Option<String>,
}

impl Hit {
    pub(crate) fn new(netx_search::Hit { id, publishers, source, meta }: netx_search::Hit) -> Self {
        Self { id, publishers, source, meta, score: None, snippet: None }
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
    /// Finds up to `limit` stored documents that match, at most 10,000. `after` is the last [`Page::next`].
    pub async fn query(
        &self,
        filter: impl Into<Filter>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page, Error> {
        check_limit(limit)?;
        let no_cursor = |_| Error::new(ErrorCode::BadRequest, "`after` is not the `next` of an earlier page");
        let after = after.map(str::parse).transpose().map_err(no_cursor)?;
        let page = self.while_running(self.0.search.query(&filter.into().0, after, limit)).await?;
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
