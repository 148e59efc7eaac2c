//! What a node says about itself.

use std::{collections::BTreeMap, net::SocketAddr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{NodeId, Party, Sender, SourceStatus};

/// A node's identity, peers, backlog and counters. The counters start at zero with each run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Status {
    /// Its public key.
    pub id: NodeId,
    /// Its name for people.
    pub label: Option<String>,
    /// An admin has vouched for that label. Otherwise the node chose it itself.
    pub verified: bool,
    /// The public key of its overlay.
    pub overlay: NodeId,
    /// The version of netx that it runs.
    pub version: String,
    /// The UDP address that it listens on.
    pub listen: SocketAddr,
    /// Others reach it through relays, and it holds no shards.
    pub outbound_only: bool,
    /// The overlay's secret key is still in its data folder.
    pub has_overlay_key: bool,
    /// Why it has no peers, if members refuse it, as they do once it is revoked.
    pub refused: Option<String>,
    /// The files in use that it has found damaged, each with what is wrong.
    pub damaged: Vec<String>,
    /// How many members it is connected to.
    pub peers: usize,
    /// Those members, in order of id.
    pub connected: Vec<Peer>,
    /// How many subscriptions it has.
    pub subscriptions: usize,
    /// How many events of the named ones are not acknowledged.
    pub unhandled: u64,
    /// The 100 named ones with the most of those, in that order.
    pub lags: Vec<Lag>,
    /// How many of their events are set aside, because a handler kept failing.
    pub aside: u64,
    /// Its deliveries that their subscribers have not yet confirmed.
    pub backlog: u64,
    /// The 100 subscribing members with the most of those, in that order.
    pub backlogs: Vec<Backlog>,
    /// The part of the backlog that no other node has a copy of.
    pub held_only_here: u64,
    /// About how many documents it serves to `get` and `query`. Bytes that were published twice count twice.
    pub documents_stored: u64,
    /// How many records each of its own collections has.
    pub collections: BTreeMap<String, u64>,
    /// What it takes on disk.
    pub disk: DiskUsage,
    /// While a search of its waits for nodes to index their documents' words, how many documents are left.
    pub documents_unindexed: u64,
    /// Readable documents that came from other nodes, pushed or fetched.
    pub documents_received: u64,
    /// Documents that it passed on down others' trees.
    pub documents_forwarded: u64,
    /// The publishers that it blocks, or that have ever sent it an unwanted document.
    pub senders: Vec<Sender>,
    /// The feeds and drop folders that it runs.
    pub sources: Vec<SourceStatus>,
    /// The shards of the overlay's index that it holds.
    pub shards_held: usize,
    /// The records in them.
    pub records_held: usize,
    /// All that it sent to other nodes.
    pub bytes_sent: u64,
    /// All that it received from other nodes.
    pub bytes_received: u64,
    /// The largest document that it takes.
    pub document_bytes_max: usize,
    /// How long it keeps events, such as `7days`.
    pub retention: String,
    /// The lifetime of the documents that it publishes without one.
    pub default_ttl: Option<String>,
    /// Whom its documents are private to unless they say otherwise.
    pub default_to: Vec<Party>,
}

/// A member that is connected now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Peer {
    /// Its public key.
    pub id: NodeId,
    /// Its name for people.
    pub label: Option<String>,
    /// An admin has vouched for that label. Otherwise the node chose it itself.
    pub verified: bool,
    /// The far end of the connection: the relay's address, if there is one.
    pub address: SocketAddr,
    /// The member that the connection runs through.
    pub relay: Option<NodeId>,
    /// The version of netx that it runs.
    pub version: String,
}

/// How far behind a subscription's consumer is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Lag {
    /// The subscription.
    pub name: String,
    /// How many of its events are not handled yet.
    pub unhandled: u64,
    /// When the first of those was published.
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    pub oldest_unhandled: Option<Timestamp>,
}

/// What one member is owed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Backlog {
    /// Its public key.
    pub id: NodeId,
    /// Its name for people.
    pub label: Option<String>,
    /// An admin has vouched for that label. Otherwise the node chose it itself.
    pub verified: bool,
    /// The deliveries that it has not confirmed.
    pub deliveries: u64,
}

/// Bytes on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct DiskUsage {
    /// Published and received documents and collections, with their indexes.
    pub segments: u64,
    /// Events, subscriptions, what is owed, its share of the overlay's index, and the latest documents.
    pub tables: u64,
    /// The latest writes.
    pub journal: u64,
    /// What is free on the data folder's disk.
    pub free: u64,
    /// Publishing is refused rather than leave less than this free.
    pub reserve: u64,
}
