//! Keyword searches, and their plans.

use netx_schemas::words;
use netx_search::words::POSTING_BYTES;
use serde::{Deserialize, Serialize};

use crate::{Filter, NodeId, api::query::Within};

/// A keyword query with its options. A string converts into one.
///
/// ```
/// # use netx::Search;
/// let search = Search::new(r#"(flood OR "storm surge") -exercise"#).filter("//severity = 'Severe'");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Search {
    pub(super) query: String,
    pub(super) filter: Option<Filter>,
    pub(crate) within: Within,
    pub(super) explain: bool,
}

impl Search {
    /// Finds documents that have all the words. `OR`, parentheses, `-word` and `"phrases"` refine that.
    pub fn new(query: impl Into<String>) -> Self {
        Self { query: query.into(), filter: None, within: Within::default(), explain: false }
    }

    /// Keeps only the hits that match a filter.
    #[must_use]
    pub fn filter(self, filter: impl Into<Filter>) -> Self {
        Self { filter: Some(filter.into()), ..self }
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

    /// Whether to fill in [`Page::plan`](crate::Page::plan).
    #[must_use]
    #[doc(hidden)]
    pub fn explain(self, explain: bool) -> Self {
        Self { explain, ..self }
    }
}

impl From<&str> for Search {
    fn from(query: &str) -> Self {
        Self::new(query)
    }
}

impl From<String> for Search {
    fn from(query: String) -> Self {
        Self::new(query)
    }
}

/// What a search did with one word. It is for people to read, and may change with the planner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
#[doc(hidden)]
pub struct Step {
    /// The word, folded.
    pub word: String,
    /// Today one of `whole`, `forward`, `bloom_and`, `bloom_or` and `everyone`.
    pub method: String,
    /// The node that holds its list.
    pub holder: NodeId,
    /// How many documents have it by gossip, if it is among the commonest.
    pub estimate: Option<u64>,
    /// How many documents its list has.
    pub documents: u64,
    /// Whether it entered the overlay's index for this search.
    pub entered: bool,
    /// The size of the Bloom filter that was sent, or zero.
    pub filter_bits: u64,
    /// What crossed the network for it.
    pub bytes: u64,
    /// About what its whole list would have taken.
    pub whole_list_bytes: u64,
}

pub(super) fn step((word, step): (String, words::Step)) -> Step {
    let words::Step { holder, estimate, size, entered, filter_bits, bytes, .. } = step;
    let method = match step.method {
        words::Method::Whole => "whole",
        words::Method::Forward => "forward",
        words::Method::BloomAnd => "bloom_and",
        words::Method::BloomOr => "bloom_or",
        words::Method::Everyone => "everyone",
    };
    let (method, whole_list_bytes) = (method.into(), size.saturating_mul(POSTING_BYTES));
    Step { word, method, holder, estimate, documents: size, entered, filter_bits, bytes, whole_list_bytes }
}
