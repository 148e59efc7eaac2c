//! The index that push asks: which of these filters might match this document?

use std::hash::Hash;

use super::{
    anchor_tree::{AnchorTree, Profile},
    registry::{Registry, Shared},
    slab::Id,
};
use crate::{DocumentSignature, FilterSignature, dividend::Dividend, interval::Spans};

/// Values under keys, each distinct value filed once by its profiles.
pub(crate) struct Profiles<K, V> {
    registry: Registry<K, V, Option<Id>>,
    tree: AnchorTree,
}

impl<K, V> Default for Profiles<K, V> {
    fn default() -> Self {
        Self { registry: Registry::default(), tree: AnchorTree::default() }
    }
}

impl<K: Ord + Copy, V: Hash + Eq> Profiles<K, V> {
    pub(crate) fn len(&self) -> usize {
        self.registry.len()
    }

    /// Adds a key that is not in use. `profiles` is called if the value is new.
    pub(crate) fn insert(&mut self, key: K, value: V, profiles: impl FnOnce(&V) -> Vec<Profile>) {
        self.registry.insert(key, value, |id, value| self.tree.insert(id, profiles(value)));
    }

    /// Whether the key was in use. `gone` is called if the value goes with it.
    pub(crate) fn remove(&mut self, key: &K, gone: impl FnOnce(V)) -> bool {
        self.registry.remove(key, |value, profiles| {
            self.tree.remove(profiles);
            gone(value);
        })
    }

    pub(crate) fn search(
        &self,
        document: &Dividend,
        spans: &Spans,
    ) -> impl Iterator<Item = &Shared<K, V, Option<Id>>> + use<'_, K, V> {
        self.tree.search(document, spans).into_iter().map(|id| self.registry.get(id))
    }
}

/// Filter signatures under keys.
pub struct ProfileIndex<K>(Profiles<K, FilterSignature>);

impl<K> Default for ProfileIndex<K> {
    fn default() -> Self {
        Self(Profiles::default())
    }
}

impl<K: Ord + Copy> ProfileIndex<K> {
    /// Adds a signature, in place of any that the key had.
    pub fn insert(&mut self, key: K, signature: &FilterSignature) {
        self.remove(&key);
        self.0.insert(key, signature.clone(), FilterSignature::profiles);
    }

    /// True if the key was there.
    pub fn remove(&mut self, key: &K) -> bool {
        self.0.remove(key, drop)
    }

    /// The keys of the signatures that divide the document's, in order.
    pub fn candidates(&self, document: &DocumentSignature) -> Vec<K> {
        let mut keys: Vec<K> =
            self.0.search(&document.dividend(), document.spans()).flat_map(Shared::keys).collect();
        keys.sort_unstable();
        keys
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
