//! Collecting the mailbox batches that publishers left while this node was away.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use netx_rendezvous::{Arrival, either};
use netx_schemas::{
    NodeId,
    delivery::{GapReason, MailboxBatch, Position, SubscriptionId},
    shard::{Slot, Topic},
    unpack,
};
use netx_store::StoreError;
use tokio::{
    sync::mpsc,
    task::yield_now,
    time::{Instant, sleep, timeout_at},
};

use super::{Delivery, Inbox, intake::Sender, is_genuine};
use crate::Dissemination;

/// What is missing before a mailbox batch gets this long to come, from a holder or the publisher.
const HOLE_WAIT: Duration = Duration::from_secs(5);

/// A mailbox batch's age is its holder's word. One that it makes expired waits this long for the other holders'.
const SECOND_OPINION_WAIT: Duration = Duration::from_secs(2);

/// For this long after its start, a node that has colleagues answers nobody until it has read its mail.
const FIRST_MAIL_WAIT: Duration = Duration::from_secs(5);

const PAGES_QUEUED_MAX: usize = 16;

const TICK: Duration = Duration::from_millis(500);

/// What one publisher has left, and this node has not dealt with.
struct ReorderBuffer {
    /// By their last count.
    batches: BTreeMap<Slot, SealedBatch>,
    /// The last count owed, and to whom.
    note: Option<(u64, Vec<SubscriptionId>)>,
    position: Position,
    last_progress: Instant,
}

struct SealedBatch {
    arrival: Arrival,
    /// The count that it follows, or zero until it has been opened.
    follows: u64,
}

impl SealedBatch {
    fn is_covered_by(&self, position: Position) -> bool {
        let (count, incarnation) = self.arrival.record.slot.pair();
        incarnation == position.incarnation && count <= position.count
    }
}

enum Outcome {
    Done,
    NotDue,
    /// By one holder's word, some of its documents have expired.
    AgeInDoubt,
}

impl Dissemination {
    /// Waits until this node has heard what its colleagues corrected or withdrew while it was away.
    pub async fn until_informed(&self) {
        let inbox = &self.inbox;
        if inbox.awaits_mail() && inbox.rpc.entitlements.has_colleagues(inbox.id) {
            inbox.until_mail_is_read().await;
        }
    }
}

impl Inbox {
    /// Whether the mail that was waiting when this node started may not all have been taken in.
    pub(super) fn awaits_mail(&self) -> bool {
        !self.has_read_mail.load(Ordering::Relaxed) && self.started.elapsed() < FIRST_MAIL_WAIT
    }

    pub(super) async fn until_mail_is_read(&self) {
        timeout_at(self.started + FIRST_MAIL_WAIT, self.advanced.until(|| !self.awaits_mail())).await.ok();
    }

    pub(super) async fn collect_mail(self: Arc<Self>) {
        let expects_mail = || {
            let registry = self.registry.lock();
            !registry.subscriptions.is_empty()
                || !registry.sources.is_empty()
                || self.rpc.entitlements.has_colleagues(self.id)
        };
        either(self.advanced.until(expects_mail), self.rpc.entitlements.changed.until(expects_mail)).await;
        let (post, mut arrivals) = mpsc::channel(PAGES_QUEUED_MAX);
        let following = self.rendezvous.follow(Topic::Mailbox(self.id), None, move |page| {
            post.try_send(page).map_err(|_| StoreError::Failed("mail comes faster than it is stored".into()))
        });
        let mut versions: BTreeMap<(NodeId, Slot), (u64, u64)> = BTreeMap::new();
        let mut buffers: BTreeMap<NodeId, ReorderBuffer> = BTreeMap::new();
        let mut first_reading = pin!(following.caught_up());
        let mut is_read = false;
        loop {
            if buffers.is_empty() {
                versions.retain(|_, &mut (_, kept_until_us)| kept_until_us > self.clock.now_us());
            }
            let page = tokio::select! {
                biased;
                page = arrivals.recv() => page,
                () = &mut first_reading, if !is_read => {
                    is_read = true;
                    None
                }
                () = sleep(TICK), if !buffers.is_empty() => None,
            };
            for arrival in page.into_iter().flatten() {
                let slot = (arrival.author, arrival.record.slot);
                let version = arrival.record.version;
                if versions.get(&slot).is_none_or(|&(known, _)| known < version)
                    && arrival.record.body.is_some()
                {
                    let ends_us = arrival.born.latest_us.saturating_add(self.settings.retention_us());
                    versions.insert(slot, (version, ends_us));
                    self.sort(arrival, &mut buffers);
                } else if let Some(SealedBatch { arrival: first, .. }) =
                    buffers.get_mut(&slot.0).and_then(|it| it.batches.get_mut(&slot.1))
                    // Not its tombstone, whose birth would make it seem new.
                    && first.record.version == version
                {
                    first.born = first.born.or(arrival.born);
                }
            }
            for (&publisher, buffer) in &mut buffers {
                if let Err(error) = self.work_through(publisher, buffer).await {
                    tracing::warn!(%error, ?publisher, "cannot take in mail");
                }
            }
            buffers.retain(|_, buffer| !buffer.batches.is_empty() || buffer.note.is_some());
            if is_read && !self.has_read_mail.swap(true, Ordering::Relaxed) {
                self.advanced.raise();
            }
        }
    }

