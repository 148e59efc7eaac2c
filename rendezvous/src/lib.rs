//! Shards of signed records, held by the nodes closest to their key.

mod network;
mod store;

pub use network::{Handler, Lane, Network, Unreachable};
pub use store::{Batch, KeyRange, Store, StoreError};
