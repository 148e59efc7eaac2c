//! The console's files, which are built into the binary.

use axum::{http::header, response::IntoResponse};

use super::request::PathParameter;
use crate::{Error, ErrorCode};

/// With Trusted Types, the browser itself refuses to make markup of a document's text.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../console/src/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "base.css",
    "columns.js",
    "csv.js",
    "dead-letters.js",
    "dom.js",
    "event-links.js",
    "event-log.js",
    "event-row.js",
    "events.js",
    "faults.js",
    "filter.js",
    "find.js",
    "format.js",
    "histogram.js",
    "hit-row.js",
    "main.js",
    "members.js",
    "names.js",
    "panels.css",
    "paths.js",
    "poll.js",
    "publish.js",
    "question.js",
    "results.js",
    "rows.js",
    "session.js",
    "status.js",
    "subscribe.js",
    "subscriptions.js",
    "tree.js",
    "view.js",
    "viewer.js",
    "watched.js",
    "workbench.js"
];

fn reply(media: &'static str, text: &'static str) -> impl IntoResponse {
    (
        [
            (header::CONTENT_TYPE, media),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-cache"),
        ],
        text,
    )
}

pub(super) async fn page() -> impl IntoResponse {
    reply("text/html; charset=utf-8", include_str!("../../console/src/index.html"))
}

pub(super) async fn file(PathParameter(name): PathParameter<String>) -> Result<impl IntoResponse, Error> {
    let unknown = || Error::new(ErrorCode::UnknownRoute, format!("the console has no file {name:?}"));
    let (_, text) = FILES.iter().find(|(known, _)| *known == name).ok_or_else(unknown)?;
    Ok(reply(if name.ends_with(".css") { "text/css" } else { "text/javascript" }, text))
}
