//! What a set of documents is built of, leaving out what they say.

use serde::{Deserialize, Serialize};

use crate::{FilterSignature, dividend::Dividend, factors::Factors, feature::Feature};

/// Room for several large formats under one root name, in about 25 KB.
const FACTORS_MAX: usize = 4096;

/// The LCM of the structural factors of some documents: their names and edges.
///
/// One that would grow too large becomes zero, which admits every filter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Structure(Factors<FACTORS_MAX>);

impl Structure {
    pub(crate) fn of(features: &[Feature]) -> Self {
        Self(Factors::multiple_of(
            features.iter().copied().filter(|feature| !feature.is_selective()).collect(),
        ))
    }

    /// Takes the LCM with another. True if this one grew.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let grows = !other.0.divides(&self.0);
        if grows {
            self.0 = self.0.lcm(&other.0);
        }
        grows
    }

    /// False only if the filter matches none of the documents.
    pub fn admits(&self, filter: &FilterSignature) -> bool {
        let dividend = self.dividend();
        filter.alternatives().any(|(divisor, _)| dividend.is_divisible_by(&structural_part(divisor)))
    }

    pub(crate) fn dividend(&self) -> Dividend<'_> {
        Dividend::new(&self.0)
    }

    /// Higher for a larger GCD, and then for less else.
    pub(crate) fn likeness(&self, other: &Self) -> impl Ord + use<> {
        (self.0.shared_with(&other.0), std::cmp::Reverse(other.0.len()))
    }
}

/// What a divisor asks of a structure.
pub(crate) fn structural_part(divisor: &[Feature]) -> Vec<Feature> {
    let mut part: Vec<_> = divisor.iter().filter_map(|feature| feature.structural()).collect();
    part.sort_unstable();
    part.dedup();
    part
}
