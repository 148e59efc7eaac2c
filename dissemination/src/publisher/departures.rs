//! From deliveries to flights: a tree for each, and messages of a bounded size.

use std::{collections::BTreeMap, sync::Arc};

use netx_schemas::{
    NodeId,
    carry::Freight,
    chunks::CHUNK_BYTES,
    delivery::{Load, Slip},
    hints::Hints,
};
use tokio::time::Instant;

use super::{
    flight::Flight,
    link::{Link, LinkState, Passage},
    outbox::{MESSAGE_BYTES, Outbox, Recipient},
};
use crate::tree::{Consignment, Order, Stop, by_root};

/// Deliveries that are about to leave together.
pub(super) struct Departures<'o> {
    outbox: &'o Outbox,
    /// How many children the publisher takes in each tree.
    fanout: u16,
    links: BTreeMap<NodeId, Arc<Link>>,
    /// Chunked freight has a message to itself, since that is sent again and again.
    messages: Vec<Vec<Consignment>>,
    room_bytes: usize,
}

impl<'o> Departures<'o> {
    pub(super) fn new(outbox: &'o Outbox, fanout: u16) -> Self {
        Self { outbox, fanout, links: BTreeMap::new(), messages: Vec::new(), room_bytes: 0 }
    }

    /// Adds a load for those of its recipients that `board`, and returns the edges of its readers' tree.
    pub(super) fn add(
        &mut self,
        load: Load,
        to: Vec<Recipient>,
        board: impl Fn(&mut LinkState, Passage) -> bool,
    ) -> Vec<(NodeId, NodeId)> {
        let own = self.outbox.overlay.id;
        let (readers, others): (Vec<_>, _) =
            to.into_iter().partition(|it| !it.slip.addressees.matched.is_empty());
        let (at_home, readers): (Vec<_>, _) = readers.into_iter().partition(|it| it.link.node == own);
        if !others.is_empty() {
            let notice = Load { publication: load.publication.clone(), body: None };
            self.add_forest(self.outbox.whole(notice), others, &board);
        }
        if !at_home.is_empty() {
            self.add_forest(self.outbox.whole(load.clone()), at_home, &board);
        }
        if readers.is_empty() {
            Vec::new()
        } else {
            self.add_forest(self.outbox.freight(load), readers, &board)
        }
    }

    fn add_forest(
        &mut self,
        freight: Freight,
        to: Vec<Recipient>,
        board: &impl Fn(&mut LinkState, Passage) -> bool,
    ) -> Vec<(NodeId, NodeId)> {
        let (overlay, mut audience) = (&self.outbox.overlay, Vec::with_capacity(to.len()));
        for Recipient { link, slip } in to {
            let passage =
                Passage { is_present: !overlay.is_absent(link.node), ..Passage::of(&freight, &slip) };
            let mut state = link.state.lock();
            if overlay.pair_key(link.node).is_some() && board(&mut state, passage) {
                audience.push((link.node, state.hints.unwrap_or_default(), slip));
                self.links.entry(link.node).or_insert_with(|| link.clone());
            }
        }
        let forest = self.outbox.plant(freight, audience, self.fanout);
        let edges = forest.edges(overlay.id).collect();
        let bytes = if forest.freight.outline.is_some() { usize::MAX } else { forest.bytes() };
        match self.messages.last_mut() {
            Some(message) if bytes <= self.room_bytes => message.push(forest),
            _ => {
                self.messages.push(vec![forest]);
                self.room_bytes = MESSAGE_BYTES;
            }
        }
        self.room_bytes = self.room_bytes.saturating_sub(bytes);
        edges
    }

    /// A flight for each message to each of the publisher's children.
    pub(super) fn by_subtree(self) -> impl Iterator<Item = Flight> {
        let shipments = self.messages.into_iter().flat_map(|message| by_root(&message).into_values());
        shipments.map(move |trees| Flight::new(vec![trees], &self.links))
    }

    pub(super) fn all_together(self) -> Flight {
        Flight::new(self.messages, &self.links)
    }
}

impl Outbox {
    /// A load that travels in one piece.
    pub(super) fn whole(&self, load: Load) -> Freight {
        Freight { load, outline: None, loaded_us: self.overlay.clock.now_us() }
    }

    /// A load as it travels to another node.
    pub(super) fn freight(&self, mut load: Load) -> Freight {
        let document = load.publication.as_ref().zip(load.body.as_ref());
        let outline =
            document.and_then(|(it, body)| self.relay.transfers.offer(it.content.id, body, &it.content.to));
        load.body.take_if(|_| outline.is_some());
        Freight { outline, ..self.whole(load) }
    }

    /// Arranges nodes below this one. Those whose id is no key are left out.
    pub(super) fn plant(&self, freight: Freight, to: Vec<(NodeId, Hints, Slip)>, fanout: u16) -> Consignment {
        let (own, mut audience, mut stops, mut at_home) = (self.overlay.id, Vec::new(), Vec::new(), None);
        for (node, hints, slip) in to {
            let Some(key) = self.overlay.pair_key(node) else { continue };
            let stop = Some(Stop { node, descendants: 0, tag: freight.tag(&key, own, &slip), slip });
            if node == own {
                at_home = stop;
            } else {
                audience.push((node, hints));
                stops.push(stop);
            }
        }
        let Freight { load, outline, .. } = &freight;
        let order = Order {
            publisher: (own, self.overlay.hints(fanout)),
            audience: &audience,
            document_bytes: match outline {
                Some(outline) => outline.chunks() * CHUNK_BYTES,
                None => load.body.as_ref().map_or(0, |body| body.len()),
            },
            kind: load.publication.as_ref().and_then(|signed| signed.content.tree),
        };
        let shape = self.planner.lock().plan(&order, Instant::now());
        let place =
            |&(member, descendants): &(usize, usize)| Some(Stop { descendants, ..stops[member].take()? });
        Consignment { stops: shape.iter().filter_map(place).chain(at_home).collect(), freight }
    }
}
