//! Finding stored documents by keyword, wherever they are.

use data_encoding::BASE64URL_NOPAD;
use netx_schemas::{decode, encode, words};
use netx_search::{Keywords, Match, SearchError, words::POSTING_BYTES};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Filter, Hit, Node, NodeId, Page,
    api::pull::{Within, check_limit},
};

/// A keyword query with its options. A string converts into one.
///
/// ```
/// # use netx::Search;
/// let search = Search::new(r#"(flood OR "storm surge") -exercise"#).filter("//severity = 'Severe'");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Search {
    query: String,
    filter: Option<Filter>,
    pub(crate) within: Within,
    explain: bool,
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

    /// Whether to fill in [`Page::plan`].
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

fn step((word, step): (String, words::Step)) -> Step {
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

impl Node {
    /// Finds the best `limit` stored documents by keyword, at most 10,000. `after` is the last [`Page::next`].
    pub async fn search(
        &self,
        search: impl Into<Search>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page, Error> {
        let Search { query, filter, within, explain } = search.into();
        check_limit(limit)?;
        let cursor = |text: &str| decode(&BASE64URL_NOPAD.decode(text.as_bytes()).ok()?).ok();
        let after = after.map(|text| cursor(text).ok_or(SearchError::Cursor)).transpose()?;
        let (filter, scope) = (filter.map(|filter| filter.0), self.scope(within).await?);
        let keywords = Keywords { query, filter, scope, after, limit, explain };
        let found = self.while_running(self.0.search.search(keywords)).await?;
        let hit = |Match { hit, score, snippet }| Hit {
            score: Some(score),
            snippet: Some(snippet),
            ..Hit::new(hit)
        };
        Ok(Page {
            hits: found.hits.into_iter().map(hit).collect(),
            complete: found.complete,
            next: found.next.map(|cursor| BASE64URL_NOPAD.encode(&encode(&cursor))),
            plan: explain.then(|| found.steps.into_iter().map(step).collect()),
        })
    }
}
