//! The signature of a filter.

mod alternatives;
mod conditions;
mod need;
mod paths;

use std::collections::{BTreeMap, BTreeSet};

use alternatives::{NEEDS_MAX, Needs, common};
pub(crate) use need::{Constant, Fact, Label, Need, profile};
use netx_xpath::Filter;
use paths::At;
use serde::{Deserialize, Serialize};

use crate::{
    factors::{Factors, Malformed},
    feature::{Feature, Name},
    index::Profile,
};

/// A signature with more alternatives than this falls back to their GCD.
const ALTERNATIVES_MAX: usize = 1024;

/// Lists of needs. A document that the filter matches meets all the needs of at least one.
pub(crate) fn needs(filter: &Filter) -> Vec<Vec<Need<'_>>> {
    let mut alternatives = Vec::new();
    for branch in filter.branches() {
        alternatives.extend(Needs::of(branch.expr, At::DOCUMENT).into_alternatives());
    }
    if alternatives.iter().any(Vec::is_empty) { vec![Vec::new()] } else { alternatives }
}

/// What a filter needs of a document, as one product of features for each of its alternatives.
///
/// If the filter matches a document, one of them divides the document's signature.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Vec<Alternative>", into = "Vec<Alternative>")]
pub struct FilterSignature(Vec<Alternative>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Alternative {
    factors: Factors<NEEDS_MAX>,
    /// The most selective factor, by its name and its position.
    anchor: Option<(Name, u8)>,
}

impl Alternative {
    fn of(needs: &[Need]) -> Self {
        let shareable: Vec<_> =
            needs.iter().filter_map(|need| Some((need.label.name, need.shareable()?))).collect();
        let implied = |factor: Feature| {
            factor == Feature::present(factor.tag())
                && shareable.iter().any(|&(_, other)| other.tag() == factor.tag() && other != factor)
        };
        let kept = shareable.iter().filter(|&&(_, factor)| !implied(factor));
        let factors = Factors::multiple_of(kept.clone().map(|&(_, factor)| factor).collect());
        // Of equals this takes the last, which is usually deepest in the path and the most particular.
        let best = kept.max_by_key(|(_, factor)| factor.is_selective());
        let anchor = best.and_then(|(name, factor)| Some((*name, factors.binary_search(factor).ok()? as u8)));
        Self { factors, anchor }
    }

    fn anchor(&self) -> Option<Feature> {
        self.factors.get(usize::from(self.anchor?.1)).copied()
    }
}

impl FilterSignature {
    /// Always succeeds: a filter that needs nothing has the signature 1, which divides everything.
    pub fn of(filter: &Filter) -> Self {
        let needs = needs(filter);
        let mut seen = foldhash::HashSet::default();
        let mut alternatives: Vec<_> = needs.iter().map(|needs| Alternative::of(needs)).collect();
        alternatives.retain(|alternative| seen.insert(alternative.factors.clone()));
        if alternatives.len() > ALTERNATIVES_MAX || alternatives.iter().any(|one| one.factors.is_empty()) {
            alternatives = vec![Alternative::of(&common(&needs))];
        }
        Self(alternatives)
    }

    /// Its alternatives, grouped by their anchor's name, in order of that.
    ///
    /// A document that an alternative matches has the name among its [`names`](crate::names).
    pub fn by_anchor_name(&self) -> Vec<(Option<Name>, Self)> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for alternative in &self.0 {
            groups.entry(alternative.anchor.map(|(name, _)| name)).or_default().push(alternative.clone());
        }
        groups.into_iter().map(|(name, alternatives)| (name, Self(alternatives))).collect()
    }

    /// The hashes of its anchors, in order, by whose leading bits a shard can split. Without an anchor, none.
    pub fn places(&self) -> Vec<u64> {
        let places: BTreeSet<_> = self.0.iter().filter_map(Alternative::anchor).map(Feature::place).collect();
        places.into_iter().collect()
    }

    pub(crate) fn divisors(&self) -> impl Iterator<Item = &[Feature]> {
        self.0.iter().map(|alternative| &*alternative.factors)
    }

    pub(crate) fn profiles(&self) -> Vec<Profile> {
        let profile = |alternative: &Alternative| {
            let mut factors = Box::<[Feature]>::from(&*alternative.factors);
            if let Some((_, anchor)) = alternative.anchor {
                factors.swap(0, anchor.into());
            }
            Profile { factors, intervals: Box::default() }
        };
        self.0.iter().map(profile).collect()
    }
}

impl From<FilterSignature> for Vec<Alternative> {
    fn from(signature: FilterSignature) -> Self {
        signature.0
    }
}

impl TryFrom<Vec<Alternative>> for FilterSignature {
    type Error = Malformed;

    fn try_from(alternatives: Vec<Alternative>) -> Result<Self, Malformed> {
        if !(1..=ALTERNATIVES_MAX).contains(&alternatives.len()) {
            return Err(Malformed::Alternatives(alternatives.len(), ALTERNATIVES_MAX));
        }
        let sound =
            |one: &Alternative| one.anchor.map(|(name, _)| name.tag()) == one.anchor().map(Feature::tag);
        if alternatives.iter().all(sound) { Ok(Self(alternatives)) } else { Err(Malformed::Anchor) }
    }
}
