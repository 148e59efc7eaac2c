//! What travels down a delivery tree, and what comes back up.

use serde::{Deserialize, Serialize};

use crate::{
    NodeId, PairKey, Tag,
    chunks::Outline,
    delivery::{DeliveryHeader, Payload, Position, Reset},
    hints::Hints,
};

/// A payload as it travels. A large body stays behind, and its receiver draws it in chunks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WirePayload {
    /// What is delivered.
    pub payload: Payload,
    /// In place of the payload's body.
    pub outline: Option<Outline>,
    /// The publisher's clock when it was made ready, by which a receiver tells how long it has to live.
    pub prepared_us: u64,
}

impl WirePayload {
    /// Binds a header to this wire payload, so that a forwarder can neither swap nor strip it.
    pub fn tag(&self, key: &PairKey, publisher: NodeId, header: &DeliveryHeader) -> Tag {
        let publication = self.payload.publication.as_ref().map(|it| (it.content.number, it.content.id));
        let body = (self.payload.body.is_some(), self.outline.as_ref().map(Outline::chunks));
        key.tag(&("slip", publisher, header, publication, body, self.prepared_us))
    }
}

/// A node in a tree, and how many of those that follow it in preorder are below it.
pub type Branch = (NodeId, usize);

/// The hash of a list of branches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TreeId(#[serde(with = "serde_bytes")] [u8; 16]);

impl TreeId {
    /// Names the tree that a value describes.
    pub fn of(description: &impl Serialize) -> Self {
        let hash = blake3::hash(&crate::encode(description));
        Self(std::array::from_fn(|i| hash.as_bytes()[i]))
    }
}

/// The nodes below a receiver.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Route {
    /// In preorder.
    Spelled(Vec<Branch>),
    /// As it was lately spelled.
    Known(TreeId),
}

/// One wire payload and where it has still to go.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoutedMessage {
    /// What is delivered.
    pub wire_payload: WirePayload,
    /// Whom the receiver forwards it to.
    pub route: Route,
    /// For the receiver and then each node of the route, its header and [`WirePayload::tag`].
    pub headers: Vec<(DeliveryHeader, Tag)>,
}

/// Asks a node to take in and forward deliveries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deliver {
    /// Whose they are.
    pub publisher: NodeId,
    /// The sender's clock. Like `reset`, it is heeded only if the sender is the publisher.
    pub sent_us: u64,
    /// Ends a disagreement about the receiver's position.
    pub reset: Option<Reset>,
    /// With a chunked payload, the forwarders that it has passed, from the top down.
    pub forwarders: Vec<NodeId>,
    /// The sender stands in for the receiver's parent.
    pub is_adoption: bool,
    /// The deliveries.
    pub routed: Vec<RoutedMessage>,
}

/// The reply to a [`Deliver`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Delivered {
    /// From the receiver and those below it.
    Acks(Vec<Ack>),
    /// Nothing was taken, because a [`Route::Known`] is not.
    UnknownTree,
}

/// Where a node stands with a publisher.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Report {
    /// The node.
    pub node: NodeId,
    /// All deliveries up to here are on its disk.
    pub position: Position,
    /// It is still drawing chunks, and should be asked again.
    pub is_fetching: bool,
    /// Who served it, if not its parent.
    pub adopter: Option<NodeId>,
    /// Fresher than those in its profiles.
    pub hints: Hints,
}

/// A report under the key that its node shares with the publisher.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ack {
    /// What it claims.
    pub report: Report,
    tag: Tag,
}

impl Ack {
    /// Vouches for a report.
    pub fn new(key: &PairKey, report: Report) -> Self {
        Self { tag: key.tag(&("ack", report)), report }
    }

    /// Whether the node made it, and not a forwarder.
    pub fn is_genuine(&self, key: &PairKey) -> bool {
        self.tag == Self::new(key, self.report).tag
    }
}
