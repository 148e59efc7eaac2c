//! Streams of events, as JSON lines or as server-sent events.
//!
//! The reader lives in the reply's body. So it reads on only as fast as the client does, and when the
//! connection closes, the consumer lock is free and an unnamed subscription is removed.

use std::{convert::Infallible, time::Duration};

use axum::{
    Extension,
    body::Body,
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use futures::{
    FutureExt,
    future::{BoxFuture, Fuse},
};
use serde::Deserialize;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{
    Api,
    lines::{Chunk, EventJson, Signal},
    request::{JsonBody, Parameters, PathParameter, bad_request, header_text},
    tokens::Access,
};
use crate::{Error, ErrorCode, Event, Events, Subscription};

pub(super) const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
/// Events that are waiting go out together, until a chunk is this large.
const CHUNK_BYTES: usize = 64 << 10;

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
    exact: bool,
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
        stream.chunk.push(None, &Signal::Incomplete { lacks });
    }
    Ok(stream.into_response())
}

struct EventStream {
    events: Events,
    exact: bool,
    /// Where to end, for a reader that does not follow.
    last_seq: Option<u64>,
    publishers_gone: Fuse<BoxFuture<'static, Result<(), Error>>>,
    stopping: CancellationToken,
    ended: bool,
    chunk: Chunk,
}

impl EventStream {
    fn new(api: Api, events: Events, headers: &HeaderMap, last_seq: Option<u64>, exact: bool) -> Self {
        let publishers_gone = events.publishers_gone().boxed().fuse();
        Self {
            events,
            publishers_gone,
            exact,
            last_seq,
            stopping: api.stopping,
            ended: false,
            chunk: Chunk::for_request(headers),
        }
    }

    async fn next_chunk(mut self) -> Option<(Result<Vec<u8>, Infallible>, Self)> {
        if !self.ended
            && self.chunk.bytes.is_empty()
            && let Err(error) = self.fill().await
        {
            // The status line has long been sent, so the cause goes last in the stream.
            self.chunk.push(None, &Signal::Error { error });
            self.ended = true;
        }
        (!self.chunk.bytes.is_empty()).then(|| (Ok(std::mem::take(&mut self.chunk.bytes)), self))
    }

    async fn fill(&mut self) -> Result<(), Error> {
        if self.last_seq.is_none() {
            tokio::select! {
                biased;
                () = self.stopping.cancelled() => return Err(Error::stopped()),
                Ok(()) = &mut self.publishers_gone => self.chunk.push(None, &Signal::PublishersGone),
                event = timeout(KEEPALIVE_INTERVAL, self.events.next()) => match event {
                    Ok(event) => self.push_event(&event?),
                    Err(_) => self.chunk.push(None, &Signal::Keepalive),
                },
            }
        }
        while self.chunk.bytes.len() < CHUNK_BYTES {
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
            self.chunk.push(Some(event.seq()), &EventJson::of(event, true));
        } else {
            self.chunk.push(Some(event.seq()), event);
        }
    }
}

impl IntoResponse for EventStream {
    fn into_response(self) -> Response {
        let headers = self.chunk.headers();
        (headers, Body::from_stream(futures::stream::unfold(self, Self::next_chunk))).into_response()
    }
}
