//! Listing subscriptions, and how far behind their consumers are.

use std::cmp::Reverse;

use netx_store::{Table, keys::key};

use super::{SubscriptionError, SubscriptionInfo, log::Chunk};
use crate::Dissemination;

/// A page of subscriptions' names.
#[derive(Clone, Debug)]
pub struct Names {
    /// In order.
    pub names: Vec<String>,
    /// How many there are on all pages.
    pub total: usize,
    /// Whether another page follows.
    pub has_more: bool,
}

/// What the named subscriptions have not acknowledged.
#[derive(Clone, Debug)]
pub struct Lag {
    /// The events of all of them.
    pub total: u64,
    /// The names of those with the most, in that order.
    pub worst: Vec<String>,
}

impl Dissemination {
    /// How all stand, by name.
    pub fn subscriptions(&self) -> Result<Vec<SubscriptionInfo>, SubscriptionError> {
        self.subscriptions_named(&self.subscription_names("", "", usize::MAX).names)
    }

    /// How some stand, less those that have been removed.
    pub fn subscriptions_named(&self, names: &[String]) -> Result<Vec<SubscriptionInfo>, SubscriptionError> {
        let infos = names.iter().map(|name| self.subscription(name));
        infos.filter(|info| !matches!(info, Err(SubscriptionError::Unknown(_)))).collect()
    }

    /// The first `limit` names after one that contain some text.
    pub fn subscription_names(&self, part: &str, after: &str, limit: usize) -> Names {
        let registry = self.inbox.registry.lock();
        let found = registry.names.keys().filter(|name| name.contains(part));
        let mut rest = found.clone().skip_while(|name| name.as_str() <= after);
        let names = rest.by_ref().take(limit).cloned().collect();
        Names { names, has_more: rest.next().is_some(), total: found.count() }
    }

    /// How many subscriptions there are.
    pub fn subscription_count(&self) -> usize {
        self.inbox.registry.lock().names.len()
    }

    /// It names at most `limit`.
    pub fn lag(&self, limit: usize) -> Lag {
        let registry = self.inbox.registry.lock();
        let named = registry.subscriptions.iter().filter(|(_, it)| !it.is_ephemeral);
        let mut all = Vec::from_iter(
            named.map(|(&id, it)| (Reverse(it.readable.saturating_sub(it.progress.acknowledged)), id)),
        );
        drop(registry);
        let total = all.iter().map(|(unhandled, _)| unhandled.0).sum();
        if all.len() > limit {
            all.select_nth_unstable(limit);
            all.truncate(limit);
        }
        all.sort_unstable();
        let worst = all.into_iter().filter_map(|(_, id)| Some(self.inbox.definition(id).ok()??.name));
        Lag { total, worst: worst.collect() }
    }

    /// When the first of some events was published, by its publisher's clock.
    pub fn published_after(&self, name: &str, after: u64) -> Result<Option<u64>, SubscriptionError> {
        let (id, first_unfiled) = self.inbox.registry.lock().find(name).map(|(id, it)| {
            let skipped = after.saturating_sub(it.progress.last_filed());
            (id, it.unfiled.get(skipped as usize).map(|broadcast| broadcast.number))
        })?;
        let chunk =
            self.inbox.store.first_row::<Chunk>(Table::Events, &key(id), &key(after.saturating_add(1)))?;
        let mut events = chunk.into_iter().flat_map(|(_, chunk)| chunk.events);
        Ok(events
            .find(|event| event.seq > after && event.number > 0)
            .map(|event| event.number)
            .or(first_unfiled))
    }
}
