//! The journal, which alone orders all batches. They queue in memory, and one thread writes and syncs them in groups.

mod folder;
mod frame;
mod recovery;
mod writer;

use std::{mem, time::Duration};

use futures::{
    FutureExt,
    channel::oneshot,
    executor::block_on,
    future::{self, BoxFuture},
};
use netx_store::StoreError;
use parking_lot::{Condvar, Mutex};

use self::writer::Writer;
pub(super) use self::{folder::JournalFolder, recovery::replay};
use super::{error::DiskError, row::Change, worker::Signal};

/// How long batches gather while nobody waits for them.
const LINGER: Duration = Duration::from_millis(2);

pub(super) type Waiter = oneshot::Sender<Result<(), StoreError>>;

/// A waiter, and what it will be told.
pub(super) fn waiter() -> (Waiter, BoxFuture<'static, Result<(), StoreError>>) {
    let (waiter, outcome) = oneshot::channel();
    (waiter, outcome.map(|outcome| outcome.unwrap_or_else(|_| Err(DiskError::Closed.into()))).boxed())
}

pub(super) struct Journal {
    pub(super) folder: JournalFolder,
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
    /// Final: the system may have dropped the pages of a failed sync, and a second one would not say so.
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
        Self { folder, queue: Mutex::new(queue), has_work: Condvar::new() }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.queue.lock().memory_bytes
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

    /// Writes the queue until the journal is closed or fails.
    pub(super) fn run(&self, file_bytes_max: u64, file_closed: &Signal) {
        let mut writer = Writer::new(&self.folder, self.queue.lock().synced, file_bytes_max, file_closed);
        loop {
            let (mut group, is_last) = self.next_group();
            let must_sync = is_last || !group.waiters.is_empty();
            let outcome = write(&mut writer, &group.entries, must_sync).map_err(StoreError::from);

            let mut queue = self.queue.lock();
            queue.memory_bytes -= group.memory_bytes;
            queue.synced = writer.synced();
            if let Err(failure) = &outcome {
                tracing::error!("{failure}; it takes no more writes until the node is restarted");
                queue.failure = Some(failure.clone());
                group.waiters.append(&mut queue.group.waiters);
            } else if queue.synced == queue.last && queue.group.entries.is_empty() {
                // They came during the sync, and wrote nothing after it began.
                group.waiters.append(&mut queue.group.waiters);
            }
            drop(queue);
            for waiter in group.waiters {
                waiter.send(outcome.clone()).ok();
            }
            if is_last || outcome.is_err() {
                return;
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

fn write(writer: &mut Writer<'_>, entries: &[Entry], must_sync: bool) -> Result<(), DiskError> {
    for entry in entries {
        match entry {
            Entry::Batch(changes) => writer.append(changes)?,
            Entry::EndOfFile => writer.close_file()?,
        }
    }
    if must_sync { writer.sync() } else { writer.flush() }
}
