//! Values under small numbers, which are used again once free.

use std::ops::{Index, IndexMut};

pub(crate) type Id = u32;

/// Values are kept in pages of this many, so that growing never copies more.
const PAGE: usize = 4096;

pub(crate) struct Slab<T> {
    pages: Vec<Vec<Option<T>>>,
    free: Vec<Id>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    pub(crate) fn insert(&mut self, value: T) -> Id {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        *self.slot(id) = Some(value);
        id
    }

    fn grow(&mut self) -> Id {
        if self.pages.last().is_none_or(|page| page.len() == PAGE) {
            self.pages.push(Vec::new());
        }
        let last = self.pages.len() - 1;
        self.pages[last].push(None);
        Id::try_from(last * PAGE + self.pages[last].len() - 1).expect("memory ends before the ids do")
    }

    fn slot(&mut self, id: Id) -> &mut Option<T> {
        &mut self.pages[id as usize / PAGE][id as usize % PAGE]
    }

    pub(crate) fn remove(&mut self, id: Id) -> T {
        self.free.push(id);
        self.slot(id).take().expect("an id is removed once")
    }

    pub(crate) fn get(&self, id: Id) -> Option<&T> {
        self.pages[id as usize / PAGE][id as usize % PAGE].as_ref()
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
        self.slot(id).as_mut().expect("the id is in use")
    }
}
