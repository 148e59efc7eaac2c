//! Direct dealings with one subscribing node: sending what the trees missed, and heartbeats.

use std::{sync::Arc, time::Duration};

use netx_rendezvous::{Batch, CallError, either};
use netx_schemas::{
    call::Refusal,
    carry::Report,
    delivery::{Load, Reset, Slip},
};
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    flight::ASKING_INTERVAL,
    link::{Link, Passage},
    outbox::Outbox,
};
use crate::{relay::Origin, tree::Consignment};

/// A node that the pulse has not reached for this long is asked directly where it stands.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(12);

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
        let node = link.node;
        let (acknowledged, after, durable) = link.update(|state| {
            state.last_exchange = Some(Instant::now());
            // A node that is behind what was pruned must be reset before it can take anything.
            let can_take =
                state.ledger.acknowledged >= state.ledger.floor.count && state.bytes_in_flight == 0;
            (state.ledger.acknowledged, state.settled(), if can_take { state.durable } else { 0 })
        });
        let deliveries = if durable > after { self.deliveries(node, after, durable) } else { Ok(Vec::new()) };
        let trees = self.consign(link, deliveries.map_err(Refusal::from)?, reset.is_some());
        let (mut flight, mut bytes) = (None, 0);
        for Consignment { freight, stops } in &trees {
            for passage in stops.iter().map(|stop| Passage::of(freight, &stop.slip)) {
                (flight, bytes) = (Some(passage.count), bytes + passage.bytes);
            }
        }

        flight.inspect(|&through| link.state.lock().take_off(through, bytes));
        let outcome = async {
            loop {
                let (asked, origin) =
                    (Instant::now(), Origin { reset: reset.clone(), ..self.relay.origin() });
                let acks = self.relay.carry(&origin, node, &trees, false).await?;
                let report = acks.iter().find_map(|ack| self.verified(link, ack));
                let report = report.ok_or_else(|| Refusal::Unable("it gave no position".into()))?;
                let reset = self.heed(link, &report, acknowledged)?;
                if reset.is_some() || !report.is_fetching {
                    return Ok(reset);
                }
                sleep_until(asked + ASKING_INTERVAL).await;
            }
        };
        let outcome = outcome.await;
        flight.inspect(|&through| link.update(|state| state.land(through, bytes)));
        outcome
    }

    /// Deliveries for one message. A large document goes alone, and only to a node whose position is agreed.
    fn consign(&self, link: &Link, deliveries: Vec<(Slip, Load)>, is_resetting: bool) -> Vec<Consignment> {
        let mut trees = Vec::with_capacity(deliveries.len());
        for (slip, load) in deliveries {
            let freight = match link.node == self.overlay.id {
                true => self.whole(load),
                false => self.freight(load),
            };
            let is_chunked = freight.outline.is_some();
            if !is_chunked || trees.is_empty() && !is_resetting {
                trees.push(self.plant(freight, vec![(link.node, Default::default(), slip)], 1));
            }
            if is_chunked {
                break;
            }
        }
        trees
    }

    /// Acts on a node's own word, given after it had acknowledged `earlier`.
    fn heed(&self, link: &Link, report: &Report, earlier: u64) -> Result<Option<Reset>, CallError> {
        let position = report.position;
        let is_known = self.can_go_on_from(link, position).map_err(Refusal::from)?;
        Ok(link.update(|state| {
            if is_known {
                if position.count < earlier {
                    state.rewind(position.count);
                }
                state.acknowledge(report);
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
        either(sleep_until(last + HEARTBEAT_INTERVAL), link.until(|state| state.last_exchange.is_none()))
            .await;
    }
}
