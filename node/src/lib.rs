//! Publish, subscribe and search for XML by content, with no broker.
//!
//! A [`Node`] is one member of a private overlay. It publishes documents, and receives those that match
//! its XPath filters from wherever they were published.
//!
//! ```no_run
//! use netx::{Config, Event, Node};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), netx::Error> {
//!     let node = Node::open("data", Config::default()).await?;
//!     let mut alerts = node.subscribe("/alert[info/severity = 'Extreme']").await?;
//!     loop {
//!         if let Event::Document(alert) = alerts.next().await? {
//!             println!("{}", alert.xml);
//!         }
//!     }
//! }
//! ```
//!
//! [`Server`] offers the same over HTTP. The types here serialise as its requests and replies.

mod collections;
mod config;
mod disk;
mod error;
mod event;
mod filter;
mod folder;
mod http;
mod invite;
mod members;
mod net;
mod node;
mod overlay_key;
mod period;
mod publish;
mod pull;
mod reader;
mod search;
mod senders;
mod split;
mod status;
mod subscribe;
mod text;
mod trace;

pub use collections::{Added, Collection, Refused};
pub use config::{Config, Ticket};
pub use error::{Error, ErrorCode};
pub use event::{Document, Event, GapReason};
pub use filter::Filter;
pub use http::{Server, ServerConfig};
pub use invite::{Invitation, Invite};
pub use members::{Member, MemberState, Revocation, Revoked};
pub use netx_schemas::{DocumentId, NodeId};
pub use node::Node;
pub use overlay_key::OverlayKey;
pub use publish::{Publication, Receipt};
pub use pull::{Hit, Page, Query};
pub use reader::Events;
pub use search::{Search, Step};
pub use senders::Sender;
pub use split::{Record, Split};
pub use status::{Peer, Status};
pub use subscribe::{Heard, Subscribed, Subscription, SubscriptionStatus};
pub use trace::{Hop, HopState, Trace, Tree};
