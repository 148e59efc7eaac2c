//! Values under keys, with equal values stored once.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
};

use super::{
    interner::HashIndex,
    slab::{Id, Slab},
};

/// `A` is what the registry's owner makes of a value when it first comes.
pub(crate) struct Registry<K, V, A> {
    ids: BTreeMap<K, Id>,
    index: HashIndex,
    values: Slab<(V, A)>,
    /// Under the same ids. They are apart, since thousands may be read for a document with no look at the values.
    keys: Slab<Keys<K>>,
    key_sets: Slab<BTreeSet<K>>,
}

#[derive(Clone, Copy)]
enum Keys<K> {
    One(K),
    /// In `key_sets`. Nearly every value has one key, and should pay for one.
    Many(Id),
}

impl<K, V, A> Default for Registry<K, V, A> {
    fn default() -> Self {
        Self {
            ids: BTreeMap::new(),
            index: HashIndex::default(),
            values: Slab::default(),
            keys: Slab::default(),
            key_sets: Slab::default(),
        }
    }
}

impl<K: Ord + Copy, V: Hash + Eq, A: Copy + Default> Registry<K, V, A> {
    pub(crate) fn len(&self) -> usize {
        self.ids.len()
    }

    pub(crate) fn value(&self, id: Id) -> &V {
        &self.values[id].0
    }

    pub(crate) fn attached(&self, id: Id) -> A {
        self.values[id].1
    }

    pub(crate) fn attach(&mut self, id: Id, attached: A) {
        self.values[id].1 = attached;
    }

    #[inline]
    pub(crate) fn for_each_key(&self, id: Id, mut take: impl FnMut(K)) {
        match self.keys[id] {
            Keys::One(key) => take(key),
            Keys::Many(set) => self.key_sets[set].iter().copied().for_each(take),
        }
    }

    /// Adds a key that is not in use. Returns the id of a new value, or gives back one that is here already.
    pub(crate) fn insert(&mut self, key: K, value: V) -> Result<Id, V> {
        if let Some(id) = self.index.find(&value, |id| *self.value(id) == value) {
            match self.keys[id] {
                Keys::One(first) => self.keys[id] = Keys::Many(self.key_sets.insert([first, key].into())),
                Keys::Many(set) => _ = self.key_sets[set].insert(key),
            }
            self.ids.insert(key, id);
            return Err(value);
        }
        let id = self.values.insert((value, A::default()));
        self.keys.insert(Keys::One(key));
        self.index.insert(&self.values[id].0, id);
        self.ids.insert(key, id);
        Ok(id)
    }

    /// Whether the key was in use. `detach` is called if it was its value's last.
    pub(crate) fn remove(&mut self, key: &K, detach: impl FnOnce(V, A)) -> bool {
        let Some(id) = self.ids.remove(key) else { return false };
        if let Keys::Many(set) = self.keys[id] {
            if self.key_sets[set].len() > 1 {
                return self.key_sets[set].remove(key);
            }
            self.key_sets.remove(set);
        }
        self.keys.remove(id);
        let (value, attached) = self.values.remove(id);
        self.index.remove(&value, id);
        detach(value, attached);
        true
    }
}
