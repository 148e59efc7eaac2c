//! Workers that share a subscription, in the words of NATS JetStream.
//!
//! A subscription's `pool` reads its events into a `queue`, and lends each to one worker at a time.

mod pool;
mod queue;

use std::{fmt, num::NonZeroU32, sync::Arc, time::Duration};

use dashmap::DashMap;
use netx_dissemination::Dissemination;
use netx_store::{Store, Table, keys::delete_prefix};

use self::pool::Pool;
use crate::{
    Error, ErrorCode, Event, SubscriptionStatus,
    api::{
        consumer_lock::ConsumerLocks,
        dead_letters::{DeadLetters, prefix},
        lifecycle::Lifecycle,
    },
};

/// On what terms a worker takes events. Change the fields of [`Fetch::default`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fetch {
    /// How many it may have unacknowledged at once. It is 1 by default.
    pub batch: NonZeroU32,
    /// An event comes again if nothing is heard of it for this long, 30 s by default.
    pub ack_wait: Duration,
    /// An event is set aside once it has been tried so often, 5 times by default.
    pub max_deliver: NonZeroU32,
}

impl Default for Fetch {
    fn default() -> Self {
        Self {
            batch: NonZeroU32::MIN,
            ack_wait: Duration::from_secs(30),
            max_deliver: NonZeroU32::new(5).unwrap(),
        }
    }
}

/// An event that a worker is to handle.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// The event.
    pub event: Arc<Event>,
    /// Counts from 1, across restarts.
    pub attempt: u32,
}

/// One of those that share a subscription. When it is dropped, what it has not acknowledged goes to the others.
pub struct Worker {
    pool: Arc<Pool>,
    id: u64,
    fetch: Fetch,
    /// They are its own, and their attempt may not be on disk yet.
    lent: Vec<Delivery>,
    keeps_leases: bool,
    lifecycle: Arc<Lifecycle>,
}

impl Worker {
    /// The next events, once there are any and it has room. It fails once the subscription is removed or the node stops.
    ///
    /// No event is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Vec<Delivery>, Error> {
        let Self { pool, id, fetch, lent, lifecycle, .. } = self;
        lifecycle.while_running(pool.lend(*id, *fetch, lent)).await.map(|()| std::mem::take(lent))
    }

    /// Leaves, and lets its events wait for their acknowledgements all the same.
    #[cfg(feature = "http")]
    pub(crate) fn keep_leases(&mut self) {
        self.keeps_leases = true;
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.pool.leave(self.id, self.keeps_leases && self.lent.is_empty());
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("fetch", &self.fetch).finish_non_exhaustive()
    }
}

/// Those of all subscriptions that have been shared.
pub(crate) struct Pools {
    store: Arc<dyn Store>,
    dissemination: Arc<Dissemination>,
    locks: Arc<ConsumerLocks>,
    dead_letters: Arc<DeadLetters>,
    open: DashMap<String, Arc<Pool>>,
}

impl Pools {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        dissemination: Arc<Dissemination>,
        locks: Arc<ConsumerLocks>,
        dead_letters: Arc<DeadLetters>,
    ) -> Self {
        Self { store, dissemination, locks, dead_letters, open: DashMap::new() }
    }

    pub(crate) fn of(&self, name: &str) -> Result<Arc<Pool>, Error> {
        if let Some(pool) = self.open.get(name) {
            return Ok(pool.clone());
        }
        self.dissemination.subscription(name)?;
        let open = || Pool::open(name, self).map(Arc::new);
        Ok(self.open.entry(name.into()).or_try_insert_with(open)?.clone())
    }

    /// The pool of a subscription that has one, even if only on disk.
    fn shared(&self, name: &str) -> Result<Option<Arc<Pool>>, Error> {
        let is_shared = self.open.contains_key(name)
            || self.store.get(Table::Attempts, &pool::cursor_key(name))?.is_some();
        is_shared.then(|| self.of(name)).transpose()
    }

    /// Whether an event has gone to workers, and no lone consumer has taken over since.
    pub(crate) fn has_fetched(&self, name: &str, seq: u64) -> Result<bool, Error> {
        Ok(self.shared(name)?.is_some_and(|pool| pool.has_fetched(seq)))
    }

    pub(crate) async fn join(
        &self,
        name: &str,
        fetch: Fetch,
        lifecycle: Arc<Lifecycle>,
    ) -> Result<Worker, Error> {
        if fetch.ack_wait.is_zero() {
            return Err(Error::new(ErrorCode::BadRequest, "ack_wait must be longer than zero"));
        }
        let pool = self.of(name)?;
        let id = pool.join().await?;
        Ok(Worker { pool, id, fetch, lent: Vec::new(), keeps_leases: false, lifecycle })
    }

    pub(crate) fn describe(&self, status: &mut SubscriptionStatus) {
        if let Some(pool) = self.open.get(&status.name) {
            pool.describe(status);
        }
    }

    /// For a lone consumer, which starts after the events that have all been handled, or when a subscription is removed.
    pub(crate) fn forget(&self, name: &str) -> Result<(), Error> {
        self.open.remove(name);
        while !delete_prefix(&*self.store, Table::Attempts, &prefix(name))? {}
        Ok(())
    }
}
