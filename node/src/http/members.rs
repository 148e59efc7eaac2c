//! Inviting, listing, granting, blocking, revoking and leaving, and the overlay's key.

use axum::{
    Json,
    body::HttpBody,
    extract::{FromRequest, Request, State},
    http::StatusCode,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Api,
    request::{JsonBody, NoParameters, Parameters},
};
use crate::{Error, Grant, Granted, Invitation, Invite, NodeId, OverlayKey, Revocation, Revoked};

/// A JSON body that may be left out.
pub(super) struct Options<T>(T);

impl<T: DeserializeOwned + Default + Send + 'static> FromRequest<Api> for Options<T> {
    type Rejection = Error;

    async fn from_request(request: Request, api: &Api) -> Result<Self, Error> {
        if request.body().is_end_stream() {
            return Ok(Self(T::default()));
        }
        JsonBody::from_request(request, api).await.map(|body| Self(body.0))
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Empty {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Key {
    #[schemars(with = "String")]
    overlay_key: OverlayKey,
}

/// An id or a label.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Named {
    node: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Resolved {
    /// The first of `ids`.
    id: NodeId,
    /// The one node with that id, or all with that vouched label.
    ids: Vec<NodeId>,
}

pub(super) async fn resolve(
    State(api): State<Api>,
    Parameters(named): Parameters<Named>,
) -> Result<Json<Resolved>, Error> {
    let ids = api.node.membership().resolve_all(&named.node).await?;
    Ok(Json(Resolved { id: ids[0], ids }))
}

pub(super) async fn block(
    State(api): State<Api>,
    _: NoParameters,
    JsonBody(named): JsonBody<Named>,
) -> Result<StatusCode, Error> {
    api.node
        .block(api.node.membership().resolve(&named.node, true).await?)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn unblock(
    State(api): State<Api>,
    _: NoParameters,
    JsonBody(named): JsonBody<Named>,
) -> Result<StatusCode, Error> {
    api.node
        .unblock(api.node.membership().resolve(&named.node, true).await?)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn invite(
    State(api): State<Api>,
    _: NoParameters,
    Options(terms): Options<Invite>,
) -> Result<Json<Invitation>, Error> {
    api.node.invite_with(terms).map(Json)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Probing {
    probe: Option<bool>,
}

pub(super) async fn list(
    State(api): State<Api>,
    Parameters(Probing { probe }): Parameters<Probing>,
) -> Result<Json<Value>, Error> {
    let members =
        if probe == Some(false) { api.node.membership().as_known() } else { api.node.members().await? };
    Ok(Json(json!({ "members": members })))
}

pub(super) async fn grant(
    State(api): State<Api>,
    _: NoParameters,
    JsonBody(grant): JsonBody<Grant>,
) -> Result<Json<Granted>, Error> {
    api.node.grant(grant).await.map(Json)
}

pub(super) async fn revoke(
    State(api): State<Api>,
    _: NoParameters,
    JsonBody(revocation): JsonBody<Revocation>,
) -> Result<Json<Revoked>, Error> {
    api.node.revoke(revocation).await.map(Json)
}

pub(super) async fn leave(
    State(api): State<Api>,
    _: NoParameters,
    _: Options<Empty>,
) -> Result<StatusCode, Error> {
    api.node.leave().await.map(|()| StatusCode::NO_CONTENT)
}

pub(super) async fn export_key(
    State(api): State<Api>,
    _: NoParameters,
    _: Options<Empty>,
) -> Result<Json<Key>, Error> {
    Ok(Json(Key { overlay_key: api.node.export_key()? }))
}

pub(super) async fn forget_key(
    State(api): State<Api>,
    _: NoParameters,
    JsonBody(exported): JsonBody<Key>,
) -> Result<StatusCode, Error> {
    api.node.forget_key(&exported.overlay_key).await.map(|()| StatusCode::NO_CONTENT)
}
