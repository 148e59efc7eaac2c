//! The log of subscriptions' events.
//!
//! A transaction of the `writer` gives each subscription a `chunk` of events, and notes them as `seen`. The documents
//! are stored once, as `bodies`: first in the `tail`, and then in compressed `files`, which `jobs` write. Events hold
//! `references` to them. A file is deleted with its last reference and written again once it is half garbage, so a
//! subscription that nobody reads keeps little more than its own documents. A `broadcast` stands for the chunks of many
//! subscriptions until those are written.

mod bodies;
mod broadcast;
mod chunk;
mod files;
mod jobs;
mod references;
pub(crate) mod repair;
mod seen;
mod tail;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use self::{
    bodies::Bodies,
    broadcast::{Broadcast, BroadcastRow},
    chunk::{Chunk, End, StoredEvent, StoredKind},
    seen::{Cause, Novelty, forget_publisher, highest_numbers},
    tail::Received,
    writer::LogWriter,
};
