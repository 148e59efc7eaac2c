//! What a member that may not read everything is told of the index: its own records, and what it needs to do its part.

use netx_schemas::{
    NodeId,
    call::Refusal,
    membership::Right,
    shard::{Slot, Topic, Wanted},
};

use super::Rendezvous;

fn permit(is_permitted: bool) -> Result<(), Refusal> {
    if is_permitted { Ok(()) } else { Err(Refusal::NotPermitted) }
}

impl Rendezvous {
    /// For reading a topic's records.
    pub(super) fn permit_following(&self, reader: NodeId, topic: Topic) -> Result<(), Refusal> {
        let entitlement = self.rpc.entitlements.of(reader);
        let rights = &entitlement.terms.rights;
        permit(match topic {
            _ if entitlement.reads_all() => true,
            Topic::Mailbox(owner) => owner == reader,
            Topic::ProfileDirectory | Topic::Profiles(_) => rights.has(Right::Publish),
            Topic::Collections => rights.has(Right::Read) || rights.has(Right::Publish),
            _ => false,
        })
    }

    /// For searching them.
    pub(super) fn permit_finding(&self, asker: NodeId, topic: Topic, wanted: &Wanted) -> Result<(), Refusal> {
        let entitlements = &self.rpc.entitlements;
        let is_needed = |slot: Slot| {
            slot == Slot::LIST_HOLDERS
                || entitlements.principal(asker).ids().any(|id| Slot::of_reader(id) == slot)
        };
        permit(
            entitlements.of(asker).reads_all()
                || topic == Topic::Rosters && matches!(wanted, &Wanted::Slot(slot) if is_needed(slot)),
        )
    }

    /// Whose records a peer may compare or be handed, when it asks for one author's or for everyone's.
    pub(super) fn permitted_author(&self, peer: NodeId, author: Option<NodeId>) -> Option<NodeId> {
        if self.rpc.entitlements.of(peer).reads_all() { author } else { Some(peer) }
    }
}
