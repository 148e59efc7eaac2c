//! One small number for all equal values.

use std::{
    hash::{BuildHasher, Hash},
    ops::Index,
};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::slab::{Id, Slab};

/// The tables double one at a time, so that none stops for long.
const TABLE_BITS: u32 = 6;

/// Finds the id of a value that is kept elsewhere, by the value's hash.
pub(crate) struct HashIndex {
    hasher: RandomState,
    tables: Box<[HashTable<(u32, Id)>]>,
}

impl Default for HashIndex {
    fn default() -> Self {
        Self { hasher: RandomState::default(), tables: vec![HashTable::new(); 1 << TABLE_BITS].into() }
    }
}

fn table(hash: u32) -> usize {
    (hash >> (32 - TABLE_BITS)) as usize
}

fn widened(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl HashIndex {
    fn hash(&self, value: impl Hash) -> u32 {
        self.hasher.hash_one(value) as u32
    }

    #[inline]
    pub(crate) fn find(&self, value: impl Hash, is_it: impl Fn(Id) -> bool) -> Option<Id> {
        let hash = self.hash(value);
        self.tables[table(hash)].find(widened(hash), |&(other, id)| other == hash && is_it(id)).map(|it| it.1)
    }

    pub(crate) fn insert(&mut self, value: impl Hash, id: Id) {
        let hash = self.hash(value);
        self.tables[table(hash)].insert_unique(widened(hash), (hash, id), |&(hash, _)| widened(hash));
    }

    pub(crate) fn remove(&mut self, value: impl Hash, id: Id) {
        let hash = self.hash(value);
        if let Ok(entry) = self.tables[table(hash)].find_entry(widened(hash), |&entry| entry == (hash, id)) {
            entry.remove();
        }
    }
}

/// Keeps each value for as long as it has users.
pub(crate) struct Interner<T> {
    index: HashIndex,
    values: Slab<(T, u32)>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { index: HashIndex::default(), values: Slab::default() }
    }
}

impl<T: Hash + Eq> Interner<T> {
    /// `like` has the same hash as the value.
    #[inline]
    pub(crate) fn find(&self, like: impl Hash, is_it: impl Fn(&T) -> bool) -> Option<Id> {
        self.index.find(like, |id| is_it(&self[id]))
    }

    /// Adds a user, and says whether it is the first.
    pub(crate) fn add(&mut self, value: T) -> (Id, bool) {
        if let Some(id) = self.find(&value, |other| *other == value) {
            self.values[id].1 += 1;
            return (id, false);
        }
        let id = self.values.insert((value, 1));
        self.index.insert(&self.values[id].0, id);
        (id, true)
    }

    /// Removes a user, and returns the value if that was the last.
    pub(crate) fn release(&mut self, id: Id) -> Option<T> {
        self.values[id].1 -= 1;
        let (value, _) = (self.values[id].1 == 0).then(|| self.values.remove(id))?;
        self.index.remove(&value, id);
        Some(value)
    }
}

impl<T> Index<Id> for Interner<T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        &self.values[id].0
    }
}
