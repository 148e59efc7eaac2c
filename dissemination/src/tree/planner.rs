//! A publisher's trees, kept for as long as documents go to the same audience.
//!
//! Coordinates drift. A tree built anew each time would keep changing, at the cost of new connections and
//! of documents that overtake each other.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use netx_schemas::{carry::TreeId, delivery::TreeKind};
use tokio::time::Instant;

use super::builders::{Order, Shape};

/// A tree that has carried nothing for this long is torn down.
pub(super) const IDLE: Duration = Duration::from_secs(30);

/// Bounds the memory that audiences which never repeat can take.
const STOPS_MAX: usize = 1 << 18;

#[derive(Default)]
pub(crate) struct Planner {
    trees: BTreeMap<TreeId, (Arc<Shape>, Instant)>,
    stops: usize,
}

impl Planner {
    /// Each node's index in the audience and its number of descendants, in preorder.
    pub(crate) fn plan(&mut self, order: &Order<'_>) -> Arc<Shape> {
        let kind = order.kind();
        if kind == TreeKind::Star {
            return Arc::new((0..order.audience.len()).map(|member| (member, 0)).collect());
        }
        let degrees = order.degrees(kind);
        let nodes: Vec<_> = order.audience.iter().map(|&(node, _)| node).collect();
        let id = TreeId::of(&(kind, nodes, &degrees));
        if let Some((shape, used)) = self.trees.get_mut(&id) {
            *used = Instant::now();
            return shape.clone();
        }
        let shape = Arc::new(order.build(kind, &degrees));
        if self.stops + shape.len() <= STOPS_MAX {
            self.stops += shape.len();
            self.trees.insert(id, (shape.clone(), Instant::now()));
        }
        shape
    }

    pub(crate) fn sweep(&mut self, now: Instant) {
        let idle = self.trees.extract_if(.., |_, (_, used)| now - *used >= IDLE);
        self.stops -= idle.map(|(_, (shape, _))| shape.len()).sum::<usize>();
    }
}

#[cfg(test)]
mod tests {
    use netx_schemas::{NodeId, hints::Hints};

    use super::*;

    #[test]
    fn a_tree_outlasts_drifting_coordinates_but_not_a_new_audience_or_idleness() {
        let hints = Hints { fanout: 2, ..Hints::default() };
        let plan = |planner: &mut Planner, audience: &[(NodeId, Hints)]| {
            planner.plan(&Order {
                publisher: (NodeId([0; 32]), hints),
                audience,
                document_bytes: 9,
                kind: None,
            })
        };
        let (mut planner, mut audience) =
            (Planner::default(), Vec::from_iter((1..9).map(|n| (NodeId([n; 32]), hints))));
        let first = plan(&mut planner, &audience);
        audience[0].1.coordinates.plane_us = [90_000, 0];
        planner.sweep(Instant::now());
        assert_eq!(plan(&mut planner, &audience), first);
        assert_eq!(plan(&mut planner, &audience[1..]).len(), 7);
        planner.sweep(Instant::now() + IDLE);
        assert_eq!(planner.stops, 0);
        assert_ne!(plan(&mut planner, &audience), first);
    }
}
