//! What a node does with freight that reaches it: check it, pass it on, take it in and report.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, atomic::Ordering},
    time::Duration,
};

use futures::future::{join, join_all};
use netx_rendezvous::{Overlay, Role, Signal};
use netx_schemas::{
    DocumentId, NodeId, PairKey,
    call::Refusal,
    carry::{Ack, Cargo, Carried, Carry, Report},
    delivery::{Load, Position},
};
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::{
    Dissemination, Download,
    relay::{Origin, PATIENCE_PER_LEVEL},
    subscriber::Delivery,
    tree::{Consignment, Unfolded, below_root},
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
pub(crate) struct Fetch {
    adopter: Mutex<Option<NodeId>>,
    ended: OnceLock<()>,
    changed: Signal,
}

/// By publisher and position.
pub(crate) type Fetches = Mutex<BTreeMap<(NodeId, u64, u64), Arc<Fetch>>>;

/// Whether the publisher signed a load's publication, and the body is the document that it names.
pub(crate) fn is_genuine(overlay: &Overlay, publisher: NodeId, load: &Load) -> bool {
    let Some(signed) = &load.publication else { return load.body.is_none() };
    signed.author == publisher
        && overlay.verifier.verify(signed)
        && load.body.as_ref().is_none_or(|body| DocumentId::of(body) == signed.content.id)
}

fn invalid(cause: &str) -> Refusal {
    Refusal::Invalid(cause.into())
}

fn delivery(tree: &Consignment) -> Delivery {
    Delivery { slip: tree.stops[0].slip.clone(), load: tree.freight.load.clone() }
}

fn bodies<'c>(trees: impl IntoIterator<Item = &'c Consignment>) -> u64 {
    trees.into_iter().filter(|tree| tree.freight.load.body.is_some()).count() as u64
}

