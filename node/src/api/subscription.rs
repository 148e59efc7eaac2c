//! What a subscription asks for, and how it stands.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use netx_dissemination::{SubscribeOptions, SubscriptionInfo};
use netx_schemas::delivery::Conditions;
use netx_xpath::Expression;
use serde::{Deserialize, Serialize};

#[cfg(doc)]
use crate::Node;
use crate::{
    Error, Filter, Moment, NodeId, Party,
    api::{
        party::{Directory, some_parties},
        period,
    },
};

/// What to subscribe to, and how. A [`Filter`] or an XPath converts into one with no options.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(expecting = "a filter, with any options beside it")]
pub struct Subscription {
    // It gets every field that is not an option, and refuses those that it does not know.
    #[serde(flatten)]
    filter: Filter,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty", deserialize_with = "some_parties")]
    pub(super) from: BTreeSet<Party>,
    /// Labels that a document must all have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    r#where: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    since: Option<Moment>,
    #[serde(default, skip_serializing_if = "is_false")]
    distinct: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    keep: bool,
    /// Leaves out what no longer stands when it is read.
    #[serde(default, skip_serializing_if = "is_false")]
    current: bool,
    /// Lets anyone read its feed, with no token.
    #[serde(default, skip_serializing_if = "is_false")]
    public: bool,
    /// An XPath for the titles in its feed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(default = "yes", skip_serializing_if = "Clone::clone")]
    pub(super) replace: bool,
}

fn is_false(value: &bool) -> bool {
    !value
}

fn yes() -> bool {
    true
}

impl Subscription {
    /// Asks for each matching document that is published from now on.
    pub fn new(filter: impl Into<Filter>) -> Self {
        let filter = filter.into();
        let from = BTreeSet::new();
        Self {
            filter,
            from,
            r#where: BTreeMap::new(),
            since: None,
            distinct: false,
            keep: false,
            current: false,
            public: false,
            title: None,
            replace: true,
        }
    }

    /// Accepts only the publishers that are named so, and seals the filter to them.
    #[must_use]
    pub fn only_from(mut self, publisher: impl Into<Party>) -> Self {
        self.from.insert(publisher.into());
        self
    }

    /// Takes only documents that have this label, besides any given before.
    #[must_use]
    pub fn where_meta(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.r#where.insert(key.into(), value.into());
        self
    }

    /// Begins with the stored matches that were published since a time, or are at most so old.
    /// [`Duration::MAX`](std::time::Duration::MAX) means all of them.
    #[must_use]
    pub fn since(self, since: impl Into<Moment>) -> Self {
        Self { since: Some(since.into()), ..self }
    }

    /// Whether to drop bytes that were already delivered, as redundant publishers send them.
    #[must_use]
    pub fn distinct(self, distinct: bool) -> Self {
        Self { distinct, ..self }
    }

    /// Whether this node becomes a further source of what it receives, for `get`, `query` and `search`.
    #[must_use]
    pub fn keep(self, keep: bool) -> Self {
        Self { keep, ..self }
    }

    /// Whether to leave out what is superseded, cancelled, withdrawn or past its end by the time that it is read. The
    /// reader still hears of the end of whatever it was given.
    #[must_use]
    pub fn current(self, current: bool) -> Self {
        Self { current, ..self }
    }

    /// Whether anyone who reaches the HTTP API may read its feed, and the public documents in that.
    #[must_use]
    pub fn public(self, public: bool) -> Self {
        Self { public, ..self }
    }

    /// Takes the titles in its feed from an XPath, which is read as its filter is.
    #[must_use]
    pub fn title(self, xpath: impl Into<String>) -> Self {
        Self { title: Some(xpath.into()), ..self }
    }

