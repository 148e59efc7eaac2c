//! Finds the profiles that divide a document, among very many that do not.
//!
//! An LCM of profiles hardly prunes, since one common factor lets a document in. So each profile is filed under one
//! of its factors, its *anchor*: the one that the fewest others are filed under. Where too many share an anchor
//! all the same, they get an inner entry of their own, and each picks another.

use std::collections::{BTreeSet, hash_map::Entry::*};

use smallvec::SmallVec;

use super::{
    areas::AreaIndex,
    ranges::RangeIndex,
    slab::{Id, Slab},
    table::Table,
};
use crate::{
    dividend::{Dividend, Fingerprint},
    feature::Feature,
    interval::{Area, Interval, Spans},
};

/// A leaf's profiles are all divided, which past this many costs more than another level.
const LEAF_MAX: usize = 12;

/// Unless they need a further value, whose fingerprint spares most of them that.
const SIFTED_LEAF_MAX: usize = 64;

/// One alternative of a filter.
pub(crate) struct Profile {
    /// Distinct. The first are its anchors, one for each level above it; the rest are in order of promise.
    pub(crate) factors: SmallVec<[Feature; 2]>,
    /// Those of an area first, and then the narrowest.
    pub(crate) intervals: SmallVec<[Interval; 1]>,
}

/// A document as the tree reads it.
pub(crate) struct Probe<'a> {
    pub(crate) dividend: Dividend<'a>,
    pub(crate) spans: &'a Spans,
    pub(crate) areas: &'a [Area],
}

struct Filed<O> {
    profile: Profile,
    owner: O,
    /// The owner's next profile.
    next: Option<Id>,
}

pub(crate) struct AnchorTree<O> {
    profiles: Slab<Filed<O>>,
    root: Inner,
}

impl<O> Default for AnchorTree<O> {
    fn default() -> Self {
        Self { profiles: Slab::default(), root: Inner::default() }
    }
}

#[derive(Default)]
struct Inner {
    count: usize,
    /// The GCD of the profiles below, less the anchors above. It must divide the document.
    /// A removal may leave it a mere common divisor, which prunes less and loses nothing.
    gcd: Vec<Feature>,
    /// The keys are the factors of the anchors' LCM, which must share one with the document.
    anchored: Table<Feature, Child>,
    /// Profiles whose most selective remaining need is a range.
    ranged: RangeIndex,
    /// Or an area.
    placed: AreaIndex,
    /// Profiles with nothing more to tell them apart.
    spent: BTreeSet<Id>,
}

enum Child {
    /// Each with the fingerprint of another of its factors, if it has one.
    Leaf(SmallVec<[(Id, Fingerprint); 4]>),
    Inner(Box<Inner>),
}

impl Child {
    fn count(&self) -> usize {
        match self {
            Self::Leaf(ids) => ids.len(),
            Self::Inner(inner) => inner.count,
        }
    }
}

#[derive(Default)]
struct Reached {
    ids: Vec<Id>,
    /// From leaves. They are copied before any is looked at, so that their cache misses overlap.
    listed: SmallVec<[(Id, Fingerprint); 32]>,
}

enum Way {
    Anchored,
    Ranged,
    Placed(Area),
    Spent,
}

impl Profile {
    /// How it goes on from an inner entry at this depth.
    fn way(&self, depth: usize) -> Way {
        let unused = &self.factors[depth..];
        if !self.intervals.is_empty() && !unused.iter().any(|factor| factor.is_selective()) {
            Area::leading(&self.intervals).map_or(Way::Ranged, Way::Placed)
        } else if unused.is_empty() {
            Way::Spent
        } else {
            Way::Anchored
        }
    }
}

impl<O: Copy + Ord> AnchorTree<O> {
    /// Files an owner's profiles, and returns what removes them.
    pub(crate) fn insert(&mut self, owner: O, profiles: impl IntoIterator<Item = Profile>) -> Option<Id> {
        profiles.into_iter().fold(None, |next, profile| {
            let id = self.profiles.insert(Filed { profile, owner, next });
            self.root.insert(id, 0, &mut self.profiles);
            Some(id)
        })
    }

    pub(crate) fn remove(&mut self, mut first: Option<Id>) {
        while let Some(id) = first {
            let filed = self.profiles.remove(id);
            self.root.remove(id, 0, &filed.profile);
            first = filed.next;
        }
    }

    /// The profiles that one `insert` filed.
    pub(crate) fn profiles(&self, first: Option<Id>) -> impl Iterator<Item = &Profile> {
        std::iter::successors(first, |&id| self.profiles[id].next).map(|id| &self.profiles[id].profile)
    }

    pub(crate) fn owner_mut(&mut self, id: Id) -> &mut O {
        &mut self.profiles[id].owner
    }

