//! The routes for dead letters: events that are set aside.

use axum::{
    body::Body,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
};
use futures::stream;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Api,
    lines::{EventJson, JSON_LINES},
    request::{JsonBody, NoParameters, Parameters, PathParameter},
};
use crate::{Error, SetAside};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reading {
    #[serde(default)]
    after: u64,
    #[serde(default)]
    exact: bool,
}

pub(super) async fn read(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    Parameters(Reading { after, exact }): Parameters<Reading>,
) -> Result<impl IntoResponse, Error> {
    api.node.subscription(&name)?;
    let mut seq = after;
    let lines = std::iter::from_fn(move || {
        let line = api.node.aside_after(&name, seq).transpose()?.map(|SetAside { event, failure }| {
            seq = event.seq();
            let shown = EventJson { failure: Some(&failure), ..EventJson::of(&event, exact) };
            serde_json::to_string(&shown).expect("an event's keys are all text") + "\n"
        });
        Some(line)
    });
    Ok(([(header::CONTENT_TYPE, JSON_LINES)], Body::from_stream(stream::iter(lines))))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reason {
    /// How its handler failed.
    failure: String,
}

pub(super) async fn put(
    State(api): State<Api>,
    PathParameter((name, seq)): PathParameter<(String, u64)>,
    _: NoParameters,
    JsonBody(reason): JsonBody<Reason>,
) -> Result<StatusCode, Error> {
    api.node.set_aside(&name, seq, &reason.failure).await.map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn clear(
    State(api): State<Api>,
    PathParameter((name, seq)): PathParameter<(String, u64)>,
    _: NoParameters,
) -> Result<StatusCode, Error> {
    api.node.clear_aside(&name, seq).await.map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn retry(
    State(api): State<Api>,
    PathParameter((name, seq)): PathParameter<(String, u64)>,
    _: NoParameters,
) -> Result<StatusCode, Error> {
    api.node.retry_aside(&name, seq).await.map(|()| StatusCode::NO_CONTENT)
}
