//! The membership log: all that this node knows of who has joined, left or been revoked, and what follows from it.
//!
//! It is a set of signed facts, so any two nodes that have the same facts agree, in whatever order they
//! learned them. Certificates form a tree under the overlay's key. A revocation counts only while its author
//! does, and comes from above its target, so one pass from the root settles who is in. A second pass settles `rights`.

mod digest;
mod rights;
#[cfg(test)]
mod tests;
mod validity;
mod views;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    iter, mem,
    sync::Arc,
};

use netx_rendezvous::{Role, Standing};
use netx_schemas::{
    ChainError, NodeId, Signed, Verifier, encode,
    membership::{Certificate, Fact, FactId, GENERATIONS_MAX, Note, Revocation, Rights, Terms},
};

pub use self::views::Entry;
use self::{digest::Index, rights::Authority};
use crate::label::is_label;

/// Over 35,000 members. Past half of it, the void certificates are forgotten. Revocations
/// may take as much again, and those under the overlay's key are never refused.
const BYTES_MAX: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Validity {
    Valid,
    /// What its revocations spare still counts.
    Revoked,
    /// Its inviter had no right, or a revocation of another certificate took it along. So is everything below it.
    Void,
}

/// A certificate's position in the tree, and whether it counts.
struct IndexedCertificate {
    member: NodeId,
    parent: Option<FactId>,
    ticket: FactId,
    offer: Terms,
    is_founders: bool,
    validity: Validity,
    authority: Authority,
}

/// A revocation's author, and whether it counts.
struct IndexedRevocation {
    /// Its author's certificate. None for the overlay's key.
    by: Option<FactId>,
    in_force: bool,
}

#[derive(Default)]
struct Member {
    /// One, unless its key has joined by several tickets.
    certificates: Vec<FactId>,
    note: Option<FactId>,
    /// Those that are about it, each with its version.
    assignments: BTreeSet<(u64, FactId)>,
    /// As it was last reported.
    standing: Option<Standing>,
}

/// Where a fact comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// This node's store.
    Stored,
    /// A connected member.
    Member,
    /// A node that has yet to be let in, and must not leave anything behind if it is not.
    Handshake,
}

pub(crate) struct MembershipLog {
    overlay: NodeId,
    /// By position, in the order of learning, so each comes after those that it depends on.
    facts: BTreeMap<u64, (FactId, Fact)>,
    next_position: u64,
    index: Index,
    bytes: usize,
    bytes_max: usize,
    certificates: HashMap<FactId, IndexedCertificate>,
    members: BTreeMap<NodeId, Member>,
    revocations: HashMap<FactId, IndexedRevocation>,
    /// Revocations, by the ticket of their target.
    revocations_on: HashMap<FactId, Vec<FactId>>,
    /// Revocations, by the certificate of their author.
    revocations_by: HashMap<FactId, Vec<FactId>>,
    /// The rights behind the lateral assignments that count.
    laterals: HashMap<FactId, Arc<Rights>>,
    /// A revocation or an assignment has come that the validities do not show yet.
    unsettled: bool,
    /// The positions to write to the store, or to delete from it.
    unsaved: BTreeSet<u64>,
    /// The standings that have changed since they were last taken.
    changed: BTreeMap<NodeId, Standing>,
}

impl MembershipLog {
    pub(crate) fn new(overlay: NodeId) -> Self {
        Self {
            overlay,
            facts: BTreeMap::new(),
            next_position: 0,
            index: Index::default(),
            bytes: 0,
            bytes_max: BYTES_MAX,
            certificates: HashMap::new(),
            members: BTreeMap::new(),
            revocations: HashMap::new(),
            revocations_on: HashMap::new(),
            revocations_by: HashMap::new(),
            unsettled: false,
            unsaved: BTreeSet::new(),
            laterals: HashMap::new(),
            changed: BTreeMap::new(),
        }
    }

