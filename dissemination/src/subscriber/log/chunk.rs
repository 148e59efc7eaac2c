//! Events as they are stored.

use netx_schemas::{DocumentId, NodeId, delivery::GapReason};
use serde::{Deserialize, Serialize};

/// A row of `Table::Events`: what one transaction gave one subscription from one publisher. It keeps the key of its
/// last `seq` when events are trimmed from it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Chunk {
    /// Only gaps can have none.
    pub(crate) publisher: Option<NodeId>,
    pub(crate) events: Vec<StoredEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredEvent {
    pub(crate) seq: u64,
    /// Of its publication. A gap has zero.
    pub(crate) number: u64,
    pub(crate) end: Option<End>,
    pub(crate) kind: StoredKind,
}

/// When a publication expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct End {
    /// On its publisher's clock.
    pub(crate) there_us: u64,
    /// On this node's, at the latest.
    pub(crate) here_us: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum StoredKind {
    /// `body` is the serial of the received document.
    Document {
        body: u64,
        late: bool,
    },
    Withdrawn(DocumentId),
    Overrun(DocumentId),
    Gap(GapReason),
}

impl Chunk {
    /// When the first of its documents expires.
    pub(super) fn first_end_us(&self) -> Option<u64> {
        self.events.iter().filter_map(|event| Some(event.end?.here_us)).min()
    }
}
