//! The documents that events refer to: in the tail, and then in files.

use std::{collections::BTreeMap, sync::Arc};

use netx_store::{
    Batch, Clock, PageCache, Store, StoreError, Table,
    keys::{counter, key},
};
use parking_lot::{Mutex, MutexGuard};

use super::{
    files::{FileInfo, Files},
    jobs::{Job, Outcome, Source},
    references::{self, Garbage},
    tail::{Item, Received, Tail},
};

/// Deliveries wait while the tail is this many times the size at which it is sealed.
const TAILS_MAX: usize = 3;

pub(crate) struct Bodies {
    store: Arc<dyn Store>,
    clock: Clock,
    /// The tail is sealed at this size and never for being idle, so that files are few.
    sealing_bytes: usize,
    /// Held through each transaction, so that a reader finds a document wherever it is moving.
    state: Mutex<State>,
}

pub(super) struct State {
    pub(super) last_serial: u64,
    tail: Tail,
    files: Files,
}

/// What is to change in memory once a batch has been written.
#[derive(Default)]
pub(super) struct Update {
    pub(super) added: Vec<Item>,
    dropped_rows: Vec<u64>,
    files: Vec<FileInfo>,
}

impl Update {
    pub(super) fn write(&self, batch: &mut Batch) {
        self.dropped_rows.iter().for_each(|&last| batch.delete(Table::Received, key(last)));
        self.files.iter().for_each(|info| info.save(batch));
    }
}

impl State {
    /// Deletes the rows and files that are all garbage, and notes how much of the other files is.
    pub(super) fn collect(&self, Garbage { documents, mut rows }: Garbage) -> Update {
        rows.retain(|&last| self.tail.has_row(last));
        let mut files = BTreeMap::new();
        for document in documents {
            if let Some(info) = self.files.find(document.serial) {
                let info = files.entry(info.last).or_insert(info);
                info.live_bytes = info.live_bytes.saturating_sub(document.bytes);
            }
        }
        Update { added: Vec::new(), dropped_rows: rows, files: files.into_values().collect() }
    }

    pub(super) fn apply(&mut self, Update { added, dropped_rows, files }: Update, now_us: u64) {
        dropped_rows.into_iter().for_each(|last| self.tail.remove(last));
        files.into_iter().for_each(|info| self.files.note(info, now_us));
        if let Some(&(last, _)) = added.last() {
            self.last_serial = last;
            self.tail.push(last, added);
        }
    }
}

impl Bodies {
    pub(crate) fn open(
        store: &Arc<dyn Store>,
        clock: &Clock,
        cache: PageCache,
        sealing_bytes: usize,
    ) -> Result<Self, StoreError> {
        let state = State {
            last_serial: store.load(Table::Counters, counter::RECEIVED)?.unwrap_or(0),
            tail: Tail::load(&**store)?,
            files: Files::load(store, cache, sealing_bytes as u64, clock.now_us())?,
        };
        Ok(Self { store: store.clone(), clock: clock.clone(), sealing_bytes, state: state.into() })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// None once no event refers to it, or some time after.
    pub(crate) fn get(&self, serial: u64) -> Result<Option<Received>, StoreError> {
        let mut state = self.state.lock();
        let item = if let Some(item) = state.tail.get(serial) {
            Some(item.clone())
        } else if let Some(info) = state.files.find(serial) {
            let file = state.files.open(info.id)?;
            drop(state);
            file.get(serial)?
        } else {
            None
        };
        item.as_ref().map(Received::read).transpose()
    }

    pub(crate) fn is_tail_full(&self) -> bool {
        self.state.lock().tail.bytes() >= self.sealing_bytes
    }

    /// Whether sealing has fallen so far behind that deliveries should wait.
    pub(crate) fn is_overfull(&self) -> bool {
        self.state.lock().tail.bytes() >= TAILS_MAX * self.sealing_bytes
    }

    /// The most urgent job. Only one may be under way.
    pub(crate) fn next_job(&self) -> Result<Option<Job>, StoreError> {
        let State { tail, files, .. } = &mut *self.state.lock();
        let job = |source, first, last| Some(Job { store: self.store.clone(), source, first, last });
        if tail.bytes() >= self.sealing_bytes {
            let items = tail.front(self.sealing_bytes);
            if let Some((&(first, _), &(last, _))) = items.first().zip(items.last()) {
                return Ok(job(Source::Tail(items), first, last));
            }
        }
        let run = files.next_compaction(self.clock.now_us()).unwrap_or_default();
        let Some((first, last)) = run.first().zip(run.last()) else { return Ok(None) };
        let sources = run.iter().map(|info| files.open(info.id)).collect::<Result<_, _>>()?;
        Ok(job(Source::Files(sources), first.first, last.last))
    }

    /// Puts what a job made in the place of what it read, some of which may have become garbage meanwhile.
    pub(crate) fn apply(&self, Outcome { first, last, file, bytes }: Outcome) -> Result<(), StoreError> {
        let mut state = self.state.lock();
        let replaced = state.files.between(first, last).map(|info| FileInfo { live_bytes: 0, ..info });
        let mut update = Update {
            added: Vec::new(),
            dropped_rows: state.tail.rows_through(last),
            files: replaced.collect(),
        };
        let live_bytes = references::live(&*self.store, first, last)?.iter().map(|it| it.bytes).sum();
        let mut batch = Batch::default();
        if let Some(file) = file.as_ref().filter(|_| live_bytes > 0) {
            batch.keep_file(file.id());
            update.files.push(FileInfo { id: file.id(), first, last, bytes, live_bytes });
        }
        update.write(&mut batch);
        self.store.commit(batch)?;
        state.apply(update, self.clock.now_us());
        Ok(())
    }
}
