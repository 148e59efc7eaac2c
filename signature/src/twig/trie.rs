//! Twigs by their operations, with common prefixes stored once.
//!
//! A walk through nodes that point to each other would spend nearly all its time on cache misses. So a trie lies flat in
//! pages, in the order of the walk. A page that grows too long moves a subtree to a new one, as a burst trie does.

use std::ops::Range;

use super::symbols::Op;
use crate::index::{Id, Slab};

/// A walk looks at all of a node's children, so there may be no more than this.
const CHILDREN_MAX: usize = 512;
const PAGE_CELLS_MAX: usize = 2048;

/// A node: an operation, and [`Below`] in one word.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub(super) op: Op,
    below: u32,
}

pub(super) enum Below {
    /// A twig ends here. Where others go on, it has a child of its own, with [`Op::NOTHING`].
    Twig(Id),
    /// Its descendants are the next so many cells.
    Cells(usize),
    Page(Id),
}

impl Cell {
    fn new(op: Op, below: Below) -> Self {
        let below = match below {
            Below::Cells(count) => (count as u32) << 2,
            Below::Twig(twig) => twig << 2 | 1,
            Below::Page(page) => page << 2 | 2,
        };
        Self { op, below }
    }

    #[inline]
    pub(super) fn below(self) -> Below {
        match self.below % 4 {
            0 => Below::Cells(self.below as usize >> 2),
            1 => Below::Twig(self.below >> 2),
            _ => Below::Page(self.below >> 2),
        }
    }

    /// With its descendants in the same page.
    #[inline]
    pub(super) fn size(self) -> usize {
        1 + if self.below.is_multiple_of(4) { self.below as usize >> 2 } else { 0 }
    }
}

/// The places of the topmost cells in a range.
fn siblings(cells: &[Cell], range: Range<usize>) -> impl Iterator<Item = usize> + Clone {
    let within = move |at: usize| (at < range.end).then_some(at);
    std::iter::successors(within(range.start), move |&at| within(at + cells[at].size()))
}

fn split_first(ops: &[Op]) -> (Op, &[Op]) {
    ops.split_first().map_or((Op::NOTHING, ops), |(&first, rest)| (first, rest))
}

/// Tries, each named by its first page.
#[derive(Default)]
pub(crate) struct Tries(Slab<Vec<Cell>>);

impl Tries {
    pub(crate) fn create(&mut self) -> Id {
        self.0.insert(Vec::new())
    }

    #[inline]
    pub(super) fn page(&self, page: Id) -> &[Cell] {
        &self.0[page]
    }

    /// Adds a twig that is not there yet. False if a node has no room for another child.
    pub(crate) fn insert(&mut self, page: Id, ops: &[Op], twig: Id) -> bool {
        let has_room = self.insert_among(page, 0..self.0[page].len(), ops, twig).is_some();
        if self.0[page].len() > PAGE_CELLS_MAX {
            self.burst(page);
        }
        has_room
    }

    /// Returns by how many cells the range has grown.
    fn insert_among(&mut self, page: Id, range: Range<usize>, ops: &[Op], twig: Id) -> Option<usize> {
        let cells = &mut self.0[page];
        let (first, rest) = split_first(ops);
        let Some(at) = siblings(cells, range.clone()).find(|&at| cells[at].op == first) else {
            if siblings(cells, range.clone()).count() >= CHILDREN_MAX {
                return None;
            }
            let below = |left| if left == 0 { Below::Twig(twig) } else { Below::Cells(left) };
            let chain = [first].into_iter().chain(rest.iter().copied()).zip((0..=rest.len()).rev());
            cells.splice(range.end..range.end, chain.map(|(op, left)| Cell::new(op, below(left))));
            return Some(1 + rest.len());
        };
        let size = cells[at].size();
        let count = match cells[at].below() {
            Below::Page(below) => return self.insert(below, rest, twig).then_some(0),
            Below::Cells(count) => count,
            ending @ Below::Twig(_) => {
                cells.insert(at + 1, Cell::new(Op::NOTHING, ending));
                1
            }
        };
        let count = count + self.insert_among(page, at + 1..at + 1 + count, rest, twig)?;
        self.0[page][at] = Cell::new(first, Below::Cells(count));
        Some(1 + count - size)
    }

    fn burst(&mut self, page: Id) {
        let cells = &mut self.0[page];
        let Some(at) = siblings(cells, 0..cells.len()).max_by_key(|&at| cells[at].size()) else { return };
        let largest = cells[at];
        let moved = cells.drain(at + 1..at + largest.size()).collect();
        cells.shrink_to_fit();
        let below = self.0.insert(moved);
        self.0[page][at] = Cell::new(largest.op, Below::Page(below));
    }

    /// Removes a twig that is there. True if it was the last, and the trie has gone with it.
    pub(crate) fn remove(&mut self, page: Id, ops: &[Op]) -> bool {
        self.remove_among(page, 0..self.0[page].len(), ops);
        let is_empty = self.0[page].is_empty();
        if is_empty {
            self.0.remove(page);
        }
        is_empty
    }

    /// Returns by how many cells the range has shrunk.
    fn remove_among(&mut self, page: Id, range: Range<usize>, ops: &[Op]) -> usize {
        let cells = &self.0[page];
        let (first, rest) = split_first(ops);
        let at = siblings(cells, range).find(|&at| cells[at].op == first).expect("the twig is there");
        let (removed, is_empty) = match cells[at].below() {
            Below::Twig(_) => (0, true),
            Below::Page(below) => (0, self.remove(below, rest)),
            Below::Cells(count) => {
                let removed = self.remove_among(page, at + 1..at + 1 + count, rest);
                self.0[page][at] = Cell::new(first, Below::Cells(count - removed));
                (removed, removed == count)
            }
        };
        if is_empty {
            self.0[page].remove(at);
        }
        removed + usize::from(is_empty)
    }
}
