//! Queries, and the options that they share with searches.

use std::collections::BTreeSet;

use netx_xpath::{Expression, FilterSource};

use crate::{Filter, Moment, Party};

/// Which hits come first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Order {
    /// By id in a query, and by score in a search.
    #[default]
    Usual,
    Newest,
    Ascending(Filter),
    Descending(Filter),
}

/// An XPath query with its options. A [`Filter`] or an XPath converts into one, and so does a
/// [`Search`](crate::Search).
///
/// ```
/// # use std::time::Duration;
/// let failed = netx::Query::new("/Event[System/EventID = 4625]").since(Duration::from_secs(3600));
/// let latest = failed.sort_descending("//@SystemTime").select("//Computer");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub(super) filter: Option<Filter>,
    /// An expression with only words.
    pub(super) keywords: Option<Expression>,
    pub(super) collection: Option<String>,
    pub(super) labels: Vec<(String, String)>,
    pub(super) from: BTreeSet<Party>,
    pub(super) since: Option<Moment>,
    pub(super) until: Option<Moment>,
    pub(super) current: bool,
    pub(super) order: Order,
    pub(super) columns: Vec<Filter>,
    pub(crate) explain: bool,
}

impl Query {
    /// Finds the published documents that match, and those in collections.
    pub fn new(filter: impl Into<Filter>) -> Self {
        Self { filter: Some(filter.into()), ..Self::empty() }
    }

    pub(super) fn empty() -> Self {
        Self {
            filter: None,
            keywords: None,
            collection: None,
            labels: Vec::new(),
            from: BTreeSet::new(),
            since: None,
            until: None,
            current: false,
            order: Order::Usual,
            columns: Vec::new(),
            explain: false,
        }
    }

    fn query(&mut self) -> &mut Self {
        self
    }

    /// Has another XPath of this query read as its filter is, with the same prefixes.
    pub(super) fn adapt(&self, expression: &mut Expression) {
        let Some(model) = self.filter.as_ref().and_then(|filter| filter.0.any.first()) else { return };
        expression.strict |= model.strict;
        for (prefix, uri) in &model.namespaces {
            expression.namespaces.entry(prefix.clone()).or_insert_with(|| uri.clone());
        }
    }

    pub(super) fn column(&self, xpath: &Filter) -> FilterSource {
        let mut source = xpath.0.clone();
        source.any.iter_mut().for_each(|expression| self.adapt(expression));
        source
    }
}

/// Gives a type that has a `query()` the options of one.
macro_rules! query_options {
    ($name:ident) => {
        impl $name {
            /// Looks only in the collections of this name.
            #[must_use]
            pub fn collection(mut self, name: impl Into<String>) -> Self {
                self.query().collection = Some(name.into());
                self
            }

            /// Looks only at documents that have this label, besides any given before.
            #[must_use]
            pub fn where_meta(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
                self.query().labels.push((key.into(), value.into()));
                self
            }

            /// Looks only at the documents of the publishers that are named so. A revoked node's are found only by
            /// its id.
            #[must_use]
            pub fn only_from(mut self, publisher: impl Into<Party>) -> Self {
                self.query().from.insert(publisher.into());
                self
            }

            /// Looks only at what was published or added then or later.
            #[must_use]
            pub fn since(mut self, since: impl Into<Moment>) -> Self {
                self.query().since = Some(since.into());
                self
            }

            /// Looks only at what was published or added before then.
            #[must_use]
            pub fn until(mut self, until: impl Into<Moment>) -> Self {
                self.query().until = Some(until.into());
                self
            }

            /// Whether to leave out what a later document has superseded or cancelled, and what is past the end that it
            /// states.
            #[must_use]
            pub fn current(mut self, current: bool) -> Self {
                self.query().current = current;
                self
            }

            /// Adds a column to [`Hit::selected`](crate::Hit::selected).
            #[must_use]
            pub fn select(mut self, xpath: impl Into<Filter>) -> Self {
                self.query().columns.push(xpath.into());
                self
            }

            /// Orders hits by an XPath's first value: as a number if it gives one, and otherwise as text. Those with
            /// none come last.
            #[must_use]
            pub fn sort(mut self, xpath: impl Into<Filter>) -> Self {
                self.query().order = Order::Ascending(xpath.into());
                self
            }

            /// The same with the greatest first.
            #[must_use]
            pub fn sort_descending(mut self, xpath: impl Into<Filter>) -> Self {
                self.query().order = Order::Descending(xpath.into());
                self
            }

            /// Puts the latest publication first.
            #[must_use]
            pub fn newest(mut self) -> Self {
                self.query().order = Order::Newest;
                self
            }
        }
    };
}
pub(super) use query_options;

query_options!(Query);

impl<F: Into<Filter>> From<F> for Query {
    fn from(filter: F) -> Self {
        Self::new(filter)
    }
}
