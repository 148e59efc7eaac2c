//! A node's keys and its proof of membership, in private files of their own.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use netx_schemas::{
    ChainError, Contact, Identity, NodeId, Ticket, decode, encode,
    membership::{Application, Basis, FOUNDING_EXPIRES_US, Fact, FactId, OverlayKey, Proof},
};
use netx_storage::{Folder, FolderError};
use netx_store::Clock;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::NetError;

const FILE: &str = "identity";
/// The file with the overlay's secret key. It is at the founder, until it is exported.
pub const OVERLAY_KEY_FILE: &str = "overlay-key";
/// In place of [`FILE`], once the node has left.
const LEFT_FILE: &str = "left";

#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    secret: [u8; 32],
    overlay: NodeId,
    proof: Proof,
    /// The ticket's contacts are here so that no crash leaves a member that knows nobody.
    bootstrap_contacts: Vec<Contact>,
}

impl Stored {
    fn application(&self) -> Option<&Application> {
        match &self.proof {
            Proof::Newcomer(application) => Some(application),
            Proof::Member(chain) => chain.iter().rev().find_map(|fact| match fact {
                Fact::Certificate(certificate) => Some(&certificate.application),
                _ => None,
            }),
        }
    }

    fn applying(identity: &Identity, ticket: &Ticket) -> Result<Self, NetError> {
        if ticket.expires_us() <= Clock::system().now_us() {
            return Err(NetError::Ticket(ChainError::Expired));
        }
        let proof = Proof::Newcomer(ticket.redeem(identity).into());
        Ok(Self {
            secret: identity.secret(),
            overlay: ticket.overlay(),
            proof,
            bootstrap_contacts: ticket.contacts(),
        })
    }

    /// The founder invites and admits itself, by a ticket that is then thrown away.
    fn founding(identity: &Identity, overlay: &Identity) -> Self {
        let own = Contact { id: identity.id(), addresses: Vec::new() };
        let ticket =
            Ticket::issue(overlay.id(), overlay, Basis::Key, rand::random(), FOUNDING_EXPIRES_US, [own]);
        let certificate = ticket.redeem(identity).admit(identity, 0).expect("it admits itself, and in time");
        let proof = Proof::Member(vec![Fact::Certificate(certificate.into())]);
        Self { secret: identity.secret(), overlay: overlay.id(), proof, bootstrap_contacts: Vec::new() }
    }
}

/// The id of the node in a data folder, unless that has no identity, or a damaged one.
pub fn stored_id(folder: &Path) -> Option<NodeId> {
    let stored: Stored = decode(&std::fs::read(folder.join(FILE)).ok()?).ok()?;
    Some(Identity::from_secret(stored.secret).id())
}

pub(crate) struct Credentials {
    pub(crate) identity: Identity,
    pub(crate) overlay: NodeId,
    /// The name of its certificate, also before it is admitted.
    pub(crate) certificate: FactId,
    folder: PathBuf,
    stored: Mutex<Stored>,
    /// Held while the file is written.
    writing: Mutex<()>,
}

/// What a start has made, and must save once it is sure to run.
#[derive(Default)]
pub(crate) struct Unsaved {
    identity: bool,
    pub(crate) overlay_key: Option<OverlayKey>,
}

impl Credentials {
    /// The folder's credentials, or new ones if it has never had any.
    pub(crate) fn obtain(
        folder: &Folder,
        ticket: Option<&Ticket>,
        has_run: bool,
    ) -> Result<(Arc<Self>, Unsaved), NetError> {
        if folder.read(LEFT_FILE)?.is_some() {
            return Err(NetError::Left(folder.path().into()));
        }
        let lost = || damaged(folder.path());
        let mut unsaved = Unsaved::default();
        let mut stored: Stored = match folder.read(FILE)? {
            Some(bytes) => decode(&bytes).map_err(|_| lost())?,
            None if has_run => return Err(lost()),
            None => {
                let identity = Identity::from_secret(rand::random());
                unsaved.identity = true;
                let found = || OverlayKey(Identity::from_secret(rand::random()));
                match ticket {
                    Some(ticket) => Stored::applying(&identity, ticket)?,
                    None => Stored::founding(&identity, &unsaved.overlay_key.insert(found()).0),
                }
            }
        };
        let identity = Identity::from_secret(stored.secret);
        let own = stored.application().filter(|it| it.member() == identity.id());
        let mut certificate = own.ok_or_else(lost)?.id();
        if let Some(ticket) = ticket {
            if ticket.overlay() != stored.overlay {
                return Err(NetError::OtherOverlay { ticket: ticket.overlay(), folder: stored.overlay });
            }
            // One that came too late, or to a member that cannot admit it, may try again with a new ticket.
            let offered = ticket.redeem(&identity).id();
            if matches!(stored.proof, Proof::Newcomer(_)) && offered != certificate {
                stored = Stored::applying(&identity, ticket)?;
                certificate = offered;
                unsaved.identity = true;
            }
        }
        let overlay = stored.overlay;
        let folder = folder.path().into();
        let stored = Mutex::new(stored);
        Ok((
            Arc::new(Self { identity, overlay, certificate, folder, stored, writing: Mutex::new(()) }),
            unsaved,
        ))
    }

    pub(crate) fn save(&self, unsaved: Unsaved) -> Result<(), FolderError> {
        if let Some(key) = unsaved.overlay_key {
            netx_storage::write(&self.folder, OVERLAY_KEY_FILE, format!("{}\n", key.reveal()).as_bytes())?;
        }
        if unsaved.identity {
            netx_storage::write(&self.folder, FILE, &encode(&*self.stored.lock()))
        } else {
            Ok(())
        }
    }

    /// Its application, or its chain as it was when it was admitted.
    pub(crate) fn proof(&self) -> Proof {
        self.stored.lock().proof.clone()
    }

    pub(crate) fn application(&self) -> Option<Box<Application>> {
        if let Proof::Newcomer(application) = &self.stored.lock().proof {
            Some(application.clone())
        } else {
            None
        }
    }

    /// Keeps the chain that the admitting member gave, unless another was first. This blocks.
    pub(crate) fn admitted(&self, chain: Vec<Fact>) -> Result<(), FolderError> {
        let _writing = self.writing.lock();
        if self.application().is_some() {
            let stored = Stored { proof: Proof::Member(chain), ..self.stored.lock().clone() };
            netx_storage::write(&self.folder, FILE, &encode(&stored))?;
            *self.stored.lock() = stored;
        }
        Ok(())
    }

    /// Deletes the node's key, which could otherwise still invite and revoke. This blocks.
    pub(crate) fn erase_key(&self) -> Result<(), FolderError> {
        netx_storage::write(&self.folder, LEFT_FILE, format!("{}\n", self.identity.id()).as_bytes())?;
        netx_storage::erase(&self.folder, FILE)
    }

    /// The members named in the ticket that this node joined with.
    pub(crate) fn bootstrap_contacts(&self) -> Vec<Contact> {
        self.stored.lock().bootstrap_contacts.clone()
    }

    pub(crate) fn damaged(&self) -> NetError {
        damaged(&self.folder)
    }
}

fn damaged(folder: &Path) -> NetError {
    NetError::Identity(folder.join(FILE))
}
