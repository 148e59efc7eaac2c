//! The shape of a delivery tree, which is written as its nodes in preorder, each with its number of descendants.

use std::cmp::Reverse;

use netx_schemas::{NodeId, delivery::Stop};

/// Arranges stops, each with the most children that it will take, in the shallowest trees below a publisher.
///
/// The same audience always gets the same trees, so a run of documents takes one path and stays in order.
/// Different publishers put different nodes on top.
pub(crate) fn arrange(publisher: NodeId, fanout: u16, mut audience: Vec<(Stop, u16)>) -> Vec<Stop> {
    let distance = |node: NodeId| -> [u8; 32] { std::array::from_fn(|i| node.0[i] ^ publisher.0[i]) };
    audience.sort_by_cached_key(|(stop, fanout)| (Reverse(*fanout), distance(stop.node)));

    // Breadth first. Those for whom nobody has room hang from the publisher.
    let mut children = vec![0..0; audience.len()];
    let mut placed = audience.len().min(fanout.max(1).into());
    let mut roots: Vec<usize> = (0..placed).collect();
    for (parent, (_, fanout)) in audience.iter().enumerate() {
        if parent == placed {
            roots.push(parent);
            placed += 1;
        }
        children[parent] = placed..audience.len().min(placed + usize::from(*fanout));
        placed = children[parent].end;
    }
    for parent in (0..audience.len()).rev() {
        audience[parent].0.descendants =
            children[parent].clone().map(|child| 1 + audience[child].0.descendants).sum();
    }

    let mut unplaced: Vec<_> = audience.into_iter().map(|(stop, _)| Some(stop)).collect();
    let mut preorder = Vec::with_capacity(unplaced.len());
    roots.reverse();
    while let Some(next) = roots.pop() {
        preorder.extend(unplaced[next].take());
        roots.extend(children[next].clone().rev());
    }
    preorder
}

/// The trees of a forest. A count of descendants that runs past the end is cut short.
pub(crate) fn trees(mut forest: &[Stop]) -> impl Iterator<Item = &[Stop]> {
    std::iter::from_fn(move || {
        let size = forest.first()?.descendants.saturating_add(1).min(forest.len());
        forest.split_off(..size)
    })
}

/// Each stop of a forest with its parent.
pub(crate) fn edges(publisher: NodeId, forest: &[Stop]) -> Vec<(NodeId, NodeId)> {
    let mut ancestors: Vec<(NodeId, usize)> = Vec::new();
    let edge = |(index, stop): (usize, &Stop)| {
        while ancestors.pop_if(|&mut (_, last)| last < index).is_some() {}
        let parent = ancestors.last().map_or(publisher, |&(node, _)| node);
        ancestors.push((stop.node, index + stop.descendants));
        (parent, stop.node)
    };
    forest.iter().enumerate().map(edge).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use netx_schemas::{
        Identity,
        delivery::{Addressees, Position, Slip},
    };

    use super::*;

    const PUBLISHER: NodeId = NodeId([0; 32]);

    fn arranged(fanout: u16, fanouts: &[u16]) -> Vec<Stop> {
        let identity = Identity::from_secret([1; 32]);
        let tag = identity.pair_with(identity.id()).unwrap().tag(&0);
        let slip = Slip { position: Position::default(), follows: 0, addressees: Addressees::default() };
        let stop = |n| Stop { node: NodeId([n; 32]), descendants: 0, slip: slip.clone(), tag };
        arrange(PUBLISHER, fanout, (1..).map(stop).zip(fanouts.iter().copied()).collect())
    }

    fn parents(forest: &[Stop]) -> Vec<u8> {
        let by_child: BTreeMap<_, _> =
            edges(PUBLISHER, forest).into_iter().map(|(up, down)| (down, up)).collect();
        by_child.values().map(|parent| parent.0[0]).collect()
    }

    #[test]
    fn levels_fill_in_turn_within_each_fanout() {
        let forest = arranged(2, &[2; 7]);
        assert_eq!(parents(&forest), [0, 0, 1, 1, 2, 2, 3]);
        assert_eq!(trees(&forest).map(<[Stop]>::len).collect::<Vec<_>>(), [4, 3]);
        assert_eq!(parents(&arranged(1, &[1; 4])), [0, 1, 2, 3]);
    }

    #[test]
    fn the_ablest_go_on_top_and_nobody_is_left_out() {
        assert_eq!(parents(&arranged(1, &[0, 0, 2, 0])), [3, 3, 0, 0]);
        assert_eq!(parents(&arranged(0, &[0, 0])), [0, 0]);
        assert!(arranged(2, &[]).is_empty());
    }

    #[test]
    fn a_false_count_of_descendants_is_harmless() {
        let mut forest = arranged(3, &[0; 3]);
        forest[1].descendants = usize::MAX;
        assert_eq!(trees(&forest).map(<[Stop]>::len).collect::<Vec<_>>(), [1, 2]);
    }
}
