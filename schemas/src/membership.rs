//! Who belongs to an overlay, how that is passed on, and what two nodes say on connecting.

mod certificate;
mod facts;
mod rights;
mod ticket;

use serde::{Deserialize, Serialize};

pub use self::{
    certificate::{Application, Basis, Certificate, ChainError, FOUNDING_EXPIRES_US, GENERATIONS_MAX},
    facts::{Assignment, Fact, Note, Revocation},
    rights::{Right, Rights, Terms},
    ticket::{OverlayKey, Ticket, TicketError},
};
use crate::{NodeId, Signed, encode};

/// A member, and where to try it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    /// Who must answer.
    pub id: NodeId,
    /// Each as `HOST:PORT`.
    pub addresses: Vec<String>,
}

/// What a node shows on connecting, after its [`WIRE_VERSION`](crate::WIRE_VERSION).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// The public key of its overlay.
    pub overlay: NodeId,
    /// Why it should be let in.
    pub proof: Proof,
    /// What it says of itself.
    pub note: Signed<Note>,
    /// Where it can be dialled, each as `HOST:PORT`.
    pub addresses: Vec<String>,
    /// Drawn anew at each start, to tell a restart from a second connection.
    pub boot: u64,
    /// The largest message that it takes.
    pub message_bytes_max: u32,
    /// The release of netx that it runs: major, minor and patch.
    pub release: [u16; 3],
}

/// A node's claim to be let in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Proof {
    /// The certificates from the overlay's key down to the node. A certificate may be followed by a
    /// revocation of it under the overlay's key, which undoes what a thief has revoked, and by the
    /// assignments on which the next one depends.
    Member(Vec<Fact>),
    /// It has a ticket, and has not been admitted yet.
    Newcomer(Box<Application>),
}

/// The answer to an accepted [`Hello`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Welcome {
    /// The listener's own.
    pub hello: Hello,
    /// For a newcomer, what it will show as a member.
    pub chain: Vec<Fact>,
}

/// What members ask each other to keep their logs of [`Fact`]s alike.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LogRequest {
    /// The asker's digest. If the peer's differs, it will come and compare. The reply is `()`.
    Nudge(FactId),
    /// The asker's digest. The reply is a `Vec<FactId>`: the digest of each bucket, or none if all agree.
    Compare(FactId),
    /// Asks for a [`LogPage`] of what the asker lacks.
    Fetch {
        /// A bit for each bucket that differs.
        buckets: u64,
        /// What the asker has in those.
        have: Vec<FactId>,
        /// Where to go on, in the order in which the peer learned them.
        from: u64,
    },
    /// Facts that cannot wait. The reply is a `bool`: whether the peer has them all on disk.
    Tell(Vec<Fact>),
    /// The reply is a `Vec<NodeId>` of those that the peer is connected to.
    Peers,
}

/// Facts, each after those that it depends on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogPage {
    /// The facts.
    pub facts: Vec<Fact>,
    /// Where the next page begins, if there is more.
    pub next: Option<u64>,
}

/// A hash that names a fact, a ticket or a set of facts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FactId(#[serde(with = "serde_bytes")] pub [u8; 16]);

impl FactId {
    /// The name of a value. `kind` keeps those of different types apart.
    pub fn of(kind: &str, value: &impl Serialize) -> Self {
        let hash = blake3::hash(&encode(&(kind, value)));
        Self(std::array::from_fn(|i| hash.as_bytes()[i]))
    }
}
