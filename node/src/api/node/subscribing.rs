//! Subscriptions, and the ways of handling their events.

use std::time::Duration;

use super::Node;
use crate::{
    Error, ErrorCode, Events, Explanation, Fetch, Filter, Lacked, SetAside, Subscribed, Subscription,
    SubscriptionStatus, Worker,
    api::{blocking::blocking, explain::explain},
};

impl Node {
    /// Subscribes for as long as the returned reader lives, and returns once that is in force.
    pub async fn subscribe(&self, subscription: impl Into<Subscription>) -> Result<Events, Error> {
        Events::unnamed(&self.0.subscriptions, subscription.into()).await
    }

    /// Subscribes under a name, until [`Node::unsubscribe`], and returns once that is in force.
    ///
    /// Its events are kept across restarts, whether or not anybody is reading [`Node::events`].
    pub async fn subscribe_as(
        &self,
        name: &str,
        subscription: impl Into<Subscription>,
    ) -> Result<Subscribed, Error> {
        let mut outcomes = self.subscribe_all(vec![(name.into(), subscription.into())]).await?;
        outcomes.pop().expect("one outcome for each subscription")
    }

    /// Subscribes under many names, with one flush of the disk and one round to the overlay, and returns
    /// once all are in force. One that is refused does not hold up the rest.
    pub async fn subscribe_all(
        &self,
        subscriptions: Vec<(String, Subscription)>,
    ) -> Result<Vec<Result<Subscribed, Error>>, Error> {
        self.0.subscriptions.subscribe_all(subscriptions).await
    }

    /// For a subscription with [`Subscription::since`], the members that may store earlier matches and do not
    /// answer now. Those matches come when they return.
    pub async fn backfill_lacks(&self, subscription: &Subscription) -> Result<Vec<Lacked>, Error> {
        self.0.finder.backfill_lacks(subscription.clone()).await
    }

    /// Removes a subscription with its events and its webhook, and ends its readers.
    pub async fn unsubscribe(&self, name: &str) -> Result<(), Error> {
        self.0.subscriptions.unsubscribe(name).await
    }

    /// This node's subscriptions, in order of name.
    pub fn subscriptions(&self) -> Result<Vec<SubscriptionStatus>, Error> {
        self.0.subscriptions.list()
    }

    #[cfg(feature = "http")]
    pub(crate) fn subscriptions_named(&self, names: &[String]) -> Result<Vec<SubscriptionStatus>, Error> {
        self.0.subscriptions.named(names)
    }

    /// One of this node's subscriptions.
    pub fn subscription(&self, name: &str) -> Result<SubscriptionStatus, Error> {
        self.0.subscriptions.status(name)
    }

    /// Reads a named subscription from its last acknowledgement, as its one consumer.
    ///
    /// Call [`Node::acknowledge`] for what is handled; the rest comes again to the next consumer.
    pub async fn events(&self, name: &str) -> Result<Events, Error> {
        Events::consumer(&self.0.subscriptions, name).await
    }

    /// Watches a subscription's events after `seq`, beside its consumer and any other watchers.
    ///
    /// A `seq` that has not come gives a gap, and then every event.
    pub fn events_after(&self, name: &str, seq: u64) -> Result<Events, Error> {
        Events::watcher(&self.0.subscriptions, name, seq)
    }

    /// Records that a subscription's events up to `seq` are handled. Its next consumer starts after them.
    ///
    /// While the subscription is shared, it is about that one event.
    pub async fn acknowledge(&self, name: &str, seq: u64) -> Result<(), Error> {
        match self.0.pools.has_fetched(name, seq)? {
            true => self.ack(name, &[seq]).await,
            false => self.0.subscriptions.acknowledge(name, seq).await,
        }
    }

    /// Joins the workers that share a named subscription. Each event goes to one of them, and comes again unless it is
    /// [acknowledged](Node::ack).
    pub async fn fetch(&self, name: &str, fetch: Fetch) -> Result<Worker, Error> {
        self.0.pools.join(name, fetch, self.0.lifecycle.clone()).await
    }

