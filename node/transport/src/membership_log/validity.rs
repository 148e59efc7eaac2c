//! Which certificates and revocations count.

use std::{collections::BTreeSet, mem};

use netx_schemas::membership::{FactId, Revocation, Right};

use super::{IndexedCertificate, MembershipLog, Validity};

/// Assignments can be made to contradict each other, and then never settle.
const LATERAL_PASSES_MAX: usize = 8;

impl MembershipLog {
    /// Works out what the latest revocations and assignments mean.
    pub(crate) fn settle(&mut self) {
        if !mem::take(&mut self.unsettled) {
            return;
        }
        self.laterals.clear();
        self.judge_from_the_root();
        // A lateral assignment of `invite` can decide whether the author of another is a member.
        for _ in 0..LATERAL_PASSES_MAX {
            let laterals = self.lateral_bounds();
            if laterals == self.laterals {
                break;
            }
            self.laterals = laterals;
            self.judge_from_the_root();
        }
        Vec::from_iter(self.members.keys().copied()).into_iter().for_each(|member| self.report(member));
        if self.is_crowded() {
            self.forget_void_certificates();
        }
    }

    fn judge_from_the_root(&mut self) {
        for id in Vec::from_iter(self.facts.values().map(|(id, _)| *id)) {
            let Some(indexed) = self.certificates.get(&id) else { continue };
            let validity = self.validity(id, indexed);
            let authority = self.authority(id, indexed);
            let indexed = self.certificates.get_mut(&id).expect("just seen");
            indexed.validity = validity;
            indexed.authority = authority;
            for revocation_id in self.revocations_by.get(&id).into_iter().flatten() {
                let in_force = self.backs(id, *revocation_id);
                self.revocations.entry(*revocation_id).and_modify(|indexed| indexed.in_force = in_force);
            }
        }
    }

    /// Gives back the room that a member took by inviting keys without end. They stay out all the same.
    fn forget_void_certificates(&mut self) {
        // A revocation also voids its target's ticket, so it must stay while the ticket's issuer counts. Its
        // target then stays too.
        let is_cut_off =
            |parent| self.certificates.get(&parent).is_some_and(|it| it.validity == Validity::Void);
        let targets: BTreeSet<_> = self
            .revocations_on
            .keys()
            .flat_map(|ticket| self.in_force_on(*ticket))
            .map(|it| it.target)
            .collect();
        let is_needless = |(id, indexed): &(&FactId, &IndexedCertificate)| {
            indexed.validity == Validity::Void
                && (!targets.contains(id) || indexed.parent.is_some_and(is_cut_off))
        };
        let mut forgotten: Vec<_> = self.certificates.iter().filter(is_needless).map(|(id, _)| *id).collect();
        for id in &forgotten {
            self.certificates.remove(id);
        }
        for member in self.members.values_mut() {
            member.certificates.retain(|id| self.certificates.contains_key(id));
        }
        let unsigned =
            self.assignments().filter(|(_, it)| it.by.is_some_and(|by| !self.certificates.contains_key(&by)));
        forgotten.extend(unsigned.map(|(id, _)| id));
        for (_, member) in self.members.extract_if(.., |_, it| it.certificates.is_empty()) {
            forgotten.extend(member.note.into_iter().chain(member.assignments.into_iter().map(|(_, id)| id)));
        }
        forgotten.into_iter().for_each(|id| self.remove(id));

        let is_idle =
            |id: &FactId| self.revocation(*id).is_none_or(|it| !self.certificates.contains_key(&it.target));
        for id in Vec::from_iter(self.revocations.keys().copied().filter(is_idle)) {
            self.revocations.remove(&id);
            self.remove(id);
        }
        for lists in [&mut self.revocations_on, &mut self.revocations_by] {
            lists.values_mut().for_each(|list| list.retain(|id| self.revocations.contains_key(id)));
            lists.retain(|_, list| !list.is_empty());
        }
    }

    pub(super) fn validity(&self, id: FactId, indexed: &IndexedCertificate) -> Validity {
        let mut validity = Validity::Valid;
        for revocation in self.in_force_on(indexed.ticket) {
            if revocation.target == id {
                validity = Validity::Revoked;
            } else if revocation.spared.binary_search(&id).is_err() {
                return Validity::Void;
            }
        }
        let was_invited =
            self.rights_behind(indexed.parent, id).is_some_and(|rights| rights.has(Right::Invite));
        if was_invited { validity } else { Validity::Void }
    }

    /// Whether a fact counts that the holder of a certificate signed.
    pub(super) fn backs(&self, certificate: FactId, fact: FactId) -> bool {
        self.certificates.get(&certificate).is_some_and(|indexed| match indexed.validity {
            Validity::Valid => true,
            Validity::Void => false,
            Validity::Revoked => (self.in_force_on(indexed.ticket).filter(|it| it.target == certificate))
                .all(|it| it.spared.binary_search(&fact).is_ok()),
        })
    }

    fn in_force_on(&self, ticket: FactId) -> impl Iterator<Item = &Revocation> {
        let all = self.revocations_on.get(&ticket).into_iter().flatten();
        all.filter(|id| self.revocations[id].in_force).filter_map(|id| self.revocation(*id))
    }
}
