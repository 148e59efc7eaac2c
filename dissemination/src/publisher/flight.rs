//! Deliveries on their way down trees, from leaving until their nodes have answered or failed to.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::future::join_all;
use netx_schemas::{NodeId, carry::Report};
use tokio::time::{Instant, sleep_until};

use super::{
    link::{Link, Passage},
    outbox::Outbox,
};
use crate::tree::{Consignment, by_root};

/// Nodes that are still drawing chunks are asked again, and no sooner than this.
pub(super) const ASKING_INTERVAL: Duration = Duration::from_millis(250);

/// Nodes that have a large document wait at least this long for the rest, so that they go on together.
const STRAGGLER_WAIT: Duration = Duration::from_secs(2);

/// One link's share of a flight.
pub(super) struct Booking {
    pub(super) link: Arc<Link>,
    pub(super) through: u64,
    pub(super) bytes: usize,
}

pub(super) struct Flight {
    pub(super) messages: Vec<Vec<Consignment>>,
    bookings: BTreeMap<NodeId, Booking>,
}

impl Booking {
    pub(super) fn is_acknowledged(&self) -> bool {
        self.link.state.lock().ledger.acknowledged >= self.through
    }

    pub(super) fn land(self) {
        self.link.update(|state| state.land(self.through, self.bytes));
    }
}

impl Flight {
    pub(super) fn new(messages: Vec<Vec<Consignment>>, links: &BTreeMap<NodeId, Arc<Link>>) -> Self {
        let mut bookings = BTreeMap::new();
        for Consignment { freight, stops } in messages.iter().flatten() {
            for stop in stops {
                let new = || Booking { link: links[&stop.node].clone(), through: 0, bytes: 0 };
                let (booking, passage) =
                    (bookings.entry(stop.node).or_insert_with(new), Passage::of(freight, &stop.slip));
                (booking.through, booking.bytes) = (passage.count, booking.bytes + passage.bytes);
            }
        }
        Self { messages, bookings }
    }
}

impl Outbox {
    pub(super) fn launch(self: &Arc<Self>, flight: Flight) {
        let traced = self.begin_traces(flight.messages.iter().flatten());
        let is_stream = flight.messages.iter().flatten().any(|tree| tree.freight.outline.is_some());
        self.streams.fetch_add(is_stream.into(), Ordering::Relaxed);
        let outbox = self.clone();
        self.overlay.tasks.spawn(async move {
            let Flight { mut messages, bookings } = flight;
            if let Some(adopters) = outbox.fly(&mut messages, bookings).await {
                outbox.amend_traces(&traced, messages.iter().flatten(), &adopters);
            }
            outbox.streams.fetch_sub(is_stream.into(), Ordering::Relaxed);
        });
    }

    /// Sends messages until no node is drawing chunks any more. Those that fail are taken out of the trees,
    /// and left to their couriers. Unless all went as planned, it returns who adopted whom.
    async fn fly(
        self: &Arc<Self>,
        messages: &mut [Vec<Consignment>],
        mut bookings: BTreeMap<NodeId, Booking>,
    ) -> Option<BTreeMap<NodeId, NodeId>> {
        let (began, mut adopters, mut any_failed, mut stragglers_due) =
            (Instant::now(), BTreeMap::new(), false, None);
        let links: BTreeMap<_, _> =
            bookings.iter().map(|(&node, booking)| (node, booking.link.clone())).collect();
        loop {
            let asked = Instant::now();
            let reports = self.send(messages, &links).await;
            adopters.extend(reports.values().filter_map(|report| Some((report.node, report.adopter?))));
            let is_fetching = |node: &NodeId| reports.get(node).is_some_and(|report| report.is_fetching);
            let failed: BTreeMap<_, _> = bookings
                .extract_if(.., |node, booking| !booking.is_acknowledged() && !is_fetching(node))
                .collect();
            if !failed.is_empty() || reports.len() < links.len() {
                let stays = |node| reports.contains_key(&node) && !failed.contains_key(&node);
                messages.iter_mut().flatten().for_each(|tree| tree.retain(|stop| stays(stop.node)));
                any_failed = true;
            }
            failed.into_values().for_each(Booking::land);

            let arrived = bookings.values().filter(|booking| booking.is_acknowledged()).count();
            let patience = || asked + STRAGGLER_WAIT.max(began.elapsed() / 4);
            if arrived == bookings.len()
                || arrived > 0 && Instant::now() >= *stragglers_due.get_or_insert_with(patience)
            {
                stragglers_due = None;
                self.go_on(
                    bookings
                        .extract_if(.., |_, booking| booking.is_acknowledged())
                        .map(|(_, it)| it)
                        .collect(),
                );
            }
            if bookings.is_empty() {
                return (any_failed || !adopters.is_empty()).then_some(adopters);
            }
            sleep_until(asked + ASKING_INTERVAL).await;
        }
    }

    /// Sends messages once, takes note of the acknowledgements, and returns the genuine ones.
    async fn send(
        &self,
        messages: &[Vec<Consignment>],
        links: &BTreeMap<NodeId, Arc<Link>>,
    ) -> BTreeMap<NodeId, Report> {
        let origin = self.relay.origin();
        let send = async |message: &Vec<Consignment>| {
            let acks = self.relay.send_down(&origin, by_root(message)).await;
            let accepted = acks.iter().filter_map(|ack| {
                let link = links.get(&ack.report.node)?;
                let report = self.verified(link, ack)?;
                (self.can_go_on_from(link, report.position) == Ok(true)).then(|| {
                    link.state.lock().acknowledge(&report);
                    (report.node, report)
                })
            });
            accepted.collect::<Vec<_>>()
        };
        join_all(messages.iter().map(send)).await.into_iter().flatten().collect()
    }
}
