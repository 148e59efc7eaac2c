//! One shared subscription.
//!
//! On disk it is a cursor, and a row for each event up to that which is not handled. An attempt is on disk before its
//! event is given out. The subscription itself is acknowledged up to the first event that is not handled.

use std::{future::pending, sync::Arc, time::Duration};

use netx_dissemination::Dissemination;
use netx_store::{Batch, Store, Table, keys::trailing_number};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedMutexGuard},
    time::{Instant, timeout, timeout_at},
};

use super::{
    Delivery, Fetch, Pools,
    queue::{Exhausted, Queue},
};
use crate::{
    Error, ErrorCode, Event, GapReason, SubscriptionStatus,
    api::{
        consumer_lock::ConsumerLock,
        dead_letters::{DeadLetters, REASON_BYTES_MAX, key, prefix},
        events::CONSUMER_LOCK_WAIT,
    },
};

/// No event has the number 0.
pub(super) fn cursor_key(name: &str) -> Vec<u8> {
    key(name, 0)
}

#[derive(Default)]
struct State {
    queue: Queue,
    /// The last event that has been read into the queue.
    cursor: u64,
    workers: usize,
    last_worker: u64,
    /// Held while there are workers.
    consuming: Option<OwnedMutexGuard<()>>,
}

impl State {
    /// All events up to this are handled.
    fn floor(&self) -> u64 {
        self.queue.first().map_or(self.cursor, |first| first - 1)
    }
}

pub(crate) struct Pool {
    name: String,
    store: Arc<dyn Store>,
    dissemination: Arc<Dissemination>,
    dead_letters: Arc<DeadLetters>,
    lock: ConsumerLock,
    joining: tokio::sync::Mutex<()>,
    /// Held through each change on disk.
    state: Mutex<State>,
    changed: Notify,
}

impl Pool {
    pub(super) fn open(name: &str, pools: &Pools) -> Result<Self, Error> {
        let Pools { store, dissemination, dead_letters, locks, .. } = pools;
        let mut state = State::default();
        let acknowledged = dissemination.subscription(name)?.acknowledged;
        let mut stale = Batch::default();
        for row in store.rows::<u64>(Table::Attempts, &prefix(name), &[]) {
            let (row, value) = row?;
            match trailing_number(&row) {
                0 => state.cursor = value,
                seq if seq <= acknowledged => stale.delete(Table::Attempts, row),
                seq => match dissemination.events(name, seq - 1, 1)?.pop().filter(|stored| stored.seq == seq)
                {
                    None => {
                        state.queue.push(Event::Gap { seq, publisher: None, reason: GapReason::Retention }, 0)
                    }
                    Some(stored) => match Event::from_stored(stored)? {
                        Some(event) => state.queue.push(event, value as u32),
                        None => stale.delete(Table::Attempts, row),
                    },
                },
            }
        }
        store.commit(stale)?;
        state.cursor = state.cursor.max(acknowledged);
        Ok(Self {
            name: name.into(),
            store: store.clone(),
            dissemination: dissemination.clone(),
            dead_letters: dead_letters.clone(),
            lock: locks.of(name),
            joining: Default::default(),
            state: state.into(),
            changed: Notify::new(),
        })
    }

    /// Returns the new worker's number.
    pub(super) async fn join(&self) -> Result<u64, Error> {
        let _joining = self.joining.lock().await;
        let mut consuming = None;
        loop {
            if let Some(id) = self.admit(consuming.take())? {
                return Ok(id);
            }
            let taken = |_| {
                Error::new(
                    ErrorCode::HasConsumer,
                    format!("the subscription {:?} has a consumer that does not share", self.name),
                )
            };
            consuming = Some(
                timeout(CONSUMER_LOCK_WAIT, self.lock.consumer.clone().lock_owned()).await.map_err(taken)?,
            );
        }
    }

    /// None if the pool must first get the consumer lock.
    fn admit(&self, consuming: Option<OwnedMutexGuard<()>>) -> Result<Option<u64>, Error> {
        let state = &mut *self.state.lock();
        if consuming.is_some() {
            // A webhook may have been the consumer meanwhile.
            let acknowledged = self.dissemination.subscription(&self.name)?.acknowledged;
            let mut batch = Batch::default();
            while let Some(seq) = state.queue.first().filter(|&seq| seq <= acknowledged) {
                state.queue.remove(seq);
                batch.delete(Table::Attempts, key(&self.name, seq));
            }
            self.store.commit(batch)?;
            state.cursor = state.cursor.max(acknowledged);
            state.consuming = consuming;
        }
        Ok(state.consuming.is_some().then(|| {
            state.workers += 1;
            state.last_worker += 1;
            state.last_worker
        }))
    }

    pub(super) fn leave(&self, worker: u64, keeps_leases: bool) {
        let mut state = self.state.lock();
        if !keeps_leases {
            state.queue.release(worker);
        }
        state.workers -= 1;
        if state.workers == 0 {
            state.consuming = None;
        }
        self.changed.notify_waiters();
    }

    pub(super) fn has_fetched(&self, seq: u64) -> bool {
        let state = self.state.lock();
        state.workers > 0 || seq <= state.cursor
    }

    pub(super) fn describe(&self, status: &mut SubscriptionStatus) {
        let state = self.state.lock();
        status.workers = state.workers;
        status.unhandled =
            status.unhandled.min(state.queue.len() as u64 + status.last_seq.saturating_sub(state.cursor));
    }

