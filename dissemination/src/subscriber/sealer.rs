//! Runs the jobs that seal and compact received documents, off the tasks' threads.

use std::{sync::Arc, time::Duration};

use netx_rendezvous::{BlockingPool, Overlay, Signal, either};
use netx_store::StoreError;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::log::Bodies;
use crate::settings::SWEEP_INTERVAL;

const RETRY: Duration = Duration::from_secs(1);

pub(super) struct Sealer {
    bodies: Arc<Bodies>,
    pool: BlockingPool,
    /// Why the last job failed, if it did.
    failure: Mutex<Option<StoreError>>,
    /// Raised when the tail has filled, and when a job has ended.
    changed: Signal,
}

impl Sealer {
    pub(super) fn start(overlay: &Overlay, bodies: &Arc<Bodies>) -> Arc<Self> {
        let sealer = Arc::new(Self {
            bodies: bodies.clone(),
            pool: overlay.blocking.sibling(),
            failure: Mutex::default(),
            changed: Signal::default(),
        });
        overlay.tasks.spawn(sealer.clone().keep_sealing());
        sealer
    }

    async fn keep_sealing(self: Arc<Self>) {
        loop {
            either(self.changed.until(|| self.bodies.is_tail_full()), sleep(SWEEP_INTERVAL)).await;
            if let Err(error) = self.run_jobs().await {
                tracing::error!(%error, "cannot seal received documents");
                *self.failure.lock() = Some(error);
                self.changed.raise();
                sleep(RETRY).await;
            }
        }
    }

    async fn run_jobs(&self) -> Result<(), StoreError> {
        while let Some(job) = self.bodies.next_job()? {
            let outcome = self.pool.permit().await.run(|| job.run()).await;
            self.bodies.apply(outcome.ok_or_else(|| StoreError::Failed("the node is stopping".into()))??)?;
            *self.failure.lock() = None;
            self.changed.raise();
        }
        Ok(())
    }

    /// Call it after documents have been added.
    pub(super) fn wake(&self) {
        if self.bodies.is_tail_full() {
            self.changed.raise();
        }
    }

    /// Waits while sealing is far behind, which bounds the memory of the tail.
    pub(super) async fn until_room(&self) -> Result<(), StoreError> {
        self.changed.until(|| !self.bodies.is_overfull() || self.failure.lock().is_some()).await;
        self.failure.lock().clone().filter(|_| self.bodies.is_overfull()).map_or(Ok(()), Err)
    }
}
