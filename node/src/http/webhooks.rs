//! The routes that set and remove a subscription's webhook.

use axum::{Json, extract::State, http::StatusCode};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Api,
    request::{JsonBody, NoParameters, PathParameter},
};
use crate::{Error, Webhook};

#[derive(Serialize, JsonSchema)]
pub(super) struct Secret {
    /// What the node signs with.
    secret: String,
}

pub(super) async fn set(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    _: NoParameters,
    JsonBody(webhook): JsonBody<Webhook>,
) -> Result<Json<Secret>, Error> {
    api.node.set_webhook(&name, webhook).await.map(|secret| Json(Secret { secret }))
}

pub(super) async fn remove(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    _: NoParameters,
) -> Result<StatusCode, Error> {
    api.node.remove_webhook(&name).await.map(|()| StatusCode::NO_CONTENT)
}
