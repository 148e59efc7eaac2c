//! Telling a slow peer from an absent one.
//!
//! A request has no deadline that fits every size and link. Instead a silent peer is pinged, and the
//! request is given up when the ping is.

use std::{sync::Arc, time::Duration};

use netx_schemas::{
    NodeId,
    call::{Call, Ping},
    pack,
};
use tokio::time::{Instant, sleep, sleep_until};

use super::Rpc;
use crate::either;

/// A peer that has been silent this long while it owes a reply is pinged.
const SILENCE: Duration = Duration::from_secs(1);

/// With [`SILENCE`], this finds a dead peer in 3 s, which leaves time to fill its mailbox within 10. A peer on a slow
/// link gets its [`Rpc::reply_timeout`] instead.
const PING_DEADLINE: Duration = Duration::from_secs(2);

const PING_RETRY: Duration = Duration::from_millis(250);

/// Absent members are pinged this often, but no more than [`PROBES_PER_SECOND`] in all.
const PROBE_INTERVAL: Duration = Duration::from_secs(3);
const PROBES_PER_SECOND: usize = 8;

/// The right to ping a peer, which is given back if the ping is abandoned. Otherwise requests that fail in step, each
/// after its ping has begun, would never find the peer absent.
struct Claim<'a> {
    rpc: &'a Rpc,
    peer: NodeId,
    is_settled: bool,
}

impl Claim<'_> {
    fn settle(&mut self) {
        self.is_settled = true;
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if !self.is_settled {
            self.rpc.members.lock().release_ping(self.peer);
        }
    }
}

impl Rpc {
    /// The least time that it is fair to wait for a peer's reply. On ordinary links it is well under a second.
    pub fn reply_timeout(&self, peer: NodeId) -> Duration {
        if peer == self.id { Duration::ZERO } else { self.network.reply_timeout(peer) }
    }

    pub(super) async fn until_absent(&self, peer: NodeId, patience: Duration) {
        sleep(patience + SILENCE).await;
        loop {
            if !self.members.lock().replied_within(peer, SILENCE) {
                self.check_on(peer).await;
                if self.is_absent(peer) {
                    return;
                }
            }
            sleep(SILENCE / 2).await;
        }
    }

    /// Pings a peer and notes the outcome, unless that is already under way.
    pub(crate) async fn check_on(&self, peer: NodeId) {
        let deadline = || PING_DEADLINE.max(self.reply_timeout(peer));
        let span = deadline();
        if !self.members.lock().claim_ping(peer, span) {
            return;
        }
        let asked = Instant::now();
        let mut claim = Claim { rpc: self, peer, is_settled: false };
        let ping = async {
            let mut pause = PING_RETRY;
            while self.exchange::<Ping>(peer, pack(Ping::KIND, &Ping)).await.is_err() {
                sleep(pause).await;
                pause *= 2;
            }
        };
        let give_up = async {
            // The ping may bring about the connection that shows how slow the link is.
            while asked.elapsed() < deadline() {
                sleep_until(asked + deadline()).await;
            }
            self.update_members(|members| members.unanswered(peer, asked));
        };
        either(ping, give_up).await;
        claim.settle();
    }

    pub(super) async fn probe_the_absent(self: Arc<Self>) {
        loop {
            sleep(Duration::from_secs(1)).await;
            if !self.members.lock().any_absent() {
                continue;
            }
            self.members.lock().forget_departed(self.settings.retention);
            let due = self.members.lock().due_for_ping(PROBE_INTERVAL, PROBES_PER_SECOND);
            for peer in due {
                let rpc = self.clone();
                self.tasks.spawn(async move { rpc.check_on(peer).await });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use futures::{FutureExt, future::BoxFuture};

    use super::*;
    use crate::{Accounts, Lane, Network, Settings, Tasks, Unreachable};

    /// Each request fails just after the silence that it causes has set off a ping.
    struct FailingInStep;

    impl Network for FailingInStep {
        fn request(&self, _: NodeId, _: Lane, _: Bytes) -> BoxFuture<'static, Result<Bytes, Unreachable>> {
            sleep(SILENCE + PING_RETRY).map(|()| Err(Unreachable)).boxed()
        }

        fn reply_timeout(&self, _: NodeId) -> Duration {
            Duration::ZERO
        }

        fn is_port_closed(&self, _: NodeId) -> BoxFuture<'static, bool> {
            async { false }.boxed()
        }

        fn look_up(&self, _: Vec<u8>, _: usize) -> BoxFuture<'static, Vec<NodeId>> {
            async { Vec::new() }.boxed()
        }

        fn remembered(&self) -> Vec<NodeId> {
            Vec::new()
        }

        fn standings(&self) -> Vec<(NodeId, crate::Standing)> {
            Vec::new()
        }

        fn catch_up(&self, _: NodeId) -> BoxFuture<'static, Result<(), Unreachable>> {
            async { Ok(()) }.boxed()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_dead_peer_is_found_absent_though_its_requests_fail_during_each_ping() {
        let settings = Settings::default();
        let accounts = Arc::new(Accounts::new(settings.quotas));
        let rpc = Rpc::new(NodeId([0; 32]), Arc::new(FailingInStep), accounts, settings, Tasks::default());
        let peer = NodeId([1; 32]);
        for _ in 0..10 {
            assert!(rpc.call(peer, &Ping).await.is_err());
        }
        assert!(rpc.is_absent(peer));
    }
}
