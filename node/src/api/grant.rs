//! Changing a running member's rights and label.

use std::collections::BTreeSet;

use netx_transport::TermsChange;
use netx_xpath::{FilterSource, Limits};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::{Error, Filter, Member, NodeId, OverlayKey, Right};

/// The filter that a right comes with, or none.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub(crate) enum Restriction {
    /// An XPath. An empty one lifts the restriction.
    Text(String),
    /// A filter.
    Filter(Filter),
}

impl<'de> Deserialize<'de> for Restriction {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(xpath) => Ok(Self::Text(xpath)),
            json => Filter::deserialize(json).map(Self::Filter).map_err(de::Error::custom),
        }
    }
}

impl Restriction {
    fn checked(self, option: &str) -> Result<Option<FilterSource>, Error> {
        let source = match self {
            Self::Text(xpath) => FilterSource::from(&*xpath),
            Self::Filter(filter) => filter.0,
        };
        if source == FilterSource::from("") {
            return Ok(None);
        }
        let compiled = netx_xpath::Filter::compile(&source, &Limits::default());
        compiled
            .map(|_| Some(source))
            .map_err(|cause| Error::from(cause).within(format_args!("in `{option}`")))
    }
}

pub(crate) fn terms_change(
    may: Option<BTreeSet<Right>>,
    publishes: Option<Restriction>,
    reads: Option<Restriction>,
    label: Option<String>,
) -> Result<TermsChange, Error> {
    Ok(TermsChange {
        may,
        publishes: publishes.map(|it| it.checked("publishes")).transpose()?,
        reads: reads.map(|it| it.checked("reads")).transpose()?,
        label: label.map(|label| Some(label).filter(|label| !label.is_empty())),
    })
}

/// A change to one member's rights or label. What it does not mention stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub(crate) node: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) may: Option<BTreeSet<Right>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) publishes: Option<Restriction>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reads: Option<Restriction>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    pub(crate) overlay_key: Option<OverlayKey>,
}

impl Grant {
    /// For one node, by id or label. To vouch for it or to make it an admin, the label must be a vouched one.
    pub fn new(node: impl Into<String>) -> Self {
        Self { node: node.into(), ..Self::default() }
    }

    /// All its rights from now on.
    #[must_use]
    pub fn may(self, rights: impl IntoIterator<Item = Right>) -> Self {
        Self { may: Some(rights.into_iter().collect()), ..self }
    }

    /// Lets it publish only what matches. An empty XPath lifts that.
    #[must_use]
    pub fn publishes(self, filter: impl Into<Filter>) -> Self {
        Self { publishes: Some(Restriction::Filter(filter.into())), ..self }
    }

    /// Lets it read only what matches. An empty XPath lifts that.
    #[must_use]
    pub fn reads(self, filter: impl Into<Filter>) -> Self {
        Self { reads: Some(Restriction::Filter(filter.into())), ..self }
    }

    /// Vouches that it belongs to the organisation of this name. An empty one takes that back.
    #[must_use]
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Grants in the name of the overlay's key, which is above every member.
    #[must_use]
    pub fn overlay_key(self, key: OverlayKey) -> Self {
        Self { overlay_key: Some(key), ..self }
    }
}

impl From<NodeId> for Grant {
    fn from(node: NodeId) -> Self {
        Self::new(node.to_string())
    }
}

/// What a [`Grant`] did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Granted {
    /// The member as it now stands.
    #[serde(flatten)]
    pub member: Member,
    /// How many peers have the change on disk already. They pass it on.
    pub told: usize,
}
