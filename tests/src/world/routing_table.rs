//! One node's routing table in the model of Kademlia.

use std::collections::BTreeMap;

use netx_schemas::Point;

use crate::history::Node;

/// Kademlia's k, as libp2p sets it.
pub(super) const BUCKET_SIZE: usize = 20;

/// A routing table. It lasts across runs, as a node's address book does.
pub(super) struct Contacts {
    own: Point,
    /// By the length of the prefix shared with `own`, least recently seen first.
    buckets: BTreeMap<u32, Vec<(Node, Point)>>,
}

impl Contacts {
    pub(super) fn new(own: Point) -> Self {
        Self { own, buckets: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, node: Node, point: Point) {
        if point == self.own {
            return;
        }
        let bucket = self.buckets.entry(self.own.distance(point).0.leading_zeros()).or_default();
        bucket.retain(|&(known, _)| known != node);
        if bucket.len() == BUCKET_SIZE {
            bucket.remove(0);
        }
        bucket.push((node, point));
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (Node, Point)> {
        self.buckets.values().flatten().copied()
    }
}
