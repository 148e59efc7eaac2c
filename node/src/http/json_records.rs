//! Publishing the XML inside JSON records, as log shippers send them.
//!
//! A shipper reads only the status. So the reply waits for every record, and is a failure if trying again could help.

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use netx_xpath::{as_utf_8, split::made_visible};
use serde_json::{Deserializer, Value};

use super::{
    Api,
    lines::{JSON_LINES, Outcome, line},
    request::{bad_request, read_body},
};
use crate::{Error, ErrorCode, Publication, api::blocking::blocking};

const BODY_BYTES_MAX: usize = 32 << 20;
/// Even an empty record takes memory until the reply.
const RECORDS_MAX: usize = 100_000;

/// A name with dots is a key, or else a path.
fn xml_in<'a>(record: &'a Value, field: &str) -> Option<&'a str> {
    record.get(field).or_else(|| field.split('.').try_fold(record, |value, key| value.get(key)))?.as_str()
}

/// The body is an array of records, or records one after another.
fn read(body: &[u8], field: &str, options: &Publication) -> Result<Vec<Result<Publication, Error>>, Error> {
    let mut publications = Vec::new();
    for value in
        Deserializer::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)).into_iter()
    {
        let value: Value = value.map_err(|cause| bad_request(format!("in the JSON body: {cause}")))?;
        for record in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
            let number = publications.len() + 1;
            if number > RECORDS_MAX {
                return Err(Error::new(
                    ErrorCode::LimitExceeded,
                    format!("the body is past the limit of {RECORDS_MAX} records"),
                ));
            }
            let missing = || {
                Error::new(
                    ErrorCode::BadDocument,
                    format!("record {number} has no text in the field {field:?}"),
                )
            };
            publications.push(xml_in(record, field).ok_or_else(missing).map(|xml| Publication {
                bytes: made_visible(as_utf_8(xml.trim_end_matches('\0')).into()).into(),
                // Equal records are no repeats of each other.
                idempotency_key: options.idempotency_key.as_ref().map(|key| format!("{key}-{number}")),
                ..options.clone()
            }));
        }
    }
    Ok(publications)
}

pub(super) async fn publish(
    api: &Api,
    field: String,
    options: Publication,
    body: Body,
) -> Result<Response, Error> {
    let body =
        read_body(body, BODY_BYTES_MAX.max(2 * api.node.document_bytes_max()), "a body of JSON records")
            .await?;
    let records = blocking(move || read(&body, &field, &options)).await?;
    let mut published = api.node.publish_all(records.iter().flatten().cloned().collect()).await?.into_iter();
    let outcomes = Vec::from_iter(
        records
            .into_iter()
            .filter_map(|record| record.map_or_else(|error| Some(Err(error)), |_| published.next())),
    );
    let is_in_record = |error: &Error| {
        error.is_beyond_filter() || matches!(error.code(), ErrorCode::BadDocument | ErrorCode::LimitExceeded)
    };
    let mut refusals = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    let refused = refusals.clone().count();
    if let Some(error) = refusals.clone().find(|error| refused == outcomes.len() || !is_in_record(error)) {
        return Err(error.clone());
    }
    if let Some(first) = refusals.next() {
        tracing::warn!("refused {refused} of {} JSON records, the first because {first}", outcomes.len());
    }
    let lines = outcomes.into_iter().fold(Vec::new(), |lines, outcome| line(&Outcome::from(outcome), lines));
    Ok(([(header::CONTENT_TYPE, JSON_LINES)], lines).into_response())
}
