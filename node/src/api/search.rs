//! Keyword searches.

use netx_xpath::{Expression, Keywords};

use crate::{
    Filter, Moment, Party, Query,
    api::query::{Order, query_options},
};

/// A keyword query with its options. A string converts into one.
///
/// ```
/// # use netx::Search;
/// let search = Search::new(r#"(flood OR "storm surge") -exercise"#).filter("//severity = 'Severe'");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Search(Query);

impl Search {
    /// Finds documents that have all the words. `OR`, parentheses, `-word`, `word*` and `"phrases"` refine that.
    pub fn new(query: impl Into<String>) -> Self {
        let words = Keywords { query: query.into(), ..Keywords::default() };
        Self(Query {
            keywords: Some(Expression { words: Some(words), ..Expression::default() }),
            ..Query::empty()
        })
    }

    fn query(&mut self) -> &mut Query {
        &mut self.0
    }

    /// Keeps only the hits that match a filter.
    #[must_use]
    pub fn filter(self, filter: impl Into<Filter>) -> Self {
        Self(Query { filter: Some(filter.into()), ..self.0 })
    }

    /// Has the words lie within the nodes that an XPath selects. Of a filter with several, the first counts.
    #[must_use]
    pub fn words_in(mut self, xpath: impl Into<Filter>) -> Self {
        let Expression { xpath, namespaces, strict, .. } =
            xpath.into().0.any.into_iter().next().unwrap_or_default();
        let words = self.0.keywords.take().and_then(|keywords| keywords.words).unwrap_or_default();
        let words = Some(Keywords { within: Some(xpath), ..words });
        self.0.keywords = Some(Expression { xpath: String::new(), namespaces, strict, words });
        self
    }

    /// Lets a word's other forms in a language count too, such as `english` or `de`.
    #[must_use]
    pub fn stem(mut self, language: impl Into<String>) -> Self {
        self.0.keywords.get_or_insert_default().words.get_or_insert_default().stem = Some(language.into());
        self
    }

    /// Whether to fill in [`Page::plan`](crate::Page::plan).
    #[must_use]
    #[doc(hidden)]
    pub fn explain(self, explain: bool) -> Self {
        Self(Query { explain, ..self.0 })
    }
}

query_options!(Search);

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

impl From<Search> for Query {
    fn from(search: Search) -> Self {
        search.0
    }
}