    /// The owners of the profiles that divide the document and meet its spans, each once.
    pub(crate) fn search(&self, document: &Probe) -> SmallVec<[O; 8]> {
        let mut reached = Reached::default();
        self.root.search(document, &mut reached);
        let Probe { dividend, spans, .. } = document;
        let Reached { ids: mut reached, listed } = reached;
        reached.extend(listed.iter().filter(|it| dividend.may_have(it.1)).map(|it| it.0));
        // With no branch that depends on what is read, the cache misses of this loop overlap.
        let mut kept = 0;
        for at in 0..reached.len() {
            reached[kept] = reached[at];
            let factors = self.profiles[reached[at]].profile.factors.iter();
            kept += usize::from(factors.fold(true, |all, &it| all & dividend.may_have(Fingerprint::of(it))));
        }
        let filed = reached[..kept].iter().map(|&id| &self.profiles[id]);
        let dividing = filed.filter(|Filed { profile, .. }| {
            spans.meet(&profile.intervals) && dividend.is_divisible_by(&profile.factors)
        });
        let mut owners = SmallVec::from_iter(dividing.map(|filed| filed.owner));
        owners.sort_unstable();
        owners.dedup();
        owners
    }
}

impl Inner {
    fn insert<O>(&mut self, id: Id, depth: usize, profiles: &mut Slab<Filed<O>>) {
        let profile = &mut profiles[id].profile;
        let unused = &profile.factors[depth..];
        if self.count == 0 {
            self.gcd = unused.to_vec();
        }
        self.gcd.retain(|factor| unused.contains(factor));
        self.count += 1;
        match profile.way(depth) {
            Way::Ranged => self.ranged.insert(id, &profile.intervals),
            Way::Placed(area) => self.placed.insert(id, area),
            Way::Spent => drop(self.spent.insert(id)),
            Way::Anchored => {
                let best = self.least_shared(unused);
                profile.factors[depth..=depth + best].rotate_right(1);
                self.file_under(profile.factors[depth], id, depth, profiles);
            }
        }
    }

    /// Any value makes a better anchor than any structure, which all documents of a format have.
    fn least_shared(&self, factors: &[Feature]) -> usize {
        let selective = factors.iter().any(|factor| factor.is_selective());
        let eligible = factors.iter().enumerate().filter(|(_, factor)| factor.is_selective() == selective);
        eligible
            .min_by_key(|(_, factor)| self.anchored.get(factor).map_or(0, Child::count))
            .map_or(0, |(at, _)| at)
    }

    fn file_under<O>(&mut self, anchor: Feature, id: Id, depth: usize, profiles: &mut Slab<Filed<O>>) {
        let further = profiles[id].profile.factors[depth + 1..].iter().find(|factor| factor.is_selective());
        let room = if further.is_some() { SIFTED_LEAF_MAX } else { LEAF_MAX };
        let fingerprint = Fingerprint::of(*further.unwrap_or(&anchor));
        let child = self.anchored.entry(anchor).or_insert(Child::Leaf(SmallVec::new()));
        match child {
            Child::Inner(inner) => inner.insert(id, depth + 1, profiles),
            Child::Leaf(ids) if ids.len() < room => ids.push((id, fingerprint)),
            Child::Leaf(ids) => {
                let mut inner = Box::<Self>::default();
                for id in ids.iter().map(|&(id, _)| id).chain([id]) {
                    inner.insert(id, depth + 1, profiles);
                }
                *child = Child::Inner(inner);
            }
        }
    }

    fn remove(&mut self, id: Id, depth: usize, profile: &Profile) {
        self.count -= 1;
        match profile.way(depth) {
            Way::Ranged => self.ranged.remove(id, &profile.intervals),
            Way::Placed(area) => self.placed.remove(id, area),
            Way::Spent => drop(self.spent.remove(&id)),
            Way::Anchored => match self.anchored.entry(profile.factors[depth]) {
                Occupied(child) if child.get().count() == 1 => drop(child.remove()),
                Occupied(child) => match child.into_mut() {
                    Child::Inner(inner) => inner.remove(id, depth + 1, profile),
                    Child::Leaf(ids) => ids.retain(|&mut (held, _)| held != id),
                },
                Vacant(_) => unreachable!("a profile is filed under its anchor"),
            },
        }
    }

    fn search(&self, probe: &Probe, reached: &mut Reached) {
        let document = &probe.dividend;
        if !self.gcd.iter().all(|&factor| document.has(factor)) {
            return;
        }
        reached.ids.extend(&self.spent);
        self.ranged.search(probe.spans, &mut reached.ids);
        self.placed.search(probe.areas, &mut reached.ids);
        // Gathered before any is entered, so that their cache misses overlap.
        let children: SmallVec<[&Child; 16]> = match document.listed() {
            Some(features) if !self.anchored.is_smaller_than(features.len() / 2) => {
                features.iter().filter_map(|feature| self.anchored.get(feature)).collect()
            }
            _ => self
                .anchored
                .iter()
                .filter(|&(&anchor, _)| document.has(anchor))
                .map(|(_, child)| child)
                .collect(),
        };
        for child in children {
            match child {
                Child::Leaf(ids) => reached.listed.extend_from_slice(ids),
                Child::Inner(inner) => inner.search(probe, reached),
            }
        }
    }
}
