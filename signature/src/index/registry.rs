//! Values under keys, with equal values stored once.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, Hash},
};

use foldhash::fast::RandomState;

use super::{
    slab::{Id, Slab},
    table::Table,
};

pub(crate) struct Registry<K, V, A> {
    ids: BTreeMap<K, Id>,
    /// Of two unequal values with one hash, only the first is found here, and so shared.
    by_hash: Table<u32, Id>,
    hasher: RandomState,
    shared: Slab<Shared<K, V, A>>,
}

pub(crate) struct Shared<K, V, A> {
    pub(crate) value: V,
    /// What the registry's owner made of the value when it first came.
    pub(crate) attached: A,
    keys: Keys<K>,
}

enum Keys<K> {
    One(K),
    #[expect(clippy::box_collection, reason = "nearly every value has one key, and should pay for one")]
    Many(Box<BTreeSet<K>>),
}

impl<K: Copy, V, A> Shared<K, V, A> {
    pub(crate) fn keys(&self) -> impl Iterator<Item = K> {
        let (one, many) = match &self.keys {
            Keys::One(key) => (Some(key), None),
            Keys::Many(keys) => (None, Some(keys.iter())),
        };
        one.into_iter().chain(many.into_iter().flatten()).copied()
    }
}

impl<K, V, A> Default for Registry<K, V, A> {
    fn default() -> Self {
        Self {
            ids: BTreeMap::new(),
            by_hash: Table::default(),
            hasher: RandomState::default(),
            shared: Slab::default(),
        }
    }
}

impl<K: Ord + Copy, V: Hash + Eq, A: Default> Registry<K, V, A> {
    pub(crate) fn len(&self) -> usize {
        self.ids.len()
    }

    pub(crate) fn get(&self, id: Id) -> &Shared<K, V, A> {
        &self.shared[id]
    }

    /// Adds a key that is not in use. `attach` is called if no equal value is here yet.
    pub(crate) fn insert(&mut self, key: K, value: V, attach: impl FnOnce(Id, &V) -> A) {
        let hash = self.hasher.hash_one(&value) as u32;
        if let Some(&id) = self.by_hash.get(&hash)
            && self.shared[id].value == value
        {
            match &mut self.shared[id].keys {
                Keys::One(first) => self.shared[id].keys = Keys::Many(Box::new([*first, key].into())),
                Keys::Many(keys) => drop(keys.insert(key)),
            }
            self.ids.insert(key, id);
            return;
        }
        let id = self.shared.insert(Shared { value, attached: A::default(), keys: Keys::One(key) });
        self.shared[id].attached = attach(id, &self.shared[id].value);
        self.by_hash.entry(hash).or_insert(id);
        self.ids.insert(key, id);
    }

    /// Whether the key was in use. `detach` is called if it was its value's last.
    pub(crate) fn remove(&mut self, key: &K, detach: impl FnOnce(V, A)) -> bool {
        let Some(id) = self.ids.remove(key) else { return false };
        if let Keys::Many(keys) = &mut self.shared[id].keys
            && keys.len() > 1
        {
            return keys.remove(key);
        }
        let Shared { value, attached, .. } = self.shared.remove(id);
        let hash = self.hasher.hash_one(&value) as u32;
        if self.by_hash.get(&hash) == Some(&id) {
            self.by_hash.remove(&hash);
        }
        detach(value, attached);
        true
    }
}
