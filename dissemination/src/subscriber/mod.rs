//! From a subscription to its events.
//!
//! `subscriptions` are announced as `profiles`. Each publisher's deliveries come to the `intake` in order,
//! by a tree or from the `mailbox`. After a `check`, the `writer` adds them to the `log` of each subscription that
//! they name, or as `broadcasts` if those are many. Readers get them as `events`, until `retention` ends.

mod broadcasts;
mod check;
pub(crate) mod chores;
mod current;
pub(crate) mod distinct;
mod events;
mod intake;
mod latest;
mod listing;
pub(crate) mod log;
mod mailbox;
mod options;
mod organisations;
mod profiles;
mod redelivery;
pub(crate) mod repair;
mod retention;
mod rights;
mod sealer;
mod senders;
mod subscriptions;
mod writer;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64},
    },
};

use netx_rendezvous::{Accounts, Entitlements, Keyring, Overlay, Random, Rendezvous, Rpc, Signal, Tasks};
use netx_schemas::{
    NodeId,
    delivery::{Position, SubscriptionId},
};
use netx_signature::Matcher;
use netx_store::{
    Clock, Store, StoreError, Table,
    documents::DocumentStore,
    keys::{all_rows, key},
};
use netx_xpath::{Filter, Limits};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

pub use self::{
    events::{Event, EventKind},
    latest::Latest,
    listing::{Lag, Names},
    options::SubscribeOptions,
    senders::Conduct,
    subscriptions::{Subscribed, SubscriptionError, SubscriptionInfo},
};
pub(crate) use self::{
    intake::{Delivery, is_genuine},
    profiles::{Definition, FilterVersion},
};
use self::{
    log::{Bodies, Broadcast},
    sealer::Sealer,
};
use crate::{CitationRules, Settings, stored::Upkeep};

/// What is kept in memory of a subscription.
#[derive(Default)]
struct Subscription {
    /// Of its present filter version and its recent ones. None if this node's limits now refuse one of them.
    filters: Option<Arc<[Filter]>>,
    /// The only publishers that it accepts, if it names any.
    from: BTreeSet<NodeId>,
    distinct: bool,
    current: bool,
    /// Events up to this one may have been read with no note of that in [`Table::Told`].
    may_have_read: u64,
    /// When it last asked for earlier documents.
    replayed_us: Option<u64>,
    keep: bool,
    is_ephemeral: bool,
    is_in_matcher: bool,
    progress: Progress,
    /// Its last events, which are in no chunk yet.
    unfiled: Vec<Arc<Broadcast>>,
    /// Events up to this one are on disk, and may be read.
    readable: u64,
    changed: Arc<Signal>,
}

/// A row of [`Table::Progress`], which may lack the latest broadcasts.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) last_seq: u64,
    pub(crate) acknowledged: u64,
    pub(crate) matches: u64,
    pub(crate) last_delivery_us: Option<u64>,
    /// How many of the last events are stored only as broadcasts.
    pub(crate) unfiled: u64,
}

impl Progress {
    fn last_filed(&self) -> u64 {
        self.last_seq - self.unfiled
    }

    /// Counts an event that is a document.
    fn count_match(&mut self, now_us: u64) {
        self.last_seq += 1;
        self.matches += 1;
        self.last_delivery_us = Some(now_us);
    }
}

/// A row of [`Table::Positions`]: where this node stands with one publisher.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct PublisherState {
    pub(crate) position: Position,
    /// A gap has been reported for the deliveries missing up to this count.
    pub(crate) gap_reported: u64,
    pub(crate) heard_us: u64,
    pub(crate) unwanted: u64,
    pub(crate) is_blocked: bool,
    /// When the row last changed. Mail changes it without the publisher being heard.
    pub(crate) written_us: u64,
}

#[derive(Default)]
struct Registry {
    entitlements: Arc<Entitlements>,
    names: BTreeMap<String, SubscriptionId>,
    subscriptions: foldhash::HashMap<SubscriptionId, Subscription>,
    sources: BTreeMap<NodeId, PublisherState>,
    /// For each transaction whose events are not yet readable, the last that it gave each subscription.
    unsynced: VecDeque<Vec<(SubscriptionId, u64)>>,
    /// How many transactions have left that queue.
    synced: usize,
    /// The filter versions of the subscriptions that have been sent a broadcast.
    matcher: Matcher<(SubscriptionId, usize)>,
    /// By serial.
    broadcasts: BTreeMap<u64, broadcasts::Stored>,
    broadcast_events: usize,
    /// The subscriptions with unfiled events.
    to_file: BTreeSet<SubscriptionId>,
    /// A publication with a higher number than its publisher has here is new to every subscription.
    highest: BTreeMap<NodeId, u64>,
}

impl Registry {
    fn find(&self, name: &str) -> Result<(SubscriptionId, &Subscription), SubscriptionError> {
        let id = self.names.get(name).ok_or_else(|| SubscriptionError::Unknown(name.into()))?;
        Ok((*id, &self.subscriptions[id]))
    }

