//! Which documents have a feature, as sorted runs (a log-structured merge in memory).
//!
//! A document brings dozens of features, most of them new. In a hash table each would miss the cache.

use super::slab::Id;
use crate::feature::Feature;

/// Postings are searched one by one until there are this many.
const UNSORTED_MAX: usize = if cfg!(test) { 500 } else { 1 << 15 };
/// Longer runs are not made, so that no merge takes more than a few milliseconds.
const RUN_MAX: usize = 20 * UNSORTED_MAX;

#[derive(Clone, Copy)]
struct Posting {
    feature: Feature,
    id: Id,
    generation: u32,
}

#[derive(Default)]
pub(super) struct Postings {
    unsorted: Vec<Posting>,
    runs: Vec<Vec<Posting>>,
    /// By id. Removing a document moves it on, which makes the document's postings stale.
    generations: Vec<u32>,
    /// How many postings removals have paid to have checked.
    cleaning_due: usize,
    next_to_clean: usize,
}

impl Postings {
    pub(super) fn insert(&mut self, id: Id, features: impl Iterator<Item = Feature>) {
        self.generations.resize(self.generations.len().max(id as usize + 1), 0);
        let generation = self.generations[id as usize];
        self.unsorted.extend(features.map(|feature| Posting { feature, id, generation }));
        if self.unsorted.len() < UNSORTED_MAX {
            return;
        }
        let mut run = std::mem::take(&mut self.unsorted);
        run.shrink_to_fit();
        run.sort_unstable_by_key(|posting| posting.feature);
        while let Some(earlier) =
            self.runs.pop_if(|earlier| earlier.len() < 2 * run.len() && earlier.len() + run.len() <= RUN_MAX)
        {
            run = merge(&earlier, &run);
        }
        self.runs.push(run);
    }

    /// Forgets a document that had this many features.
    pub(super) fn remove(&mut self, id: Id, features: usize) {
        self.generations[id as usize] = self.generations[id as usize].wrapping_add(1);
        // Four checks for each posting that goes stale clean every run before a quarter have.
        self.cleaning_due += 4 * features;
        while !self.runs.is_empty() {
            let at = self.next_to_clean % self.runs.len();
            let Some(left) = self.cleaning_due.checked_sub(self.runs[at].len()) else { return };
            let mut run = self.runs.remove(at);
            run.retain(|posting| self.is_live(posting));
            run.shrink_to_fit();
            self.cleaning_due = left;
            self.next_to_clean = at;
            match at.checked_sub(1).map(|before| &mut self.runs[before]) {
                _ if run.is_empty() => {}
                Some(earlier) if earlier.len() + run.len() <= RUN_MAX / 2 => *earlier = merge(earlier, &run),
                _ => {
                    self.runs.insert(at, run);
                    self.next_to_clean += 1;
                }
            }
        }
        self.cleaning_due = 0;
    }

    fn is_live(&self, posting: &Posting) -> bool {
        self.generations[posting.id as usize] == posting.generation
    }

    fn listed(&self, feature: Feature) -> impl Iterator<Item = &[Posting]> {
        let sorted = self.runs.iter().map(move |run| {
            let rest = &run[run.partition_point(|posting| posting.feature < feature)..];
            let is_absent = rest.first().is_none_or(|posting| posting.feature != feature);
            &rest[..if is_absent { 0 } else { rest.partition_point(|posting| posting.feature == feature) }]
        });
        sorted.chain(self.unsorted.chunks(1).filter(move |one| one[0].feature == feature))
    }

    /// How many documents have a feature, counting some that have been removed.
    pub(super) fn count(&self, feature: Feature) -> usize {
        self.listed(feature).map(<[_]>::len).sum()
    }

    pub(super) fn ids(&self, feature: Feature) -> impl Iterator<Item = Id> {
        self.listed(feature).flatten().filter(|posting| self.is_live(posting)).map(|posting| posting.id)
    }
}

/// Which side goes next cannot be predicted, so it is chosen without a branch.
fn merge(left: &[Posting], right: &[Posting]) -> Vec<Posting> {
    let mut merged = Vec::with_capacity(left.len() + right.len());
    let mut l = 0;
    let mut r = 0;
    while let (Some(a), Some(b)) = (left.get(l), right.get(r)) {
        let is_left = a.feature <= b.feature;
        merged.push(*std::hint::select_unpredictable(is_left, a, b));
        l = l + usize::from(is_left);
        r = r + usize::from(!is_left);
    }
    merged.extend_from_slice(&left[l..]);
    merged.extend_from_slice(&right[r..]);
    merged
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::feature::Name;

    #[test]
    fn it_agrees_with_a_list_and_lets_go_of_what_is_removed() {
        let rng = &mut StdRng::seed_from_u64(1);
        let feature = |n: u64| Feature::value(Name::element("a"), n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mut postings = Postings::default();
        let mut model = vec![Vec::new(); 1000];
        for _ in 0..20_000 {
            let id: Id = rng.random_range(0..1000);
            let features = &mut model[id as usize];
            if features.is_empty() {
                let first = rng.random_range(0..200);
                features.extend((first..first + 20).map(feature));
                postings.insert(id, features.iter().copied());
            } else {
                postings.remove(id, std::mem::take(features).len());
            }
            if id.is_multiple_of(100) {
                let wanted = feature(rng.random_range(0..220));
                let mut found: Vec<_> = postings.ids(wanted).collect();
                found.sort_unstable();
                assert_eq!(
                    found,
                    Vec::from_iter((0..1000).filter(|&id| model[id as usize].contains(&wanted)))
                );
            }
        }
        let held = postings.runs.concat().len();
        let live = model.concat().len();
        assert!(held < 2 * live, "{held} postings are held for {live}");
    }
}
