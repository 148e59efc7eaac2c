//! What crosses the wire and rests on disk: versioned serde types in postcard, signed with ed25519.

pub mod act;
pub mod call;
pub mod census;
pub mod chunks;
mod codec;
pub mod collections;
pub mod deliver;
pub mod delivery;
pub mod envelope;
pub mod hints;
mod id;
mod identity;
pub mod membership;
pub mod pull;
pub mod shard;
mod signed;
pub mod tally;
pub mod words;

pub use codec::{
    DecodeError, FOLDER_VERSION, MESSAGE_OVERHEAD_BYTES_MAX, WIRE_VERSION, decode, encode, pack, unpack,
};
pub use id::{DocumentId, NodeId, ParseIdError, Point, Principal};
pub use identity::{Identity, PairKey, Tag};
pub use membership::{ChainError, Contact, Hello, Ticket, TicketError};
pub use signed::{Signable, Signed, Verifier};
