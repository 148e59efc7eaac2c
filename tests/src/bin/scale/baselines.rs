//! Other ways to spread a document, over the same wires and uplinks. They have no headers, disks or
//! acknowledgements, and forward a document when they have all of it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures::{StreamExt, stream::FuturesUnordered};
use netx_tests::{Node, Time, World};
use rand::seq::SliceRandom;

const TREE_FANOUT: usize = 8;
const MESH_DEGREE: usize = 6;

#[derive(Clone, Copy)]
pub(crate) enum Baseline {
    /// The publisher sends to each interested node.
    Unicast,
    /// One tree over all nodes, in the order of joining, entered wherever the publisher is.
    SharedTree,
    /// Each node passes what is new to it to its neighbours in a random mesh, as gossipsub's eager push does.
    Gossip,
}

/// What one document did.
#[derive(Default)]
pub(crate) struct Spread {
    /// How long it took to each node that got it.
    pub(crate) delays: BTreeMap<Node, Time>,
    pub(crate) copies: BTreeMap<Node, f64>,
    pub(crate) publisher_bytes: u64,
}

impl Baseline {
    pub(crate) const ALL: [Self; 3] = [Self::Unicast, Self::SharedTree, Self::Gossip];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Unicast => "unicast",
            Self::SharedTree => "shared tree",
            Self::Gossip => "gossip mesh",
        }
    }

    fn edges(self, world: &World, publisher: Node, interested: &[Node]) -> Vec<(Node, Node)> {
        let mut nodes = world.up();
        match self {
            Self::Unicast => interested.iter().map(|&node| (publisher, node)).collect(),
            Self::SharedTree => (1..nodes.len()).map(|node| ((node - 1) / TREE_FANOUT, node)).collect(),
            Self::Gossip => (0..MESH_DEGREE / 2)
                .flat_map(|_| {
                    nodes.shuffle(&mut world.random());
                    nodes.iter().copied().zip(nodes.iter().copied().cycle().skip(1)).collect::<Vec<_>>()
                })
                .collect(),
        }
    }

    pub(crate) async fn spread(
        self,
        world: &World,
        publisher: Node,
        interested: &[Node],
        bytes: usize,
    ) -> Spread {
        let mut neighbours: BTreeMap<Node, BTreeSet<Node>> = BTreeMap::new();
        for (a, b) in self.edges(world, publisher, interested) {
            neighbours.entry(a).or_default().insert(b);
            neighbours.entry(b).or_default().insert(a);
        }
        let message = &Bytes::from(vec![0; bytes]);
        let began = world.now();
        let mut spread = Spread::default();
        let pass_on = |from: Node, node: Node| {
            let others = neighbours[&node].iter().copied().filter(move |&next| next != from);
            others.map(move |next| async move {
                world.send_raw(node, next, message).await;
                (node, next)
            })
        };
        let mut sending: FuturesUnordered<_> = pass_on(publisher, publisher).collect();
        spread.publisher_bytes = (sending.len() * bytes) as u64;
        while let Some((from, node)) = sending.next().await {
            *spread.copies.entry(node).or_default() += 1.0;
            if node != publisher && !spread.delays.contains_key(&node) {
                spread.delays.insert(node, world.now() - began);
                sending.extend(pass_on(from, node));
            }
        }
        spread
    }
}
