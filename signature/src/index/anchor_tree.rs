//! Finds the profiles that divide a document, among very many that do not.
//!
//! An LCM of profiles hardly prunes, since one common factor lets a document in. So each profile is filed under one
//! of its factors, its *anchor*: the one that the fewest others are filed under. Where too many share an anchor
//! all the same, they get an inner entry of their own, and each picks another.

use std::collections::{BTreeSet, hash_map::Entry::*};

use smallvec::SmallVec;

use super::{
    ranges::RangeIndex,
    slab::{Id, Slab},
    table::Table,
};
use crate::{
    dividend::Dividend,
    feature::Feature,
    interval::{Interval, Spans},
};

/// A leaf's profiles are all divided, which past this many costs more than another level.
const LEAF_MAX: usize = 12;

/// One alternative of a filter.
pub(crate) struct Profile {
    /// Distinct. The first are its anchors, one for each level above it; the rest are in order of promise.
    pub(crate) factors: SmallVec<[Feature; 6]>,
    /// The narrowest first.
    pub(crate) intervals: SmallVec<[Interval; 2]>,
}

struct Filed {
    profile: Profile,
    owner: Id,
    /// The owner's next profile.
    next: Option<Id>,
}

#[derive(Default)]
pub(super) struct AnchorTree {
    profiles: Slab<Filed>,
    root: Inner,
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
    /// Profiles with nothing more to tell them apart.
    spent: BTreeSet<Id>,
}

enum Child {
    Leaf(SmallVec<[Id; 4]>),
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

enum Way {
    Anchored,
    Ranged,
    Spent,
}

impl Profile {
    /// How it goes on from an inner entry at this depth.
    fn way(&self, depth: usize) -> Way {
        let unused = &self.factors[depth..];
        if !self.intervals.is_empty() && !unused.iter().any(|factor| factor.is_selective()) {
            Way::Ranged
        } else if unused.is_empty() {
            Way::Spent
        } else {
            Way::Anchored
        }
    }
}

impl AnchorTree {
    /// Files an owner's profiles, and returns what removes them.
    pub(super) fn insert(&mut self, owner: Id, profiles: impl IntoIterator<Item = Profile>) -> Option<Id> {
        profiles.into_iter().fold(None, |next, profile| {
            let id = self.profiles.insert(Filed { profile, owner, next });
            self.root.insert(id, 0, &mut self.profiles);
            Some(id)
        })
    }

    pub(super) fn remove(&mut self, mut first: Option<Id>) {
        while let Some(id) = first {
            let filed = self.profiles.remove(id);
            self.root.remove(id, 0, &filed.profile);
            first = filed.next;
        }
    }

    /// The owners of the profiles that divide the document and meet its spans, each once.
    pub(super) fn search(&self, document: &Dividend, spans: &Spans) -> Vec<Id> {
        let mut reached = Vec::new();
        self.root.search(document, spans, &mut reached);
        reached.retain_mut(|id| {
            let Filed { profile, owner, .. } = &self.profiles[*id];
            *id = *owner;
            spans.meet(&profile.intervals) && document.is_divisible_by(&profile.factors)
        });
        reached.sort_unstable();
        reached.dedup();
        reached
    }
}

impl Inner {
    fn insert(&mut self, id: Id, depth: usize, profiles: &mut Slab<Filed>) {
        let profile = &mut profiles[id].profile;
        let unused = &profile.factors[depth..];
        if self.count == 0 {
            self.gcd = unused.to_vec();
        }
        self.gcd.retain(|factor| unused.contains(factor));
        self.count += 1;
        match profile.way(depth) {
            Way::Ranged => self.ranged.insert(id, &profile.intervals),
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

    fn file_under(&mut self, anchor: Feature, id: Id, depth: usize, profiles: &mut Slab<Filed>) {
        let child = self.anchored.entry(anchor).or_insert(Child::Leaf(SmallVec::new()));
        match child {
            Child::Inner(inner) => inner.insert(id, depth + 1, profiles),
            Child::Leaf(ids) if ids.len() < LEAF_MAX => ids.push(id),
            Child::Leaf(ids) => {
                let mut inner = Box::<Self>::default();
                for &id in ids.iter().chain([&id]) {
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
            Way::Spent => drop(self.spent.remove(&id)),
            Way::Anchored => match self.anchored.entry(profile.factors[depth]) {
                Occupied(child) if child.get().count() == 1 => drop(child.remove()),
                Occupied(child) => match child.into_mut() {
                    Child::Inner(inner) => inner.remove(id, depth + 1, profile),
                    Child::Leaf(ids) => ids.retain(|held| *held != id),
                },
                Vacant(_) => unreachable!("a profile is filed under its anchor"),
            },
        }
    }

    fn search(&self, document: &Dividend, spans: &Spans, reached: &mut Vec<Id>) {
        if !self.gcd.iter().all(|&factor| document.has(factor)) {
            return;
        }
        reached.extend(&self.spent);
        self.ranged.search(spans, reached);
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
                Child::Leaf(ids) => reached.extend_from_slice(ids),
                Child::Inner(inner) => inner.search(document, spans, reached),
            }
        }
    }
}
