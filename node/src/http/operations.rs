//! The routes for those who run a node.

use axum::{
    Extension, Json,
    body::Body,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
};
use futures::{FutureExt, StreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::{Api, request::NoParameters, tokens::Access};
use crate::{Error, Status};

const PIPE_BYTES: usize = 256 << 10;

pub(super) async fn status(State(api): State<Api>, _: NoParameters) -> Json<Status> {
    Json(api.node.status())
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Health {
    status: &'static str,
}

pub(super) async fn health(State(api): State<Api>, _: NoParameters) -> Result<Json<Health>, Error> {
    api.node.health().await?;
    Ok(Json(Health { status: "ok" }))
}

pub(super) async fn diagnose(State(api): State<Api>, _: NoParameters) -> Result<Json<Value>, Error> {
    Ok(Json(json!({ "findings": api.node.diagnose().await? })))
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Entitled {
    /// `full`, `read` or `publish`.
    access: &'static str,
}

pub(super) async fn access(Extension(access): Extension<Access>, _: NoParameters) -> Json<Entitled> {
    let access = match access {
        Access::Full => "full",
        Access::PublishOnly => "publish",
        _ => "read",
    };
    Json(Entitled { access })
}

pub(super) async fn reload(State(api): State<Api>, _: NoParameters) -> Result<StatusCode, Error> {
    api.guards.reload(&api.node).map(|()| StatusCode::NO_CONTENT)
}

/// A failure breaks the reply off, so that no client takes it for whole.
pub(super) async fn backup(State(api): State<Api>, _: NoParameters) -> impl IntoResponse {
    let (written, unread) = tokio::io::duplex(PIPE_BYTES);
    let backing_up = tokio::spawn(async move { api.node.backup(SyncIoBridge::new(written)).await });
    let failure = backing_up.map(|outcome| outcome.unwrap_or_else(|_| Err(Error::stopped())).err());
    let failure = failure.into_stream().flat_map(stream::iter).map(|error| Err(std::io::Error::other(error)));
    let body = ReaderStream::with_capacity(unread, PIPE_BYTES).chain(failure);
    ([(header::CONTENT_TYPE, "application/octet-stream")], Body::from_stream(body))
}

pub(super) async fn stop(State(api): State<Api>, _: NoParameters) -> StatusCode {
    tokio::spawn(api.node.stop());
    StatusCode::NO_CONTENT
}
