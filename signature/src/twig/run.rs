//! Runs twigs on one document.
//!
//! A twig is charged the work of each of its tests as if it were alone, though another may have paid for the result.
//! So whether it overruns depends on no other twig.

use std::hint::black_box;

use netx_xpath::Document;
use smallvec::SmallVec;

use super::{
    outline::Outline,
    sets::{Openings, Set, Sets},
    symbols::{Action, Op, Symbols},
    trie::{Below, Cell, Tries},
};
use crate::index::Id;

const CACHE_LINE_BYTES: usize = 64;

/// The top of a stack of sets. Twigs that part ways share the frames from before.
#[derive(Clone, Copy)]
struct Frame {
    set: Set,
    /// The index of the frame below, and the step that led from it.
    below: u8,
    step: Action,
    work: u64,
}

enum Stop {
    Empty,
    Overrun,
}

pub(crate) struct Run<'a> {
    tries: &'a Tries,
    sets: Sets<'a>,
    work_max: u64,
    /// One for each operation on the way from the root of the trie.
    frames: SmallVec<[Frame; 16]>,
    pub(crate) matched: Vec<Id>,
    pub(crate) overrun: Vec<Id>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(document: &'a Document, symbols: &'a Symbols, tries: &'a Tries, work_max: u64) -> Self {
        let mut frames = SmallVec::new();
        frames.push(Frame { set: Set::DOCUMENT, below: 0, step: Action::Children, work: 0 });
        let sets = Sets::new(Outline::new(document.tree(), symbols), symbols, work_max);
        Self { tries, sets, work_max, frames, matched: Vec::new(), overrun: Vec::new() }
    }

    pub(crate) fn twig(&mut self, ops: &[Op], twig: Id) {
        match ops.iter().try_for_each(|&op| self.apply(op)) {
            Ok(()) => self.matched.push(twig),
            Err(Stop::Overrun) if ops.iter().all(|&op| self.occurs(op)) => self.overrun.push(twig),
            Err(_) => {}
        }
        self.frames.truncate(1);
    }

    pub(crate) fn trie(&mut self, page: Id) {
        let cells = self.tries.page(page);
        // A walk learns where to read next from what it has just read, so its cache misses would come one by one.
        black_box(
            cells.iter().step_by(CACHE_LINE_BYTES / size_of::<Cell>()).fold(0, |any, cell| any | cell.op.0),
        );
        self.walk(cells);
    }

    /// Goes on from the top frame with the children of one node.
    fn walk(&mut self, mut cells: &'a [Cell]) {
        let height = self.frames.len();
        // For an only child, trying is quicker than finding out which steps lead anywhere.
        let openings = (cells[0].size() < cells.len()).then(|| self.sets.openings(self.top().set));
        while let Some(&cell) = cells.first() {
            let (subtree, later) = cells.split_at(cell.size());
            cells = later;
            let is_certain = match &openings {
                Some(openings) if !openings.may_have(cell.op) => continue,
                Some(_) => Openings::is_exact_for(cell.op),
                None => false,
            };
            let below = cell.below();
            if let (Below::Twig(twig), true) = (&below, is_certain | (cell.op == Op::NOTHING)) {
                self.matched.push(*twig);
                continue;
            }
            match (self.apply(cell.op), below) {
                (Ok(()), Below::Twig(twig)) => self.matched.push(twig),
                (Ok(()), Below::Cells(_)) => self.walk(&subtree[1..]),
                (Ok(()), Below::Page(page)) => self.trie(page),
                (Err(Stop::Overrun), _) => self.give_up(subtree),
                (Err(Stop::Empty), _) => {}
            }
            self.frames.truncate(height);
        }
    }

    /// After an overrun, a twig is undecided unless the document lacks one of its names. Signatures may or may not have
    /// ruled it out for that, depending on where it was filed.
    #[cold]
    fn give_up(&mut self, mut cells: &'a [Cell]) {
        while let Some(&cell) = cells.first() {
            let occurs = self.occurs(cell.op);
            cells = &cells[if occurs { 1 } else { cell.size() }..];
            match cell.below() {
                Below::Twig(twig) if occurs => self.overrun.push(twig),
                Below::Page(page) if occurs => self.give_up(self.tries.page(page)),
                _ => {}
            }
        }
    }

    /// False for a step to a name that is nowhere in the document.
    fn occurs(&mut self, op: Op) -> bool {
        !op.is_step() || self.sets.step(Set::DOCUMENT, Op::new(Action::Descendants, op.operand())).is_some()
    }

    #[inline]
    fn top(&self) -> Frame {
        self.frames[self.frames.len() - 1]
    }

    #[inline]
    fn apply(&mut self, op: Op) -> Result<(), Stop> {
        if self.sets.is_full() {
            self.sets.keep_only(self.frames.iter_mut().map(|frame| &mut frame.set));
        }
        let top = self.top();
        let frame = match op.action() {
            step @ (Action::Children | Action::Descendants) => {
                let set = self.sets.step(top.set, op).ok_or(Stop::Empty)?;
                Frame { set, below: (self.frames.len() - 1) as u8, step, work: top.work }
            }
            Action::Test => {
                let (set, work) = self.sets.test(top.set, op);
                let work = top.work.saturating_add(work);
                if work > self.work_max {
                    return Err(Stop::Overrun);
                }
                Frame { set: set.ok_or(Stop::Empty)?, work, ..top }
            }
            Action::Back => Frame { work: top.work, ..self.back(top, op.operand()) },
        };
        self.frames.push(frame);
        Ok(())
    }

    fn back(&mut self, top: Frame, count: u32) -> Frame {
        let below = |frames: &[Frame], frame: Frame| frames[usize::from(frame.below)];
        let start = (0..count).fold(top, |frame, _| below(&self.frames, frame));
        // Whatever has been reached from one node has been reached from that node.
        if start.set.is_single() {
            return start;
        }
        (0..count).fold(top, |frame, _| {
            let from = below(&self.frames, frame);
            Frame { set: self.sets.origins(from.set, frame.step, frame.set), ..from }
        })
    }
}
