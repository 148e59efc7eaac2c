//! Taking in one publisher's deliveries, in the order of their positions.

use std::{collections::BTreeSet, time::Duration};

use netx_rendezvous::StoreError;
use netx_schemas::{
    NodeId, Table,
    delivery::{GapReason, Load, Position, Publication, Reset, Slip, SubscriptionId},
};
use netx_xpath::{Context, Document, Filter};
use tokio::time::timeout;

use super::{
    Inbox,
    journal::{About, Happening, Journal, Received},
};
use crate::{keys::key, library::Listing, quick_look};

/// A delivery that has overtaken another on a different tree waits this long. After that it is sent again.
const OVERTAKING_WAIT: Duration = Duration::from_secs(2);

/// A heartbeat alone is written down only if the last note of its publisher is this old.
const HEARD_PRECISION_US: u64 = 600_000_000;

/// A slip and a load that are known to come from their publisher.
pub(crate) struct Delivery {
    pub(crate) slip: Slip,
    pub(crate) load: Load,
}

/// A publisher, and a time that its clock has reached.
#[derive(Clone, Copy)]
pub(super) struct Sender {
    pub(super) node: NodeId,
    pub(super) clock_us: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    /// Only what follows the present position is taken, and moves it.
    Kept,
    /// All is taken and the position stays, so the publisher still sends what is missing.
    Ignored,
}

