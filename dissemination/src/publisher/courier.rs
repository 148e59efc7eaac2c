//! Direct dealings with one subscribing node: sending what the trees missed, and heartbeats.

use std::{sync::Arc, time::Duration};

use netx_rendezvous::{Batch, CallError, either};
use netx_schemas::{
    call::Refusal,
    delivery::{Cargo, Carry, Position, Reset, Stop},
};
use tokio::time::{Instant, sleep, sleep_until};

use super::{link::Link, outbox::Outbox};

/// A quiet publisher shows that it is alive, and learns where the node stands, this often.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

const RETRY: Duration = Duration::from_millis(500);

/// Acknowledgements are written no more often than this.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

impl Outbox {
    pub(super) async fn run_courier(self: Arc<Self>, link: Arc<Link>) {
        either(self.repair(&link), self.save_acknowledgements(&link)).await;
    }

    async fn repair(&self, link: &Link) {
        // After a crash of the process alone, what the store shows may not be on disk yet.
        while !self.overlay.settings.repair || self.overlay.store.sync().await.is_err() {
            sleep(HEARTBEAT_INTERVAL).await;
        }
        let mut reset = None;
        loop {
            if reset.is_none() {
                either(
                    link.until(|state| state.bytes_in_flight == 0 && state.owed() > 0),
                    heartbeat_due(link),
                )
                .await;
            }
            self.overlay.membership.until(|| !self.overlay.is_absent(link.node)).await;
            let (before, was_resetting) = (link.state.lock().ledger.acknowledged, reset.is_some());
            reset = self.visit(link, reset).await.unwrap_or_else(|error| {
                tracing::debug!(%error, node = ?link.node, "cannot reach a subscriber");
                None
            });
            let has_moved =
                link.state.lock().ledger.acknowledged > before || reset.is_some() && !was_resetting;
            if !has_moved {
                sleep(RETRY).await;
            }
        }
    }

    /// Sends the next deliveries, if any, and returns the reset that the answer calls for.
    async fn visit(&self, link: &Link, reset: Option<Reset>) -> Result<Option<Reset>, CallError> {
        let (overlay, node) = (&self.overlay, link.node);
        let key = overlay.pair_key(node).ok_or_else(|| Refusal::Invalid("its id is no key".into()))?;
        let (acknowledged, after, durable) = link.update(|state| {
            state.last_exchange = Some(Instant::now());
            // A node that is behind what was pruned must be reset before it can take anything.
            let can_take =
                state.ledger.acknowledged >= state.ledger.floor.count && state.bytes_in_flight == 0;
            (state.ledger.acknowledged, state.settled(), if can_take { state.durable } else { 0 })
        });
        let deliveries = if durable > after { self.deliveries(node, after, durable) } else { Ok(Vec::new()) };
        let deliveries = deliveries.map_err(Refusal::from)?;
        let flight = deliveries.last().map(|(slip, _)| slip.position.count);
        let bytes = deliveries.iter().map(|(slip, load)| slip.bytes() + load.bytes()).sum();
        let cargo = deliveries.into_iter().map(|(slip, load)| {
            let stop = Stop { node, descendants: 0, tag: load.tag(&key, overlay.id, &slip), slip };
            Cargo { load, stops: vec![stop] }
        });
        let carry =
            Carry { publisher: overlay.id, sent_us: overlay.clock.now_us(), reset, cargo: cargo.collect() };

        flight.inspect(|&through| link.state.lock().take_off(through, bytes));
        let outcome = async {
            let acks = overlay.call(node, &carry).await?;
            let position = acks.iter().find_map(|ack| self.verified(link, ack));
            self.heed(
                link,
                position.ok_or_else(|| Refusal::Unable("it gave no position".into()))?,
                acknowledged,
            )
        };
        let outcome = outcome.await;
        flight.inspect(|&through| link.update(|state| state.land(through, bytes)));
        outcome
    }

    /// Acts on a node's own word, given after it had acknowledged `earlier`.
    fn heed(&self, link: &Link, position: Position, earlier: u64) -> Result<Option<Reset>, CallError> {
        let is_known = self.can_go_on_from(link, position).map_err(Refusal::from)?;
        Ok(link.update(|state| {
            if is_known {
                if position.count < earlier {
                    state.rewind(position.count);
                }
                state.acknowledge(position.count);
                return None;
            }
            // Where the two histories part is unknown, so all is sent again, and the node drops repeats.
            let floor = state.ledger.floor;
            state.rewind(floor.count);
            let lacking = state.ledger.pruned.iter().filter(|&(_, &count)| count > position.count);
            Some(Reset { from: position, to: floor, lapsed: lacking.map(|(&id, _)| id).collect() })
        }))
    }

    async fn save_acknowledgements(&self, link: &Link) {
        let mut saved = link.state.lock().ledger.acknowledged;
        loop {
            link.until(|state| state.ledger.acknowledged != saved).await;
            saved = link.state.lock().ledger.acknowledged;
            if let Err(error) = self.save(link, Batch::default()) {
                tracing::error!(%error, "cannot note an acknowledgement");
            }
            sleep(SAVE_INTERVAL).await;
        }
    }
}

async fn heartbeat_due(link: &Link) {
    loop {
        link.until(|state| state.is_subscribed || state.ledger.acknowledged < state.durable).await;
        let Some(last) = link.state.lock().last_exchange else { return };
        if last.elapsed() >= HEARTBEAT_INTERVAL {
            return;
        }
        sleep_until(last + HEARTBEAT_INTERVAL).await;
    }
}
