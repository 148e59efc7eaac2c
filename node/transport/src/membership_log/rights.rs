//! What each member is entitled to.
//!
//! A certificate gives what its ticket offered, as far as its inviter could. Assignments then change that, in order. One
//! from above the member, or by the overlay's key, is *vertical*, and can be judged from the root down. Any other is
//! *lateral*. It can neither make an admin nor change one's rights, and is judged in later passes.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use netx_schemas::{
    ChainError, NodeId, Signed, Verifier, encode,
    membership::{Assignment, Fact, FactId, Right, Rights, Terms},
};

use super::{IndexedCertificate, MembershipLog, Source, Validity};
use crate::label::is_label;

static ALL: LazyLock<Arc<Rights>> = LazyLock::new(|| Rights::all().into());

/// A certificate's rights over time.
#[derive(Default)]
pub(super) struct Authority {
    first: Arc<Rights>,
    /// Each assignment that counts, with the rights after it.
    pub(super) changes: Vec<(FactId, Arc<Rights>)>,
}

impl Authority {
    fn present(&self) -> &Arc<Rights> {
        self.changes.last().map_or(&self.first, |(_, rights)| rights)
    }
}

pub(super) fn are_sound(rights: Option<&Rights>, label: Option<&str>) -> bool {
    encode(&rights).len() <= Terms::BYTES_MAX
        && label.is_none_or(|label| !label.is_empty() && is_label(label))
}

impl MembershipLog {
    pub(super) fn add_assignment(
        &mut self,
        id: FactId,
        signed: &Signed<Assignment>,
        source: Source,
        verifier: Option<&Verifier>,
    ) -> Result<(), ChainError> {
        let Assignment { member, by, version, rights, label, spared } = &signed.content;
        let author = match by {
            Some(by) => self.certificates.get(by).ok_or(ChainError::NotAdmitted)?.member,
            None => self.overlay,
        };
        if !self.members.contains_key(member) {
            return Err(ChainError::NotAdmitted);
        }
        if signed.author != author
            || !spared.is_sorted()
            || !are_sound(rights.as_ref(), label.as_ref().and_then(Option::as_deref))
            || verifier.is_some_and(|it| !it.verify(signed))
        {
            return Err(ChainError::Broken);
        }
        if by.is_some() && source != Source::Stored {
            self.settle();
            let has_effect = self.admins_rights(*by, id).is_some();
            if !has_effect && source == Source::Handshake {
                return Err(ChainError::NotAdmitted);
            }
            if self.bytes >= if has_effect { 2 * self.bytes_max } else { self.bytes_max / 2 } {
                return Err(ChainError::Full);
            }
        }
        self.members.entry(*member).or_default().assignments.insert((*version, id));
        self.unsettled = true;
        Ok(())
    }

    pub(super) fn assignment(&self, id: FactId) -> Option<&Assignment> {
        if let Fact::Assignment(signed) = self.fact(id)? { Some(&signed.content) } else { None }
    }

    /// In order.
    pub(super) fn assignments_on(
        &self,
        member: NodeId,
    ) -> impl DoubleEndedIterator<Item = (FactId, &Assignment)> {
        let ids = self.members.get(&member).into_iter().flat_map(|member| &member.assignments);
        ids.filter_map(|&(_, id)| Some((id, self.assignment(id)?)))
    }

    pub(super) fn assignments(&self) -> impl Iterator<Item = (FactId, &Assignment)> {
        self.members.keys().flat_map(|&member| self.assignments_on(member))
    }

    /// The rights with which the holder of a certificate, or the overlay's key, signed a fact. None if it does not count.
    pub(super) fn rights_behind(&self, signer: Option<FactId>, fact: FactId) -> Option<&Arc<Rights>> {
        let Some(certificate) = signer else { return Some(&ALL) };
        let Authority { first, changes } = &self.certificates.get(&certificate)?.authority;
        let spares = |id| self.assignment(id).is_some_and(|it| it.spared.binary_search(&fact).is_ok());
        let earlier = changes.iter().take_while(|&&(id, _)| !spares(id));
        self.backs(certificate, fact).then(|| earlier.last().map_or(first, |(_, rights)| rights))
    }

    fn admins_rights(&self, signer: Option<FactId>, fact: FactId) -> Option<&Arc<Rights>> {
        self.rights_behind(signer, fact).filter(|rights| rights.has(Right::Admin))
    }

    /// Whether an assignment's author is above a certificate with this parent.
    pub(super) fn is_vertical(&self, by: Option<FactId>, parent: Option<FactId>) -> bool {
        by.is_none_or(|by| self.lineage(parent).any(|above| above == by))
    }

