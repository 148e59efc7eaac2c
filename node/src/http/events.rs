//! Streams of events, as JSON lines or as server-sent events.
//!
//! The reader lives in the reply's body. So it reads on only as fast as the client does, and when the
//! connection closes, the consumer lock is free and an unnamed subscription is removed.

use std::{convert::Infallible, io::Write, time::Duration};

use axum::{
    Extension,
    body::Body,
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use data_encoding::BASE64;
use futures::{
    FutureExt,
    future::{BoxFuture, Fuse},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{
    Api,
    request::{JsonBody, Parameters, PathParameter, bad_request, header_text},
    tokens::Access,
};
use crate::{Error, ErrorCode, Event, Events, Subscription};

const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
/// Events that are waiting go out together, until a chunk is this large.
const CHUNK_BYTES: usize = 64 << 10;
const SERVER_SENT: &str = "text/event-stream";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadParameters {
    after: Option<u64>,
    follow: Option<bool>,
    #[serde(default)]
    exact: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EventFormat {
    #[serde(default)]
    pub(super) exact: bool,
}

/// An event, with what only some readers get.
#[derive(Serialize)]
pub(super) struct EventJson<'a> {
    #[serde(flatten)]
    pub(super) event: &'a Event,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) failure: Option<&'a str>,
}

impl<'a> EventJson<'a> {
    pub(super) fn of(event: &'a Event, exact: bool) -> Self {
        let base64 = match event {
            Event::Document(document) if exact => document.bytes().map(|bytes| BASE64.encode(bytes)),
            _ => None,
        };
        Self { event, base64, failure: None }
    }
}

pub(super) async fn read(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    PathParameter(name): PathParameter<String>,
    Parameters(parameters): Parameters<ReadParameters>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let resumed = header_text(&headers, "Last-Event-ID")?.map(str::parse).transpose();
    let resumed = resumed.map_err(|_| bad_request("the header Last-Event-ID is not an event's seq"))?;
    let mut events = match parameters.after {
        Some(seq) => api.node.events_after(&name, seq)?,
        None if access == Access::Full => api.node.events(&name).await?,
        None => {
            let complaint = "a read-only token may not be the consumer: watch with `after=SEQ`";
            return Err(Error::new(ErrorCode::NotPermitted, complaint));
        }
    };
    // A browser reconnects to the URL that it began with, so this header overrides `after`.
    if let Some(seq) = resumed {
        events = events.starting_after(seq)?;
    }
    let last_seq =
        if parameters.follow == Some(false) { Some(api.node.subscription(&name)?.last_seq) } else { None };
    Ok(EventStream::new(api, events, &headers, last_seq, parameters.exact).into_response())
}

pub(super) async fn subscribe(
    State(api): State<Api>,
    Parameters(format): Parameters<EventFormat>,
    headers: HeaderMap,
    JsonBody(subscription): JsonBody<Subscription>,
) -> Result<Response, Error> {
    let events = api.node.subscribe(subscription.clone()).await?;
    let lacks = api.node.backfill_lacks(&subscription).await?;
    let mut stream = EventStream::new(api, events, &headers, None, format.exact);
    if !lacks.is_empty() {
        stream.push(None, &json!({ "type": "incomplete", "lacks": lacks }));
    }
    Ok(stream.into_response())
}

struct EventStream {
    events: Events,
    server_sent: bool,
    exact: bool,
    /// Where to end, for a reader that does not follow.
    last_seq: Option<u64>,
    publishers_gone: Fuse<BoxFuture<'static, Result<(), Error>>>,
    stopping: CancellationToken,
    ended: bool,
    chunk: Vec<u8>,
}

impl EventStream {
    fn new(api: Api, events: Events, headers: &HeaderMap, last_seq: Option<u64>, exact: bool) -> Self {
        let mut accepted = headers.get_all(header::ACCEPT).iter().filter_map(|types| types.to_str().ok());
        let server_sent = accepted.any(|types| types.contains(SERVER_SENT));
        let publishers_gone = events.publishers_gone().boxed().fuse();
        Self {
            events,
            publishers_gone,
            server_sent,
            exact,
            last_seq,
            stopping: api.stopping,
            ended: false,
            chunk: Vec::new(),
        }
    }

    async fn next_chunk(mut self) -> Option<(Result<Vec<u8>, Infallible>, Self)> {
        if !self.ended
            && self.chunk.is_empty()
            && let Err(error) = self.fill().await
        {
            // The status line has long been sent, so the cause goes last in the stream.
            self.push(None, &json!({ "type": "error", "error": error }));
            self.ended = true;
        }
        (!self.chunk.is_empty()).then(|| (Ok(std::mem::take(&mut self.chunk)), self))
    }

    async fn fill(&mut self) -> Result<(), Error> {
        if self.last_seq.is_none() {
            tokio::select! {
                biased;
                () = self.stopping.cancelled() => return Err(Error::stopped()),
                Ok(()) = &mut self.publishers_gone => self.push(None, &json!({ "type": "publishers_gone" })),
                event = timeout(KEEPALIVE_INTERVAL, self.events.next()) => match event {
                    Ok(event) => self.push_event(&event?),
                    Err(_) => self.push(None, &json!({ "type": "keepalive" })),
                },
            }
        }
        while self.chunk.len() < CHUNK_BYTES {
            match self.events.try_next()? {
                Some(event) if self.last_seq.is_none_or(|last| event.seq() <= last) => {
                    self.push_event(&event);
                }
                _ => {
                    self.ended = self.last_seq.is_some();
                    break;
                }
            }
        }
        Ok(())
    }

    /// Only the readers that want more than the event pay for serde's flattening.
    fn push_event(&mut self, event: &Event) {
        if self.exact {
            self.push(Some(event.seq()), &EventJson::of(event, true));
        } else {
            self.push(Some(event.seq()), event);
        }
    }

    /// JSON escapes every line break, so a value is one line in either form.
    fn push(&mut self, seq: Option<u64>, value: &impl Serialize) {
        if self.server_sent {
            if let Some(seq) = seq {
                writeln!(self.chunk, "id: {seq}").expect("a vector takes any write");
            }
            self.chunk.extend(b"data: ");
        }
        serde_json::to_writer(&mut self.chunk, value).expect("an event's keys are all text");
        self.chunk.extend(if self.server_sent { &b"\n\n"[..] } else { b"\n" });
    }
}

impl IntoResponse for EventStream {
    fn into_response(self) -> Response {
        let content_type = if self.server_sent { SERVER_SENT } else { "application/x-ndjson" };
        let headers = [(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "no-store")];
        (headers, Body::from_stream(futures::stream::unfold(self, Self::next_chunk))).into_response()
    }
}