    fn sort(&self, arrival: Arrival, buffers: &mut BTreeMap<NodeId, ReorderBuffer>) {
        let batches = BTreeMap::new();
        let note = None;
        let position = Position::default();
        let last_progress = Instant::now();
        let buffer =
            buffers.entry(arrival.author).or_insert(ReorderBuffer { batches, note, position, last_progress });
        if arrival.record.slot != Slot::MAILBOX_NOTE {
            // Each holder allows one quota. What is dropped here still comes from the publisher.
            let bytes: usize = buffer.batches.values().map(|batch| batch.arrival.bytes()).sum();
            if bytes as u64 / 4 <= self.settings.mailbox_bytes_max {
                buffer.last_progress = last_progress;
                buffer.batches.insert(arrival.record.slot, SealedBatch { arrival, follows: 0 });
            }
        } else if let Some(MailboxBatch::Note { through, subscriptions }) = self.open(&arrival) {
            buffer.note = Some((through, subscriptions));
        }
    }

    fn open(&self, arrival: &Arrival) -> Option<MailboxBatch> {
        let plain = self.keys.pair_key(arrival.author)?.open(arrival.record.body.as_ref()?)?;
        unpack(&plain, self.settings.message_bytes_max).ok()
    }

    fn unseal(&self, arrival: &Arrival) -> Option<(Sender, Vec<Delivery>)> {
        let MailboxBatch::Deliveries { sealed_us, deliveries } = self.open(arrival)? else { return None };
        let age_us = self.clock.now_us().saturating_sub(arrival.born.latest_us);
        let sender = Sender { node: arrival.author, clock_us: sealed_us.saturating_add(age_us) };
        let genuine = deliveries
            .into_iter()
            .filter(|(_, payload)| is_genuine(&self.keys.verifier, sender.node, payload));
        Some((
            sender,
            genuine.map(|(header, payload)| Delivery { header, payload, is_too_large: false }).collect(),
        ))
    }

    async fn screen_mail(&self, arrival: &Arrival, deliveries: &mut [Delivery]) -> Result<(), StoreError> {
        let informants = || [vec![arrival.holder], self.rpc.members_where(|is_absent| !is_absent)].concat();
        self.screen(arrival.author, informants, deliveries).await?;
        self.until_room().await
    }

    async fn work_through(&self, publisher: NodeId, buffer: &mut ReorderBuffer) -> Result<(), StoreError> {
        let may_doubt = |last_progress: Instant| last_progress.elapsed() < SECOND_OPINION_WAIT;
        for slot in Vec::from_iter(buffer.batches.keys().copied()) {
            let Some(batch) = buffer.batches.get_mut(&slot) else { continue };
            match self.try_batch(batch, may_doubt(buffer.last_progress)).await? {
                Outcome::Done => drop(buffer.batches.remove(&slot)),
                Outcome::NotDue => {}
                Outcome::AgeInDoubt => break,
            }
        }
        let position = self.position(publisher);
        buffer.note.take_if(|&mut (through, _)| through <= position.count);
        if std::mem::replace(&mut buffer.position, position) != position {
            buffer.last_progress = Instant::now();
        }
        if buffer.last_progress.elapsed() >= HOLE_WAIT {
            self.give_up_waiting(publisher, buffer).await
        } else {
            Ok(())
        }
    }

    /// Takes in a batch, unless something is missing before it.
    async fn try_batch(&self, batch: &mut SealedBatch, may_doubt: bool) -> Result<Outcome, StoreError> {
        let position = self.position(batch.arrival.author);
        if batch.is_covered_by(position) {
            return Ok(Outcome::Done);
        }
        if batch.follows > position.count {
            return Ok(Outcome::NotDue);
        }
        let Some((sender, mut deliveries)) = self.unseal(&batch.arrival) else { return Ok(Outcome::NotDue) };
        let mut ends_us =
            deliveries.iter().filter_map(|it| it.payload.publication.as_ref()?.content.expires_us);
        if may_doubt && ends_us.any(|end_us| end_us <= sender.clock_us) {
            return Ok(Outcome::AgeInDoubt);
        }
        self.screen_mail(&batch.arrival, &mut deliveries).await?;
        batch.follows = deliveries.first().map_or(0, |first| first.header.previous().count);
        self.take_in(sender, &deliveries)?;
        let is_due = batch.follows <= position.count;
        if is_due && !batch.is_covered_by(self.position(sender.node)) {
            // It is from another run of the publisher's.
            self.take_in_out_of_order(sender, &deliveries)?;
        }
        self.flush().await?;
        yield_now().await;
        Ok(if is_due || batch.is_covered_by(self.position(sender.node)) {
            Outcome::Done
        } else {
            Outcome::NotDue
        })
    }

    /// Reports what is missing, and takes in what lies beyond it.
    async fn give_up_waiting(&self, publisher: NodeId, buffer: &mut ReorderBuffer) -> Result<(), StoreError> {
        let (noted, subscriptions) = buffer.note.clone().unwrap_or_default();
        let owed = buffer.batches.keys().map(|slot| slot.pair().0).fold(noted, u64::max);
        self.write(|writer| {
            let source = writer.source(publisher);
            if owed <= source.position.count.max(source.gap_reported) {
                return Ok(());
            }
            source.gap_reported = owed;
            let concerned = (!subscriptions.is_empty()).then_some(&subscriptions[..]);
            writer.report_gap(concerned, Some(publisher), GapReason::MailboxFull)
        })?;
        buffer.note = None;
        while let Some(first) = buffer.batches.first_entry() {
            if let Some((sender, mut deliveries)) = self.unseal(&first.get().arrival) {
                self.screen_mail(&first.get().arrival, &mut deliveries).await?;
                self.take_in_out_of_order(sender, &deliveries)?;
            }
            first.remove();
            yield_now().await;
        }
        self.flush().await
    }
}
