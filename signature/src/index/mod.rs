//! The two indexes, and the parts that they are built of.

mod anchor_tree;
mod documents;
mod lcm_tree;
mod pieces;
mod postings;
mod profiles;
mod ranges;
mod registry;
mod slab;
mod table;

pub(crate) use anchor_tree::Profile;
pub use documents::DocumentIndex;
pub(crate) use pieces::{PieceSet, Sieve};
pub use profiles::ProfileIndex;
pub(crate) use profiles::Profiles;
pub(crate) use table::Table;
