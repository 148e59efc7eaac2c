//! What is asked, and what the sources are told of it.

use netx_schemas::{
    membership::Right,
    pull::{Criteria, Moment, Order, Window},
};
use netx_signature::Divisor;
use netx_xpath::{Expression, FilterSource, words::Query};

use crate::{Scope, Search, SearchError, local::Verifier};

const COLUMNS_MAX: usize = 256;

/// A query or a search.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Question {
    /// What hits must match.
    pub filter: Option<FilterSource>,
    /// An expression with only words, which they must meet.
    pub keywords: Option<Expression>,
    /// Which documents to look in.
    pub scope: Scope,
    /// Which hits come first.
    pub order: Order,
    /// The XPaths whose values are wanted.
    pub columns: Vec<FilterSource>,
    /// Whether each hit's paths are.
    pub wants_paths: bool,
}

impl Question {
    /// For the documents that an XPath matches.
    pub fn matching(xpath: &str) -> Self {
        Self { filter: Some(xpath.into()), ..Self::default() }
    }

    /// For those that meet a keyword query.
    pub fn with_words(query: &str) -> Self {
        Self {
            keywords: Some(Expression { words: Some(query.into()), ..Expression::default() }),
            ..Self::default()
        }
    }

    /// The same about other documents.
    #[must_use]
    pub fn within(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }
}

/// A question that has been checked.
pub(crate) struct Prepared {
    pub(crate) criteria: Criteria,
    pub(crate) divisor: Divisor,
    pub(crate) query: Option<Query>,
    /// The time of asking, if later pages must keep to it.
    pub(crate) asked_us: Option<u64>,
}

impl Search {
    /// `asked_us` is from an earlier page.
    pub(crate) fn prepare(
        &self,
        question: &Question,
        asked_us: Option<u64>,
    ) -> Result<Prepared, SearchError> {
        let Question { filter, keywords, scope, order, columns, wants_paths } = question.clone();
        if columns.len() > COLUMNS_MAX {
            return Err(SearchError::Columns(COLUMNS_MAX));
        }
        let query = keywords
            .as_ref()
            .map(|it| Query::compile(it, &self.limits))
            .transpose()
            .map_err(SearchError::Query)?;
        let now_us = asked_us.unwrap_or_else(|| self.clock.now_us());
        let [since_us, until_us] =
            [scope.since, scope.until].map(|moment| moment.map(|it| it.time_us(now_us)));
        let criteria = Criteria {
            // An organisation's own id stays, so that one with no nodes does not read as anybody.
            from: &scope.from | &self.asker.rpc.entitlements.nodes(&scope.from),
            labels: scope.labels,
            current: scope.current,
            window: Window { since_us: since_us.unwrap_or(0), until_us },
            wants_evidence: false,
            filter,
            keywords,
            now_us,
            order,
            columns,
            wants_paths,
        };
        let verifier = Verifier::new(criteria.clone(), None, self.limits).map_err(SearchError::Filter)?;
        self.asker.rpc.own_entitlement().require(Right::Read)?;
        let is_relative =
            [scope.since, scope.until].iter().any(|moment| matches!(moment, Some(Moment::Ago(_))));
        let asked_us = (is_relative || verifier.reads_clock()).then_some(now_us);
        Ok(Prepared { criteria, divisor: verifier.divisor(), query, asked_us })
    }
}
