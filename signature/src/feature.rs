//! The hashes that stand for names and features. They are wire format: changing one loses matches.

use netx_xpath::words::Word;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::gf2::irreducible;

/// Places differ in this many leading bits, few enough that a document can fall in all of them.
const PLACE_BITS: u32 = 10;

/// The hash of the local name of an element or an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name(pub u64);

impl Name {
    /// The document node, as the root's parent.
    pub(crate) const DOCUMENT: Self = Self(1 << 32);
    /// What every element's text is filed under, besides its own name.
    pub(crate) const ANY_ELEMENT: Self = Self(2 << 32);
    /// The same for attributes.
    pub(crate) const ANY_ATTRIBUTE: Self = Self(3 << 32);
    /// What a document's words are values of. Every document has it.
    pub const WORD: Self = Self(4 << 32);
    /// What the bounds of a document's areas are numbers of.
    pub(crate) const LATITUDE: Self = Self(5 << 32);
    pub(crate) const LONGITUDE: Self = Self(6 << 32);
    /// What the namespaces of a document's elements are filed under.
    pub(crate) const NAMESPACE: Self = Self(7 << 32);

    pub(crate) fn element(local: &str) -> Self {
        Self(xxh3_64(local.as_bytes()))
    }

    pub(crate) fn attribute(local: &str) -> Self {
        Self(!xxh3_64(local.as_bytes()))
    }

    /// A name of its own for those nodes of this name whose element has the key.
    pub(crate) fn with(self, key: Key) -> Self {
        Self(mix(self.0, key.hash))
    }

    pub(crate) fn tag(self) -> Tag {
        (self.0 >> 32) as Tag
    }
}

/// An attribute or a child with a value, which tells an element from its namesakes, as in `Data[@Name = 'User']`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Key {
    pub(crate) name: Name,
    hash: u64,
}

impl Key {
    pub(crate) fn new(name: Name, value: u64) -> Self {
        Self { name, hash: mix(name.0, value) }
    }
}

/// Counts that tell apart most texts which fold alike. Those of a text are the sums of those of its parts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spelling {
    bytes: usize,
    capitals: usize,
}

impl Spelling {
    pub(crate) fn of(text: &str) -> Self {
        // Counted in bytes, it vectorises.
        let count = |bytes: &[u8]| bytes.iter().map(|byte| u8::from(byte.is_ascii_uppercase())).sum::<u8>();
        let capitals = text.as_bytes().chunks(128).map(|bytes| usize::from(count(bytes))).sum();
        Self { bytes: text.len(), capitals }
    }

    pub(crate) fn then(self, next: Self) -> Self {
        Self { bytes: self.bytes + next.bytes, capitals: self.capitals + next.capitals }
    }

    pub(crate) fn since(self, start: Self) -> Self {
        Self { bytes: self.bytes - start.bytes, capitals: self.capitals - start.capitals }
    }

    fn hash(self) -> u64 {
        mix(self.bytes as u64, self.capitals as u64)
    }
}

/// The half of a name that its features carry. Names that share one only cause false positives.
pub(crate) type Tag = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The name occurs, or occurs under a given parent.
    Structure,
    /// The name has a given value.
    Value,
    /// Stands for every value of the name.
    Any,
    /// The name's text has a given piece. Only a local matcher has these.
    Piece,
}

/// Where in a text a piece is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Position {
    Start,
    Inside,
    End,
}

/// One fact about a name: 32 bits of the name, 2 of the kind and 30 of hashed detail.
/// Sorting therefore gathers each name's features, its structure first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Feature(u64);

impl Feature {
    /// Stands for the zero polynomial, which everything divides. It sorts first.
    pub(crate) const ZERO: Self = Self(0);

    fn new(tag: Tag, kind: Kind, detail: u64) -> Self {
        Self::from_halves(tag, (kind as u32) << 30 | (detail >> 34) as u32)
    }

    pub(crate) fn from_halves(tag: Tag, rest: u32) -> Self {
        Self(u64::from(tag) << 32 | u64::from(rest))
    }

    pub(crate) fn halves(self) -> (Tag, u32) {
        (self.tag(), self.0 as u32)
    }

    pub(crate) fn present(tag: Tag) -> Self {
        Self::new(tag, Kind::Structure, 0)
    }

    pub(crate) fn edge(parent: Name, name: Name) -> Self {
        Self::new(name.tag(), Kind::Structure, mix(parent.0, 0))
    }

    pub(crate) fn value(name: Name, value: u64) -> Self {
        Self::new(name.tag(), Kind::Value, value)
    }

    pub(crate) fn value_under(parent: Name, name: Name, value: u64) -> Self {
        Self::new(name.tag(), Kind::Value, mix(value, parent.0))
    }

    /// An element's value together with that of a sibling.
    pub(crate) fn value_beside(sibling: Key, name: Name, value: u64) -> Self {
        Self::new(name.tag(), Kind::Value, mix(value, sibling.hash))
    }

    /// The name has a text that is no plain decimal, or no plain integer. Only a local matcher has these.
    pub(crate) fn irregular(name: Name, is_whole: bool) -> Self {
        Self::value(name, mix(is_whole.into(), 3))
    }

    /// A value in one of its spellings. Those differ only in the top six bits of the detail.
    pub(crate) fn spelled(self, spelling: Spelling) -> Self {
        Self(self.0 ^ (spelling.hash() & 0x3f) << 24)
    }

    /// Some element is in this namespace, which is empty for none.
    pub(crate) fn namespace(uri: &str) -> Self {
        Self::new(Name::NAMESPACE.tag(), Kind::Structure, xxh3_64(uri.as_bytes()))
    }

    pub(crate) fn word(word: Word) -> Self {
        Self::value(Name::WORD, word.0 << 8)
    }

    pub(crate) fn any(tag: Tag) -> Self {
        Self::new(tag, Kind::Any, 0)
    }

    pub(crate) fn piece(name: Name, position: Position, piece: &[u8]) -> Self {
        match position {
            Position::Inside => {
                Self::inside(name, piece.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)))
            }
            _ => Self::new(name.tag(), Kind::Piece, mix(xxh3_64(piece), position as u64)),
        }
    }

    /// A piece of up to eight bytes, the last of them lowest. It is hashed at every byte of a text, so cheaply.
    pub(crate) fn inside(name: Name, piece: u64) -> Self {
        Self::new(name.tag(), Kind::Piece, piece.wrapping_mul(0xbf58_476d_1ce4_e5b9))
    }

    pub(crate) fn tag(self) -> Tag {
        (self.0 >> 32) as Tag
    }

    pub(crate) fn kind(self) -> Kind {
        [Kind::Structure, Kind::Value, Kind::Any, Kind::Piece][(self.0 >> 30 & 3) as usize]
    }

    /// Whether it says something of text, which tells documents of one format apart.
    pub(crate) fn is_selective(self) -> bool {
        self.kind() != Kind::Structure
    }

    pub(crate) fn scrambled(self) -> u64 {
        mix(self.0, 0)
    }

    /// The irreducible polynomial that stands for it.
    pub(crate) fn factor(self) -> u32 {
        irreducible(self.scrambled())
    }

    pub(crate) fn place(self) -> u64 {
        mix(self.0, 1) & !(u64::MAX >> PLACE_BITS)
    }
}

pub(crate) fn every_place() -> Vec<u64> {
    (0..1 << PLACE_BITS).map(|place| place << (64 - PLACE_BITS)).collect()
}

/// Combines two words with the finaliser of SplitMix64.
pub(crate) fn mix(a: u64, b: u64) -> u64 {
    let x = a ^ b.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
