//! A node's keys and its proof of membership, in one private file that is written once.

use netx_schemas::{Chain, Contact, Identity, Ticket, Verifier, decode, encode};
use serde::{Deserialize, Serialize};

use super::NetError;
use crate::folder::{Folder, FolderError};

const FILE: &str = "identity";

#[derive(Serialize, Deserialize)]
struct Stored {
    secret: [u8; 32],
    chain: Chain,
    origin: Origin,
}

#[derive(Serialize, Deserialize)]
enum Origin {
    Founded {
        overlay_secret: [u8; 32],
    },
    /// The ticket's contacts are here so that no crash leaves a member that knows nobody.
    Invited {
        contacts: Vec<Contact>,
    },
}

pub(super) struct Credentials {
    pub(super) identity: Identity,
    stored: Stored,
    is_new: bool,
}

impl Credentials {
    /// The folder's credentials, or new ones if it has never had any.
    pub(super) fn obtain(folder: &Folder, ticket: Option<&Ticket>, has_run: bool) -> Result<Self, NetError> {
        let lost = || NetError::Identity(folder.path().join(FILE));
        let credentials = match folder.read(FILE)? {
            Some(bytes) => Self::parse(&bytes).ok_or_else(lost)?,
            None if has_run => return Err(lost()),
            None => Self::generate(ticket)?,
        };
        let overlay = credentials.chain().overlay();
        match ticket.map(Ticket::overlay) {
            Some(ticket) if ticket != overlay => Err(NetError::OtherOverlay { ticket, folder: overlay }),
            _ => Ok(credentials),
        }
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let stored: Stored = decode(bytes).ok()?;
        let identity = Identity::from_secret(stored.secret);
        stored.chain.verify(stored.chain.overlay(), identity.id(), &Verifier::default()).ok()?;
        Some(Self { identity, stored, is_new: false })
    }

    fn generate(ticket: Option<&Ticket>) -> Result<Self, NetError> {
        let identity = Identity::from_secret(rand::random());
        let (chain, origin) = match ticket {
            Some(ticket) => {
                let chain = ticket.redeem(identity.id()).map_err(NetError::Ticket)?;
                (chain, Origin::Invited { contacts: ticket.contacts().to_vec() })
            }
            None => {
                let overlay_secret = rand::random();
                let chain = Chain::found(&Identity::from_secret(overlay_secret), identity.id());
                (chain, Origin::Founded { overlay_secret })
            }
        };
        Ok(Self { stored: Stored { secret: identity.secret(), chain, origin }, identity, is_new: true })
    }

    pub(super) fn save(&self, folder: &Folder) -> Result<(), FolderError> {
        if self.is_new { folder.write(FILE, &encode(&self.stored)) } else { Ok(()) }
    }

    pub(super) fn chain(&self) -> &Chain {
        &self.stored.chain
    }

    /// The members named in the ticket that this node first joined with.
    pub(super) fn sponsors(&self) -> &[Contact] {
        match &self.stored.origin {
            Origin::Invited { contacts } => contacts,
            Origin::Founded { .. } => &[],
        }
    }
}
