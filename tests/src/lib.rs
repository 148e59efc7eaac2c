//! A deterministic simulator for the production protocol, and a checker of what netx promises.
//!
//! [`simulate`] runs a script in a [`World`] of nodes whose network, disks and clocks are in memory.
//! [`Scenario`] is a random script. Either way a seed replays the run exactly, and [`World::check`]
//! compares what users saw with a naive model.

mod checker;
mod corpus;
mod history;
mod log;
mod scenario;
mod workload;
mod world;

pub use checker::{RESUMPTION, Report, Tally};
pub use corpus::noise;
pub use history::{Doc, Node, Time};
pub use log::print_log;
pub use scenario::{Fault, Scenario};
pub use world::{
    Backup, Failure, FaultId, NetworkFault, Publish, Running, Setup, Subscribe, Traffic, World, memory_store,
    simulate,
};
