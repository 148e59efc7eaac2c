//! What the index keeps of one document.

use std::ops::RangeInclusive;

use netx_xpath::Document;
use serde::{Deserialize, Serialize};

use super::Lcm;
use crate::{
    document::{Gathered, gather},
    feature::{Feature, Name, mix},
    gf2::irreducible,
    interval::Spans,
    wants::Indexed,
};

/// A name's value: 24 bits of the value's hash, and then 8 of its name and spelling. All of one value's keys are
/// adjacent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key(#[serde(with = "postcard::fixint::le")] pub u32);

impl Key {
    pub(super) fn of(feature: Feature) -> Self {
        let (tag, detail) = feature.halves();
        Self(detail << 8 | (tag ^ detail >> 24) & 0xff)
    }

    /// Stands for a document's id among the values of a summary.
    pub fn of_id(id: &[u8; 32]) -> Self {
        Self(u32::from_le_bytes([id[0], id[1], id[2], id[3]]))
    }

    pub(super) fn under_any_name(self) -> RangeInclusive<Self> {
        Self(self.0 & !0xff)..=Self(self.0 | 0xff)
    }

    pub(super) fn hash(self) -> u64 {
        mix(self.0.into(), 0)
    }

    pub(super) fn factor(self) -> u32 {
        irreducible(self.hash())
    }
}

/// A document's structure as a polynomial, its values, and the spans of its numbers.
#[derive(Clone, Debug)]
pub struct IndexEntry {
    /// The root element's name.
    pub root: Name,
    /// The product of its names and edges.
    pub structure: Lcm,
    /// Distinct and ascending.
    pub keys: Box<[Key]>,
    pub(super) spans: Spans,
}

impl IndexEntry {
    /// Takes one pass over the document.
    pub fn of(document: &Document) -> Self {
        let Gathered { mut features, spans, .. } = gather(document, &Indexed);
        let mut keys = Vec::with_capacity(features.len());
        keys.extend(features.extract_if(.., |feature| feature.is_selective()).map(Key::of));
        keys.sort_unstable();
        keys.dedup();
        Self {
            root: Name::element(document.tree().root_element().tag_name().name()),
            structure: Lcm::product(features.iter().map(|feature| feature.factor())),
            keys: keys.into(),
            spans: spans.bounded(),
        }
    }

    pub(super) fn has_any(&self, wanted: &RangeInclusive<Key>) -> bool {
        let first = self.keys.partition_point(|key| key < wanted.start());
        self.keys.get(first).is_some_and(|key| wanted.contains(key))
    }
}
