//! What a node does with a payload that reaches it: check it, pass it on, take it in and report.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::future::{join, join_all};
use netx_rendezvous::{Keyring, Overlay, Role, Rpc, Signal, Tasks};
use netx_schemas::{
    NodeId, PairKey,
    call::Refusal,
    deliver::{Ack, Deliver, Delivered, Report, RoutedMessage},
    delivery::Position,
};
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::{
    Download,
    relay::{Origin, PATIENCE_PER_LEVEL, Relay},
    subscriber::{Delivery, Inbox, is_genuine},
    tree::{Subtree, Unfolded, below_root},
    trial::until_outrun,
};

/// A report waits this long for a large document. After that the publisher asks again.
const REPORT_WAIT: Duration = Duration::from_secs(1);

/// A parent may send no chunk for this long, and longer for each forwarder that it may itself be waiting for.
const SOURCE_PATIENCE: Duration = Duration::from_secs(4);

/// After the publisher there is nobody to turn to.
const PUBLISHER_PATIENCE: Duration = Duration::from_secs(60);

/// Only the nearest forwarders are named to those below.
const FORWARDERS_MAX: usize = 32;

/// A large delivery that this node is drawing and will then take in.
#[derive(Default)]
struct Fetch {
    adopter: Mutex<Option<NodeId>>,
    ended: OnceLock<()>,
    changed: Signal,
}

/// By publisher and position.
type Fetches = Mutex<BTreeMap<(NodeId, u64, u64), Arc<Fetch>>>;

fn invalid(cause: &str) -> Refusal {
    Refusal::Invalid(cause.into())
}

/// Until its chunks have been fetched, a large document counts as refused.
fn delivery(Subtree { wire_payload, mut tree_nodes }: Subtree) -> Delivery {
    Delivery {
        header: tree_nodes.swap_remove(0).header,
        payload: wire_payload.payload,
        is_too_large: wire_payload.outline.is_some(),
    }
}

fn bodies<'c>(trees: impl IntoIterator<Item = &'c Subtree>) -> u64 {
    trees.into_iter().filter(|tree| tree.wire_payload.payload.body.is_some()).count() as u64
}

/// Takes deliveries in, and forwards them.
pub(crate) struct Receiver {
    id: NodeId,
    keys: Arc<Keyring>,
    rpc: Arc<Rpc>,
    tasks: Tasks,
    inbox: Arc<Inbox>,
    pub(crate) relay: Arc<Relay>,
    fetches: Fetches,
    pub(crate) forwarded: AtomicU64,
    fanout: u16,
}

impl Receiver {
    pub(crate) fn start(overlay: &Overlay, inbox: &Arc<Inbox>, relay: Arc<Relay>, fanout: u16) -> Arc<Self> {
        let receiver = Arc::new(Self {
            id: overlay.id,
            keys: overlay.keys.clone(),
            rpc: overlay.rpc.clone(),
            tasks: overlay.tasks.clone(),
            inbox: inbox.clone(),
            relay,
            fetches: Fetches::default(),
            forwarded: AtomicU64::new(0),
            fanout,
        });
        overlay.rpc.serve(&receiver, Self::answer_deliver);
        receiver
    }

    async fn answer_deliver(self: Arc<Self>, from: NodeId, deliver: Deliver) -> Result<Delivered, Refusal> {
        let Deliver { publisher, sent_us, reset, mut forwarders, is_adoption, routed } = deliver;
        let key = self.keys.pair_key(publisher).ok_or_else(|| invalid("the publisher's id is no key"))?;
        if from != publisher && (reset.is_some() || routed.is_empty()) {
            return Err(invalid("only the publisher may send a reset or a heartbeat"));
        }
        if !self.rpc.entitlements.knows(publisher) {
            self.rpc.catch_up(from).await.ok();
        }
        if !self.rpc.entitlements.knows(publisher) {
            return Err(Refusal::NotPermitted);
        }
        if self.rpc.role(publisher) == Role::Revoked {
            return Err(invalid("the publisher has been revoked"));
        }
        if self.inbox.is_throttled(publisher) {
            return Err(Refusal::Unable("the publisher has sent too many unwanted documents".into()));
        }
        let Some(trees) = self.unpack_trees(&key, publisher, routed)? else {
            return Ok(Delivered::UnknownTree);
        };
        forwarders.drain(..forwarders.len().saturating_sub(FORWARDERS_MAX));
        let mut origin = Origin { publisher, reset: None, forwarders };
        // A payload can wait long for its turn, but a forwarder could make it seem expired.
        let prepared_us = trees.iter().map(|tree| tree.wire_payload.prepared_us).max().unwrap_or(0);
        let sent_us = if from == publisher { sent_us } else { prepared_us };

        // Before the children hear of them, so that their requests for chunks find something to wait for.
        let mut fetches = Vec::new();
        for tree in trees.iter().filter(|tree| self.takes_chunks(tree)) {
            fetches.extend(self.fetch(&origin, sent_us, tree)?);
        }
        if trees.iter().any(|tree| self.takes_chunks(tree)) {
            origin.forwarders.push(self.id);
        }
        let onward = below_root(&trees);
        self.forwarded.fetch_add(bodies(onward.values().flatten()), Ordering::Relaxed);
        if from != self.id {
            self.inbox.documents_received.fetch_add(bodies(&trees), Ordering::Relaxed);
        }
        let is_here = |tree: &Subtree| {
            !self.takes_chunks(tree) && tree.tree_nodes[0].header.position != Position::default()
        };
        let deliveries = trees.into_iter().filter(is_here).map(delivery).collect();
        let take_in = async {
            if !fetches.is_empty() {
                let ending = fetches.iter().map(|fetch| fetch.changed.until(|| fetch.ended.get().is_some()));
                timeout(REPORT_WAIT, join_all(ending)).await.ok();
            }
            // In this order, or a fetch that ended just after the position was read would seem to have failed.
            let is_fetching = fetches.iter().any(|fetch| fetch.ended.get().is_none());
            let position = self.inbox.receive(publisher, sent_us, reset, deliveries).await;
            position.map(|position| (position, is_fetching))
        };
        let (mut acks, taken) = join(self.relay.send_down(&origin, onward), take_in).await;
        match taken {
            Ok((position, is_fetching)) => {
                let adopter =
                    fetches.iter().find_map(|it| *it.adopter.lock()).or(is_adoption.then_some(from));
                let hints = self.rpc.hints(self.fanout);
                acks.push(Ack::new(&key, Report { node: self.id, position, is_fetching, adopter, hints }));
            }
            Err(error) if acks.is_empty() => return Err(error.into()),
            Err(error) => tracing::warn!(%error, "cannot take in what was forwarded"),
        }
        Ok(Delivered::Acks(acks))
    }

