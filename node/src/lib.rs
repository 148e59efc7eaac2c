//! Publish, subscribe and search for XML by content, with no broker.
//!
//! A [`Node`] is one member of a private overlay. It publishes documents, and receives those that match
//! its XPath filters from wherever they were published.
//!
//! ```no_run
#![doc = include_str!("../examples/listen.rs")]
//! ```
//!
//! | Feature | Adds | By default |
//! |---|---|---|
//! | `http` | `Server`, which offers the same over HTTP, and webhooks | On |
//! | `cli` | The `netx` command | On |
//!
//! Those types that serialise do so as the HTTP API's requests and replies.

mod aside;
mod backup;
mod collections;
mod config;
mod disk;
mod error;
mod event;
mod explain;
mod filter;
mod folder;
#[cfg(feature = "http")]
mod http;
mod invite;
mod lifetimes;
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
#[cfg(feature = "http")]
mod webhooks;

pub use aside::SetAside;
pub use collections::{Added, Collection, Refused};
pub use config::{Config, Ticket};
pub use error::{Error, ErrorCode};
pub use event::{Document, Event, GapReason};
pub use explain::Explanation;
pub use filter::Filter;
#[cfg(feature = "http")]
pub use http::{Server, ServerConfig};
pub use invite::{Invitation, Invite};
pub use members::{Member, MemberState, Revocation, Revoked};
pub use netx_schemas::{DocumentId, NodeId, ParseIdError};
pub use node::Node;
pub use overlay_key::OverlayKey;
pub use publish::{Publication, Receipt};
pub use pull::{Hit, Page, Query};
pub use reader::Events;
pub use search::Search;
#[doc(hidden)]
pub use search::Step;
pub use senders::Sender;
pub use split::{Record, Split};
pub use status::{Peer, Status};
pub use subscribe::{Heard, Subscribed, Subscription, SubscriptionStatus, WebhookStatus};
pub use trace::{Hop, HopState, Trace, Tree};
#[cfg(feature = "http")]
pub use webhooks::Webhook;
#[cfg(feature = "http")]
#[doc(hidden)]
pub use webhooks::client as web_client;
