//! Where a publisher stands with one subscribing node.

use std::sync::atomic::{AtomicBool, Ordering};

use netx_rendezvous::Signal;
use netx_schemas::{
    NodeId, PairKey,
    deliver::{Report, WirePayload},
    delivery::{DeliveryHeader, Position},
    hints::Hints,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// With this much on its way to a node, more waits on disk, so that a slow node costs no memory.
const WINDOW_BYTES: usize = 16 << 20;

/// One entry of a session, as it is about to travel.
#[derive(Clone, Copy)]
pub(super) struct EntrySize {
    pub(super) count: u64,
    /// How much of the window it takes. A chunked payload takes all, since nothing may overtake it.
    pub(super) bytes: usize,
    pub(super) is_chunked: bool,
    pub(super) is_present: bool,
}

impl EntrySize {
    pub(super) fn of(wire_payload: &WirePayload, header: &DeliveryHeader) -> Self {
        let is_chunked = wire_payload.outline.is_some();
        let bytes = if is_chunked { WINDOW_BYTES } else { wire_payload.payload.bytes() + header.bytes() };
        Self { count: header.position.count, bytes, is_chunked, is_present: true }
    }
}

/// A row of `Table::Sessions`.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Offsets {
    /// The last entry filled.
    pub(crate) head: Position,
    /// The node has acknowledged this count.
    pub(crate) acknowledged: u64,
    /// What follows `acknowledged` has been sealed for its mailbox up to this count.
    pub(crate) deposited: u64,
    /// The entries up to here have been pruned.
    pub(crate) floor: Position,
    /// Roughly when the node last answered, or else when the session was opened.
    pub(crate) contact_us: u64,
}

pub(super) struct SessionState {
    pub(super) offsets: Offsets,
    /// Entries up to this count are on disk, and may be sent.
    pub(super) durable: u64,
    /// Entries up to this count are acknowledged or on their way.
    pub(super) sent: u64,
    pub(super) bytes_in_flight: usize,
    /// Entries up to this count are with the mailbox's holders.
    pub(super) handed_over: u64,
    /// Entries up to this count have been offered to them, taken or not.
    pub(super) offered: u64,
    /// The last entry in this run that has a large document.
    pub(super) last_chunked: u64,
    /// Since when something has been owed with no sign of progress.
    pub(super) waiting_since: Instant,
    /// None if the node should be asked at once where it stands.
    pub(super) last_exchange: Option<Instant>,
    /// Whether the node has a profile in the mirror, and so should hear that this publisher is alive.
    pub(super) is_subscribed: bool,
    /// From its last report, or else from a profile.
    pub(super) hints: Option<Hints>,
    /// Since `contact_us` was noted.
    pub(super) has_answered: bool,
    /// No entry was filled before this. Zero if the first ones may be blank.
    pub(super) oldest_us: u64,
}

pub(super) struct Session {
    pub(super) node: NodeId,
    /// None if its id is no key.
    pub(super) key: Option<PairKey>,
    /// That of the positions which it fills.
    pub(super) incarnation: u64,
    pub(super) state: Mutex<SessionState>,
    pub(super) changed: Signal,
    is_closed: AtomicBool,
    closed: Signal,
}

impl Session {
    pub(super) fn new(node: NodeId, key: Option<PairKey>, incarnation: u64, offsets: Offsets) -> Self {
        let state = SessionState {
            durable: offsets.head.count,
            sent: offsets.acknowledged,
            bytes_in_flight: 0,
            handed_over: 0,
            offered: 0,
            waiting_since: Instant::now(),
            last_chunked: 0,
            last_exchange: Some(Instant::now()),
            hints: None,
            is_subscribed: false,
            has_answered: false,
            oldest_us: 0,
            offsets,
        };
        Self {
            node,
            key,
            incarnation,
            state: Mutex::new(state),
            changed: Signal::default(),
            is_closed: false.into(),
            closed: Signal::default(),
        }
    }

    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        self.closed.raise();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub(super) async fn until_closed(&self) {
        self.closed.until(|| self.is_closed()).await;
    }

    pub(super) fn update<T>(&self, update: impl FnOnce(&mut SessionState) -> T) -> T {
        let output = update(&mut self.state.lock());
        self.changed.raise();
        output
    }

    pub(super) async fn until(&self, condition: impl Fn(&SessionState) -> bool) {
        self.changed.until(|| condition(&self.state.lock())).await;
    }
}

impl SessionState {
    /// The last count that needs no sending, because it is acknowledged or gone.
    pub(super) fn settled(&self) -> u64 {
        self.offsets.acknowledged.max(self.offsets.floor.count)
    }

    pub(super) fn owed(&self) -> u64 {
        self.durable.saturating_sub(self.settled())
    }

    pub(super) fn held_only_here(&self) -> u64 {
        self.durable.saturating_sub(self.settled().max(self.handed_over))
    }

    /// Notes that an entry is on disk. True if it is to go down a tree now, false if it has to wait.
    pub(super) fn mark_durable(
        &mut self,
        EntrySize { count, bytes, is_chunked, is_present }: EntrySize,
    ) -> bool {
        if is_chunked {
            self.last_chunked = count;
        }
        if self.owed() == 0 {
            self.waiting_since = Instant::now();
        }
        self.durable = self.durable.max(count);
        let goes_now = is_present && self.sent + 1 == count && self.bytes_in_flight < WINDOW_BYTES;
        if goes_now {
            self.reserve(count, bytes);
        }
        goes_now
    }

    pub(super) fn reserve(&mut self, through: u64, bytes: usize) {
        self.sent = through;
        self.bytes_in_flight += bytes;
    }

    /// Ends a batch. If it left a hole, nothing more goes down trees until the retransmitter has filled that.
    pub(super) fn release(&mut self, through: u64, bytes: usize) {
        self.bytes_in_flight -= bytes;
        if self.offsets.acknowledged < through {
            self.sent = self.sent.min(self.offsets.acknowledged);
        }
    }

    pub(super) fn acknowledge(&mut self, report: &Report) {
        let count = report.position.count;
        self.last_exchange = Some(Instant::now());
        self.hints = Some(report.hints);
        self.has_answered = true;
        if count > self.offsets.acknowledged || report.is_fetching {
            self.waiting_since = Instant::now();
        }
        if count > self.offsets.acknowledged {
            self.offsets.acknowledged = count;
            self.sent = self.sent.max(count);
        }
    }

    /// Goes back to where a node says it is, as after it was restored from a backup.
    pub(super) fn rewind(&mut self, count: u64) {
        self.offsets.acknowledged = count;
        self.offsets.deposited = count;
        self.sent = count;
        self.handed_over = count;
        self.offered = count;
        self.waiting_since = Instant::now();
    }
}
