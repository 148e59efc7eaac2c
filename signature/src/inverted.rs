//! Signatures as the keys of an inverted index, for documents too many to keep their polynomials in memory.
//!
//! A document is listed under each of its factors. A divisor's documents are then those on all its lists.

use crate::{
    DocumentSignature, FilterSignature,
    feature::{Feature, Kind},
};

fn key(feature: Feature) -> u64 {
    let (tag, rest) = feature.halves();
    u64::from(tag) << 32 | u64::from(rest)
}

impl DocumentSignature {
    /// The distinct keys to list the document under.
    pub fn keys(&self) -> impl Iterator<Item = u64> {
        self.features().iter().copied().map(key)
    }
}

impl FilterSignature {
    /// In order, the numbers below `count` whose documents may match, given each key's numbers in order.
    pub fn candidates<E>(
        &self,
        count: u32,
        listed: impl Fn(u64) -> Result<Vec<u32>, E>,
    ) -> Result<Vec<u32>, E> {
        let mut all = listed(key(Feature::ZERO))?;
        for (factors, _) in self.alternatives() {
            let mut selective_first = factors.to_vec();
            selective_first.sort_by_key(|factor| !factor.is_selective());
            let mut left: Option<Vec<u32>> = None;
            for factor in selective_first {
                let mut having = listed(key(factor))?;
                if factor.kind() == Kind::Value {
                    having.extend(listed(key(Feature::any(factor.tag())))?);
                    having.sort();
                }
                having.retain(|number| left.as_ref().is_none_or(|left| left.binary_search(number).is_ok()));
                if left.insert(having).is_empty() {
                    break;
                }
            }
            all.extend(left.unwrap_or_else(|| (0..count).collect()));
            all.sort();
            all.dedup();
        }
        Ok(all)
    }
}
