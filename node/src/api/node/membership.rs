//! Inviting, listing, blocking, revoking and leaving.

use super::Node;
use crate::{Error, Grant, Granted, Invitation, Invite, Member, NodeId, OverlayKey, Revocation, Revoked};

impl Node {
    /// Makes a ticket to this node's overlay, which lasts a day. It is an error if this node knows that the ticket
    /// would not work.
    pub fn invite(&self) -> Result<Invitation, Error> {
        self.invite_with(Invite::default())
    }

    /// The same, on other terms.
    pub fn invite_with(&self, terms: Invite) -> Result<Invitation, Error> {
        terms.issue(&self.0.transport)
    }

    /// Every node that is or was in the overlay, in order of id. If some are down, this takes seconds.
    pub async fn members(&self) -> Result<Vec<Member>, Error> {
        self.0.members.list().await
    }

    /// The member that `name` stands for: an id, the start of one, or a vouched label that only one has.
    ///
    /// The label of one that has departed counts only if no present member has it.
    pub async fn resolve(&self, name: &str) -> Result<NodeId, Error> {
        self.0.members.resolve(name, false).await
    }

    /// Changes a member's rights or label, and returns once that is on disk and the peers are told.
    ///
    /// This node must be an admin, and gives no more than it has. Those that the member has invited keep what they have.
    pub async fn grant(&self, grant: Grant) -> Result<Granted, Error> {
        self.0.members.grant(grant).await
    }

    /// Shuts a node out of the whole overlay, and returns once that is on disk and the peers are told.
    ///
    /// Without the overlay's key, this node must have invited it, or be above the one that did.
    pub async fn revoke(&self, revocation: impl Into<Revocation>) -> Result<Revoked, Error> {
        self.0.members.revoke(revocation.into()).await
    }

    /// Drops all that a publisher sends, and hides its documents from queries and searches, also after a restart.
    pub async fn block(&self, publisher: NodeId) -> Result<(), Error> {
        self.0.senders.block(publisher).await
    }

    /// Ends a block. What the publisher sent meanwhile does not come again.
    pub async fn unblock(&self, publisher: NodeId) -> Result<(), Error> {
        self.0.senders.unblock(publisher).await
    }

    /// Departs for good: ends the subscriptions, hands over what is owed, tells the overlay, erases this node's
    /// key and stops. The overlay then drops its records from the index.
    ///
    /// It is an error, and the node runs on, if there are other members and none is in reach.
    pub async fn leave(&self) -> Result<(), Error> {
        let node = self.0.clone();
        // A caller that gives up must not leave the node half gone.
        let leaving = self.0.lifecycle.spawn(async move {
            node.transport.check_can_leave().await?;
            node.subscriptions.unsubscribe_all().await?;
            node.lifecycle.hand_over().await;
            node.lifecycle.while_running(node.transport.leave()).await?;
            tracing::info!("this node has left the overlay");
            node.lifecycle.halt().await;
            Ok(())
        });
        leaving.await.map_err(|_| Error::stopped())?
    }

    /// The overlay's key, which the founder has until [`Node::forget_key`].
    pub fn export_key(&self) -> Result<OverlayKey, Error> {
        self.0.key_file.export()
    }

    /// Erases the overlay's key from the data folder, so that a thief of the folder does not get it.
    ///
    /// The caller shows the exported key, so that the only copy cannot be erased by mistake.
    pub async fn forget_key(&self, exported: &OverlayKey) -> Result<(), Error> {
        self.0.key_file.erase(exported).await
    }
}