    fn accepts(&self, subscription: &Subscription, publisher: NodeId) -> bool {
        (subscription.from.is_empty() || self.entitlements.principal(publisher).is_among(&subscription.from))
            && !self.source(publisher).is_blocked
    }

    /// A subscription, unless it is gone or does not accept a publisher.
    fn accepting(&self, id: SubscriptionId, publisher: NodeId) -> Option<&Subscription> {
        self.subscriptions.get(&id).filter(|subscription| self.accepts(subscription, publisher))
    }

    fn source(&self, publisher: NodeId) -> PublisherState {
        self.sources.get(&publisher).copied().unwrap_or_default()
    }
}

/// A node's subscriptions and their events.
pub(crate) struct Inbox {
    pub(crate) documents_received: AtomicU64,
    pub(crate) deliveries: prometheus::Histogram,
    id: NodeId,
    keys: Arc<Keyring>,
    clock: Clock,
    store: Arc<dyn Store>,
    settings: netx_rendezvous::Settings,
    tasks: Tasks,
    accounts: Arc<Accounts>,
    rpc: Arc<Rpc>,
    random: Random,
    rendezvous: Arc<Rendezvous>,
    documents: Arc<DocumentStore>,
    upkeep: Arc<Upkeep>,
    bodies: Arc<Bodies>,
    sealer: Arc<Sealer>,
    limits: Limits,
    citation_rules: CitationRules,
    fanout: u16,
    broadcast_min: usize,
    /// Held while broadcasts are filed.
    filing: tokio::sync::Mutex<()>,
    /// Held through each transaction, and changed only when that has succeeded.
    registry: Mutex<Registry>,
    started: Instant,
    /// It has taken in what was in its mailbox when it started.
    has_read_mail: AtomicBool,
    /// Raised when a position moves, a subscription is made, or the mail has been read.
    advanced: Signal,
    /// When time will have paid for each publisher's unwanted documents.
    penalties: Mutex<BTreeMap<NodeId, Instant>>,
}

impl Inbox {
    pub(crate) fn start(
        overlay: &Overlay,
        rendezvous: &Arc<Rendezvous>,
        documents: &Arc<DocumentStore>,
        upkeep: &Arc<Upkeep>,
        settings: &Settings,
    ) -> Result<Arc<Self>, StoreError> {
        let bodies =
            Bodies::open(&overlay.store, &overlay.clock, overlay.cache.clone(), settings.sealing.bytes)?;
        let bodies = Arc::new(bodies);
        let inbox = Arc::new(Self {
            documents_received: Default::default(),
            deliveries: netx_store::timing(
                "delivery_seconds",
                "From publication to arrival here, by the two clocks.",
            ),
            id: overlay.id,
            keys: overlay.keys.clone(),
            clock: overlay.clock.clone(),
            store: overlay.store.clone(),
            settings: overlay.settings,
            tasks: overlay.tasks.clone(),
            accounts: overlay.accounts.clone(),
            rpc: overlay.rpc.clone(),
            random: overlay.random.clone(),
            rendezvous: rendezvous.clone(),
            documents: documents.clone(),
            upkeep: upkeep.clone(),
            sealer: Sealer::start(overlay, &bodies),
            bodies,
            limits: settings.limits,
            citation_rules: settings.citation_rules.clone(),
            fanout: settings.fanout,
            broadcast_min: settings.broadcast_min,
            filing: Default::default(),
            registry: Registry { entitlements: overlay.rpc.entitlements.clone(), ..Registry::default() }
                .into(),
            started: Instant::now(),
            has_read_mail: Default::default(),
            advanced: Default::default(),
            penalties: Default::default(),
        });
        inbox.load()?;
        inbox.finish_repair()?;
        inbox.spare_events_after_clock_jump()?;
        inbox.report_absence(false)?;
        inbox.tasks.spawn(inbox.clone().collect_mail());
        inbox.tasks.spawn(inbox.clone().follow_organisations());
        Ok(inbox)
    }

    fn load(&self) -> Result<(), StoreError> {
        let store = &*self.store;
        let registry = &mut *self.registry.lock();
        registry.sources = all_rows(store, Table::Positions).collect::<Result<_, _>>()?;
        registry.highest = log::highest_numbers(store)?;
        let mut ephemeral = Vec::new();
        for definition in all_rows::<Definition>(store, Table::Subscriptions) {
            let definition = definition?;
            let progress = store.load(Table::Progress, &key(definition.id))?.unwrap_or_default();
            registry.register(&definition, self.compile(&definition), progress);
            ephemeral.extend(definition.options.ephemeral.then_some(definition));
        }
        self.load_broadcasts(registry)?;
        ephemeral.iter().try_for_each(|definition| self.remove(registry, definition))
    }
}
