//! Making, replacing, listing and removing subscriptions.

use std::{collections::BTreeMap, sync::Arc};

use netx_rendezvous::{Denied, QuotaError, ReplicationStatus, Usage};
use netx_schemas::{
    NodeId,
    delivery::SubscriptionId,
    encode,
    membership::Right,
    shard::{Prefix, Slot, Topic},
};
use netx_store::{StoreError, Table, keys::key};
use netx_xpath::{Filter, FilterError};
use tokio::task::yield_now;

use super::{
    Inbox, Progress, Registry, SubscribeOptions, Subscription,
    profiles::{Announcer, Definition, FilterVersion},
};
use crate::{Dissemination, expiry::Expiry};

const NAME_BYTES_MAX: usize = 255;
const PUBLISHERS_MAX: usize = 256;
const LABELS_BYTES_MAX: usize = 4096;

/// Deliveries wait while subscriptions are made, so they get their turn after this many.
const APPLIED_AT_ONCE: usize = 256;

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
    #[error("a subscription is past the limit of {PUBLISHERS_MAX} publishers")]
    TooManyPublishers,
    /// Or too many labels.
    #[error("a subscription's labels are past the limit of {LABELS_BYTES_MAX} bytes")]
    LabelsTooLarge,
    /// This node may not read.
    #[error(transparent)]
    Denied(#[from] Denied),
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
    /// It names publishers, and all of them have left or been revoked.
    pub are_publishers_gone: bool,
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
        self.leave_matcher(definition.id);
        let fresh = Subscription { progress, readable: progress.last_seq, ..Subscription::default() };
        let subscription = self.subscriptions.entry(definition.id).or_insert(fresh);
        subscription.distinct = definition.options.distinct;
        subscription.current = definition.options.current;
        subscription.may_have_read = subscription.readable;
        subscription.replayed_us = definition.versions().filter_map(|it| it.replays_until_us).max();
        subscription.keep = definition.options.keep;
        subscription.is_ephemeral = definition.options.ephemeral;
        subscription.filters = filters;
        subscription.from = definition.options.from.clone();
    }
}

/// A request whose filter is sound.
struct Request {
    name: String,
    options: SubscribeOptions,
    filter: Filter,
    version: FilterVersion,
}

impl Inbox {
    pub(super) fn compile(&self, definition: &Definition) -> Option<Arc<[Filter]>> {
        definition.versions().map(|version| Filter::compile(&version.filter, &self.limits).ok()).collect()
    }

    /// `growth` is what the requests before this one, which are still to be applied, add to the index.
    fn request(
        &self,
        name: String,
        options: SubscribeOptions,
        growth: &mut Usage,
    ) -> Result<Request, SubscriptionError> {
        if !(1..=NAME_BYTES_MAX).contains(&name.len()) || name.chars().any(char::is_control) {
            return Err(SubscriptionError::BadName);
        }
        if options.from.len() > PUBLISHERS_MAX {
            return Err(SubscriptionError::TooManyPublishers);
        }
        if encode(&options.conditions.labels).len() > LABELS_BYTES_MAX {
            return Err(SubscriptionError::LabelsTooLarge);
        }
        self.rpc.own_entitlement().require(Right::Read)?;
        let filter = Filter::compile(&options.filter, &self.limits)?;
        options.title.iter().try_for_each(|title| Filter::compile(title, &self.limits).map(drop))?;
        let version = FilterVersion::new(self.random.number(), &options, &filter);
        let grown = version.added_to(*growth);
        match self.accounts.check(self.id, grown) {
            Ok(()) => *growth = grown,
            Err(_) if self.named(&self.registry.lock(), &name).is_ok_and(|it| it.options == options) => {}
            Err(past) => return Err(past.into()),
        }
        Ok(Request { name, options, filter, version })
    }

    /// Applies requests in one transaction, and returns the definitions that result.
    fn apply(&self, valid: Vec<Request>) -> Result<(Vec<Subscribed>, Vec<Definition>), StoreError> {
        self.store.check_room(0)?;
        let registry = &mut *self.registry.lock();
        let mut applied: BTreeMap<String, (Definition, Filter, Progress)> = BTreeMap::new();
        let outcomes = self.announce(|announcer| {
            let apply = |request: Request| {
                let earlier = match (applied.remove(&request.name), registry.names.get(&request.name)) {
                    (Some((definition, ..)), _) => Some(definition),
                    (None, Some(&id)) => self.definition(id)?,
                    (None, None) => None,
                };
                let filter = request.filter.clone();
                let (outcome, definition) = self.define(announcer, earlier, request)?;
                let seq = self.seq_before_first(&definition.name)?;
                let progress = Progress { last_seq: seq, acknowledged: seq, ..Progress::default() };
                if outcome == Subscribed::Created && seq > 0 {
                    announcer.rows.put(Table::Progress, key(definition.id), &progress);
                }
                applied.insert(definition.name.clone(), (definition, filter, progress));
                Ok(outcome)
            };
            valid.into_iter().map(apply).collect()
        })?;
        let register = |(definition, filter, progress): (Definition, Filter, Progress)| {
            let filters =
                if definition.ended.is_empty() { Some([filter].into()) } else { self.compile(&definition) };
            registry.register(&definition, filters, progress);
            definition
        };
        let definitions = applied.into_values().map(register).collect();
        self.advanced.raise();
        Ok((outcomes, definitions))
    }

