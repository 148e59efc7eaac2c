//! Who is in the overlay, and the two ways out of it.

use std::{collections::BTreeSet, fmt, sync::Arc};

use netx_rendezvous::{Role, Rpc};
use netx_transport::{Entry, Transport};
use serde::{Deserialize, Serialize};

use crate::{
    Error, ErrorCode, Filter, Grant, Granted, NodeId, OverlayKey, Right,
    api::{
        grant::terms_change,
        lifecycle::Lifecycle,
        party::{Directory, label_of},
    },
};

/// A node that is or was in the overlay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Member {
    /// Its public key.
    pub id: NodeId,
    /// Its name for people.
    pub label: Option<String>,
    /// An admin has vouched for that label. Otherwise the node chose it itself.
    pub verified: bool,
    /// The member whose ticket it joined by. None for the founder, and for those of the overlay's key.
    pub invited_by: Option<NodeId>,
    /// How it stands.
    pub state: MemberState,
    /// It is reached through relays, and holds no shards.
    pub outbound_only: bool,
    /// Its rights.
    pub may: Vec<Right>,
    /// It may publish only what matches all of these.
    pub publishes: Vec<Filter>,
    /// It may read only what matches all of these.
    pub reads: Vec<Filter>,
}

impl Member {
    fn new(Entry { id, label, rights, inviter, outbound_only, role }: Entry, up: &BTreeSet<NodeId>) -> Self {
        let state = match role {
            Role::Revoked => MemberState::Revoked,
            Role::Left => MemberState::Left,
            _ if up.contains(&id) => MemberState::Up,
            _ => MemberState::Down,
        };
        let filters = |sources: Vec<_>| sources.into_iter().map(Arc::unwrap_or_clone).map(Filter).collect();
        Self {
            id,
            verified: label.as_ref().is_some_and(|label| label.is_vouched),
            label: label.map(|label| label.text),
            invited_by: inviter,
            state,
            outbound_only,
            may: rights.may.into_iter().collect(),
            publishes: filters(rights.publishes),
            reads: filters(rights.reads),
        }
    }
}

/// How a [`Member`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MemberState {
    /// It answers, or is connected to one of this node's peers.
    Up,
    /// It is a member, and out of reach now.
    Down,
    /// It has departed for good.
    Left,
    /// It was shut out, or fell with a node that was.
    Revoked,
    /// A state that only a later version knows.
    #[serde(other)]
    Other,
}

/// A member whose part of an answer is missing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Lacked {
    /// Its public key.
    pub id: NodeId,
    /// Its name for people.
    pub label: Option<String>,
    /// An admin has vouched for that label. Otherwise the node chose it itself.
    pub verified: bool,
}

impl Lacked {
    pub(crate) fn all(nodes: BTreeSet<NodeId>, transport: &Transport) -> Vec<Self> {
        let name = |id| {
            let (label, verified) = label_of(id, transport);
            Self { id, label, verified }
        };
        nodes.into_iter().map(name).collect()
    }
}

impl fmt::Display for Lacked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.id)?;
        let doubt = if self.verified { "" } else { ", unverified" };
        self.label.iter().try_for_each(|label| write!(f, " ({label}{doubt})"))
    }
}

/// Whom to shut out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Revocation {
    node: String,
    #[serde(default)]
    with_invitees: bool,
    #[serde(default)]
    undo_revocations: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "http", schemars(with = "Option<String>"))]
    overlay_key: Option<OverlayKey>,
}

impl Revocation {
    /// One node, by id or label. Those that it has invited stay, and so do its revocations and grants.
    pub fn new(node: impl Into<String>) -> Self {
        Self { node: node.into(), with_invitees: false, undo_revocations: false, overlay_key: None }
    }

    /// Whether those that it invited fall with it, and those that they invited, and so on.
    #[must_use]
    pub fn with_invitees(self, with_invitees: bool) -> Self {
        Self { with_invitees, ..self }
    }

    /// Whether those that it revoked are members again, and its grants undone, as when a thief has used its key.
    #[must_use]
    pub fn undo_revocations(self, undo_revocations: bool) -> Self {
        Self { undo_revocations, ..self }
    }

