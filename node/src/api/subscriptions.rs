//! Making, listing and removing subscriptions.

use std::{collections::HashSet, sync::Arc};

use futures::StreamExt;
use netx_dissemination::{Dissemination, SubscribeOptions, SubscriptionInfo};

#[cfg(feature = "http")]
use crate::webhooks::Webhooks;
use crate::{
    Error, ErrorCode, Subscribed, Subscription, SubscriptionStatus,
    api::{
        consumer_lock::{ConsumerLock, ConsumerLocks},
        dead_letters::DeadLetters,
        lifecycle::Lifecycle,
        party::Directory,
        period::timestamp,
        sharing::Pools,
    },
};

/// Of one request, so many changes get a line each in the log.
const CHANGES_LOGGED_MAX: usize = 20;

/// No filter is logged, since one may be sealed.
fn log_changes<E>(names: &[String], outcomes: &[Result<netx_dissemination::Subscribed, E>]) {
    let mut changes = names.iter().zip(outcomes).filter_map(|(name, outcome)| match outcome {
        Ok(netx_dissemination::Subscribed::Created) => Some((name, "made")),
        Ok(netx_dissemination::Subscribed::Replaced) => Some((name, "changed")),
        _ => None,
    });
    for (name, verb) in changes.by_ref().take(CHANGES_LOGGED_MAX) {
        tracing::info!(subscription = name, "{verb} a subscription");
    }
    if let more @ 1.. = changes.count() {
        tracing::info!("made or changed {more} more subscriptions");
    }
}

/// This node's subscriptions. A subscription's readers, dead letters and webhook end with it.
pub(crate) struct Subscriptions {
    dissemination: Arc<Dissemination>,
    directory: Directory,
    locks: Arc<ConsumerLocks>,
    pools: Arc<Pools>,
    dead_letters: Arc<DeadLetters>,
    #[cfg(feature = "http")]
    webhooks: Arc<Webhooks>,
    lifecycle: Arc<Lifecycle>,
}

impl Subscriptions {
    pub(crate) fn new(
        dissemination: Arc<Dissemination>,
        directory: Directory,
        locks: Arc<ConsumerLocks>,
        pools: Arc<Pools>,
        dead_letters: Arc<DeadLetters>,
        #[cfg(feature = "http")] webhooks: Arc<Webhooks>,
        lifecycle: Arc<Lifecycle>,
    ) -> Self {
        Self {
            dissemination,
            directory,
            locks,
            pools,
            dead_letters,
            #[cfg(feature = "http")]
            webhooks,
            lifecycle,
        }
    }

    /// The next start of the node removes it, if nothing else has.
    pub(crate) async fn subscribe_ephemeral(&self, name: &str, wanted: Subscription) -> Result<(), Error> {
        self.directory.learn(&wanted.from).await;
        let options = wanted.options(&self.directory, true)?;
        self.lifecycle.while_running(self.dissemination.subscribe(name, options)).await.map(drop)
    }

    pub(crate) async fn subscribe_all(
        &self,
        subscriptions: Vec<(String, Subscription)>,
    ) -> Result<Vec<Result<Subscribed, Error>>, Error> {
        self.directory.learn(Vec::from_iter(subscriptions.iter().flat_map(|(_, wanted)| &wanted.from))).await;
        let mut names = HashSet::new();
        let mut requests = Vec::new();
        let check = |(name, wanted): (String, Subscription)| {
            if !names.insert(name.clone()) {
                return Err(Error::new(ErrorCode::BadRequest, format!("the name {name:?} is given twice")));
            }
            let may_replace = wanted.replace;
            let options = wanted.options(&self.directory, false)?;
            if !may_replace {
                self.check_unchanged(&name, &options)?;
            }
            requests.push((name, options));
            Ok(())
        };
        let checks: Vec<_> = subscriptions.into_iter().map(check).collect();
        let names = Vec::from_iter(requests.iter().map(|(name, _)| name.clone()));
        let outcomes = self.lifecycle.while_running(self.dissemination.subscribe_all(requests)).await?;
        log_changes(&names, &outcomes);
        let mut outcomes = outcomes.into_iter();
        let mut next_outcome = || {
            Ok(match outcomes.next().expect("one outcome for each request")? {
                netx_dissemination::Subscribed::Created => Subscribed::Created,
                netx_dissemination::Subscribed::Replaced => Subscribed::Replaced,
                netx_dissemination::Subscribed::Unchanged => Subscribed::Unchanged,
            })
        };
        Ok(checks.into_iter().map(|check| check.and_then(|()| next_outcome())).collect())
    }

