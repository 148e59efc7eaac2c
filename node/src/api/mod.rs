//! The library: [`Node`](crate::Node), the services behind it, and what its methods take and return.

pub(crate) mod blocking;
pub(crate) mod collections;
pub(crate) mod config;
pub(crate) mod consumer_lock;
pub(crate) mod dead_letters;
pub(crate) mod event;
pub(crate) mod events;
pub(crate) mod explain;
pub(crate) mod filter;
pub(crate) mod finder;
pub(crate) mod invite;
pub(crate) mod lifecycle;
pub(crate) mod lifetimes;
pub(crate) mod members;
pub(crate) mod node;
pub(crate) mod overlay_key;
pub(crate) mod period;
pub(crate) mod publish;
pub(crate) mod query;
pub(crate) mod search;
pub(crate) mod senders;
pub(crate) mod split;
pub(crate) mod status;
pub(crate) mod subscription;
pub(crate) mod subscriptions;
pub(crate) mod trace;
