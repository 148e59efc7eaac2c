//! Files the matcher's filters by their signatures, so that division picks those that are worth evaluating.
//!
//! A trie rules out structure more quickly than division does. So a twig is filed by a divisor of its signature, its
//! values and ranges or else its first name, and one division serves all the twigs that have the same.

use std::hash::{Hash, Hasher};

use netx_xpath::Filter;

use crate::{
    feature::Feature,
    filter::{Fact, Label, Need, local_profile, needs},
    index::{AnchorTree, HashIndex, Id, Probe, Profile},
    twig::{Op, Tries},
    wants::InUse,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Candidate {
    Plan(Id),
    /// A trie of several.
    Twigs(Id),
}

/// What removes a plan again.
#[derive(Clone, Copy, Default)]
pub(super) struct Filed {
    profiles: Option<Id>,
    uses: Id,
}

#[derive(Default)]
pub(super) struct Filing {
    pub(super) tree: AnchorTree<Candidate>,
    pub(super) tries: Tries,
    pub(super) in_use: InUse,
    /// The profiles that more twigs may join.
    shared: HashIndex,
}

impl Filing {
    /// `ops_of` gives a plan's operations, if it is a twig.
    pub(super) fn add<'p>(
        &mut self,
        plan: Id,
        filter: &Filter,
        ops_of: impl Fn(Id) -> Option<&'p [Op]>,
    ) -> Filed {
        let mut alternatives = needs(filter);
        alternatives.iter_mut().for_each(|needs| needs.retain(|need| need.label != Label::NAMESPACE));
        let mut uses = Vec::new();
        if let (Some(_), [needs]) = (ops_of(plan), &mut alternatives[..]) {
            let divisor = local_profile(&common_needs(needs), |tag, want| uses.push((tag, want)));
            if let Some(profile) = self.share(plan, divisor, ops_of) {
                return Filed { profiles: Some(profile), uses: self.in_use.add(uses) };
            }
            // It would crowd a trie with names that few documents have, so all of them go into its own signature.
            needs.retain(|need| {
                need.fact != Fact::Exists || matches!(need.parent, None | Some(Label::DOCUMENT))
            });
        }
        // An area says more than the names that may have it, and `//polygon | //circle` then needs one profile.
        for needs in
            alternatives.iter_mut().filter(|it| it.iter().any(|need| matches!(need.fact, Fact::Meets(_))))
        {
            needs.retain(|need| need.fact != Fact::Exists);
        }
        alternatives.dedup();
        let profile = |needs: &Vec<Need>| local_profile(needs, |tag, want| uses.push((tag, want)));
        let profiles = alternatives.iter().map(profile).inspect(|it| self.in_use.add_pieces(&it.factors));
        Filed { profiles: self.tree.insert(Candidate::Plan(plan), profiles), uses: self.in_use.add(uses) }
    }

    /// Files a twig with any others that have the profile, unless their trie has no room for it.
    fn share<'p>(
        &mut self,
        twig: Id,
        profile: Profile,
        ops_of: impl Fn(Id) -> Option<&'p [Op]>,
    ) -> Option<Id> {
        let is_equal = |id| self.tree.profiles(Some(id)).any(|other| Unordered(other) == Unordered(&profile));
        let Some(id) = self.shared.find(Unordered(&profile), is_equal) else {
            let id = self.tree.insert(Candidate::Plan(twig), [profile])?;
            self.shared.insert(Unordered(self.tree.profiles(Some(id)).next()?), id);
            return Some(id);
        };
        let owner = self.tree.owner_mut(id);
        let trie = match *owner {
            Candidate::Twigs(trie) => trie,
            Candidate::Plan(first) => {
                let trie = self.tries.create();
                self.tries.insert(trie, ops_of(first)?, first);
                trie
            }
        };
        *owner = Candidate::Twigs(trie);
        self.tries.insert(trie, ops_of(twig)?, twig).then_some(id)
    }

    /// `ops` are the plan's, if it is a twig.
    pub(super) fn remove(&mut self, Filed { profiles, uses }: Filed, ops: &[Op]) {
        self.in_use.remove(uses);
        let Some(first) = profiles else { return };
        if let Candidate::Twigs(trie) = *self.tree.owner_mut(first)
            && !self.tries.remove(trie, ops)
        {
            return;
        }
        for profile in self.tree.profiles(profiles) {
            self.shared.remove(Unordered(profile), first);
            self.in_use.remove_pieces(&profile.factors);
        }
        self.tree.remove(profiles);
    }

    /// Whether a plan is a candidate by the full hashes of its features.
    pub(super) fn has_all(&self, probe: &Probe, filed: Filed) -> bool {
        self.tree.profiles(filed.profiles).any(|Profile { factors, intervals }| {
            probe.spans.meet(intervals) && factors.iter().all(|&factor| probe.dividend.has(factor))
        })
    }
}

/// The needs by which a twig is filed with others.
fn common_needs<'a>(needs: &[Need<'a>]) -> Vec<Need<'a>> {
    let mut common = Vec::from_iter(needs.iter().copied().filter(|need| need.fact != Fact::Exists));
    if common.is_empty() {
        let root = needs.iter().find(|need| need.parent == Some(Label::DOCUMENT));
        common.extend(root.or(needs.first()));
    }
    common
}

/// A profile without the order of its factors, which the anchor tree changes.
struct Unordered<'a>(&'a Profile);

impl PartialEq for Unordered<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.intervals == other.0.intervals
            && self.0.factors.len() == other.0.factors.len()
            && self.0.factors.iter().all(|factor| other.0.factors.contains(factor))
    }
}

impl Hash for Unordered<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.factors.iter().copied().map(Feature::scrambled).fold(0, u64::wrapping_add).hash(state);
        self.0.intervals.hash(state);
    }
}
