//! What a user does about membership: inviting, listing, revoking and leaving.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use netx_rendezvous::Role;
use netx_schemas::{
    Contact, Identity, NodeId, Signed, Ticket,
    membership::{Basis, Fact, LogRequest, Note, OverlayKey, Right, Terms},
};
use netx_store::{Clock, micros};
use tokio::time::timeout;

use crate::{
    Label, NetError, TermsChange, Transport, dialer,
    gossip::{self, PATIENCE},
    membership_log::{Entry, Source},
};

/// How many members are dialled at once to see whether they are up, and for how long in all.
const PROBES_AT_ONCE: usize = 64;
const PROBING_MAX: Duration = Duration::from_secs(6);
const LEAVING_PATIENCE: Duration = Duration::from_secs(5);

/// What a revocation did.
pub struct RevocationOutcome {
    /// The node, and then those that were revoked with it.
    pub revoked: Vec<NodeId>,
    /// The members that it invited, or that share its ticket, and that stay.
    pub kept: Vec<NodeId>,
    /// Those whose revocation was undone.
    pub restored: Vec<NodeId>,
    /// How many peers have it on disk.
    pub told: usize,
}

fn is_in(role: Role) -> bool {
    matches!(role, Role::Holder | Role::OutboundOnly)
}

impl Transport {
    /// Fails unless this is the overlay's key.
    pub fn check_key(&self, key: &OverlayKey) -> Result<(), NetError> {
        let key = key.0.id();
        let folder = self.overlay_id();
        if key == folder { Ok(()) } else { Err(NetError::OtherKey { key, folder }) }
    }

    /// The key to sign with: the overlay's if it is given, and else this node's.
    pub(crate) fn signer<'a>(&'a self, key: Option<&'a OverlayKey>) -> Result<&'a Identity, NetError> {
        let own = &self.state.credentials;
        match key {
            Some(key) => self.check_key(key).map(|()| &key.0),
            None => match self.state.membership.role(own.identity.id()) {
                None => Err(NetError::NoMember("it has not been admitted yet")),
                Some(Role::Revoked) => Err(NetError::NoMember("it was revoked")),
                Some(_) => Ok(&own.identity),
            },
        }
    }

    /// A ticket, even from a node that may not invite.
    #[cfg(test)]
    pub(crate) fn unchecked_ticket(&self, ttl: Duration) -> Ticket {
        let own = &self.state.credentials;
        self.issue(&own.identity, Basis::Member(own.certificate), ttl)
    }

    /// A ticket that names this node and a few of its peers, so that it outlives this node's absence.
    ///
    /// Its terms are the plain ones, as far as this node has them, with some changes.
    pub fn invite(
        &self,
        ttl: Duration,
        change: TermsChange,
        key: Option<&OverlayKey>,
    ) -> Result<Ticket, NetError> {
        let signer = self.signer(key)?;
        let parent = key.is_none().then_some(self.state.credentials.certificate);
        let own = self.state.membership.log.lock().rights_of(parent);
        change.check(&own, Right::Invite)?;
        let terms = change.applied_to(Terms::plain())?;
        let basis = if terms == Terms::plain() { parent.into() } else { Basis::Terms(parent, terms.into()) };
        Ok(self.issue(signer, basis, ttl))
    }

    fn issue(&self, inviter: &Identity, basis: Basis, ttl: Duration) -> Ticket {
        let state = &self.state;
        let own = Contact { id: state.credentials.identity.id(), addresses: state.addresses() };
        // Nobody can dial an outbound-only inviter, so even absent members are better than none.
        let mut others = state.contacts();
        others.retain(|contact| state.outbound_only || state.peers.is_connected(contact.id));
        others.sort_by_key(|contact| !state.peers.is_connected(contact.id));
        let expires_us = Clock::system().now_us().saturating_add(micros(ttl));
        let contacts = [own].into_iter().chain(others);
        Ticket::issue(state.credentials.overlay, inviter, basis, rand::random(), expires_us, contacts)
    }

    /// The members that this node knows of, in order of id.
    pub fn entries(&self) -> Vec<Entry> {
        self.state.membership.log.lock().entries()
    }

    /// Whether a node is or was a member.
    pub fn knows(&self, node: NodeId) -> bool {
        self.state.membership.role(node).is_some()
    }

    /// A member's vouched label, or failing that the one that it gives itself.
    pub fn label_of(&self, node: NodeId) -> Option<Label> {
        self.state.membership.log.lock().label_of(node)
    }

    /// The present members with a label, or if there are none, the departed.
    pub fn labelled(&self, label: &Label) -> Vec<NodeId> {
        let log = self.state.membership.log.lock();
        let (present, departed): (Vec<_>, _) =
            log.labelled(label).partition(|id| log.role(*id).is_some_and(is_in));
        if present.is_empty() { departed } else { present }
    }

    /// Asks a few peers for members that this node has not heard of yet.
    pub async fn catch_up(&self) {
        gossip::catch_up(&self.state).await;
        self.state.report_standings();
    }