    /// Takes back what [`MembershipLog::take_unsaved`] gave out, in order of position.
    pub(crate) fn restore(&mut self, position: u64, fact: Fact, verifier: &Verifier) {
        self.next_position = position;
        if self.add(fact, Source::Stored, verifier) == Ok(true) {
            self.unsaved.remove(&position);
        } else {
            self.unsaved.insert(position);
        }
        self.next_position = position + 1;
    }

    /// Whether the fact is news. Call [`MembershipLog::settle`] after the last of a batch.
    pub(crate) fn add(
        &mut self,
        fact: Fact,
        source: Source,
        verifier: &Verifier,
    ) -> Result<bool, ChainError> {
        let id = fact.id();
        if self.contains(id) {
            return Ok(false);
        }
        let verifier = (source != Source::Stored).then_some(verifier);
        let is_news = match &fact {
            Fact::Certificate(certificate) => {
                self.add_certificate(id, certificate, source, verifier).map(|()| true)?
            }
            Fact::Note(note) => self.add_note(id, note, verifier)?,
            Fact::Revocation(revocation) => {
                self.add_revocation(id, revocation, source, verifier).map(|()| true)?
            }
            Fact::Assignment(assignment) => {
                self.add_assignment(id, assignment, source, verifier).map(|()| true)?
            }
        };
        if is_news {
            self.bytes += encode(&fact).len();
            self.index.insert(id, self.next_position);
            self.unsaved.insert(self.next_position);
            let author = if let Fact::Note(note) = &fact { Some(note.author) } else { None };
            self.facts.insert(self.next_position, (id, fact));
            self.next_position += 1;
            author.inspect(|author| self.report(*author));
        }
        Ok(is_news)
    }

    fn add_certificate(
        &mut self,
        id: FactId,
        certificate: &Certificate,
        source: Source,
        verifier: Option<&Verifier>,
    ) -> Result<(), ChainError> {
        if source != Source::Stored {
            self.settle();
        }
        let application = &certificate.application;
        let member = application.member();
        let parent = application.parent();
        let ticket = application.ticket();
        let inviter = match parent {
            Some(parent) => self.certificates.get(&parent).ok_or(ChainError::UnknownInviter)?.member,
            None => self.overlay,
        };
        let offer = application.terms();
        if application.inviter() != inviter
            || !rights::are_sound(Some(&offer.rights), offer.label.as_deref())
            || verifier.is_some_and(|it| !certificate.is_genuine(it))
        {
            return Err(ChainError::Broken);
        }
        if self.lineage(parent).count() >= GENERATIONS_MAX {
            return Err(ChainError::TooLong);
        }
        let mut indexed = IndexedCertificate {
            member,
            parent,
            ticket,
            offer,
            is_founders: application.is_founders(),
            validity: Validity::Valid,
            authority: Authority::default(),
        };
        indexed.validity = self.validity(id, &indexed);
        indexed.authority = self.authority(id, &indexed);
        match source {
            Source::Stored => {}
            _ if indexed.validity == Validity::Void && (source == Source::Handshake || self.is_crowded()) => {
                return Err(ChainError::Revoked);
            }
            _ if self.bytes >= self.bytes_max => return Err(ChainError::Full),
            _ => {}
        }
        self.certificates.insert(id, indexed);
        self.members.entry(member).or_default().certificates.push(id);
        self.report(member);
        Ok(())
    }

    fn add_note(
        &mut self,
        id: FactId,
        note: &Signed<Note>,
        verifier: Option<&Verifier>,
    ) -> Result<bool, ChainError> {
        if self.note_of(note.author).is_some_and(|known| *known >= note.content) {
            return Ok(false);
        }
        let member = self.members.get_mut(&note.author).ok_or(ChainError::NotAdmitted)?;
        if !note.content.label.as_deref().is_none_or(is_label) || verifier.is_some_and(|it| !it.verify(note))
        {
            return Err(ChainError::Broken);
        }
        if let Some(replaced) = member.note.replace(id) {
            self.remove(replaced);
        }
        Ok(true)
    }

