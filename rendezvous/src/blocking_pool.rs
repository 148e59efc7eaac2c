//! Work that may take seconds, which is done off the tasks' threads and in the order of asking.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// With two, one caller that always has a job keeps no other waiting.
const JOBS_AT_ONCE: usize = 2;

pub(crate) type Run = Arc<dyn Fn(Box<dyn FnOnce() + Send>) + Send + Sync>;

/// Where long jobs queue.
#[derive(Clone)]
pub struct BlockingPool {
    run: Run,
    permits: Arc<Semaphore>,
}

/// The right to run one job. What the job needs in memory is best fetched only now.
pub struct Permit {
    run: Run,
    _held: OwnedSemaphorePermit,
}

impl BlockingPool {
    pub(crate) fn new(run: Run) -> Self {
        Self { run, permits: Arc::new(Semaphore::new(JOBS_AT_ONCE)) }
    }

    /// A pool that runs one job at a time, on the same threads, and waits for none of this one's.
    #[must_use]
    pub fn sibling(&self) -> Self {
        Self { run: self.run.clone(), permits: Arc::new(Semaphore::new(1)) }
    }

    /// Waits for those that asked earlier.
    pub async fn permit(&self) -> Permit {
        Permit {
            run: self.run.clone(),
            _held: self.permits.clone().acquire_owned().await.expect("it is never closed"),
        }
    }
}

impl Permit {
    /// What a job returns, unless the node stopped first.
    pub async fn run<T: Send + 'static>(self, job: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (done, outcome) = oneshot::channel();
        self.run.clone()(Box::new(move || {
            done.send(job()).ok();
            drop(self);
        }));
        outcome.await.ok()
    }
}