    /// Waits until a worker has some events, whose attempts are on disk.
    pub(super) async fn lend(
        &self,
        worker: u64,
        fetch: Fetch,
        lent: &mut Vec<Delivery>,
    ) -> Result<(), Error> {
        while lent.is_empty() {
            let changed = self.changed.notified();
            let (has_settled_any, deadline, awaited) = {
                let state = &mut *self.state.lock();
                let has_settled_any = self.try_lend(state, worker, fetch, lent)?;
                let wants_more = state.queue.credit(worker, fetch) > 0 && state.queue.room() > 0;
                // An event that lapsed here is for this worker again after as long.
                let latest = Instant::now() + fetch.ack_wait.min(Duration::from_secs(60));
                (
                    has_settled_any,
                    state.queue.next_deadline().map_or(latest, |it| it.min(latest)),
                    wants_more.then_some(state.cursor),
                )
            };
            if has_settled_any {
                self.flush().await?;
            } else if lent.is_empty() {
                let arrival = async {
                    let Some(cursor) = awaited else { return pending().await };
                    self.dissemination.wait_for_events(&self.name, cursor).await
                };
                tokio::select! {
                    () = self.lock.removed.cancelled() => {
                        let complaint = format!("the subscription {:?} has been removed", self.name);
                        return Err(Error::new(ErrorCode::UnknownSubscription, complaint));
                    }
                    arrival = arrival => arrival?,
                    _ = timeout_at(deadline, changed) => {}
                }
            }
        }
        Ok(self.store.sync().await?)
    }

    /// True if it has skipped an event, or set one aside.
    fn try_lend(
        &self,
        state: &mut State,
        worker: u64,
        fetch: Fetch,
        lent: &mut Vec<Delivery>,
    ) -> Result<bool, Error> {
        let now = Instant::now();
        let deadline = state.queue.next_deadline();
        state.queue.expire(now);
        if state.queue.next_deadline() != deadline {
            self.changed.notify_waiters();
        }
        let mut has_settled_any = false;
        loop {
            let (more, exhausted) = state.queue.lend(worker, fetch, state.workers == 1, now);
            let mut batch = Batch::default();
            for Delivery { event, attempt } in &more {
                batch.put(Table::Attempts, key(&self.name, event.seq()), &u64::from(*attempt));
            }
            lent.extend(more);
            self.store.commit(batch)?;
            has_settled_any |= !exhausted.is_empty();
            self.set_aside(state, exhausted)?;
            let wanted = state.queue.credit(worker, fetch).min(state.queue.room());
            let stored = if wanted > 0 {
                self.dissemination.events(&self.name, state.cursor, wanted)?
            } else {
                Vec::new()
            };
            if stored.is_empty() {
                return Ok(has_settled_any);
            }
            has_settled_any |= self.read(state, stored)?;
        }
    }

    /// True if it has skipped any.
    fn read(&self, state: &mut State, stored: Vec<netx_dissemination::Event>) -> Result<bool, Error> {
        let count = stored.len();
        let cursor = stored.last().map_or(state.cursor, |last| last.seq);
        let events: Vec<_> = stored
            .into_iter()
            .filter_map(|it| Event::from_stored(it).transpose())
            .collect::<Result<_, _>>()?;
        let mut batch = Batch::default();
        batch.put(Table::Attempts, cursor_key(&self.name), &cursor);
        events.iter().for_each(|event| batch.put(Table::Attempts, key(&self.name, event.seq()), &0_u64));
        self.store.commit(batch)?;
        state.cursor = cursor;
        let has_skipped = events.len() < count;
        events.into_iter().for_each(|event| state.queue.push(event, 0));
        Ok(has_skipped)
    }

    fn settle(&self, state: &mut State, seqs: &[u64]) -> Result<(), Error> {
        let mut batch = Batch::default();
        seqs.iter()
            .filter(|&&seq| seq > 0)
            .for_each(|&seq| batch.delete(Table::Attempts, key(&self.name, seq)));
        self.store.commit(batch)?;
        if seqs.iter().filter(|&&seq| state.queue.remove(seq)).count() > 0 {
            self.changed.notify_waiters();
        }
        Ok(())
    }

    fn set_aside(&self, state: &mut State, exhausted: Vec<Exhausted>) -> Result<(), Error> {
        exhausted.into_iter().try_for_each(|(event, failure)| {
            self.dead_letters.put(&self.name, &event, &failure)?;
            self.settle(state, &[event.seq()])
        })
    }

    async fn flush(&self) -> Result<(), Error> {
        let floor = self.state.lock().floor();
        Ok(self.dissemination.acknowledge(&self.name, floor).await?)
    }

    fn check(state: &State, seqs: &[u64]) -> Result<(), Error> {
        let unknown = seqs.iter().find(|&&seq| seq > state.cursor);
        unknown.map_or(Ok(()), |seq| {
            Err(Error::new(ErrorCode::UnknownEvent, format!("event {seq} has not been fetched")))
        })
    }

    pub(crate) async fn ack(&self, seqs: &[u64]) -> Result<(), Error> {
        {
            let state = &mut *self.state.lock();
            Self::check(state, seqs)?;
            self.settle(state, seqs)?;
        }
        self.flush().await
    }

    pub(crate) async fn nak(
        &self,
        seqs: &[u64],
        attempt: Option<u32>,
        failure: &str,
        delay: Duration,
    ) -> Result<(), Error> {
        {
            let state = &mut *self.state.lock();
            Self::check(state, seqs)?;
            let failure = &failure[..failure.floor_char_boundary(REASON_BYTES_MAX)];
            let exhausted = seqs
                .iter()
                .filter_map(|&seq| state.queue.refuse(seq, attempt, failure, delay, Instant::now()))
                .collect();
            self.changed.notify_waiters();
            self.set_aside(state, exhausted)?;
        }
        self.flush().await
    }

    pub(crate) fn extend(&self, seqs: &[u64]) {
        let mut state = self.state.lock();
        seqs.iter().for_each(|&seq| state.queue.extend(seq, Instant::now()));
    }
}
