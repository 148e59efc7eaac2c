//! What each subscribing node is owed, in numbered entries.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use netx_rendezvous::{Keyring, Overlay, Random, Rendezvous, Rpc, Tasks, either};
use netx_schemas::{
    NodeId,
    deliver::{Ack, Report},
    delivery::{Addressees, DeliveryHeader, Payload, Position},
    hints::Hints,
};
use netx_store::{
    Batch, Clock, Store, StoreError, Table,
    keys::{all_rows, key},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    chunk::{Chunk, Expiring, OutboxEntry},
    demotions::Demotions,
    publications::{Publications, Unsigned},
    routing::Routed,
    session::{Offsets, Session},
};
use crate::{relay::Relay, schedule::after_end, tree::Planner};

/// A message takes no more deliveries once it has this many bytes.
pub(super) const MESSAGE_BYTES: usize = 1 << 20;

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
    /// For the next session. It changes when one is closed, so that no position is filled twice.
    incarnation: AtomicU64,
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
    pub(super) demotions: Demotions,
    /// When a late message was last audited.
    pub(super) audited: Mutex<Option<Instant>>,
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
            incarnation: overlay.incarnation.into(),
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
            demotions: Default::default(),
            audited: Default::default(),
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
        let incarnation = self.incarnation.load(Ordering::Relaxed);
        let session = Arc::new(Session::new(node, self.keys.pair_key(node), incarnation, offsets));
        self.spawn_for(&session, self.clone().run_retransmitter(session.clone()));
        if node != self.id && self.settings.repair {
            self.spawn_for(&session, self.clone().keep_mailbox(session.clone()));
        }
        session
    }

    fn open_new_session(self: &Arc<Self>, node: NodeId) -> Arc<Session> {
        self.open_session(node, Offsets { contact_us: self.clock.now_us(), ..Offsets::default() })
    }

    fn spawn_for(&self, session: &Arc<Session>, task: impl Future<Output = ()> + Send + 'static) {
        let session = session.clone();
        self.tasks.spawn(async move { either(session.until_closed(), task).await });
    }

    /// Forgets a session that has no entries.
    pub(super) fn close_session(&self, session: &Session) -> Result<(), StoreError> {
        let mut sessions = self.sessions.lock();
        let mut batch = Batch::default();
        batch.delete(Table::Sessions, session.node.0);
        self.store.commit(batch)?;
        sessions.remove(&session.node);
        session.close();
        self.incarnation.fetch_add(1, Ordering::Relaxed);
        Ok(())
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
        let mut chunks: BTreeMap<NodeId, (Arc<Session>, Chunk)> = BTreeMap::new();
        let mut owed = Vec::with_capacity(routed.len());
        for Routed { number, payload, to } in routed {
            let expires_us = payload.publication.as_ref().and_then(|signed| signed.content.expires_us);
            let fill = |(node, addressees): (_, Addressees)| {
                let (session, chunk) = chunks.entry(node).or_insert_with(|| {
                    let session = sessions.entry(node).or_insert_with(|| self.open_new_session(node));
                    let mut state = session.state.lock();
                    state.hints = state.hints.or_else(|| hints.get(&node).copied());
                    (session.clone(), Chunk::after(state.offsets.head, filled_us))
                });
                let follows = chunk.last.incarnation;
                chunk.push(session.incarnation, number, expires_us, addressees.clone());
                Recipient {
                    session: session.clone(),
                    header: DeliveryHeader { position: chunk.last, follows, addressees },
                }
            };
            owed.push(Owed { number, payload, to: to.into_iter().map(fill).collect() });
        }
        let mut expiring = Expiring { filled_us, chunks: Vec::new() };
        let mut first_end_us = u64::MAX;
        for (&node, (session, chunk)) in &chunks {
            batch.put(Table::Outbox, chunk.key(node), chunk);
            let offsets = Offsets { head: chunk.last, ..session.state.lock().offsets };
            batch.put(Table::Sessions, node.0, &(node, offsets));
            if let Some(end_us) = chunk.first_end_us() {
                expiring.chunks.push((node, chunk.last.count));
                first_end_us = first_end_us.min(end_us);
            }
        }
        expiring.schedule(&mut batch, after_end(filled_us, first_end_us), self.settings.retention_us());
        self.store.commit(batch)?;
        chunks.values().for_each(|(session, chunk)| session.state.lock().offsets.head = chunk.last);
        Ok(owed)
    }

    /// Writes a session's offsets. Losing that to a crash only causes repeats.
    pub(super) fn save(&self, session: &Session, mut batch: Batch) -> Result<(), StoreError> {
        let _sessions = self.sessions.lock();
        if !session.is_closed() {
            batch.put(Table::Sessions, session.node.0, &(session.node, session.state.lock().offsets));
        }
        self.store.commit(batch)
    }

    /// Writes a batch that prunes a session's entries up to a position. Memory follows the store, so that whoever is
    /// reset to the new floor is told what it lacks.
    pub(super) fn raise_floor(
        &self,
        session: &Session,
        floor: Position,
        mut batch: Batch,
    ) -> Result<(), StoreError> {
        let _sessions = self.sessions.lock();
        let offsets = Offsets { floor, ..session.state.lock().offsets };
        batch.put(Table::Sessions, session.node.0, &(session.node, offsets));
        self.store.commit(batch)?;
        session.update(|state| state.offsets.floor = floor);
        Ok(())
    }

    /// A node's entries after one count and up to another. They stop short where some have just been pruned.
    pub(super) fn entries(
        &self,
        node: NodeId,
        mut after: u64,
        through: u64,
    ) -> impl Iterator<Item = Result<OutboxEntry, StoreError>> {
        let mut entries = Chunk::after(Position::default(), 0).into_entries(0);
        let mut next = move || {
            while after < through {
                if let Some(entry) = entries.next() {
                    after = entry.header.position.count;
                    return Ok(Some(entry));
                }
                match self.chunk_with(node, after + 1)? {
                    Some(chunk) => entries = chunk.into_entries(after),
                    None => break,
                }
            }
            Ok(None)
        };
        std::iter::from_fn(move || next().transpose())
    }

    fn chunk_with(&self, node: NodeId, count: u64) -> Result<Option<Chunk>, StoreError> {
        let row = self.store.first_row::<Chunk>(Table::Outbox, &node.0, &key(count))?;
        Ok(row.map(|(_, chunk)| chunk).filter(|chunk| chunk.previous.count < count))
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
            let OutboxEntry { mut header, number } = entry?;
            let lookup = self.publications.get(number)?;
            lookup.address(&mut header);
            let mut found = lookup.into_found();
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
        let is_genuine = ack.report.node == session.node && ack.is_genuine(session.key.as_ref()?);
        is_genuine.then_some(ack.report)
    }

    /// Whether a position is in this node's history of a session, and what follows it is still here.
    pub(super) fn can_go_on_from(&self, session: &Session, position: Position) -> Result<bool, StoreError> {
        let Offsets { head, floor, .. } = session.state.lock().offsets;
        if position == floor || position == head {
            Ok(true)
        } else if !(floor.count + 1..head.count).contains(&position.count) {
            Ok(false)
        } else if position.incarnation == session.incarnation {
            Ok(true)
        } else {
            let chunk = self.chunk_with(session.node, position.count)?;
            Ok(chunk.is_some_and(|chunk| chunk.last.incarnation == position.incarnation))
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
            let session = sessions.entry(node).or_insert_with(|| self.open_new_session(node));
            session.state.lock().hints.get_or_insert(hints);
        }
        for (node, session) in sessions.iter() {
            if session.state.lock().is_subscribed != nodes.contains_key(node) {
                session.update(|state| state.is_subscribed ^= true);
            }
        }
    }

    /// How many deliveries are unacknowledged, and how many of those are in no mailbox.
    pub(crate) fn backlog(&self) -> (u64, u64) {
        self.all_sessions().iter().fold((0, 0), |(owed, only_here), session| {
            let state = session.state.lock();
            (owed + state.owed(), only_here + state.held_only_here())
        })
    }

    pub(crate) fn backlogs(&self) -> Vec<(NodeId, u64)> {
        self.all_sessions().iter().map(|session| (session.node, session.state.lock().owed())).collect()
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