    fn define(
        &self,
        announcer: &mut Announcer<'_, '_>,
        earlier: Option<Definition>,
        Request { name, options, version, .. }: Request,
    ) -> Result<(Subscribed, Definition), StoreError> {
        let now_us = self.clock.now_us();
        let mut version = version.beginning(options.since, now_us);
        let (outcome, definition) = match earlier {
            Some(same) if same.options == options => return Ok((Subscribed::Unchanged, same)),
            Some(mut definition) => {
                let replays = options.since.is_some() && options.since != definition.options.since;
                if replays
                    || (&options.filter, &options.conditions, &options.from)
                        != (
                            &definition.options.filter,
                            &definition.options.conditions,
                            &definition.options.from,
                        )
                {
                    announcer.end(definition.id, &definition.current);
                    announcer.begin(definition.id, &mut version)?;
                    let oldest_us = now_us.saturating_sub(self.settings.retention_us());
                    definition.ended.retain(|&(_, ended_us)| ended_us >= oldest_us);
                    definition.ended.push((std::mem::replace(&mut definition.current, version), now_us));
                }
                (Subscribed::Replaced, Definition { options, ..definition })
            }
            None => {
                let id = SubscriptionId(self.random.number());
                announcer.begin(id, &mut version)?;
                (Subscribed::Created, Definition { id, name, options, current: version, ended: Vec::new() })
            }
        };
        announcer.save(&definition);
        Ok((outcome, definition))
    }

    /// A name that is used again counts on, so that a reader of the removed subscription cannot skip or
    /// acknowledge the events of the new one.
    pub(super) fn seq_before_first(&self, name: &str) -> Result<u64, StoreError> {
        Ok(self.store.load(Table::RemovedNames, name.as_bytes())?.unwrap_or(0))
    }

    /// Removes a subscription. Its events go in a later sweep.
    pub(super) fn remove(&self, registry: &mut Registry, definition: &Definition) -> Result<(), StoreError> {
        let id = definition.id;
        let Progress { last_seq, unfiled, .. } =
            registry.subscriptions.get(&id).map(|it| it.progress).unwrap_or_default();
        if unfiled > 0 {
            // The sweep lets go of the documents that it finds in chunks.
            self.write_to(registry, |writer| writer.file(id))?;
        }
        self.announce(|announcer| {
            if last_seq > 0 && !definition.options.ephemeral {
                announcer.rows.put(Table::RemovedNames, definition.name.as_bytes(), &last_seq);
            }
            definition.versions().for_each(|version| announcer.tombstone(id, version));
            announcer.rows.delete(Table::Subscriptions, key(id));
            announcer.rows.delete(Table::Progress, key(id));
            announcer.rows.put(Table::Removed, key(id), &id);
            announcer.rows.put(Table::Former, key(id), &());
            let due_us = self.clock.now_us().saturating_add(self.settings.retention_us());
            Expiry::Former(id).schedule(announcer.rows, due_us);
            Ok(())
        })?;
        registry.names.remove(&definition.name);
        registry.leave_matcher(id);
        registry.subscriptions.remove(&id).inspect(|subscription| subscription.changed.raise());
        Ok(())
    }

    async fn settle(
        &self,
        slots: Vec<(Topic, Prefix, Slot)>,
    ) -> Result<ReplicationStatus, SubscriptionError> {
        let rendezvous = &self.rendezvous;
        let announced = rendezvous.announced(slots);
        Ok(self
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
        let inbox = &self.inbox;
        let mut requests = requests.into_iter();
        let mut results = Vec::new();
        let mut slots = Vec::new();
        while requests.len() > 0 {
            if !results.is_empty() {
                yield_now().await;
            }
            let mut valid = Vec::new();
            let mut growth = Usage::default();
            let check = |(name, options)| {
                inbox.request(name, options, &mut growth).map(|request| valid.push(request))
            };
            let checks: Vec<_> = requests.by_ref().take(APPLIED_AT_ONCE).map(check).collect();
            let (outcomes, definitions) = inbox.apply(valid)?;
            slots.extend(definitions.iter().flat_map(Definition::slots));
            let mut outcomes = outcomes.into_iter();
            results
                .extend(checks.into_iter().filter_map(|check| check.map(|()| outcomes.next()).transpose()));
        }
        match inbox.settle(slots).await? {
            ReplicationStatus::Confirmed => Ok(results),
            ReplicationStatus::Pending | ReplicationStatus::Refused => Err(SubscriptionError::NotInForce),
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
        let definition = self.inbox.named(&registry, name)?;
        let (_, subscription) = registry.find(name)?;
        let replication =
            self.inbox.rendezvous.replication(&self.inbox.rendezvous.announced(definition.slots()));
        Ok(SubscriptionInfo {
            are_publishers_gone: self.inbox.are_all_gone(&definition.options.from),
            name: definition.name,
            options: definition.options,
            in_force: replication == ReplicationStatus::Confirmed && !self.inbox.rpc.is_cut_off(),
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
}
