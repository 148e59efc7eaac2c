//! Who is in the overlay, and the two ways out of it.

use futures::StreamExt;
use netx_rendezvous::Role;
use netx_transport::Entry;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Node, NodeId, OverlayKey};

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

impl Node {
    /// Every node that is or was in the overlay, in order of id. If some are down, this takes seconds.
    pub async fn members(&self) -> Result<Vec<Member>, Error> {
        let transport = &self.0.transport;
        self.while_running(async {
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

    /// The member that `name` stands for: an id, or a label that only one has.
    ///
    /// The label of one that has departed counts only if no present member has it. Members choose their own
    /// labels, so only an id is proof of who is meant.
    pub async fn resolve(&self, name: &str) -> Result<NodeId, Error> {
        let (transport, id) = (&self.0.transport, name.parse::<NodeId>().ok());
        let named = || match id {
            Some(id) => Vec::from_iter(transport.knows(id).then_some(id)),
            None => transport.labelled(name),
        };
        if named().is_empty() {
            self.while_running(async {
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

    /// Shuts a node out of the whole overlay, and returns once that is on disk and the peers are told.
    ///
    /// Without the overlay's key, this node must have invited it, or be above the one that did.
    pub async fn revoke(&self, revocation: impl Into<Revocation>) -> Result<Revoked, Error> {
        let Revocation { node, with_invitees, undo_revocations, overlay_key } = revocation.into();
        if with_invitees && undo_revocations {
            let complaint = "with its invitees, those that it revoked fall too: there is nothing to undo";
            return Err(Error::new(ErrorCode::BadRequest, complaint));
        }
        let (node, key) = (self.resolve(&node).await?, overlay_key.map(|key| key.0));
        let revoking = self.0.transport.revoke(node, with_invitees, undo_revocations, key.as_ref());
        let verdict = self.while_running(revoking).await?;
        tracing::info!("revoked {node:.8}; {} others fell with it", verdict.revoked.len() - 1);
        Ok(Revoked {
            revoked: verdict.revoked,
            kept: verdict.kept,
            restored: verdict.restored,
            told: verdict.told,
        })
    }

    /// Departs for good: ends the subscriptions, hands over what is owed, tells the overlay, erases this node's
    /// key and stops. The overlay then drops its records from the index.
    ///
    /// It is an error, and the node runs on, if there are other members and none is in reach.
    pub async fn leave(&self) -> Result<(), Error> {
        let node = self.clone();
        // A caller that gives up must not leave the node half gone.
        let leaving = self.0.runtime.spawn(async move {
            node.0.transport.check_heard()?;
            node.end_subscriptions().await?;
            node.hand_over().await;
            node.while_running(node.0.transport.leave()).await?;
            tracing::info!("this node has left the overlay");
            node.halt().await;
            Ok(())
        });
        leaving.await.map_err(|_| Error::stopped())?
    }

    async fn end_subscriptions(&self) -> Result<(), Error> {
        /// Removals that run together share a flush.
        const AT_ONCE: usize = 256;
        let removals =
            self.subscriptions()?.into_iter().map(|it| async move { self.unsubscribe(&it.name).await });
        let mut removals = futures::stream::iter(Vec::from_iter(removals)).buffer_unordered(AT_ONCE);
        while let Some(removal) = removals.next().await {
            // One without a name goes when its reader does, which may be now.
            removal.or_else(|error| {
                if error.code() == ErrorCode::UnknownSubscription { Ok(()) } else { Err(error) }
            })?;
        }
        Ok(())
    }
}
