//! Making, replacing, listing and removing subscriptions.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use netx_rendezvous::{QuotaError, Standing, StoreError, Usage, micros};
use netx_schemas::{
    NodeId, Table,
    delivery::SubscriptionId,
    envelope::Envelope,
    shard::{Prefix, Slot, Topic},
};
use netx_xpath::{Filter, FilterError, FilterSource};
use serde::{Deserialize, Serialize};
use tokio::task::yield_now;

use super::{
    Inbox, Registry, Subscription,
    journal::Progress,
    profiles::{Announcer, Definition, Term},
};
use crate::{Dissemination, expiry::Expiry, keys::key};

const NAME_BYTES_MAX: usize = 255;

/// Deliveries wait while subscriptions are made, so they get their turn after this many.
const GRANTED_AT_ONCE: usize = 256;

/// What a subscription asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubscribeOptions {
    /// Which documents.
    pub filter: FilterSource,
    /// The only publishers that it accepts, and that can read its filter, if it names any.
    pub from: BTreeSet<NodeId>,
    /// Also those already stored that are no older than this. [`Duration::MAX`] is all of them.
    pub since: Option<Duration>,
    /// Leaves out bytes that it has had within the retention period.
    pub distinct: bool,
    /// Stores its documents here too, for others to pull.
    pub keep: bool,
    /// It is removed when the node next starts.
    pub ephemeral: bool,
}

impl<F: Into<FilterSource>> From<F> for SubscribeOptions {
    fn from(filter: F) -> Self {
        Self {
            filter: filter.into(),
            from: BTreeSet::new(),
            since: None,
            distinct: false,
            keep: false,
            ephemeral: false,
        }
    }
}

/// What subscribing did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subscribed {
    /// The name was new.
    Created,
    /// Its filter or options were others.
    Replaced,
    /// It was so already.
    Unchanged,
}

