//! The requests that the holders of a shard answer.

use netx_signature::{Divisor, DocumentSignature};
use serde::{Deserialize, Serialize};

use super::{ShardKey, Slot, WireRecord};
use crate::{DocumentId, NodeId};

/// How far a reader has got in one holder's arrivals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// The holder's run. A cursor from another run stands for the start.
    pub incarnation: u64,
    /// The last arrival read.
    pub arrival: u64,
}

/// Asks a holder to store records.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Put {
    /// Where.
    pub shard: ShardKey,
    /// A reading of the receiver's clock from before this left, which bounds the time in transit.
    /// Left out where ages do not matter.
    pub left_after_us: Option<u64>,
    /// What.
    pub records: Vec<WireRecord>,
}

/// The records are on disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stored {
    /// False if some did not fit a quota.
    pub all: bool,
    /// Authors should move their records to its children.
    pub is_crowded: bool,
    /// The shard's holders, as this one sees them.
    pub holders: Vec<NodeId>,
}

/// Asks for a shard's arrivals after a cursor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Read {
    /// Where.
    pub shard: ShardKey,
    /// From when.
    pub after: Cursor,
    /// If given, only tombstones and the profiles that divide one of these.
    pub prefilter: Option<Vec<DocumentSignature>>,
}

/// Some arrivals, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    /// The arrivals.
    pub records: Vec<WireRecord>,
    /// Where to read on.
    pub cursor: Cursor,
    /// Whether there is more already.
    pub more: bool,
    /// Its children have records too.
    pub is_split: bool,
}

/// Waits a few seconds for an arrival after a cursor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    /// Where.
    pub shard: ShardKey,
    /// All up to here has been taken in.
    pub after: Cursor,
}

/// The end of a wait.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watched {
    /// Whether there is something to read.
    pub news: bool,
    /// The shard's holders, as this one sees them.
    pub holders: Vec<NodeId>,
}

/// Which records are looked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Wanted {
    /// Those in one slot.
    Slot(Slot),
    /// The directory's entries, or the lists of segments, that this may match.
    DividedBy(Divisor),
    /// The lists of segments that may have this document.
    Document(DocumentId),
}

/// Asks for the slots and authors of live records.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Find {
    /// Where.
    pub shard: ShardKey,
    /// Which.
    pub wanted: Wanted,
    /// Only slots after this.
    pub after: Option<Slot>,
}

/// What a holder found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    /// Slots in order, each with its authors.
    pub slots: Vec<(Slot, Vec<NodeId>)>,
    /// Whether more follow.
    pub more: bool,
    /// For each author, the digest of the live records that were searched.
    pub digests: Vec<(NodeId, u64)>,
    /// False while the holder may still lack what its neighbours have.
    pub ready: bool,
    /// Its children have records too.
    pub is_split: bool,
    /// The shard's holders, as this one sees them.
    pub holders: Vec<NodeId>,
}

/// Opens a reconciliation, and renews the sender's lease.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compare {
    /// Where.
    pub shard: ShardKey,
    /// Whose records to compare, if not everyone's.
    pub author: Option<NodeId>,
    /// The sender's digest of them.
    pub digest: u64,
    /// How long to keep the sender's own records without further word.
    pub lease_us: u64,
}

/// The receiver's side of a comparison.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compared {
    /// Its digest for each author, unless the two sides agree.
    pub digests: Option<Vec<(NodeId, u64)>>,
    /// How many authors it has records of. The more, the less often each should ask.
    pub authors: u32,
    /// Authors should move their records to its children.
    pub is_crowded: bool,
    /// The shard's holders, as this one sees them.
    pub holders: Vec<NodeId>,
}

/// Narrows a difference in one author's records down to slots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inventory {
    /// Where.
    pub shard: ShardKey,
    /// Whose.
    pub author: NodeId,
    /// The sender's digest for each bucket of slots.
    pub buckets: Vec<u64>,
    /// Only slots after this.
    pub after: Option<Slot>,
}

/// What the receiver has in the buckets that differ.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Versions {
    /// For each bucket, whether it differs.
    pub differing: Vec<bool>,
    /// Slots in order, each with its version.
    pub versions: Vec<(Slot, u64)>,
    /// Whether more follow.
    pub more: bool,
}

/// Asks a node to put whatever the sender lacks, and to reply when it has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HandOver {
    /// Where.
    pub shard: ShardKey,
    /// Whose records, if not everyone's.
    pub author: Option<NodeId>,
}
