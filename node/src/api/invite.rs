//! Tickets for newcomers.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use netx_transport::Transport;
use serde::{Deserialize, Serialize};

use crate::{
    Error, ErrorCode, Filter, OverlayKey, Right, Ticket,
    api::{
        grant::{Restriction, terms_change},
        period,
    },
};

/// Long enough for mail to another organisation, and short enough that a forgotten ticket soon does no harm.
const TTL_DEFAULT: Duration = Duration::from_secs(24 * 3600);

/// The terms of a ticket.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Invite {
    #[serde(with = "period", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    ttl: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    may: Option<BTreeSet<Right>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    publishes: Option<Restriction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reads: Option<Restriction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    overlay_key: Option<OverlayKey>,
}

impl Invite {
    /// How long the ticket admits newcomers. Without it, a day. Those who joined in time stay.
    #[must_use]
    pub fn ttl(self, lifetime: Duration) -> Self {
        Self { ttl: Some(lifetime), ..self }
    }

    /// The newcomer's rights. Without it, those of `read`, `publish` and `invite` that this node has.
    #[must_use]
    pub fn may(self, rights: impl IntoIterator<Item = Right>) -> Self {
        Self { may: Some(rights.into_iter().collect()), ..self }
    }

    /// Lets it publish only what matches, and what this node may publish.
    #[must_use]
    pub fn publishes(self, filter: impl Into<Filter>) -> Self {
        Self { publishes: Some(Restriction::Filter(filter.into())), ..self }
    }

    /// Lets it read only what matches, and what this node may read.
    #[must_use]
    pub fn reads(self, filter: impl Into<Filter>) -> Self {
        Self { reads: Some(Restriction::Filter(filter.into())), ..self }
    }

    /// Vouches that it belongs to the organisation of this name. Only an admin can.
    #[must_use]
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Invites in the name of the overlay's key. The newcomer then has no member above it.
    #[must_use]
    pub fn overlay_key(self, key: OverlayKey) -> Self {
        Self { overlay_key: Some(key), ..self }
    }

    pub(crate) fn issue(self, transport: &Transport) -> Result<Invitation, Error> {
        let ttl = self.ttl.unwrap_or(TTL_DEFAULT);
        if ttl.is_zero() {
            return Err(Error::new(ErrorCode::BadRequest, "a ticket's ttl must be longer than zero"));
        }
        let may = self.may.as_ref().map(|all| Vec::from_iter(all.iter().map(Right::to_string)).join(","));
        let label = self.label.clone();
        let change = terms_change(self.may, self.publishes, self.reads, self.label)?;
        let ticket = transport.invite(ttl, change, self.overlay_key.as_ref().map(|key| &key.0))?;
        let expires = period::timestamp(ticket.expires_us());
        tracing::info!(label, may, "made an invitation, which admits until {expires:.0}");
        let loopback_only = transport.loopback_only();
        Ok(Invitation { ticket: Ticket(ticket), expires, loopback_only })
    }
}

/// What a newcomer needs to join.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Invitation {
    /// Goes into the newcomer's [`Config::join`](crate::Config::join).
    #[cfg_attr(feature = "http", schemars(with = "String"))]
    pub ticket: Ticket,
    /// When the ticket stops admitting.
    #[cfg_attr(feature = "http", schemars(with = "String"))]
    pub expires: Timestamp,
    /// This node listens on loopback only, so other machines cannot reach it.
    pub loopback_only: bool,
}
