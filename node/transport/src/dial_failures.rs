//! Saying why dials fail, without saying it at every try.

use std::{
    collections::HashMap,
    error::Error,
    iter,
    time::{Duration, Instant},
};

use libp2p::{Multiaddr, TransportError, swarm::DialError};
use netx_schemas::NodeId;

use crate::address;

/// The same cause is logged again for a peer after this long, with a count.
const REPEAT_INTERVAL: Duration = Duration::from_secs(600);
/// Past these, failures go unlogged until the next interval. Kademlia dials whatever a peer names.
const PEERS_MAX: usize = 1024;
const CAUSES_PER_PEER_MAX: usize = 4;

struct Failures {
    since: Instant,
    causes: Vec<String>,
    unlogged: u64,
}

#[derive(Default)]
pub(crate) struct DialFailures(HashMap<NodeId, Failures>);

impl DialFailures {
    pub(crate) fn log(&mut self, peer: NodeId, cause: &str) {
        match self.fold(peer, cause, Instant::now()) {
            None => tracing::trace!("cannot reach {peer:.8}: {cause}"),
            Some(0) => tracing::warn!("cannot reach {peer:.8}: {cause}"),
            Some(more) => tracing::warn!("cannot reach {peer:.8}: {cause} ({more} more dials have failed)"),
        }
    }

    pub(crate) fn connected(&mut self, peer: NodeId) {
        if self.0.remove(&peer).is_some() {
            tracing::info!("reached {peer:.8}");
        }
    }

    /// If a failure is to be logged, how many before it were not.
    fn fold(&mut self, peer: NodeId, cause: &str, now: Instant) -> Option<u64> {
        if self.0.len() == PEERS_MAX && !self.0.contains_key(&peer) {
            self.0.retain(|_, failures| now - failures.since < REPEAT_INTERVAL);
            if self.0.len() == PEERS_MAX {
                return None;
            }
        }
        let failures = self.0.entry(peer).or_insert(Failures { since: now, causes: Vec::new(), unlogged: 0 });
        if now - failures.since >= REPEAT_INTERVAL {
            failures.since = now;
            failures.causes.clear();
        }
        if failures.causes.len() == CAUSES_PER_PEER_MAX || failures.causes.iter().any(|it| it == cause) {
            failures.unlogged += 1;
            return None;
        }
        failures.causes.push(cause.into());
        Some(std::mem::take(&mut failures.unlogged))
    }
}

/// What went wrong at each address, in an order that does not depend on which failed first.
pub(crate) fn cause(error: &DialError) -> String {
    let DialError::Transport(attempts) = error else { return innermost(error) };
    let describe = |(address, error): &(Multiaddr, TransportError<_>)| {
        let way = if address::is_relayed(address) { "through" } else { "at" };
        let place = address::socket_address(address).map_or_else(|| address.to_string(), |it| it.to_string());
        format!("{way} {place}, {}", innermost(error))
    };
    let mut causes: Vec<_> = attempts.iter().map(describe).collect();
    causes.sort_unstable();
    causes.dedup();
    causes.join("; ")
}

/// The outer layers of libp2p's errors only name its parts.
fn innermost(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_logged_once_in_an_interval_with_a_count_of_the_rest() {
        let mut failures = DialFailures::default();
        let peer = NodeId([1; 32]);
        let began = Instant::now();
        let logged =
            ["silent", "silent", "refused", "silent", "refused"].map(|it| failures.fold(peer, it, began));
        assert_eq!(logged, [Some(0), None, Some(1), None, None]);
        assert_eq!(failures.fold(NodeId([2; 32]), "silent", began), Some(0));
        assert_eq!(failures.fold(peer, "silent", began + REPEAT_INTERVAL), Some(2));
        failures.connected(peer);
        assert_eq!(failures.fold(peer, "silent", began + REPEAT_INTERVAL), Some(0));
    }
}
