//! What each subscribing node is owed, in numbered places.
//!
//! A place is kept for the retention period even once acknowledged, so that a node restored from a backup
//! can be brought up to date.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use netx_rendezvous::{Batch, Overlay, StoreError};
use netx_schemas::{
    NodeId, Table,
    carry::{Ack, Report},
    delivery::{Load, Position, Slip, SubscriptionId},
    hints::Hints,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    link::{Ledger, Link},
    log,
    routing::Routed,
};
use crate::{
    Library,
    keys::{SWEPT_ROWS_MAX, all_rows, key},
    relay::Relay,
    tree::Planner,
};

/// A message takes no more deliveries once it has this many bytes.
pub(super) const MESSAGE_BYTES: usize = 1 << 20;

/// A row of [`Table::Outbox`].
#[derive(Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) slip: Slip,
    pub(super) number: u64,
    filled_us: u64,
}

/// A publication with a place in each of its nodes' links.
pub(super) struct Owed {
    pub(super) number: u64,
    pub(super) load: Load,
    pub(super) to: Vec<Recipient>,
}

pub(super) struct Recipient {
    pub(super) link: Arc<Link>,
    pub(super) slip: Slip,
}

pub(crate) struct Outbox {
    pub(crate) overlay: Arc<Overlay>,
    pub(super) library: Arc<Library>,
    pub(super) relay: Arc<Relay>,
    pub(super) planner: Mutex<Planner>,
    pub(super) fanout: u16,
    /// How many trees are carrying a large document.
    pub(super) streams: AtomicUsize,
    /// Also held while a ledger is written, so that an older copy never overwrites a newer.
    links: Mutex<BTreeMap<NodeId, Arc<Link>>>,
    /// While anyone waits for a hand-over, mailboxes are filled without delay.
    pub(super) handing_over: AtomicUsize,
}

impl Outbox {
    pub(super) fn start(
        library: &Arc<Library>,
        relay: &Arc<Relay>,
        fanout: u16,
    ) -> Result<Arc<Self>, StoreError> {
        let (overlay, library, relay) = (relay.overlay.clone(), library.clone(), relay.clone());
        let (planner, streams, links, handing_over) = Default::default();
        let outbox =
            Arc::new(Self { overlay, library, relay, planner, fanout, streams, links, handing_over });
        outbox.overlay.tasks.spawn(outbox.clone().pulse_for_good());
        for row in all_rows(&*outbox.overlay.store, Table::Links) {
            let (node, ledger) = row?;
            outbox.links.lock().insert(node, outbox.open_link(node, ledger));
        }
        Ok(outbox)
    }

    fn open_link(self: &Arc<Self>, node: NodeId, ledger: Ledger) -> Arc<Link> {
        let link = Arc::new(Link::new(node, ledger));
        self.overlay.tasks.spawn(self.clone().run_courier(link.clone()));
        if node != self.overlay.id && self.overlay.settings.repair {
            self.overlay.tasks.spawn(self.clone().tend_mailbox(link.clone()));
        }
        link
    }

    /// Gives publications their places, and writes those together with a batch.
    pub(super) fn enqueue(
        self: &Arc<Self>,
        routed: Vec<Routed>,
        hints: &BTreeMap<NodeId, Hints>,
        mut batch: Batch,
    ) -> Result<Vec<Owed>, StoreError> {
        let (mut links, filled_us) = (self.links.lock(), self.overlay.clock.now_us());
        let mut heads: BTreeMap<NodeId, Position> = BTreeMap::new();
        let mut owed = Vec::new();
        for Routed { number, load, to } in routed.into_iter().filter(|routed| !routed.to.is_empty()) {
            let fill = |(node, addressees)| {
                let link =
                    links.entry(node).or_insert_with(|| self.open_link(node, Ledger::default())).clone();
                let head = heads.entry(node).or_insert_with(|| {
                    let mut state = link.state.lock();
                    state.hints = state.hints.or_else(|| hints.get(&node).copied());
                    state.ledger.head
                });
                let position = Position { count: head.count + 1, incarnation: self.overlay.incarnation };
                let follows = std::mem::replace(head, position).incarnation;
                let place = Place { slip: Slip { position, follows, addressees }, number, filled_us };
                batch.put(Table::Outbox, key(node).and(position.count), &place);
                Recipient { link, slip: place.slip }
            };
            owed.push(Owed { number, load, to: to.into_iter().map(fill).collect() });
        }
        for (node, &head) in &heads {
            let ledger = Ledger { head, ..links[node].state.lock().ledger.clone() };
            batch.put(Table::Links, node.0, &(node, ledger));
        }
        self.overlay.store.commit(batch)?;
        heads.into_iter().for_each(|(node, head)| links[&node].state.lock().ledger.head = head);
        Ok(owed)
    }

    /// Writes a link's ledger. Losing that to a crash only causes repeats.
    pub(super) fn save(&self, link: &Link, mut batch: Batch) -> Result<(), StoreError> {
        let _links = self.links.lock();
        batch.put(Table::Links, link.node.0, &(link.node, &link.state.lock().ledger));
        self.overlay.store.commit(batch)
    }

