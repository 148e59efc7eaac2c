//! Where a publisher stands with one subscribing node.

use std::collections::BTreeMap;

use netx_rendezvous::Signal;
use netx_schemas::{
    NodeId,
    carry::{Freight, Report},
    delivery::{Position, Slip, SubscriptionId},
    hints::Hints,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// With this much on its way to a node, more waits on disk, so that a slow node costs no memory.
const WINDOW_BYTES: usize = 16 << 20;

/// One place of a link, as it is about to travel.
#[derive(Clone, Copy)]
pub(super) struct Passage {
    pub(super) count: u64,
    /// How much of the window it takes. Chunked freight takes all, since nothing may overtake it.
    pub(super) bytes: usize,
    pub(super) is_chunked: bool,
    pub(super) is_present: bool,
}

impl Passage {
    pub(super) fn of(freight: &Freight, slip: &Slip) -> Self {
        let is_chunked = freight.outline.is_some();
        let bytes = if is_chunked { WINDOW_BYTES } else { freight.load.bytes() + slip.bytes() };
        Self { count: slip.position.count, bytes, is_chunked, is_present: true }
    }
}

/// A row of `Table::Links`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// The last place filled.
    pub(super) head: Position,
    /// The node has acknowledged this count.
    pub(super) acknowledged: u64,
    /// What follows `acknowledged` has been sealed for its mailbox up to this count.
    pub(super) deposited: u64,
    /// The last place that has been pruned.
    pub(super) floor: Position,
    /// The last pruned count for each subscription, to tell it if it lacks any.
    pub(super) pruned: BTreeMap<SubscriptionId, u64>,
}

pub(super) struct LinkState {
    pub(super) ledger: Ledger,
    /// Places up to this count are on disk, and may be sent.
    pub(super) durable: u64,
    /// Places up to this count are acknowledged or on their way.
    pub(super) sent: u64,
    pub(super) bytes_in_flight: usize,
    /// Places up to this count are with the mailbox's holders.
    pub(super) handed_over: u64,
    /// Places up to this count have been offered to them, taken or not.
    pub(super) offered: u64,
    /// The last place in this run that has a large document.
    pub(super) last_chunked: u64,
    /// Since when something has been owed with no sign of progress.
    pub(super) waiting_since: Instant,
    /// None if the node should be asked at once where it stands.
    pub(super) last_exchange: Option<Instant>,
    /// Whether the node has a profile in the mirror, and so should hear that this publisher is alive.
    pub(super) is_subscribed: bool,
    /// From its last report, or else from a profile.
    pub(super) hints: Option<Hints>,
}

pub(super) struct Link {
    pub(super) node: NodeId,
    pub(super) state: Mutex<LinkState>,
    pub(super) changed: Signal,
}

impl Link {
    pub(super) fn new(node: NodeId, ledger: Ledger) -> Self {
        let state = LinkState {
            durable: ledger.head.count,
            sent: ledger.acknowledged,
            bytes_in_flight: 0,
            handed_over: 0,
            offered: 0,
            waiting_since: Instant::now(),
            last_chunked: 0,
            last_exchange: Some(Instant::now()),
            hints: None,
            is_subscribed: false,
            ledger,
        };
        Self { node, state: Mutex::new(state), changed: Signal::default() }
    }

    pub(super) fn update<T>(&self, update: impl FnOnce(&mut LinkState) -> T) -> T {
        let output = update(&mut self.state.lock());
        self.changed.raise();
        output
    }

    pub(super) async fn until(&self, condition: impl Fn(&LinkState) -> bool) {
        self.changed.until(|| condition(&self.state.lock())).await;
    }
}

impl LinkState {
    /// The last count that needs no sending, because it is acknowledged or gone.
    pub(super) fn settled(&self) -> u64 {
        self.ledger.acknowledged.max(self.ledger.floor.count)
    }

    pub(super) fn owed(&self) -> u64 {
        self.durable.saturating_sub(self.settled())
    }

    pub(super) fn held_only_here(&self) -> u64 {
        self.durable.saturating_sub(self.settled().max(self.handed_over))
    }

    /// Notes that a place is on disk. True if it is to go down a tree now, false if it has to wait.
    pub(super) fn release(&mut self, Passage { count, bytes, is_chunked, is_present }: Passage) -> bool {
        if is_chunked {
            self.last_chunked = count;
        }
        if self.owed() == 0 {
            self.waiting_since = Instant::now();
        }
        self.durable = self.durable.max(count);
        let goes_now = is_present && self.sent + 1 == count && self.bytes_in_flight < WINDOW_BYTES;
        if goes_now {
            self.take_off(count, bytes);
        }
        goes_now
    }

    pub(super) fn take_off(&mut self, through: u64, bytes: usize) {
        self.sent = through;
        self.bytes_in_flight += bytes;
    }

    /// Ends a flight. If it left a hole, nothing more goes down trees until the courier has filled that.
    pub(super) fn land(&mut self, through: u64, bytes: usize) {
        self.bytes_in_flight -= bytes;
        if self.ledger.acknowledged < through {
            self.sent = self.sent.min(self.ledger.acknowledged);
        }
    }

    pub(super) fn acknowledge(&mut self, report: &Report) {
        let count = report.position.count;
        (self.last_exchange, self.hints) = (Some(Instant::now()), Some(report.hints));
        if count > self.ledger.acknowledged || report.is_fetching {
            self.waiting_since = Instant::now();
        }
        if count > self.ledger.acknowledged {
            self.ledger.acknowledged = count;
            self.sent = self.sent.max(count);
        }
    }

    /// Goes back to where a node says it is, as after it was restored from a backup.
    pub(super) fn rewind(&mut self, count: u64) {
        self.ledger.acknowledged = count;
        self.ledger.deposited = count;
        (self.sent, self.handed_over, self.offered) = (count, count, count);
        self.waiting_since = Instant::now();
    }
}
