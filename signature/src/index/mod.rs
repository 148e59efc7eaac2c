//! The index of filters, and the parts that it is built of.

mod anchor_tree;
mod areas;
mod interner;
mod pieces;
mod profiles;
mod ranges;
mod registry;
mod slab;
mod table;

pub(crate) use anchor_tree::{AnchorTree, Probe, Profile};
pub(crate) use interner::{HashIndex, Interner};
pub(crate) use pieces::{BloomFilter, PieceSet};
pub use profiles::ProfileIndex;
pub(crate) use registry::Registry;
pub(crate) use slab::{Id, Slab};
pub(crate) use table::Table;
