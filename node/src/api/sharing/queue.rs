//! The unacknowledged events of a shared subscription: who has which, and which may go next.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{Delivery, Fetch};
use crate::{DocumentId, Event};

/// No more events are read while so many, or so many bytes of them, are unacknowledged.
const PENDING_MAX: usize = 10_000;
const PENDING_BYTES_MAX: usize = 64 << 20;

/// A longer wait is taken for this one, which an instant can hold.
const WAIT_MAX: Duration = Duration::from_hours(24 * 365);

#[derive(Clone, Copy)]
enum Place {
    /// Until a time, it is not for the worker that let it lapse if there are others.
    Ready {
        lapsed: Option<(u64, Instant)>,
    },
    Lent {
        worker: u64,
        fetch: Fetch,
        until: Instant,
    },
    Delayed {
        until: Instant,
    },
}

struct Pending {
    event: Arc<Event>,
    attempts: u32,
    /// Why the last attempt failed.
    failure: String,
    place: Place,
}

/// An event that has been tried too often, and why it last failed.
pub(super) type Exhausted = (Arc<Event>, String);

/// The documents that an event is about, and whether it changes what was said of any.
fn subjects(event: &Event) -> (Vec<DocumentId>, bool) {
    match event {
        Event::Document(document) => {
            ([&[document.id], &document.replaces[..]].concat(), !document.replaces.is_empty())
        }
        Event::Withdrawn { id, .. } => (vec![*id], true),
        Event::Overrun { id, .. } => (vec![*id], false),
        Event::Gap { .. } => (Vec::new(), false),
    }
}

fn bytes(event: &Event) -> usize {
    if let Event::Document(document) = event { 2 * document.xml.len() } else { 0 }
}

