//! The trees that documents go down.

use std::str::FromStr;

use jiff::Timestamp;
use netx_dissemination::{Dissemination, Outcome, TreeKind};
use netx_transport::Transport;
use serde::{Deserialize, Serialize, de::value::StrDeserializer};

use crate::{
    DocumentId, Error, ErrorCode, NodeId,
    api::{party::label_of, period::timestamp},
};

/// A kind of delivery tree. Unless told, a publisher picks one by the document's size and audience.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Tree {
    /// Straight to every subscriber, whatever the publisher's fanout.
    Star,
    /// Wide and shallow, with nearby nodes in one subtree.
    LowDelay,
    /// Narrow, so that no uplink carries more than two copies.
    Pipeline,
}

impl FromStr for Tree {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::deserialize(StrDeserializer::<serde::de::value::Error>::new(text))
            .map_err(|cause| Error::new(ErrorCode::BadRequest, cause))
    }
}

impl Tree {
    pub(crate) fn kind(self) -> TreeKind {
        match self {
            Self::Star => TreeKind::Star,
            Self::LowDelay => TreeKind::LowDelay,
            Self::Pipeline => TreeKind::Pipeline,
        }
    }
}

/// Where a publication went.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Trace {
    /// The document.
    pub id: DocumentId,
    /// The root of the tree.
    pub publisher: NodeId,
    /// When it was published.
    #[cfg_attr(feature = "http", schemars(with = "String"))]
    pub published: Timestamp,
    /// Its audience. Each node is followed by those below it.
    pub nodes: Vec<Hop>,
}

/// One node of a publication's audience.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Hop {
    /// The node.
    pub id: NodeId,
    /// Its name for people.
    pub label: Option<String>,
    /// An admin has vouched for that label. Otherwise the node chose it itself.
    pub verified: bool,
    /// The node that served it, or is to.
    pub parent: NodeId,
    /// How many of its subscriptions the publication was for.
    pub subscriptions: usize,
    /// How far the publication has got.
    pub state: HopState,
}

/// How far a publication has got with one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HopState {
    /// The node has it on disk.
    Acknowledged,
    /// It waits in the node's mailbox.
    InMailbox,
    /// Only the publisher has it.
    Pending,
    /// No record is kept past the retention period.
    #[serde(other)]
    Unknown,
}

/// Where this node's latest publication of a document went. This blocks.
pub(crate) fn trace(
    dissemination: &Dissemination,
    id: DocumentId,
    publisher: NodeId,
    transport: &Transport,
) -> Result<Trace, Error> {
    let trace = dissemination.trace(id)?;
    let hop = |netx_dissemination::Hop { node, parent, subscriptions, outcome }| {
        let (label, verified) = label_of(node, transport);
        let state = match outcome {
            Outcome::Acknowledged => HopState::Acknowledged,
            Outcome::InMailbox => HopState::InMailbox,
            Outcome::Pending => HopState::Pending,
            Outcome::Forgotten => HopState::Unknown,
        };
        Hop { id: node, label, verified, parent, subscriptions, state }
    };
    let nodes = trace.hops.into_iter().map(hop).collect();
    Ok(Trace { id, publisher, published: timestamp(trace.published_us), nodes })
}
