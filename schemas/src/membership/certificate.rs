//! One link of the chain from an overlay's key to a member.

use serde::{Deserialize, Serialize};

use super::{FactId, Terms};
use crate::{Identity, NodeId, Signable, Signed, Verifier};

/// The most certificates in a chain.
pub const GENERATIONS_MAX: usize = 128;
/// The founder's ticket is known by having expired at once.
pub const FOUNDING_EXPIRES_US: u64 = 1;
/// The most members that a ticket names.
pub(super) const DOORKEEPERS_MAX: usize = 4;

/// Why a node is not let in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum ChainError {
    /// Its chain starts at another key.
    #[error("the certificate chain belongs to another overlay")]
    OtherOverlay,
    /// Its chain has too many links.
    #[error("the chain is past the limit of {GENERATIONS_MAX} invitations; ask an earlier member to invite")]
    TooLong,
    /// A link is forged, or the last names somebody else.
    #[error("the certificate chain does not lead to the key that showed it")]
    Broken,
    /// A link hangs on one that is not known here.
    #[error("the inviter is not known as a member")]
    UnknownInviter,
    /// It came too late.
    #[error("the ticket has expired; ask for a new one")]
    Expired,
    /// It has not been admitted, and cannot be here.
    #[error("only the members that a ticket names can admit its holder")]
    NotAdmitted,
    /// Its ticket fell with a revocation.
    #[error(
        "the ticket is void, since its inviter may not invite, or it or a node that joined by it was revoked"
    )]
    TicketVoid,
    /// It was shut out, or fell with a node that was.
    #[error("its membership was revoked")]
    Revoked,
    /// It has departed.
    #[error("it has left the overlay")]
    Left,
    /// There is no room to record it.
    #[error("the overlay's membership log is full")]
    Full,
}

/// In whose name a ticket is issued, and on what terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Basis {
    /// The overlay's key, on plain terms.
    Key,
    /// The holder of this certificate, on plain terms.
    Member(FactId),
    /// Either of those, on other terms.
    Terms(Option<FactId>, Box<Terms>),
}

impl From<Option<FactId>> for Basis {
    fn from(parent: Option<FactId>) -> Self {
        parent.map_or(Self::Key, Self::Member)
    }
}

/// Its author invites whoever has a ticket's key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Grant {
    pub(super) basis: Basis,
    pub(super) ticket: NodeId,
    pub(super) expires_us: u64,
    /// Who may say that a newcomer came in time. They are named so that their word needs no chain of its own.
    pub(super) doorkeepers: Vec<NodeId>,
}

impl Signable for Grant {
    const DOMAIN: &'static str = "grant";
}

/// One party's signature under a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Endorsement {
    Ticket(FactId),
    /// Without it, anybody could put a node below itself and then revoke it.
    Member(FactId),
    Doorkeeper(FactId),
}

impl Signable for Endorsement {
    const DOMAIN: &'static str = "endorsement";
}

/// A newcomer's proof that it has a ticket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Application {
    grant: Signed<Grant>,
    by_ticket: Signed<Endorsement>,
    by_member: Signed<Endorsement>,
}

fn certificate_id(grant: &Signed<Grant>, member: NodeId) -> FactId {
    FactId::of("certificate", &(grant.author, &grant.content, member))
}

impl Application {
    pub(super) fn new(grant: Signed<Grant>, ticket: &Identity, member: &Identity) -> Self {
        let id = certificate_id(&grant, member.id());
        let by_ticket = Signed::new(ticket, Endorsement::Ticket(id));
        Self { grant, by_ticket, by_member: Signed::new(member, Endorsement::Member(id)) }
    }

    /// The name of the certificate that it becomes, whoever admits it.
    pub fn id(&self) -> FactId {
        certificate_id(&self.grant, self.member())
    }

    /// The newcomer.
    pub fn member(&self) -> NodeId {
        self.by_member.author
    }

    /// The key that issued the ticket.
    pub fn inviter(&self) -> NodeId {
        self.grant.author
    }

    /// The inviter's certificate. None if the inviter is the overlay's key.
    pub fn parent(&self) -> Option<FactId> {
        match self.grant.content.basis {
            Basis::Key => None,
            Basis::Member(parent) => Some(parent),
            Basis::Terms(parent, _) => parent,
        }
    }

