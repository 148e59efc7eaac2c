//! A subscription has one consumer at a time: a reader that acknowledges, or a webhook.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

/// What the readers of one subscription share.
#[derive(Clone, Default)]
pub(crate) struct ConsumerLock {
    pub(crate) consumer: Arc<Mutex<()>>,
    /// Readers must not carry on into a later subscription of the same name.
    pub(crate) removed: CancellationToken,
}

/// By subscription.
#[derive(Default)]
pub(crate) struct ConsumerLocks(DashMap<String, ConsumerLock>);

impl ConsumerLocks {
    pub(crate) fn of(&self, name: &str) -> ConsumerLock {
        self.0.entry(name.into()).or_default().clone()
    }

    pub(crate) fn close(&self, name: &str) {
        if let Some((_, lock)) = self.0.remove(name) {
            lock.removed.cancel();
        }
    }
}
