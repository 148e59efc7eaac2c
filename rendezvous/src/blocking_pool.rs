//! Work that blocks, which is done off the tasks' threads and in the order of asking.

use std::sync::Arc;

use netx_store::StoreError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// How long a pool's jobs take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobLength {
    /// Mostly milliseconds, and somebody waits for each.
    Short,
    /// Up to seconds.
    Long,
}

/// Starts a job on a thread where it may block.
pub type RunBlocking = Arc<dyn Fn(JobLength, Box<dyn FnOnce() + Send>) + Send + Sync>;

/// Where jobs queue.
#[derive(Clone)]
pub struct BlockingPool {
    run: RunBlocking,
    length: JobLength,
    permits: Arc<Semaphore>,
}

/// The right to run one job. What the job needs in memory is best fetched only now.
pub struct Permit {
    run: RunBlocking,
    length: JobLength,
    _held: OwnedSemaphorePermit,
}

impl BlockingPool {
    /// One that runs so many jobs at once.
    pub fn new(run: RunBlocking, length: JobLength, jobs_at_once: usize) -> Self {
        Self { run, length, permits: Arc::new(Semaphore::new(jobs_at_once)) }
    }

    /// A pool that runs one job at a time, on the same threads, and waits for none of this one's.
    #[must_use]
    pub fn sibling(&self) -> Self {
        Self::new(self.run.clone(), self.length, 1)
    }

    /// Waits for a permit, and runs a job on the store.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let outcome = self.permit().await.run(job).await;
        outcome.unwrap_or_else(|| Err(StoreError::Failed("the node is stopping".into())))
    }

    /// Waits for those that asked earlier.
    pub async fn permit(&self) -> Permit {
        Permit {
            length: self.length,
            run: self.run.clone(),
            _held: self.permits.clone().acquire_owned().await.expect("it is never closed"),
        }
    }
}

impl Permit {
    /// What a job returns, unless the node stopped first.
    pub async fn run<T: Send + 'static>(self, job: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (done, outcome) = oneshot::channel();
        self.run.clone()(
            self.length,
            Box::new(move || {
                done.send(job()).ok();
                drop(self);
            }),
        );
        outcome.await.ok()
    }
}
