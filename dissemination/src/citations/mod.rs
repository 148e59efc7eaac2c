//! Documents that say what they correct, as a CAP message does in its `<references>`.
//!
//! The `rules` read a document's keys and the keys that it cites. The `index` has each key's documents, and those that
//! cite it, so whichever of the two is published second finds the other.

pub(crate) mod index;
mod rules;

use netx_schemas::act::Effect;

pub use self::rules::{CitationRule, CitationRules, RuleError};

/// The hash of a rule's name, a sender and a key.
pub(crate) type Key = [u8; 16];

/// What a document says of itself and of others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Citation {
    pub(crate) keys: Vec<Key>,
    pub(crate) cites: Vec<Key>,
    pub(crate) effect: Effect,
    pub(crate) issued_us: Option<u64>,
    pub(crate) stated_end_us: Option<u64>,
}

impl Citation {
    pub(crate) fn cites(&self, other: &Self) -> bool {
        other.keys.iter().any(|key| self.cites.contains(key))
    }
}
