//! What a subscriber has to clear away later.

use netx_schemas::{DocumentId, NodeId, delivery::SubscriptionId};
use netx_signature::Name;
use netx_store::{Table, Transaction};
use serde::{Deserialize, Serialize};

use crate::schedule::key_at;

/// A row of [`Table::ChoresByTime`] or [`Table::ChoresByAge`].
#[derive(Serialize, Deserialize)]
pub(crate) enum Chore {
    /// Trims chunks of events that were stored together, each named by its last `seq`.
    Trim { stored_us: u64, chunks: Vec<(SubscriptionId, u64)> },
    /// Lets a distinct subscription have documents again, unless it has had them since.
    Distinct(SubscriptionId, Vec<DocumentId>),
    /// Forgets what a subscription has had from a publisher, if that is gone for good.
    Heard(SubscriptionId, NodeId),
    /// Takes a name out of the directory, if it anchors none of this node's profiles.
    Directory(Option<Name>),
}

impl Chore {
    pub(crate) fn schedule(&self, rows: &mut Transaction<'_>, due_us: u64) {
        rows.put(Table::ChoresByTime, key_at(due_us, self), self);
    }

    /// The period is the one in force when it is looked at, so shortening it frees space at once.
    pub(crate) fn schedule_after_retention(&self, rows: &mut Transaction<'_>, since_us: u64) {
        rows.put(Table::ChoresByAge, key_at(since_us, self), self);
    }
}
