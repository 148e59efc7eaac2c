//! The routes that add to, list, export, fetch and withdraw collections.

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Api,
    request::{
        NoParameters, Nothing, Pairs, Parameters, PathParameter, bad_request, remaining, take_labels,
        take_one, take_xpath,
    },
    upload::{Splitting, Upload},
};
use crate::{Added, Addition, Error, Publication, Record, Refused, internal::SegmentSize};

/// A dump may have any number of bad records. This is more than one segment has.
const REFUSALS_LISTED_MAX: usize = 20_000;

fn borrowed(labels: &Pairs) -> Vec<(&str, &str)> {
    labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Tally {
    #[serde(flatten)]
    outcome: Added,
    refused_unlisted: u64,
}

impl Tally {
    fn refuse(&mut self, index: usize, error: Error) {
        if self.outcome.refused.len() < REFUSALS_LISTED_MAX {
            self.outcome.refused.push(Refused { index, error });
        } else {
            self.refused_unlisted += 1;
        }
    }
}

fn record(publication: Publication) -> Result<Record, Error> {
    match publication {
        Publication {
            bytes,
            source,
            line,
            meta,
            replaces,
            to,
            ttl: None,
            public: false,
            tree: None,
            idempotency_key: None,
        } if meta.is_empty() && replaces.is_empty() && to.is_empty() => {
            Ok(Record { xml: bytes, source, line })
        }
        _ => Err(bad_request("in a collection, a heading has only `length` and `source`")),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    #[serde(default)]
    public: bool,
}

pub(super) async fn add(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    Parameters(mut pairs): Parameters<Pairs>,
    body: Body,
) -> Result<Json<Tally>, Error> {
    let meta = take_labels(&mut pairs, "meta.");
    let splitting = Splitting::take(&mut pairs)?;
    let source = if splitting.is_some() { take_one(&mut pairs, "source")? } else { None };
    let key = take_xpath(&mut pairs, "key")?;
    let Options { public } = remaining(&pairs)?;
    let addition =
        meta.into_iter().fold(Addition::new(name), |it, (key, value)| it.meta(key, value)).public(public);
    let addition = key.into_iter().fold(addition, Addition::key);
    let mut upload = Upload::new(&api, body, splitting, Publication { source, ..Publication::default() })?;
    let tally = add_all(&api, &addition, &mut upload).await;
    upload.discard();
    tally.map(Json)
}

async fn add_all(api: &Api, addition: &Addition, upload: &mut Upload) -> Result<Tally, Error> {
    let mut tally = Tally::default();
    let mut count = 0;
    let mut chunk = Vec::new().into_iter();
    let mut has_ended = false;
    while !has_ended {
        let mut segment = Vec::new();
        let mut indexes = Vec::new();
        let mut size = SegmentSize::default();
        while !has_ended && !size.is_full() {
            let Some(publication) = chunk.next() else {
                let next = upload.next_chunk(api).await?;
                has_ended = next.is_none();
                chunk = next.unwrap_or_default().into_iter();
                continue;
            };
            match Result::and_then(publication, record) {
                Ok(record) => {
                    size.add(&record.xml, record.source.as_deref());
                    indexes.push(count);
                    segment.push(record);
                }
                Err(error) => tally.refuse(count, error),
            }
            count += 1;
        }
        let Added { added, known, replaced, refused } =
            api.node.collection_add_with(addition, segment).await?;
        tally.outcome.added += added;
        tally.outcome.known += known;
        tally.outcome.replaced += replaced;
        refused.into_iter().for_each(|Refused { index, error }| tally.refuse(indexes[index], error));
    }
    tally.outcome.refused.sort_by_key(|refused| refused.index);
    Ok(tally)
}

pub(super) async fn list(
    State(api): State<Api>,
    Parameters(mut pairs): Parameters<Pairs>,
) -> Result<Json<Value>, Error> {
    let labels = take_labels(&mut pairs, "where.");
    remaining::<Nothing>(&pairs)?;
    Ok(Json(json!({ "collections": api.node.collection_list(&borrowed(&labels)).await? })))
}

/// A failure breaks the reply off, so that no client takes it for whole.
pub(super) async fn export(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    _: NoParameters,
) -> Result<impl IntoResponse, Error> {
    let dump = api.node.collection_export(&name).await?;
    Ok(([(header::CONTENT_TYPE, "application/xml")], Body::from_stream(dump)))
}

pub(super) async fn fetch(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    _: NoParameters,
) -> Result<StatusCode, Error> {
    api.node.collection_fetch(&name).await.map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn remove(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    _: NoParameters,
) -> Result<StatusCode, Error> {
    api.node.collection_remove(&name).await.map(|()| StatusCode::NO_CONTENT)
}
