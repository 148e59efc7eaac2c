//! Collecting the parcels that publishers left while this node was away.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use netx_rendezvous::{Arrival, StoreError};
use netx_schemas::{
    NodeId,
    delivery::{GapReason, Parcel, Position, SubscriptionId},
    shard::{Slot, Topic},
    unpack,
};
use tokio::{
    sync::mpsc,
    task::yield_now,
    time::{Instant, timeout},
};

use super::{
    Delivery, Inbox,
    intake::{Sender, Turn},
};
use crate::reception::is_genuine;

/// What is missing before a parcel gets this long to come, from a holder or the publisher.
const HOLE_WAIT: Duration = Duration::from_secs(5);

/// A parcel's age is its holder's word. One that it makes expired waits this long for the other holders'.
const SECOND_OPINION_WAIT: Duration = Duration::from_secs(2);

const PAGES_QUEUED_MAX: usize = 16;

const TICK: Duration = Duration::from_millis(500);

/// What one publisher has left, and this node has not dealt with.
struct Pile {
    /// Still sealed, by their last count, each with the count that it follows once that is known.
    parcels: BTreeMap<Slot, (Arrival, u64)>,
    /// The last count owed, and to whom.
    note: Option<(u64, Vec<SubscriptionId>)>,
    position: Position,
    stirred: Instant,
}

impl Inbox {
    pub(super) async fn collect_mail(self: Arc<Self>) {
        let expects_mail = || {
            let registry = self.registry.lock();
            !registry.subscriptions.is_empty() || !registry.sources.is_empty()
        };
        self.advanced.until(expects_mail).await;
        let (post, mut arrivals) = mpsc::channel(PAGES_QUEUED_MAX);
        let _following = self.library.rendezvous.follow(Topic::Mailbox(self.overlay.id), None, move |page| {
            post.try_send(page).map_err(|_| StoreError::Failed("mail comes faster than it is stored".into()))
        });
        let mut versions: BTreeMap<(NodeId, Slot), (u64, u64)> = BTreeMap::new();
        let mut piles: BTreeMap<NodeId, Pile> = BTreeMap::new();
        loop {
            let page = if piles.is_empty() {
                versions.retain(|_, &mut (_, kept_until_us)| kept_until_us > self.overlay.clock.now_us());
                arrivals.recv().await
            } else {
                timeout(TICK, arrivals.recv()).await.unwrap_or_default()
            };
            for arrival in page.into_iter().flatten() {
                let (slot, version) = ((arrival.author, arrival.record.slot), arrival.record.version);
                if versions.get(&slot).is_none_or(|&(known, _)| known < version)
                    && arrival.record.body.is_some()
                {
                    let ends_us = arrival.born.latest_us.saturating_add(self.overlay.settings.retention_us());
                    versions.insert(slot, (version, ends_us));
                    self.sort(arrival, &mut piles);
                } else if let Some((first, _)) =
                    piles.get_mut(&slot.0).and_then(|it| it.parcels.get_mut(&slot.1))
                    // Not its tombstone, whose birth would make it seem new.
                    && first.record.version == version
                {
                    first.born = first.born.or(arrival.born);
                }
            }
            for (&publisher, pile) in &mut piles {
                if let Err(error) = self.work_through(publisher, pile).await {
                    tracing::warn!(%error, ?publisher, "cannot take in mail");
                }
            }
            piles.retain(|_, pile| !pile.parcels.is_empty() || pile.note.is_some());
        }
    }

    fn sort(&self, arrival: Arrival, piles: &mut BTreeMap<NodeId, Pile>) {
        let (parcels, note, position, stirred) = (BTreeMap::new(), None, Position::default(), Instant::now());
        let pile = piles.entry(arrival.author).or_insert(Pile { parcels, note, position, stirred });
        if arrival.record.slot != Slot::MAILBOX_NOTE {
            // Each holder allows one quota. What is dropped here still comes from the publisher.
            let bytes: usize = pile.parcels.values().map(|(parcel, _)| parcel.bytes()).sum();
            if bytes as u64 / 4 <= self.overlay.settings.mailbox_bytes_max {
                pile.stirred = stirred;
                pile.parcels.insert(arrival.record.slot, (arrival, 0));
            }
        } else if let Some(Parcel::Note { through, subscriptions }) = self.open(&arrival) {
            pile.note = Some((through, subscriptions));
        }
    }

