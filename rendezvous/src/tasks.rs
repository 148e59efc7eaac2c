//! Background tasks that end together, and a way for them to wait on each other.
//!
//! Nothing here draws a random number, as tokio's `watch` and unbiased `select!` do, so a simulation
//! replays exactly.

use std::sync::Arc;

use tokio::sync::{Notify, Semaphore, oneshot};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// The tasks of one node.
#[derive(Debug, Default)]
pub struct Tasks {
    stopping: CancellationToken,
    running: TaskTracker,
}

impl Tasks {
    /// Runs a task until it ends or the node stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.running.spawn(self.until_stopped(task));
    }

    /// Gives a future up when the node stops.
    pub fn until_stopped<F: Future>(&self, future: F) -> impl Future<Output = Option<F::Output>> + use<F> {
        let stopping = self.stopping.clone();
        async move {
            tokio::select! {
                biased;
                () = stopping.cancelled() => None,
                output = future => Some(output),
            }
        }
    }

    pub(crate) async fn stop(&self) {
        self.stopping.cancel();
        self.running.close();
        self.running.wait().await;
    }
}

/// Runs long jobs off the tasks' threads, in the order of asking.
#[derive(Clone, Debug)]
pub struct Aside {
    run: fn(Box<dyn FnOnce() + Send>),
    places: Arc<Semaphore>,
}

impl Aside {
    /// With two, one caller that always has a job keeps no other waiting.
    pub const AT_ONCE: usize = 2;

    pub(crate) fn new(run: fn(Box<dyn FnOnce() + Send>)) -> Self {
        Self { run, places: Arc::new(Semaphore::new(Self::AT_ONCE)) }
    }

    /// What a job returns, unless it was dropped.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (place, (done, outcome)) = (self.places.clone().acquire_owned().await, oneshot::channel());
        (self.run)(Box::new(move || {
            done.send(job()).ok();
            drop(place);
        }));
        outcome.await.ok()
    }
}

/// Says that some state has changed, to whoever waits for a condition on it.
#[derive(Debug, Default)]
pub struct Signal(Notify);

impl Signal {
    /// Wakes all who wait.
    pub fn raise(&self) {
        self.0.notify_waiters();
    }

    /// Waits until the condition holds, looking again each time the signal is raised.
    pub async fn until(&self, mut condition: impl FnMut() -> bool) {
        loop {
            let raised = self.0.notified();
            if condition() {
                return;
            }
            raised.await;
        }
    }
}

/// Waits for the first of two things.
pub async fn either(first: impl Future, second: impl Future) {
    tokio::select! {
        biased;
        _ = first => {}
        _ = second => {}
    }
}
