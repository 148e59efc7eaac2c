//! What each member says that it has announced, against which an asker checks the index.

use serde::{Deserialize, Serialize};

use crate::NodeId;

/// For each topic that speaks of published documents, the digest of a member's live records. It is zero for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digests {
    /// In the directory of root names.
    pub directory: u64,
    /// In the lists of segments.
    pub segments: u64,
    /// In the rosters.
    pub rosters: u64,
}

/// A member's live records in a topic. Unlike a digest, it tells a copy that is behind from one that is ahead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Extent {
    /// That of the latest.
    pub version: u64,
    /// How many there are.
    pub records: u32,
}

/// What a member has announced. A part is None if that is unknown, so that it may have anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holdings {
    /// Of its published and kept documents.
    pub documents: Option<Digests>,
    /// Of collections.
    pub collections: Option<Extent>,
}

/// Asks a member for its [`Holdings`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Enquire;

/// Asks a node for the [`Holdings`] of every member, so that one round of enquiries serves all askers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TakeCensus;

/// The reply to [`TakeCensus`].
pub type Returns = Vec<(NodeId, Holdings)>;

/// The record that speaks for a member while it is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The age of the record by which all the documents that the member has given receipts for have ended.
    pub stores_for_us: u64,
    /// Its records of collections.
    pub collections: Extent,
    /// What it had announced when it stopped in good order, if it has.
    pub stopped: Option<Digests>,
}
