//! The sets of one document's nodes that twigs have reached, each stored once, and what operations make of them.

use std::{hash::BuildHasher, ops::Range, rc::Rc};

use foldhash::HashMap;
use hashbrown::HashTable;

use super::{
    outline::{DOCUMENT, Outline, Place},
    symbols::{Action, Label, Op, Symbols},
};

/// About this many bytes of results are remembered. Past that, all are forgotten but the sets in use.
const BYTES_MAX: usize = 16 << 20;

/// What remembering a result takes, if its set is new.
fn bytes(places: &[Place]) -> usize {
    64 + size_of_val(places)
}

/// Names a set that is not empty. The set of one node is named by its place.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Set(u32);

impl Set {
    pub(super) const DOCUMENT: Self = Self(DOCUMENT);
    /// Marks the index of a set of several nodes.
    const SEVERAL: u32 = 1 << 31;

    pub(super) fn is_single(self) -> bool {
        self.0 < Self::SEVERAL
    }
}

/// For one set, a bit for each op that may leave some node. It is exact for steps to the first 511 labels, whose ops
/// have a bit of their own.
pub(super) struct Openings([u64; 32]);

impl Openings {
    const LAST: u32 = 32 * 64 - 1;
    /// Those of the ops that are no steps.
    const NO_STEP: Self = Self([0xcccc_cccc_cccc_cccc; _]);

    #[inline]
    pub(super) fn may_have(&self, op: Op) -> bool {
        let bit = op.0.min(Self::LAST);
        self.0[bit as usize / 64] >> (bit % 64) & 1 == 1
    }

    /// Whether an op that they may have surely leaves some node.
    #[inline]
    pub(super) fn is_exact_for(op: Op) -> bool {
        op.is_step() && op.0 < Self::LAST
    }

    #[inline]
    fn add(&mut self, action: Action, label: Label) {
        let bit = Op::new(action, label).0.min(Self::LAST);
        self.0[bit as usize / 64] |= 1 << (bit % 64);
    }
}

pub(super) struct Sets<'a> {
    outline: Outline<'a>,
    symbols: &'a Symbols,
    work_max: u64,
    store: Store,
    steps: HashMap<(Set, Op), Option<Set>>,
    /// With the work that each took.
    tests: HashMap<(Set, Op), (Option<Set>, u64)>,
    origins: HashMap<(Set, Set, Action), Set>,
    openings: HashMap<Set, Rc<Openings>>,
    /// What has been added since all was last forgotten.
    bytes: usize,
    scratch: Vec<Place>,
}

/// The sets of several nodes.
#[derive(Default)]
struct Store {
    places: Vec<Place>,
    ranges: Vec<Range<usize>>,
    index: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
}

impl Store {
    fn places<'s>(&'s self, set: &'s Set) -> &'s [Place] {
        match set.0.checked_sub(Set::SEVERAL) {
            None => std::slice::from_ref(&set.0),
            Some(index) => &self.places[self.ranges[index as usize].clone()],
        }
    }

    /// The places are distinct and ascending.
    fn add(&mut self, places: &[Place]) -> Option<Set> {
        if places.len() < 2 {
            return places.first().copied().map(Set);
        }
        let stored = |&index: &u32| &self.places[self.ranges[index as usize].clone()];
        let hash = self.hasher.hash_one(places);
        let entry = self.index.entry(hash, |it| stored(it) == places, |it| self.hasher.hash_one(stored(it)));
        let index = *entry.or_insert(self.ranges.len() as u32).get();
        if index as usize == self.ranges.len() {
            self.ranges.push(self.places.len()..self.places.len() + places.len());
            self.places.extend_from_slice(places);
        }
        Some(Set(Set::SEVERAL + index))
    }
}

