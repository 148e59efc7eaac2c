//! Net-X's hierarchy over stored documents: a directory is the LCM of its segments, a segment of its blocks, and a
//! block of its documents. A query descends it by division.
//!
//! An LCM of values soon holds nearly every irreducible, so the hierarchy is of structure. Values are [`Key`]s, which
//! a small segment sums up as an LCM of their own and any segment lists.

mod block;
mod divisor;
mod entry;
mod lcm;
mod needles;
mod summary;

pub use block::{Numbers, Structures};
pub use divisor::{Alternative, Divisor};
pub use entry::{IndexEntry, Key};
pub use lcm::Lcm;
pub use needles::Needles;
pub use summary::{Summary, ValueFilter};
