//! The journal, which alone orders all batches. They queue in memory, and one thread writes and syncs them in groups.

mod folder;
mod frame;
mod recovery;
mod writer;

use std::{
    mem,
    time::{Duration, Instant},
};

use futures::{
    FutureExt,
    channel::oneshot,
    executor::block_on,
    future::{self, BoxFuture},
};
use netx_store::{StoreError, timing};
use parking_lot::{Condvar, Mutex};
use prometheus::Histogram;

use self::writer::Writer;
pub(super) use self::{
    folder::JournalFolder,
    recovery::{read, replay},
};
use super::{error::DiskError, health::Health, limits::Limits, row::Change, worker::Signal};

/// How long batches gather while nobody waits for them.
const LINGER: Duration = Duration::from_millis(2);

const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(super) type Waiter = oneshot::Sender<Result<(), StoreError>>;

/// A waiter, and what it will be told.
pub(super) fn waiter() -> (Waiter, BoxFuture<'static, Result<(), StoreError>>) {
    let (waiter, outcome) = oneshot::channel();
    (waiter, outcome.map(|outcome| outcome.unwrap_or_else(|_| Err(DiskError::Closed.into()))).boxed())
}

pub(super) struct Journal {
    pub(super) folder: JournalFolder,
    pub(super) flushes: Histogram,
    queue: Mutex<Queue>,
    has_work: Condvar,
}

#[derive(Default)]
struct Queue {
    group: Group,
    /// Of the batches here and of those that are being written.
    memory_bytes: usize,
    last: u64,
    synced: u64,
    /// Why the last attempt to write failed. Until one succeeds, nothing more is taken.
    failure: Option<StoreError>,
    is_closed: bool,
}

/// What is written together.
#[derive(Default)]
struct Group {
    entries: Vec<Entry>,
    memory_bytes: usize,
    waiters: Vec<Waiter>,
}

enum Entry {
    Batch(Vec<Change>),
    EndOfFile,
}

impl Queue {
    fn check(&self) -> Result<(), StoreError> {
        match &self.failure {
            Some(failure) => Err(failure.clone()),
            None if self.is_closed => Err(DiskError::Closed.into()),
            None => Ok(()),
        }
    }

    fn is_urgent(&self) -> bool {
        self.is_closed || !self.group.waiters.is_empty()
    }
}

impl Journal {
    /// `last` is the last batch on disk.
    pub(super) fn new(folder: JournalFolder, last: u64) -> Self {
        let queue = Queue { last, synced: last, ..Queue::default() };
        let flushes = timing("flush_seconds", "Writing and syncing the journal, for all who wait at once.");
        Self { folder, flushes, queue: Mutex::new(queue), has_work: Condvar::new() }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.queue.lock().memory_bytes
    }

    /// Fails while the journal cannot be written.
    pub(super) fn check(&self) -> Result<(), StoreError> {
        self.queue.lock().check()
    }

    /// Queues a batch that is not empty, and returns its sequence number.
    pub(super) fn append(&self, changes: Vec<Change>, memory_bytes: usize) -> Result<u64, StoreError> {
        let mut queue = self.queue.lock();
        queue.check()?;
        if queue.group.entries.is_empty() {
            self.has_work.notify_one();
        }
        queue.group.entries.push(Entry::Batch(changes));
        queue.group.memory_bytes += memory_bytes;
        queue.memory_bytes += memory_bytes;
        queue.last += 1;
        Ok(queue.last)
    }

