//! This node's publications in their order, from whichever segments they are in.

use std::{collections::BTreeMap, sync::Arc};

use super::{DocumentStore, Kind, Sealed};
use crate::{StoreError, segment::Entry};

type Entries = Box<dyn Iterator<Item = Result<Entry, StoreError>> + Send>;

/// Merges segments by serial. Each is opened only when its turn has come.
struct Merge {
    from: u64,
    /// The latest first.
    unopened: Vec<Arc<Sealed>>,
    /// By the serial of their next entries.
    open: BTreeMap<u64, (Entry, Entries)>,
}

impl Merge {
    fn queue(&mut self, mut entries: Entries) -> Result<(), StoreError> {
        if let Some(entry) = entries.next().transpose()? {
            self.open.insert(entry.serial, (entry, entries));
        }
        Ok(())
    }

    fn next(&mut self) -> Result<Option<Entry>, StoreError> {
        loop {
            let next = self.open.keys().next().copied().unwrap_or(u64::MAX);
            let Some(sealed) = self.unopened.pop_if(|sealed| sealed.info.first_serial <= next) else { break };
            self.queue(Box::new(sealed.segment.records.entries_from(self.from)?))?;
        }
        let Some((_, (entry, rest))) = self.open.pop_first() else { return Ok(None) };
        self.queue(rest).map(|()| Some(entry))
    }
}

impl DocumentStore {
    /// This node's publications from a number on, less those that have expired or been withdrawn.
    pub fn log(&self, from: u64) -> impl Iterator<Item = Result<Entry, StoreError>> {
        let state = self.state.read();
        let later =
            self.live(&state).filter(|it| it.info.group.kind == Kind::Own && it.info.last_serial >= from);
        let mut merge = Merge { from, unopened: later.cloned().collect(), open: BTreeMap::new() };
        merge.unopened.reverse();
        let open =
            Vec::from_iter(state.tail.from(from).filter(|it| it.entry.metadata.origin.is_none()).cloned());
        let sealed = std::iter::from_fn(move || merge.next().transpose());
        let all = sealed.chain(open.into_iter().map(|document| Ok(document.entry.clone())));
        all.filter_map(|entry| entry.and_then(|entry| self.unless_gone(entry)).transpose())
    }

    /// One of those.
    pub fn publication(&self, number: u64) -> Result<Option<Entry>, StoreError> {
        let state = self.state.read();
        let open = state.tail.from(number).next().filter(|document| document.entry.serial == number);
        if let Some(entry) = open.map(|document| document.entry.clone()) {
            drop(state);
            return self.unless_gone(entry);
        }
        let possible = self.live(&state).filter(|it| it.info.group.kind == Kind::Own && it.may_have(number));
        let possible = Vec::from_iter(possible.cloned());
        drop(state);
        let found = possible.iter().find_map(|sealed| sealed.segment.records.find(number).transpose());
        found.map_or(Ok(None), |entry| self.unless_gone(entry?))
    }

    fn unless_gone(&self, entry: Entry) -> Result<Option<Entry>, StoreError> {
        Ok(self.visibility(&entry)?.map(|_| entry))
    }
}
