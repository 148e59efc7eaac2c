//! From deliveries to batches: a tree for each, and messages of a bounded size.

use std::{collections::BTreeMap, sync::Arc};

use netx_schemas::{
    NodeId,
    chunks::CHUNK_BYTES,
    deliver::WirePayload,
    delivery::{DeliveryHeader, Payload},
    hints::Hints,
};
use tokio::time::Instant;

use super::{
    in_flight::InFlightBatch,
    outbox::{MESSAGE_BYTES, Outbox, Recipient},
    session::{EntrySize, Session, SessionState},
};
use crate::tree::{Order, Subtree, TreeNode, by_root};

/// Deliveries that are about to leave together.
pub(super) struct Batcher<'o> {
    outbox: &'o Outbox,
    /// How many children the publisher takes in each tree.
    fanout: u16,
    sessions: BTreeMap<NodeId, Arc<Session>>,
    /// A chunked payload has a message to itself, since that is sent again and again.
    messages: Vec<Vec<Subtree>>,
    room_bytes: usize,
}

impl<'o> Batcher<'o> {
    pub(super) fn new(outbox: &'o Outbox, fanout: u16) -> Self {
        Self { outbox, fanout, sessions: BTreeMap::new(), messages: Vec::new(), room_bytes: 0 }
    }

    /// Adds a payload for those of its recipients that `admit`, and returns the edges of its readers' tree.
    pub(super) fn add(
        &mut self,
        payload: Payload,
        to: Vec<Recipient>,
        admit: impl Fn(&mut SessionState, EntrySize) -> bool,
    ) -> Vec<(NodeId, NodeId)> {
        let own = self.outbox.id;
        let (readers, others): (Vec<_>, _) =
            to.into_iter().partition(|it| !it.header.addressees.matched.is_empty());
        let (at_home, readers): (Vec<_>, _) = readers.into_iter().partition(|it| it.session.node == own);
        if !others.is_empty() {
            let notice = Payload { publication: payload.publication.clone(), body: None };
            self.add_forest(self.outbox.whole(notice), others, &admit);
        }
        if !at_home.is_empty() {
            self.add_forest(self.outbox.whole(payload.clone()), at_home, &admit);
        }
        if readers.is_empty() {
            Vec::new()
        } else {
            self.add_forest(self.outbox.wire_payload(payload), readers, &admit)
        }
    }

    fn add_forest(
        &mut self,
        wire_payload: WirePayload,
        to: Vec<Recipient>,
        admit: &impl Fn(&mut SessionState, EntrySize) -> bool,
    ) -> Vec<(NodeId, NodeId)> {
        let mut audience = Vec::with_capacity(to.len());
        for Recipient { session, header } in to {
            let entry_size = EntrySize {
                is_present: !self.outbox.rpc.is_absent(session.node),
                ..EntrySize::of(&wire_payload, &header)
            };
            let mut state = session.state.lock();
            if self.outbox.keys.pair_key(session.node).is_some() && admit(&mut state, entry_size) {
                audience.push((session.node, state.hints.unwrap_or_default(), header));
                self.sessions.entry(session.node).or_insert_with(|| session.clone());
            }
        }
        let forest = self.outbox.build_tree(wire_payload, audience, self.fanout);
        let edges = forest.edges(self.outbox.id).collect();
        let bytes = if forest.wire_payload.outline.is_some() { usize::MAX } else { forest.bytes() };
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

    /// A batch for each message to each of the publisher's children.
    pub(super) fn by_subtree(self) -> impl Iterator<Item = InFlightBatch> {
        let by_child = self.messages.into_iter().flat_map(|message| by_root(&message).into_values());
        by_child.map(move |trees| InFlightBatch::new(vec![trees], &self.sessions))
    }

    pub(super) fn all_together(self) -> InFlightBatch {
        InFlightBatch::new(self.messages, &self.sessions)
    }
}

impl Outbox {
    /// A payload that travels in one piece.
    pub(super) fn whole(&self, payload: Payload) -> WirePayload {
        WirePayload { payload, outline: None, prepared_us: self.clock.now_us() }
    }

    /// A payload as it travels to another node.
    pub(super) fn wire_payload(&self, mut payload: Payload) -> WirePayload {
        let document = payload.publication.as_ref().zip(payload.body.as_ref());
        let outline =
            document.and_then(|(it, body)| self.relay.transfers.offer(it.content.id, body, &it.content.to));
        payload.body.take_if(|_| outline.is_some());
        WirePayload { outline, ..self.whole(payload) }
    }

    /// Arranges nodes below this one. Those whose id is no key are left out.
    pub(super) fn build_tree(
        &self,
        wire_payload: WirePayload,
        to: Vec<(NodeId, Hints, DeliveryHeader)>,
        fanout: u16,
    ) -> Subtree {
        let own = self.id;
        let mut audience = Vec::new();
        let mut tree_nodes = Vec::new();
        let mut at_home = None;
        for (node, hints, header) in to {
            let Some(key) = self.keys.pair_key(node) else { continue };
            let tree_node =
                Some(TreeNode { node, descendants: 0, tag: wire_payload.tag(&key, own, &header), header });
            if node == own {
                at_home = tree_node;
            } else {
                audience.push((node, hints));
                tree_nodes.push(tree_node);
            }
        }
        let WirePayload { payload, outline, .. } = &wire_payload;
        let order = Order {
            publisher: (own, self.rpc.hints(fanout)),
            audience: &audience,
            document_bytes: match outline {
                Some(outline) => outline.chunks() * CHUNK_BYTES,
                None => payload.body.as_ref().map_or(0, |body| body.len()),
            },
            kind: payload.publication.as_ref().and_then(|signed| signed.content.tree),
        };
        let shape = self.planner.lock().plan(&order, Instant::now());
        let place = |&(member, descendants): &(usize, usize)| {
            Some(TreeNode { descendants, ..tree_nodes[member].take()? })
        };
        Subtree { tree_nodes: shape.iter().filter_map(place).chain(at_home).collect(), wire_payload }
    }
}
