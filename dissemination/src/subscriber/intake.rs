//! Taking in one publisher's deliveries, in the order of their positions.

use std::{collections::BTreeSet, time::Duration};

use netx_schemas::{
    DocumentId, NodeId, Verifier,
    act::Links,
    delivery::{DeliveryHeader, GapReason, Payload, Position, Publication, Reset, SubscriptionId},
};
use netx_signature::IndexEntry;
use netx_store::{
    StoreError, Table,
    documents::{Mark, Retraction},
    keys::key,
    segment::{Entry, IndexedDocument, Metadata, Origin},
};
use netx_xpath::{Context, Document};
use tokio::time::timeout;

use super::{
    Inbox,
    log::{End, StoredKind},
    writer::{Arrived, EventWriter},
};
use crate::{
    citations::{Citation, index},
    inline_budget,
};

/// A delivery that has overtaken another on a different tree waits this long. After that it is sent again.
const OVERTAKING_WAIT: Duration = Duration::from_secs(2);

/// A heartbeat alone is written down only if the last note of its publisher is this old.
const HEARD_PRECISION_US: u64 = 600_000_000;

/// A header and a payload that are known to come from their publisher.
pub(crate) struct Delivery {
    pub(crate) header: DeliveryHeader,
    pub(crate) payload: Payload,
    /// Its document is past this node's limit, and was not fetched.
    pub(crate) is_too_large: bool,
}

/// A publisher, and a time that its clock has reached.
#[derive(Clone, Copy)]
pub(super) struct Sender {
    pub(super) node: NodeId,
    pub(super) clock_us: u64,
}

/// A delivery whose document this node has checked against its own filters.
struct Verified<'d> {
    delivery: &'d Delivery,
    matched: Vec<SubscriptionId>,
    /// If any of them keeps its documents.
    index_entry: Option<IndexEntry>,
    /// It is read only for a colleague's document that is kept.
    citation: Citation,
}

/// Whether the publisher signed a payload's publication, and the body is the document that it names.
pub(crate) fn is_genuine(verifier: &Verifier, publisher: NodeId, payload: &Payload) -> bool {
    let Some(signed) = &payload.publication else { return payload.body.is_none() };
    signed.author == publisher
        && verifier.verify(signed)
        && payload.body.as_ref().is_none_or(|body| DocumentId::of(body) == signed.content.id)
}

impl Inbox {
    pub(crate) fn position(&self, publisher: NodeId) -> Position {
        self.registry.lock().source(publisher).position
    }

    /// Takes in what it can of a message, and returns how far this node's disk has got.
    pub(crate) async fn receive(
        &self,
        publisher: NodeId,
        sent_us: u64,
        reset: Option<Reset>,
        mut deliveries: Vec<Delivery>,
    ) -> Result<Position, StoreError> {
        self.screen(publisher, || vec![publisher], &mut deliveries).await?;
        self.until_room().await?;
        self.hear(publisher, reset)?;
        let sender = Sender { node: publisher, clock_us: sent_us };
        let mut outcome = Ok(());
        for run in deliveries.chunk_by(|earlier, later| later.header.previous() == earlier.header.position) {
            let is_due = || self.position(publisher).count >= run[0].header.previous().count;
            if outcome.is_err() || timeout(OVERTAKING_WAIT, self.advanced.until(is_due)).await.is_err() {
                break;
            }
            outcome = self.take_in(sender, run);
        }
        let position = self.position(publisher);
        self.flush().await?;
        outcome.map(|()| position)
    }

    /// Waits while too much of what has come is still held in memory.
    pub(super) async fn until_room(&self) -> Result<(), StoreError> {
        self.upkeep.until_room().await?;
        self.sealer.until_room().await?;
        self.file_if_due().await
    }

    fn hear(&self, publisher: NodeId, reset: Option<Reset>) -> Result<(), StoreError> {
        let now_us = self.clock.now_us();
        let earlier_us = std::mem::replace(
            &mut self.registry.lock().sources.entry(publisher).or_default().heard_us,
            now_us,
        );
        if reset.is_none() && earlier_us / HEARD_PRECISION_US == now_us / HEARD_PRECISION_US {
            return Ok(());
        }
        self.write(|writer| {
            let source = writer.source(publisher);
            let Some(Reset { to, lapsed, .. }) = reset.filter(|reset| reset.from == source.position) else {
                return Ok(());
            };
            source.position = to;
            source.gap_reported = 0;
            writer.report_gap(Some(&lapsed), Some(publisher), GapReason::Retention)
        })
    }

