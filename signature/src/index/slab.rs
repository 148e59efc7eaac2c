//! Values under small numbers, which are used again once free.

use std::ops::{Index, IndexMut};

pub(crate) type Id = u32;

pub(crate) struct Slab<T> {
    values: Vec<Option<T>>,
    free: Vec<Id>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { values: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    pub(crate) fn insert(&mut self, value: T) -> Id {
        let id = self.free.pop().unwrap_or_else(|| {
            self.values.push(None);
            Id::try_from(self.values.len() - 1).expect("memory ends before the ids do")
        });
        self.values[id as usize] = Some(value);
        id
    }

    pub(crate) fn remove(&mut self, id: Id) -> T {
        self.free.push(id);
        self.values[id as usize].take().expect("an id is removed once")
    }

    pub(crate) fn get(&self, id: Id) -> Option<&T> {
        self.values[id as usize].as_ref()
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        self.get(id).expect("the id is in use")
    }
}

impl<T> IndexMut<Id> for Slab<T> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.values[id as usize].as_mut().expect("the id is in use")
    }
}
