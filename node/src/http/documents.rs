//! The routes that publish, fetch and withdraw documents, and try filters on them.

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Api,
    request::{
        JsonBody, NoParameters, Pairs, Parameters, PathParameter, bad_request, header_text, read_body,
    },
};
use crate::{DocumentId, Error, Explanation, Filter, NodeId, Publication, Trace, api::period};

pub(super) async fn publish(
    State(api): State<Api>,
    Parameters(options): Parameters<Pairs>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, Error> {
    let xml = read_body(body, api.node.document_bytes_max(), "the document").await?;
    let publication = with_options(Publication::new(xml), &options, &headers)?;
    Ok((StatusCode::CREATED, Json(api.node.publish(publication).await?)))
}

pub(super) fn with_options(
    mut publication: Publication,
    options: &Pairs,
    headers: &HeaderMap,
) -> Result<Publication, Error> {
    publication.idempotency_key = header_text(headers, "Idempotency-Key")?.map(Into::into);
    let mut seen = std::collections::HashSet::new();
    options.iter().try_fold(publication, |publication, (name, value)| {
        let bad = |cause: &dyn std::fmt::Display| bad_request(format!("in the parameter {name:?}: {cause}"));
        match (name.as_str(), name.strip_prefix("meta.")) {
            ("replaces", _) => Ok(publication.replaces(value.parse().map_err(|cause| bad(&cause))?)),
            ("to", _) => Ok(publication.only_to(&**value)),
            _ if !seen.insert(name) => Err(bad(&"it is given twice")),
            ("ttl", _) => Ok(publication.ttl(period::parse(value).map_err(|cause| bad(&cause))?)),
            ("tree", _) => Ok(publication.tree(value.parse().map_err(|cause| bad(&cause))?)),
            ("public", _) => Ok(publication.public(value.parse().map_err(|cause| bad(&cause))?)),
            ("source", _) => Ok(publication.source(value)),
            (_, Some(key)) => Ok(publication.meta(key, value)),
            _ => Err(bad_request(format!(
                "unknown parameter {name:?}, expected meta.KEY, ttl, replaces, to, public, tree or source"
            ))),
        }
    })
}

/// What a publisher needs to know before it sends anything.
#[derive(Serialize, JsonSchema)]
pub(super) struct Readiness {
    /// The node.
    id: NodeId,
    /// How many members it is connected to.
    peers: usize,
    /// Why it has none, if members refuse it.
    refused: Option<String>,
    /// The largest document that it takes.
    document_bytes_max: usize,
}

pub(super) async fn check(
    State(api): State<Api>,
    Parameters(options): Parameters<Pairs>,
) -> Result<Json<Readiness>, Error> {
    let Publication { to, public, .. } = with_options(Publication::default(), &options, &HeaderMap::new())?;
    api.node.publisher().check(&to, public).await?;
    let transport = api.node.transport();
    Ok(Json(Readiness {
        id: api.node.id(),
        peers: transport.peers().len(),
        refused: transport.refusal().map(|refusal| refusal.to_string()),
        document_bytes_max: api.node.document_bytes_max(),
    }))
}

pub(super) async fn get(
    State(api): State<Api>,
    PathParameter(id): PathParameter<DocumentId>,
    _: NoParameters,
) -> Result<impl IntoResponse, Error> {
    Ok(([(header::CONTENT_TYPE, "application/xml")], api.node.get(id).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    prefix: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Found {
    id: DocumentId,
}

pub(super) async fn resolve(
    State(api): State<Api>,
    Parameters(Wanted { prefix }): Parameters<Wanted>,
) -> Result<Json<Found>, Error> {
    Ok(Json(Found { id: api.node.resolve_document(&prefix).await? }))
}

pub(super) async fn trace(
    State(api): State<Api>,
    PathParameter(id): PathParameter<DocumentId>,
    _: NoParameters,
) -> Result<Json<Trace>, Error> {
    api.node.trace(id).await.map(Json)
}

pub(super) async fn withdraw(
    State(api): State<Api>,
    PathParameter(id): PathParameter<DocumentId>,
    _: NoParameters,
) -> Result<StatusCode, Error> {
    api.node.withdraw(id).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Trial {
    #[serde(flatten)]
    filter: Filter,
    /// A document to try it on.
    xml: Option<String>,
}

pub(super) async fn explain(
    State(api): State<Api>,
    _: NoParameters,
    JsonBody(Trial { filter, xml }): JsonBody<Trial>,
) -> Result<Json<Explanation>, Error> {
    let xml = xml.as_deref().map(netx_xpath::as_utf_8);
    api.node.explain(filter, xml.as_deref().map(str::as_bytes)).await.map(Json)
}
