//! The division that makes a candidate.

use std::cell::OnceCell;

use smallvec::SmallVec;

use crate::{
    Polynomial,
    factors::{is_zero, product, waives},
    feature::{Feature, Kind},
};

/// Multiplying out costs time quadratic in the factors, so a longer list is cut into products of this many.
const BLOCK: usize = 8;

/// A document's polynomial, multiplied out block by block as divisions reach it.
///
/// Each block covers a range of the sorted features. A divisor's factors fall in the same ranges, so it divides
/// the whole if its part in each range divides that range's block.
pub(crate) struct Dividend<'a> {
    features: &'a [Feature],
    blocks: Vec<OnceCell<Polynomial>>,
    has_any: bool,
    /// A bit for each feature, so that most of those that it lacks are refused at a glance.
    bits: [u64; 64],
}

/// Twelve bits of a feature's hash.
#[derive(Clone, Copy)]
pub(crate) struct Fingerprint(u16);

impl Fingerprint {
    pub(crate) fn of(feature: Feature) -> Self {
        let (tag, rest) = feature.halves();
        Self((tag ^ rest) as u16)
    }

    fn bit(self) -> (usize, u64) {
        (usize::from(self.0 / 64 % 64), 1 << (self.0 % 64))
    }
}

impl<'a> Dividend<'a> {
    /// The features are distinct and ascending.
    pub(crate) fn new(features: &'a [Feature]) -> Self {
        let blocks = vec![OnceCell::new(); features.len().div_ceil(BLOCK).max(1)];
        let has_any = features.iter().any(|feature| feature.kind() == Kind::Any);
        let mut bits = [if has_any || is_zero(features) { u64::MAX } else { 0 }; _];
        features.iter().map(|&it| Fingerprint::of(it).bit()).for_each(|(word, bit)| bits[word] |= bit);
        Self { features, blocks, has_any, bits }
    }

    /// Every feature that it has, unless it also has some that are not listed.
    pub(crate) fn listed(&self) -> Option<&'a [Feature]> {
        (!self.has_any && !is_zero(self.features)).then_some(self.features)
    }

    /// Whether it has a feature, going by the hashes.
    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.may_have(Fingerprint::of(feature))
            && (self.features.binary_search(&feature).is_ok()
                || self.waives(feature)
                || is_zero(self.features))
    }

    /// False only if it lacks the feature.
    #[inline]
    pub(crate) fn may_have(&self, fingerprint: Fingerprint) -> bool {
        let (word, bit) = fingerprint.bit();
        self.bits[word] & bit != 0
    }

    fn waives(&self, feature: Feature) -> bool {
        self.has_any && waives(self.features, feature)
    }

    /// Whether the product of some distinct features, in any order, leaves no remainder.
    pub(crate) fn is_divisible_by(&self, divisor: &[Feature]) -> bool {
        is_zero(self.features) || self.divisions(divisor).all(|(part, block)| part.divides(block))
    }

    /// Each part of the divisor, with the block that it must divide.
    pub(crate) fn divisions(&self, divisor: &[Feature]) -> impl Iterator<Item = (Polynomial, &Polynomial)> {
        let mut wanted: SmallVec<[Feature; 16]> = SmallVec::from_slice(divisor);
        if self.has_any {
            wanted.retain(|feature| !self.waives(*feature));
        }
        if self.blocks.len() > 1 {
            wanted.sort_unstable();
        }
        let mut done = 0;
        std::iter::from_fn(move || {
            let rest = &wanted[done..];
            let first = rest.first()?;
            let index = self.features.partition_point(|feature| feature <= first).saturating_sub(1) / BLOCK;
            let start = index * BLOCK;
            let end = self.features.len().min((index + 1) * BLOCK);
            let count = self.features.get(end).map_or(rest.len(), |next| rest.partition_point(|f| f < next));
            done += count;
            Some((
                product(&rest[..count]),
                self.blocks[index].get_or_init(|| product(&self.features[start..end])),
            ))
        })
    }
}
