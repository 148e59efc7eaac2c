//! The routes that make, list and remove named subscriptions.

use axum::{Json, extract::State, http::StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Api,
    request::{JsonBody, NoParameters, PathParameter},
};
use crate::{Error, Lacked, Subscribed, Subscription, SubscriptionStatus};

#[derive(Serialize, JsonSchema)]
pub(super) struct Confirmation {
    #[serde(flatten)]
    status: SubscriptionStatus,
    /// With `since`, the members that may store earlier matches and do not answer now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lacks: Vec<Lacked>,
}

pub(super) async fn subscribe(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    _: NoParameters,
    JsonBody(subscription): JsonBody<Subscription>,
) -> Result<(StatusCode, Json<Confirmation>), Error> {
    let code = match api.node.subscribe_as(&name, subscription.clone()).await? {
        Subscribed::Created => StatusCode::CREATED,
        Subscribed::Replaced | Subscribed::Unchanged => StatusCode::OK,
    };
    let lacks = api.node.backfill_lacks(&subscription).await?;
    Ok((code, Json(Confirmation { status: api.node.subscription(&name)?, lacks })))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Batch {
    subscriptions: Vec<NamedSubscription>,
}

#[derive(Deserialize, JsonSchema)]
struct NamedSubscription {
    name: String,
    #[serde(flatten)]
    subscription: Subscription,
}

#[derive(Serialize, JsonSchema)]
pub(super) enum Outcome {
    #[serde(rename = "outcome")]
    Done(Subscribed),
    #[serde(rename = "error")]
    Refused(Error),
}

pub(super) async fn subscribe_all(
    State(api): State<Api>,
    _: NoParameters,
    JsonBody(batch): JsonBody<Batch>,
) -> Result<Json<Value>, Error> {
    let wanted = batch.subscriptions.into_iter().map(|named| (named.name, named.subscription));
    let results = api.node.subscribe_all(wanted.collect()).await?.into_iter();
    let results = Vec::from_iter(results.map(|result| result.map_or_else(Outcome::Refused, Outcome::Done)));
    Ok(Json(json!({ "results": results })))
}

pub(super) async fn list(State(api): State<Api>, _: NoParameters) -> Result<Json<Value>, Error> {
    Ok(Json(json!({ "subscriptions": api.node.subscriptions()? })))
}

pub(super) async fn show(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    _: NoParameters,
) -> Result<Json<SubscriptionStatus>, Error> {
    api.node.subscription(&name).map(Json)
}

pub(super) async fn unsubscribe(
    State(api): State<Api>,
    PathParameter(name): PathParameter<String>,
    _: NoParameters,
) -> Result<StatusCode, Error> {
    api.node.unsubscribe(&name).await.map(|()| StatusCode::NO_CONTENT)
}
