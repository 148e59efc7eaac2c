//! Keyword searches.

use crate::{Filter, Party, api::query::Within};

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

    /// Looks only at the documents of the publishers that are named so. A revoked node's are found only by its id.
    #[must_use]
    pub fn only_from(mut self, publisher: impl Into<Party>) -> Self {
        self.within.from.insert(publisher.into());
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
