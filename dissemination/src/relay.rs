//! Sending payloads down their trees, and gathering the acknowledgements that come back up.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use netx_rendezvous::{CallError, Overlay, Rpc};
use netx_schemas::{
    NodeId,
    call::Refusal,
    deliver::{Ack, Deliver, Delivered},
    delivery::Reset,
};
use netx_store::Clock;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::{
    Transfers,
    tree::{Routes, Subtree, SubtreesByChild, below_root},
};

/// A child that answers pings and no delivery has stalled after this long, which covers its own waits.
const PATIENCE: Duration = Duration::from_secs(4);

/// More for each level below it, so that only the parent of the one that stalls steps in.
pub(crate) const PATIENCE_PER_LEVEL: Duration = Duration::from_secs(2);

/// And more for a large message, as if it went down each level at this many bytes a second. A forwarder that
/// is any slower comes under suspicion.
pub(crate) const SLOW_LINK: f64 = 128_000.0;

/// Longer than any child is waited for.
const ANSWER_KEPT: Duration = Duration::from_secs(3600);

/// Where a delivery comes from.
pub(crate) struct Origin {
    pub(crate) publisher: NodeId,
    pub(crate) reset: Option<Reset>,
    pub(crate) forwarders: Vec<NodeId>,
}

/// What a node needs to be a parent in a tree, as its publisher or as a forwarder.
pub(crate) struct Relay {
    id: NodeId,
    clock: Clock,
    rpc: Arc<Rpc>,
    pub(crate) transfers: Arc<Transfers>,
    pub(crate) routes: Mutex<Routes>,
    /// When each child last answered a delivery. One that works through a queue has not stalled.
    answered: Mutex<BTreeMap<NodeId, Instant>>,
}

impl Relay {
    pub(crate) fn new(overlay: &Overlay, transfers: &Arc<Transfers>) -> Arc<Self> {
        Arc::new(Self {
            id: overlay.id,
            clock: overlay.clock.clone(),
            rpc: overlay.rpc.clone(),
            transfers: transfers.clone(),
            routes: Default::default(),
            answered: Default::default(),
        })
    }

    /// For what this node publishes.
    pub(crate) fn origin(&self) -> Origin {
        Origin { publisher: self.id, reset: None, forwarders: Vec::new() }
    }

    /// Sends subtrees on. A child that fails or stalls has its children adopted.
    pub(crate) async fn send_down(&self, origin: &Origin, by_child: SubtreesByChild) -> Vec<Ack> {
        let send = async |(child, trees): (NodeId, Vec<Subtree>), is_adoption| {
            let outcome = tokio::select! {
                biased;
                outcome = self.deliver(origin, child, &trees, is_adoption), if !self.rpc.is_absent(child) => outcome,
                () = self.until_stalled(origin, child, &trees) => Err(CallError::Unanswered),
            };
            outcome.map_err(|error| {
                tracing::debug!(%error, ?child, "a child took no delivery");
                below_root(&trees)
            })
        };
        let mut sending: FuturesUnordered<_> = by_child.into_iter().map(|it| send(it, false)).collect();
        let mut acks = Vec::new();
        while let Some(outcome) = sending.next().await {
            match outcome {
                Ok(from_below) => acks.extend(from_below),
                Err(orphans) => sending.extend(orphans.into_iter().map(|it| send(it, true))),
            }
        }
        acks
    }

    async fn until_stalled(&self, origin: &Origin, child: NodeId, trees: &[Subtree]) {
        if self.rpc.is_absent(child) {
            return;
        }
        let height = trees.iter().map(Subtree::height).max().unwrap_or(0) as u32;
        if height == 0 && origin.publisher == self.id {
            // Nobody else waits on it.
            return std::future::pending().await;
        }
        let bytes: usize = trees.iter().map(Subtree::bytes).sum();
        let passage = Duration::from_secs_f64(bytes as f64 / SLOW_LINK);
        let mut since = Instant::now();
        // Most deliveries are answered by then, and need not cost a look at the link.
        sleep_until(since + PATIENCE).await;
        let link = self.rpc.reply_timeout(child);
        let patience = PATIENCE.max(link) + passage + (PATIENCE_PER_LEVEL.max(link) + passage) * height;
        loop {
            sleep_until(since + patience).await;
            since = self.answered.lock().get(&child).map_or(since, |&answered| answered.max(since));
            if since.elapsed() >= patience {
                return;
            }
        }
    }

    /// Gives one child its trees.
    pub(crate) async fn deliver(
        &self,
        Origin { publisher, reset, forwarders }: &Origin,
        child: NodeId,
        trees: &[Subtree],
        is_adoption: bool,
    ) -> Result<Vec<Ack>, CallError> {
        for _ in 0..2 {
            let (routed, named) = self.routes.lock().fold(child, trees);
            let sent_us = self.clock.now_us();
            let reset = reset.clone();
            let forwarders = forwarders.clone();
            let deliver = Deliver { publisher: *publisher, sent_us, reset, forwarders, is_adoption, routed };
            if let Delivered::Acks(acks) = self.rpc.call(child, &deliver).await? {
                self.routes.lock().note_taken(child, named);
                self.answered.lock().insert(child, Instant::now());
                return Ok(acks);
            }
            self.routes.lock().note_unknown(child);
        }
        Err(Refusal::Unable("it knows no tree that it is told".into()).into())
    }

    pub(crate) fn sweep(&self) {
        self.routes.lock().sweep(Instant::now());
        self.answered.lock().retain(|_, answered| answered.elapsed() < ANSWER_KEPT);
        self.transfers.sweep();
    }
}
