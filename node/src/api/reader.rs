//! Reading a subscription's events. They wait on disk, so a slow reader holds one batch and delays nobody.

use std::{
    collections::{HashMap, VecDeque},
    fmt,
    sync::Arc,
    time::Duration,
};

use netx_dissemination::{EventKind, GapReason};
use parking_lot::Mutex;
use tokio::{sync::OwnedMutexGuard, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{Error, ErrorCode, Event, Node};

const BATCH_EVENTS_MAX: usize = 256;
/// A consumer that reconnects can get here before the close of its last connection is noticed.
const SEAT_WAIT: Duration = Duration::from_millis(250);

/// What the readers of one subscription share.
#[derive(Clone, Default)]
pub(crate) struct Seat {
    pub(crate) consumer: Arc<tokio::sync::Mutex<()>>,
    /// Readers must not carry on into a later subscription of the same name.
    pub(crate) removed: CancellationToken,
}

#[derive(Default)]
pub(crate) struct Seats(Mutex<HashMap<String, Seat>>);

impl Seats {
    pub(crate) fn of(&self, name: &str) -> Seat {
        self.0.lock().entry(name.into()).or_default().clone()
    }

    pub(crate) fn close(&self, name: &str) {
        if let Some(seat) = self.0.lock().remove(name) {
            seat.removed.cancel();
        }
    }
}

/// A reader of one subscription. Dropping one from [`Node::subscribe`] unsubscribes.
pub struct Events {
    node: Node,
    name: String,
    /// The `seq` of the last event returned.
    position: u64,
    batch: VecDeque<netx_dissemination::Event>,
    removed: CancellationToken,
    _consuming: Option<OwnedMutexGuard<()>>,
    /// For an unnamed subscription, which nobody else will acknowledge: how far this reader has.
    self_acknowledged: Option<u64>,
}

impl Node {
    /// Reads a named subscription from its last acknowledgement, as its one consumer.
    ///
    /// Call [`Node::acknowledge`] for what is handled; the rest comes again to the next consumer.
    pub async fn events(&self, name: &str) -> Result<Events, Error> {
        self.subscription(name)?;
        let seat = self.0.seats.of(name);
        let consuming = timeout(SEAT_WAIT, seat.consumer.lock_owned()).await.map_err(|_| {
            Error::new(ErrorCode::HasConsumer, format!("the subscription {name:?} already has a consumer"))
        })?;
        Ok(Events::new(self, name, self.subscription(name)?.acknowledged, Some(consuming)))
    }

    /// Watches a subscription's events after `seq`, beside its consumer and any other watchers.
    ///
    /// A `seq` that has not come gives a gap, and then every event.
    pub fn events_after(&self, name: &str, seq: u64) -> Result<Events, Error> {
        self.subscription(name)?;
        Events::new(self, name, 0, None).starting_after(seq)
    }
}

impl Events {
    fn new(node: &Node, name: &str, position: u64, consuming: Option<OwnedMutexGuard<()>>) -> Self {
        Self {
            node: node.clone(),
            name: name.into(),
            position,
            batch: VecDeque::new(),
            removed: node.0.seats.of(name).removed,
            _consuming: consuming,
            self_acknowledged: None,
        }
    }

    pub(crate) fn unnamed(node: &Node, name: &str) -> Self {
        let mut events = Self::new(node, name, 0, node.0.seats.of(name).consumer.try_lock_owned().ok());
        events.self_acknowledged = Some(0);
        events
    }

    pub(crate) fn starting_after(mut self, seq: u64) -> Result<Self, Error> {
        self.position = seq;
        self.batch.clear();
        // The reader counted other events, as before a restore. Waiting for that number would skip these.
        if seq > self.node.subscription(&self.name)?.last_seq {
            let kind = EventKind::Gap { publisher: None, reason: GapReason::Retention };
            self.batch.push_back(netx_dissemination::Event { seq: 0, kind });
        }
        Ok(self)
    }

    /// The next event, when there is one. It fails once the subscription is removed or the node stops.
    ///
    /// No event is lost if the future is dropped, so it can be used in `select!` and under a timeout.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if let Some(event) = self.try_next()? {
                return Ok(event);
            }
            let (node, name) = (&self.node, &self.name);
            if self.self_acknowledged.is_some_and(|seq| seq < self.position) {
                node.acknowledge(name, self.position).await?;
                self.self_acknowledged = Some(self.position);
            }
            let arrival = node.while_running(node.0.dissemination.wait_for_events(name, self.position));
            self.removed.run_until_cancelled(arrival).await.transpose()?;
        }
    }

    /// The next event, if it has already arrived.
    pub fn try_next(&mut self) -> Result<Option<Event>, Error> {
        if self.removed.is_cancelled() {
            let complaint = format!("the subscription {:?} has been removed", self.name);
            return Err(Error::new(ErrorCode::UnknownSubscription, complaint));
        }
        if self.batch.is_empty() {
            self.batch =
                self.node.0.dissemination.events(&self.name, self.position, BATCH_EVENTS_MAX)?.into();
        }
        let Some(stored) = self.batch.pop_front() else { return Ok(None) };
        self.position = stored.seq;
        Event::from_stored(stored).map(Some)
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("name", &self.name).field("position", &self.position).finish()
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        if self.self_acknowledged.is_some() {
            let (node, name) = (self.node.clone(), std::mem::take(&mut self.name));
            // If this fails, or the node stops first, the next start removes the subscription.
            self.node.0.runtime.spawn(async move { node.unsubscribe(&name).await });
        }
    }
}
