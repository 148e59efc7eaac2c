//! Where a node's documents and tables are.
//!
//! Everything here is written against the [`Store`] trait, which the node provides on disk and the simulator in memory.

mod clock;
mod documents;
pub mod keys;
pub mod references;
mod rows;
mod store;
mod table;
mod transaction;

pub use clock::{Clock, micros};
pub use documents::DocumentStore;
pub use references::Visibility;
pub use store::{Batch, KeyRange, Store, StoreError};
pub use table::Table;
pub use transaction::Transaction;