#[derive(Default)]
pub(super) struct Queue {
    pending: BTreeMap<u64, Pending>,
    ready: BTreeSet<u64>,
    /// The events that are lent or delayed, by when that ends.
    deadlines: BTreeSet<(Instant, u64)>,
    /// How many each worker has.
    lent: HashMap<u64, u32>,
    /// The events about each document, each after whether it is a correction.
    about: BTreeSet<(DocumentId, bool, u64)>,
    bytes: usize,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.pending.len()
    }

    pub(super) fn first(&self) -> Option<u64> {
        self.pending.keys().next().copied()
    }

    pub(super) fn room(&self) -> usize {
        if self.bytes < PENDING_BYTES_MAX { PENDING_MAX.saturating_sub(self.len()) } else { 0 }
    }

    /// How many more a worker may have.
    pub(super) fn credit(&self, worker: u64, fetch: Fetch) -> usize {
        fetch.batch.get().saturating_sub(self.lent.get(&worker).copied().unwrap_or(0)) as usize
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|&(until, _)| until)
    }

    pub(super) fn push(&mut self, event: Event, attempts: u32) {
        let seq = event.seq();
        let (ids, corrects) = subjects(&event);
        self.about.extend(ids.into_iter().map(|id| (id, corrects, seq)));
        self.bytes += bytes(&event);
        self.ready.insert(seq);
        let failure =
            if attempts > 0 { "the node stopped while it was being handled".into() } else { String::new() };
        self.pending.insert(
            seq,
            Pending { event: event.into(), attempts, failure, place: Place::Ready { lapsed: None } },
        );
    }

    /// Takes an event out of the indexes of its place.
    fn vacate(&mut self, seq: u64) {
        match self.pending.get(&seq).map(|pending| pending.place) {
            Some(Place::Lent { worker, until, .. }) => {
                self.deadlines.remove(&(until, seq));
                if let Some(count @ 2..) = self.lent.remove(&worker) {
                    self.lent.insert(worker, count - 1);
                }
            }
            Some(Place::Delayed { until }) => drop(self.deadlines.remove(&(until, seq))),
            _ => drop(self.ready.remove(&seq)),
        }
    }

    fn put(&mut self, seq: u64, place: Place) -> Option<&mut Pending> {
        self.vacate(seq);
        let pending = self.pending.get_mut(&seq)?;
        pending.place = place;
        match place {
            Place::Ready { .. } => drop(self.ready.insert(seq)),
            Place::Delayed { until } => drop(self.deadlines.insert((until, seq))),
            Place::Lent { worker, until, .. } => {
                self.deadlines.insert((until, seq));
                *self.lent.entry(worker).or_default() += 1;
            }
        }
        Some(pending)
    }

    /// True if it was pending.
    pub(super) fn remove(&mut self, seq: u64) -> bool {
        self.vacate(seq);
        let Some(Pending { event, .. }) = self.pending.remove(&seq) else { return false };
        let (ids, corrects) = subjects(&event);
        ids.into_iter().for_each(|id| _ = self.about.remove(&(id, corrects, seq)));
        self.bytes -= bytes(&event);
        true
    }

    fn fail(&mut self, seq: u64, place: Place, failure: &str) {
        self.put(seq, place).into_iter().for_each(|pending| failure.clone_into(&mut pending.failure));
    }

    /// A correction waits for all earlier events about its documents, and any event waits for an earlier correction.
    fn is_blocked(&self, event: &Event) -> bool {
        let (ids, corrects) = subjects(event);
        let has_earlier =
            |id, kind| self.about.range((id, kind, 0)..(id, kind, event.seq())).next().is_some();
        ids.into_iter().any(|id| has_earlier(id, true) || corrects && has_earlier(id, false))
    }

    pub(super) fn expire(&mut self, now: Instant) {
        while let Some(&(_, seq)) = self.deadlines.first().filter(|(until, _)| *until <= now) {
            match self.pending[&seq].place {
                Place::Lent { worker, fetch, .. } => {
                    let lapsed = Some((worker, now + fetch.ack_wait.min(WAIT_MAX)));
                    self.fail(seq, Place::Ready { lapsed }, "it was not acknowledged in time");
                }
                _ => drop(self.put(seq, Place::Ready { lapsed: None })),
            }
        }
    }

    /// Lends a worker what it has credit for. Those that are exhausted stay, for the caller to remove.
    pub(super) fn lend(
        &mut self,
        worker: u64,
        fetch: Fetch,
        is_alone: bool,
        now: Instant,
    ) -> (Vec<Delivery>, Vec<Exhausted>) {
        let may_go = |seq: &&u64| {
            let Pending { event, place, .. } = &self.pending[seq];
            let is_for_others = matches!(*place, Place::Ready { lapsed: Some((last, until)) } if last == worker && now < until);
            (is_alone || !is_for_others) && !self.is_blocked(event)
        };
        let chosen =
            Vec::from_iter(self.ready.iter().filter(may_go).take(self.credit(worker, fetch)).copied());
        let mut lent = Vec::new();
        let mut exhausted = Vec::new();
        for seq in chosen {
            let Pending { event, attempts, failure, .. } = &self.pending[&seq];
            if *attempts >= fetch.max_deliver.get() {
                exhausted.push((event.clone(), failure.clone()));
            } else if let Some(pending) =
                self.put(seq, Place::Lent { worker, fetch, until: now + fetch.ack_wait.min(WAIT_MAX) })
            {
                pending.attempts += 1;
                lent.push(Delivery { event: pending.event.clone(), attempt: pending.attempts });
            }
        }
        (lent, exhausted)
    }

    pub(super) fn extend(&mut self, seq: u64, now: Instant) {
        if let Some(&Pending { place: Place::Lent { worker, fetch, .. }, .. }) = self.pending.get(&seq) {
            self.put(seq, Place::Lent { worker, fetch, until: now + fetch.ack_wait.min(WAIT_MAX) });
        }
    }

    /// It stays if it is exhausted, for the caller to remove.
    pub(super) fn refuse(
        &mut self,
        seq: u64,
        attempt: Option<u32>,
        failure: &str,
        delay: Duration,
        now: Instant,
    ) -> Option<Exhausted> {
        let pending =
            self.pending.get(&seq).filter(|it| attempt.is_none_or(|attempt| attempt == it.attempts))?;
        if matches!(pending.place, Place::Lent { fetch, .. } if pending.attempts >= fetch.max_deliver.get()) {
            return Some((pending.event.clone(), failure.into()));
        }
        self.fail(seq, Place::Delayed { until: now + delay.min(WAIT_MAX) }, failure);
        None
    }

    /// Takes back all that a worker has.
    pub(super) fn release(&mut self, leaver: u64) {
        let is_its =
            |seq: &u64| matches!(self.pending[seq].place, Place::Lent { worker, .. } if worker == leaver);
        for seq in Vec::from_iter(self.deadlines.iter().map(|&(_, seq)| seq).filter(is_its)) {
            self.fail(seq, Place::Ready { lapsed: None }, "its consumer's connection closed");
        }
    }
}
