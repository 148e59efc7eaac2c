//! The record that tells askers what this node may have while it is not running.
//!
//! A node can crash between a receipt and the announcement that follows. So its checkpoint says ahead of time until
//! when it may store documents, and a receipt waits for that. Most find it said already.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use netx_rendezvous::{Overlay, Rendezvous, Signal, Tasks, either};
use netx_schemas::{
    census::{Checkpoint, Digests},
    encode,
    shard::{Prefix, Slot, Topic},
};
use netx_store::{Clock, StoreError, documents::DocumentStore};
use parking_lot::Mutex;
use tokio::time::sleep;

/// The horizon is moved this long before a document would pass it, so that a steady publisher never waits.
const LEAD_US: u64 = 1_000_000;

/// A node that is cut off must go on publishing, so nobody waits for the holders longer than this.
const SETTLING_MAX: Duration = Duration::from_secs(2);

const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
struct Wanted {
    /// By then all stored documents have ended. It never moves back in one run.
    horizon_us: u64,
    stopped: Option<Digests>,
    /// Counts the changes.
    generation: u64,
}

/// Keeps a node's [`Checkpoint`] up to date.
pub struct Checkpointer {
    clock: Clock,
    tasks: Tasks,
    rendezvous: Arc<Rendezvous>,
    wanted: Mutex<Wanted>,
    changed: Signal,
    /// The generation and the horizon that the holders have.
    generation: AtomicU64,
    horizon_us: AtomicU64,
    settled: Signal,
}

impl Checkpointer {
    /// Where each member has its checkpoint.
    pub const SLOT: Slot = Slot::from_pair(0, 0);

    pub(crate) fn start(
        overlay: &Overlay,
        rendezvous: &Arc<Rendezvous>,
        documents: &DocumentStore,
    ) -> Arc<Self> {
        let mut horizon_us = 0;
        documents.coverage(|covered| horizon_us = covered.ends_us.max(horizon_us));
        let checkpointer = Arc::new(Self {
            clock: overlay.clock.clone(),
            tasks: overlay.tasks.clone(),
            rendezvous: rendezvous.clone(),
            wanted: Mutex::new(Wanted { horizon_us, stopped: None, generation: 1 }),
            changed: Signal::default(),
            generation: AtomicU64::default(),
            horizon_us: AtomicU64::default(),
            settled: Signal::default(),
        });
        overlay.tasks.spawn(checkpointer.clone().keep_writing());
        checkpointer
    }

    /// Moves the horizon past the end of a document, if need be.
    pub(crate) fn extend(&self, ends_us: u64) {
        let needed_us = ends_us.saturating_add(LEAD_US);
        if self.horizon_us.load(Ordering::Relaxed) >= needed_us {
            return;
        }
        let spare_us = LEAD_US.max(ends_us.saturating_sub(self.clock.now_us()) / 16);
        let mut wanted = self.wanted.lock();
        if wanted.horizon_us < needed_us {
            wanted.horizon_us = needed_us.saturating_add(spare_us);
            wanted.generation += 1;
            self.changed.raise();
        }
    }

    /// The same, and waits until the holders know.
    pub(crate) async fn cover(&self, ends_us: u64) {
        self.extend(ends_us);
        let is_covered = || self.horizon_us.load(Ordering::Relaxed) >= ends_us;
        if !is_covered() {
            // Boxed, since every receipt has this future and few come here.
            Box::pin(self.tasks.until_stopped(self.settled.until(is_covered))).await;
        }
    }

    /// Has the checkpoint written again, as when the records of collections have changed.
    pub fn renew(&self) {
        self.wanted.lock().generation += 1;
        self.changed.raise();
    }

    /// Says that the node is stopping, and will announce no more than this.
    pub(crate) fn close(&self, announced: Digests) {
        self.wanted.lock().stopped = Some(announced);
        self.renew();
    }

    /// Waits until the holders know of all changes so far.
    pub async fn settle(&self) {
        let generation = self.wanted.lock().generation;
        self.settled.until(|| self.generation.load(Ordering::Relaxed) >= generation).await;
    }

    async fn keep_writing(self: Arc<Self>) {
        loop {
            self.changed
                .until(|| self.wanted.lock().generation > self.generation.load(Ordering::Relaxed))
                .await;
            let wanted = *self.wanted.lock();
            let outcome = self.write(wanted).await;
            self.generation.store(wanted.generation, Ordering::Relaxed);
            self.horizon_us.store(wanted.horizon_us, Ordering::Relaxed);
            self.settled.raise();
            if let Err(error) = outcome {
                tracing::debug!(%error, "cannot write the checkpoint");
                sleep(RETRY).await;
                self.renew();
            }
        }
    }

    async fn write(&self, Wanted { horizon_us, stopped, .. }: Wanted) -> Result<(), StoreError> {
        let checkpoint = Checkpoint {
            stores_for_us: horizon_us.saturating_sub(self.clock.now_us()),
            collections: self.rendezvous.own_extent(Topic::Collections),
            stopped,
        };
        let ((), announced) = self.rendezvous.transact(|records| {
            records.announce(Topic::Checkpoints, Prefix::default(), Self::SLOT, encode(&checkpoint));
            Ok::<_, StoreError>(())
        })?;
        let mut outcome = Ok(());
        either(async { outcome = self.rendezvous.settle(&announced).await.map(drop) }, sleep(SETTLING_MAX))
            .await;
        outcome
    }
}