    /// Ends once all batches so far are on disk.
    pub(super) fn sync(&self) -> BoxFuture<'static, Result<(), StoreError>> {
        let mut queue = self.queue.lock();
        if queue.synced == queue.last && queue.failure.is_none() {
            return future::ok(()).boxed();
        }
        self.wait(&mut queue)
    }

    /// Blocks until all batches so far are on disk, and returns the last one's number.
    pub(super) fn sync_blocking(&self) -> Result<u64, StoreError> {
        let last = self.queue.lock().last;
        block_on(self.sync()).map(|()| last)
    }

    /// The same, and later batches go to another file.
    pub(super) fn close_file(&self) -> Result<u64, StoreError> {
        let mut queue = self.queue.lock();
        let last = queue.last;
        queue.group.entries.push(Entry::EndOfFile);
        let closed = self.wait(&mut queue);
        drop(queue);
        block_on(closed).map(|()| last)
    }

    fn wait(&self, queue: &mut Queue) -> BoxFuture<'static, Result<(), StoreError>> {
        if let Err(failure) = queue.check() {
            return future::err(failure).boxed();
        }
        let (waiter, outcome) = waiter();
        queue.group.waiters.push(waiter);
        self.has_work.notify_one();
        outcome
    }

    /// Makes [`Self::run`] sync what is queued, and return.
    pub(super) fn close(&self) {
        self.queue.lock().is_closed = true;
        self.has_work.notify_one();
    }

    /// Writes the queue until the journal is closed or fails for good.
    pub(super) fn run(&self, limits: &Limits, file_closed: &Signal, health: &Health) {
        let synced = self.queue.lock().synced;
        let mut writer = Writer::new(&self.folder, synced, limits.journal_file_bytes, file_closed);
        loop {
            let (Group { entries, memory_bytes, mut waiters }, is_last) = self.next_group();
            let must_sync = is_last || !waiters.is_empty();
            let timer = must_sync.then(|| self.flushes.start_timer());
            let outcome = write(&mut writer, entries, must_sync);
            drop(timer);
            if let Err(error) = outcome
                && let Err(error) = self.write_again(&mut writer, error, mem::take(&mut waiters), limits)
            {
                return health.fail(error);
            }

            let mut queue = self.queue.lock();
            queue.memory_bytes -= memory_bytes;
            queue.synced = writer.synced();
            if queue.failure.take().is_some() {
                tracing::warn!("the journal can be written again, and nothing is lost");
            }
            if queue.synced == queue.last && queue.group.entries.is_empty() {
                // They came during the sync, and wrote nothing after it began.
                waiters.append(&mut queue.group.waiters);
            }
            drop(queue);
            waiters.into_iter().for_each(|waiter| _ = waiter.send(Ok(())));
            if is_last {
                return;
            }
        }
    }

    /// Fails all who wait, and tries new files until one takes what is not synced. A shortage is waited out, and any
    /// other cause only for a while.
    fn write_again(
        &self,
        writer: &mut Writer<'_>,
        mut error: DiskError,
        mut waiters: Vec<Waiter>,
        limits: &Limits,
    ) -> Result<(), StoreError> {
        tracing::error!("{error}; the node takes no writes until its journal can be written");
        let mut excused = Instant::now();
        loop {
            writer.give_up_file();
            if error.is_shortage() {
                excused = Instant::now();
            }
            let failure = StoreError::from(error);
            let mut queue = self.queue.lock();
            queue.failure = Some(failure.clone());
            waiters.append(&mut queue.group.waiters);
            waiters.drain(..).for_each(|waiter| _ = waiter.send(Err(failure.clone())));
            if queue.is_closed || excused.elapsed() >= limits.upkeep_interval {
                return Err(failure);
            }
            self.has_work.wait_while_for(&mut queue, |queue| !queue.is_closed, RETRY_PAUSE);
            drop(queue);
            match writer.sync() {
                Ok(()) => return Ok(()),
                Err(again) => error = again,
            }
        }
    }

    /// Waits for a group, and says whether it is the last.
    fn next_group(&self) -> (Group, bool) {
        let mut queue = self.queue.lock();
        self.has_work.wait_while(&mut queue, |queue| queue.group.entries.is_empty() && !queue.is_urgent());
        self.has_work.wait_while_for(&mut queue, |queue| !queue.is_urgent(), LINGER);
        (mem::take(&mut queue.group), queue.is_closed)
    }
}

/// The writer has all the batches afterwards, even if this fails.
fn write(writer: &mut Writer<'_>, entries: Vec<Entry>, must_sync: bool) -> Result<(), DiskError> {
    let mut outcome = Ok(());
    for entry in entries {
        match entry {
            Entry::Batch(changes) => writer.push(changes),
            Entry::EndOfFile => outcome = outcome.and_then(|()| writer.close_file()),
        }
    }
    outcome.and_then(|()| if must_sync { writer.sync() } else { writer.flush() })
}
