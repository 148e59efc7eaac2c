//! The lines of the replies that are streams.

use std::io::Write;

use axum::http::{HeaderMap, header};
use data_encoding::BASE64;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Error, Event, Lacked, Receipt};

pub(super) const JSON_LINES: &str = "application/x-ndjson";
pub(super) const SERVER_SENT: &str = "text/event-stream";

/// What became of one document of a batch.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "BatchLine")]
pub(super) enum Outcome {
    Published(Receipt),
    Refused {
        error: Error,
        /// The request ends here, and no later document was taken.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        fatal: bool,
    },
}

impl From<Result<Receipt, Error>> for Outcome {
    fn from(outcome: Result<Receipt, Error>) -> Self {
        outcome.map_or_else(|error| Self::Refused { error, fatal: false }, Self::Published)
    }
}

pub(super) fn line(value: &impl Serialize, mut lines: Vec<u8>) -> Vec<u8> {
    serde_json::to_writer(&mut lines, value).expect("a line's keys are all text");
    lines.push(b'\n');
    lines
}

/// An event, with what only some readers get.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StreamedEvent")]
pub(super) struct EventJson<'a> {
    #[serde(flatten)]
    pub(super) event: &'a Event,
    /// With `exact`, a document's exact bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) base64: Option<String>,
    /// If it is set aside, how its handler failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) failure: Option<&'a str>,
    /// If it was fetched, which attempt at it this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) attempt: Option<u32>,
}

impl<'a> EventJson<'a> {
    pub(super) fn of(event: &'a Event, exact: bool) -> Self {
        let base64 = match event {
            Event::Document(document) if exact => document.bytes().map(|bytes| BASE64.encode(bytes)),
            _ => None,
        };
        Self { event, base64, failure: None, attempt: None }
    }
}

/// A line among events that is none, and is not acknowledged.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Signal {
    /// The stream has been silent for 10 seconds.
    Keepalive,
    /// The stream ends, for this cause.
    Error { error: Error },
    /// With `since`, these members may store earlier matches and do not answer now.
    Incomplete { lacks: Vec<Lacked> },
    /// All the publishers that the subscription names have left or been revoked.
    PublishersGone,
}

/// One line of a stream of events.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes them")]
pub(super) enum EventLine {
    Event(EventJson<'static>),
    Signal(Signal),
}

/// Lines that are waiting to be sent, as JSON lines or as server-sent events.
pub(super) struct Chunk {
    is_server_sent: bool,
    pub(super) bytes: Vec<u8>,
}

impl Chunk {
    pub(super) fn for_request(headers: &HeaderMap) -> Self {
        let mut accepted = headers.get_all(header::ACCEPT).iter().filter_map(|types| types.to_str().ok());
        Self { is_server_sent: accepted.any(|types| types.contains(SERVER_SENT)), bytes: Vec::new() }
    }

    pub(super) fn headers(&self) -> [(header::HeaderName, &'static str); 2] {
        let media = if self.is_server_sent { SERVER_SENT } else { JSON_LINES };
        [(header::CONTENT_TYPE, media), (header::CACHE_CONTROL, "no-store")]
    }

    /// JSON escapes every line break, so a value is one line in either form.
    pub(super) fn push(&mut self, seq: Option<u64>, value: &impl Serialize) {
        if self.is_server_sent {
            if let Some(seq) = seq {
                writeln!(self.bytes, "id: {seq}").expect("a vector takes any write");
            }
            self.bytes.extend(b"data: ");
        }
        self.bytes = line(value, std::mem::take(&mut self.bytes));
        self.bytes.extend(self.is_server_sent.then_some(b'\n'));
    }
}
