//! How a document reaches its subscribers.
//!
//! The `publisher` side logs a document, matches it against the profiles that it has read, and owes it
//! to each matching node until that node acknowledges. It goes down a `tree` first; whatever that misses
//! is sent again directly, or left sealed in a mailbox. The `subscriber` side takes each publisher's
//! deliveries in order and turns them into events. What either has `stored` is sealed into segments, and announced.

mod audiences;
mod citations;
mod dissemination;
mod draft;
mod expiry;
mod format_1;
#[cfg(test)]
mod memory_store;
mod publisher;
mod reception;
mod relay;
mod repair;
mod schedule;
mod settings;
mod stored;
mod subscriber;
mod transfer;
mod tree;
mod trial;

pub use citations::{CitationRule, CitationRules, RuleError};
pub use dissemination::{Dissemination, Status};
pub use draft::{Draft, Drafter, PublishError, PublishOptions, Receipt};
pub use format_1::migrate;
pub use netx_schemas::delivery::{GapReason, TreeKind};
pub use publisher::{Hop, Outcome, Trace};
pub use repair::repair;
pub use settings::{Settings, inline_budget};
pub use stored::{Announcer, Checkpointer};
pub use subscriber::{
    Conduct, Event, EventKind, Lag, Latest, Names, SubscribeOptions, Subscribed, SubscriptionError,
    SubscriptionInfo,
};
pub use transfer::{Download, NoRoom, Transfers};