impl Dissemination {
    pub(crate) async fn answer_carry(
        self: Arc<Self>,
        from: NodeId,
        carry: Carry,
    ) -> Result<Carried, Refusal> {
        let overlay = &self.rendezvous.overlay;
        let Carry { publisher, sent_us, reset, mut forwarders, is_adoption, cargo } = carry;
        let key = overlay.pair_key(publisher).ok_or_else(|| invalid("the publisher's id is no key"))?;
        if from != publisher && (reset.is_some() || cargo.is_empty()) {
            return Err(invalid("only the publisher may send a reset or a heartbeat"));
        }
        if overlay.role(publisher) == Role::Revoked {
            return Err(invalid("the publisher has been revoked"));
        }
        if self.inbox.is_throttled(publisher) {
            return Err(Refusal::Unable("the publisher has sent too many unwanted documents".into()));
        }
        let Some(trees) = self.unload(&key, publisher, cargo)? else { return Ok(Carried::UnknownTree) };
        forwarders.drain(..forwarders.len().saturating_sub(FORWARDERS_MAX));
        let mut origin = Origin { publisher, reset: None, forwarders };
        // Freight can wait long for its turn, but a forwarder could make it seem expired.
        let loaded_us = trees.iter().map(|tree| tree.freight.loaded_us).max().unwrap_or(0);
        let sent_us = if from == publisher { sent_us } else { loaded_us };

        // Before the children hear of them, so that their requests for chunks find something to wait for.
        let mut fetches = Vec::new();
        for tree in &trees {
            fetches.extend(self.fetch(&origin, sent_us, tree)?);
        }
        if trees.iter().any(|tree| tree.freight.outline.is_some()) {
            origin.forwarders.push(overlay.id);
        }
        let onward = below_root(&trees);
        self.forwarded.fetch_add(bodies(onward.values().flatten()), Ordering::Relaxed);
        if from != overlay.id {
            self.inbox.documents_received.fetch_add(bodies(&trees), Ordering::Relaxed);
        }
        let is_here = |tree: &&Consignment| {
            tree.freight.outline.is_none() && tree.stops[0].slip.position != Position::default()
        };
        let deliveries = trees.iter().filter(is_here).map(delivery).collect();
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
                let hints = overlay.hints(self.settings.fanout);
                acks.push(Ack::new(&key, Report { node: overlay.id, position, is_fetching, adopter, hints }));
            }
            Err(error) if acks.is_empty() => return Err(error.into()),
            Err(error) => tracing::warn!(%error, "cannot take in what was forwarded"),
        }
        Ok(Carried::Acks(acks))
    }

    /// The trees of some cargo, each with this node as its root. None if one is named that it does not know.
    fn unload(
        &self,
        key: &PairKey,
        publisher: NodeId,
        cargo: Vec<Cargo>,
    ) -> Result<Option<Vec<Consignment>>, Refusal> {
        let (overlay, mut trees) = (&self.rendezvous.overlay, Vec::with_capacity(cargo.len()));
        for cargo in cargo {
            let tree = match self.relay.routes.lock().unfold(overlay.id, cargo) {
                Unfolded::Tree(tree) => *tree,
                Unfolded::UnknownTree => return Ok(None),
                Unfolded::Malformed => return Err(invalid("a tree has not one header for each node")),
            };
            let (freight, own) = (&tree.freight, &tree.stops[0]);
            let id = freight.load.publication.as_ref().map(|signed| signed.content.id);
            let is_as_sent = own.tag == freight.tag(key, publisher, &own.slip)
                && is_genuine(overlay, publisher, &freight.load)
                && freight.outline.as_ref().is_none_or(|outline| id.is_some_and(|id| outline.leads_to(id)));
            if !is_as_sent {
                return Err(invalid("a delivery is not as its publisher sent it"));
            }
            trees.push(tree);
        }
        Ok(Some(trees))
    }

    /// Sees to it that a large delivery is being fetched, unless this node has had it.
    fn fetch(
        self: &Arc<Self>,
        origin: &Origin,
        sent_us: u64,
        tree: &Consignment,
    ) -> Result<Option<Arc<Fetch>>, Refusal> {
        let (Some(outline), Some(signed)) = (&tree.freight.outline, &tree.freight.load.publication) else {
            return Ok(None);
        };
        let (publisher, position) = (origin.publisher, tree.stops[0].slip.position);
        let (key, fetches) = ((publisher, position.count, position.incarnation), &mut *self.fetches.lock());
        if fetches.contains_key(&key) || self.inbox.position(publisher).count >= position.count {
            return Ok(fetches.get(&key).cloned());
        }
        let download = self.transfers.download(signed.content.id, outline, &signed.content.to);
        let download = download.map_err(|error| Refusal::Unable(error.to_string()))?;
        let (node, fetch, mut delivery) =
            (self.clone(), fetches.entry(key).or_default().clone(), delivery(tree));
        let sources: Vec<_> = [publisher].into_iter().chain(origin.forwarders.iter().copied()).collect();
        let children = below_root(std::slice::from_ref(tree)).len() as u64;
        self.rendezvous.overlay.tasks.spawn(async move {
            let (began, was_here) = (tokio::time::Instant::now(), download.whole().is_some());
            delivery.load.body = node.draw(download, &sources, &fetch).await;
            if delivery.load.body.is_some() {
                node.inbox.documents_received.fetch_add((!was_here).into(), Ordering::Relaxed);
                node.forwarded.fetch_add(children, Ordering::Relaxed);
                let now_there_us = sent_us.saturating_add(netx_rendezvous::micros(began.elapsed()));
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

    /// Draws on the parent, and when that fails on each node above it in turn, keeping what has come.
    async fn draw(&self, download: Download, sources: &[NodeId], fetch: &Fetch) -> Option<bytes::Bytes> {
        for (depth, &source) in sources.iter().enumerate().rev() {
            let patience = match depth as u32 {
                0 => PUBLISHER_PATIENCE,
                depth => SOURCE_PATIENCE + PATIENCE_PER_LEVEL * depth,
            };
            *fetch.adopter.lock() = (depth + 1 < sources.len()).then_some(source);
            if let Some(body) = download.draw_from(source, patience).await {
                return Some(body);
            }
        }
        None
    }
}