    /// What the ticket offers. The newcomer gets no more of that than its inviter has.
    pub fn terms(&self) -> Terms {
        match &self.grant.content.basis {
            Basis::Terms(_, terms) => (**terms).clone(),
            _ if self.is_founders() => Terms { rights: super::Rights::all(), label: None },
            _ => Terms::plain(),
        }
    }

    /// Whether it is by the ticket that an overlay's key issues to the founder.
    pub fn is_founders(&self) -> bool {
        self.grant.content.basis == Basis::Key && self.grant.content.expires_us == FOUNDING_EXPIRES_US
    }

    /// The same for all that join by one ticket.
    pub fn ticket(&self) -> FactId {
        FactId::of(Grant::DOMAIN, &(self.grant.author, &self.grant.content))
    }

    /// Attests that the newcomer came while its ticket lasted, by the doorkeeper's clock.
    pub fn admit(self, doorkeeper: &Identity, now_us: u64) -> Result<Certificate, ChainError> {
        if !self.grant.content.doorkeepers.contains(&doorkeeper.id()) {
            return Err(ChainError::NotAdmitted);
        }
        if now_us >= self.grant.content.expires_us {
            return Err(ChainError::Expired);
        }
        let by_doorkeeper = Signed::new(doorkeeper, Endorsement::Doorkeeper(self.id()));
        Ok(Certificate { application: self, by_doorkeeper })
    }
}

/// An application that was admitted in time. It does not expire.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    /// What was admitted.
    pub application: Application,
    by_doorkeeper: Signed<Endorsement>,
}

impl Certificate {
    /// Whether all four parties signed it. That says nothing of whether the inviter is a member.
    #[must_use]
    pub fn is_genuine(&self, verifier: &Verifier) -> bool {
        let Self { application: Application { grant, by_ticket, by_member }, by_doorkeeper } = self;
        let id = self.application.id();
        let endorsements = [by_ticket, by_member, by_doorkeeper];
        let due = [Endorsement::Ticket(id), Endorsement::Member(id), Endorsement::Doorkeeper(id)];
        endorsements.map(|signed| signed.content) == due
            && by_ticket.author == grant.content.ticket
            && grant.content.doorkeepers.len() <= DOORKEEPERS_MAX
            && grant.content.doorkeepers.contains(&by_doorkeeper.author)
            && verifier.verify(grant)
            && endorsements.iter().all(|signed| verifier.verify(signed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(n: u8) -> Identity {
        Identity::from_secret([n; 32])
    }

    /// 1 invites 3 by the ticket 2, and 4 keeps the door.
    fn application() -> Application {
        let grant =
            Grant { basis: Basis::Key, ticket: key(2).id(), expires_us: 100, doorkeepers: vec![key(4).id()] };
        Application::new(Signed::new(&key(1), grant), &key(2), &key(3))
    }

    #[test]
    fn only_a_named_doorkeeper_admits_and_only_in_time() {
        assert!(application().admit(&key(4), 99).unwrap().is_genuine(&Verifier::default()));
        assert_eq!(application().admit(&key(4), 100), Err(ChainError::Expired));
        assert_eq!(application().admit(&key(5), 99), Err(ChainError::NotAdmitted));
    }

    #[test]
    fn no_party_can_stand_in_for_another() {
        let forgeries: [fn(&mut Certificate, FactId); 6] = [
            |it, id| it.by_doorkeeper = Signed::new(&key(3), Endorsement::Doorkeeper(id)),
            |it, id| it.by_doorkeeper = Signed::new(&key(2), Endorsement::Doorkeeper(id)),
            |it, id| it.by_doorkeeper = Signed::new(&key(4), Endorsement::Member(id)),
            |it, id| it.application.by_ticket = Signed::new(&key(4), Endorsement::Ticket(id)),
            |it, _| it.application.by_member.author = key(5).id(),
            |it, _| {
                it.application.grant.content.expires_us = 200;
                let extended = Application::new(it.application.grant.clone(), &key(2), &key(3));
                *it = extended.admit(&key(4), 150).unwrap();
            },
        ];
        for forge in forgeries {
            let mut certificate = application().admit(&key(4), 0).unwrap();
            forge(&mut certificate, application().id());
            assert!(!certificate.is_genuine(&Verifier::default()));
        }
    }
}
