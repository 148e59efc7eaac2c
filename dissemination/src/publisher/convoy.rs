//! Nodes that have fallen behind together catch up together, down a tree with one root.
//!
//! They fall behind when the publisher is faster than their tree, or while a large document is on its way.
//! Left to their couriers, each would then cost the publisher a copy of its own.

use std::sync::Arc;

use netx_rendezvous::StoreError;
use netx_schemas::chunks::WHOLE_BYTES_MAX;

use super::{
    departures::Departures,
    flight::Booking,
    link::{LinkState, Passage},
    log,
    outbox::{MESSAGE_BYTES, Outbox, Recipient},
};

/// Several messages are on their way at once, so that every level of the tree has work.
const CONVOY_BYTES: usize = 4 * MESSAGE_BYTES;

impl Outbox {
    /// Ends bookings that have been acknowledged, and sends what their links were owed meanwhile.
    pub(super) fn go_on(self: &Arc<Self>, arrived: Vec<Booking>) {
        let is_waiting = |booking: &&Booking| {
            let state = booking.link.state.lock();
            state.bytes_in_flight == booking.bytes && state.sent == state.settled() && state.owed() > 0
        };
        // Until their bookings end, nothing else sends to these.
        let waiting: Vec<_> = arrived.iter().filter(is_waiting).collect();
        if waiting.len() > 1 {
            let mut departures = Departures::new(self, 1);
            if let Err(error) = self.fill(&mut departures, &waiting) {
                tracing::error!(%error, "cannot read what is owed");
            }
            self.launch(departures.all_together());
        }
        arrived.into_iter().for_each(Booking::land);
    }

    /// Takes the links' places in step, oldest publication first.
    fn fill(&self, departures: &mut Departures<'_>, waiting: &[&Booking]) -> Result<(), StoreError> {
        let mut queues = Vec::new();
        for Booking { link, .. } in waiting {
            let LinkState { sent, durable, .. } = *link.state.lock();
            let mut rest = self.places(link.node, sent, durable);
            queues.push((link, rest.next().transpose()?, rest));
        }
        let board = |state: &mut LinkState, passage: Passage| {
            state.take_off(passage.count, passage.bytes);
            true
        };
        let mut bytes = 0;
        while bytes < CONVOY_BYTES
            && let Some(number) = queues.iter().filter_map(|(_, next, _)| Some(next.as_ref()?.number)).min()
        {
            let load = log::load(&self.library, number, true)?;
            let is_large = load.body.as_ref().is_some_and(|body| body.len() > WHOLE_BYTES_MAX);
            if is_large && bytes > 0 {
                break;
            }
            let mut to = Vec::new();
            for (link, next, rest) in &mut queues {
                if let Some(place) = next.take_if(|place| place.number == number) {
                    to.push(Recipient { link: Arc::clone(link), slip: place.slip });
                    *next = rest.next().transpose()?;
                }
            }
            let slips = to.iter().map(|recipient| recipient.slip.bytes()).sum::<usize>();
            bytes += if is_large { CONVOY_BYTES } else { load.bytes() + slips };
            departures.add(load, to, board);
        }
        Ok(())
    }
}
