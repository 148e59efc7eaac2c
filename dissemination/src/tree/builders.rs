//! The three kinds of tree, and which suits a document.

use std::{cmp::Reverse, num::NonZeroU64};

use netx_schemas::{
    NodeId,
    chunks::{CHUNK_BYTES, WHOLE_BYTES_MAX},
    delivery::TreeKind,
    hints::{Coordinates, Hints},
};

/// In a low-delay tree, a node gets no more children than its uplink serves in this many seconds.
const SENDING_SECONDS: f64 = 0.02;

/// Sizes are rounded up to this and then to a power of two, so that similar documents share a tree.
const SIZE_STEP_BYTES: usize = 4096;

/// A forwarder that stalls is waited for the longer, the more levels are below it.
const CHAIN_MAX: usize = 16;

/// A head that is not where it says delays its whole cluster.
const DOUBT_US_PER_PERCENT: f64 = 1_500.0;

/// What a tree is wanted for.
pub(crate) struct Order<'a> {
    pub(crate) publisher: (NodeId, Hints),
    pub(crate) audience: &'a [(NodeId, Hints)],
    pub(crate) document_bytes: usize,
    /// The publisher's choice, if it made one.
    pub(crate) kind: Option<TreeKind>,
}

/// A forest in preorder: each node's index in the audience, and its number of descendants.
pub(super) type Shape = Vec<(usize, usize)>;

/// The most children that a tree may give the publisher, and each node of the audience.
pub(super) type Degrees = (usize, Vec<usize>);

fn rate(hints: &Hints) -> f64 {
    hints.upload_limit.map_or(u64::MAX, NonZeroU64::get) as f64
}

