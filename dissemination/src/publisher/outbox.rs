//! What each subscribing node is owed, in numbered entries.
//!
//! An entry is kept for the retention period even once acknowledged, so that a node restored from a backup
//! can be brought up to date.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use netx_rendezvous::{Keyring, Overlay, Random, Rendezvous, Rpc, Tasks};
use netx_schemas::{
    NodeId,
    deliver::{Ack, Report},
    delivery::{DeliveryHeader, Payload, Position, SubscriptionId},
    hints::Hints,
};
use netx_store::{
    Batch, Clock, Store, StoreError, Table,
    keys::{SWEPT_ROWS_MAX, all_rows, key},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    publications::{Publications, Unsigned},
    routing::Routed,
    session::{Offsets, Session},
};
use crate::{relay::Relay, tree::Planner};

/// A message takes no more deliveries once it has this many bytes.
pub(super) const MESSAGE_BYTES: usize = 1 << 20;

/// A row of [`Table::Outbox`].
#[derive(Serialize, Deserialize)]
pub(super) struct OutboxEntry {
    pub(super) header: DeliveryHeader,
    pub(super) number: u64,
    filled_us: u64,
}

/// A publication with an entry in each of its nodes' sessions.
pub(super) struct Owed {
    pub(super) number: u64,
    pub(super) payload: Payload,
    pub(super) to: Vec<Recipient>,
}

pub(super) struct Recipient {
    pub(super) session: Arc<Session>,
    pub(super) header: DeliveryHeader,
}

pub(crate) struct Outbox {
    pub(super) id: NodeId,
    pub(super) incarnation: u64,
    pub(super) keys: Arc<Keyring>,
    pub(super) clock: Clock,
    pub(super) store: Arc<dyn Store>,
    pub(super) settings: netx_rendezvous::Settings,
    pub(super) tasks: Tasks,
    pub(super) rpc: Arc<Rpc>,
    pub(super) random: Random,
    pub(super) rendezvous: Arc<Rendezvous>,
    pub(super) publications: Publications,
    pub(super) relay: Arc<Relay>,
    pub(super) planner: Mutex<Planner>,
    pub(super) fanout: u16,
    /// How many trees are carrying a large document.
    pub(super) streams: AtomicUsize,
    /// Also held while offsets are written, so that an older copy never overwrites a newer.
    sessions: Mutex<BTreeMap<NodeId, Arc<Session>>>,
    /// While anyone waits for a hand-over, mailboxes are filled without delay.
    pub(super) handing_over: AtomicUsize,
}

impl Outbox {
    pub(super) fn start(
        overlay: &Overlay,
        rendezvous: &Arc<Rendezvous>,
        publications: Publications,
        relay: &Arc<Relay>,
        fanout: u16,
    ) -> Result<Arc<Self>, StoreError> {
        let relay = relay.clone();
        let outbox = Arc::new(Self {
            id: overlay.id,
            incarnation: overlay.incarnation,
            keys: overlay.keys.clone(),
            clock: overlay.clock.clone(),
            store: overlay.store.clone(),
            settings: overlay.settings,
            tasks: overlay.tasks.clone(),
            rpc: overlay.rpc.clone(),
            random: overlay.random.clone(),
            rendezvous: rendezvous.clone(),
            publications,
            relay,
            planner: Default::default(),
            fanout,
            streams: Default::default(),
            sessions: Default::default(),
            handing_over: Default::default(),
        });
        outbox.tasks.spawn(outbox.clone().heartbeat_for_good());
        for row in all_rows(&*outbox.store, Table::Sessions) {
            let (node, offsets) = row?;
            outbox.sessions.lock().insert(node, outbox.open_session(node, offsets));
        }
        Ok(outbox)
    }

    fn open_session(self: &Arc<Self>, node: NodeId, offsets: Offsets) -> Arc<Session> {
        let session = Arc::new(Session::new(node, offsets));
        self.tasks.spawn(self.clone().run_retransmitter(session.clone()));
        if node != self.id && self.settings.repair {
            self.tasks.spawn(self.clone().keep_mailbox(session.clone()));
        }
        session
    }