    /// Those that this node or one of its peers is connected to, or that answer now.
    pub async fn up(&self, entries: &[Entry]) -> BTreeSet<NodeId> {
        let state = &self.state;
        let peers = state.peers.ids();
        let mut up = BTreeSet::from_iter(peers.iter().copied().chain([state.credentials.identity.id()]));
        let unseen = |up: &BTreeSet<_>| -> Vec<NodeId> {
            entries.iter().filter(|it| is_in(it.role) && !up.contains(&it.id)).map(|it| it.id).collect()
        };
        let peers_of = |id| async move {
            let link = dialer::link_to(state, id);
            let request = LogRequest::Peers;
            let patience = PATIENCE.max(state.reply_timeout(id));
            Some((id, timeout(patience, gossip::ask::<Vec<NodeId>>(&link, &request)).await.ok()??))
        };
        // Asking peers spares a large overlay a connection to every member.
        if !unseen(&up).is_empty() {
            let heard = join_all(peers.into_iter().map(peers_of)).await;
            up.extend(heard.into_iter().flatten().flat_map(|(_, theirs)| theirs));
        }
        let mut probes = stream::iter(unseen(&up)).map(peers_of).buffer_unordered(PROBES_AT_ONCE);
        let probing = async {
            while let Some(answer) = probes.next().await {
                up.extend(answer.map(|(id, _)| id));
            }
        };
        timeout(PROBING_MAX, probing).await.ok();
        up
    }

    /// Shuts a node out, and tells the peers.
    pub async fn revoke(
        &self,
        node: NodeId,
        with_invitees: bool,
        undo_revocations: bool,
        key: Option<&OverlayKey>,
    ) -> Result<RevocationOutcome, NetError> {
        let state = &self.state;
        let own = self.state.credentials.identity.id();
        // Whoever it invited is spared only if this node has heard of it.
        self.catch_up().await;
        let signer = self.signer(key)?;
        let (facts, mut outcome) = state.update_log(|update| {
            if node == own || with_invitees && key.is_some() && update.log.is_above(node, own) {
                return Err(NetError::RevokingSelf);
            }
            let drafts = update.log.draft(signer.id(), node, !with_invitees, !undo_revocations);
            if drafts.is_empty() {
                return Err(NetError::NotAbove(node));
            }
            let out = |entries: Vec<Entry>| -> BTreeSet<NodeId> {
                entries.into_iter().filter(|it| it.role == Role::Revoked).map(|it| it.id).collect()
            };
            let before = out(update.log.entries());
            let facts: Vec<_> =
                drafts.iter().map(|it| Fact::Revocation(Signed::new(signer, it.clone()))).collect();
            for fact in &facts {
                update.add(fact.clone(), Source::Member).map_err(NetError::Unrecorded)?;
            }
            update.log.settle();
            let entries = update.log.entries();
            let known = BTreeSet::from_iter(entries.iter().map(|it| it.id));
            let after = out(entries);
            let cascaded = after.difference(&before).copied().filter(|id| *id != node);
            let kept = BTreeSet::from_iter(drafts.iter().flat_map(|draft| update.log.kept_by(draft)));
            let outcome = RevocationOutcome {
                revoked: [node].into_iter().chain(cascaded).collect(),
                kept: kept.into_iter().collect(),
                restored: before.difference(&after).copied().filter(|id| known.contains(id)).collect(),
                told: 0,
            };
            Ok((facts, outcome))
        })?;
        state.membership.saved().await?;
        outcome.told = gossip::tell_all(state, facts, PATIENCE).await;
        Ok(outcome)
    }

    /// Fails if there are other members and none would hear of a departure.
    pub async fn check_can_leave(&self) -> Result<(), NetError> {
        // A connection outlasts its peer by some seconds, so only an answer counts.
        if gossip::tell_all(&self.state, Vec::new(), PATIENCE).await == 0 && self.has_other_members() {
            Err(NetError::LeaveUnconfirmed)
        } else {
            Ok(())
        }
    }

    fn has_other_members(&self) -> bool {
        let own = self.state.credentials.identity.id();
        let is_out = self.state.membership.has_departed(own) || self.state.is_refused_for_good();
        !is_out && self.entries().iter().any(|entry| entry.id != own && is_in(entry.role))
    }

    /// Tells the peers that this node leaves for good, and once one has that on disk, gives up its key.
    pub async fn leave(&self) -> Result<(), NetError> {
        let own = self.state.credentials.clone();
        let note = Note { left: true, ..self.state.membership.note.content.clone() };
        let departure = vec![Fact::Note(Signed::new(&own.identity, note))];
        if gossip::tell_all(&self.state, departure, LEAVING_PATIENCE).await == 0 && self.has_other_members() {
            return Err(NetError::LeaveUnconfirmed);
        }
        let erased = tokio::task::spawn_blocking(move || own.erase_key()).await;
        Ok(erased.map_err(|_| NetError::Stopped)??)
    }
}
