//! Runs the document store's jobs. Sealing has a task of its own, since publishers wait for it and not for a merge.

use std::{sync::Arc, time::Duration};

use netx_rendezvous::{BlockingPool, Overlay, Signal, either};
use netx_store::{
    Store, StoreError,
    documents::{DocumentStore, Job},
};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{audiences, settings::SWEEP_INTERVAL};

const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Upkeep {
    documents: Arc<DocumentStore>,
    store: Arc<dyn Store>,
    /// Held from planning a seal until it is applied.
    sealing: tokio::sync::Mutex<()>,
    sealer: BlockingPool,
    merger: BlockingPool,
    /// Why the last seal failed, if it did.
    failure: Mutex<Option<StoreError>>,
    /// Raised when documents are added or a seal has failed, and with `reshaped`.
    changed: Arc<Signal>,
    /// Notified when there may be a job for the merger.
    reshaped: Arc<tokio::sync::Notify>,
}

impl Upkeep {
    pub(crate) fn start(overlay: &Overlay, documents: &Arc<DocumentStore>) -> Arc<Self> {
        let upkeep = Arc::new(Self {
            documents: documents.clone(),
            store: overlay.store.clone(),
            sealing: Default::default(),
            sealer: overlay.blocking.sibling(),
            merger: overlay.blocking.sibling(),
            failure: Mutex::default(),
            changed: Arc::default(),
            reshaped: Arc::default(),
        });
        let changed = upkeep.changed.clone();
        let reshaped = upkeep.reshaped.clone();
        documents.on_change(move |change| {
            changed.raise();
            if change.added.is_empty() && change.removed.is_empty() || change.is_coverage_new {
                reshaped.notify_one();
            }
        });
        overlay.tasks.spawn(upkeep.clone().keep_sealing());
        overlay.tasks.spawn(upkeep.clone().keep_merging());
        upkeep
    }

    async fn run(&self, job: Job, pool: &BlockingPool) -> Result<(), StoreError> {
        let outcome = pool.permit().await.run(|| job.run()).await;
        let outcome = outcome.ok_or_else(|| StoreError::Failed("the node is stopping".into()))??;
        self.documents.apply(outcome, |rows, numbers| audiences::forget(&*self.store, rows, numbers))
    }

    /// Seals for as long as that is due, or with `is_forced` until the tail is empty.
    pub(crate) async fn seal(&self, is_forced: bool) -> Result<(), StoreError> {
        let _sealing = self.sealing.lock().await;
        while let Some(job) = self.documents.next_seal(is_forced)? {
            self.run(job, &self.sealer).await?;
            *self.failure.lock() = None;
        }
        Ok(())
    }

    async fn keep_sealing(self: Arc<Self>) {
        loop {
            either(self.changed.until(|| self.documents.is_tail_full()), sleep(SWEEP_INTERVAL)).await;
            if let Err(error) = self.seal(false).await {
                tracing::error!(%error, "cannot seal a segment");
                *self.failure.lock() = Some(error);
                self.changed.raise();
                sleep(RETRY).await;
            }
        }
    }

    async fn keep_merging(self: Arc<Self>) {
        loop {
            let work = async {
                while let Some(job) = self.documents.next_job()? {
                    self.run(job, &self.merger).await?;
                }
                Ok::<_, StoreError>(())
            };
            match work.await {
                Ok(()) => either(self.reshaped.notified(), sleep(SWEEP_INTERVAL)).await,
                Err(error) => {
                    tracing::error!(%error, "cannot merge, index or delete a segment");
                    sleep(SWEEP_INTERVAL).await;
                }
            }
        }
    }

    /// Waits while sealing is far behind, which bounds the memory of the tail.
    pub(crate) async fn until_room(&self) -> Result<(), StoreError> {
        self.changed.until(|| !self.documents.is_overfull() || self.failure.lock().is_some()).await;
        self.failure.lock().clone().filter(|_| self.documents.is_overfull()).map_or(Ok(()), Err)
    }
}
