//! Publications, the terms of subscriptions, and how the one reaches the other.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use netx_xpath::FilterSource;
use serde::{Deserialize, Serialize};

use crate::{
    DecodeError, DocumentId, NodeId, Principal, Signable, Signed, act::Act, collections::Labels, decode,
    encode, hints::Hints,
};

/// Tells a node's subscriptions apart. It is random, so a name used again is a new subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SubscriptionId(#[serde(with = "postcard::fixint::le")] pub u64);

/// One filter of a subscription, and the span of time that it answers for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WireFilter {
    /// What is wanted.
    pub filter: FilterSource,
    /// How long before its record was made the span begins.
    pub reach_back_us: u64,
    /// Whether the span ended when its record was made, because another filter took over.
    pub ended: bool,
    /// The subscriber's, as they were then.
    pub hints: Hints,
}

/// What a subscription asks of a publication, besides its content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions {
    /// It must have all these labels.
    pub labels: Labels,
    /// For one that replays, how long before its record it was made. What is older still must not have been hidden.
    pub replay_age_us: Option<u64>,
}

impl WireFilter {
    /// As it is in a profile, where any conditions follow it.
    pub fn encode(&self, conditions: &Conditions) -> Bytes {
        if *conditions == Conditions::default() { encode(self) } else { encode(&(self, conditions)) }
    }

    /// What [`WireFilter::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<(Self, Conditions), DecodeError> {
        decode(bytes).map(|filter| (filter, Conditions::default())).or_else(|_| decode(bytes))
    }
}

/// A way to build a delivery tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TreeKind {
    /// Straight from the publisher to everyone.
    Star,
    /// Wide and shallow, with nearby nodes in one subtree.
    LowDelay,
    /// Narrow, so that no uplink carries more than two copies.
    Pipeline,
}

/// One entry of a publisher's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    /// The publisher's clock in microseconds, or one more than the previous number if that is higher.
    pub number: u64,
    /// The document.
    pub id: DocumentId,
    /// What it does.
    pub act: Act,
    /// The publisher's labels.
    pub meta: BTreeMap<String, String>,
    /// The name of the file that it came from.
    pub source: Option<String>,
    /// When it ends, on the publisher's clock.
    pub expires_us: Option<u64>,
    /// The documents of the publisher's organisation that it corrects.
    pub replaces: Vec<DocumentId>,
    /// The kind of tree that its publisher asked for.
    pub tree: Option<TreeKind>,
    /// Who may read it.
    pub to: Readers,
}

/// The nodes and organisations that a private document is for, besides its publisher. A public one names none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Readers(pub BTreeSet<NodeId>);

impl Readers {
    /// Whether any member may read it.
    pub fn is_public(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a node is named, or need not be.
    pub fn admits(&self, reader: Principal) -> bool {
        self.is_public() || reader.is_among(&self.0)
    }
}

/// About what a signed publication takes besides its labels.
const PROOF_BYTES: usize = 400;

impl Publication {
    /// The number that a correction has left free for a notice about the original at some place in `replaces`.
    pub fn number_of_notice(&self, place: usize) -> u64 {
        self.number.saturating_sub(self.replaces.len().saturating_sub(place) as u64)
    }

    /// Roughly how many bytes it takes, once signed.
    pub fn bytes(&self) -> usize {
        let labels: usize = self.meta.iter().map(|(key, value)| key.len() + value.len()).sum();
        PROOF_BYTES
            + labels
            + self.source.as_ref().map_or(0, String::len)
            + 32 * (self.replaces.len() + self.act.links.cited.len() + self.to.0.len())
            + 72 * self.act.links.adopted.len()
    }
}

impl Signable for Publication {
    const DOMAIN: &'static str = "publication";
}

/// A place in what one publisher sends one subscribing node.
///
/// Like Raft's index and term: two histories that agree on a position agree on all before it. So a
/// backup restored at either end shows as a position that the other does not expect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// Counts from 1.
    pub count: u64,
    /// The publisher's run that filled this place.
    pub incarnation: u64,
}

/// Why some events may be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GapReason {
    /// They were kept for the retention period, and not collected.
    Retention,
    /// The mailbox lacks them. They still come if the publisher is reached in time.
    MailboxFull,
    /// This node was out of touch for longer than others keep its subscriptions.
    Absence,
    /// Damage to this node's data folder or to the publisher's has cost them.
    Damage,
    /// One is larger than this node takes.
    TooLarge,
}

/// Which of a node's subscriptions a delivery is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addressees {
    /// Their filter matched, or they had what this corrects or withdraws.
    pub matched: Vec<SubscriptionId>,
    /// Their filter ran out of work on this document, or failed on it.
    pub overrun: Vec<SubscriptionId>,
}

impl Addressees {
    /// Every subscription named.
    pub fn all(&self) -> impl Iterator<Item = SubscriptionId> {
        self.matched.iter().chain(&self.overrun).copied()
    }
}

/// The delivery header for one node. The default delivers nothing, and only asks where the node stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeliveryHeader {
    /// Its place in what the publisher sends this node.
    pub position: Position,
    /// The incarnation of the place before.
    pub follows: u64,
    /// Whom it is for.
    pub addressees: Addressees,
}

impl DeliveryHeader {
    /// The position that must be reached before this one.
    pub fn previous(&self) -> Position {
        Position { count: self.position.count.saturating_sub(1), incarnation: self.follows }
    }

    /// Roughly how many bytes it takes.
    pub fn bytes(&self) -> usize {
        80 + 8 * (self.addressees.matched.len() + self.addressees.overrun.len())
    }
}

/// What is delivered. With neither part, it only fills its position, and any addressees have lost a document to damage.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Payload {
    /// The publisher's statement.
    pub publication: Option<Signed<Publication>>,
    /// The document's bytes, unless it is only a notice.
    pub body: Option<Bytes>,
}

impl Payload {
    /// Roughly how many bytes it takes.
    pub fn bytes(&self) -> usize {
        self.publication.as_ref().map_or(PROOF_BYTES, |signed| signed.content.bytes())
            + self.body.as_ref().map_or(0, Bytes::len)
    }
}

/// Tells a subscriber that the publisher does not know its position, and where it will go on from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reset {
    /// What the subscriber last said.
    pub from: Position,
    /// What it should take instead.
    pub to: Position,
    /// The subscriptions that lose deliveries by it, because those were kept no longer.
    pub lapsed: Vec<SubscriptionId>,
}

/// What a publisher seals and leaves in a mailbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MailboxBatch {
    /// Consecutive deliveries.
    Deliveries {
        /// The publisher's clock when it sealed them.
        sealed_us: u64,
        /// The deliveries.
        deliveries: Vec<(DeliveryHeader, Payload)>,
    },
    /// All that is owed, so that the subscriber can tell if the mailbox lacks some of it.
    Note {
        /// The last count owed.
        through: u64,
        /// The subscriptions concerned, or none if there are too many to list.
        subscriptions: Vec<SubscriptionId>,
    },
}
