//! The routes that make, list and remove named subscriptions.

use std::num::NonZeroUsize;

use axum::{Json, extract::State, http::StatusCode};
use netx_dissemination::Names;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Api,
    request::{JsonBody, NoParameters, Parameters, PathParameter},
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

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Paging {
    q: String,
    after: String,
    limit: Option<NonZeroUsize>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct SubscriptionList {
    subscriptions: Vec<SubscriptionStatus>,
    /// How many there are on all pages.
    total: usize,
    /// What to give as `after`, if there are more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

pub(super) async fn list(
    State(api): State<Api>,
    Parameters(Paging { q, after, limit }): Parameters<Paging>,
) -> Result<Json<SubscriptionList>, Error> {
    let Names { mut names, total, has_more } =
        api.node.dissemination().subscription_names(&q, &after, limit.map_or(usize::MAX, NonZeroUsize::get));
    let subscriptions = api.node.subscriptions_named(&names)?;
    Ok(Json(SubscriptionList { subscriptions, total, next: names.pop().filter(|_| has_more) }))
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
