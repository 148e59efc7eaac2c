//! Where a node's documents and tables are.
//!
//! Everything here is written against the [`Store`] trait, which the node provides on disk and the simulator in memory.

mod blocks;
mod clock;
mod damage;
pub mod documents;
mod file;
pub mod format_1;
pub mod keys;
mod pages;
mod rows;
mod salvage;
pub mod segment;
mod store;
mod table;
mod timing;
mod transaction;
mod varint;

pub use blocks::{BlockSize, BlockWriter, Blocks, Item, Items};
pub use clock::{Clock, micros};
pub use damage::{Damage, UnlessDamaged};
pub use documents::DocumentStore;
pub use file::{FileId, StoredFile};
pub use pages::{Page, PageCache, PageWriter, PagedFile};
pub use salvage::{LostRows, Salvage};
pub use store::{Batch, KeyRange, Store, StoreError};
pub use table::Table;
pub use timing::timing;
pub use transaction::Transaction;
