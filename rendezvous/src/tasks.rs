//! Background tasks that end together, and a way for them to wait on each other.
//!
//! Nothing here draws a random number, as tokio's `watch` and unbiased `select!` do, so a simulation
//! replays exactly.

use tokio::sync::Notify;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// The tasks of one node.
#[derive(Clone, Debug, Default)]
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
