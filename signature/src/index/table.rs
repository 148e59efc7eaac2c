//! A hash map that never stops for long to grow.

use std::{
    collections::hash_map::Entry,
    hash::{BuildHasher, Hash},
};

use foldhash::{HashMap, fast::FixedState};

const SPLIT_AT: usize = 3584;
const PARTS: usize = 256;

/// Doubling a map of a million entries takes tens of milliseconds. Once large, this one is many maps, which
/// double one at a time.
pub(crate) enum Table<K, V> {
    Whole(HashMap<K, V>),
    Split(Box<[HashMap<K, V>; PARTS]>),
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self::Whole(HashMap::default())
    }
}

impl<K: Hash + Eq, V> Table<K, V> {
    fn part(key: &K) -> usize {
        (FixedState::default().hash_one(key) >> 32) as usize % PARTS
    }

    fn parts(&self) -> &[HashMap<K, V>] {
        match self {
            Self::Whole(map) => std::slice::from_ref(map),
            Self::Split(parts) => &parts[..],
        }
    }

    fn map_for(&mut self, key: &K) -> &mut HashMap<K, V> {
        match self {
            Self::Whole(map) => map,
            Self::Split(parts) => &mut parts[Self::part(key)],
        }
    }

    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        match self {
            Self::Whole(map) => map.get(key),
            Self::Split(parts) => parts[Self::part(key)].get(key),
        }
    }

    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.map_for(key).get_mut(key)
    }

    pub(crate) fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        if let Self::Whole(map) = self
            && map.len() >= SPLIT_AT
        {
            let mut parts = Box::new(std::array::from_fn(|_| HashMap::default()));
            for (key, value) in map.drain() {
                parts[Self::part(&key)].insert(key, value);
            }
            *self = Self::Split(parts);
        }
        self.map_for(&key).entry(key)
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        self.map_for(key).remove(key)
    }

    pub(crate) fn is_smaller_than(&self, count: usize) -> bool {
        matches!(self, Self::Whole(map) if map.len() < count)
    }

    /// In no particular order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.parts().iter().flatten()
    }
}
