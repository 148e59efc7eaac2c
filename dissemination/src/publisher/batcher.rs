//! From deliveries to batches: a tree for each, and messages of a bounded size.

use std::{collections::BTreeMap, ops::Deref};

use netx_schemas::{
    NodeId,
    chunks::CHUNK_BYTES,
    deliver::WirePayload,
    delivery::{DeliveryHeader, Payload},
    hints::Hints,
};
use tokio::time::Instant;

use super::{
    in_flight::{InFlightBatch, Sessions},
    outbox::{MESSAGE_BYTES, Outbox, Recipient},
    session::{EntrySize, Session, SessionState},
};
use crate::tree::{Order, Subtree, TreeNode, into_roots};

/// Deliveries that are about to leave together.
pub(super) struct Batcher<'o> {
    outbox: &'o Outbox,
    /// How many children the publisher takes in each tree.
    fanout: u16,
    sessions: Sessions,
    /// A chunked payload has a message to itself, since that is sent again and again.
    messages: Vec<Vec<Subtree>>,
    room_bytes: usize,
}

impl<'o> Batcher<'o> {
    pub(super) fn new(outbox: &'o Outbox, fanout: u16) -> Self {
        Self { outbox, fanout, sessions: BTreeMap::new(), messages: Vec::new(), room_bytes: 0 }
    }

    /// Adds a payload for those of its recipients that `admit`, and the edges of its readers' tree to `edges`.
    pub(super) fn add(
        &mut self,
        payload: Payload,
        mut to: Vec<Recipient>,
        admit: impl Fn(&mut SessionState, EntrySize) -> bool,
        edges: &mut Vec<(NodeId, NodeId)>,
    ) {
        let own = self.outbox.id;
        let others = Vec::from_iter(to.extract_if(.., |it| it.header.addressees.matched.is_empty()));
        let at_home = Vec::from_iter(to.extract_if(.., |it| it.session.node == own));
        if !others.is_empty() {
            let notice = Payload { publication: payload.publication.clone(), body: None };
            self.add_forest(self.outbox.whole(notice), others, &admit, &mut Vec::new());
        }
        if !at_home.is_empty() {
            self.add_forest(self.outbox.whole(payload.clone()), at_home, &admit, &mut Vec::new());
        }
        if !to.is_empty() {
            self.add_forest(self.outbox.wire_payload(payload), to, &admit, edges);
        }
    }

    fn add_forest(
        &mut self,
        wire_payload: WirePayload,
        to: Vec<Recipient>,
        admit: &impl Fn(&mut SessionState, EntrySize) -> bool,
        edges: &mut Vec<(NodeId, NodeId)>,
    ) {
        let mut audience = Vec::with_capacity(to.len());
        for Recipient { session, header } in to {
            let entry_size = EntrySize {
                is_present: !self.outbox.rpc.is_absent(session.node),
                ..EntrySize::of(&wire_payload, &header)
            };
            let mut state = session.state.lock();
            if session.key.is_some() && admit(&mut state, entry_size) {
                let hints = state.hints.unwrap_or_default();
                drop(state);
                self.sessions.entry(session.node).or_insert_with(|| session.clone());
                audience.push((session, hints, header));
            }
        }
        if audience.is_empty() {
            return;
        }
        let forest = self.outbox.build_tree(wire_payload, audience, self.fanout);
        edges.extend(forest.edges(self.outbox.id));
        let bytes = if forest.wire_payload.outline.is_some() { usize::MAX } else { forest.bytes() };
        match self.messages.last_mut() {
            Some(message) if bytes <= self.room_bytes => message.push(forest),
            _ => {
                self.messages.push(vec![forest]);
                self.room_bytes = MESSAGE_BYTES;
            }
        }
        self.room_bytes = self.room_bytes.saturating_sub(bytes);
    }

    /// A batch for each message to each of the publisher's children.
    pub(super) fn by_subtree(self) -> impl Iterator<Item = InFlightBatch> {
        let by_child = self.messages.into_iter().flat_map(|message| into_roots(message).into_values());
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
        to: Vec<(impl Deref<Target = Session>, Hints, DeliveryHeader)>,
        fanout: u16,
    ) -> Subtree {
        let own = self.id;
        let tree_node = |session: &Session, header| {
            let tag = wire_payload.tag(session.key.as_ref()?, own, &header);
            Some(TreeNode { node: session.node, descendants: 0, tag, header })
        };
        if to.len() == 1 {
            let tree_nodes =
                to.into_iter().filter_map(|(session, _, header)| tree_node(&session, header)).collect();
            return Subtree { wire_payload, tree_nodes };
        }
        let mut audience = Vec::with_capacity(to.len());
        let mut tree_nodes = Vec::with_capacity(to.len());
        let mut at_home = None;
        for (session, hints, header) in to {
            let node = session.node;
            let tree_node @ Some(_) = tree_node(&session, header) else { continue };
            if node == own {
                at_home = tree_node;
            } else {
                audience.push((node, hints));
                tree_nodes.push(tree_node);
            }
        }
        self.demotions.apply(&mut audience);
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