impl<'a> Sets<'a> {
    pub(super) fn new(outline: Outline<'a>, symbols: &'a Symbols, work_max: u64) -> Self {
        Self {
            outline,
            symbols,
            work_max,
            store: Store::default(),
            steps: HashMap::with_capacity_and_hasher(14, Default::default()),
            tests: HashMap::default(),
            origins: HashMap::default(),
            openings: HashMap::default(),
            bytes: 0,
            scratch: Vec::with_capacity(16),
        }
    }

    #[inline]
    pub(super) fn step(&mut self, from: Set, step: Op) -> Option<Set> {
        self.steps.get(&(from, step)).copied().unwrap_or_else(|| self.take_step(from, step))
    }

    fn take_step(&mut self, from: Set, step: Op) -> Option<Set> {
        let Self { outline, store, scratch, .. } = self;
        scratch.clear();
        if step.action() == Action::Children {
            store
                .places(&from)
                .iter()
                .for_each(|&parent| outline.select_children(parent, step.operand(), scratch));
            // One of the parents may be inside another.
            scratch.sort_unstable();
        } else {
            outline
                .descendants(store.places(&from))
                .for_each(|range| outline.select(range, step.operand(), scratch));
        }
        self.bytes += bytes(scratch);
        let reached = store.add(scratch);
        self.steps.insert((from, step), reached);
        reached
    }

    /// The nodes that pass, and the work of finding them. If that is past the limit, some may be missing.
    pub(super) fn test(&mut self, set: Set, op: Op) -> (Option<Set>, u64) {
        *self.tests.entry((set, op)).or_insert_with(|| {
            let test = self.symbols.test(op.operand());
            let mut work = 0;
            self.scratch.clear();
            for &place in self.store.places(&set) {
                if work <= self.work_max && test.passes(self.outline.subject(place), &mut work) {
                    self.scratch.push(place);
                }
            }
            self.bytes += bytes(&self.scratch);
            (self.store.add(&self.scratch), work)
        })
    }

    /// The nodes of `from` from which a step reaches some node of `reached`, which it has selected from them.
    pub(super) fn origins(&mut self, from: Set, step: Action, reached: Set) -> Set {
        *self.origins.entry((from, reached, step)).or_insert_with(|| {
            let Self { outline, store, scratch, .. } = self;
            let reached = store.places(&reached);
            scratch.clear();
            if step == Action::Children {
                scratch.extend(reached.iter().map(|&child| outline.item(child).parent));
                scratch.sort_unstable();
                scratch.dedup();
            } else {
                let mut later = reached.iter().peekable();
                scratch.extend(store.places(&from).iter().filter(|&&place| {
                    while later.next_if(|&&next| next <= place).is_some() {}
                    later.peek().is_some_and(|&&next| next < outline.item(place).end)
                }));
            }
            self.bytes += bytes(scratch);
            store.add(scratch).expect("every node that was reached has an origin")
        })
    }

    pub(super) fn openings(&mut self, set: Set) -> Rc<Openings> {
        let openings = self.openings.entry(set).or_insert_with(|| {
            let mut openings = Openings::NO_STEP;
            let mut add = |action, place| {
                self.outline.labels(place).into_iter().for_each(|label| openings.add(action, label));
            };
            let places = self.store.places(&set);
            places.iter().flat_map(|&it| self.outline.children(it)).for_each(|it| add(Action::Children, it));
            self.outline.descendants(places).flatten().for_each(|it| add(Action::Descendants, it));
            self.bytes += bytes(&[]) + size_of::<Openings>();
            Rc::new(openings)
        });
        openings.clone()
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.bytes > BYTES_MAX
    }

    /// Forgets all results, and all sets but these, which get new names.
    #[cold]
    pub(super) fn keep_only<'s>(&mut self, sets: impl Iterator<Item = &'s mut Set>) {
        let old = std::mem::take(&mut self.store);
        sets.for_each(|set| *set = self.store.add(old.places(set)).expect("no set is empty"));
        self.steps.clear();
        self.tests.clear();
        self.origins.clear();
        self.openings.clear();
        self.bytes = 0;
    }
}