    /// Gives publications their entries, and writes those together with a batch.
    pub(super) fn enqueue(
        self: &Arc<Self>,
        routed: Vec<Routed>,
        hints: &BTreeMap<NodeId, Hints>,
        mut batch: Batch,
    ) -> Result<Vec<Owed>, StoreError> {
        let mut sessions = self.sessions.lock();
        let filled_us = self.clock.now_us();
        let mut heads: BTreeMap<NodeId, Position> = BTreeMap::new();
        let mut owed = Vec::new();
        for Routed { number, payload, to } in routed.into_iter().filter(|routed| !routed.to.is_empty()) {
            let fill = |(node, addressees)| {
                let session = sessions
                    .entry(node)
                    .or_insert_with(|| self.open_session(node, Offsets::default()))
                    .clone();
                let head = heads.entry(node).or_insert_with(|| {
                    let mut state = session.state.lock();
                    state.hints = state.hints.or_else(|| hints.get(&node).copied());
                    state.offsets.head
                });
                let position = Position { count: head.count + 1, incarnation: self.incarnation };
                let follows = std::mem::replace(head, position).incarnation;
                let entry = OutboxEntry {
                    header: DeliveryHeader { position, follows, addressees },
                    number,
                    filled_us,
                };
                batch.put(Table::Outbox, key(node).and(position.count), &entry);
                Recipient { session, header: entry.header }
            };
            owed.push(Owed { number, payload, to: to.into_iter().map(fill).collect() });
        }
        for (node, &head) in &heads {
            let offsets = Offsets { head, ..sessions[node].state.lock().offsets.clone() };
            batch.put(Table::Sessions, node.0, &(node, offsets));
        }
        self.store.commit(batch)?;
        heads.into_iter().for_each(|(node, head)| sessions[&node].state.lock().offsets.head = head);
        Ok(owed)
    }

    /// Writes a session's offsets. Losing that to a crash only causes repeats.
    pub(super) fn save(&self, session: &Session, mut batch: Batch) -> Result<(), StoreError> {
        let _sessions = self.sessions.lock();
        batch.put(Table::Sessions, session.node.0, &(session.node, &session.state.lock().offsets));
        self.store.commit(batch)
    }

    /// A node's entries after one count and up to another.
    pub(super) fn entries(
        &self,
        node: NodeId,
        after: u64,
        through: u64,
    ) -> impl Iterator<Item = Result<OutboxEntry, StoreError>> {
        let rows = self.store.rows::<OutboxEntry>(Table::Outbox, &node.0, &key(after + 1));
        let entries = rows.map(|row| row.map(|(_, entry)| entry));
        entries
            .take_while(move |entry| !entry.as_ref().is_ok_and(|entry| entry.header.position.count > through))
    }

    /// One message's worth of a node's deliveries after a count.
    pub(super) fn deliveries(
        &self,
        node: NodeId,
        after: u64,
        through: u64,
    ) -> Result<Vec<(DeliveryHeader, Payload)>, StoreError> {
        let mut headers = Vec::new();
        let mut unsigned = Vec::new();
        let mut bytes = 0;
        for entry in self.entries(node, after, through) {
            let OutboxEntry { header, number, .. } = entry?;
            let mut found = self.publications.get(number)?;
            found
                .iter_mut()
                .for_each(|found| _ = found.body.take_if(|_| header.addressees.matched.is_empty()));
            bytes += header.bytes() + found.as_ref().map_or(0, Unsigned::bytes);
            headers.push(header);
            unsigned.push(found);
            if bytes >= MESSAGE_BYTES {
                break;
            }
        }
        Ok(headers.into_iter().zip(self.publications.sign(unsigned)).collect())
    }

