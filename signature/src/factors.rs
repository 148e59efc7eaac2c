//! A polynomial kept as the list of its factors, and that list on the wire.

use serde::{Deserialize, Serialize};

use crate::{
    Polynomial,
    feature::{Feature, Kind, Tag},
};

/// Why a peer's signature was refused.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("a signature has more {0} than the limit of {1}")]
    TooMany(&'static str, usize),
    #[error("a signature's parts are not in ascending order")]
    Unsorted,
    #[error("a signature's anchor is not one of its factors under that name")]
    Anchor,
}

/// At most `MAX` distinct features in ascending order. With the factors known, GCD and LCM are merges.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Groups", into = "Groups")]
pub(crate) struct Factors<const MAX: usize>(Box<[Feature]>);

impl<const MAX: usize> Factors<MAX> {
    /// Too many features give zero, which is a multiple of them all.
    pub(crate) fn multiple_of(mut features: Vec<Feature>) -> Self {
        // The stable sort merges runs that are already in order.
        features.sort();
        features.dedup();
        let saturated = features.len() > MAX || is_zero(&features);
        Self(if saturated { [Feature::ZERO].into() } else { features.into() })
    }
}

impl<const MAX: usize> std::ops::Deref for Factors<MAX> {
    type Target = [Feature];

    fn deref(&self) -> &[Feature] {
        &self.0
    }
}

pub(crate) fn is_zero(sorted: &[Feature]) -> bool {
    sorted.first() == Some(&Feature::ZERO)
}

pub(crate) fn product(features: &[Feature]) -> Polynomial {
    Polynomial::product(features.iter().map(|feature| feature.factor()))
}

/// Features by name, so that each costs four bytes.
#[derive(Serialize, Deserialize)]
struct Groups(Vec<([u8; 4], Vec<[u8; 4]>)>);

impl<const MAX: usize> From<Factors<MAX>> for Groups {
    fn from(factors: Factors<MAX>) -> Self {
        let group = |features: &[Feature]| {
            let details = features.iter().map(|feature| feature.halves().1.to_le_bytes());
            (features[0].tag().to_le_bytes(), details.collect())
        };
        Self(factors.chunk_by(|a, b| a.tag() == b.tag()).map(group).collect())
    }
}

impl<const MAX: usize> TryFrom<Groups> for Factors<MAX> {
    type Error = Malformed;

    fn try_from(Groups(groups): Groups) -> Result<Self, Malformed> {
        let count = groups.iter().map(|(_, details)| details.len()).sum();
        if count > MAX {
            return Err(Malformed::TooMany("factors", MAX));
        }
        let mut features = Vec::with_capacity(count);
        for (tag, details) in groups {
            let feature = |detail| Feature::from_halves(Tag::from_le_bytes(tag), u32::from_le_bytes(detail));
            features.extend(details.into_iter().map(feature));
        }
        if features.is_sorted_by(|a, b| a < b) { Ok(Self(features.into())) } else { Err(Malformed::Unsorted) }
    }
}

/// Whether ANY(name), among some sorted features, stands in for this one.
pub(crate) fn waives(sorted: &[Feature], feature: Feature) -> bool {
    feature.kind() == Kind::Value && sorted.binary_search(&Feature::any(feature.tag())).is_ok()
}