/// A delivery whose document this node has checked against its own filters.
struct Vetted<'d> {
    delivery: &'d Delivery,
    matched: Vec<SubscriptionId>,
    /// If any of them keeps its documents.
    listing: Option<Listing>,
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
        deliveries: Vec<Delivery>,
    ) -> Result<Position, StoreError> {
        self.hear(publisher, reset)?;
        let sender = Sender { node: publisher, clock_us: sent_us };
        let mut outcome = Ok(());
        for run in deliveries.chunk_by(|earlier, later| later.slip.previous() == earlier.slip.position) {
            let is_due = || self.position(publisher).count >= run[0].slip.previous().count;
            if outcome.is_err() || timeout(OVERTAKING_WAIT, self.advanced.until(is_due)).await.is_err() {
                break;
            }
            outcome = self.take_in(sender, run, Turn::Kept);
        }
        let position = self.position(publisher);
        self.flush().await?;
        outcome.map(|()| position)
    }

    fn hear(&self, publisher: NodeId, reset: Option<Reset>) -> Result<(), StoreError> {
        let now_us = self.overlay.clock.now_us();
        let earlier_us = std::mem::replace(
            &mut self.registry.lock().sources.entry(publisher).or_default().heard_us,
            now_us,
        );
        if reset.is_none() && earlier_us / HEARD_PRECISION_US == now_us / HEARD_PRECISION_US {
            return Ok(());
        }
        self.write(|journal| {
            let source = journal.source(publisher);
            let Some(Reset { to, lapsed, .. }) = reset.filter(|reset| reset.from == source.position) else {
                return Ok(());
            };
            (source.position, source.gap_reported) = (to, 0);
            journal.report_gap(Some(&lapsed), Some(publisher), GapReason::Retention)
        })
    }

    pub(super) fn take_in(
        &self,
        sender: Sender,
        deliveries: &[Delivery],
        turn: Turn,
    ) -> Result<(), StoreError> {
        let position = self.position(sender.node);
        let new = deliveries.iter().skip_while(|it| turn == Turn::Kept && it.slip.previous() != position);
        let vetted: Vec<_> = new.map(|delivery| self.vet(sender.node, delivery)).collect();
        if vetted.is_empty() {
            return Ok(());
        }
        self.overlay.store.check_room(vetted.iter().map(|it| it.delivery.load.bytes() as u64).sum())?;
        let unwanted = self.write(|journal| {
            let mut unwanted = 0;
            for vetted in &vetted {
                let (slip, source) = (&vetted.delivery.slip, journal.source(sender.node));
                match turn {
                    Turn::Kept if slip.previous() == source.position => source.position = slip.position,
                    Turn::Kept => continue,
                    Turn::Ignored => {}
                }
                if self.is_unwanted(vetted)? {
                    source.unwanted += 1;
                    // A blocked publisher may be keeping to the protocol, and is not told.
                    unwanted += u32::from(!source.is_blocked);
                }
                if let Some(signed) = &vetted.delivery.load.publication {
                    self.record(journal, sender, &signed.content, vetted)?;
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
    fn is_unwanted(&self, Vetted { delivery, matched, .. }: &Vetted<'_>) -> Result<bool, StoreError> {
        if delivery.load.body.is_none() || !matched.is_empty() {
            return Ok(false);
        }
        for &id in &delivery.slip.addressees.matched {
            if self.overlay.store.get(Table::Former, &key(id))?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Leaves out the subscriptions that a document plainly does not match. In doubt, the publisher's word
    /// stands: it has spent more work, and whom a correction is for, only it knows.
    fn vet<'d>(&self, publisher: NodeId, delivery: &'d Delivery) -> Vetted<'d> {
        let mut vetted =
            Vetted { delivery, matched: delivery.slip.addressees.matched.clone(), listing: None };
        let Load { publication: Some(signed), body: Some(body) } = &delivery.load else { return vetted };
        if publisher == self.overlay.id {
            return vetted;
        }
        let mut addressed: Vec<_> = {
            let registry = self.registry.lock();
            let named = BTreeSet::from_iter(&vetted.matched).into_iter();
            let known = named.filter_map(|id| registry.subscriptions.get_key_value(id));
            let willing = known.filter(|(_, subscription)| registry.accepts(subscription, publisher));
            willing.map(|(&id, subscription)| (id, subscription.filters.clone(), subscription.keep)).collect()
        };
        if addressed.is_empty() {
            return Vetted { matched: Vec::new(), ..vetted };
        }
        match Document::parse(body, &self.settings.limits) {
            Ok(document) => {
                let published_ms = (signed.content.number / 1000).cast_signed();
                let context =
                    quick_look(Context { published_ms, work_max: self.settings.limits.work_max }, body);
                let may_match = |filter: &Filter| filter.matches(&document, &context).unwrap_or(true);
                if signed.content.replaces.is_empty() {
                    addressed.retain(|(_, filters, _)| {
                        filters.as_ref().is_none_or(|all| all.iter().any(may_match))
                    });
                }
                vetted.listing = addressed.iter().any(|&(.., keeps)| keeps).then(|| Listing::of(&document));
            }
            Err(error) if error.is_limit() => {}
            Err(error) => {
                tracing::warn!(%error, ?publisher, "a publisher sent what is no XML");
                addressed.clear();
            }
        }
        vetted.matched = addressed.into_iter().map(|(id, ..)| id).collect();
        vetted
    }

    fn record(
        &self,
        journal: &mut Journal<'_, '_, '_>,
        sender: Sender,
        publication: &Publication,
        Vetted { delivery, matched, listing }: &Vetted<'_>,
    ) -> Result<(), StoreError> {
        let about = About { id: publication.id, publisher: sender.node, number: publication.number };
        if sender.node != self.overlay.id {
            journal.change.heed(sender.node, publication)?;
        }
        let life_us = publication.expires_us.map(|end_us| end_us.saturating_sub(sender.clock_us));
        if life_us == Some(0) {
            return Ok(());
        }
        for &id in &delivery.slip.addressees.overrun {
            journal.append(id, Happening::Overrun(about), &[])?;
        }
        if publication.withdraws {
            return matched
                .iter()
                .try_for_each(|&id| journal.append(id, Happening::Withdrawn(about), &[]).map(drop));
        }
        let Some(body) = &delivery.load.body else { return Ok(()) };
        let (received, mut is_wanted, mut is_kept) = (journal.next_received()?, false, false);
        for &id in matched {
            if journal.append(
                id,
                Happening::Document { about, received, late: false },
                &publication.replaces,
            )? {
                is_wanted = true;
                is_kept |= journal.registry.subscriptions[&id].keep;
            }
        }
        if is_wanted {
            let row = Received { publication: publication.clone(), body: body.clone() };
            journal.change.rows.put(Table::Received, key(received), &row);
        }
        if let Some(listing) = listing.as_ref().filter(|_| is_kept) {
            let ends_us = life_us.map(|life_us| self.overlay.clock.now_us().saturating_add(life_us));
            journal.change.add((sender.node, publication), (body, listing), ends_us)?;
        }
        Ok(())
    }
}
