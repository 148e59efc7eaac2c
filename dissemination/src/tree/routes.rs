//! Trees on the wire. A parent spells a subtree to its child once, and from then on names it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use netx_schemas::{
    NodeId,
    deliver::{Branch, Route, RoutedMessage, TreeId},
};
use tokio::time::Instant;

use super::{Subtree, TreeNode, planner::IDLE};

/// Bounds what others can make this node remember.
const BRANCHES_MAX: usize = 1 << 20;

/// What came of reading a message.
pub(crate) enum Unfolded {
    Tree(Box<Subtree>),
    UnknownTree,
    /// It has not one header for each node.
    Malformed,
}

#[derive(Default)]
pub(crate) struct Routes {
    /// The subtrees that children have taken, and when last.
    told: BTreeMap<(NodeId, TreeId), Instant>,
    known: BTreeMap<TreeId, (Arc<[Branch]>, Instant)>,
    branches: usize,
}

impl Routes {
    /// The messages for a child, and the subtrees that it will know once it has taken that.
    pub(crate) fn fold(&self, child: NodeId, trees: &[Subtree]) -> (Vec<RoutedMessage>, BTreeSet<TreeId>) {
        let mut named = BTreeSet::new();
        let fold = |Subtree { wire_payload, tree_nodes }: &Subtree| {
            let below: Vec<_> =
                tree_nodes.iter().skip(1).map(|tree_node| (tree_node.node, tree_node.descendants)).collect();
            let id = (!below.is_empty()).then(|| TreeId::of(&below));
            let known = id.filter(|&id| !named.insert(id) || self.told.contains_key(&(child, id)));
            let headers =
                tree_nodes.iter().map(|tree_node| (tree_node.header.clone(), tree_node.tag)).collect();
            RoutedMessage {
                wire_payload: wire_payload.clone(),
                route: known.map_or(Route::Spelled(below), Route::Known),
                headers,
            }
        };
        (trees.iter().map(fold).collect(), named)
    }

    pub(crate) fn note_taken(&mut self, child: NodeId, named: BTreeSet<TreeId>) {
        self.told.extend(named.into_iter().map(|id| ((child, id), Instant::now())));
    }

    pub(crate) fn note_unknown(&mut self, child: NodeId) {
        self.told.retain(|&(told, _), _| told != child);
    }

    /// The tree of a message that came to this node.
    pub(crate) fn unfold(
        &mut self,
        own: NodeId,
        RoutedMessage { wire_payload, route, headers }: RoutedMessage,
    ) -> Unfolded {
        let below = match route {
            Route::Spelled(below) if below.is_empty() => Arc::default(),
            Route::Spelled(below) => self.learn(below.into()),
            Route::Known(id) => {
                let Some((below, used)) = self.known.get_mut(&id) else { return Unfolded::UnknownTree };
                *used = Instant::now();
                below.clone()
            }
        };
        if headers.len() != 1 + below.len() {
            return Unfolded::Malformed;
        }
        let branches = [(own, below.len())].into_iter().chain(below.iter().copied());
        let tree_node = |((node, descendants), (header, tag))| TreeNode { node, descendants, header, tag };
        Unfolded::Tree(Box::new(Subtree {
            wire_payload,
            tree_nodes: branches.zip(headers).map(tree_node).collect(),
        }))
    }

    fn learn(&mut self, below: Arc<[Branch]>) -> Arc<[Branch]> {
        if self.branches + below.len() > BRANCHES_MAX {
            (self.known, self.branches) = Default::default();
        }
        if self.known.insert(TreeId::of(&below), (below.clone(), Instant::now())).is_none() {
            self.branches += below.len();
        }
        below
    }

    /// A child remembers for longer than its parent counts on, so no message is needed to tear a tree down.
    pub(crate) fn sweep(&mut self, now: Instant) {
        self.told.retain(|_, taken| now - *taken < IDLE);
        let idle = self.known.extract_if(.., |_, (_, used)| now - *used >= 2 * IDLE);
        self.branches -= idle.map(|(_, (below, _))| below.len()).sum::<usize>();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::tests::forest;

    #[test]
    fn a_subtree_is_spelled_once_and_forgotten_when_idle() {
        let tree = forest(&[3, 1, 0, 0]);
        let child = NodeId([1; 32]);
        let mut sender = Routes::default();
        let mut receiver = Routes::default();
        let (routed, named) = sender.fold(child, &[tree.clone(), tree.clone()]);
        assert!(matches!([&routed[0].route, &routed[1].route], [Route::Spelled(_), Route::Known(_)]));
        for routed in routed {
            let Unfolded::Tree(unfolded) = receiver.unfold(child, routed) else { panic!("it is unreadable") };
            assert!(unfolded.edges(child).eq(tree.edges(child)));
        }
        sender.note_taken(child, named);
        let again = |sender: &Routes| sender.fold(child, std::slice::from_ref(&tree)).0.remove(0);
        let mut short = again(&sender);
        short.headers.pop();
        assert!(matches!(receiver.unfold(child, short), Unfolded::Malformed));
        receiver.sweep(Instant::now() + 2 * IDLE);
        assert!(matches!(receiver.unfold(child, again(&sender)), Unfolded::UnknownTree));
        sender.sweep(Instant::now() + IDLE);
        assert!(matches!(again(&sender).route, Route::Spelled(_)));
    }
}
