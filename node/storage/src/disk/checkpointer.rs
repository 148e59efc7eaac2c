//! Moves rows from memory to the trees, and then lets go of the journal files that had them.
//!
//! A checkpoint does not take the latest state. It goes up to an earlier batch, and takes only the rows that have not
//! changed since. A row that is soon deleted, or that keeps being rewritten, thus never reaches a tree at all.

use std::{
    mem,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use netx_store::StoreError;
use parking_lot::Mutex;

use super::{
    error::At,
    files::Files,
    health::Health,
    journal::{Journal, Waiter, waiter},
    limits::Limits,
    manifest::Manifest,
    rows::Rows,
    trees::Trees,
    worker::Signal,
};

/// The journal keeps this many closed files' worth: a second of the heaviest load, which outlasts short-lived rows.
const JOURNAL_FILES_KEPT: u64 = 4;
const SPARE_FILES_MAX: usize = 2;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// How the rest of the store reaches the checkpointer.
#[derive(Default)]
pub(super) struct Requests {
    pub(super) signal: Signal,
    waiters: Mutex<Vec<Waiter>>,
}

impl Requests {
    /// Ends once the checkpointer has done what is due, or has failed to.
    pub(super) fn next_round(&self) -> BoxFuture<'static, Result<(), StoreError>> {
        let (waiter, outcome) = waiter();
        self.waiters.lock().push(waiter);
        self.signal.raise();
        outcome
    }
}

pub(super) struct Checkpointer {
    pub(super) path: PathBuf,
    pub(super) manifest: Manifest,
    pub(super) limits: Limits,
    pub(super) rows: Arc<Rows>,
    pub(super) trees: Arc<Trees>,
    pub(super) journal: Arc<Journal>,
    pub(super) files: Arc<Files>,
    pub(super) health: Arc<Health>,
}

/// The timer, which runs only while some batch is not checkpointed.
#[derive(Clone, Copy)]
struct Tick {
    at: Instant,
    /// The last batch at the tick before.
    through: u64,
}

impl Checkpointer {
    /// When the signal is closed, checkpoints everything and returns.
    pub(super) fn run(mut self, requests: &Requests) {
        let mut tick = None;
        let mut is_failing = false;
        while !requests.signal.is_closed() {
            let outcome = self.round(&mut tick);
            for waiter in mem::take(&mut *requests.waiters.lock()) {
                waiter.send(outcome.clone().map(drop)).ok();
            }
            if let (Err(error), false) = (&outcome, is_failing) {
                tracing::warn!("cannot checkpoint, and will keep trying: {error}");
            }
            is_failing = outcome.is_err();
            match outcome {
                Ok(true) => {}
                Ok(false) => requests.signal.wait(tick.map(|tick| tick.at)),
                Err(error) => {
                    self.health.note_setback(&error);
                    requests.signal.pause(Instant::now() + RETRY_PAUSE);
                }
            }
        }
        if let Err(error) = self.journal.close_file().and_then(|last| self.checkpoint(last, 0)) {
            tracing::warn!("cannot checkpoint, so the next start will replay the journal: {error}");
        }
    }

    /// Takes a checkpoint if one is due, and says whether it did.
    fn round(&mut self, tick: &mut Option<Tick>) -> Result<bool, StoreError> {
        let memtable = self.rows.memtable.lock();
        let last = memtable.last();
        let is_full = memtable.bytes() > self.limits.memtable_bytes;
        drop(memtable);
        let checkpointed = self.manifest.checkpointed;
        let now = Instant::now();
        let next_at = now + self.limits.upkeep_interval;

        match *tick {
            None if last > checkpointed => *tick = Some(Tick { at: next_at, through: checkpointed }),
            Some(Tick { at, through }) if at <= now => {
                let last = self.journal.close_file()?;
                let is_idle = last <= through.max(checkpointed);
                self.checkpoint(through, usize::from(!is_idle))?;
                *tick = (!is_idle).then_some(Tick { at: next_at, through: last });
                return Ok(true);
            }
            _ => {}
        }
        let older_half = is_full.then(|| checkpointed + (last - checkpointed).div_ceil(2));
        let excess = self.journal.folder.excess(JOURNAL_FILES_KEPT * self.limits.journal_file_bytes);
        let Some(through) = older_half.max(excess) else { return Ok(false) };
        self.checkpoint(through, SPARE_FILES_MAX).map(|()| true)
    }

    /// Makes the batches up to `through` needless, and keeps `spares_max` of their files for recycling.
    pub(super) fn checkpoint(&mut self, through: u64, spares_max: usize) -> Result<(), StoreError> {
        if through > self.manifest.checkpointed {
            self.check_room()?;
            // A crash must not leave a row in a tree and lose the rest of its batch.
            self.journal.sync_blocking()?;
            self.rows.move_to_trees(through)?;
            let manifest = Manifest {
                salt: self.manifest.salt,
                checkpointed: through,
                // Nor may it lose the batch for whose sake a row was left out.
                synced: self.journal.sync_blocking()?,
                trees: self.trees.iter().map(|(table, _)| table).collect(),
                next_file: self.files.next_id(),
            };
            manifest.write(&self.path)?;
            self.manifest = manifest;
        }
        Ok(self.journal.folder.retire(self.manifest.checkpointed, spares_max)?)
    }

    /// A failed ingestion leaves its file until the next start, and would take the room that the journal needs.
    fn check_room(&self) -> Result<(), StoreError> {
        let needed_bytes = self.rows.memtable.lock().bytes() as u64;
        let free_bytes = fs4::available_space(&self.path).at(&self.path)?;
        if free_bytes < needed_bytes { Err(StoreError::Full { free_bytes, needed_bytes }) } else { Ok(()) }
    }
}
