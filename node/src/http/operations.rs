//! The routes for those who run a node.

use std::fmt::Write;

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
};
use futures::{FutureExt, StreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::{Api, request::NoParameters};
use crate::{Error, ErrorCode, Status};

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

pub(super) async fn metrics(State(api): State<Api>, _: NoParameters) -> impl IntoResponse {
    let status = api.node.status();
    let unwanted = status.senders.iter().map(|it| it.unwanted).sum();
    let health = api.node.health().await;
    let is_full = health.as_ref().is_err_and(|error| error.code() == ErrorCode::DiskFull);
    let identity =
        format!("info{{id=\"{}\",overlay=\"{}\",version=\"{}\"}}", status.id, status.overlay, status.version);
    let mut text = String::new();
    for (series, value, help) in [
        (&identity[..], 1, "Which node this is."),
        ("healthy", u64::from(health.is_ok()), "Whether its health check passes."),
        ("disk_full", u64::from(is_full), "Whether only the reserve is left."),
        ("damaged_files", status.damaged.len() as u64, "Files in use that it has found damaged."),
        ("peers", status.peers as u64, "Members that it is connected to."),
        ("subscriptions", status.subscriptions as u64, "Its subscriptions."),
        ("events_aside", status.aside, "Events that a handler kept failing on."),
        ("backlog", status.backlog, "Deliveries that subscribers have not confirmed."),
        ("held_only_here", status.held_only_here, "Those of them with no copy on another node."),
        ("documents_stored", status.documents_stored, "Documents that it serves."),
        ("documents_received_total", status.documents_received, "Readable documents from other nodes."),
        ("documents_forwarded_total", status.documents_forwarded, "Copies passed down others' trees."),
        ("documents_unwanted_total", unwanted, "Documents that no subscription took."),
        ("shards_held", status.shards_held as u64, "Shards of the index that it holds."),
        ("records_held", status.records_held as u64, "Records in those."),
        ("sent_bytes_total", status.bytes_sent, "Sent to other nodes."),
        ("received_bytes_total", status.bytes_received, "Received from other nodes."),
    ] {
        let name = series.split('{').next().unwrap_or(series);
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(text, "# HELP netx_{name} {help}\n# TYPE netx_{name} {kind}\nnetx_{series} {value}")
            .expect("a string takes any write");
    }
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text)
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
