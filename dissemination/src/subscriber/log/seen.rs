//! Which of one publisher's publications a subscription has had, so that each arrives once.
//!
//! A number above all earlier ones is new, and that is nearly every one. For the rest there is the set of the numbers
//! whose events are stored. An event that is deleted leaves a mark in its place: one for all that retention took, and
//! one for all that had expired.

use std::collections::{BTreeMap, btree_map::Entry};

use netx_schemas::{NodeId, delivery::SubscriptionId};
use netx_store::{
    Salvage, Store, StoreError, Table, Transaction,
    keys::{Key, key, trailing_number},
};
use serde::{Deserialize, Serialize};

use super::chunk::{StoredEvent, StoredKind};

/// The latest numbers are written again with each transaction, so they move to a run once there are this many.
const LATEST_MAX: usize = 32;

/// Late numbers make a run longer. Past this it is split.
const RUN_MAX: usize = 1024;

/// A row of [`Table::Seen`]: numbers in order, each with a bit for each kind of event that it has given. It has those
/// up to its key that no earlier row has.
type Run = Vec<(u64, u8)>;

/// A row of [`Table::Heard`].
#[derive(Default, Serialize, Deserialize)]
struct Heard {
    /// Whatever comes with a lower number is late.
    highest: u64,
    /// Retention has taken events up to this number, so a repeat of one would not be recognised.
    forgotten: u64,
    /// Events have been deleted whose documents had expired by this time, on the publisher's clock. What expires no
    /// later is owed no more, whether or not it is a repeat.
    expired_us: u64,
    /// The numbers up to this are in runs.
    runs_through: u64,
    latest: Run,
}

/// What an event would be to a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Novelty {
    New,
    Late,
    Stale,
}

/// Why an event is deleted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Retention,
    Expiry,
}

/// The set, for the length of a transaction.
pub(crate) struct Seen<'a> {
    store: &'a (dyn Store + 'static),
    prefix: Key,
    heard: Heard,
    /// It had no row before.
    pub(super) is_new: bool,
    /// Those that have been read, by key.
    runs: BTreeMap<u64, OpenRun>,
}

struct OpenRun {
    numbers: Run,
    /// It is known to be the row for the numbers from this one on.
    from: u64,
    is_changed: bool,
}

fn bit(kind: StoredKind) -> u8 {
    match kind {
        StoredKind::Document { .. } => 1,
        StoredKind::Withdrawn(_) => 2,
        StoredKind::Overrun(_) => 4,
        StoredKind::Gap(_) => 0,
    }
}

fn search(run: &Run, number: u64) -> Result<usize, usize> {
    run.binary_search_by_key(&number, |&(number, _)| number)
}

