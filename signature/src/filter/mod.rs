//! The signature of a filter.

mod alternatives;
mod conditions;
mod constructs;
mod need;
mod paths;
mod profile;

use std::collections::{BTreeMap, BTreeSet};

use alternatives::Needs;
pub(crate) use alternatives::{NEEDS_MAX, common};
pub(crate) use conditions::constant;
pub(crate) use need::{Constant, Fact, Label, Need};
use netx_xpath::Filter;
use paths::At;
pub(crate) use profile::{local_profile, shareable_profile};
use serde::{Deserialize, Serialize};

use crate::{
    factors::{Factors, Malformed},
    feature::{Feature, Name},
    index::Profile,
    interval::Interval,
};

/// A signature with more alternatives than this falls back to their GCD.
pub(crate) const ALTERNATIVES_MAX: usize = 1024;

/// Lists of needs. A document that the filter matches meets all the needs of at least one.
pub(crate) fn needs(filter: &Filter) -> Vec<Vec<Need<'_>>> {
    let mut alternatives = Vec::new();
    for branch in filter.branches() {
        let mut needs = Needs::of(branch.expr, At::DOCUMENT);
        branch.words.inspect(|query| needs.has_words(query, query.root()));
        alternatives.extend(needs.into_alternatives());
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
    intervals: Vec<Interval>,
    /// The most selective factor, by its name and its position.
    anchor: Option<(Name, u8)>,
}

impl Alternative {
    fn of(needs: &[Need]) -> Self {
        let Profile { factors: by_promise, intervals } = shareable_profile(needs);
        let factors = Factors::multiple_of(by_promise.to_vec());
        let named =
            by_promise.iter().filter(|factor| factor.tag() != Name::NAMESPACE.tag()).filter_map(|factor| {
                let need = needs
                    .iter()
                    .find(|need| need.label.name.tag() == factor.tag() && !need.label.is_wildcard())?;
                // Every publisher follows the shard of words, so any other name is better.
                let rank = (need.label == Label::WORD, !factor.is_selective());
                Some((rank, need.label.name, factors.binary_search(factor).ok()? as u8))
            });
        let anchor = named.min_by_key(|&(rank, ..)| rank).map(|(_, name, position)| (name, position));
        Self { factors, intervals: intervals.into_vec(), anchor }
    }

    fn anchor(&self) -> Option<Feature> {
        self.factors.get(usize::from(self.anchor?.1)).copied()
    }
}

impl FilterSignature {
    /// Always succeeds: a filter that needs nothing has the signature 1, which divides everything.
    pub fn of(filter: &Filter) -> Self {
        Self::of_needs(&needs(filter))
    }

    /// For a sealed filter, whose signature must show none of its words and areas.
    pub fn without_words_and_areas(filter: &Filter) -> Self {
        let mut needs = needs(filter);
        needs.iter_mut().for_each(|needs| needs.retain(|need| !need.is_word_or_area()));
        Self::of_needs(&needs)
    }

    fn of_needs(needs: &[Vec<Need>]) -> Self {
        let mut seen = foldhash::HashSet::default();
        let mut alternatives: Vec<_> = needs.iter().map(|needs| Alternative::of(needs)).collect();
        alternatives.retain(|alternative| seen.insert(alternative.clone()));
        let needs_nothing = |one: &Alternative| one.factors.is_empty() && one.intervals.is_empty();
        if alternatives.len() > ALTERNATIVES_MAX || alternatives.iter().any(needs_nothing) {
            alternatives = vec![Alternative::of(&common(needs))];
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

    pub(crate) fn alternatives(&self) -> impl Iterator<Item = (&[Feature], &[Interval])> {
        self.0.iter().map(|alternative| (&*alternative.factors, &*alternative.intervals))
    }

    pub(crate) fn profiles(&self) -> Vec<Profile> {
        let profile = |alternative: &Alternative| {
            let mut profile = Profile {
                factors: alternative.factors[..].into(),
                intervals: alternative.intervals[..].into(),
            };
            if let Some((_, anchor)) = alternative.anchor {
                profile.factors.swap(0, anchor.into());
            }
            profile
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
        if alternatives.len() > ALTERNATIVES_MAX {
            return Err(Malformed::TooMany("alternatives", ALTERNATIVES_MAX));
        }
        if alternatives.iter().any(|one| one.intervals.len() > NEEDS_MAX) {
            return Err(Malformed::TooMany("intervals", NEEDS_MAX));
        }
        let sound =
            |one: &Alternative| one.anchor.map(|(name, _)| name.tag()) == one.anchor().map(Feature::tag);
        if alternatives.iter().all(sound) { Ok(Self(alternatives)) } else { Err(Malformed::Anchor) }
    }
}
