//! The tasks that look after a node's stored documents: sealing and merging, and telling the overlay what they may match.

mod announcer;
mod checkpointer;
mod retractions;
mod upkeep;

pub use self::{announcer::Announcer, checkpointer::Checkpointer};
pub(crate) use self::{announcer::LIST_BYTES_MAX, retractions::Retractions, upkeep::Upkeep};
