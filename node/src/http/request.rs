//! Reading requests. axum's own extractors refuse in plain text, and these with an [`Error`].

use std::{borrow::Cow, fmt::Display, time::Duration};

use async_compression::tokio::bufread::GzipDecoder;
use axum::{
    body::{Body, BodyDataStream, HttpBody},
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{HeaderMap, request::Parts},
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::io::{ReaderStream, StreamReader};

use super::Api;
use crate::{Error, ErrorCode, Filter, api::blocking::blocking};

const JSON_BYTES_MAX: usize = 8 << 20;
const JSON_INLINE_BYTES_MAX: usize = 64 << 10;
/// How long a body may stall before its request is refused.
pub(super) const STALL_MAX: Duration = Duration::from_secs(60);
/// What a body must average after that long, so that a trickle cannot hold its memory for ever.
const BYTES_PER_SECOND_MIN: u64 = 1000;
const DISCARD_WAIT: Duration = Duration::from_secs(5);

pub(super) fn bad_request(complaint: impl Display) -> Error {
    Error::new(ErrorCode::BadRequest, complaint)
}

/// The variable part of a route.
pub(super) struct PathParameter<T>(pub(super) T);

impl<T: DeserializeOwned + Send> FromRequestParts<Api> for PathParameter<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, Error> {
        let segment = extract::Path::from_request_parts(parts, api).await;
        segment.map(|segment| Self(segment.0)).map_err(|rejection| bad_request(rejection.body_text()))
    }
}

/// The query string.
pub(super) struct Parameters<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequestParts<Api> for Parameters<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self, Error> {
        let parameters = extract::Query::try_from_uri(&parts.uri);
        parameters
            .map(|parameters| Self(parameters.0))
            .map_err(|rejection| bad_request(rejection.body_text()))
    }
}

/// A query string whose names are not all known beforehand.
pub(super) type Pairs = Vec<(String, String)>;

/// Takes out the parameters such as `meta.K=V`, and gives each `K` and `V`.
pub(super) fn take_labels(pairs: &mut Pairs, prefix: &str) -> Pairs {
    let labels = pairs.extract_if(.., |(name, _)| name.starts_with(prefix));
    labels.map(|(name, value)| (name[prefix.len()..].into(), value)).collect()
}

pub(super) fn take_all(pairs: &mut Pairs, name: &str) -> Vec<String> {
    pairs.extract_if(.., |(own, _)| own == name).map(|(_, value)| value).collect()
}

/// A parameter that is a bare XPath, or a filter in JSON, which no XPath begins like.
pub(super) fn xpath_in(name: &str, text: &str) -> Result<Filter, Error> {
    match text.trim_start().starts_with('{') {
        true => serde_json::from_str(text)
            .map_err(|cause| bad_request(format!("in the parameter {name:?}: {cause}"))),
        false => Ok(Filter::new(text)),
    }
}

pub(super) fn take_xpath(pairs: &mut Pairs, name: &str) -> Result<Option<Filter>, Error> {
    take_one(pairs, name)?.map(|text| xpath_in(name, &text)).transpose()
}

pub(super) fn take_one(pairs: &mut Pairs, name: &str) -> Result<Option<String>, Error> {
    let mut values = take_all(pairs, name);
    match values.len() {
        0 | 1 => Ok(values.pop()),
        _ => Err(bad_request(format!("the parameter {name:?} is given twice"))),
    }
}

/// Reads the parameters that have not been taken out.
pub(super) fn remaining<T: DeserializeOwned>(pairs: &Pairs) -> Result<T, Error> {
    let query = serde_urlencoded::to_string(pairs).map_err(bad_request)?;
    let deserializer = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    // Worded as axum words it for `Parameters`.
    serde_path_to_error::deserialize(deserializer)
        .map_err(|cause| bad_request(format!("Failed to deserialize query string: {cause}")))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

/// Refuses any query string.
pub(super) type NoParameters = Parameters<Nothing>;

/// A JSON body, whatever its `Content-Type` says.
pub(super) struct JsonBody<T>(pub(super) T);

impl<T: DeserializeOwned + Send + 'static> FromRequest<Api> for JsonBody<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &Api) -> Result<Self, Error> {
        let body = read_body(request.into_body(), JSON_BYTES_MAX, "a JSON body").await?;
        let is_small = body.len() <= JSON_INLINE_BYTES_MAX;
        let parse = move || {
            // Windows' tools begin a saved file with a byte order mark.
            let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
            serde_json::from_slice(json)
                .map(Self)
                .map_err(|cause| bad_request(format!("in the JSON body: {cause}")))
        };
        if is_small { parse() } else { blocking(parse).await }
    }
}

pub(super) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Error> {
    let text = headers.get(name).map(|value| str::from_utf8(value.as_bytes())).transpose();
    text.map_err(|_| bad_request(format!("the header {name} is not UTF-8")))
}

pub(super) fn header_lossy<'a>(headers: &'a HeaderMap, name: &str) -> Option<Cow<'a, str>> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
}

/// Undoes `Content-Encoding: gzip` as the body is read, so that every limit is on what comes out.
pub(super) fn decompressed(request: Request) -> Request {
    let encoding = header_lossy(request.headers(), "content-encoding");
    if !encoding.is_some_and(|it| ["gzip", "x-gzip"].iter().any(|name| it.trim().eq_ignore_ascii_case(name)))
    {
        return request;
    }
    request.map(|body| {
        let mut plain =
            GzipDecoder::new(StreamReader::new(body.into_data_stream().map_err(std::io::Error::other)));
        plain.multiple_members(true);
        Body::from_stream(ReaderStream::with_capacity(plain, 64 << 10))
    })
}

/// A whole body, refused as soon as it is known to be past `bytes_max`.
pub(super) async fn read_body(body: Body, bytes_max: usize, what: &str) -> Result<Bytes, Error> {
    let declared = body.size_hint().lower();
    let began = Instant::now();
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    while declared <= bytes_max as u64 && bytes.len() <= bytes_max {
        let due = began + Duration::from_secs(bytes.len() as u64 / BYTES_PER_SECOND_MIN);
        match timeout_at(due.min(Instant::now()) + STALL_MAX, chunks.next()).await {
            Ok(None) => return Ok(bytes.into()),
            Ok(Some(Ok(chunk))) => bytes.extend_from_slice(&chunk),
            Ok(Some(Err(cause))) => return Err(bad_request(format!("the body broke off: {cause}"))),
            Err(_) => {
                let pace = format!("slower than {BYTES_PER_SECOND_MIN} bytes a second");
                return Err(bad_request(format!("the body stalled for {STALL_MAX:?}, or came {pace}")));
            }
        }
    }
    discard(chunks);
    Err(Error::new(ErrorCode::LimitExceeded, format!("{what} is past the limit of {bytes_max} bytes")))
}

/// Many clients read no reply until they have sent everything, and would see only a closed connection.
pub(super) fn discard(mut rest: BodyDataStream) {
    tokio::spawn(timeout(DISCARD_WAIT, async move { while let Some(Ok(_)) = rest.next().await {} }));
}
