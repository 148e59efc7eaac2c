//! What is wrong with a store that is open.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use futures::{
    FutureExt,
    channel::oneshot,
    future::{self, Shared},
};
use netx_store::{Damage, FileId, StoreError};
use parking_lot::Mutex;

/// Whoever met a setback tries again within this, and so renews it if it lasts.
const SETBACK_SHOWN: Duration = Duration::from_secs(3);

pub(crate) struct Health {
    /// The damaged files that are still in use.
    damaged: Mutex<BTreeMap<FileId, Damage>>,
    /// The last write beside the journal that failed.
    setback: Mutex<Option<(Instant, StoreError)>>,
    fail: Mutex<Option<oneshot::Sender<StoreError>>>,
    failure: Shared<oneshot::Receiver<StoreError>>,
}

impl Default for Health {
    fn default() -> Self {
        let (fail, failure) = oneshot::channel();
        Self {
            damaged: Mutex::default(),
            setback: Mutex::default(),
            fail: Some(fail).into(),
            failure: failure.shared(),
        }
    }
}

impl Health {
    pub(super) fn note_damage(&self, file: FileId, damage: &Damage) {
        self.damaged.lock().insert(file, damage.clone());
    }

    pub(super) fn forget(&self, file: FileId) {
        self.damaged.lock().remove(&file);
    }

    pub(crate) fn damage(&self) -> Vec<Damage> {
        self.damaged.lock().values().cloned().collect()
    }

    pub(super) fn note_setback(&self, error: &StoreError) {
        *self.setback.lock() = Some((Instant::now(), error.clone()));
    }

    /// Says that the store will not work again until it is opened anew. Only the first cause is kept.
    pub(super) fn fail(&self, cause: StoreError) {
        if let Some(fail) = self.fail.lock().take() {
            tracing::error!("{cause}");
            fail.send(cause).ok();
        }
    }

    pub(super) fn failure(&self) -> Option<StoreError> {
        self.failure.clone().now_or_never()?.ok()
    }

    /// Ends with the cause, if the store ever fails for good.
    pub(crate) fn failed(&self) -> impl Future<Output = StoreError> + Send + use<> {
        self.failure.clone().then(async |cause| match cause {
            Ok(cause) => cause,
            Err(oneshot::Canceled) => future::pending().await,
        })
    }

    /// The gravest thing that is wrong now.
    pub(crate) fn check(&self) -> Result<(), StoreError> {
        let setback = self.setback.lock().clone().filter(|(at, _)| at.elapsed() < SETBACK_SHOWN);
        let damage = || self.damaged.lock().values().next().cloned().map(StoreError::NeedsRepair);
        self.failure().or(setback.map(|(_, error)| error)).or_else(damage).map_or(Ok(()), Err)
    }
}
