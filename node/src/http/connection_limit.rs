//! Bounds the number of connections, in such a way that strangers cannot crowd out those with a token.
//!
//! A connection waits until one of its requests is admitted, and only then counts towards the limit.
//! When too many are open, the one that has waited longest is closed.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::settings::bad_setting;
use crate::{Error, ErrorCode};

/// How many may wait even when every slot is taken, to be told so.
const SPARE: usize = 64;

pub(super) struct ConnectionLimit {
    served_max: usize,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    arrivals: u64,
    waiting: BTreeMap<u64, CancellationToken>,
    served: usize,
}

/// One connection's share of the limit, which is given up when this is dropped.
pub(super) struct Slot {
    connection_limit: Arc<ConnectionLimit>,
    arrival: u64,
    pub(super) evicted: CancellationToken,
}

impl ConnectionLimit {
    pub(super) fn new(served_max: usize) -> Result<Arc<Self>, Error> {
        if served_max == 0 {
            return Err(bad_setting("the limit on HTTP connections must be at least 1"));
        }
        Ok(Arc::new(Self { served_max, open: Mutex::default() }))
    }

    pub(super) fn enter(self: &Arc<Self>) -> Slot {
        let mut open = self.open.lock();
        let evicted = CancellationToken::new();
        if open.served + open.waiting.len() >= self.served_max.saturating_add(SPARE)
            && let Some((_, oldest)) = open.waiting.pop_first()
        {
            oldest.cancel();
        }
        open.arrivals += 1;
        let arrival = open.arrivals;
        open.waiting.insert(arrival, evicted.clone());
        Slot { connection_limit: self.clone(), arrival, evicted }
    }
}

impl Slot {
    /// Keeps the connection from being evicted, unless that would pass the limit.
    pub(super) fn claim(&self) -> Result<(), Error> {
        let mut open = self.connection_limit.open.lock();
        let served_max = self.connection_limit.served_max;
        let is_waiting = open.waiting.contains_key(&self.arrival);
        if self.evicted.is_cancelled() || is_waiting && open.served == served_max {
            let complaint = format!("the node is at its limit of {served_max} HTTP connections");
            return Err(Error::new(ErrorCode::LimitExceeded, complaint));
        }
        open.waiting.remove(&self.arrival);
        open.served += usize::from(is_waiting);
        Ok(())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut open = self.connection_limit.open.lock();
        if open.waiting.remove(&self.arrival).is_none() && !self.evicted.is_cancelled() {
            open.served -= 1;
        }
    }
}
