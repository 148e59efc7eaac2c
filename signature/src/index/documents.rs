//! The index that pull asks: which of these documents might this filter match?

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::{
    lcm_tree::LcmTree,
    slab::{Id, Slab},
    table::Table,
};
use crate::{
    DocumentSignature, FilterSignature,
    feature::{Feature, Kind},
    structure::structural_part,
};

/// Document signatures under keys.
///
/// An LCM of values soon holds nearly every irreducible. So the tree keeps structure only, and a query that needs
/// a value starts from the documents listed under the hash of its rarest.
pub struct DocumentIndex<K> {
    ids: BTreeMap<K, Id>,
    documents: Slab<Stored<K>>,
    tree: LcmTree,
    by_value: Table<Feature, Listing>,
}

struct Stored<K> {
    key: K,
    signature: DocumentSignature,
    leaf: Id,
}

/// Removal only counts, until half the list is stale. Division rejects what a stale id now stands for.
#[derive(Default)]
struct Listing {
    ids: SmallVec<[Id; 4]>,
    live: u32,
}

impl<K> Default for DocumentIndex<K> {
    fn default() -> Self {
        Self {
            ids: BTreeMap::new(),
            documents: Slab::default(),
            tree: LcmTree::default(),
            by_value: Table::default(),
        }
    }
}

fn listed_under(signature: &DocumentSignature) -> impl Iterator<Item = Feature> {
    signature.features().iter().copied().filter(|&feature| feature.is_selective() || feature == Feature::ZERO)
}

impl<K: Ord + Clone> DocumentIndex<K> {
    /// Adds a signature, in place of any that the key had.
    pub fn insert(&mut self, key: K, signature: &DocumentSignature) {
        self.remove(&key);
        let id = self.documents.insert(Stored { key: key.clone(), signature: signature.clone(), leaf: 0 });
        self.documents[id].leaf = self.tree.insert(id, signature.structure());
        self.ids.insert(key, id);
        for feature in listed_under(signature) {
            let listing = self.by_value.entry(feature).or_default();
            listing.ids.push(id);
            listing.live += 1;
        }
    }

    /// True if the key was there.
    pub fn remove(&mut self, key: &K) -> bool {
        let Some(id) = self.ids.remove(key) else { return false };
        let Stored { signature, leaf, .. } = self.documents.remove(id);
        self.tree.remove(id, leaf);
        for feature in listed_under(&signature) {
            let listing = self.by_value.get_mut(&feature).expect("a document is listed under its values");
            listing.live -= 1;
            if listing.live == 0 {
                self.by_value.remove(&feature);
            } else if listing.ids.len() > 2 * listing.live as usize {
                let has_it = |stored: &Stored<K>| stored.signature.features().binary_search(&feature).is_ok();
                listing.ids.retain(|id| self.documents.get(*id).is_some_and(has_it));
                listing.ids.sort_unstable();
                listing.ids.dedup();
            }
        }
        true
    }

    /// The keys of the signatures that the filter's divides, in order.
    pub fn candidates(&self, filter: &FilterSignature) -> Vec<K> {
        let mut seen = foldhash::HashSet::default();
        let mut keys = Vec::new();
        for (divisor, intervals) in filter.alternatives() {
            for id in self.divided_by(divisor) {
                let Stored { key, signature, .. } = &self.documents[id];
                if signature.spans().meet(intervals) && seen.insert(id) {
                    keys.push(key.clone());
                }
            }
        }
        keys.sort_unstable();
        keys
    }

    fn divided_by(&self, divisor: &[Feature]) -> Vec<Id> {
        let listing = |feature| self.by_value.get(&feature).map_or(&[][..], |listing| &listing.ids);
        let rarest = (divisor.iter().filter(|factor| factor.kind() == Kind::Value))
            .map(|&value| [value, Feature::any(value.tag()), Feature::ZERO].map(listing))
            .min_by_key(|listings| listings.iter().map(|ids| ids.len()).sum::<usize>());
        let Some(listings) = rarest else { return self.tree.search(&structural_part(divisor)) };
        let divides = |stored: &Stored<K>| stored.signature.dividend().is_divisible_by(divisor);
        listings.concat().into_iter().filter(|&id| self.documents.get(id).is_some_and(divides)).collect()
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }
}
