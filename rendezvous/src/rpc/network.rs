//! What the protocol needs of a network. The node provides it over QUIC, the simulator in memory.

use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use netx_schemas::{NodeId, call::Lane, membership::Terms, shard::Topic};

/// A request got no reply. The peer may have acted on it all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the peer did not answer")]
pub struct Unreachable;

/// Authenticated requests between the members of one overlay.
///
/// The protocol sets its own deadlines, and drops the futures that it no longer wants.
pub trait Network: Send + Sync + 'static {
    /// Sends a request, connecting first if need be, and returns the reply of the peer's [`Handler`].
    fn request(
        &self,
        to: NodeId,
        lane: Lane,
        message: Bytes,
    ) -> BoxFuture<'static, Result<Bytes, Unreachable>>;

    /// How long the network itself may take over a small request to a peer and its reply, going by the round trips
    /// that it has measured. This allows for a lost packet, and for connecting first.
    fn reply_timeout(&self, peer: NodeId) -> Duration;

    /// Whether a peer's machine answers that nothing listens where the peer did. Silence is no such answer, since a
    /// peer that is cut off is silent too.
    fn is_port_closed(&self, peer: NodeId) -> BoxFuture<'static, bool>;

    /// Asks Kademlia for the `count` other nodes closest to a key. The answer may be stale or short.
    fn look_up(&self, routing_key: Vec<u8>, count: usize) -> BoxFuture<'static, Vec<NodeId>>;

    /// Members known from earlier runs or from a ticket, whether or not they are up.
    fn remembered(&self) -> Vec<NodeId>;

    /// Every node that is or was a member, this one too. Changes go to [`Handler::assign`].
    fn standings(&self) -> Vec<(NodeId, Standing)>;

    /// Learns what a peer has heard of members and their rights, and tells the handler.
    fn catch_up(&self, peer: NodeId) -> BoxFuture<'static, Result<(), Unreachable>>;
}

/// What the membership log says of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    /// What it is.
    pub role: Role,
    /// What it is entitled to.
    pub terms: Terms,
}

/// What a node is to the overlay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A member that others can dial, and so a holder of shards if it may read everything.
    Holder,
    /// A member that only dials out.
    OutboundOnly,
    /// It has left for good. What it left in mailboxes still counts.
    Left,
    /// It was shut out. Nothing that it signed counts any more.
    Revoked,
}

impl Role {
    /// Whether it is no member any more.
    pub fn is_gone(self) -> bool {
        matches!(self, Self::Left | Self::Revoked)
    }

    /// Whether its records in a topic still count.
    pub(crate) fn counts_in(self, topic: Topic) -> bool {
        !self.is_gone() || self == Self::Left && matches!(topic, Topic::Mailbox(_))
    }
}

/// The protocol, as the network sees it.
pub trait Handler: Send + Sync + 'static {
    /// Answers a request. Answers may take seconds, so the network runs many at once.
    fn handle(&self, from: NodeId, message: Bytes) -> BoxFuture<'static, Bytes>;

    /// A member has connected, or been connected to.
    fn met(&self, peer: NodeId);

    /// A node's standing has become known, or has changed.
    fn assign(&self, node: NodeId, standing: Standing);
}
