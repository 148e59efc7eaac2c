//! Leaving what a node has not acknowledged in its mailbox, sealed, and clearing that once it has.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use netx_rendezvous::{Batch, Standing, StoreError, either};
use netx_schemas::{
    NodeId,
    delivery::Parcel,
    pack,
    shard::{Prefix, Slot, Topic},
};
use tokio::time::{sleep, timeout};

use super::{
    link::{Link, LinkState},
    outbox::Outbox,
};

/// A node that is not known to be absent gets this long to acknowledge more.
const PATIENCE: Duration = Duration::from_secs(4);

/// One that a tree is still trying to reach gets longer, since a dead forwarder delays all its subtree's news.
const PATIENCE_IN_FLIGHT: Duration = Duration::from_secs(8);

/// A large parcel goes to four holders, so it yields the uplink this long to trees that are streaming.
const YIELDING: Duration = Duration::from_secs(60);

/// Parcels are sealed no more often than this, so that they are few.
const GATHERING: Duration = Duration::from_secs(1);

/// A note that would list more subscriptions, or must read more places to list them, stands for all.
const NOTED_SUBSCRIPTIONS_MAX: usize = 1024;
const NOTED_PLACES_MAX: u64 = 4096;

impl Outbox {
    pub(super) async fn tend_mailbox(self: Arc<Self>, link: Arc<Link>) {
        let is_hurried = || self.handing_over.load(Ordering::Relaxed) > 0;
        let rendezvous = &self.library.rendezvous;
        let mut cleared = None;
        loop {
            let has_mail = rendezvous.has_own(Topic::Mailbox(link.node));
            let can_clear = |state: &LinkState| has_mail && cleared != Some(state.settled());
            link.until(|state| state.held_only_here() > 0 || can_clear(state)).await;

            let settled = link.state.lock().settled();
            let mut outcome = if has_mail { self.clear(&link) } else { Ok(()) };
            cleared = Some(settled);
            let was_hurried = is_hurried();
            if outcome.is_ok() && (was_hurried || self.is_due(&link)) {
                outcome = self.deposit(&link).await;
            }
            if let Err(error) = outcome {
                tracing::warn!(%error, node = ?link.node, "cannot fill a mailbox");
                link.update(|state| state.offered = state.durable);
            }
            either(sleep(GATHERING), link.until(|_| !was_hurried && is_hurried())).await;
        }
    }

    fn is_due(&self, link: &Link) -> bool {
        let is_absent = self.overlay.is_absent(link.node);
        let state = link.state.lock();
        let patience = match state.bytes_in_flight {
            _ if state.last_chunked > state.settled() && self.streams.load(Ordering::Relaxed) > 0 => YIELDING,
            _ if is_absent => Duration::ZERO,
            0 => PATIENCE,
            _ => PATIENCE_IN_FLIGHT,
        };
        state.held_only_here() > 0 && state.waiting_since.elapsed() >= patience
    }

    fn clear(&self, link: &Link) -> Result<(), StoreError> {
        let (rendezvous, topic) = (&self.library.rendezvous, Topic::Mailbox(link.node));
        let (settled, is_all) = {
            let state = link.state.lock();
            (state.settled(), state.ledger.acknowledged >= state.ledger.deposited.max(state.durable))
        };
        let is_spent =
            |slot: &Slot| if *slot == Slot::MAILBOX_NOTE { is_all } else { slot.pair().0 <= settled };
        let spent = rendezvous.own_slots(topic).0.into_iter().filter(is_spent);
        let bury = |rows: &mut netx_rendezvous::Transaction<'_>| {
            spent.for_each(|slot| rows.announce_fading(topic, Prefix::default(), slot, None));
            Ok(())
        };
        rendezvous.transact(bury).map(drop)
    }

    /// Seals what is owed, as far as the quota allows, and waits a moment for the holders to take it.
    async fn deposit(&self, link: &Link) -> Result<(), StoreError> {
        let (rendezvous, topic) = (&self.library.rendezvous, Topic::Mailbox(link.node));
        let (settled, mut deposited, durable, noted) = {
            let state = link.state.lock();
            (state.settled(), state.settled().max(state.ledger.deposited), state.durable, state.offered)
        };
        if durable <= settled {
            return Ok(());
        }
        let announce = |slot, sealed| {
            rendezvous.transact(|rows| {
                rows.announce_fading(topic, Prefix::default(), slot, Some(sealed));
                Ok::<_, StoreError>(())
            })
        };
        let mut room = self.overlay.settings.mailbox_bytes_max.saturating_sub(rendezvous.own_slots(topic).1);
        while deposited < durable {
            let Some((slot, sealed)) = self.next_parcel(link.node, (deposited, durable), room)? else {
                break;
            };
            self.overlay.store.check_room(sealed.len() as u64)?;
            (room, deposited) = (room - sealed.len() as u64, slot.pair().0);
            announce(slot, sealed)?;
            link.state.lock().ledger.deposited = deposited;
            self.save(link, Batch::default())?;
        }
        if noted < durable {
            let note = self.note(link.node, settled, durable)?;
            self.seal(link.node, &note).map(|sealed| announce(Slot::MAILBOX_NOTE, sealed)).transpose()?;
        }

        let announced = rendezvous.announced(
            rendezvous.own_slots(topic).0.into_iter().map(|slot| (topic, Prefix::default(), slot)),
        );
        if let Ok(standing) = timeout(PATIENCE, rendezvous.settle(&announced)).await {
            let is_taken = standing? == Standing::Confirmed;
            link.update(|state| {
                state.offered = durable;
                // A rewind meanwhile has lowered the ledger's mark.
                state.handed_over = if is_taken { state.ledger.deposited } else { state.handed_over };
            });
        }
        Ok(())
    }

    /// As many of the next deliveries as fit one parcel and the room that is left.
    fn next_parcel(
        &self,
        node: NodeId,
        (after, through): (u64, u64),
        room: u64,
    ) -> Result<Option<(Slot, Bytes)>, StoreError> {
        let mut deliveries = self.deliveries(node, after, through)?;
        while let Some(last) = deliveries.last().map(|(slip, _)| slip.position) {
            let parcel =
                Parcel::Deliveries { sealed_us: self.overlay.clock.now_us(), deliveries: deliveries.clone() };
            if let Some(sealed) = self.seal(node, &parcel).filter(|sealed| sealed.len() as u64 <= room) {
                return Ok(Some((Slot::from_pair(last.count, last.incarnation), sealed)));
            }
            deliveries.truncate(deliveries.len() / 2);
        }
        Ok(None)
    }

    fn note(&self, node: NodeId, after: u64, through: u64) -> Result<Parcel, StoreError> {
        let mut subscriptions = BTreeSet::new();
        if through - after <= NOTED_PLACES_MAX {
            for place in self.places(node, after, through) {
                subscriptions.extend(place?.slip.addressees.all());
            }
        }
        let is_listed = subscriptions.len() <= NOTED_SUBSCRIPTIONS_MAX;
        Ok(Parcel::Note { through, subscriptions: subscriptions.into_iter().filter(|_| is_listed).collect() })
    }

    fn seal(&self, node: NodeId, parcel: &Parcel) -> Option<Bytes> {
        Some(self.overlay.pair_key(node)?.seal(self.overlay.random(), &pack(0, parcel)))
    }
}
