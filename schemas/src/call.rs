//! Every request that one node makes of another, with its reply.

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{census, chunks, collections, deliver, hints::Coordinates, pull, shard, tally, words};

/// Requests in one lane never wait behind those in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    /// Small and urgent, both ways.
    Control,
    /// Whole documents and pages of records.
    Bulk,
    /// The chunks of large documents.
    Chunks,
}

/// A request.
pub trait Call: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The first byte of its message.
    const KIND: u8;
    /// Where it and its reply travel.
    const LANE: Lane;
    /// Whether its sender must be allowed to read everything, since the reply tells of any document.
    const IS_FOR_FULL_READERS: bool;
    /// What comes back, unless it is a [`Refusal`].
    type Reply: Serialize + DeserializeOwned + Send;
}

/// What comes back for a request.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answer<T> {
    /// In the control lane, where a round trip shows the delay and not the size of a message.
    pub echo: Option<Echo>,
    /// The reply.
    pub outcome: Result<T, Refusal>,
}

/// What an asker needs to learn its coordinates from a round trip.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Echo {
    /// The answering node's.
    pub coordinates: Coordinates,
    /// How long it had the request.
    pub held_us: u64,
}

/// Why a peer would not answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// It knows no request of this kind.
    #[error("request kind {0} is unknown to the peer")]
    UnknownKind(u8),
    /// The request is malformed, forged or past a limit.
    #[error("the peer found the request invalid: {0}")]
    Invalid(String),
    /// The fault is the peer's own, and may pass.
    #[error("the peer is unable to answer: {0}")]
    Unable(String),
    /// The request is beyond its sender's rights, as far as the peer has heard.
    #[error("the peer does not know this node to have the right")]
    NotPermitted,
    /// It has so many segments still to scan, and goes on with that if it is soon asked again.
    #[error("the peer has {0} segments still to scan")]
    Scanning(u64),
}

/// Asks for a sign of life. The reply is the peer's clock, in microseconds since 1970.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ping;

macro_rules! calls {
    (for_full_readers: $is_for_full_readers:literal; $($kind:literal: $call:ty => $reply:ty, $lane:ident;)*) => {$(
        impl Call for $call {
            const KIND: u8 = $kind;
            const LANE: Lane = Lane::$lane;
            const IS_FOR_FULL_READERS: bool = $is_for_full_readers;
            type Reply = $reply;
        }
    )*};
}

calls! {
    for_full_readers: false;
    1: Ping => u64, Control;
    10: shard::Put => shard::Stored, Bulk;
    11: shard::Read => shard::Page, Bulk;
    12: shard::Watch => shard::Watched, Control;
    13: shard::Find => shard::Found, Bulk;
    14: shard::Compare => shard::Compared, Control;
    15: shard::Inventory => shard::Versions, Bulk;
    16: shard::HandOver => (), Control;
    20: deliver::Deliver => deliver::Delivered, Bulk;
    21: chunks::ReadChunk => Option<Bytes>, Chunks;
    30: pull::Select => pull::Selected, Bulk;
    31: pull::Fetch => Option<pull::Proven>, Bulk;
    32: pull::Check => pull::Selected, Bulk;
    33: pull::CountWords => pull::WordStatistics, Bulk;
    34: pull::AwaitIndex => Option<u64>, Bulk;
    35: census::Enquire => census::Holdings, Control;
    36: census::TakeCensus => census::Returns, Bulk;
    37: tally::Count => tally::Counted, Bulk;
    38: tally::ListRows => tally::Rows, Bulk;
    42: words::Post => Vec<u64>, Bulk;
    50: collections::ReadSection => Bytes, Chunks;
    51: collections::Claim => Option<collections::SegmentId>, Bulk;
    52: collections::Finish => (), Bulk;
    53: collections::Replicate => (), Bulk;
}

calls! {
    for_full_readers: true;
    40: words::Watch => words::PartialList, Bulk;
    41: words::Audit => words::IndexStatus, Control;
    43: words::Sift => Option<words::Sifted>, Bulk;
    44: words::Locate => Option<words::Owners>, Bulk;
    45: words::Lead => Option<words::Ranking>, Bulk;
    48: words::Gossip => Option<words::Synopsis>, Bulk;
}
