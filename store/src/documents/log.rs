//! This node's publications in their order, from whichever segments they are in.

use std::{collections::BTreeMap, sync::Arc};

use super::{DocumentStore, Kind, Sealed};
use crate::{StoreError, UnlessDamaged, segment::Entry};

type Entries = Box<dyn Iterator<Item = Result<Entry, StoreError>> + Send>;

/// Merges segments by serial. Each is opened only when its turn has come.
struct Merge {
    from: u64,
    /// The latest first.
    unopened: Vec<Arc<Sealed>>,
    /// By the serial of their next entries.
    open: BTreeMap<u64, (Entry, Entries)>,
    /// It is given before the next entry.
    damage: Option<StoreError>,
}

impl Merge {
    fn queue(&mut self, mut entries: Entries) -> Result<(), StoreError> {
        while let Some(entry) = entries.next() {
            if let Some(entry) = self.put_off_damage(entry)? {
                self.open.insert(entry.serial, (entry, entries));
                break;
            }
        }
        Ok(())
    }

    fn put_off_damage<T>(&mut self, outcome: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
        outcome.inspect_err(|error| self.damage = Some(error.clone())).unless_damaged()
    }

    fn next(&mut self) -> Result<Option<Entry>, StoreError> {
        loop {
            let next = self.open.keys().next().copied().unwrap_or(u64::MAX);
            let Some(sealed) = self.unopened.pop_if(|sealed| sealed.info.first_serial <= next) else { break };
            if let Some(entries) = self.put_off_damage(sealed.segment.records.entries_from(self.from))? {
                self.queue(Box::new(entries))?;
            }
        }
        self.damage.take().map_or(Ok(()), Err)?;
        let Some((_, (entry, rest))) = self.open.pop_first() else { return Ok(None) };
        self.queue(rest).map(|()| Some(entry))
    }
}

impl DocumentStore {
    /// This node's publications from a number on, less those that have expired or been withdrawn. An error that
    /// [is damage](StoreError::is_damage) stands for any number of them, and the rest follow it.
    pub fn log(&self, from: u64) -> impl Iterator<Item = Result<Entry, StoreError>> {
        let state = self.state.read();
        let later =
            self.live(&state).filter(|it| it.info.group.kind == Kind::Own && it.info.last_serial >= from);
        let damage = self.losses.meet(from..=u64::MAX, self.clock.now_us()).then_some(StoreError::Lost);
        let mut merge = Merge { from, unopened: later.cloned().collect(), open: BTreeMap::new(), damage };
        merge.unopened.reverse();
        let open =
            Vec::from_iter(state.tail.from(from).filter(|it| it.entry.metadata.origin.is_none()).cloned());
        let sealed = std::iter::from_fn(move || merge.next().transpose());
        let all = sealed.chain(open.into_iter().map(|document| Ok(document.entry.clone())));
        all.filter_map(|entry| entry.and_then(|entry| self.unless_gone(entry)).transpose())
    }

    /// One of those. It is an error if damage may have taken it.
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
        let mut failure = self.losses.meet(number..=number, self.clock.now_us()).then_some(StoreError::Lost);
        for sealed in possible {
            match sealed.segment.records.find(number) {
                Ok(Some(entry)) => return self.unless_gone(entry),
                Ok(None) => {}
                Err(error) if error.is_damage() => failure = Some(error),
                Err(error) => return Err(error),
            }
        }
        failure.map_or(Ok(None), Err)
    }

    fn unless_gone(&self, entry: Entry) -> Result<Option<Entry>, StoreError> {
        Ok(self.visibility(&entry)?.map(|_| entry))
    }
}
