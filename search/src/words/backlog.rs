//! The documents that have changed since they were indexed.
//!
//! It is kept in memory only, so publishing writes nothing for it. A starting node finds it again by
//! comparing its index with its documents.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use netx_rendezvous::Signal;
use netx_schemas::DocumentId;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

/// How long a request waits for the indexer before it is answered as incomplete.
pub(super) const CATCH_UP_WAIT: Duration = Duration::from_secs(3);

/// So many documents are worth an update at once.
const BATCH_DOCUMENTS: usize = 8192;

/// An update writes each distinct word once, so an indexer that has fallen behind gains by larger ones.
const BATCH_DOCUMENTS_MAX: usize = 4 * BATCH_DOCUMENTS;

#[derive(Default)]
struct Queue {
    ids: VecDeque<DocumentId>,
    /// Counts the ids that have left the queue.
    indexed: u64,
    /// A request waits for the count to reach this.
    awaited: u64,
    is_recovered: bool,
    /// When the queue last held no more than one update.
    last_short: Option<Instant>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    wanted: Signal,
    shrunk: Signal,
}

#[derive(Clone, Default)]
pub(super) struct Backlog(Arc<Shared>);

impl Backlog {
    pub(super) fn note(&self, ids: &[DocumentId]) {
        let mut queue = self.0.queue.lock();
        let before = queue.ids.len();
        queue.ids.extend(ids);
        if before == 0 || (before < BATCH_DOCUMENTS && queue.ids.len() >= BATCH_DOCUMENTS) {
            queue.last_short = Some(Instant::now());
            self.0.wanted.raise();
        }
    }

    pub(super) fn recover(&self, ids: &[DocumentId]) {
        self.note(ids);
        self.0.queue.lock().is_recovered = true;
        self.0.shrunk.raise();
    }

    pub(super) async fn until_any(&self) {
        self.0.wanted.until(|| !self.0.queue.lock().ids.is_empty()).await;
    }

    pub(super) async fn until_full(&self) {
        self.0.wanted.until(|| self.0.queue.lock().ids.len() >= BATCH_DOCUMENTS).await;
    }

    pub(super) async fn until_awaited(&self) {
        let is_awaited = |queue: &Queue| queue.awaited > queue.indexed;
        self.0.wanted.until(|| is_awaited(&self.0.queue.lock())).await;
    }

    /// The oldest ids. They stay until they are [done](Self::done).
    pub(super) fn batch(&self) -> Vec<DocumentId> {
        self.0.queue.lock().ids.iter().take(BATCH_DOCUMENTS_MAX).copied().collect()
    }

    pub(super) fn done(&self, count: usize) {
        let mut queue = self.0.queue.lock();
        queue.ids.drain(..count);
        queue.indexed += count as u64;
        if queue.ids.len() <= BATCH_DOCUMENTS {
            queue.ids.shrink_to(BATCH_DOCUMENTS);
            queue.last_short = Some(Instant::now());
        }
        self.0.shrunk.raise();
    }

    /// Waits until `condition` holds, looking again after each update.
    pub(super) async fn until_indexed(&self, condition: impl FnMut() -> bool) {
        self.0.shrunk.until(condition).await;
    }

    /// Whether the indexer has lost its race with publishing, for now.
    pub(super) fn is_behind(&self) -> bool {
        let queue = self.0.queue.lock();
        let is_long = queue.ids.len() > BATCH_DOCUMENTS;
        !queue.is_recovered || (is_long && queue.last_short.is_none_or(|last| last.elapsed() > CATCH_UP_WAIT))
    }

    /// Hurries the indexer, and says whether it has soon indexed all that came before this call.
    pub(super) async fn catch_up(&self) -> bool {
        let Shared { queue, wanted, shrunk } = &*self.0;
        let mut target = None;
        let mut is_caught_up = || {
            let queue = &mut *queue.lock();
            if target.is_none() && queue.is_recovered {
                queue.awaited = *target.insert(queue.indexed + queue.ids.len() as u64);
                if !queue.ids.is_empty() {
                    wanted.raise();
                }
            }
            target.is_some_and(|target| queue.indexed >= target)
        };
        is_caught_up() || timeout(CATCH_UP_WAIT, shrunk.until(is_caught_up)).await.is_ok()
    }
}
