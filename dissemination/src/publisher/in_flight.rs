//! Deliveries on their way down trees, from leaving until their nodes have answered or failed to.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::future::join_all;
use netx_schemas::{NodeId, deliver::Report};
use tokio::time::{Instant, sleep_until};

use super::{
    outbox::Outbox,
    session::{EntrySize, Session},
};
use crate::tree::{Subtree, by_root};

/// Nodes that are still drawing chunks are asked again, and no sooner than this.
pub(super) const ASKING_INTERVAL: Duration = Duration::from_millis(250);

/// Nodes that have a large document wait at least this long for the rest, so that they go on together.
const STRAGGLER_WAIT: Duration = Duration::from_secs(2);

pub(super) type Sessions = BTreeMap<NodeId, Arc<Session>>;

/// One session's share of a batch.
pub(super) struct WindowSlot {
    pub(super) session: Arc<Session>,
    pub(super) through: u64,
    pub(super) bytes: usize,
}

pub(super) struct InFlightBatch {
    pub(super) messages: Vec<Vec<Subtree>>,
    window_slots: BTreeMap<NodeId, WindowSlot>,
}

impl WindowSlot {
    pub(super) fn is_acknowledged(&self) -> bool {
        self.session.state.lock().offsets.acknowledged >= self.through
    }

    pub(super) fn release(self) {
        self.session.update(|state| state.release(self.through, self.bytes));
    }
}

impl InFlightBatch {
    pub(super) fn new(messages: Vec<Vec<Subtree>>, sessions: &Sessions) -> Self {
        let mut window_slots = BTreeMap::new();
        for Subtree { wire_payload, tree_nodes } in messages.iter().flatten() {
            for tree_node in tree_nodes {
                let new = || WindowSlot { session: sessions[&tree_node.node].clone(), through: 0, bytes: 0 };
                let window_slot = window_slots.entry(tree_node.node).or_insert_with(new);
                let entry_size = EntrySize::of(wire_payload, &tree_node.header);
                window_slot.through = entry_size.count;
                window_slot.bytes += entry_size.bytes;
            }
        }
        Self { messages, window_slots }
    }
}

impl Outbox {
    pub(super) fn send_batch(self: &Arc<Self>, in_flight: InFlightBatch) {
        let traced = self.begin_traces(in_flight.messages.iter().flatten());
        let is_stream = in_flight.messages.iter().flatten().any(|tree| tree.wire_payload.outline.is_some());
        self.streams.fetch_add(is_stream.into(), Ordering::Relaxed);
        let outbox = self.clone();
        self.tasks.spawn(async move {
            let InFlightBatch { mut messages, window_slots } = in_flight;
            if let Some(adopters) = outbox.send_until_done(&mut messages, window_slots).await {
                outbox.amend_traces(&traced, messages.iter().flatten(), &adopters);
            }
            outbox.streams.fetch_sub(is_stream.into(), Ordering::Relaxed);
        });
    }

    /// Sends messages until no node is drawing chunks any more. Those that fail are taken out of the trees,
    /// and left to their retransmitters. Unless all went as planned, it returns who adopted whom.
    async fn send_until_done(
        self: &Arc<Self>,
        messages: &mut [Vec<Subtree>],
        mut window_slots: BTreeMap<NodeId, WindowSlot>,
    ) -> Option<BTreeMap<NodeId, NodeId>> {
        let began = Instant::now();
        let mut adopters = BTreeMap::new();
        let mut any_failed = false;
        let mut stragglers_due = None;
        let sessions: BTreeMap<_, _> =
            window_slots.iter().map(|(&node, window_slot)| (node, window_slot.session.clone())).collect();
        loop {
            let asked = Instant::now();
            let reports = self.send(messages, &sessions).await;
            adopters.extend(reports.values().filter_map(|report| Some((report.node, report.adopter?))));
            self.demote_deserted(messages, &reports);
            let is_fetching = |node: &NodeId| reports.get(node).is_some_and(|report| report.is_fetching);
            let failed: BTreeMap<_, _> = window_slots
                .extract_if(.., |node, window_slot| !window_slot.is_acknowledged() && !is_fetching(node))
                .collect();
            if !failed.is_empty() || reports.len() < sessions.len() {
                let stays = |node| reports.contains_key(&node) && !failed.contains_key(&node);
                messages.iter_mut().flatten().for_each(|tree| tree.retain(|tree_node| stays(tree_node.node)));
                any_failed = true;
            }
            failed.into_values().for_each(WindowSlot::release);

            let arrived = window_slots.values().filter(|window_slot| window_slot.is_acknowledged()).count();
            let patience = || asked + STRAGGLER_WAIT.max(began.elapsed() / 4);
            if arrived == window_slots.len()
                || arrived > 0 && Instant::now() >= *stragglers_due.get_or_insert_with(patience)
            {
                stragglers_due = None;
                self.catch_up_together(
                    window_slots
                        .extract_if(.., |_, window_slot| window_slot.is_acknowledged())
                        .map(|(_, it)| it)
                        .collect(),
                );
            }
            if window_slots.is_empty() {
                return (any_failed || !adopters.is_empty()).then_some(adopters);
            }
            sleep_until(asked + ASKING_INTERVAL).await;
        }
    }

    /// Demotes the forwarders whose children have turned to another node for their chunks.
    fn demote_deserted(&self, messages: &[Vec<Subtree>], reports: &BTreeMap<NodeId, Report>) {
        let chunked = messages.iter().flatten().filter(|tree| tree.wire_payload.outline.is_some());
        for (parent, child) in chunked.flat_map(|tree| tree.edges(self.id)) {
            let adopter = reports.get(&child).and_then(|report| report.adopter);
            if parent != self.id && adopter.is_some_and(|adopter| adopter != parent) {
                self.demotions.add(parent);
            }
        }
    }

    /// Sends messages once, takes note of the acknowledgements, and returns the genuine ones.
    async fn send(&self, messages: &[Vec<Subtree>], sessions: &Sessions) -> BTreeMap<NodeId, Report> {
        let origin = self.relay.origin();
        let send = async |message: &Vec<Subtree>| {
            let acks = tokio::select! {
                biased;
                acks = self.relay.send_down(&origin, by_root(message)) => acks,
                () = self.until_held_up(message, sessions) => Vec::new(),
            };
            let accepted = acks.iter().filter_map(|ack| {
                let session = sessions.get(&ack.report.node)?;
                let report = self.verified(session, ack)?;
                (self.can_go_on_from(session, report.position) == Ok(true)).then(|| {
                    session.state.lock().acknowledge(&report);
                    (report.node, report)
                })
            });
            accepted.collect::<Vec<_>>()
        };
        join_all(messages.iter().map(send)).await.into_iter().flatten().collect()
    }
}