    /// The rights behind each assignment of rights by an admin, for judging those that are lateral.
    pub(super) fn lateral_bounds(&self) -> HashMap<FactId, Arc<Rights>> {
        let of_rights = self.assignments().filter(|(_, it)| it.rights.is_some());
        of_rights.filter_map(|(id, it)| Some((id, self.admins_rights(it.by, id)?.clone()))).collect()
    }

    /// It needs those above the certificate to have been judged.
    pub(super) fn authority(&self, id: FactId, indexed: &IndexedCertificate) -> Authority {
        let bound = self.rights_behind(indexed.parent, id);
        let first = bound.map(|bound| indexed.offer.rights.within(bound)).unwrap_or_default();
        let mut authority = Authority { first: first.into(), changes: Vec::new() };
        for (id, assignment) in self.assignments_on(indexed.member) {
            let Some(offered) = &assignment.rights else { continue };
            let rights = if self.is_vertical(assignment.by, indexed.parent) {
                self.admins_rights(assignment.by, id).map(|bound| offered.within(bound))
            } else {
                let bound = self.laterals.get(&id).filter(|_| !authority.present().has(Right::Admin));
                bound.map(|bound| offered.within(bound).within(&Rights::plain()))
            };
            authority.changes.extend(rights.map(|rights| (id, rights.into())));
        }
        authority
    }

    /// What the holder of a certificate, or the overlay's key, may give now.
    pub(crate) fn rights_of(&self, signer: Option<FactId>) -> Rights {
        let Some(certificate) = signer else { return Rights::all() };
        let valid = self.certificates.get(&certificate).filter(|it| it.validity == Validity::Valid);
        valid.map(|it| Rights::clone(it.authority.present())).unwrap_or_default()
    }

    /// A key that has joined by several tickets has what all of them give.
    pub(crate) fn terms(&self, member: NodeId) -> Option<Terms> {
        let mut certificates = self.members.get(&member)?.certificates.clone();
        certificates.sort_unstable();
        let all = certificates.iter().map(|id| Rights::clone(self.certificates[id].authority.present()));
        let rights = all.reduce(|rights, more| rights.within(&more))?;
        let mut assigned = self.assignments_on(member).rev();
        let assigned = assigned.find_map(|(id, it)| self.admins_rights(it.by, id).and(it.label.clone()));
        let label = assigned.unwrap_or_else(|| certificates.iter().find_map(|&id| self.first_label(id)));
        Some(Terms { rights, label })
    }

    /// The filters that a member had when it last had each right.
    pub(crate) fn last_filters(&self, member: NodeId) -> Rights {
        let mut all = Rights::all();
        for id in self.members.get(&member).into_iter().flat_map(|member| &member.certificates) {
            let Authority { first, changes } = &self.certificates[id].authority;
            let last = |right| changes.iter().rev().map(|(_, it)| it).chain([first]).find(|it| it.has(right));
            all = all.within(&Rights {
                publishes: last(Right::Publish).map(|it| it.publishes.clone()).unwrap_or_default(),
                reads: last(Right::Read).map(|it| it.reads.clone()).unwrap_or_default(),
                ..Rights::all()
            });
        }
        all
    }

    fn first_label(&self, id: FactId) -> Option<String> {
        let indexed = &self.certificates[&id];
        match indexed.is_founders {
            true => self.note_of(indexed.member)?.label.clone(),
            false => self.admins_rights(indexed.parent, id).and(indexed.offer.label.clone()),
        }
    }

    /// Whether the holder of a certificate, or the overlay's key, may make a member an admin or change an admin's rights.
    pub(crate) fn is_over(&self, signer: Option<FactId>, member: NodeId) -> bool {
        let mut certificates = self.members.get(&member).into_iter().flat_map(|member| &member.certificates);
        certificates.all(|id| self.is_vertical(signer, self.certificates[id].parent))
    }

    /// What to sign for a change. All that the member has signed so far is spared.
    pub(crate) fn draft_assignment(
        &self,
        by: Option<FactId>,
        member: NodeId,
        rights: Option<Rights>,
        label: Option<Option<String>>,
        now_us: u64,
    ) -> Assignment {
        let own =
            self.members.get(&member).filter(|_| rights.is_some()).map_or(&[][..], |it| &it.certificates);
        let is_own = |signer: Option<FactId>| signer.is_some_and(|signer| own.contains(&signer));
        let invited = self.certificates.iter().filter(|(_, it)| is_own(it.parent)).map(|(&id, _)| id);
        let assigned = self.assignments().filter(|(_, it)| is_own(it.by)).map(|(id, _)| id);
        let mut spared = Vec::from_iter(invited.chain(assigned));
        spared.sort_unstable();
        // One that does not count must not use up the versions.
        let last = self.assignments_on(member).rfind(|(id, it)| self.admins_rights(it.by, *id).is_some());
        let last = last.map_or(0, |(_, it)| it.version);
        Assignment { member, by, version: now_us.max(last.saturating_add(1)), rights, label, spared }
    }
}
