//! Delivery trees. One is written as its nodes in preorder, each with its number of descendants.
//!
//! A publisher has the `planner` pick and remember a shape, which one of the `builders` makes. Between
//! nodes, a shape that was spelled lately goes by its name, as `routes` sees to.

mod builders;
mod planner;
mod routes;

use std::collections::BTreeMap;

use netx_schemas::{NodeId, Tag, carry::Freight, delivery::Slip};

pub(crate) use self::{
    builders::Order,
    planner::Planner,
    routes::{Routes, Unfolded},
};

/// One node of a tree.
#[derive(Clone, Debug)]
pub(crate) struct Stop {
    pub(crate) node: NodeId,
    /// How many of the stops that follow are below it.
    pub(crate) descendants: usize,
    pub(crate) slip: Slip,
    /// [`Freight::tag`], under the key that it shares with the publisher.
    pub(crate) tag: Tag,
}

/// One freight and the trees that it has still to go down.
#[derive(Clone, Debug)]
pub(crate) struct Consignment {
    pub(crate) freight: Freight,
    pub(crate) stops: Vec<Stop>,
}

/// What goes to each of a node's children. Every consignment is one tree, with that child as its root.
pub(crate) type Shipments = BTreeMap<NodeId, Vec<Consignment>>;

impl Consignment {
    /// Roughly how many bytes it takes in a message.
    pub(crate) fn bytes(&self) -> usize {
        self.freight.load.bytes() + self.stops.iter().map(|stop| stop.slip.bytes()).sum::<usize>()
    }

    /// How many hops it is from a root to the farthest stop.
    pub(crate) fn height(&self) -> usize {
        ancestry(&self.stops).map(|(depth, _)| depth).max().unwrap_or(0)
    }

    /// Each stop with its parent, which comes first.
    pub(crate) fn edges(&self, publisher: NodeId) -> impl Iterator<Item = (NodeId, NodeId)> {
        let parents = ancestry(&self.stops).map(move |(_, parent)| parent.unwrap_or(publisher));
        parents.zip(self.stops.iter().map(|stop| stop.node))
    }

    /// Takes stops out. Their children move up to their nearest remaining ancestor.
    pub(crate) fn retain(&mut self, keeps: impl Fn(&Stop) -> bool) {
        let mut kept_before = vec![0];
        for (index, stop) in self.stops.iter().enumerate() {
            kept_before.push(kept_before[index] + usize::from(keeps(stop)));
        }
        for (index, stop) in self.stops.iter_mut().enumerate() {
            stop.descendants = kept_before[index + 1 + stop.descendants] - kept_before[index + 1];
        }
        self.stops.retain(keeps);
    }
}

/// The depth and the parent of each stop.
fn ancestry(forest: &[Stop]) -> impl Iterator<Item = (usize, Option<NodeId>)> {
    let mut ancestors: Vec<(NodeId, usize)> = Vec::new();
    forest.iter().enumerate().map(move |(index, stop)| {
        while ancestors.pop_if(|&mut (_, last)| last < index).is_some() {}
        let place = (ancestors.len(), ancestors.last().map(|&(node, _)| node));
        ancestors.push((stop.node, index.saturating_add(stop.descendants)));
        place
    })
}

/// The trees of a forest. A count of descendants that runs past the end is cut short.
fn trees(mut forest: &[Stop]) -> impl Iterator<Item = &[Stop]> {
    std::iter::from_fn(move || {
        let size = forest.first()?.descendants.saturating_add(1).min(forest.len());
        forest.split_off(..size)
    })
}

fn ship<'c>(forests: impl Iterator<Item = (&'c Freight, &'c [Stop])>) -> Shipments {
    let mut shipments = Shipments::new();
    for (freight, forest) in forests {
        for tree in trees(forest) {
            let consignment = Consignment { freight: freight.clone(), stops: tree.to_vec() };
            shipments.entry(tree[0].node).or_default().push(consignment);
        }
    }
    shipments
}

/// What goes to the roots of some forests.
pub(crate) fn by_root(forests: &[Consignment]) -> Shipments {
    ship(forests.iter().map(|forest| (&forest.freight, &forest.stops[..])))
}

/// What the root of some trees passes on.
pub(crate) fn below_root(trees: &[Consignment]) -> Shipments {
    ship(trees.iter().map(|tree| (&tree.freight, tree.stops.get(1..).unwrap_or_default())))
}

#[cfg(test)]
mod tests {
    use netx_schemas::Identity;

    use super::*;

    /// Nodes 1, 2, 3 and so on, with these numbers of descendants.
    pub(super) fn forest(descendants: &[usize]) -> Consignment {
        let identity = Identity::from_secret([1; 32]);
        let tag = identity.pair_with(identity.id()).unwrap().tag(&0);
        let stop =
            |(n, &descendants)| Stop { node: NodeId([n; 32]), descendants, slip: Slip::default(), tag };
        Consignment { freight: Freight::default(), stops: (1..).zip(descendants).map(stop).collect() }
    }

    fn edges(forest: &Consignment) -> Vec<(u8, u8)> {
        forest.edges(NodeId([0; 32])).map(|(up, down)| (up.0[0], down.0[0])).collect()
    }

    #[test]
    fn orphans_move_up_to_the_nearest_ancestor_that_is_left() {
        let mut forest = forest(&[4, 2, 1, 0, 0, 0]);
        assert_eq!(
            (edges(&forest), forest.height()),
            (vec![(0, 1), (1, 2), (2, 3), (3, 4), (1, 5), (0, 6)], 3)
        );
        forest.retain(|stop| ![2, 3].contains(&stop.node.0[0]));
        assert_eq!(edges(&forest), [(0, 1), (1, 4), (1, 5), (0, 6)]);
    }

    #[test]
    fn a_false_count_of_descendants_is_harmless() {
        let forest = forest(&[0, usize::MAX, 0]);
        assert_eq!(trees(&forest.stops).map(<[Stop]>::len).collect::<Vec<_>>(), [1, 2]);
        assert_eq!(forest.height(), 1);
    }
}
