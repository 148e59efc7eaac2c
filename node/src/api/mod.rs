//! The library: [`Node`](crate::Node), and what its methods take and return.

pub(crate) mod aside;
pub(crate) mod backup;
pub(crate) mod collections;
pub(crate) mod config;
pub(crate) mod event;
pub(crate) mod explain;
pub(crate) mod filter;
pub(crate) mod invite;
pub(crate) mod lifetimes;
pub(crate) mod members;
pub(crate) mod node;
pub(crate) mod overlay_key;
pub(crate) mod period;
pub(crate) mod publish;
pub(crate) mod pull;
pub(crate) mod reader;
pub(crate) mod search;
pub(crate) mod senders;
pub(crate) mod split;
pub(crate) mod status;
pub(crate) mod subscribe;
pub(crate) mod trace;
