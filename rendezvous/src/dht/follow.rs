//! Reading a shard's arrivals as they come, with a cursor for each holder.
//!
//! No view of who holds a shard is agreed, so a reader never concludes that it has seen everything. It
//! reads every holder that it comes to know from the start, and so finds whatever it missed while cut off.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
};

use netx_schemas::{
    NodeId,
    call::Refusal,
    shard::{Cursor, Prefix, Read, Record, ShardKey, Topic, Watch, WireRecord},
};
use netx_signature::DocumentSignature;
use netx_store::StoreError;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Moment, RETRY, Rendezvous, holder::WATCH_WAIT};
use crate::{CallError, Signal, either};

/// A genuine record, as a follower gets it. The same one comes from each holder.
#[derive(Clone, Debug)]
pub struct Arrival {
    /// Who wrote it.
    pub author: NodeId,
    /// The record.
    pub record: Record,
    /// Who passed it on. The times below are only its word.
    pub holder: NodeId,
    /// When it was written.
    pub born: Moment,
    /// When it lapses unless its author renews it.
    pub kept_until_us: u64,
}

impl Arrival {
    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.record.body.as_ref().map_or(0, |body| body.len())
    }
}

/// Bounds what a dishonest holder can make a follower remember.
const STRANGERS_MAX: usize = 1024;

type Take = Arc<dyn Fn(Vec<Arrival>) -> Result<(), StoreError> + Send + Sync>;

#[derive(Default)]
struct State {
    /// None to read every record.
    prefilter: Option<Vec<DocumentSignature>>,
    /// Counts the prefilters. Cursors are good for one only.
    generation: u64,
    cursors: BTreeMap<NodeId, Cursor>,
    /// For each holder, the authors whose records were passed over because they were not known as members.
    strangers: BTreeMap<NodeId, BTreeSet<NodeId>>,
    read_through: Vec<NodeId>,
    is_caught_up: bool,
}

impl State {
    fn start_over(&mut self, prefilter: Option<Vec<DocumentSignature>>) {
        *self = Self { prefilter, generation: self.generation + 1, ..Self::default() };
    }
}

struct Follower {
    rendezvous: Arc<Rendezvous>,
    shard: ShardKey,
    take: Take,
    state: Mutex<State>,
    /// Those of the shard's children that matter, once it is known to be split.
    children: Mutex<Option<BTreeMap<Prefix, Following>>>,
    /// Shared with the children.
    changed: Arc<Signal>,
}

/// Follows a shard until it is dropped.
pub struct Following {
    follower: Arc<Follower>,
    _stop: DropGuard,
}

impl Rendezvous {
    /// Passes a topic's records to `take`, those there now and those to come. With a prefilter, only tombstones
    /// and the profiles that may match those documents. What `take` fails on comes again.
    pub fn follow(
        self: &Arc<Self>,
        topic: Topic,
        prefilter: Option<Vec<DocumentSignature>>,
        take: impl Fn(Vec<Arrival>) -> Result<(), StoreError> + Send + Sync + 'static,
    ) -> Following {
        self.follow_shard(topic.into(), prefilter, Arc::new(take), Arc::default())
    }

    fn follow_shard(
        self: &Arc<Self>,
        shard: ShardKey,
        prefilter: Option<Vec<DocumentSignature>>,
        take: Take,
        changed: Arc<Signal>,
    ) -> Following {
        let state = Mutex::new(State { prefilter, ..State::default() });
        let children = Mutex::default();
        let follower = Arc::new(Follower { rendezvous: self.clone(), shard, take, state, children, changed });
        let stop = CancellationToken::new();
        let running = follower.clone();
        let stopped = stop.clone().cancelled_owned();
        self.tasks.spawn(async move {
            either(
                stopped,
                running.rendezvous.placement.with_each_holder(running.shard, |holder| running.follow(holder)),
            )
            .await;
        });
        Following { follower, _stop: stop.drop_guard() }
    }
}

impl Following {
    /// Reads again from the start, through another prefilter.
    pub fn refilter(&self, prefilter: Option<Vec<DocumentSignature>>) {
        self.follower.state.lock().start_over(prefilter);
        self.follower.follow_children();
        self.follower.changed.raise();
    }

    /// Ends once a majority of the holders have been read through with the present prefilter, and so every
    /// record that was confirmed before it was set. From then on it ends at once, unless the shard splits.
    pub fn caught_up(&self) -> impl Future<Output = ()> + Send + use<> {
        let follower = self.follower.clone();
        async move {
            let caught_up = || follower.is_caught_up();
            either(follower.changed.until(caught_up), follower.rendezvous.rpc.membership.until(caught_up))
                .await;
        }
    }
}

impl Follower {
    fn is_caught_up(&self) -> bool {
        let mut state = self.state.lock();
        if !state.is_caught_up {
            let holders = self.rendezvous.placement.holders(self.shard);
            let read = holders.iter().filter(|holder| state.read_through.contains(holder)).count();
            state.is_caught_up = read > holders.len() / 2;
        }
        let is_caught_up = state.is_caught_up;
        drop(state);
        is_caught_up && self.children.lock().iter().flatten().all(|(_, child)| child.follower.is_caught_up())
    }