/// Why something could not be done with a subscription.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SubscriptionError {
    /// Its filter is faulty or past a limit.
    #[error(transparent)]
    Filter(#[from] FilterError),
    /// There is none of this name.
    #[error("there is no subscription named {0:?}")]
    Unknown(String),
    /// It cannot have this name.
    #[error("a subscription's name has 1 to {NAME_BYTES_MAX} bytes and no control character")]
    BadName,
    /// It names too many publishers.
    #[error("a subscription is past the limit of {} publishers", Envelope::READERS_MAX)]
    TooManyPublishers,
    /// This node has all that a member may.
    #[error(transparent)]
    Quota(#[from] QuotaError),
    /// An event was acknowledged that has not happened.
    #[error("there is no event {seq}: the last is {last}")]
    NoSuchEvent {
        /// What was acknowledged.
        seq: u64,
        /// The subscription's last event.
        last: u64,
    },
    /// It is stored and goes on being offered, but no holder of its records takes them.
    #[error("the subscription is stored but not in force: the nodes that should hold it refuse it")]
    NotInForce,
    /// The disk is full or failing.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The node stopped first.
    #[error("the node has stopped")]
    Stopped,
}

/// How a subscription stands.
#[derive(Clone, Debug)]
pub struct SubscriptionInfo {
    /// Its name.
    pub name: String,
    /// What it asks for.
    pub options: SubscribeOptions,
    /// Whether publishers can find it: its holders have it, and this node is not cut off.
    pub in_force: bool,
    /// How many documents it has had.
    pub matches: u64,
    /// Its last event.
    pub last_seq: u64,
    /// The last event handled.
    pub acknowledged: u64,
    /// When it last had a document.
    pub last_delivery_us: Option<u64>,
    /// The publishers that know of this node's subscriptions, and when each was last heard.
    pub publishers: Vec<(NodeId, u64)>,
}

impl Registry {
    pub(super) fn register(
        &mut self,
        definition: &Definition,
        filters: Option<Arc<[Filter]>>,
        progress: Progress,
    ) {
        self.names.insert(definition.name.clone(), definition.id);
        let (readable, changed, from) = (progress.last_seq, Arc::default(), BTreeSet::new());
        let fresh =
            Subscription { filters: None, from, distinct: false, keep: false, progress, readable, changed };
        let subscription = self.subscriptions.entry(definition.id).or_insert(fresh);
        (subscription.distinct, subscription.keep) = (definition.options.distinct, definition.options.keep);
        (subscription.filters, subscription.from) = (filters, definition.options.from.clone());
    }
}

/// A request whose filter is sound.
struct Wish {
    name: String,
    options: SubscribeOptions,
    filter: Filter,
    term: Term,
}

impl Inbox {
    pub(super) fn compile(&self, definition: &Definition) -> Option<Arc<[Filter]>> {
        definition.terms().map(|term| Filter::compile(&term.filter, &self.settings.limits).ok()).collect()
    }

    /// `growth` is what the wishes before this one, which are still to be granted, add to the index.
    fn wish(
        &self,
        name: String,
        options: SubscribeOptions,
        growth: &mut Usage,
    ) -> Result<Wish, SubscriptionError> {
        if !(1..=NAME_BYTES_MAX).contains(&name.len()) || name.chars().any(char::is_control) {
            return Err(SubscriptionError::BadName);
        }
        if options.from.len() > Envelope::READERS_MAX {
            return Err(SubscriptionError::TooManyPublishers);
        }
        let filter = Filter::compile(&options.filter, &self.settings.limits)?;
        let term = Term::new(u64::from_le_bytes(self.overlay.random()), &options, &filter);
        let grown = term.added_to(*growth);
        match self.overlay.accounts.check(self.overlay.id, grown) {
            Ok(()) => *growth = grown,
            Err(_) if self.named(&self.registry.lock(), &name).is_ok_and(|it| it.options == options) => {}
            Err(past) => return Err(past.into()),
        }
        Ok(Wish { name, options, filter, term })
    }

    /// Grants wishes in one transaction, and returns the definitions that result.
    fn grant(&self, wishes: Vec<Wish>) -> Result<(Vec<Subscribed>, Vec<Definition>), StoreError> {
        self.overlay.store.check_room(0)?;
        let registry = &mut *self.registry.lock();
        let mut granted: BTreeMap<String, (Definition, Filter, Progress)> = BTreeMap::new();
        let outcomes = self.announce(|announcer| {
            let grant = |wish: Wish| {
                let earlier = match (granted.remove(&wish.name), registry.names.get(&wish.name)) {
                    (Some((definition, ..)), _) => Some(definition),
                    (None, Some(&id)) => self.definition(id)?,
                    (None, None) => None,
                };
                let filter = wish.filter.clone();
                let (outcome, definition) = self.define(announcer, earlier, wish)?;
                let seq = self.seq_before_first(&definition.name)?;
                let progress = Progress { last_seq: seq, acknowledged: seq, ..Progress::default() };
                if outcome == Subscribed::Created && seq > 0 {
                    announcer.rows.put(Table::Progress, key(definition.id), &progress);
                }
                granted.insert(definition.name.clone(), (definition, filter, progress));
                Ok(outcome)
            };
            wishes.into_iter().map(grant).collect()
        })?;
        let register = |(definition, filter, progress): (Definition, Filter, Progress)| {
            let filters =
                if definition.ended.is_empty() { Some([filter].into()) } else { self.compile(&definition) };
            registry.register(&definition, filters, progress);
            definition
        };
        let definitions = granted.into_values().map(register).collect();
        self.advanced.raise();
        Ok((outcomes, definitions))
    }

    fn define(
        &self,
        announcer: &mut Announcer<'_, '_>,
        earlier: Option<Definition>,
        Wish { name, options, term, .. }: Wish,
    ) -> Result<(Subscribed, Definition), StoreError> {
        let now_us = self.overlay.clock.now_us();
        let term = term.beginning(now_us.saturating_sub(options.since.map_or(0, micros)));
        let (outcome, definition) = match earlier {
            Some(same) if same.options == options => return Ok((Subscribed::Unchanged, same)),
            Some(mut definition) => {
                let replays = options.since.is_some() && options.since != definition.options.since;
                if replays
                    || (&options.filter, &options.from)
                        != (&definition.options.filter, &definition.options.from)
                {
                    announcer.end(definition.id, &definition.current);
                    announcer.begin(definition.id, &term)?;
                    let oldest_us = now_us.saturating_sub(self.overlay.settings.retention_us());
                    definition.ended.retain(|&(_, ended_us)| ended_us >= oldest_us);
                    definition.ended.push((std::mem::replace(&mut definition.current, term), now_us));
                    if options.since.is_some() {
                        self.allow_replay(announcer.rows, definition.id)?;
                    }
                }
                (Subscribed::Replaced, Definition { options, ..definition })
            }
            None => {
                let id = SubscriptionId(u64::from_le_bytes(self.overlay.random()));
                announcer.begin(id, &term)?;
                (Subscribed::Created, Definition { id, name, options, current: term, ended: Vec::new() })
            }
        };
        announcer.save(&definition);
        Ok((outcome, definition))
    }

    /// A name that is used again counts on, so that a reader of the removed subscription cannot skip or
    /// acknowledge the events of the new one.
    pub(super) fn seq_before_first(&self, name: &str) -> Result<u64, StoreError> {
        Ok(self.overlay.store.load(Table::RemovedNames, name.as_bytes())?.unwrap_or(0))
    }

    /// Removes a subscription. Its events go in a later sweep.
    pub(super) fn remove(&self, registry: &mut Registry, definition: &Definition) -> Result<(), StoreError> {
        let id = definition.id;
        let last_seq = registry.subscriptions.get(&id).map_or(0, |it| it.progress.last_seq);
        self.announce(|announcer| {
            if last_seq > 0 && !definition.options.ephemeral {
                announcer.rows.put(Table::RemovedNames, definition.name.as_bytes(), &last_seq);
            }
            definition.terms().for_each(|term| announcer.bury(id, term));
            announcer.rows.delete(Table::Subscriptions, key(id));
            announcer.rows.delete(Table::Progress, key(id));
            announcer.rows.put(Table::Removed, key(id), &id);
            announcer.rows.put(Table::Former, key(id), &());
            let due_us = self.overlay.clock.now_us().saturating_add(self.overlay.settings.retention_us());
            Expiry::Former(id).schedule(announcer.rows, due_us);
            Ok(())
        })?;
        registry.names.remove(&definition.name);
        registry.subscriptions.remove(&id).inspect(|subscription| subscription.changed.raise());
        Ok(())
    }

    async fn settle(&self, slots: Vec<(Topic, Prefix, Slot)>) -> Result<Standing, SubscriptionError> {
        let rendezvous = &self.library.rendezvous;
        let announced = rendezvous.announced(slots);
        Ok(self
            .overlay
            .tasks
            .until_stopped(rendezvous.settle(&announced))
            .await
            .ok_or(SubscriptionError::Stopped)??)
    }

    fn named(&self, registry: &Registry, name: &str) -> Result<Definition, SubscriptionError> {
        self.definition(registry.find(name)?.0)?.ok_or_else(|| SubscriptionError::Unknown(name.into()))
    }
}

impl Dissemination {
    /// Makes or replaces a subscription, and ends when it is in force.
    pub async fn subscribe(
        &self,
        name: &str,
        options: SubscribeOptions,
    ) -> Result<Subscribed, SubscriptionError> {
        self.subscribe_all(vec![(name.into(), options)])
            .await?
            .pop()
            .unwrap_or(Err(SubscriptionError::Stopped))
    }

    /// The same for many, with one flush and one round to the holders. A faulty one fails alone.
    pub async fn subscribe_all(
        &self,
        requests: Vec<(String, SubscribeOptions)>,
    ) -> Result<Vec<Result<Subscribed, SubscriptionError>>, SubscriptionError> {
        let (inbox, mut requests) = (&self.inbox, requests.into_iter());
        let (mut results, mut slots) = (Vec::new(), Vec::new());
        while requests.len() > 0 {
            if !results.is_empty() {
                yield_now().await;
            }
            let (mut wishes, mut growth) = (Vec::new(), Usage::default());
            let check =
                |(name, options)| inbox.wish(name, options, &mut growth).map(|wish| wishes.push(wish));
            let checks: Vec<_> = requests.by_ref().take(GRANTED_AT_ONCE).map(check).collect();
            let (outcomes, definitions) = inbox.grant(wishes)?;
            slots.extend(definitions.iter().flat_map(Definition::slots));
            let mut outcomes = outcomes.into_iter();
            results
                .extend(checks.into_iter().filter_map(|check| check.map(|()| outcomes.next()).transpose()));
        }
        match inbox.settle(slots).await? {
            Standing::Confirmed => Ok(results),
            Standing::Pending | Standing::Refused => Err(SubscriptionError::NotInForce),
        }
    }

    /// Removes a subscription and its events.
    pub async fn unsubscribe(&self, name: &str) -> Result<(), SubscriptionError> {
        let definition = {
            let registry = &mut *self.inbox.registry.lock();
            let definition = self.inbox.named(registry, name)?;
            self.inbox.remove(registry, &definition)?;
            definition
        };
        self.inbox.settle(definition.slots().collect()).await.map(drop)
    }

    /// How one subscription stands.
    pub fn subscription(&self, name: &str) -> Result<SubscriptionInfo, SubscriptionError> {
        let registry = self.inbox.registry.lock();
        let (definition, (_, subscription)) = (self.inbox.named(&registry, name)?, registry.find(name)?);
        let standing = self.rendezvous.standing(&self.rendezvous.announced(definition.slots()));
        Ok(SubscriptionInfo {
            name: definition.name,
            options: definition.options,
            in_force: standing == Standing::Confirmed && !self.rendezvous.overlay.is_cut_off(),
            matches: subscription.progress.matches,
            last_seq: subscription.readable,
            acknowledged: subscription.progress.acknowledged,
            last_delivery_us: subscription.progress.last_delivery_us,
            publishers: registry
                .sources
                .iter()
                .filter(|&(&publisher, source)| {
                    source.heard_us > 0 && registry.accepts(subscription, publisher)
                })
                .map(|(&publisher, source)| (publisher, source.heard_us))
                .collect(),
        })
    }

    /// How all stand, by name.
    pub fn subscriptions(&self) -> Result<Vec<SubscriptionInfo>, SubscriptionError> {
        let names: Vec<String> = self.inbox.registry.lock().names.keys().cloned().collect();
        let infos = names.iter().map(|name| self.subscription(name));
        infos.filter(|info| !matches!(info, Err(SubscriptionError::Unknown(_)))).collect()
    }

    /// How many subscriptions there are.
    pub fn subscription_count(&self) -> usize {
        self.inbox.registry.lock().names.len()
    }
}
