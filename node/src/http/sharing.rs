//! The routes for workers that share a subscription.

use std::{convert::Infallible, num::NonZeroU32, time::Duration};

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use futures::stream;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::{
    Api,
    events::KEEPALIVE_INTERVAL,
    lines::{Chunk, EventJson, Signal},
    request::{JsonBody, NoParameters, Parameters, PathParameter},
};
use crate::{Delivery, Error, Fetch, Worker, api::period};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FetchParameters {
    batch: Option<NonZeroU32>,
    #[serde(default, deserialize_with = "period::deserialize")]
    ack_wait: Option<Duration>,
    max_deliver: Option<NonZeroU32>,
    #[serde(default, deserialize_with = "period::deserialize")]
    expires: Option<Duration>,
    #[serde(default)]
    exact: bool,
}

struct Fetching {
    api: Api,
    worker: Worker,
    exact: bool,
    chunk: Chunk,
}

impl Fetching {
    /// False if nothing came in time.
    async fn fill(&mut self, wait: Duration) -> Result<bool, Error> {
        let next = self.api.stopping.run_until_cancelled(timeout(wait, self.worker.next()));
        let Ok(deliveries) = next.await.ok_or_else(Error::stopped)? else { return Ok(false) };
        for Delivery { event, attempt } in deliveries? {
            self.chunk.push(
                Some(event.seq()),
                &EventJson { attempt: Some(attempt), ..EventJson::of(&event, self.exact) },
            );
        }
        Ok(true)
    }

    async fn next_chunk(fetching: Option<Self>) -> Option<(Result<Vec<u8>, Infallible>, Option<Self>)> {
        let mut fetching = fetching?;
        let filled = fetching.fill(KEEPALIVE_INTERVAL).await;
        let goes_on = filled.is_ok();
        match filled {
            Ok(true) => {}
            Ok(false) => fetching.chunk.push(None, &Signal::Keepalive),
            Err(error) => fetching.chunk.push(None, &Signal::Error { error }),
        }
        Some((Ok(std::mem::take(&mut fetching.chunk.bytes)), goes_on.then_some(fetching)))
    }
}

/// The worker lives in the reply's body, so its events go to others when the connection closes.
pub(super) async fn fetch(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    Parameters(FetchParameters { batch, ack_wait, max_deliver, expires, exact }): Parameters<FetchParameters>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    /// However soon it expires, there is time to put an attempt on disk.
    const WAIT_MIN: Duration = Duration::from_millis(100);
    let usual = Fetch::default();
    let fetch = Fetch {
        batch: batch.unwrap_or(usual.batch),
        ack_wait: ack_wait.unwrap_or(usual.ack_wait),
        max_deliver: max_deliver.unwrap_or(usual.max_deliver),
    };
    let worker = api.node.fetch(&name, fetch).await?;
    let mut fetching = Fetching { api, worker, exact, chunk: Chunk::for_request(&headers) };
    let headers = fetching.chunk.headers();
    let Some(expires) = expires else {
        return Ok((headers, Body::from_stream(stream::unfold(Some(fetching), Fetching::next_chunk)))
            .into_response());
    };
    fetching.fill(expires.max(WAIT_MIN)).await?;
    fetching.worker.keep_leases();
    Ok((headers, fetching.chunk.bytes).into_response())
}

/// Which events.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Acknowledgement {
    /// For a lone consumer, this one and all before it. For a worker, this one.
    seq: Option<u64>,
    /// For a worker, each of these.
    #[serde(default)]
    seqs: Vec<u64>,
}

fn named(seq: Option<u64>, mut seqs: Vec<u64>) -> Result<Vec<u64>, Error> {
    seqs.extend(seq);
    if seqs.is_empty() {
        Err(super::request::bad_request("in the JSON body: missing field `seq`, or `seqs`"))
    } else {
        Ok(seqs)
    }
}

pub(super) async fn ack(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    _: NoParameters,
    JsonBody(Acknowledgement { seq, seqs }): JsonBody<Acknowledgement>,
) -> Result<StatusCode, Error> {
    match seq.filter(|_| seqs.is_empty()) {
        Some(seq) => api.node.acknowledge(&name, seq).await?,
        None => api.node.ack(&name, &named(seq, seqs)?).await?,
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Which events are refused, and why.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Nak {
    seq: Option<u64>,
    #[serde(default)]
    seqs: Vec<u64>,
    /// If given, an event that has been handed out again since this attempt is left alone.
    attempt: Option<u32>,
    /// How the handler failed.
    failure: Option<String>,
    /// How long until they come again, such as `10s`.
    #[serde(default, deserialize_with = "period::deserialize")]
    #[schemars(with = "Option<String>")]
    delay: Option<Duration>,
}

pub(super) async fn nak(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    _: NoParameters,
    JsonBody(Nak { seq, seqs, attempt, failure, delay }): JsonBody<Nak>,
) -> Result<StatusCode, Error> {
    let failure = failure.as_deref().unwrap_or("its consumer refused it");
    api.node
        .nak(&name, &named(seq, seqs)?, attempt, failure, delay.unwrap_or_default())
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn progress(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    _: NoParameters,
    JsonBody(Acknowledgement { seq, seqs }): JsonBody<Acknowledgement>,
) -> Result<StatusCode, Error> {
    api.node.in_progress(&name, &named(seq, seqs)?).map(|()| StatusCode::NO_CONTENT)
}