    /// Takes in the deliveries that follow the present position, and moves that.
    pub(super) fn take_in(&self, sender: Sender, deliveries: &[Delivery]) -> Result<(), StoreError> {
        let position = self.position(sender.node);
        let new = deliveries.iter().skip_while(|it| it.header.previous() != position);
        self.record_all(sender, new, |position, header| {
            let follows = header.previous() == *position;
            if follows {
                *position = header.position;
            }
            follows
        })
    }

    /// Takes in deliveries that follow no known position. That stays, so the publisher still sends what is missing,
    /// and repeats are dropped by their numbers.
    pub(super) fn take_in_out_of_order(
        &self,
        sender: Sender,
        deliveries: &[Delivery],
    ) -> Result<(), StoreError> {
        self.record_all(sender, deliveries.iter(), |_, _| true)
    }

    fn record_all<'d>(
        &self,
        sender: Sender,
        deliveries: impl Iterator<Item = &'d Delivery>,
        admit: impl Fn(&mut Position, &DeliveryHeader) -> bool,
    ) -> Result<(), StoreError> {
        let verified: Vec<_> = deliveries.map(|delivery| self.verify(sender.node, delivery)).collect();
        if verified.is_empty() {
            return Ok(());
        }
        let bytes: usize = verified.iter().map(|it| it.delivery.payload.bytes()).sum();
        self.store.check_room(bytes as u64)?;
        let unwanted = self.write(|writer| {
            writer.log.reserve(bytes);
            let mut unwanted = 0;
            for verified in &verified {
                let header = &verified.delivery.header;
                let source = writer.source(sender.node);
                if !admit(&mut source.position, header) {
                    continue;
                }
                if self.is_unwanted(verified)? {
                    source.unwanted += 1;
                    // A blocked publisher may be keeping to the protocol, and is not told.
                    unwanted += u32::from(!source.is_blocked);
                }
                if let Some(signed) = &verified.delivery.payload.publication {
                    self.record(writer, sender, &signed.content, verified)?;
                } else {
                    let lost = Vec::from_iter(BTreeSet::from_iter(header.addressees.all()));
                    writer.report_gap(Some(&lost), Some(sender.node), GapReason::Damage)?;
                }
            }
            Ok(unwanted)
        })?;
        if unwanted > 0 {
            self.charge(sender.node, unwanted);
        }
        Ok(())
    }

    /// What was meant for a subscription that has since been removed is not held against its publisher.
    fn is_unwanted(&self, Verified { delivery, matched, .. }: &Verified<'_>) -> Result<bool, StoreError> {
        if delivery.payload.body.is_none() || !matched.is_empty() {
            return Ok(false);
        }
        for &id in &delivery.header.addressees.matched {
            if self.store.get(Table::Former, &key(id))?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Leaves out the subscriptions that a document plainly does not match. In doubt, the publisher's word
    /// stands: it has spent more work, and whom a correction is for, only it knows.
    fn verify<'d>(&self, publisher: NodeId, delivery: &'d Delivery) -> Verified<'d> {
        let mut verified = Verified {
            delivery,
            matched: delivery.header.addressees.matched.clone(),
            index_entry: None,
            citation: Citation::default(),
        };
        let Payload { publication: Some(signed), body: Some(body) } = &delivery.payload else {
            return verified;
        };
        if publisher == self.id {
            return verified;
        }
        verified.matched.sort_unstable();
        verified.matched.dedup();
        let mut keeping = Vec::new();
        let registry = self.registry.lock();
        verified.matched.retain(|&id| {
            registry.accepting(id, publisher).inspect(|it| keeping.extend(it.keep.then_some(id))).is_some()
        });
        drop(registry);
        if verified.matched.is_empty() {
            return verified;
        }
        match Document::parse(body, &self.limits) {
            Ok(document) => {
                let published_ms = (signed.content.number / 1000).cast_signed();
                let context = inline_budget(Context::at(published_ms, self.limits.work_max), body);
                if signed.content.replaces.is_empty() {
                    self.retain_matching(&mut verified.matched, &document, &context);
                }
                let is_kept = keeping.iter().any(|id| verified.matched.binary_search(id).is_ok());
                verified.index_entry = is_kept.then(|| IndexEntry::of(&document));
                if is_kept && self.rpc.entitlements.are_colleagues(self.id, publisher) {
                    verified.citation = self.citation_rules.read(&document, &context).unwrap_or_default();
                }
            }
            Err(error) if error.is_limit() => {}
            Err(error) => {
                tracing::warn!(%error, ?publisher, "a publisher sent what is no XML");
                verified.matched.clear();
            }
        }
        verified
    }

    fn record(
        &self,
        writer: &mut EventWriter<'_, '_, '_>,
        sender: Sender,
        publication: &Publication,
        Verified { delivery, matched, index_entry, citation }: &Verified<'_>,
    ) -> Result<(), StoreError> {
        self.retract(writer.change, sender.node, publication)?;
        let life_us = publication.expires_us.map(|end_us| end_us.saturating_sub(sender.clock_us));
        let end = publication
            .expires_us
            .zip(life_us)
            .map(|(there_us, life_us)| End { there_us, here_us: writer.now_us.saturating_add(life_us) });
        let arrived = Arrived { publisher: sender.node, publication, end };
        let has_expired = life_us == Some(0);
        for &id in delivery.header.addressees.overrun.iter().filter(|_| !has_expired) {
            writer.append(id, arrived, StoredKind::Overrun(publication.id))?;
        }
        if publication.act.withdraws {
            let notice = StoredKind::Withdrawn(publication.id);
            return matched.iter().try_for_each(|&id| writer.append(id, arrived, notice).map(drop));
        }
        let Some(body) = delivery.payload.body.as_ref().filter(|_| !has_expired) else {
            if delivery.is_too_large && !has_expired {
                writer.report_gap(Some(matched), Some(sender.node), GapReason::TooLarge)?;
            }
            return matched.iter().try_for_each(|&id| writer.withdraw_originals(id, arrived));
        };
        let origin = Origin { publisher: sender.node, number: publication.number };
        // Two colleagues' deliveries have no order, so a correction may have come first.
        let retracted = match self.rpc.entitlements.has_colleagues(sender.node) {
            true => Self::retracted(&writer.change.rows, origin, publication.id)?,
            false => None,
        };
        if retracted.is_some_and(|it| it.mark == Mark::Withdrawn) {
            return Ok(());
        }
        let serial = writer.log.next_serial();
        let mut events = 0;
        let mut is_kept = false;
        let registry = writer.registry;
        let mut note_taken = |id| {
            events += 1;
            is_kept |= index_entry.is_some() && registry.subscriptions[&id].keep;
        };
        if matched.len() >= self.broadcast_min && retracted.is_none() && writer.is_new(arrived) {
            writer.broadcast(matched, arrived, serial, note_taken)?;
        } else {
            for &id in matched {
                if writer.append(
                    id,
                    arrived,
                    StoredKind::Document { body: serial, late: retracted.is_some() },
                )? {
                    note_taken(id);
                }
            }
        }
        if events > 0 {
            writer.log.add_document(serial, publication, body, events);
            self.deliveries.observe(
                Duration::from_micros(writer.now_us.saturating_sub(publication.number)).as_secs_f64(),
            );
        }
        if let Some(index_entry) = index_entry.as_ref().filter(|_| is_kept) {
            let Publication { id, meta, source, replaces, tree, to, act, .. } = publication.clone();
            let Links { stated_end_us, is_outdated, repeated_from, .. } = act.links;
            let evidence =
                delivery.payload.publication.as_ref().filter(|_| !self.rpc.own_entitlement().publishes_all());
            let evidence = evidence.cloned().map(Box::new);
            let metadata = Metadata {
                origin: Some(origin),
                links: Links { stated_end_us, ..Links::default() },
                lifetime_us: life_us,
                meta,
                source,
                replaces,
                tree,
                to,
                evidence,
                ..Metadata::default()
            };
            let entry = Entry { serial: writer.change.next_serial(), metadata, body: body.clone() };
            let rows = &mut writer.change.rows;
            index::add(rows, id, &entry, citation)?;
            if !is_outdated && repeated_from.is_none() && !index::corrections(rows, citation)?.is_empty() {
                rows.put(Table::LateOriginals, key(id), &id);
            }
            writer.change.add(IndexedDocument {
                id,
                entry,
                index: index_entry.clone(),
                words: Default::default(),
            });
            let outdated = is_outdated.then(|| Retraction::through(id, origin, Mark::Superseded));
            retracted.or(outdated).map(|retraction| writer.change.retract(retraction)).transpose()?;
        }
        Ok(())
    }
}
