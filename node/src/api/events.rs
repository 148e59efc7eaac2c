//! Reading a subscription's events. They wait on disk, so a slow reader holds one batch and delays nobody.

use std::{collections::VecDeque, fmt, sync::Arc, time::Duration};

use netx_dissemination::{EventKind, GapReason};
use tokio::{sync::OwnedMutexGuard, time::timeout};
use tokio_util::sync::CancellationToken;

#[cfg(doc)]
use crate::Node;
use crate::{Error, ErrorCode, Event, Subscription, api::subscriptions::Subscriptions};

const BATCH_EVENTS_MAX: usize = 256;
/// A consumer that reconnects can get here before the close of its last connection is noticed.
pub(super) const CONSUMER_LOCK_WAIT: Duration = Duration::from_millis(250);

/// A reader of one subscription. Dropping one from [`Node::subscribe`] unsubscribes.
pub struct Events {
    /// This keeps the node running.
    subscriptions: Arc<Subscriptions>,
    name: String,
    /// The `seq` of the last event returned or skipped.
    position: u64,
    /// That of the last one returned.
    returned: u64,
    batch: VecDeque<netx_dissemination::Event>,
    removed: CancellationToken,
    consuming: Option<OwnedMutexGuard<()>>,
    /// For an unnamed subscription, which nobody else will acknowledge: how far this reader has.
    self_acknowledged: Option<u64>,
}

impl Events {
    fn new(
        subscriptions: &Arc<Subscriptions>,
        name: &str,
        position: u64,
        consuming: Option<OwnedMutexGuard<()>>,
    ) -> Self {
        Self {
            subscriptions: subscriptions.clone(),
            name: name.into(),
            position,
            returned: position,
            batch: VecDeque::new(),
            removed: subscriptions.consumer_lock(name).removed,
            consuming,
            self_acknowledged: None,
        }
    }

    /// Makes a subscription that lasts as long as its reader.
    pub(crate) async fn unnamed(
        subscriptions: &Arc<Subscriptions>,
        wanted: Subscription,
    ) -> Result<Self, Error> {
        let name = format!("unnamed-{:016x}", rand::random::<u64>());
        // The reader comes first, so that it unsubscribes even if this call is abandoned.
        let consuming = subscriptions.consumer_lock(&name).consumer.try_lock_owned().ok();
        let mut events = Self::new(subscriptions, &name, 0, consuming);
        events.self_acknowledged = Some(0);
        subscriptions.subscribe_ephemeral(&name, wanted).await?;
        Ok(events)
    }

    /// The subscription's one consumer, which starts after its last acknowledgement.
    pub(crate) async fn consumer(subscriptions: &Arc<Subscriptions>, name: &str) -> Result<Self, Error> {
        subscriptions.status(name)?;
        let lock = subscriptions.consumer_lock(name);
        let consuming = timeout(CONSUMER_LOCK_WAIT, lock.consumer.lock_owned()).await.map_err(|_| {
            Error::new(ErrorCode::HasConsumer, format!("the subscription {name:?} already has a consumer"))
        })?;
        subscriptions.end_sharing(name)?;
        Ok(Self::new(subscriptions, name, subscriptions.status(name)?.acknowledged, Some(consuming)))
    }

    /// A reader beside the consumer.
    pub(crate) fn watcher(subscriptions: &Arc<Subscriptions>, name: &str, after: u64) -> Result<Self, Error> {
        subscriptions.status(name)?;
        Self::new(subscriptions, name, 0, None).starting_after(after)
    }

    pub(crate) fn starting_after(mut self, seq: u64) -> Result<Self, Error> {
        (self.position, self.returned) = (seq, seq);
        self.batch.clear();
        // The reader counted other events, as before a restore. Waiting for that number would skip these.
        if seq > self.subscriptions.status(&self.name)?.last_seq {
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
            let subscriptions = &self.subscriptions;
            if self.self_acknowledged.is_some_and(|seq| seq < self.position) {
                subscriptions.acknowledge(&self.name, self.position).await?;
                self.self_acknowledged = Some(self.position);
            } else if self.consuming.is_some()
                && self.returned < self.position
                && subscriptions.status(&self.name)?.acknowledged >= self.returned
            {
                // Nobody else knows of the events that were skipped.
                subscriptions.acknowledge(&self.name, self.position).await?;
                self.returned = self.position;
            }
            let arrival = subscriptions.wait_for_events(&self.name, self.position);
            self.removed.run_until_cancelled(arrival).await.transpose()?;
        }
    }

    /// Ends once all the publishers that the subscription names have left or been revoked.
    #[cfg(feature = "http")]
    pub(crate) fn publishers_gone(&self) -> impl Future<Output = Result<(), Error>> + use<> {
        let subscriptions = self.subscriptions.clone();
        let name = self.name.clone();
        async move { subscriptions.until_publishers_gone(&name).await }
    }

    /// The next event, if it has already arrived.
    pub fn try_next(&mut self) -> Result<Option<Event>, Error> {
        if self.removed.is_cancelled() {
            let complaint = format!("the subscription {:?} has been removed", self.name);
            return Err(Error::new(ErrorCode::UnknownSubscription, complaint));
        }
        loop {
            if self.batch.is_empty() {
                self.batch =
                    self.subscriptions.stored_events(&self.name, self.position, BATCH_EVENTS_MAX)?.into();
            }
            let Some(stored) = self.batch.pop_front() else { return Ok(None) };
            self.position = stored.seq;
            if let Some(event) = Event::from_stored(stored)? {
                self.returned = self.position;
                return Ok(Some(event));
            }
        }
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
            // If this fails, or the node stops first, the next start removes the subscription.
            self.subscriptions.unsubscribe_in_background(std::mem::take(&mut self.name));
        }
    }
}