    /// Follows every child of a split shard, or with a prefilter those that its documents' values fall in.
    fn follow_children(&self) {
        let Some(children) = &mut *self.children.lock() else { return };
        let prefilter = self.state.lock().prefilter.clone();
        for child in self.shard.children() {
            let falls_in = |document: &&DocumentSignature| match child.topic {
                Topic::Profiles(Some(name)) => document
                    .places(name)
                    .into_iter()
                    .any(|place| child.prefix.covers(Prefix::common(&[place]))),
                _ => true,
            };
            let prefilter = prefilter
                .as_ref()
                .map(|prefilter| prefilter.iter().filter(falls_in).cloned().collect::<Vec<_>>());
            if let Some(following) = children.get(&child.prefix) {
                if following.follower.state.lock().prefilter != prefilter {
                    following.refilter(prefilter);
                }
            } else if prefilter.as_ref().is_none_or(|prefilter| !prefilter.is_empty()) {
                let following =
                    self.rendezvous.follow_shard(child, prefilter, self.take.clone(), self.changed.clone());
                children.insert(child.prefix, following);
            }
        }
    }

    async fn follow(&self, holder: NodeId) {
        let mut leases_read = Instant::now();
        loop {
            let generation = self.state.lock().generation;
            let refiltered = self.changed.until(|| self.state.lock().generation != generation);
            let read = async {
                let Err(error) = self.read_on(holder, generation, &mut leases_read).await;
                tracing::debug!(%error, ?holder, shard = ?self.shard, "cannot follow a holder");
                sleep(if error == CallError::Unanswered { RETRY } else { 4 * RETRY }).await;
            };
            either(refiltered, read).await;
        }
    }

    async fn read_on(
        &self,
        holder: NodeId,
        generation: u64,
        leases_read: &mut Instant,
    ) -> Result<Infallible, CallError> {
        let mut cursor = self.state.lock().cursors.get(&holder).copied().unwrap_or_default();
        loop {
            let read =
                Read { shard: self.shard, after: cursor, prefilter: self.state.lock().prefilter.clone() };
            let earliest_us = self.rendezvous.clock.now_us();
            let page = self.rendezvous.rpc.call(holder, &read).await?;
            let answered = Moment { earliest_us, latest_us: self.rendezvous.clock.now_us() };
            let records = self.of_members(holder, page.records).await;
            (self.take)(self.genuine(holder, records, answered)).map_err(Refusal::from)?;
            if page.is_split && self.children.lock().is_none() {
                self.children.lock().get_or_insert_default();
                self.follow_children();
            }
            cursor = page.cursor;
            self.note_read(holder, generation, cursor, !page.more);
            if page.more {
                continue;
            }
            if !self.rendezvous.settings.repair {
                std::future::pending::<()>().await;
            }
            loop {
                // A renewed lease is no arrival, so everything is read again before the leases seen run out.
                if leases_read.elapsed() > self.rendezvous.settings.retention / 4
                    || self.knows_stranger(holder)
                {
                    self.state.lock().strangers.remove(&holder);
                    cursor = Cursor::default();
                    *leases_read = Instant::now();
                    break;
                }
                let watch = Watch { shard: self.shard, after: cursor };
                let watched = self.rendezvous.rpc.call_patiently(holder, &watch, WATCH_WAIT).await?;
                self.rendezvous.placement.hear_of(holder, &watched.holders);
                if watched.news {
                    break;
                }
            }
        }
    }

    /// Any key can sign a record, so a member could otherwise act under a new one that has no limits.
    async fn of_members(&self, holder: NodeId, mut records: Vec<WireRecord>) -> Vec<WireRecord> {
        let rpc = &self.rendezvous.rpc;
        let is_strangers = |it: &WireRecord| !rpc.entitlements.knows(it.record.author);
        if records.iter().any(is_strangers) {
            rpc.catch_up(holder).await.ok();
            let mut state = self.state.lock();
            let strangers = state.strangers.entry(holder).or_default();
            for passed_over in records.extract_if(.., |it| is_strangers(it)) {
                strangers.extend((strangers.len() < STRANGERS_MAX).then_some(passed_over.record.author));
            }
        }
        records
    }

    fn knows_stranger(&self, holder: NodeId) -> bool {
        let state = self.state.lock();
        state
            .strangers
            .get(&holder)
            .into_iter()
            .flatten()
            .any(|&it| self.rendezvous.rpc.entitlements.knows(it))
    }

    fn genuine(&self, holder: NodeId, records: Vec<WireRecord>, answered: Moment) -> Vec<Arrival> {
        let genuine = records.into_iter().filter(|WireRecord { record, .. }| {
            !record.content.slot.is_split()
                && self.rendezvous.rpc.role(record.author).counts_in(self.shard.topic)
                && self.rendezvous.check_record(self.shard, record).is_ok()
        });
        let arrival = |WireRecord { record, age, lease_us }| Arrival {
            author: record.author,
            holder,
            record: record.content,
            born: answered.less(age),
            kept_until_us: answered.latest_us.saturating_add(lease_us),
        };
        genuine.map(arrival).collect()
    }

    fn note_read(&self, holder: NodeId, generation: u64, cursor: Cursor, is_through: bool) {
        let mut state = self.state.lock();
        if state.generation == generation {
            state.cursors.insert(holder, cursor);
            if is_through && !state.read_through.contains(&holder) {
                state.read_through.push(holder);
                self.changed.raise();
            }
        }
    }
}
