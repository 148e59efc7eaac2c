//! The two indexes, and the parts that they are built of.

mod anchor_tree;
mod documents;
mod intervals;
mod lcm_tree;
mod profiles;
mod registry;
mod slab;
mod table;

pub(crate) use anchor_tree::Profile;
pub use documents::DocumentIndex;
pub(crate) use intervals::{Interval, Spans};
pub use profiles::ProfileIndex;
pub(crate) use profiles::Profiles;
pub(crate) use table::Table;
