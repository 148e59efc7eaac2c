//! Every request that one node makes of another, with its reply.

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{delivery, pull, shard, words};

/// A request.
pub trait Call: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The first byte of its message.
    const KIND: u8;
    /// Whether it or its reply can be large.
    const BULK: bool;
    /// What comes back, unless it is a [`Refusal`].
    type Reply: Serialize + DeserializeOwned + Send;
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
}

/// Asks for a sign of life. The reply is the peer's clock, in microseconds since 1970.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ping;

macro_rules! calls {
    ($($kind:literal: $call:ty => $reply:ty, bulk: $bulk:literal;)*) => {$(
        impl Call for $call {
            const KIND: u8 = $kind;
            const BULK: bool = $bulk;
            type Reply = $reply;
        }
    )*};
}

calls! {
    1: Ping => u64, bulk: false;
    10: shard::Put => shard::Stored, bulk: true;
    11: shard::Read => shard::Page, bulk: true;
    12: shard::Watch => shard::Watched, bulk: false;
    13: shard::Find => shard::Found, bulk: true;
    14: shard::Compare => shard::Compared, bulk: false;
    15: shard::Inventory => shard::Versions, bulk: true;
    16: shard::HandOver => (), bulk: false;
    20: delivery::Carry => Vec<delivery::Ack>, bulk: true;
    30: pull::Evaluate => pull::Evaluated, bulk: true;
    31: pull::Fetch => Option<Bytes>, bulk: true;
    40: words::Watch => words::Part, bulk: true;
    41: words::Audit => words::Standing, bulk: false;
    42: words::Post => Vec<u64>, bulk: true;
    43: words::Sift => Option<words::Sifted>, bulk: true;
    44: words::Locate => Option<words::Owners>, bulk: true;
    45: words::Lead => Option<words::Ranking>, bulk: true;
    46: words::Rank => words::Best, bulk: true;
    47: words::Check => words::Checked, bulk: true;
    48: words::Gossip => Option<words::Synopsis>, bulk: true;
}
