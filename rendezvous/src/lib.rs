//! Who holds which shard of the index, and how its copies agree.
//!
//! A shard is a set of signed records, held by the three nodes closest to its key. A node writes its own
//! records in a [`Transaction`], searches others' with [`Rendezvous::find`], and reads them as they come
//! with [`Rendezvous::follow`]. Everything runs against the [`Network`] and [`Store`] traits, tokio's
//! clock and a seeded generator, so that a simulator can replay it.

mod aside;
mod author;
mod clock;
mod find;
mod follow;
mod holder;
mod index;
mod members;
mod network;
mod overlay;
mod placement;
mod quota;
mod recent;
mod reconcile;
mod rendezvous;
mod rows;
mod shard;
mod shelf;
mod split;
mod standing;
mod store;
mod tasks;
mod upkeep;
mod uplink;
mod vivaldi;

pub use aside::{Aside, Turn};
pub use author::Transaction;
pub use clock::{Clock, Moment, micros};
pub use find::Findings;
pub use follow::{Arrival, Following};
pub use holder::SIEVE_MAX;
pub use network::{Handler, Network, Role, Unreachable};
pub use netx_schemas::call::Lane;
pub use overlay::{CallError, Overlay};
pub use placement::HOLDERS;
pub use quota::{Accounts, QuotaError, Quotas, Usage};
pub use rendezvous::{Host, Rendezvous, Settings, Status};
pub use standing::{Announced, Standing};
pub use store::{Batch, KeyRange, Store, StoreError};
pub use tasks::{Signal, Tasks, either};
pub use uplink::Uplink;
