//! The index of filters, and the parts that it is built of.

mod anchor_tree;
mod pieces;
mod profiles;
mod ranges;
mod registry;
mod slab;
mod table;

pub(crate) use anchor_tree::Profile;
pub(crate) use pieces::{PieceSet, Sieve};
pub use profiles::ProfileIndex;
pub(crate) use profiles::Profiles;
pub(crate) use table::Table;