impl Order<'_> {
    pub(super) fn kind(&self) -> TreeKind {
        let root = &self.publisher.1;
        let is_large = self.document_bytes > WHOLE_BYTES_MAX;
        let served_at_once = if is_large { root.fanout.min(2).into() } else { self.quick_degree(root) };
        self.kind.unwrap_or(match is_large {
            _ if self.audience.len() <= served_at_once.max(1) => TreeKind::Star,
            true => TreeKind::Pipeline,
            false => TreeKind::LowDelay,
        })
    }

    pub(super) fn degrees(&self, kind: TreeKind) -> Degrees {
        let each = |degree: &dyn Fn(&Hints) -> usize| self.audience.iter().map(|it| degree(&it.1)).collect();
        let root = &self.publisher.1;
        match kind {
            TreeKind::Star => (self.audience.len(), each(&|_| 0)),
            TreeKind::LowDelay => (self.quick_degree(root).max(1), each(&|hints| self.quick_degree(hints))),
            TreeKind::Pipeline => {
                let mut rates: Vec<_> = self.audience.iter().map(|(_, hints)| rate(hints)).collect();
                rates.sort_by(f64::total_cmp);
                // One slow forwarder would set the pace for all below it.
                let slow = rates.get(rates.len() / 2).map_or(0.0, |median| median / 2.0);
                let forwards = |hints: &Hints| hints.fanout > 0 && rate(hints) >= slow;
                let is_chain = self.audience.iter().all(|(_, hints)| forwards(hints))
                    && self.chain_is_faster(rates.into_iter().fold(rate(root), f64::min));
                let degree = |hints: &Hints| usize::from(hints.fanout).min(if is_chain { 1 } else { 2 });
                (degree(root).max(1), each(&|hints| if forwards(hints) { degree(hints) } else { 0 }))
            }
        }
    }

    fn quick_degree(&self, hints: &Hints) -> usize {
        let bytes = self.document_bytes.max(SIZE_STEP_BYTES).next_power_of_two();
        ((rate(hints) * SENDING_SECONDS / bytes as f64) as usize).max(2).min(hints.fanout.into())
    }

    /// A chain uploads once where a binary tree uploads twice, and pays for it in hops.
    fn chain_is_faster(&self, rate: f64) -> bool {
        let nodes = self.audience.len().max(1);
        let root = self.publisher.1.coordinates;
        let delays_us = self.audience.iter().map(|(_, hints)| root.delay_us(hints.coordinates));
        // A hop is the outline's way down, a request's way up and the first chunk's way down.
        let hop = 3e-6 * delays_us.sum::<f64>() / nodes as f64 + CHUNK_BYTES as f64 / rate;
        let more_hops = nodes - (nodes + 1).ilog2() as usize;
        nodes <= CHAIN_MAX && (more_hops as f64 * hop) < self.document_bytes as f64 / rate
    }

    /// Clusters the audience by place, gives each cluster a head, and does the same below each head.
    pub(super) fn build(&self, kind: TreeKind, (root_degree, degrees): &Degrees) -> Shape {
        let (publisher, root) = self.publisher;
        let mut everyone: Vec<usize> = (0..self.audience.len()).collect();
        // Where all else is equal, different publishers put different nodes on top.
        everyone.sort_by_cached_key(|&index| -> [u8; 32] {
            std::array::from_fn(|i| self.audience[index].0.0[i] ^ publisher.0[i])
        });
        // The publisher's children are the last list.
        let mut children = vec![Vec::new(); everyone.len() + 1];
        let mut work = vec![(everyone.len(), root.coordinates, *root_degree, everyone)];
        let mut homeless = Vec::new();
        while let Some((parent, above, degree, mut members)) = work.pop() {
            if degree == 0 {
                homeless.extend(members);
                continue;
            }
            for cluster in self.clusters(&mut members, degree) {
                let head = self.head(kind, above, cluster, degrees);
                children[parent].push(head);
                let rest = cluster.iter().copied().filter(|&member| member != head).collect();
                work.push((head, self.place(head), degrees[head], rest));
            }
        }
        // Their whole cluster forwards nothing. Those for whom nobody has room hang from the publisher.
        for member in homeless {
            let roomy = (0..degrees.len()).filter(|&index| children[index].len() < degrees[index]);
            let nearest = roomy.min_by_key(|&index| self.place(index).delay_us(self.place(member)) as u64);
            children[nearest.unwrap_or(degrees.len())].push(member);
        }
        preorder(&children)
    }

    /// How long a tree would take to a node, on average, going by the coordinates.
    pub(super) fn mean_delay_us(&self, shape: &Shape) -> f64 {
        let mut ancestors = Vec::new();
        let mut sum = 0.0;
        for (index, &(member, descendants)) in shape.iter().enumerate() {
            while ancestors.pop_if(|&mut (last, _, _)| last < index).is_some() {}
            let (_, above, so_far) =
                ancestors.last().copied().unwrap_or((0, self.publisher.1.coordinates, 0.0));
            let delay_us = so_far + above.delay_us(self.place(member));
            ancestors.push((index + descendants, self.place(member), delay_us));
            sum += delay_us;
        }
        sum / shape.len().max(1) as f64
    }

    fn place(&self, member: usize) -> Coordinates {
        self.audience[member].1.coordinates
    }

    /// At most `count` clusters of about one size, by cutting across the longer side again and again.
    fn clusters<'m>(&self, members: &'m mut [usize], count: usize) -> Vec<&'m [usize]> {
        if count == 1 || members.len() <= count {
            return members.chunks(if count == 1 { usize::MAX } else { 1 }).collect();
        }
        let along = |axis: usize, member: usize| self.place(member).plane_us[axis];
        let extent = |axis| {
            let places = members.iter().map(|&member| along(axis, member));
            places.clone().max().zip(places.min()).map(|(most, least)| most.abs_diff(least))
        };
        let axis = usize::from(extent(1) > extent(0));
        members.sort_by_key(|&member| along(axis, member));
        let (near, far) = members.split_at_mut(members.len() * (count / 2) / count);
        [self.clusters(near, count / 2), self.clusters(far, count - count / 2)].concat()
    }

    /// Among the members that can take the most children, the one that the rest are best reached through.
    fn head(&self, kind: TreeKind, above: Coordinates, cluster: &[usize], degrees: &[usize]) -> usize {
        let mean = |axis: usize| {
            let sum: i64 = cluster.iter().map(|&member| i64::from(self.place(member).plane_us[axis])).sum();
            (sum / cluster.len() as i64) as i32
        };
        let centre = Coordinates { plane_us: [0, 1].map(mean), ..Coordinates::default() };
        let rank = |&member: &usize| {
            let hints = &self.audience[member].1;
            let place = self.place(member);
            let (speed, delay_us) = match kind {
                TreeKind::Pipeline => (rate(hints) as u64, above.delay_us(place)),
                // The pull of the centre keeps a head from the near edge, whence the far corners are a detour.
                _ => (0, above.delay_us(place) + 1.5 * place.delay_us(centre)),
            };
            let doubt_us = DOUBT_US_PER_PERCENT * f64::from(place.error_percent);
            (Reverse((degrees[member].min(cluster.len() - 1), speed)), (delay_us + doubt_us) as u64)
        };
        cluster.iter().copied().min_by_key(rank).expect("no cluster is empty")
    }
}

