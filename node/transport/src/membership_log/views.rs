//! What is read off the membership log: its members, their proofs, and the revocations to sign.

use netx_rendezvous::Role;
use netx_schemas::{
    NodeId, encode,
    membership::{Fact, FactId, Revocation, Rights},
};

use super::{IndexedCertificate, Member, MembershipLog};
use crate::Label;

/// The most names in the revocations that a proof carries.
pub(super) const PROOF_SPARED_MAX: usize = 8192;

/// The most bytes of assignments, and of their authors' certificates, that it carries.
const PROOF_ASSIGNMENT_BYTES_MAX: usize = 128 << 10;

/// A member as the membership log has it.
pub struct Entry {
    /// Its public key.
    pub id: NodeId,
    /// Its name.
    pub label: Option<Label>,
    /// What it may do.
    pub rights: Rights,
    /// None for the overlay's key.
    pub inviter: Option<NodeId>,
    /// It cannot be dialled.
    pub outbound_only: bool,
    /// Whether it holds shards, has left or was revoked.
    pub role: Role,
}

impl MembershipLog {
    /// A vouched label, or failing that the one that a member gives itself.
    pub(crate) fn label_of(&self, node: NodeId) -> Option<Label> {
        let vouched = self.members.get(&node)?.standing.as_ref()?.terms.label.clone();
        let is_vouched = vouched.is_some();
        Some(Label { text: vouched.or_else(|| self.note_of(node)?.label.clone())?, is_vouched })
    }

    pub(crate) fn labelled(&self, label: &Label) -> impl Iterator<Item = NodeId> {
        self.members.keys().copied().filter(move |&id| self.label_of(id).as_ref() == Some(label))
    }

    /// In order of id.
    pub(crate) fn entries(&self) -> Vec<Entry> {
        let entry = |(&id, member): (&NodeId, &Member)| {
            let note = self.note_of(id);
            let parent = self.certificates[member.certificates.first()?].parent;
            Some(Entry {
                id,
                label: self.label_of(id),
                rights: member.standing.as_ref()?.terms.rights.clone(),
                inviter: parent.map(|parent| self.certificates[&parent].member),
                outbound_only: note.is_some_and(|note| note.outbound_only),
                role: self.role(id)?,
            })
        };
        self.members.iter().filter_map(entry).collect()
    }

    /// What the holder of a certificate shows to be let in.
    ///
    /// If the overlay's key has undone the revocations of a node above it, or may have, that is shown too. A
    /// peer that still heeds those may have nobody else left to hear it from.
    pub(crate) fn proof(&self, certificate: FactId, was_refused: bool) -> Vec<Fact> {
        let mut facts = Vec::new();
        let mut spared = 0;
        let mut room = PROOF_ASSIGNMENT_BYTES_MAX;
        for (id, indexed) in
            self.lineage(Some(certificate)).filter_map(|id| Some((id, self.certificates.get(&id)?)))
        {
            if id != certificate {
                let assignments =
                    Vec::from_iter(self.with_authors(id).filter_map(|id| self.fact(id).cloned()));
                if let Some(left) = room.checked_sub(encode(&assignments).len()) {
                    room = left;
                    facts.extend(assignments.into_iter().rev());
                }
            }
            let mut made = self.revocations_by.get(&id).into_iter().flatten();
            if was_refused || made.any(|revocation_id| !self.revocations[revocation_id].in_force) {
                for revocation_id in self.revocations_on.get(&indexed.ticket).into_iter().flatten() {
                    if let Some(revocation) = self.revocation(*revocation_id)
                        && revocation.target == id
                        && self.revocations[revocation_id].by.is_none()
                        && spared + revocation.spared.len() <= PROOF_SPARED_MAX
                    {
                        spared += revocation.spared.len();
                        facts.extend(self.fact(*revocation_id).cloned());
                    }
                }
            }
            facts.extend(self.fact(id).cloned());
        }
        facts.reverse();
        facts
    }

    /// The assignments that changed a certificate's rights, each after what shows a lateral author to be an admin.
    fn with_authors(&self, certificate: FactId) -> impl Iterator<Item = FactId> {
        let changes = move |id| self.certificates[&id].authority.changes.iter().map(|&(change, _)| change);
        changes(certificate).flat_map(move |change| {
            let by = self.assignment(change).and_then(|it| it.by);
            let lateral = by.filter(|_| !self.is_vertical(by, self.certificates[&certificate].parent));
            let top_down = Vec::from_iter(self.lineage(lateral)).into_iter().rev();
            top_down.flat_map(move |id| [id].into_iter().chain(changes(id))).chain([change])
        })
    }

    /// Whether `upper` invited `lower`, or invited one that did, and so on.
    pub(crate) fn is_above(&self, upper: NodeId, lower: NodeId) -> bool {
        let mut certificates = self.members.get(&lower).into_iter().flat_map(|member| &member.certificates);
        certificates.any(|indexed| self.certificate_above(*indexed, upper).is_some())
    }

    /// What `author` signs to shut out `node`: nothing unless it is above it. The others that joined by the
    /// same ticket are always spared.
    pub(crate) fn draft(
        &self,
        author: NodeId,
        node: NodeId,
        spare_invitees: bool,
        spare_acts: bool,
    ) -> Vec<Revocation> {
        let draft = |&target: &FactId| {
            let ticket = self.certificates[&target].ticket;
            let is_spared = |indexed: &IndexedCertificate| {
                indexed.ticket == ticket || spare_invitees && indexed.parent == Some(target)
            };
            let certificates =
                self.certificates.iter().filter(|(id, indexed)| **id != target && is_spared(indexed));
            let revocations = self.revocations_by.get(&target).into_iter().flatten();
            let revocations =
                revocations.filter(|id| spare_invitees && spare_acts && self.revocations[id].in_force);
            let mut spared: Vec<_> = certificates.map(|(id, _)| id).chain(revocations).copied().collect();
            let assignments = self.assignments().filter(|(_, it)| spare_acts && it.by == Some(target));
            spared.extend(assignments.map(|(id, _)| id));
            spared.sort_unstable();
            Revocation { target, spared }
        };
        let certificates = self.members.get(&node).into_iter().flat_map(|member| &member.certificates);
        certificates
            .filter(|indexed| author == self.overlay || self.certificate_above(**indexed, author).is_some())
            .map(draft)
            .collect()
    }

    /// The members that a revocation spares and that are still in.
    pub(crate) fn kept_by(&self, revocation: &Revocation) -> impl Iterator<Item = NodeId> {
        let spared = revocation.spared.iter().filter_map(|id| Some(self.certificates.get(id)?.member));
        spared.filter(|member| matches!(self.role(*member), Some(Role::Holder | Role::OutboundOnly)))
    }
}
