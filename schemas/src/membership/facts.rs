//! The signed statements about members, of which every member keeps a copy.

use serde::{Deserialize, Serialize};

use super::{Certificate, FactId, Rights};
use crate::{NodeId, Signable, Signed};

/// A statement about a member.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fact {
    /// It has joined.
    Certificate(Box<Certificate>),
    /// It says this of itself.
    Note(Signed<Note>),
    /// It is shut out.
    Revocation(Signed<Revocation>),
    /// An admin has changed its rights or its label.
    Assignment(Box<Signed<Assignment>>),
}

impl Fact {
    /// Its name. Signatures are no part of that, so signing again makes no new fact.
    pub fn id(&self) -> FactId {
        match self {
            Self::Certificate(certificate) => certificate.application.id(),
            Self::Note(note) => FactId::of(Note::DOMAIN, &(note.author, &note.content)),
            Self::Revocation(order) => FactId::of(Revocation::DOMAIN, &(order.author, &order.content)),
            Self::Assignment(order) => FactId::of(Assignment::DOMAIN, &(order.author, &order.content)),
        }
    }
}

/// What a member says of itself. The greater note replaces the lesser, so leaving is final.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Note {
    /// It has left for good.
    pub left: bool,
    /// Rises with each change.
    pub version: u64,
    /// Its name for people.
    pub label: Option<String>,
    /// It cannot be dialled, except through a relay.
    pub outbound_only: bool,
}

impl Signable for Note {
    const DOMAIN: &'static str = "note";
}

/// Voids a certificate, by the overlay's key or by that of a member above it.
///
/// The revoked node still has its key and its ticket, and could put any date on what it signs with them. So
/// all that depends on either falls, except what the revocation names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocation {
    /// The certificate.
    pub target: FactId,
    /// What still counts, in ascending order: certificates from its ticket or from the tickets that its
    /// holder issued, and the revocations and assignments that its holder made.
    pub spared: Vec<FactId>,
}

impl Signable for Revocation {
    const DOMAIN: &'static str = "revocation";
}

/// Changes what a member is entitled to. Of two, the one with the higher version applies later.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    /// The member.
    pub member: NodeId,
    /// Its author's certificate. None for the overlay's key.
    pub by: Option<FactId>,
    /// Rises with each change.
    pub version: u64,
    /// Its rights from now on, if they change.
    pub rights: Option<Rights>,
    /// Its vouched label from now on, if that changes.
    pub label: Option<Option<String>>,
    /// The certificates and assignments that the member has signed so far, in ascending order. They keep what it could
    /// give before. As with a [`Revocation`], no date could tell them from later ones.
    pub spared: Vec<FactId>,
}

impl Signable for Assignment {
    const DOMAIN: &'static str = "assignment";
}