    /// Revokes in the name of the overlay's key, which is above every member.
    #[must_use]
    pub fn overlay_key(self, key: OverlayKey) -> Self {
        Self { overlay_key: Some(key), ..self }
    }
}

impl From<NodeId> for Revocation {
    fn from(node: NodeId) -> Self {
        Self::new(node.to_string())
    }
}

/// What a [`Revocation`] did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Revoked {
    /// The node, and then those that fell with it.
    pub revoked: Vec<NodeId>,
    /// The members that stay though it invited them, or though they joined by its ticket. Any of them could
    /// be a key of its own.
    pub kept: Vec<NodeId>,
    /// Those whose revocation was undone.
    pub restored: Vec<NodeId>,
    /// How many peers have it on disk already. They pass it on.
    pub told: usize,
}

/// Lists, names, entitles and revokes the overlay's members.
pub(crate) struct Members {
    transport: Arc<Transport>,
    rpc: Arc<Rpc>,
    directory: Directory,
    lifecycle: Arc<Lifecycle>,
}

impl Members {
    pub(crate) fn new(
        transport: Arc<Transport>,
        rpc: Arc<Rpc>,
        directory: Directory,
        lifecycle: Arc<Lifecycle>,
    ) -> Self {
        Self { transport, rpc, directory, lifecycle }
    }

    /// Without asking anybody, so one is up unless it has failed to answer.
    pub(crate) fn as_known(&self) -> Vec<Member> {
        let entries = self.transport.entries();
        let up = entries.iter().map(|entry| entry.id).filter(|&id| !self.rpc.is_absent(id)).collect();
        entries.into_iter().map(|entry| Member::new(entry, &up)).collect()
    }

    pub(crate) async fn list(&self) -> Result<Vec<Member>, Error> {
        self.lifecycle
            .while_running(async {
                self.transport.catch_up().await;
                Ok::<_, Error>(self.describe(self.transport.entries()).await)
            })
            .await
    }

    async fn describe(&self, entries: Vec<Entry>) -> Vec<Member> {
        let up = self.transport.up(&entries).await;
        entries.into_iter().map(|entry| Member::new(entry, &up)).collect()
    }

    pub(crate) async fn resolve(&self, name: &str, takes_unverified: bool) -> Result<NodeId, Error> {
        self.lifecycle.while_running(self.directory.member(name, takes_unverified)).await
    }

    #[cfg(feature = "http")]
    pub(crate) async fn resolve_all(&self, name: &str) -> Result<Vec<NodeId>, Error> {
        self.lifecycle.while_running(self.directory.members(name, false)).await
    }

    pub(crate) async fn grant(&self, grant: Grant) -> Result<Granted, Error> {
        let Grant { node, may, publishes, reads, label, overlay_key } = grant;
        let change = terms_change(may, publishes, reads, label)?;
        if change == Default::default() {
            return Err(Error::new(
                ErrorCode::BadRequest,
                "a grant needs `may`, `publishes`, `reads` or `label`",
            ));
        }
        let needs_proof =
            change.label.is_some() || change.may.iter().flatten().any(|&right| right == Right::Admin);
        let node = self.resolve(&node, !needs_proof).await?;
        let key = overlay_key.map(|key| key.0);
        let told = self.lifecycle.while_running(self.transport.grant(node, change, key.as_ref())).await?;
        let entries = self.transport.entries().into_iter().filter(|entry| entry.id == node);
        let member = self.describe(entries.collect()).await.pop().ok_or_else(Error::stopped)?;
        Ok(Granted { member, told })
    }

    pub(crate) async fn revoke(&self, revocation: Revocation) -> Result<Revoked, Error> {
        let Revocation { node, with_invitees, undo_revocations, overlay_key } = revocation;
        let node = self.resolve(&node, true).await?;
        let key = overlay_key.map(|key| key.0);
        let revoking = self.transport.revoke(node, with_invitees, undo_revocations, key.as_ref());
        let outcome = self.lifecycle.while_running(revoking).await?;
        Ok(Revoked {
            revoked: outcome.revoked,
            kept: outcome.kept,
            restored: outcome.restored,
            told: outcome.told,
        })
    }
}
