//! What a query needs of a stored document.

use std::ops::RangeInclusive;

use netx_xpath::Filter;
use serde::{Deserialize, Serialize};

use super::{IndexEntry, Key, Lcm};
use crate::{
    factors::Malformed,
    feature::Feature,
    filter::{ALTERNATIVES_MAX, Fact, NEEDS_MAX, Need, common, needs, shareable_profile},
    interval::Interval,
};

/// A filter as the index reads it. A document that the filter matches meets one of its alternatives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Alternative>", into = "Vec<Alternative>")]
pub struct Divisor(Vec<Alternative>);

/// Needs that must all be met.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alternative {
    pub(super) structure: Lcm,
    pub(super) values: Vec<Value>,
    pub(super) intervals: Vec<Interval>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Value {
    /// And so in any spelling.
    pub(super) is_under_any_name: bool,
    /// The value's own, and the one that stands for every value of its name.
    pub(super) keys: [Key; 2],
}

impl Alternative {
    fn of(needs: &[Need]) -> Self {
        let mut structure = Vec::new();
        let mut values = Vec::new();
        for need in needs {
            let name = need.label.name;
            if let Fact::Namespace(uri) = need.fact {
                structure.push(Feature::namespace(uri));
            } else if !need.label.is_wildcard() && !need.is_word_or_area() {
                structure.push(Feature::present(name.tag()));
                structure.extend(need.parent.map(|parent| Feature::edge(parent.name, name)));
            }
            if let Fact::Equals(constant) = need.fact {
                let spelled = constant.spelled(name);
                let value = spelled.unwrap_or_else(|| Feature::value(name, constant.hash()));
                let is_under_any_name = need.label.is_wildcard() || spelled.is_none();
                values
                    .push(Value { is_under_any_name, keys: [value, Feature::any(name.tag())].map(Key::of) });
            }
        }
        structure.sort_unstable();
        structure.dedup();
        values.sort_unstable();
        values.dedup();
        values.truncate(NEEDS_MAX);
        let named = Vec::from_iter(needs.iter().copied().filter(|need| !need.label.is_wildcard()));
        Self {
            structure: Lcm::product(structure.iter().take(2 * NEEDS_MAX).map(|feature| feature.factor())),
            values,
            intervals: shareable_profile(&named).intervals.into_vec(),
        }
    }

    /// For each value that it needs, the keys of which a document must have one.
    pub fn values(&self) -> impl Iterator<Item = [RangeInclusive<Key>; 2]> {
        self.values.iter().map(|value| {
            value.keys.map(|key| if value.is_under_any_name { key.under_any_name() } else { key..=key })
        })
    }

    /// Whether it needs a number in some range.
    pub fn has_ranges(&self) -> bool {
        !self.intervals.is_empty()
    }
}

impl Divisor {
    /// Always succeeds: a filter that needs nothing divides everything.
    pub fn of(filter: &Filter) -> Self {
        let needs = needs(filter);
        if needs.len() > ALTERNATIVES_MAX {
            return Self(vec![Alternative::of(&common(&needs))]);
        }
        Self(needs.iter().map(|needs| Alternative::of(needs)).collect())
    }

    /// The one that needs nothing.
    pub fn one() -> Self {
        Self(vec![Alternative::default()])
    }

    /// Its alternatives.
    pub fn alternatives(&self) -> &[Alternative] {
        &self.0
    }

    /// False only if the filter matches no document whose structure divides this LCM.
    pub fn divides(&self, structure: &Lcm) -> bool {
        self.0.iter().any(|alternative| alternative.structure.divides(structure))
    }

    /// False only if the filter does not match the document.
    pub fn admits(&self, document: &IndexEntry) -> bool {
        self.0.iter().any(|alternative| {
            alternative.values().all(|keys| keys.iter().any(|keys| document.has_any(keys)))
                && document.spans.meet(&alternative.intervals)
                && alternative.structure.divides(&document.structure)
        })
    }
}

impl From<Divisor> for Vec<Alternative> {
    fn from(divisor: Divisor) -> Self {
        divisor.0
    }
}

impl TryFrom<Vec<Alternative>> for Divisor {
    type Error = Malformed;

    fn try_from(alternatives: Vec<Alternative>) -> Result<Self, Malformed> {
        let is_large = |it: &Alternative| {
            it.values.len().max(it.intervals.len()) > NEEDS_MAX
                || it.structure.0.degree() > Some(48 * NEEDS_MAX)
        };
        if alternatives.len() > ALTERNATIVES_MAX {
            Err(Malformed::TooMany("alternatives", ALTERNATIVES_MAX))
        } else if alternatives.iter().any(is_large) {
            Err(Malformed::TooMany("needs", NEEDS_MAX))
        } else {
            Ok(Self(alternatives))
        }
    }
}
