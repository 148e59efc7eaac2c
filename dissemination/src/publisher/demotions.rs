//! Forwarders that have held others up. For a while, they are leaves in this publisher's trees.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use netx_rendezvous::Signal;
use netx_schemas::{NodeId, hints::Hints};
use parking_lot::Mutex;
use tokio::time::Instant;

const LIFETIME: Duration = Duration::from_secs(600);

/// Of every so many nodes in an audience, one may be demoted. A child can accuse its parent falsely, and must not be
/// able to turn the tree into a star.
const NODES_PER_DEMOTION: usize = 3;

#[derive(Default)]
pub(super) struct Demotions {
    since: Mutex<BTreeMap<NodeId, Instant>>,
    added: Signal,
}

impl Demotions {
    pub(super) fn add(&self, forwarder: NodeId) {
        if self.since.lock().insert(forwarder, Instant::now()).is_none() {
            tracing::info!("passing over {forwarder:.8} as a forwarder, since it has held others up");
        }
        self.added.raise();
    }

    /// Takes the fanout of the most lately demoted away.
    pub(super) fn apply(&self, audience: &mut [(NodeId, Hints)]) {
        let mut since = self.since.lock();
        since.retain(|_, since| since.elapsed() < LIFETIME);
        let count_max = audience.len().div_ceil(NODES_PER_DEMOTION);
        let mut demoted: Vec<_> =
            audience.iter_mut().filter_map(|(node, hints)| Some((*since.get(node)?, hints))).collect();
        demoted.sort_by_key(|&(since, _)| Reverse(since));
        demoted.into_iter().take(count_max).for_each(|(_, hints)| hints.fanout = 0);
    }

    /// Waits until one of some forwarders has been demoted after an instant.
    pub(super) async fn until_any(&self, forwarders: &[NodeId], after: Instant) {
        let is_demoted = |node| self.since.lock().get(node).is_some_and(|&since| since > after);
        self.added.until(|| forwarders.iter().any(is_demoted)).await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_the_latest_third_of_an_audience_is_demoted_and_not_for_ever() {
        let demotions = Demotions::default();
        let fanouts = || {
            let mut audience =
                [1, 2, 3, 4, 5, 6].map(|n| (NodeId([n; 32]), Hints { fanout: 2, ..Hints::default() }));
            demotions.apply(&mut audience);
            audience.map(|(_, hints)| hints.fanout)
        };
        for n in [1, 5, 2, 9] {
            demotions.add(NodeId([n; 32]));
            advance(Duration::from_secs(1)).await;
        }
        assert_eq!(fanouts(), [2, 0, 2, 2, 0, 2]);
        advance(LIFETIME).await;
        assert_eq!(fanouts(), [2; 6]);
    }
}
