//! Why a node is not part of its overlay.

use std::{io, net::SocketAddr, path::PathBuf};

use netx_rendezvous::Denied;
use netx_schemas::{
    ChainError, NodeId,
    membership::{Right, Terms},
};
use netx_storage::FolderError;
use netx_store::StoreError;

use crate::label::LABEL_BYTES_MAX;

/// The network could not start, or the overlay would not have this node.
#[derive(Debug, thiserror::Error)]
pub enum NetError {
    /// The socket could not be opened.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address that was tried.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The address to advertise is none.
    #[error(
        "cannot advertise {0:?}: it must be HOST:PORT, such as node.example.org:4470 or [2001:db8::1]:4470"
    )]
    Advertise(String),
    /// The label is too long, or would not print.
    #[error("a label is at most {LABEL_BYTES_MAX} bytes, with no control characters")]
    Label,
    /// It was asked to do what only a node that can be dialled does.
    #[error("an outbound-only node {0}")]
    OutboundOnly(&'static str),
    /// The key is not that of this node's overlay.
    #[error("the key is that of another overlay ({key:.8}) than this node's ({folder:.8})")]
    OtherKey {
        /// The key's public half.
        key: NodeId,
        /// The overlay that the node is a member of.
        folder: NodeId,
    },
    /// The folder's node has departed.
    #[error("the node of {} has left its overlay for good: start anew in an empty folder", .0.display())]
    Left(PathBuf),
    /// Only a member can invite and revoke.
    #[error("this node is not a member: {0}")]
    NoMember(&'static str),
    /// The revocation would not count.
    #[error("{0:.8} can be revoked only by the member that invited it, one above that, or the overlay's key")]
    NotAbove(NodeId),
    /// Nobody passes on more than it has.
    #[error(transparent)]
    Denied(#[from] Denied),
    /// The assignment would not count.
    #[error(
        "the right `admin` of {0:.8}, and an admin's other rights, can be changed only from above it, or with the overlay's key"
    )]
    NotOverAdmin(NodeId),
    /// A filter was given for a right that was not.
    #[error("a filter on `{0}` needs that right among those given")]
    IdleFilter(Right),
    /// The filters are too long.
    #[error("a member's filters are past the limit of {} bytes", Terms::BYTES_MAX)]
    RightsTooLarge,
    /// The revocation would shut out its own author.
    #[error("that would revoke this node itself: revoke from another, or leave")]
    RevokingSelf,
    /// The membership log did not take a revocation or an assignment.
    #[error("cannot record that without the overlay's key: {0}")]
    Unrecorded(ChainError),
    /// A departure reached nobody.
    #[error("no other member has confirmed that this node leaves: try again when one is up")]
    LeaveUnconfirmed,
    /// The data folder already belongs to an overlay, and the ticket to a different one.
    #[error("the ticket is for another overlay ({ticket:.8}) than this data folder's ({folder:.8})")]
    OtherOverlay {
        /// The overlay that the ticket invites to.
        ticket: NodeId,
        /// The overlay that the node is a member of.
        folder: NodeId,
    },
    /// The ticket cannot make a member.
    #[error("cannot join with this ticket: {0}")]
    Ticket(ChainError),
    /// The node's keys are gone or unreadable.
    #[error("{} is missing or damaged: restore it, or start anew in an empty folder", .0.display())]
    Identity(PathBuf),
    /// A member was reached, and no connection came of it.
    #[error("cannot join through {peer:.8}: {refusal}")]
    Refused {
        /// The member.
        peer: NodeId,
        /// The reason.
        refusal: Refusal,
    },
    /// The node was stopped first.
    #[error("the node has stopped")]
    Stopped,
    /// A file in the data folder failed.
    #[error(transparent)]
    Folder(#[from] FolderError),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Why two nodes that reached each other did not connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// They would not understand each other.
    #[error("it speaks wire version {theirs}, and this node speaks version {ours}")]
    Version {
        /// The peer's version.
        theirs: u32,
        /// This node's.
        ours: u32,
    },
    /// The peer did not accept this node's chain.
    #[error("it refused this node: {0}")]
    NotAdmitted(ChainError),
    /// This node did not accept the peer's.
    #[error("it is not a member: {0}")]
    NotMember(ChainError),
}

impl Refusal {
    /// Whether this node itself is out, so that trying again is unlikely to help.
    pub fn is_final(self) -> bool {
        use ChainError::{Expired, Left, Revoked, TicketVoid};
        matches!(self, Self::NotAdmitted(Expired | TicketVoid | Revoked | Left))
    }
}