    fn check_unchanged(&self, name: &str, wanted: &SubscribeOptions) -> Result<(), Error> {
        let differs = |present| {
            SubscribeOptions { since: wanted.since, ephemeral: wanted.ephemeral, ..present } != *wanted
        };
        if self.dissemination.subscription(name).is_ok_and(|present| differs(present.options)) {
            let complaint = format!("the subscription {name:?} exists with another filter or other options");
            return Err(Error::new(ErrorCode::SubscriptionDiffers, complaint));
        }
        Ok(())
    }

    pub(crate) async fn unsubscribe(&self, name: &str) -> Result<(), Error> {
        let is_named = self.dissemination.subscription(name).is_ok_and(|info| !info.options.ephemeral);
        let outcome = self.lifecycle.while_running(self.dissemination.unsubscribe(name)).await;
        if self.status(name).is_err() {
            if is_named {
                tracing::info!(subscription = name, "removed a subscription");
            }
            self.locks.close(name);
            self.pools.forget(name)?;
            self.dead_letters.forget_all(name)?;
            #[cfg(feature = "http")]
            self.webhooks.remove(name)?;
        }
        outcome
    }

    pub(crate) fn unsubscribe_in_background(self: &Arc<Self>, name: String) {
        let subscriptions = self.clone();
        self.lifecycle.spawn(async move { subscriptions.unsubscribe(&name).await });
    }

    pub(crate) async fn unsubscribe_all(&self) -> Result<(), Error> {
        /// Removals that run together share a flush.
        const AT_ONCE: usize = 256;
        let removals = self.list()?.into_iter().map(|it| async move { self.unsubscribe(&it.name).await });
        let mut removals = futures::stream::iter(Vec::from_iter(removals)).buffer_unordered(AT_ONCE);
        while let Some(removal) = removals.next().await {
            // One without a name goes when its reader does, which may be now.
            removal.or_else(|error| {
                if error.code() == ErrorCode::UnknownSubscription { Ok(()) } else { Err(error) }
            })?;
        }
        Ok(())
    }

    pub(crate) fn list(&self) -> Result<Vec<SubscriptionStatus>, Error> {
        Ok(self.dissemination.subscriptions()?.into_iter().map(|info| self.describe(info)).collect())
    }

    pub(crate) fn named(&self, names: &[String]) -> Result<Vec<SubscriptionStatus>, Error> {
        Ok(self
            .dissemination
            .subscriptions_named(names)?
            .into_iter()
            .map(|info| self.describe(info))
            .collect())
    }

    pub(crate) fn status(&self, name: &str) -> Result<SubscriptionStatus, Error> {
        Ok(self.describe(self.dissemination.subscription(name)?))
    }

    fn describe(&self, info: SubscriptionInfo) -> SubscriptionStatus {
        #[cfg(feature = "http")]
        let webhook = self.webhooks.status(&info.name);
        #[cfg(not(feature = "http"))]
        let webhook = None;
        let dead_letters = self.dead_letters.count(&info.name);
        let mut status = SubscriptionStatus::new(info, &self.directory, dead_letters, webhook);
        self.pools.describe(&mut status);
        if status.unhandled > 0 {
            status.oldest_unhandled = self
                .dissemination
                .published_after(&status.name, status.acknowledged)
                .ok()
                .flatten()
                .map(timestamp);
        }
        status
    }

    pub(crate) async fn acknowledge(&self, name: &str, seq: u64) -> Result<(), Error> {
        self.lifecycle.while_running(self.dissemination.acknowledge(name, seq)).await
    }

    #[cfg(feature = "http")]
    pub(crate) async fn until_publishers_gone(&self, name: &str) -> Result<(), Error> {
        self.lifecycle.while_running(self.dissemination.until_publishers_gone(name)).await
    }

    pub(crate) fn end_sharing(&self, name: &str) -> Result<(), Error> {
        self.pools.forget(name)
    }

    pub(crate) fn consumer_lock(&self, name: &str) -> ConsumerLock {
        self.locks.of(name)
    }

    pub(crate) fn stored_events(
        &self,
        name: &str,
        after: u64,
        count_max: usize,
    ) -> Result<Vec<netx_dissemination::Event>, Error> {
        Ok(self.dissemination.events(name, after, count_max)?)
    }

    pub(crate) async fn wait_for_events(&self, name: &str, after: u64) -> Result<(), Error> {
        self.lifecycle.while_running(self.dissemination.wait_for_events(name, after)).await
    }
}