    fn open(&self, arrival: &Arrival) -> Option<Parcel> {
        let plain = self.overlay.pair_key(arrival.author)?.open(arrival.record.body.as_ref()?)?;
        unpack(&plain, self.overlay.settings.message_bytes_max).ok()
    }

    fn unwrap(&self, arrival: &Arrival) -> Option<(Sender, Vec<Delivery>)> {
        let Parcel::Deliveries { sealed_us, deliveries } = self.open(arrival)? else { return None };
        let age_us = self.overlay.clock.now_us().saturating_sub(arrival.born.latest_us);
        let sender = Sender { node: arrival.author, clock_us: sealed_us.saturating_add(age_us) };
        let genuine = deliveries.into_iter().filter(|(_, load)| is_genuine(&self.overlay, sender.node, load));
        Some((sender, genuine.map(|(slip, load)| Delivery { slip, load }).collect()))
    }

    async fn work_through(&self, publisher: NodeId, pile: &mut Pile) -> Result<(), StoreError> {
        for slot in pile.parcels.keys().copied().collect::<Vec<_>>() {
            let Some((arrival, follows)) = pile.parcels.get_mut(&slot) else { continue };
            let is_had =
                |position: Position| slot.pair().1 == position.incarnation && slot.pair().0 <= position.count;
            let position = self.position(publisher);
            if !is_had(position) && *follows <= position.count {
                let Some((sender, deliveries)) = self.unwrap(arrival) else { continue };
                let mut ends_us =
                    deliveries.iter().filter_map(|it| it.load.publication.as_ref()?.content.expires_us);
                if pile.stirred.elapsed() < SECOND_OPINION_WAIT
                    && ends_us.any(|end_us| end_us <= sender.clock_us)
                {
                    break;
                }
                *follows = deliveries.first().map_or(0, |first| first.slip.previous().count);
                self.take_in(sender, &deliveries, Turn::Kept)?;
                if *follows <= position.count && !is_had(self.position(publisher)) {
                    // It is from another run of the publisher's. Repeats are dropped one by one.
                    self.take_in(sender, &deliveries, Turn::Ignored)?;
                    pile.parcels.remove(&slot);
                }
                self.flush().await?;
                yield_now().await;
            }
            if is_had(self.position(publisher)) {
                pile.parcels.remove(&slot);
            }
        }
        let position = self.position(publisher);
        pile.note.take_if(|&mut (through, _)| through <= position.count);
        if std::mem::replace(&mut pile.position, position) != position {
            pile.stirred = Instant::now();
        }
        if pile.stirred.elapsed() >= HOLE_WAIT { self.give_up_waiting(publisher, pile).await } else { Ok(()) }
    }

    /// Reports what is missing, and takes in what lies beyond it.
    async fn give_up_waiting(&self, publisher: NodeId, pile: &mut Pile) -> Result<(), StoreError> {
        let (noted, subscriptions) = pile.note.clone().unwrap_or_default();
        let owed = pile.parcels.keys().map(|slot| slot.pair().0).fold(noted, u64::max);
        self.write(|journal| {
            let source = journal.source(publisher);
            if owed <= source.position.count.max(source.gap_reported) {
                return Ok(());
            }
            source.gap_reported = owed;
            let concerned = (!subscriptions.is_empty()).then_some(&subscriptions[..]);
            journal.report_gap(concerned, Some(publisher), GapReason::MailboxFull)
        })?;
        pile.note = None;
        while let Some(first) = pile.parcels.first_entry() {
            if let Some((sender, deliveries)) = self.unwrap(&first.get().0) {
                self.take_in(sender, &deliveries, Turn::Ignored)?;
            }
            first.remove();
            yield_now().await;
        }
        self.flush().await
    }
}
