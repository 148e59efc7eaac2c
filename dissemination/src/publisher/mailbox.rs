//! Leaving what a node has not acknowledged in its mailbox, sealed, and clearing that once it has.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use netx_rendezvous::{ReplicationStatus, either};
use netx_schemas::{
    NodeId,
    delivery::MailboxBatch,
    pack,
    shard::{Prefix, Slot, Topic},
};
use netx_store::{Batch, StoreError};
use tokio::time::{sleep, timeout};

use super::{
    outbox::Outbox,
    session::{Session, SessionState},
};

/// A node that is not known to be absent gets this long to acknowledge more.
const PATIENCE: Duration = Duration::from_secs(4);

/// One that a tree is still trying to reach gets longer, since a dead forwarder delays all its subtree's news.
const PATIENCE_IN_FLIGHT: Duration = Duration::from_secs(8);

/// A large mailbox batch goes to four holders, so it yields the uplink this long to trees that are streaming.
const YIELDING: Duration = Duration::from_secs(60);

/// Mailbox batches are sealed no more often than this, so that they are few.
const GATHERING: Duration = Duration::from_secs(1);

/// A note that would list more subscriptions, or must read more entries to list them, stands for all.
const NOTED_SUBSCRIPTIONS_MAX: usize = 1024;
const NOTED_ENTRIES_MAX: u64 = 4096;

impl Outbox {
    pub(super) async fn keep_mailbox(self: Arc<Self>, session: Arc<Session>) {
        let is_hurried = || self.handing_over.load(Ordering::Relaxed) > 0;
        let rendezvous = &self.rendezvous;
        let mut cleared = None;
        loop {
            let has_mail = rendezvous.has_own(Topic::Mailbox(session.node));
            let can_clear = |state: &SessionState| has_mail && cleared != Some(state.settled());
            session.until(|state| state.held_only_here() > 0 || can_clear(state)).await;

            let settled = session.state.lock().settled();
            let mut outcome = if has_mail { self.clear(&session) } else { Ok(()) };
            cleared = Some(settled);
            let was_hurried = is_hurried();
            if outcome.is_ok() && (was_hurried || self.is_due(&session)) {
                outcome = self.deposit(&session).await;
            }
            if let Err(error) = outcome {
                tracing::warn!(%error, node = ?session.node, "cannot fill a mailbox");
                session.update(|state| state.offered = state.durable);
            }
            either(sleep(GATHERING), session.until(|_| !was_hurried && is_hurried())).await;
        }
    }

    fn is_due(&self, session: &Session) -> bool {
        let is_absent = self.rpc.is_absent(session.node);
        let state = session.state.lock();
        let patience = match state.bytes_in_flight {
            _ if state.last_chunked > state.settled() && self.streams.load(Ordering::Relaxed) > 0 => YIELDING,
            _ if is_absent => Duration::ZERO,
            0 => PATIENCE,
            _ => PATIENCE_IN_FLIGHT,
        };
        state.held_only_here() > 0 && state.waiting_since.elapsed() >= patience
    }

    fn clear(&self, session: &Session) -> Result<(), StoreError> {
        let rendezvous = &self.rendezvous;
        let topic = Topic::Mailbox(session.node);
        let (settled, is_all) = {
            let state = session.state.lock();
            (state.settled(), state.offsets.acknowledged >= state.offsets.deposited.max(state.durable))
        };
        let is_spent =
            |slot: &Slot| if *slot == Slot::MAILBOX_NOTE { is_all } else { slot.pair().0 <= settled };
        let spent = rendezvous.own_slots(topic).0.into_iter().filter(is_spent);
        let tombstone = |rows: &mut netx_rendezvous::Transaction<'_>| {
            spent.for_each(|slot| rows.announce_expiring(topic, Prefix::default(), slot, None));
            Ok(())
        };
        rendezvous.transact(tombstone).map(drop)
    }

    /// Seals what is owed, as far as the quota allows, and waits a moment for the holders to take it.
    async fn deposit(&self, session: &Session) -> Result<(), StoreError> {
        let rendezvous = &self.rendezvous;
        let topic = Topic::Mailbox(session.node);
        let (settled, mut deposited, durable, noted) = {
            let state = session.state.lock();
            (state.settled(), state.settled().max(state.offsets.deposited), state.durable, state.offered)
        };
        if durable <= settled {
            return Ok(());
        }
        let announce = |slot, sealed| {
            rendezvous.transact(|rows| {
                rows.announce_expiring(topic, Prefix::default(), slot, Some(sealed));
                Ok::<_, StoreError>(())
            })
        };
        let mut room = self.settings.mailbox_bytes_max.saturating_sub(rendezvous.own_slots(topic).1);
        while deposited < durable {
            let Some((slot, sealed)) = self.next_mailbox_batch(session.node, (deposited, durable), room)?
            else {
                break;
            };
            self.store.check_room(sealed.len() as u64)?;
            room -= sealed.len() as u64;
            deposited = slot.pair().0;
            announce(slot, sealed)?;
            session.state.lock().offsets.deposited = deposited;
            self.save(session, Batch::default())?;
        }
        if noted < durable {
            let note = self.note(session.node, settled, durable)?;
            self.seal(session.node, &note).map(|sealed| announce(Slot::MAILBOX_NOTE, sealed)).transpose()?;
        }

        let announced = rendezvous.announced(
            rendezvous.own_slots(topic).0.into_iter().map(|slot| (topic, Prefix::default(), slot)),
        );
        if let Ok(replication) = timeout(PATIENCE, rendezvous.settle(&announced)).await {
            let is_taken = replication? == ReplicationStatus::Confirmed;
            session.update(|state| {
                state.offered = durable;
                // A rewind meanwhile has lowered the offset.
                state.handed_over = if is_taken { state.offsets.deposited } else { state.handed_over };
            });
        }
        Ok(())
    }

    /// As many of the next deliveries as fit one mailbox batch and the room that is left.
    fn next_mailbox_batch(
        &self,
        node: NodeId,
        (after, through): (u64, u64),
        room: u64,
    ) -> Result<Option<(Slot, Bytes)>, StoreError> {
        let mut deliveries = self.deliveries(node, after, through)?;
        while let Some(last) = deliveries.last().map(|(header, _)| header.position) {
            let mailbox_batch =
                MailboxBatch::Deliveries { sealed_us: self.clock.now_us(), deliveries: deliveries.clone() };
            if let Some(sealed) = self.seal(node, &mailbox_batch).filter(|sealed| sealed.len() as u64 <= room)
            {
                return Ok(Some((Slot::from_pair(last.count, last.incarnation), sealed)));
            }
            deliveries.truncate(deliveries.len() / 2);
        }
        Ok(None)
    }

    fn note(&self, node: NodeId, after: u64, through: u64) -> Result<MailboxBatch, StoreError> {
        let mut subscriptions = BTreeSet::new();
        if through - after <= NOTED_ENTRIES_MAX {
            for entry in self.entries(node, after, through) {
                subscriptions.extend(entry?.header.addressees.all());
            }
        }
        let is_listed = subscriptions.len() <= NOTED_SUBSCRIPTIONS_MAX;
        Ok(MailboxBatch::Note {
            through,
            subscriptions: subscriptions.into_iter().filter(|_| is_listed).collect(),
        })
    }

    fn seal(&self, node: NodeId, mailbox_batch: &MailboxBatch) -> Option<Bytes> {
        Some(self.keys.pair_key(node)?.seal(self.random.bytes(), &pack(0, mailbox_batch)))
    }
}
