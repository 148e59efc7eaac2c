//! Delivery trees. One is written as its nodes in preorder, each with its number of descendants.
//!
//! A publisher has the `planner` pick and remember a shape, which one of the `builders` makes. Between
//! nodes, a shape that was spelled lately goes by its name, as `routes` sees to.

mod builders;
mod planner;
mod routes;

use std::collections::BTreeMap;

use netx_schemas::{NodeId, Tag, deliver::WirePayload, delivery::DeliveryHeader};

pub(crate) use self::{
    builders::Order,
    planner::Planner,
    routes::{Routes, Unfolded},
};

/// One node of a tree.
#[derive(Clone, Debug)]
pub(crate) struct TreeNode {
    pub(crate) node: NodeId,
    /// How many of the nodes that follow are below it.
    pub(crate) descendants: usize,
    pub(crate) header: DeliveryHeader,
    /// [`WirePayload::tag`], under the key that it shares with the publisher.
    pub(crate) tag: Tag,
}

/// One wire payload and the trees that it has still to go down.
#[derive(Clone, Debug)]
pub(crate) struct Subtree {
    pub(crate) wire_payload: WirePayload,
    pub(crate) tree_nodes: Vec<TreeNode>,
}

/// What goes to each of a node's children. Each has that child as its root.
pub(crate) type SubtreesByChild = BTreeMap<NodeId, Vec<Subtree>>;

impl Subtree {
    /// Roughly how many bytes it takes in a message.
    pub(crate) fn bytes(&self) -> usize {
        self.wire_payload.payload.bytes()
            + self.tree_nodes.iter().map(|tree_node| tree_node.header.bytes()).sum::<usize>()
    }

    /// How many hops it is from a root to the farthest node.
    pub(crate) fn height(&self) -> usize {
        ancestry(&self.tree_nodes).map(|(depth, _)| depth).max().unwrap_or(0)
    }

    /// Each node with its parent, which comes first.
    pub(crate) fn edges(&self, publisher: NodeId) -> impl Iterator<Item = (NodeId, NodeId)> {
        let parents = ancestry(&self.tree_nodes).map(move |(_, parent)| parent.unwrap_or(publisher));
        parents.zip(self.tree_nodes.iter().map(|tree_node| tree_node.node))
    }

    /// Takes nodes out. Their children move up to their nearest remaining ancestor.
    pub(crate) fn retain(&mut self, keeps: impl Fn(&TreeNode) -> bool) {
        let mut kept_before = vec![0];
        for (index, tree_node) in self.tree_nodes.iter().enumerate() {
            kept_before.push(kept_before[index] + usize::from(keeps(tree_node)));
        }
        for (index, tree_node) in self.tree_nodes.iter_mut().enumerate() {
            tree_node.descendants = kept_before[index + 1 + tree_node.descendants] - kept_before[index + 1];
        }
        self.tree_nodes.retain(keeps);
    }
}

/// The depth and the parent of each node.
fn ancestry(forest: &[TreeNode]) -> impl Iterator<Item = (usize, Option<NodeId>)> {
    let mut ancestors: Vec<(NodeId, usize)> = Vec::new();
    forest.iter().enumerate().map(move |(index, tree_node)| {
        while ancestors.pop_if(|&mut (_, last)| last < index).is_some() {}
        let place = (ancestors.len(), ancestors.last().map(|&(node, _)| node));
        ancestors.push((tree_node.node, index.saturating_add(tree_node.descendants)));
        place
    })
}

/// The trees of a forest. A count of descendants that runs past the end is cut short.
fn trees(mut forest: &[TreeNode]) -> impl Iterator<Item = &[TreeNode]> {
    std::iter::from_fn(move || {
        let size = forest.first()?.descendants.saturating_add(1).min(forest.len());
        forest.split_off(..size)
    })
}

fn group_by_root<'c>(forests: impl Iterator<Item = (&'c WirePayload, &'c [TreeNode])>) -> SubtreesByChild {
    let mut by_child = SubtreesByChild::new();
    for (wire_payload, forest) in forests {
        for tree in trees(forest) {
            let subtree = Subtree { wire_payload: wire_payload.clone(), tree_nodes: tree.to_vec() };
            by_child.entry(tree[0].node).or_default().push(subtree);
        }
    }
    by_child
}

/// What goes to the roots of some forests.
pub(crate) fn by_root(forests: &[Subtree]) -> SubtreesByChild {
    group_by_root(forests.iter().map(|forest| (&forest.wire_payload, &forest.tree_nodes[..])))
}

/// The same, without copying a forest that is one tree.
pub(crate) fn into_roots(forests: Vec<Subtree>) -> SubtreesByChild {
    let mut by_child = SubtreesByChild::new();
    for forest in forests {
        match forest.tree_nodes.split_first() {
            Some((root, below)) if root.descendants >= below.len() => {
                by_child.entry(root.node).or_default().push(forest)
            }
            _ => {
                for (child, trees) in by_root(&[forest]) {
                    by_child.entry(child).or_default().extend(trees);
                }
            }
        }
    }
    by_child
}

/// What the root of some trees passes on.
pub(crate) fn below_root(trees: &[Subtree]) -> SubtreesByChild {
    group_by_root(trees.iter().map(|tree| (&tree.wire_payload, tree.tree_nodes.get(1..).unwrap_or_default())))
}

#[cfg(test)]
mod tests {
    use netx_schemas::Identity;

    use super::*;

    /// Nodes 1, 2, 3 and so on, with these numbers of descendants.
    pub(super) fn forest(descendants: &[usize]) -> Subtree {
        let identity = Identity::from_secret([1; 32]);
        let tag = identity.pair_with(identity.id()).unwrap().tag(&0);
        let tree_node = |(n, &descendants)| TreeNode {
            node: NodeId([n; 32]),
            descendants,
            header: DeliveryHeader::default(),
            tag,
        };
        Subtree {
            wire_payload: WirePayload::default(),
            tree_nodes: (1..).zip(descendants).map(tree_node).collect(),
        }
    }

    fn edges(forest: &Subtree) -> Vec<(u8, u8)> {
        forest.edges(NodeId([0; 32])).map(|(up, down)| (up.0[0], down.0[0])).collect()
    }

    #[test]
    fn orphans_move_up_to_the_nearest_ancestor_that_is_left() {
        let mut forest = forest(&[4, 2, 1, 0, 0, 0]);
        assert_eq!(
            (edges(&forest), forest.height()),
            (vec![(0, 1), (1, 2), (2, 3), (3, 4), (1, 5), (0, 6)], 3)
        );
        forest.retain(|tree_node| ![2, 3].contains(&tree_node.node.0[0]));
        assert_eq!(edges(&forest), [(0, 1), (1, 4), (1, 5), (0, 6)]);
    }

    #[test]
    fn a_false_count_of_descendants_is_harmless() {
        let forest = forest(&[0, usize::MAX, 0]);
        assert_eq!(trees(&forest.tree_nodes).map(<[TreeNode]>::len).collect::<Vec<_>>(), [1, 2]);
        assert_eq!(forest.height(), 1);
    }
}
