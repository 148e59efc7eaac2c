//! Direct dealings with one subscribing node: sending what the trees missed, and heartbeats.

use std::{sync::Arc, time::Duration};

use netx_rendezvous::{CallError, either};
use netx_schemas::{
    call::Refusal,
    deliver::Report,
    delivery::{DeliveryHeader, Payload, Reset},
};
use netx_store::Batch;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    in_flight::ASKING_INTERVAL,
    outbox::Outbox,
    session::{EntrySize, Session},
};
use crate::{relay::Origin, tree::Subtree};

/// A node that the heartbeat has not reached for this long is asked directly where it stands.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(12);

const RETRY: Duration = Duration::from_millis(500);

/// Acknowledgements are written no more often than this.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

impl Outbox {
    pub(super) async fn run_retransmitter(self: Arc<Self>, session: Arc<Session>) {
        either(self.repair(&session), self.save_acknowledgements(&session)).await;
    }

    async fn repair(&self, session: &Session) {
        // After a crash of the process alone, what the store shows may not be on disk yet.
        while !self.settings.repair || self.store.sync().await.is_err() {
            sleep(HEARTBEAT_INTERVAL).await;
        }
        let mut reset = None;
        loop {
            if reset.is_none() {
                either(
                    session.until(|state| state.bytes_in_flight == 0 && state.owed() > 0),
                    heartbeat_due(session),
                )
                .await;
            }
            self.rpc.membership.until(|| !self.rpc.is_absent(session.node)).await;
            let before = session.state.lock().offsets.acknowledged;
            let was_resetting = reset.is_some();
            reset = self.retransmit(session, reset).await.unwrap_or_else(|error| {
                tracing::debug!(%error, node = ?session.node, "cannot reach a subscriber");
                None
            });
            let has_moved =
                session.state.lock().offsets.acknowledged > before || reset.is_some() && !was_resetting;
            if !has_moved {
                sleep(RETRY).await;
            }
        }
    }

    /// Sends the next deliveries, if any, and returns the reset that the answer calls for.
    async fn retransmit(&self, session: &Session, reset: Option<Reset>) -> Result<Option<Reset>, CallError> {
        let node = session.node;
        let (acknowledged, after, durable) = session.update(|state| {
            state.last_exchange = Some(Instant::now());
            // A node that is behind what was pruned must be reset before it can take anything.
            let can_take =
                state.offsets.acknowledged >= state.offsets.floor.count && state.bytes_in_flight == 0;
            (state.offsets.acknowledged, state.settled(), if can_take { state.durable } else { 0 })
        });
        let deliveries = if durable > after { self.deliveries(node, after, durable) } else { Ok(Vec::new()) };
        let trees = self.direct_trees(session, deliveries.map_err(Refusal::from)?, reset.is_some());
        let mut in_flight = None;
        let mut bytes = 0;
        for Subtree { wire_payload, tree_nodes } in &trees {
            for entry_size in
                tree_nodes.iter().map(|tree_node| EntrySize::of(wire_payload, &tree_node.header))
            {
                in_flight = Some(entry_size.count);
                bytes += entry_size.bytes;
            }
        }

        in_flight.inspect(|&through| session.state.lock().reserve(through, bytes));
        let outcome = async {
            loop {
                let asked = Instant::now();
                let origin = Origin { reset: reset.clone(), ..self.relay.origin() };
                let acks = self.relay.deliver(&origin, node, &trees, false).await?;
                let report = acks.iter().find_map(|ack| self.verified(session, ack));
                let report = report.ok_or_else(|| Refusal::Unable("it gave no position".into()))?;
                let reset = self.apply_report(session, &report, acknowledged)?;
                if reset.is_some() || !report.is_fetching {
                    return Ok(reset);
                }
                sleep_until(asked + ASKING_INTERVAL).await;
            }
        };
        let outcome = outcome.await;
        in_flight.inspect(|&through| session.update(|state| state.release(through, bytes)));
        outcome
    }

    /// Deliveries for one message. A large document goes alone, and only to a node whose position is agreed.
    fn direct_trees(
        &self,
        session: &Session,
        deliveries: Vec<(DeliveryHeader, Payload)>,
        is_resetting: bool,
    ) -> Vec<Subtree> {
        let mut trees = Vec::with_capacity(deliveries.len());
        for (header, payload) in deliveries {
            let wire_payload = match session.node == self.id {
                true => self.whole(payload),
                false => self.wire_payload(payload),
            };
            let is_chunked = wire_payload.outline.is_some();
            if !is_chunked || trees.is_empty() && !is_resetting {
                trees.push(self.build_tree(wire_payload, vec![(session, Default::default(), header)], 1));
            }
            if is_chunked {
                break;
            }
        }
        trees
    }

    /// Acts on a node's own word, given after it had acknowledged `earlier`.
    fn apply_report(
        &self,
        session: &Session,
        report: &Report,
        earlier: u64,
    ) -> Result<Option<Reset>, CallError> {
        let position = report.position;
        let is_known = self.can_go_on_from(session, position).map_err(Refusal::from)?;
        if is_known {
            session.update(|state| {
                if position.count < earlier {
                    state.rewind(position.count);
                }
                state.acknowledge(report);
            });
            return Ok(None);
        }
        // Where the two histories part is unknown, so all is sent again, and the node drops repeats.
        let floor = session.update(|state| {
            state.rewind(state.offsets.floor.count);
            state.offsets.floor
        });
        let lapsed = self.lapsed_after(session.node, position.count).map_err(Refusal::from)?;
        Ok(Some(Reset { from: position, to: floor, lapsed }))
    }

    async fn save_acknowledgements(&self, session: &Session) {
        let mut saved = session.state.lock().offsets.acknowledged;
        loop {
            session.until(|state| state.offsets.acknowledged != saved).await;
            saved = session.state.lock().offsets.acknowledged;
            if let Err(error) = self.save(session, Batch::default()) {
                tracing::error!(%error, "cannot note an acknowledgement");
            }
            sleep(SAVE_INTERVAL).await;
        }
    }
}

async fn heartbeat_due(session: &Session) {
    loop {
        session.until(|state| state.is_subscribed || state.offsets.acknowledged < state.durable).await;
        let Some(last) = session.state.lock().last_exchange else { return };
        if last.elapsed() >= HEARTBEAT_INTERVAL {
            return;
        }
        either(sleep_until(last + HEARTBEAT_INTERVAL), session.until(|state| state.last_exchange.is_none()))
            .await;
    }
}