    /// A node's places after one count and up to another.
    pub(super) fn places(
        &self,
        node: NodeId,
        after: u64,
        through: u64,
    ) -> impl Iterator<Item = Result<Place, StoreError>> {
        let rows = self.overlay.store.rows::<Place>(Table::Outbox, &node.0, &key(after + 1));
        let places = rows.map(|row| row.map(|(_, place)| place));
        places.take_while(move |place| !place.as_ref().is_ok_and(|place| place.slip.position.count > through))
    }

    /// One message's worth of a node's deliveries after a count.
    pub(super) fn deliveries(
        &self,
        node: NodeId,
        after: u64,
        through: u64,
    ) -> Result<Vec<(Slip, Load)>, StoreError> {
        let (mut deliveries, mut bytes) = (Vec::new(), 0);
        for place in self.places(node, after, through) {
            let Place { slip, number, .. } = place?;
            let load = log::load(&self.library, number, !slip.addressees.matched.is_empty())?;
            bytes += slip.bytes() + load.bytes();
            deliveries.push((slip, load));
            if bytes >= MESSAGE_BYTES {
                break;
            }
        }
        Ok(deliveries)
    }

    /// The report in an acknowledgement, if the link's node really gave it.
    pub(super) fn verified(&self, link: &Link, ack: &Ack) -> Option<Report> {
        let is_genuine = ack.report.node == link.node && ack.is_genuine(&self.overlay.pair_key(link.node)?);
        is_genuine.then_some(ack.report)
    }

    /// Whether a position is in this node's history of a link, and what follows it is still here.
    pub(super) fn can_go_on_from(&self, link: &Link, position: Position) -> Result<bool, StoreError> {
        let Ledger { head, floor, .. } = link.state.lock().ledger;
        if position == floor || position == head {
            Ok(true)
        } else if !(floor.count + 1..head.count).contains(&position.count) {
            Ok(false)
        } else if position.incarnation == self.overlay.incarnation {
            Ok(true)
        } else {
            let place: Option<Place> =
                self.overlay.store.load(Table::Outbox, &key(link.node).and(position.count))?;
            Ok(place.is_some_and(|place| place.slip.position == position))
        }
    }

    pub(super) fn link(&self, node: NodeId) -> Option<Arc<Link>> {
        self.links.lock().get(&node).cloned()
    }

    pub(super) fn all_links(&self) -> Vec<Arc<Link>> {
        self.links.lock().values().cloned().collect()
    }

    /// Has heartbeats sent to these nodes, and to no others.
    pub(super) fn keep_in_touch_with(self: &Arc<Self>, nodes: &BTreeMap<NodeId, Hints>) {
        let mut links = self.links.lock();
        for (&node, &hints) in nodes {
            let link = links.entry(node).or_insert_with(|| self.open_link(node, Ledger::default()));
            link.state.lock().hints.get_or_insert(hints);
        }
        for (node, link) in links.iter() {
            if link.state.lock().is_subscribed != nodes.contains_key(node) {
                link.update(|state| state.is_subscribed ^= true);
            }
        }
    }

    /// Drops some of the places that are older than the retention period, or for a node that is gone.
    /// True if that was all.
    pub(super) fn prune(&self, exists: impl Fn(NodeId, SubscriptionId) -> bool) -> Result<bool, StoreError> {
        let oldest_us = self.overlay.clock.now_us().saturating_sub(self.overlay.settings.retention_us());
        let mut is_done = true;
        for link in self.all_links() {
            let oldest_us = if self.overlay.role(link.node).is_gone() { u64::MAX } else { oldest_us };
            let (floor, durable) = {
                let state = link.state.lock();
                (state.ledger.floor.count, state.durable)
            };
            let places =
                self.places(link.node, floor, durable).take(SWEPT_ROWS_MAX.min((durable - floor) as usize));
            let old =
                places.take_while(|place| !place.as_ref().is_ok_and(|place| place.filled_us >= oldest_us));
            let old: Vec<Place> = old.collect::<Result<_, _>>()?;
            if old.is_empty() {
                continue;
            }
            is_done &= old.len() < SWEPT_ROWS_MAX;
            let mut batch = Batch::default();
            link.update(|state| {
                for Place { slip, .. } in old {
                    batch.delete(Table::Outbox, key(link.node).and(slip.position.count));
                    state.ledger.floor = slip.position;
                    state.ledger.pruned.extend(slip.addressees.all().map(|id| (id, slip.position.count)));
                }
                state.ledger.pruned.retain(|&subscription, _| exists(link.node, subscription));
            });
            self.save(&link, batch)?;
        }
        Ok(is_done)
    }

    /// How many deliveries are unacknowledged, and how many of those are in no mailbox.
    pub(crate) fn backlog(&self) -> (u64, u64) {
        self.all_links().iter().fold((0, 0), |(owed, only_here), link| {
            let state = link.state.lock();
            (owed + state.owed(), only_here + state.held_only_here())
        })
    }

    pub(super) async fn hand_over(&self) {
        struct Hurry<'a>(&'a AtomicUsize);
        impl Drop for Hurry<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }
        self.handing_over.fetch_add(1, Ordering::Relaxed);
        let _hurry = Hurry(&self.handing_over);
        let mut links = self.all_links();
        links.retain(|link| link.node != self.overlay.id);
        for link in &links {
            link.update(|state| state.offered = state.handed_over);
        }
        for link in links {
            link.until(|state| state.held_only_here() == 0 || state.offered >= state.durable).await;
        }
    }
}
