//! Finding the forwarder that makes a message late, though never late enough to time out.
//!
//! Acknowledgements come up a tree together, so they do not show where the time went. The publisher therefore asks
//! down the tree, a level at a time, for the highest node that still lacks the message, and sends it a copy. If that
//! is acknowledged in a fraction of the time that the tree has had, then neither end is slow, and its parent is.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use netx_rendezvous::either;
use netx_schemas::NodeId;
use tokio::time::{Instant, sleep, timeout};

use super::{in_flight::Sessions, outbox::Outbox, session::Session};
use crate::{relay::SLOW_LINK, tree::Subtree};

/// A message is late after this long, and more if it is large or its links are slow.
const LATE: Duration = Duration::from_secs(2);

/// A tree with one slow leaf is late every time, and an audit may open a connection for each forwarder.
const AUDIT_INTERVAL: Duration = Duration::from_secs(15);

/// How many direct trips a hop from an honest forwarder may take, since its children share its uplink.
const TRIPS_PER_HOP: u32 = 4;

/// A message on its way through forwarders.
struct Audit<'a> {
    outbox: &'a Outbox,
    message: &'a [Subtree],
    sessions: &'a Sessions,
    /// Of the message's first payload that has forwarders, as parents and children.
    edges: Vec<(NodeId, NodeId)>,
}

impl Outbox {
    /// Waits until a message is late and one of its forwarders is found at fault, by this audit or by another.
    pub(super) async fn until_held_up(&self, message: &[Subtree], sessions: &Sessions) {
        // Those who draw chunks find a slow parent themselves.
        let is_forwarded = |tree: &&Subtree| {
            tree.wire_payload.outline.is_none() && tree.tree_nodes.iter().any(|it| it.descendants > 0)
        };
        let Some(tree) = message.iter().find(is_forwarded) else { return std::future::pending().await };
        let sent = Instant::now();
        let root = &tree.tree_nodes[0];
        let Some(session) = sessions.get(&root.node) else { return std::future::pending().await };
        let previous = root.header.previous().count;
        let was_next = session.state.lock().offsets.acknowledged >= previous;
        sleep(LATE).await;

        let audit = Audit { outbox: self, message, sessions, edges: tree.edges(self.id).collect() };
        let edges = message.iter().flat_map(|tree| tree.edges(self.id));
        let forwarders = Vec::from_iter(edges.map(|(parent, _)| parent).collect::<BTreeSet<_>>());
        let find_fault = async {
            // Time in the queue behind earlier messages may be this node's own doing.
            session.until(|state| state.offsets.acknowledged >= previous).await;
            let since = if was_next { sent } else { Instant::now() };
            let hop = self.rpc.reply_timeout(root.node) + Duration::from_secs_f64(bytes(message) / SLOW_LINK);
            let allowed = LATE.max(hop * (tree.height() as u32 + 1));
            sleep(allowed.saturating_sub(since.elapsed())).await;
            if self.claim_audit() {
                audit.descend(since).await;
            }
            std::future::pending::<()>().await;
        };
        either(self.demotions.until_any(&forwarders, sent), find_fault).await;
    }

    fn claim_audit(&self) -> bool {
        let mut audited = self.audited.lock();
        let is_due = audited.is_none_or(|last| last.elapsed() >= AUDIT_INTERVAL);
        if is_due {
            *audited = Some(Instant::now());
        }
        is_due
    }
}

fn bytes(trees: &[Subtree]) -> f64 {
    trees.iter().map(Subtree::bytes).sum::<usize>() as f64
}

impl Audit<'_> {
    fn children(&self, parent: NodeId) -> impl Iterator<Item = NodeId> {
        self.edges.iter().filter(move |edge| edge.0 == parent).map(|edge| edge.1)
    }

    async fn descend(&self, since: Instant) {
        let mut level: Vec<_> = self.children(self.outbox.id).collect();
        let mut depth = 1;
        while !level.is_empty() {
            let passed_on = join_all(level.iter().map(|&node| self.examine(node, depth, since))).await;
            let cleared = level.into_iter().zip(passed_on).filter(|(_, passed_on)| *passed_on == Some(true));
            level = cleared.flat_map(|(node, _)| self.children(node)).collect();
            depth += 1;
        }
    }

    /// Whether a forwarder has passed the message on, going by its first child. None if that does not say.
    async fn examine(&self, forwarder: NodeId, depth: u32, since: Instant) -> Option<bool> {
        let child = self.children(forwarder).next()?;
        let session = self.sessions.get(&child)?;
        let mut copy = self.message.to_vec();
        copy.iter_mut().for_each(|tree| tree.retain(|tree_node| tree_node.node == child));
        copy.retain(|tree| !tree.tree_nodes.is_empty());
        let through = copy.last()?.tree_nodes[0].header.position.count;

        let waited = since.elapsed();
        if timeout(waited, self.send(session, &[])).await.ok()?? >= through {
            return Some(true);
        }
        // The forwarder was sent the whole message, of which the child may be owed only a part.
        let trip_max = (waited / (TRIPS_PER_HOP + depth - 1)).mul_f64(bytes(&copy) / bytes(self.message));
        if timeout(trip_max, self.send(session, &copy)).await.ok()?? >= through {
            self.outbox.demotions.add(forwarder);
        }
        Some(false)
    }

    /// Sends deliveries straight to a node, and returns the count that it has got to.
    async fn send(&self, session: &Session, trees: &[Subtree]) -> Option<u64> {
        let relay = &self.outbox.relay;
        let acks = relay.deliver(&relay.origin(), session.node, trees, false).await.ok()?;
        Some(acks.iter().find_map(|ack| self.outbox.verified(session, ack))?.position.count)
    }
}
