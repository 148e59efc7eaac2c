//! Who holds which shard of the index, and how its copies agree.
//!
//! A shard is a set of signed records, held by the three nodes closest to its key. A node writes its own
//! records in a [`Transaction`], searches others' with [`Rendezvous::find_all`], and reads them as they come
//! with [`Rendezvous::follow`]. Everything runs against the [`Network`] and `Store` traits, tokio's
//! clock and a seeded generator, so that a simulator can replay it.

mod blocking_pool;
mod dht;
mod keyring;
mod overlay;
mod rpc;
mod settings;
mod tasks;

pub use blocking_pool::{BlockingPool, JobLength, Permit, RunBlocking};
pub use dht::{
    Announced, Arrival, Findings, Following, HOLDERS, Moment, PREFILTER_MAX, Rendezvous, ReplicationStatus,
    Status, Transaction,
};
pub use keyring::Keyring;
pub use netx_schemas::call::Lane;
pub use overlay::{Host, Overlay, Random};
pub use rpc::{
    Accounts, CallError, Denied, Entitlement, Entitlements, Handler, Network, QuotaError, Quotas, Role, Rpc,
    Standing, Unreachable, Uplink, Usage,
};
pub use settings::Settings;
pub use tasks::{Signal, Tasks, either};
