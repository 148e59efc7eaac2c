//! XPath queries, and the pages of hits that they and searches give.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[cfg(doc)]
use crate::Node;
use crate::{DocumentId, Error, ErrorCode, Filter, Lacked, NodeId, Party, Step, api::period::timestamp};

#[cfg(feature = "http")]
pub(crate) const PAGE_HITS_DEFAULT: usize = 100;
const PAGE_HITS_MAX: usize = 10_000;

/// Which stored documents to look in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Within {
    pub(crate) collection: Option<String>,
    pub(crate) labels: Vec<(String, String)>,
    pub(crate) from: BTreeSet<Party>,
}

/// An XPath query with its options. A [`Filter`] or an XPath converts into one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub(super) filter: Filter,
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

    /// Looks only at the documents of the publishers that are named so. A revoked node's are found only by its id.
    #[must_use]
    pub fn only_from(mut self, publisher: impl Into<Party>) -> Self {
        self.within.from.insert(publisher.into());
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
    /// False if hits may be missing.
    pub complete: bool,
    /// Whose hits those would be: the members that did not answer, or could not decide.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<Lacked>,
    /// The revoked members whose documents match, and are left out unless they are asked for by the member's id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<Lacked>,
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
    /// When they were last published, or were added to the collection.
    #[cfg_attr(feature = "http", schemars(with = "String"))]
    pub published: Timestamp,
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
        netx_search::Hit { id, publishers, published_us, source, meta, collection }: netx_search::Hit,
    ) -> Self {
        Self {
            id,
            publishers,
            published: timestamp(published_us),
            source,
            meta,
            collection,
            score: None,
            snippet: None,
        }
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