/// The shape below the last list of children.
fn preorder(children: &[Vec<usize>]) -> Shape {
    let mut pending = children[children.len() - 1].clone();
    let mut order = Vec::with_capacity(children.len());
    while let Some(next) = pending.pop() {
        order.push(next);
        pending.extend(&children[next]);
    }
    let mut descendants = vec![0; children.len()];
    for &parent in order.iter().rev() {
        descendants[parent] = children[parent].iter().map(|&child| 1 + descendants[child]).sum();
    }
    order.into_iter().map(|member| (member, descendants[member])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: usize = 10 << 20;

    fn node(number: u8, fanout: u16, upload_limit: u64) -> (NodeId, Hints) {
        let plane_us = [i32::from(number % 16) * 5_000, i32::from(number / 16) * 5_000];
        let coordinates = Coordinates { plane_us, ..Coordinates::default() };
        (NodeId([number; 32]), Hints { coordinates, upload_limit: NonZeroU64::new(upload_limit), fanout })
    }

    fn order(publisher: (NodeId, Hints), audience: &[(NodeId, Hints)], document_bytes: usize) -> Order<'_> {
        Order { publisher, audience, document_bytes, kind: None }
    }

    /// How many children each node of the audience has, and last the publisher. Everyone must be in the tree once.
    fn children(order: &Order<'_>) -> Vec<usize> {
        let shape = order.build(order.kind(), &order.degrees(order.kind()));
        let mut members: Vec<_> = shape.iter().map(|&(member, _)| member).collect();
        members.sort_unstable();
        assert!(members.into_iter().eq(0..order.audience.len()));
        let mut counts = vec![0; shape.len() + 1];
        for index in 0..shape.len() {
            let parent = (0..index).rev().find(|&above| above + shape[above].1 >= index);
            counts[parent.map_or(shape.len(), |above| shape[above].0)] += 1;
        }
        counts
    }

    #[test]
    fn the_kind_goes_by_size_and_audience_unless_it_is_asked_for() {
        let audience: Vec<_> = (1..=20).map(|n| node(n, 8, 0)).collect();
        let kind = |nodes, bytes| order(node(0, 8, 0), &audience[..nodes], bytes).kind();
        assert_eq!([kind(8, 2000), kind(2, LARGE)], [TreeKind::Star; 2]);
        assert_eq!([kind(9, 2000), kind(3, LARGE)], [TreeKind::LowDelay, TreeKind::Pipeline]);
        let star = Order { kind: Some(TreeKind::Star), ..order(node(0, 8, 0), &audience, LARGE) };
        assert_eq!(children(&star)[20], 20);
    }

    #[test]
    fn nobody_is_left_out_or_gets_more_children_than_its_fanout() {
        for (nodes, bytes) in [(0, 2000), (3, LARGE), (40, 2000), (255, 2000), (255, LARGE)] {
            let audience: Vec<_> = (1..=nodes).map(|n| node(n, u16::from(n % 5), 0)).collect();
            let fanouts = audience.iter().map(|(_, hints)| usize::from(hints.fanout)).chain([2]);
            let counts = children(&order(node(0, 2, 0), &audience, bytes));
            assert!(counts.iter().zip(fanouts).all(|(&count, fanout)| count <= fanout), "{counts:?}");
        }
    }

    #[test]
    fn the_publisher_takes_those_for_whom_nobody_has_room() {
        let audience = [node(1, 0, 0), node(2, 2, 0), node(3, 0, 0), node(4, 0, 0), node(5, 0, 0)];
        assert_eq!(children(&order(node(0, 1, 0), &audience, 2000)), [0, 2, 0, 0, 0, 3]);
    }

    #[test]
    fn a_pipeline_is_a_chain_where_uploading_dominates_and_keeps_slow_nodes_as_leaves() {
        let most_children =
            |audience| children(&order(node(0, 8, 1 << 20), audience, LARGE)).into_iter().max();
        let mut audience: Vec<_> = (1..=10).map(|n| node(n, 8, 1 << 20)).collect();
        assert_eq!(most_children(&audience), Some(1));
        let many: Vec<_> = (1..=100).map(|n| node(n, 8, 1 << 20)).collect();
        assert_eq!(most_children(&many), Some(2));
        audience[..3].iter_mut().for_each(|(_, hints)| hints.upload_limit = NonZeroU64::new(1 << 16));
        assert_eq!(children(&order(node(0, 8, 1 << 20), &audience, LARGE))[..3], [0; 3]);
    }
}
