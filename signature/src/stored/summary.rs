//! What many documents have between them, in a bounded size.

use serde::{Deserialize, Serialize};

use super::{Alternative, Divisor, IndexEntry, Key, Lcm, lcm};
use crate::interval::Spans;

/// With these, one key in a hundred passes falsely.
const BLOOM_BITS_PER_KEY: usize = 10;
const BLOOM_PROBES: u64 = 6;

/// The LCM of some documents' structures, and the spans of their numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    structure: Lcm,
    spans: Spans,
}

impl Summary {
    /// For documents of which only the structure is known.
    pub fn of_structure(structure: Lcm) -> Self {
        Self { structure, spans: Spans::UNKNOWN }
    }

    /// Adds a document.
    pub fn add(&mut self, document: &IndexEntry) {
        self.structure.absorb(&document.structure);
        self.spans.absorb(&document.spans);
    }

    /// Adds another's documents.
    pub fn absorb(&mut self, other: &Self) {
        self.structure.absorb(&other.structure);
        self.spans.absorb(&other.spans);
    }

    /// False only if none of the documents meets the alternative.
    pub fn admits(&self, alternative: &Alternative) -> bool {
        self.spans.meet(&alternative.intervals) && alternative.structure.divides(&self.structure)
    }

    /// False only if the filter matches none of the documents, which have these values.
    pub fn may_match(&self, divisor: &Divisor, values: &ValueFilter) -> bool {
        divisor
            .alternatives()
            .iter()
            .any(|alternative| self.admits(alternative) && values.admits(alternative))
    }
}

/// The values and ids that some documents may have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ValueFilter {
    /// Any, so their owner must be asked.
    #[default]
    Unknown,
    /// Those whose factors divide this.
    Lcm(Lcm),
    /// Those that pass this Bloom filter.
    Bloom(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl ValueFilter {
    /// With more keys than this, a filter is not worth sending. It then has 16 KB.
    pub const KEYS_MAX: usize = 13_000;

    /// The filter of some distinct keys.
    pub fn of(keys: &[Key]) -> Self {
        if keys.len() <= lcm::FACTORS_MAX {
            Self::Lcm(Lcm::product(keys.iter().map(|key| key.factor())))
        } else if keys.len() <= Self::KEYS_MAX {
            let mut bytes = vec![0; keys.len() * BLOOM_BITS_PER_KEY / 8];
            let bits = 8 * bytes.len();
            keys.iter().flat_map(|&key| probes(key, bits)).for_each(|bit| bytes[bit / 8] |= 1 << (bit % 8));
            Self::Bloom(bytes)
        } else {
            Self::Unknown
        }
    }

    /// False only if no document has the key.
    pub fn may_have(&self, key: Key) -> bool {
        match self {
            Self::Unknown => true,
            Self::Lcm(lcm) => Lcm::product([key.factor()].into_iter()).divides(lcm),
            Self::Bloom(bytes) => probes(key, 8 * bytes.len())
                .all(|bit| bytes.get(bit / 8).is_none_or(|byte| byte >> (bit % 8) & 1 == 1)),
        }
    }

    fn admits(&self, alternative: &Alternative) -> bool {
        let mut named = alternative.values.iter().filter(|value| !value.is_under_any_name);
        named.all(|value| value.keys.iter().any(|&key| self.may_have(key)))
    }
}

/// By double hashing, after Kirsch and Mitzenmacher.
fn probes(key: Key, bits: usize) -> impl Iterator<Item = usize> {
    let hash = key.hash();
    (0..BLOOM_PROBES).map(move |probe| {
        let spread = hash.wrapping_add(probe.wrapping_mul(hash.rotate_left(32) | 1));
        ((u128::from(spread) * bits as u128) >> 64) as usize
    })
}