    fn add_revocation(
        &mut self,
        id: FactId,
        revocation: &Signed<Revocation>,
        source: Source,
        verifier: Option<&Verifier>,
    ) -> Result<(), ChainError> {
        let Revocation { target, spared } = &revocation.content;
        let indexed = self.certificates.get(target).ok_or(ChainError::NotAdmitted)?;
        let by = match revocation.author == self.overlay {
            true => None,
            false => Some(self.certificate_above(*target, revocation.author).ok_or(ChainError::Broken)?),
        };
        if !spared.is_sorted() || verifier.is_some_and(|it| !it.verify(revocation)) {
            return Err(ChainError::Broken);
        }
        if let Some(by) = by.filter(|_| source != Source::Stored) {
            let has_effect = indexed.validity != Validity::Void && self.backs(by, id);
            if self.bytes >= if has_effect { 2 * self.bytes_max } else { self.bytes_max / 2 } {
                return Err(ChainError::Full);
            }
        }
        self.revocations_on.entry(indexed.ticket).or_default().push(id);
        by.inspect(|by| self.revocations_by.entry(*by).or_default().push(id));
        self.revocations.insert(id, IndexedRevocation { by, in_force: true });
        self.unsettled = true;
        Ok(())
    }

    fn remove(&mut self, id: FactId) {
        let Some(position) = self.index.remove(id) else { return };
        self.bytes -= self.facts.remove(&position).map_or(0, |(_, fact)| encode(&fact).len());
        self.unsaved.insert(position);
    }

    fn is_crowded(&self) -> bool {
        self.bytes >= self.bytes_max / 2
    }

    /// A certificate and those above it.
    fn lineage(&self, from: Option<FactId>) -> impl Iterator<Item = FactId> {
        iter::successors(from, |id| self.certificates.get(id)?.parent)
    }

    /// The highest certificate of `member` above `target`.
    fn certificate_above(&self, target: FactId, member: NodeId) -> Option<FactId> {
        self.lineage(Some(target)).skip(1).filter(|id| self.certificates[id].member == member).last()
    }

    fn fact(&self, id: FactId) -> Option<&Fact> {
        self.facts.get(&self.index.position(id)?).map(|(_, fact)| fact)
    }

    fn revocation(&self, id: FactId) -> Option<&Revocation> {
        if let Fact::Revocation(signed) = self.fact(id)? { Some(&signed.content) } else { None }
    }

    fn report(&mut self, node: NodeId) {
        let standing = self.role(node).zip(self.terms(node)).map(|(role, terms)| Standing { role, terms });
        if let Some(member) = self.members.get_mut(&node).filter(|member| member.standing != standing) {
            member.standing.clone_from(&standing);
            self.changed.extend(standing.map(|standing| (node, standing)));
        }
    }

    pub(crate) fn standings(&self) -> Vec<(NodeId, Standing)> {
        self.members.iter().filter_map(|(&id, member)| Some((id, member.standing.clone()?))).collect()
    }

    pub(crate) fn contains(&self, id: FactId) -> bool {
        self.index.position(id).is_some()
    }

    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn note_of(&self, member: NodeId) -> Option<&Note> {
        let id = self.members.get(&member)?.note?;
        if let Fact::Note(signed) = self.fact(id)? { Some(&signed.content) } else { None }
    }

    /// None for a stranger.
    pub(crate) fn role(&self, member: NodeId) -> Option<Role> {
        let is_out = self
            .members
            .get(&member)?
            .certificates
            .iter()
            .any(|id| self.certificates[id].validity != Validity::Valid);
        Some(match self.note_of(member) {
            _ if is_out => Role::Revoked,
            Some(Note { left: true, .. }) => Role::Left,
            Some(Note { outbound_only: true, .. }) => Role::OutboundOnly,
            _ => Role::Holder,
        })
    }

    pub(crate) fn take_changed(&mut self) -> BTreeMap<NodeId, Standing> {
        mem::take(&mut self.changed)
    }

    /// Each position that has changed, with the fact that is there now.
    pub(crate) fn take_unsaved(&mut self) -> Vec<(u64, Option<Fact>)> {
        let positions = mem::take(&mut self.unsaved).into_iter();
        positions
            .map(|position| (position, self.facts.get(&position).map(|(_, fact)| fact.clone())))
            .collect()
    }
}
