//! The rows of format 1 that have changed since. Postcard is positional, so only their shapes matter.

use std::collections::BTreeMap;

use bytes::Bytes;
use netx_schemas::{
    DocumentId, NodeId,
    delivery::{DeliveryHeader, GapReason, Position, Publication, Readers, SubscriptionId},
};
use netx_signature::Name;
use serde::{Deserialize, Serialize};

/// One publisher's reason for a document to be here, for one set of readers.
#[derive(Serialize, Deserialize)]
pub(super) struct Reference {
    pub(super) publisher: NodeId,
    pub(super) to: Readers,
    /// Of the latest publication.
    pub(super) number: u64,
    pub(super) meta: BTreeMap<String, String>,
    pub(super) source: Option<String>,
    /// On this node's clock. The greatest number is never.
    pub(super) ends_us: u64,
    /// Sooner, if what lasts longest is an earlier publication that has been replaced.
    pub(super) shown_until_us: u64,
    pub(super) is_replaced: bool,
}

/// By document id.
#[derive(Serialize, Deserialize)]
pub(super) struct References {
    pub(super) root: Name,
    pub(super) all: Vec<Reference>,
}

/// Its key begins with the time.
#[derive(Serialize, Deserialize)]
pub(super) enum Expiry {
    Reference(DocumentId),
    LogEntry(DocumentId, u64),
    /// Due a retention period after this node's last publication of the document ended.
    Audience(DocumentId),
    IdempotencyKey([u8; 32]),
    Former(SubscriptionId),
}

/// By subscriber and count.
#[derive(Serialize, Deserialize)]
pub(super) struct OutboxEntry {
    pub(super) header: DeliveryHeader,
    pub(super) number: u64,
    pub(super) filled_us: u64,
}

/// With its node, a row of the sessions.
#[derive(Serialize, Deserialize)]
pub(super) struct Offsets {
    pub(super) head: Position,
    pub(super) acknowledged: u64,
    pub(super) deposited: u64,
    pub(super) floor: Position,
    pub(super) pruned: BTreeMap<SubscriptionId, u64>,
}

/// With its publisher, a row of the positions.
#[derive(Serialize, Deserialize)]
pub(super) struct PublisherState {
    pub(super) position: Position,
    pub(super) gap_reported: u64,
    pub(super) heard_us: u64,
    pub(super) unwanted: u64,
    pub(super) is_blocked: bool,
}

/// By subscription.
#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) last_seq: u64,
    pub(super) acknowledged: u64,
    pub(super) matches: u64,
    pub(super) last_delivery_us: Option<u64>,
    pub(super) oldest: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct PublicationRef {
    pub(super) id: DocumentId,
    pub(super) publisher: NodeId,
    pub(super) number: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum EventBody {
    Document { publication: PublicationRef, received: u64, late: bool },
    Withdrawn(PublicationRef),
    Overrun(PublicationRef),
    Gap(Option<NodeId>, GapReason),
}

/// By subscription and `seq`.
#[derive(Serialize, Deserialize)]
pub(super) struct Event {
    pub(super) seq: u64,
    pub(super) stored_us: u64,
    pub(super) body: EventBody,
}

/// By the number that events refer to it by.
#[derive(Serialize, Deserialize)]
pub(super) struct Received {
    pub(super) publication: Publication,
    pub(super) body: Bytes,
}

/// By subscription and publisher.
#[derive(Serialize, Deserialize)]
pub(super) struct Heard {
    pub(super) highest: u64,
    pub(super) forgotten: u64,
}
