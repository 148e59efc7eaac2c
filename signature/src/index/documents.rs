//! The index that pull asks: which of these documents might this filter match?

use std::collections::BTreeMap;

use super::{
    lcm_tree::LcmTree,
    postings::Postings,
    slab::{Id, Slab},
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
    by_value: Postings,
}

struct Stored<K> {
    key: K,
    signature: DocumentSignature,
    leaf: Id,
}

impl<K> Default for DocumentIndex<K> {
    fn default() -> Self {
        Self {
            ids: BTreeMap::new(),
            documents: Slab::default(),
            tree: LcmTree::default(),
            by_value: Postings::default(),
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
        self.by_value.insert(id, listed_under(signature));
    }

    /// True if the key was there.
    pub fn remove(&mut self, key: &K) -> bool {
        let Some(id) = self.ids.remove(key) else { return false };
        let Stored { signature, leaf, .. } = self.documents.remove(id);
        self.tree.remove(id, leaf);
        self.by_value.remove(id, listed_under(&signature).count());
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
        let rarest = (divisor.iter().filter(|factor| factor.kind() == Kind::Value))
            .map(|&value| [value, Feature::any(value.tag())])
            .min_by_key(|features| {
                features.iter().map(|&feature| self.by_value.count(feature)).sum::<usize>()
            });
        let Some([value, any]) = rarest else { return self.tree.search(&structural_part(divisor)) };
        let listed = [value, any, Feature::ZERO].into_iter().flat_map(|feature| self.by_value.ids(feature));
        listed.filter(|&id| self.documents[id].signature.dividend().is_divisible_by(divisor)).collect()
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
