//! A publisher's heartbeat, sent down a tree so that it needs no connection to each of its subscribers.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use netx_schemas::{carry::Freight, delivery::Slip};
use tokio::time::{Instant, sleep};

use super::outbox::Outbox;
use crate::tree::by_root;

/// This leaves time for a dead forwarder to be found before the couriers' own heartbeats are due.
const PULSE_INTERVAL: Duration = Duration::from_secs(7);

impl Outbox {
    pub(super) async fn pulse_for_good(self: Arc<Self>) {
        loop {
            sleep(PULSE_INTERVAL).await;
            self.planner.lock().sweep(Instant::now());
            if self.overlay.settings.repair {
                self.pulse();
            }
        }
    }

    fn pulse(self: &Arc<Self>) {
        let (mut audience, mut links) = (Vec::new(), BTreeMap::new());
        for link in self.all_links() {
            let state = link.state.lock();
            if state.is_subscribed && !self.overlay.is_absent(link.node) {
                audience.push((link.node, state.hints.unwrap_or_default(), Slip::default()));
                links.insert(link.node, (link.clone(), state.ledger.acknowledged));
            }
        }
        let links = Arc::new(links);
        for shipment in by_root(&[self.plant(Freight::default(), audience, self.fanout)]) {
            let (outbox, links) = (self.clone(), links.clone());
            self.overlay.tasks.spawn(async move {
                for ack in outbox.relay.send_down(&outbox.relay.origin(), [shipment].into()).await {
                    let Some((link, earlier)) = links.get(&ack.report.node) else { continue };
                    let Some(report) = outbox.verified(link, &ack) else { continue };
                    let is_expected = report.position.count >= *earlier
                        && outbox.can_go_on_from(link, report.position) == Ok(true);
                    // A forwarder could replay an old report, so only the node's own word may rewind a link.
                    link.update(|state| {
                        if is_expected { state.acknowledge(&report) } else { state.last_exchange = None }
                    });
                }
            });
        }
    }
}