    /// The report in an acknowledgement, if the session's node really gave it.
    pub(super) fn verified(&self, session: &Session, ack: &Ack) -> Option<Report> {
        let is_genuine =
            ack.report.node == session.node && ack.is_genuine(&self.keys.pair_key(session.node)?);
        is_genuine.then_some(ack.report)
    }

    /// Whether a position is in this node's history of a session, and what follows it is still here.
    pub(super) fn can_go_on_from(&self, session: &Session, position: Position) -> Result<bool, StoreError> {
        let Offsets { head, floor, .. } = session.state.lock().offsets;
        if position == floor || position == head {
            Ok(true)
        } else if !(floor.count + 1..head.count).contains(&position.count) {
            Ok(false)
        } else if position.incarnation == self.incarnation {
            Ok(true)
        } else {
            let entry: Option<OutboxEntry> =
                self.store.load(Table::Outbox, &key(session.node).and(position.count))?;
            Ok(entry.is_some_and(|entry| entry.header.position == position))
        }
    }

    pub(super) fn session(&self, node: NodeId) -> Option<Arc<Session>> {
        self.sessions.lock().get(&node).cloned()
    }

    pub(super) fn all_sessions(&self) -> Vec<Arc<Session>> {
        self.sessions.lock().values().cloned().collect()
    }

    /// Has heartbeats sent to these nodes, and to no others.
    pub(super) fn keep_in_touch_with(self: &Arc<Self>, nodes: &BTreeMap<NodeId, Hints>) {
        let mut sessions = self.sessions.lock();
        for (&node, &hints) in nodes {
            let session = sessions.entry(node).or_insert_with(|| self.open_session(node, Offsets::default()));
            session.state.lock().hints.get_or_insert(hints);
        }
        for (node, session) in sessions.iter() {
            if session.state.lock().is_subscribed != nodes.contains_key(node) {
                session.update(|state| state.is_subscribed ^= true);
            }
        }
    }

    /// Drops some of the entries that are older than the retention period, or for a node that is gone.
    /// True if that was all.
    pub(super) fn prune(&self, exists: impl Fn(NodeId, SubscriptionId) -> bool) -> Result<bool, StoreError> {
        let oldest_us = self.clock.now_us().saturating_sub(self.settings.retention_us());
        let mut is_done = true;
        for session in self.all_sessions() {
            let oldest_us = if self.rpc.role(session.node).is_gone() { u64::MAX } else { oldest_us };
            let (floor, durable) = {
                let state = session.state.lock();
                (state.offsets.floor.count, state.durable)
            };
            let entries = self
                .entries(session.node, floor, durable)
                .take(SWEPT_ROWS_MAX.min((durable - floor) as usize));
            let old =
                entries.take_while(|entry| !entry.as_ref().is_ok_and(|entry| entry.filled_us >= oldest_us));
            let old: Vec<OutboxEntry> = old.collect::<Result<_, _>>()?;
            if old.is_empty() {
                continue;
            }
            is_done &= old.len() < SWEPT_ROWS_MAX;
            let mut batch = Batch::default();
            session.update(|state| {
                for OutboxEntry { header, .. } in old {
                    batch.delete(Table::Outbox, key(session.node).and(header.position.count));
                    state.offsets.floor = header.position;
                    state
                        .offsets
                        .pruned
                        .extend(header.addressees.all().map(|id| (id, header.position.count)));
                }
                state.offsets.pruned.retain(|&subscription, _| exists(session.node, subscription));
            });
            self.save(&session, batch)?;
        }
        Ok(is_done)
    }

    /// How many deliveries are unacknowledged, and how many of those are in no mailbox.
    pub(crate) fn backlog(&self) -> (u64, u64) {
        self.all_sessions().iter().fold((0, 0), |(owed, only_here), session| {
            let state = session.state.lock();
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
        let mut sessions = self.all_sessions();
        sessions.retain(|session| session.node != self.id);
        for session in &sessions {
            session.update(|state| state.offered = state.handed_over);
        }
        for session in sessions {
            session.until(|state| state.held_only_here() == 0 || state.offered >= state.durable).await;
        }
    }
}
