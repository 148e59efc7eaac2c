//! Counting hits, in groups by their values.

use std::cmp::Reverse;

use netx_schemas::tally::{Measure, Tally};
use serde::{Deserialize, Serialize};

use crate::{Filter, Lacked, Value};

/// What to group hits by, and what to work out for each group. The default only counts them.
///
/// ```
/// let by_machine = netx::Grouping::default().by("//Computer").max("//@SystemTime");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grouping {
    pub(super) by: Vec<Filter>,
    pub(super) measures: Vec<(Measure, Filter)>,
}

impl Grouping {
    /// Groups by an XPath's value, besides any given before. A document with several values is in a group for each.
    #[must_use]
    pub fn by(mut self, xpath: impl Into<Filter>) -> Self {
        self.by.push(xpath.into());
        self
    }

    /// Adds the sum of an XPath's numbers to [`Group::measures`].
    #[must_use]
    pub fn sum(self, xpath: impl Into<Filter>) -> Self {
        self.measure(Measure::Sum, xpath.into())
    }

    /// Adds its least number, or if it has none its first text.
    #[must_use]
    pub fn min(self, xpath: impl Into<Filter>) -> Self {
        self.measure(Measure::Min, xpath.into())
    }

    /// Adds its greatest number, or if it has none its last text.
    #[must_use]
    pub fn max(self, xpath: impl Into<Filter>) -> Self {
        self.measure(Measure::Max, xpath.into())
    }

    fn measure(mut self, measure: Measure, xpath: Filter) -> Self {
        self.measures.push((measure, xpath));
        self
    }

    /// Commonest first, and by value among equals. There are none if only the count is wanted.
    pub(super) fn groups(&self, tally: Tally) -> Vec<Group> {
        let describe = |(values, group): (Vec<_>, netx_schemas::tally::Group)| Group {
            values: values.into_iter().map(|value: Option<_>| value.map(Value::new)).collect(),
            count: group.documents,
            measures: group.figures.into_iter().map(|figure| figure.value().map(Value::new)).collect(),
        };
        let mut groups =
            Vec::from_iter(tally.groups.into_iter().map(describe).filter(|_| *self != Self::default()));
        groups.sort_by_key(|group| Reverse(group.count));
        if groups.is_empty() && self.by.is_empty() && !self.measures.is_empty() {
            groups.push(Group { values: Vec::new(), count: 0, measures: vec![None; self.measures.len()] });
        }
        groups
    }
}

/// How many documents match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Counts {
    /// The same bytes count once.
    pub count: u64,
    /// Commonest first.
    pub groups: Vec<Group>,
    /// False if documents may be missing.
    pub complete: bool,
    /// Whose those would be: the members that did not answer, or could not decide.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<Lacked>,
    /// On how many documents, in the whole answer, an XPath failed or needed too much work. They are left out.
    #[serde(default, skip_serializing_if = "super::page::is_zero")]
    pub unjudged: u64,
    /// The revoked members whose documents match, and are left out unless they are asked for by the member's id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<Lacked>,
}

/// The documents that have the same values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Group {
    /// One for each XPath that they are grouped by.
    pub values: Vec<Option<Value>>,
    /// How many they are.
    pub count: u64,
    /// Each sum, least value and greatest value that was asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub measures: Vec<Option<Value>>,
}