    /// The trees of some messages, each with this node as its root. None if one is named that it does not know.
    fn unpack_trees(
        &self,
        key: &PairKey,
        publisher: NodeId,
        routed: Vec<RoutedMessage>,
    ) -> Result<Option<Vec<Subtree>>, Refusal> {
        let mut trees = Vec::with_capacity(routed.len());
        for routed in routed {
            let tree = match self.relay.routes.lock().unfold(self.id, routed) {
                Unfolded::Tree(tree) => *tree,
                Unfolded::UnknownTree => return Ok(None),
                Unfolded::Malformed => return Err(invalid("a tree has not one header for each node")),
            };
            let wire_payload = &tree.wire_payload;
            let own = &tree.tree_nodes[0];
            let id = wire_payload.payload.publication.as_ref().map(|signed| signed.content.id);
            let is_as_sent = own.tag == wire_payload.tag(key, publisher, &own.header)
                && is_genuine(&self.keys.verifier, publisher, &wire_payload.payload)
                && wire_payload
                    .outline
                    .as_ref()
                    .is_none_or(|outline| id.is_some_and(|id| outline.leads_to(id)));
            if !is_as_sent {
                return Err(invalid("a delivery is not as its publisher sent it"));
            }
            trees.push(tree);
        }
        Ok(Some(trees))
    }

    /// A document that is past this node's limit is passed over, or it would hold up all that follows it.
    fn takes_chunks(&self, tree: &Subtree) -> bool {
        tree.wire_payload.outline.as_ref().is_some_and(|outline| self.relay.transfers.fits(outline))
    }

    /// Sees to it that a large delivery is being fetched, unless this node has had it.
    fn fetch(
        self: &Arc<Self>,
        origin: &Origin,
        sent_us: u64,
        tree: &Subtree,
    ) -> Result<Option<Arc<Fetch>>, Refusal> {
        let (Some(outline), Some(signed)) =
            (&tree.wire_payload.outline, &tree.wire_payload.payload.publication)
        else {
            return Ok(None);
        };
        let publisher = origin.publisher;
        let position = tree.tree_nodes[0].header.position;
        let key = (publisher, position.count, position.incarnation);
        let fetches = &mut *self.fetches.lock();
        if fetches.contains_key(&key) || self.inbox.position(publisher).count >= position.count {
            return Ok(fetches.get(&key).cloned());
        }
        let download = self.relay.transfers.download(signed.content.id, outline, &signed.content.to);
        let download = download.map_err(|error| Refusal::Unable(error.to_string()))?;
        download.allow(tree.tree_nodes.iter().map(|it| it.node));
        let node = self.clone();
        let fetch = fetches.entry(key).or_default().clone();
        let mut delivery = delivery(tree.clone());
        let sources: Vec<_> = [publisher].into_iter().chain(origin.forwarders.iter().copied()).collect();
        let children = below_root(std::slice::from_ref(tree)).len() as u64;
        self.tasks.spawn(async move {
            let began = tokio::time::Instant::now();
            let was_here = download.whole().is_some();
            delivery.payload.body = node.draw(download, &sources, &fetch).await;
            if delivery.payload.body.is_some() {
                node.inbox.documents_received.fetch_add((!was_here).into(), Ordering::Relaxed);
                node.forwarded.fetch_add(children, Ordering::Relaxed);
                let now_there_us = sent_us.saturating_add(netx_store::micros(began.elapsed()));
                if let Err(error) = node.inbox.receive(publisher, now_there_us, None, vec![delivery]).await {
                    tracing::warn!(%error, "cannot take in a large document");
                }
            }
            node.fetches.lock().remove(&key);
            fetch.ended.set(()).ok();
            fetch.changed.raise();
        });
        Ok(fetches.get(&key).cloned())
    }

    /// Draws on the parent, and when that fails or trickles on a node above it, keeping what has come.
    async fn draw(&self, download: Download, sources: &[NodeId], fetch: &Fetch) -> Option<bytes::Bytes> {
        let mut left = sources;
        while let Some((&source, above)) = left.split_last() {
            // A new connection takes several round trips to let a whole chunk through.
            let link = 2 * self.rpc.reply_timeout(source);
            let patience = match above.len() as u32 {
                0 => PUBLISHER_PATIENCE,
                depth => SOURCE_PATIENCE.max(link) + PATIENCE_PER_LEVEL.max(link) * depth,
            };
            *fetch.adopter.lock() = (left.len() < sources.len()).then_some(source);
            left = tokio::select! {
                biased;
                body = download.draw_from(source, patience) => match body {
                    Some(body) => return Some(body),
                    None => above,
                },
                faster = until_outrun(&download, self.id, above) => &above[..=faster],
            };
        }
        None
    }
}
