//! A model of Kademlia: routing tables and iterative lookups, without its messages.
//!
//! A lookup sees the network as it is when it begins and answers when its rounds would have ended, so the
//! answer is stale. Tables differ, and some answers are falsified, so nodes disagree.

use std::{collections::BTreeMap, time::Duration};

use netx_schemas::{NodeId, Point};
use rand::RngExt;

use super::network::Wires;
use crate::history::Node;

/// Kademlia's α, as libp2p sets it.
const PARALLELISM: usize = 3;

/// What a round costs when a node that it asks does not answer.
const ROUND_DEADLINE: Duration = Duration::from_secs(1);

/// How often an answer leaves out a node that is there, or names one that did not answer.
const ERROR_RATE: f64 = 0.1;

impl Wires {
    /// The nodes closest to a key as far as `asker` can find out, and how long that takes.
    pub(super) fn look_up(
        &mut self,
        asker: Node,
        routing_key: &[u8],
        count: usize,
    ) -> (Vec<NodeId>, Duration) {
        let target = Point::of(routing_key);
        let contacts_of = |wires: &Self, node: Node| -> Vec<_> {
            let others = wires.stations[node].contacts.all().filter(|&(other, _)| other != asker);
            others.map(|(other, point)| (target.distance(point), other)).collect()
        };
        let mut candidates: BTreeMap<_, _> = contacts_of(self, asker).into_iter().collect();
        let mut answered = BTreeMap::<Node, bool>::new();
        let mut took = Duration::ZERO;
        loop {
            let closest = candidates.values().filter(|node| answered.get(node) != Some(&false)).take(count);
            let unasked = closest.filter(|node| !answered.contains_key(node));
            let round: Vec<Node> = unasked.take(PARALLELISM).copied().collect();
            if round.is_empty() {
                break;
            }
            let mut slowest = Duration::ZERO;
            for node in round {
                let answers = self.carries(asker, node) && self.carries(node, asker) && !self.is_lost();
                answered.insert(node, answers);
                self.stations[asker].traffic.kademlia_requests += 1;
                slowest = slowest.max(if answers { 2 * self.delay(asker, node) } else { ROUND_DEADLINE });
                if answers {
                    self.connect(asker, node);
                    candidates.extend(contacts_of(self, node));
                }
            }
            took += slowest;
        }
        let Self { stations, random, .. } = self;
        let named = (candidates.into_values()).filter(|node| {
            answered.get(node).is_some_and(|&answers| answers != random.random_bool(ERROR_RATE))
        });
        (named.take(count).map(|node| stations[node].id).collect(), took)
    }
}