    /// Whether to take over from a different subscription of the same name, which is the default.
    #[must_use]
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    pub(super) fn options(self, directory: &Directory, ephemeral: bool) -> Result<SubscribeOptions, Error> {
        let Self { filter, from, r#where, since, distinct, keep, current, public, title, .. } = self;
        let conditions = Conditions { labels: r#where, ..Conditions::default() };
        let dialect = filter.0.any.first().cloned().unwrap_or_default();
        let title = title.map(|xpath| Expression { xpath, words: None, ..dialect }.into());
        Ok(SubscribeOptions {
            filter: filter.0,
            conditions,
            from: directory.ids(&from)?,
            since: since.map(|since| since.0),
            distinct,
            keep,
            current,
            public,
            title,
            ephemeral,
        })
    }
}

impl<F: Into<Filter>> From<F> for Subscription {
    fn from(filter: F) -> Self {
        Self::new(filter)
    }
}

/// What [`Node::subscribe_as`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Subscribed {
    /// The name was new.
    Created,
    /// It took over from another, with no gap, keeping `seq` and the backlog.
    Replaced,
    /// It was there already.
    Unchanged,
}

/// How a subscription stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SubscriptionStatus {
    /// Its name. An unnamed one is given one for as long as it lasts.
    pub name: String,
    /// What it matches.
    pub filter: Filter,
    /// The only nodes that it accepts now, if it names any nodes or organisations.
    pub from: Vec<NodeId>,
    /// The organisations that it names.
    pub from_labels: Vec<String>,
    /// All the publishers that it names have left or been revoked, so nothing more can come.
    pub publishers_gone: bool,
    /// The labels that a document must have.
    #[serde(rename = "where")]
    pub where_meta: BTreeMap<String, String>,
    /// It outlives its reader and this run of the node.
    pub durable: bool,
    /// It drops bytes that it has already delivered.
    pub distinct: bool,
    /// This node is a further source of what it receives.
    pub keep: bool,
    /// It leaves out what no longer stands.
    pub current: bool,
    /// Anyone may read its feed.
    pub public: bool,
    /// The XPath for the titles in its feed, if it has its own.
    pub title: Option<String>,
    /// Publishers can find it: the overlay has confirmed it, and this node is not cut off.
    pub in_force: bool,
    /// How many documents it has received.
    pub matches: u64,
    /// The `seq` of its newest event.
    pub last_seq: u64,
    /// The `seq` up to which its events are handled.
    pub acknowledged: u64,
    /// How many of its events are not handled yet.
    pub unhandled: u64,
    /// When the first of those was published.
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    pub oldest_unhandled: Option<Timestamp>,
    /// How many consumers share it now.
    pub workers: usize,
    /// How many of its events are set aside, because their handler kept failing.
    pub aside: u64,
    /// Where the node posts its events, if anywhere.
    pub webhook: Option<WebhookStatus>,
    /// When it last received a document.
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    pub last_delivery: Option<Timestamp>,
    /// The publishers that know of this node's subscriptions.
    pub publishers: Vec<Heard>,
}

/// How a subscription's webhook stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct WebhookStatus {
    /// Its scheme, host and port. The rest of a URL may be a secret.
    pub origin: String,
    /// Why the last attempt failed, if it did.
    pub failure: Option<String>,
}

/// When a publisher last gave a sign of life, which tells its silence from a failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Heard {
    /// The publisher.
    pub id: NodeId,
    /// By this node's clock.
    #[cfg_attr(feature = "http", schemars(with = "String"))]
    pub last_heard: Timestamp,
}

impl SubscriptionStatus {
    pub(super) fn new(
        info: SubscriptionInfo,
        directory: &Directory,
        dead_letters: u64,
        webhook: Option<WebhookStatus>,
    ) -> Self {
        let heard = |(id, time_us)| Heard { id, last_heard: period::timestamp(time_us) };
        let (from, from_labels) = directory.describe(&info.options.from);
        Self {
            aside: dead_letters,
            webhook,
            name: info.name,
            filter: Filter(info.options.filter),
            from,
            from_labels,
            publishers_gone: info.are_publishers_gone,
            where_meta: info.options.conditions.labels,
            durable: !info.options.ephemeral,
            distinct: info.options.distinct,
            keep: info.options.keep,
            current: info.options.current,
            public: info.options.public,
            title: info.options.title.and_then(|title| Some(title.any.into_iter().next()?.xpath)),
            unhandled: info.last_seq.saturating_sub(info.acknowledged),
            oldest_unhandled: None,
            workers: 0,
            in_force: info.in_force,
            matches: info.matches,
            last_seq: info.last_seq,
            acknowledged: info.acknowledged,
            last_delivery: info.last_delivery_us.map(period::timestamp),
            publishers: info.publishers.into_iter().map(heard).collect(),
        }
    }
}
