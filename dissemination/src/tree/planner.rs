//! A publisher's trees, kept for as long as documents go to the same audience.
//!
//! Coordinates drift. A tree built anew each time would keep changing, at the cost of new connections and
//! of documents that overtake each other. So it gives way only to one that is clearly faster.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use netx_schemas::{deliver::TreeId, delivery::TreeKind};
use tokio::time::Instant;

use super::builders::{Order, Shape};

/// A tree that has carried nothing for this long is torn down.
pub(super) const IDLE: Duration = Duration::from_secs(30);

/// How often a tree in use is compared with a new one.
const REVIEW_INTERVAL: Duration = Duration::from_secs(30);

/// The new one must save this share of the mean delay, and this much at least.
const GAIN_SHARE: f64 = 0.1;
const GAIN_MIN_US: f64 = 5_000.0;

/// Bounds the memory that audiences which never repeat can take.
const NODES_MAX: usize = 1 << 18;

struct Kept {
    shape: Arc<Shape>,
    used: Instant,
    reviewed: Instant,
}

#[derive(Default)]
pub(crate) struct Planner {
    trees: BTreeMap<TreeId, Kept>,
    tree_nodes: usize,
}

impl Planner {
    /// Each node's index in the audience and its number of descendants, in preorder.
    pub(crate) fn plan(&mut self, order: &Order<'_>, now: Instant) -> Arc<Shape> {
        let kind = order.kind();
        if kind == TreeKind::Star {
            return Arc::new((0..order.audience.len()).map(|member| (member, 0)).collect());
        }
        let degrees = order.degrees(kind);
        let nodes: Vec<_> = order.audience.iter().map(|&(node, _)| node).collect();
        let id = TreeId::of(&(kind, nodes, &degrees));
        if let Some(Kept { shape, used, reviewed }) = self.trees.get_mut(&id) {
            if now - *reviewed >= REVIEW_INTERVAL {
                let rival = order.build(kind, &degrees);
                let delay_us = order.mean_delay_us(shape);
                if delay_us - order.mean_delay_us(&rival) > GAIN_MIN_US.max(GAIN_SHARE * delay_us) {
                    *shape = Arc::new(rival);
                }
                *reviewed = now;
            }
            *used = now;
            return shape.clone();
        }
        let shape = Arc::new(order.build(kind, &degrees));
        if self.tree_nodes + shape.len() <= NODES_MAX {
            self.tree_nodes += shape.len();
            self.trees.insert(id, Kept { shape: shape.clone(), used: now, reviewed: now });
        }
        shape
    }

    pub(crate) fn sweep(&mut self, now: Instant) {
        let idle = self.trees.extract_if(.., |_, kept| now - kept.used >= IDLE);
        self.tree_nodes -= idle.map(|(_, kept)| kept.shape.len()).sum::<usize>();
    }
}

#[cfg(test)]
mod tests {
    use netx_schemas::{NodeId, hints::Hints};

    use super::*;

    #[test]
    fn a_tree_lasts_until_it_is_idle_or_another_is_clearly_faster() {
        let hints = Hints { fanout: 2, ..Hints::default() };
        let began = Instant::now();
        let plan = |planner: &mut Planner, audience: &[(NodeId, Hints)], after: Duration| {
            let order =
                Order { publisher: (NodeId([0; 32]), hints), audience, document_bytes: 9, kind: None };
            planner.plan(&order, began + after)
        };
        let mut planner = Planner::default();
        let mut audience = Vec::from_iter((1..9).map(|n| (NodeId([n; 32]), hints)));
        let first = plan(&mut planner, &audience, Duration::ZERO);
        assert_eq!(plan(&mut planner, &audience[1..], Duration::ZERO).len(), 7);
        audience[0].1.coordinates.plane_us = [900, 0];
        assert_eq!(plan(&mut planner, &audience, REVIEW_INTERVAL), first);
        assert_ne!(plan(&mut Planner::default(), &audience, REVIEW_INTERVAL), first);
        audience[0].1.coordinates.plane_us = [90_000, 0];
        assert_eq!(plan(&mut planner, &audience, REVIEW_INTERVAL), first);
        assert_ne!(plan(&mut planner, &audience, 2 * REVIEW_INTERVAL), first);
        planner.sweep(began + IDLE);
        assert_eq!(planner.tree_nodes, 8);
        planner.sweep(began + 2 * REVIEW_INTERVAL + IDLE);
        assert_eq!(planner.tree_nodes, 0);
    }
}
