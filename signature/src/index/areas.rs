//! Finds the profiles whose boxes overlap a document's areas, in an R*-tree.

use rstar::{
    AABB, RTree,
    primitives::{GeomWithData, Rectangle},
};

use super::slab::Id;
use crate::interval::{Area, Rank};

type Entry = GeomWithData<Rectangle<[f32; 2]>, Id>;

/// Most entries of the anchor tree have no area below them, and an empty R-tree takes memory.
#[derive(Default)]
pub(super) struct AreaIndex(Option<Box<RTree<Entry>>>);

/// The tree arranges boxes by their sizes, which ranks would distort. A peer may send any rank, so they are bounded.
fn degrees(rank: Rank) -> f32 {
    f32::from_bits(rank.unsigned_abs().min(1000_f32.to_bits())).copysign(rank as f32)
}

fn envelope(Area(intervals): Area) -> AABB<[f32; 2]> {
    AABB::from_corners(intervals.map(|it| degrees(it.low)), intervals.map(|it| degrees(it.high)))
}

impl AreaIndex {
    pub(super) fn insert(&mut self, id: Id, area: Area) {
        self.0.get_or_insert_default().insert(Entry::new(envelope(area).into(), id));
    }

    pub(super) fn remove(&mut self, id: Id, area: Area) {
        self.0.take_if(|tree| {
            tree.remove(&Entry::new(envelope(area).into(), id));
            tree.size() == 0
        });
    }

    pub(super) fn search(&self, areas: &[Area], found: &mut Vec<Id>) {
        let Some(tree) = &self.0 else { return };
        let mut ids = Vec::new();
        for &area in areas {
            ids.extend(tree.locate_in_envelope_intersecting(envelope(area)).map(|entry| entry.data));
        }
        ids.sort_unstable();
        ids.dedup();
        found.append(&mut ids);
    }
}
