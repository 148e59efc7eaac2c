//! Who is in the overlay, and the two ways out of it.

use std::{collections::BTreeSet, fmt, sync::Arc};

use netx_rendezvous::Role;
use netx_transport::{Entry, Transport};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, NodeId, OverlayKey, api::lifecycle::Lifecycle};

/// A name that is longer, or is an overlay's key, is no label and may be a secret given by mistake.
const QUOTED_BYTES_MAX: usize = 128;

/// A node that is or was in the overlay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Member {
    /// Its public key.
    pub id: NodeId,
    /// The name that it gives itself.
    pub label: Option<String>,
    /// The member whose ticket it joined by. None for the founder, and for those of the overlay's key.
    pub invited_by: Option<NodeId>,
    /// How it stands.
    pub state: MemberState,
    /// It is reached through relays, and holds no shards.
    pub outbound_only: bool,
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
    /// The name that it gives itself.
    pub label: Option<String>,
}

impl Lacked {
    pub(crate) fn all(nodes: BTreeSet<NodeId>, transport: &Transport) -> Vec<Self> {
        nodes.into_iter().map(|id| Self { id, label: transport.label_of(id) }).collect()
    }
}

impl fmt::Display for Lacked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.id)?;
        self.label.iter().try_for_each(|label| write!(f, " ({label})"))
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
    /// One node, by id or label. Those that it has invited stay, and so do the revocations that it made.
    pub fn new(node: impl Into<String>) -> Self {
        Self { node: node.into(), with_invitees: false, undo_revocations: false, overlay_key: None }
    }

    /// Whether those that it invited fall with it, and those that they invited, and so on.
    #[must_use]
    pub fn with_invitees(self, with_invitees: bool) -> Self {
        Self { with_invitees, ..self }
    }

    /// Whether those that it revoked are members again, as when a thief has used its key.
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

/// Lists, names and revokes the overlay's members.
pub(crate) struct Members {
    transport: Arc<Transport>,
    lifecycle: Arc<Lifecycle>,
}

impl Members {
    pub(crate) fn new(transport: Arc<Transport>, lifecycle: Arc<Lifecycle>) -> Self {
        Self { transport, lifecycle }
    }

    pub(crate) async fn list(&self) -> Result<Vec<Member>, Error> {
        let transport = &self.transport;
        self.lifecycle
            .while_running(async {
                transport.catch_up().await;
                let entries = transport.entries();
                let up = transport.up(&entries).await;
                let member = |Entry { id, label, inviter, outbound_only, role }| {
                    let state = match role {
                        Role::Revoked => MemberState::Revoked,
                        Role::Left => MemberState::Left,
                        _ if up.contains(&id) => MemberState::Up,
                        _ => MemberState::Down,
                    };
                    Member { id, label, invited_by: inviter, state, outbound_only }
                };
                Ok::<_, Error>(entries.into_iter().map(member).collect())
            })
            .await
    }

    pub(crate) async fn resolve(&self, name: &str) -> Result<NodeId, Error> {
        let transport = &self.transport;
        let id = name.parse::<NodeId>().ok();
        let named = || match id {
            Some(id) => Vec::from_iter(transport.knows(id).then_some(id)),
            None => transport.labelled(name),
        };
        if named().is_empty() {
            self.lifecycle
                .while_running(async {
                    transport.catch_up().await;
                    Ok::<_, Error>(())
                })
                .await?;
        }
        let complaint = match named()[..] {
            [id] => return Ok(id),
            [] if name.len() > QUOTED_BYTES_MAX || name.parse::<OverlayKey>().is_ok() => {
                "no member has that id or label".into()
            }
            [] => format!("no member has the id or label {name:?}"),
            ref several => format!("{} members have the label {name:?}: give an id", several.len()),
        };
        Err(Error::new(ErrorCode::UnknownNode, complaint))
    }

    pub(crate) async fn revoke(&self, revocation: Revocation) -> Result<Revoked, Error> {
        let Revocation { node, with_invitees, undo_revocations, overlay_key } = revocation;
        if with_invitees && undo_revocations {
            let complaint = "with its invitees, those that it revoked fall too: there is nothing to undo";
            return Err(Error::new(ErrorCode::BadRequest, complaint));
        }
        let node = self.resolve(&node).await?;
        let key = overlay_key.map(|key| key.0);
        let revoking = self.transport.revoke(node, with_invitees, undo_revocations, key.as_ref());
        let outcome = self.lifecycle.while_running(revoking).await?;
        tracing::info!("revoked {node:.8}; {} others fell with it", outcome.revoked.len() - 1);
        Ok(Revoked {
            revoked: outcome.revoked,
            kept: outcome.kept,
            restored: outcome.restored,
            told: outcome.told,
        })
    }
}
