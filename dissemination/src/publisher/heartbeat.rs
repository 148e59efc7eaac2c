//! A publisher's heartbeat, sent down a tree so that it needs no connection to each of its subscribers.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use netx_schemas::{deliver::WirePayload, delivery::DeliveryHeader};
use tokio::time::{Instant, sleep};

use super::outbox::Outbox;
use crate::tree::by_root;

/// This leaves time for a dead forwarder to be found before the retransmitters' own heartbeats are due.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(7);

impl Outbox {
    pub(super) async fn heartbeat_for_good(self: Arc<Self>) {
        loop {
            sleep(HEARTBEAT_INTERVAL).await;
            self.planner.lock().sweep(Instant::now());
            if self.settings.repair {
                self.heartbeat();
            }
        }
    }

    fn heartbeat(self: &Arc<Self>) {
        let mut audience = Vec::new();
        let mut sessions = BTreeMap::new();
        for session in self.all_sessions() {
            let state = session.state.lock();
            if state.is_subscribed && !self.rpc.is_absent(session.node) {
                audience.push((session.clone(), state.hints.unwrap_or_default(), DeliveryHeader::default()));
                sessions.insert(session.node, (session.clone(), state.offsets.acknowledged));
            }
        }
        let sessions = Arc::new(sessions);
        for child in by_root(&[self.build_tree(WirePayload::default(), audience, self.fanout)]) {
            let outbox = self.clone();
            let sessions = sessions.clone();
            self.tasks.spawn(async move {
                for ack in outbox.relay.send_down(&outbox.relay.origin(), [child].into()).await {
                    let Some((session, earlier)) = sessions.get(&ack.report.node) else { continue };
                    let Some(report) = outbox.verified(session, &ack) else { continue };
                    let is_expected = report.position.count >= *earlier
                        && outbox.can_go_on_from(session, report.position) == Ok(true);
                    // A forwarder could replay an old report, so only the node's own word may rewind a session.
                    session.update(|state| {
                        if is_expected { state.acknowledge(&report) } else { state.last_exchange = None }
                    });
                }
            });
        }
    }
}
