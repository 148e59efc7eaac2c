//! Why a node is not part of its overlay.

use std::{io, net::SocketAddr, path::PathBuf};

use netx_rendezvous::StoreError;
use netx_schemas::{ChainError, NodeId};

use super::settings::LABEL_BYTES_MAX;
use crate::folder::FolderError;

/// The network could not start, or the overlay would not have this node.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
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
#[non_exhaustive]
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
    Stranger(ChainError),
}