impl<'a> Seen<'a> {
    pub(super) fn load(
        store: &'a (dyn Store + 'static),
        subscription: SubscriptionId,
        publisher: NodeId,
    ) -> Result<Self, StoreError> {
        let prefix = key(subscription).and(publisher);
        let heard = store.load(Table::Heard, &prefix)?;
        Ok(Self {
            store,
            prefix,
            is_new: heard.is_none(),
            heard: heard.unwrap_or_default(),
            runs: BTreeMap::new(),
        })
    }

    /// The run that has a number, or would.
    fn run(&mut self, number: u64, will_change: bool) -> Result<&mut Run, StoreError> {
        if number > self.heard.runs_through {
            return Ok(&mut self.heard.latest);
        }
        let known = self.runs.range(number..).next().filter(|(_, run)| run.from <= number);
        let (last, numbers) = match known {
            Some((&last, _)) => (last, Run::new()),
            None => match self.store.first_row(Table::Seen, &self.prefix, &key(number))? {
                Some((key, numbers)) => (trailing_number(&key), numbers),
                None => (self.heard.runs_through, Run::new()),
            },
        };
        let run = match self.runs.entry(last) {
            Entry::Occupied(run) => run.into_mut(),
            Entry::Vacant(place) => place.insert(OpenRun { numbers, from: number, is_changed: false }),
        };
        run.from = run.from.min(number);
        run.is_changed |= will_change;
        Ok(&mut run.numbers)
    }

    /// A replay may bring documents that are older than events which retention has taken.
    pub(crate) fn novelty(&mut self, event: &StoredEvent, is_replaying: bool) -> Result<Novelty, StoreError> {
        let Heard { highest, forgotten, expired_us, .. } = self.heard;
        let forgotten = if is_replaying { 0 } else { forgotten };
        if event.number > highest {
            return Ok(Novelty::New);
        }
        if event.number <= forgotten || event.end.is_some_and(|end| end.there_us <= expired_us) {
            return Ok(Novelty::Stale);
        }
        let run = self.run(event.number, false)?;
        let is_repeat = search(run, event.number).is_ok_and(|at| run[at].1 & bit(event.kind) != 0);
        Ok(if is_repeat { Novelty::Stale } else { Novelty::Late })
    }

    pub(super) fn insert(&mut self, event: &StoredEvent) -> Result<(), StoreError> {
        self.heard.highest = self.heard.highest.max(event.number);
        let run = self.run(event.number, true)?;
        match search(run, event.number) {
            Ok(at) => run[at].1 |= bit(event.kind),
            Err(at) => run.insert(at, (event.number, bit(event.kind))),
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, event: &StoredEvent, cause: Cause) -> Result<(), StoreError> {
        match event.end.filter(|_| cause == Cause::Expiry) {
            Some(end) => self.heard.expired_us = self.heard.expired_us.max(end.there_us),
            None => self.heard.forgotten = self.heard.forgotten.max(event.number),
        }
        let run = self.run(event.number, true)?;
        if let Ok(at) = search(run, event.number) {
            run[at].1 &= !bit(event.kind);
        }
        Ok(())
    }

    /// Raises the marks, for events that were deleted before this set was made.
    pub(crate) fn raise(&mut self, highest: u64, forgotten: u64) {
        self.heard.highest = self.heard.highest.max(highest);
        self.heard.forgotten = self.heard.forgotten.max(forgotten);
    }

    pub(super) fn write(mut self, rows: &mut Transaction<'_>) {
        let latest = &mut self.heard.latest;
        latest.retain(|&(_, kinds)| kinds != 0);
        if latest.len() >= LATEST_MAX {
            self.heard.runs_through = self.heard.highest;
            let run = OpenRun { numbers: std::mem::take(latest), from: 0, is_changed: true };
            self.runs.insert(self.heard.highest, run);
        }
        for (last, OpenRun { mut numbers, .. }) in self.runs.into_iter().filter(|(_, run)| run.is_changed) {
            numbers.retain(|&(_, kinds)| kinds != 0);
            let mut pieces = numbers.chunks(RUN_MAX);
            match pieces.next_back() {
                Some(piece) => rows.put(Table::Seen, self.prefix.clone().and(last), &piece),
                None => rows.delete(Table::Seen, self.prefix.clone().and(last)),
            }
            for piece in pieces {
                rows.put(Table::Seen, self.prefix.clone().and(piece[RUN_MAX - 1].0), &piece);
            }
        }
        rows.put(Table::Heard, self.prefix, &self.heard);
    }
}

/// For each publisher, the highest number that any subscription has had.
pub(crate) fn highest_numbers(store: &(dyn Store + 'static)) -> Result<BTreeMap<NodeId, u64>, StoreError> {
    let mut numbers = BTreeMap::new();
    for row in store.rows::<Heard>(Table::Heard, &[], &[]) {
        let (key, heard) = row?;
        let Some(&publisher) = key.last_chunk() else { continue };
        let highest = numbers.entry(NodeId(publisher)).or_default();
        *highest = heard.highest.max(*highest);
    }
    Ok(numbers)
}

/// Empties all the sets and keeps their marks, for a repair to insert the events that it has saved.
pub(super) fn clear_sets(salvage: &Salvage) -> Result<(), StoreError> {
    salvage.clear(Table::Seen)?;
    let mut rows = Transaction::new(&*salvage.store);
    for row in salvage.store.rows::<Heard>(Table::Heard, &[], &[]) {
        let (key, heard) = row?;
        rows.put(Table::Heard, key, &Heard { runs_through: 0, latest: Run::new(), ..heard });
    }
    salvage.store.commit(rows.into_batch())
}

/// Deletes the marks, unless some of the publisher's events are still stored. True if they are gone.
pub(crate) fn forget_publisher(
    rows: &mut Transaction<'_>,
    subscription: SubscriptionId,
    publisher: NodeId,
) -> Result<bool, StoreError> {
    let prefix = key(subscription).and(publisher);
    let heard: Heard = rows.load(Table::Heard, &prefix)?.unwrap_or_default();
    let is_empty = heard.latest.is_empty() && !rows.has_prefix(Table::Seen, &prefix)?;
    if is_empty {
        rows.delete(Table::Heard, prefix);
    }
    Ok(is_empty)
}