    /// Records that some fetched events are handled, each on its own.
    pub async fn ack(&self, name: &str, seqs: &[u64]) -> Result<(), Error> {
        self.while_running(self.0.pools.of(name)?.ack(seqs)).await
    }

    /// Refuses some fetched events, which come again after `delay` or are set aside.
    ///
    /// Given the [`attempt`](crate::Delivery::attempt), it leaves alone one that another worker has taken since.
    pub async fn nak(
        &self,
        name: &str,
        seqs: &[u64],
        attempt: Option<u32>,
        failure: &str,
        delay: Duration,
    ) -> Result<(), Error> {
        self.while_running(self.0.pools.of(name)?.nak(seqs, attempt, failure, delay)).await
    }

    /// Says that some fetched events are still being worked on, which begins their [wait](Fetch::ack_wait) anew.
    pub fn in_progress(&self, name: &str, seqs: &[u64]) -> Result<(), Error> {
        self.0.pools.of(name).map(|pool| pool.extend(seqs))
    }

    /// Acknowledges an event that cannot be handled, and keeps it until [`Node::clear_aside`] or the subscription's
    /// removal. [`SubscriptionStatus::aside`] counts them.
    pub async fn set_aside(&self, name: &str, seq: u64, reason: &str) -> Result<(), Error> {
        let before = seq.saturating_sub(1);
        let earlier = self.aside_after(name, before)?.map(|earlier| earlier.event);
        let event = match earlier.filter(|event| event.seq() == seq) {
            None => self.events_after(name, before)?.try_next()?.filter(|event| event.seq() == seq),
            earlier => earlier,
        };
        let unknown =
            || Error::new(ErrorCode::UnknownEvent, format!("the subscription {name:?} has no event {seq}"));
        self.0.dead_letters.put(name, &event.ok_or_else(unknown)?, reason)?;
        self.acknowledge(name, seq).await
    }

    /// The first event after `seq` that is set aside.
    pub fn aside_after(&self, name: &str, seq: u64) -> Result<Option<SetAside>, Error> {
        self.subscription(name)?;
        self.0.dead_letters.next(name, seq)
    }

    /// Has an event that was set aside come again, as the subscription's newest. A document is then marked as late.
    pub async fn retry_aside(&self, name: &str, seq: u64) -> Result<(), Error> {
        let found = self.aside_after(name, seq.saturating_sub(1))?.filter(|it| it.event.seq() == seq);
        let SetAside { event, .. } = found.ok_or_else(|| {
            Error::new(ErrorCode::UnknownEvent, format!("event {seq} of {name:?} is not set aside"))
        })?;
        self.while_running(self.0.dissemination.redeliver(name, event.into_stored())).await?;
        self.clear_aside(name, seq).await
    }

    /// Drops an event that was set aside, once it is handled.
    pub async fn clear_aside(&self, name: &str, seq: u64) -> Result<(), Error> {
        self.subscription(name)?;
        self.while_running(self.0.dead_letters.forget(name, seq)).await
    }

    /// Makes this node the subscription's consumer, also after a restart, and returns the signing secret.
    ///
    /// An event is acknowledged when the URL answers with success. Those that were set aside are tried once more.
    #[cfg(feature = "http")]
    pub async fn set_webhook(&self, name: &str, webhook: impl Into<crate::Webhook>) -> Result<String, Error> {
        self.subscription(name)?;
        let secret = self.0.webhooks.set(name, webhook.into())?;
        self.while_running(self.0.folder.store().sync()).await.map(|()| secret)
    }

    /// Stops posting a subscription's events. They wait for its next consumer.
    #[cfg(feature = "http")]
    pub async fn remove_webhook(&self, name: &str) -> Result<(), Error> {
        self.subscription(name)?;
        self.0.webhooks.remove(name)?;
        self.while_running(self.0.folder.store().sync()).await
    }

    /// Says what a filter needs and, for a document, whether it matches or why not.
    pub async fn explain(&self, filter: impl Into<Filter>, xml: Option<&[u8]>) -> Result<Explanation, Error> {
        let filter = filter.into();
        let xml = xml.map(<[u8]>::to_vec);
        let limits = self.0.limits;
        self.while_running(blocking(move || explain(&filter, xml.as_deref(), &limits))).await
    }
}
