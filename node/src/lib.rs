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

mod api;
#[cfg(feature = "http")]
mod backoff;
mod error;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "http")]
mod webhooks;

#[doc(hidden)]
pub use api::plan::Step;
pub use api::{
    check::{Checked, Damage},
    collections::{Added, Addition, Collection, Refused},
    config::{Config, Ticket},
    counts::{Counts, Group, Grouping},
    csv::csv_header,
    dead_letters::SetAside,
    doctor::{Finding, Severity},
    event::{Document, Event, GapReason},
    events::Events,
    explain::Explanation,
    exploration::{Exploration, PathSummary, ValueCount},
    filter::Filter,
    grant::{Grant, Granted},
    invite::{Invitation, Invite},
    members::{Lacked, Member, MemberState, Revocation, Revoked},
    moment::Moment,
    node::Node,
    overlay_key::OverlayKey,
    page::{Hit, Page, Value},
    party::Party,
    publish::{Publication, Receipt},
    query::Query,
    schema::Schemas,
    search::Search,
    senders::Sender,
    sharing::{Delivery, Fetch, Worker},
    sources::SourceStatus,
    split::{Record, Split},
    status::{Backlog, DiskUsage, Lag, Peer, Status},
    subscription::{Heard, Subscribed, Subscription, SubscriptionStatus, WebhookStatus},
    trace::{Hop, HopState, Trace, Tree},
};
pub use error::{Error, ErrorCode};
#[cfg(feature = "http")]
pub use http::{Server, ServerConfig};
pub use netx_dissemination::CitationRule;
pub use netx_schemas::{DocumentId, NodeId, ParseIdError, membership::Right};
#[cfg(feature = "http")]
pub use webhooks::Webhook;
#[cfg(feature = "http")]
#[doc(hidden)]
pub use webhooks::client as web_client;

/// What the `netx` command shares with the library. It may change in any version.
#[cfg(feature = "http")]
#[doc(hidden)]
pub mod internal {
    pub use netx_search::collections::SegmentSize;

    pub use crate::{
        api::{
            dump::DUMP_START,
            explain::{analyse, context_now},
            sources::SourceReport,
        },
        backoff::Backoff,
        error::record_location,
    };
}
