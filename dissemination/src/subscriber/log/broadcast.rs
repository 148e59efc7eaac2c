//! The events of a document for many subscriptions, as they are first stored.

use netx_schemas::{NodeId, delivery::SubscriptionId};
use serde::{Deserialize, Serialize};

use super::chunk::{End, StoredEvent, StoredKind};

/// What all of them have in common.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Broadcast {
    pub(crate) publisher: NodeId,
    pub(crate) number: u64,
    pub(crate) end: Option<End>,
    /// The serial of the received document.
    pub(crate) body: u64,
    pub(crate) stored_us: u64,
}

/// A row of `Table::Broadcasts`, with the `seq` that the event has in each subscription.
pub(crate) type BroadcastRow = (Broadcast, Vec<(SubscriptionId, u64)>);

impl Broadcast {
    pub(crate) fn event(&self, seq: u64) -> StoredEvent {
        let kind = StoredKind::Document { body: self.body, late: false };
        StoredEvent { seq, number: self.number, end: self.end, kind }
    }
}
