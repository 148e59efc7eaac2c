//! The one task that orders a node's publications and decides who is owed them.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use netx_rendezvous::{Accounts, Overlay, Random, Rpc, Usage, either};
use netx_schemas::{DocumentId, NodeId};
use netx_store::{Batch, Store, StoreError, Table, keys::counter};
use tokio::{
    sync::{mpsc, oneshot},
    task::yield_now,
    time::{Instant, sleep_until, timeout_at},
};

use super::{
    Reply,
    admission::Admission,
    backfill::BackfillGroup,
    dispatch::{self, Dispatch, Waiting},
    interests::Interests,
    log::{Entry, Log, Logged},
    mirror::{Mirror, STEP_FILTERS_MAX},
    outbox::Outbox,
    routing::{Routed, Routing},
    slow_filters::SlowFilters,
};
use crate::{
    Draft, PublishError, Settings, audiences,
    settings::SWEEP_INTERVAL,
    stored::{LIST_BYTES_MAX, Retractions, Upkeep},
};

const BATCH_DRAFTS_MAX: usize = 512;
const BATCH_BYTES_MAX: usize = 1 << 20;

/// The most that one root name adds to the directory.
const DIRECTORY_ENTRY_BYTES_MAX: usize = 8 << 10;

/// How long a document waits for shards that it is the first to need. Profiles that come later still get it.
const READING_WAIT: Duration = Duration::from_millis(500);

/// It waits no longer once it has brought this many new filters. The rest find it in the log.
const READ_FILTERS_MAX: usize = 4096;

/// A node that is about to stop has no later, so it waits until dead holders have been replaced.
const LAST_READING_WAIT: Duration = Duration::from_secs(5);

/// After a start, the mirror's leases are out of date until its shards have been read again.
const MIRROR_GRACE: Duration = Duration::from_secs(60);

pub(super) enum Request {
    Publish(Box<Draft>, Reply),
    Withdraw(DocumentId, Reply),
    /// Answered when all before it has been dispatched.
    Flush(oneshot::Sender<()>),
}

type Queue = mpsc::UnboundedReceiver<Request>;

/// What a router is made from.
pub(super) struct Parts {
    pub(super) overlay: Overlay,
    pub(super) retractions: Retractions,
    pub(super) upkeep: Arc<Upkeep>,
    pub(super) settings: Settings,
}

/// If the store fails, memory may be ahead of it, so the router is made again from what is stored.
pub(super) async fn run(parts: Parts, outbox: Arc<Outbox>, mut queue: Queue) {
    let dispatcher = dispatch::start(&outbox);
    loop {
        let Err(error) = async { Router::open(&parts, &outbox, &dispatcher)?.run(&mut queue).await }.await;
        tracing::error!(%error, "cannot publish");
        let again = Instant::now() + Duration::from_secs(1);
        while let Ok(Some(request)) = timeout_at(again, queue.recv()).await {
            if let Request::Publish(_, reply) | Request::Withdraw(_, reply) = request {
                drop(reply.send(Err(error.clone().into())));
            }
        }
        sleep_until(again).await;
    }
}

struct Router<'a> {
    id: NodeId,
    store: Arc<dyn Store>,
    accounts: Arc<Accounts>,
    rpc: Arc<Rpc>,
    random: Random,
    outbox: &'a Arc<Outbox>,
    dispatcher: &'a mpsc::Sender<Dispatch>,
    upkeep: Arc<Upkeep>,
    work_max: u64,
    log: Log,
    mirror: Mirror,
    interests: Interests,
    admission: Admission,
    groups: Vec<BackfillGroup>,
    slow_filters: Arc<SlowFilters>,
    /// The live filter versions have seen every publication up to this number.
    routed: u64,
    /// Those who wait for the next dispatch.
    waiting: Vec<Waiting>,
}

impl<'a> Router<'a> {
    fn open(
        Parts { overlay, retractions, upkeep, settings }: &Parts,
        outbox: &'a Arc<Outbox>,
        dispatcher: &'a mpsc::Sender<Dispatch>,
    ) -> Result<Self, StoreError> {
        let log = Log::open(overlay, outbox.publications.clone(), retractions.clone(), settings)?;
        Ok(Self {
            id: overlay.id,
            store: overlay.store.clone(),
            accounts: overlay.accounts.clone(),
            rpc: overlay.rpc.clone(),
            random: overlay.random.clone(),
            outbox,
            dispatcher,
            upkeep: upkeep.clone(),
            work_max: settings.limits.work_max,
            mirror: Mirror::open(overlay, settings.limits)?,
            interests: Interests::resume(&outbox.rendezvous, &log)?,
            admission: Admission::default(),
            groups: Vec::new(),
            slow_filters: SlowFilters::new(overlay, outbox.publications.clone()),
            routed: overlay.store.load(Table::Counters, counter::ROUTED)?.unwrap_or(0),
            waiting: Vec::new(),
            log,
        })
    }

    async fn run(mut self, queue: &mut Queue) -> Result<Infallible, StoreError> {
        let Err(error) = self.serve(queue).await;
        self.waiting.into_iter().for_each(|waiting| waiting.fail(&error));
        Err(error)
    }

    async fn serve(&mut self, queue: &mut Queue) -> Result<Infallible, StoreError> {
        self.finish_interrupted_routing().await?;
        self.log.index_citations().await?;
        let opened = Instant::now();
        let news = self.interests.news.clone();
        let mut sweep_due = opened;
        let mut put_back = None;
        loop {
            self.catch_up().await?;
            if Instant::now() >= sweep_due {
                self.sweep(opened.elapsed() >= MIRROR_GRACE).await?;
                sweep_due = Instant::now() + SWEEP_INTERVAL;
            }
            let is_behind = self.is_reading() || !self.groups.is_empty();
            let request = match put_back.take() {
                Some(request) => request,
                None => tokio::select! {
                    biased;
                    Some(request) = queue.recv() => request,
                    () = news.wait(), if !is_behind => continue,
                    () = self.slow_filters.wait() => continue,
                    () = yield_now(), if is_behind => continue,
                    () = sleep_until(sweep_due) => continue,
                },
            };
            match request {
                Request::Publish(draft, reply) => {
                    let mut batch = vec![(draft, reply)];
                    put_back = gather(&mut batch, queue);
                    self.publish(batch).await?;
                }
                Request::Withdraw(id, reply) => self.withdraw(id, reply).await?,
                Request::Flush(reply) => {
                    self.interests.await_all();
                    self.read_new_shards(LAST_READING_WAIT, usize::MAX).await?;
                    while self.is_reading() || !self.groups.is_empty() {
                        self.catch_up().await?;
                    }
                    self.waiting.push(Waiting::Flush(reply));
                    self.route(Vec::new(), self.routed).await?;
                }
            }
        }
    }

    /// Routes what was logged just before a crash.
    async fn finish_interrupted_routing(&mut self) -> Result<(), StoreError> {
        let mut rest = BackfillGroup::starting_at(self.routed + 1);
        while self.routed < self.log.last {
            let (entries, is_last) = rest.step(&self.log, self.log.last)?;
            if std::mem::take(&mut rest.has_met_damage) {
                let gap = Vec::from_iter(Routed::gap(self.mirror.open_versions()));
                let owed = self.outbox.enqueue(gap, &self.mirror.hints, Batch::default())?;
                self.dispatch(Dispatch { owed, waiting: Vec::new() }).await;
            }
            let through = entries.last().filter(|_| !is_last).map_or(self.log.last, Entry::number);
            self.route(entries, through).await?;
        }
        Ok(())
    }

    async fn check_room(&mut self, drafts: &[Box<Draft>]) -> Result<(), PublishError> {
        self.store.check_room(drafts.iter().map(|draft| draft.stored.entry.body.len() as u64).sum())?;
        let public = drafts.iter().filter(|draft| draft.stored.entry.metadata.to.is_public());
        let roots = BTreeSet::from_iter(public.map(|draft| draft.stored.index.root)).len();
        let bytes = if roots == 0 { 0 } else { LIST_BYTES_MAX + roots * DIRECTORY_ENTRY_BYTES_MAX };
        self.accounts.check(self.id, Usage { profiles: 0, bytes: bytes as u64 })?;
        Ok(self.upkeep.until_room().await?)
    }

    async fn publish(&mut self, batch: Vec<(Box<Draft>, Reply)>) -> Result<(), StoreError> {
        let (drafts, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let refuse = |replies: Vec<Reply>, error: PublishError| {
            replies.into_iter().for_each(|reply| drop(reply.send(Err(error.clone()))));
        };
        if let Err(error) = self.check_room(&drafts).await {
            refuse(replies, error);
            return Ok(());
        }
        let logged = match self.log.publish(drafts.into_iter().map(|draft| *draft)) {
            Ok(logged) => logged,
            Err(error) => {
                refuse(replies, error.clone().into());
                return Err(error);
            }
        };
        let mut entries = self.take_derived();
        let mut waiting = Vec::new();
        for (logged, reply) in logged.into_iter().zip(replies) {
            let (id, number, matched) = match logged {
                Logged::Repeat(id, number) => (
                    id,
                    number,
                    audiences::load(&*self.store, number)?.iter().map(|(_, matched)| matched.len()).sum(),
                ),
                Logged::Refused(original) => {
                    drop(reply.send(Err(PublishError::NotCorrectable(original))));
                    continue;
                }
                Logged::New(entry, names) => {
                    self.interests.widen(&names, &entry);
                    let new = (entry.unsigned.publication.id, entry.number(), 0);
                    entries.push(*entry);
                    new
                }
            };
            waiting.push(Waiting::Receipt { id, number, matched, reply });
        }
        let read = self.read_new_shards(READING_WAIT, READ_FILTERS_MAX).await;
        self.waiting.extend(waiting);
        read?;
        entries.sort_by_key(Entry::number);
        self.route(entries, self.log.last).await
    }

    fn take_derived(&mut self) -> Vec<Entry> {
        let derived = std::mem::take(&mut self.log.derived).into_iter();
        derived.inspect(|(entry, names)| self.interests.widen(names, entry)).map(|(entry, _)| entry).collect()
    }

    async fn withdraw(&mut self, id: DocumentId, reply: Reply) -> Result<(), StoreError> {
        if self.log.publications.documents.latest_publication(id)?.is_none()
            && self.log.kept_from_colleagues(id)?.is_empty()
        {
            drop(reply.send(Err(PublishError::NotPublisher(id))));
            return Ok(());
        }
        let notice = self.log.withdraw(id);
        let mut entries = self.take_derived();
        let read = self.read_new_shards(READING_WAIT, READ_FILTERS_MAX).await;
        self.waiting.push(Waiting::Receipt { id, number: self.log.last, matched: 0, reply });
        entries.push(notice?);
        read?;
        self.route(entries, self.log.last).await
    }

    /// Waits for the shards that are followed anew, up to a time or a number of new filters.
    async fn read_new_shards(&mut self, wait: Duration, filters_max: usize) -> Result<(), StoreError> {
        let deadline = Instant::now() + wait;
        let enough = self.mirror.len().saturating_add(filters_max);
        let news = self.interests.news.clone();
        let mut unread = FuturesUnordered::new();
        let mut is_waiting = false;
        loop {
            self.admit()?;
            unread.extend(self.interests.take_unread());
            is_waiting |= !unread.is_empty();
            let is_read = unread.is_empty() && !self.is_reading();
            if !is_waiting || is_read || self.mirror.len() >= enough || Instant::now() >= deadline {
                return self.backfill().await;
            }
            if self.is_reading() {
                yield_now().await;
            } else {
                timeout_at(deadline, either(unread.next(), news.wait())).await.ok();
            }
        }
    }

    /// Whether there are profiles that are neither live nor in a group that has begun.
    fn is_reading(&self) -> bool {
        !self.interests.news.is_empty() || !self.mirror.new_filters.is_empty()
    }

    async fn catch_up(&mut self) -> Result<(), StoreError> {
        self.admit()?;
        self.backfill().await
    }

    /// Takes in a step's worth of new profiles.
    fn admit(&mut self) -> Result<(), StoreError> {
        self.mirror.learn(self.interests.take_news(&self.log))?;
        let waiting = &mut self.mirror.new_filters;
        let new_filters = waiting.split_off(waiting.len().saturating_sub(STEP_FILTERS_MAX));
        let current = self.admission.sort(new_filters, &self.log, self.routed);
        let mut batch = Batch::default();
        current.into_iter().try_for_each(|new_filter| self.mirror.serve(new_filter, &mut batch))?;
        self.store.commit(batch)
    }

    /// Moves each group one step through the log.
    async fn backfill(&mut self) -> Result<(), StoreError> {
        let gathered = self.admission.release(self.is_reading());
        let groups = gathered.into_iter().chain(self.slow_filters.take_decided());
        for mut group in std::mem::take(&mut self.groups).into_iter().chain(groups) {
            let (entries, is_last) = group.step(&self.log, self.routed)?;
            let mut batch = Batch::default();
            // Before routing, which may take members out of the group.
            let told = std::mem::take(&mut group.has_met_damage).then_some(&group.members);
            let gap = Routed::gap(told.into_iter().flatten().map(|member| member.id));
            let mut routed = self.routing(Some(&mut group)).route(entries, &mut batch)?;
            routed.extend(gap);
            if is_last {
                let arrived = group.take(STEP_FILTERS_MAX);
                arrived.into_iter().try_for_each(|member| self.mirror.serve(member, &mut batch))?;
            }
            if !group.members.is_empty() {
                self.groups.push(group);
            }
            let owed = self.outbox.enqueue(routed, &self.mirror.hints, batch)?;
            self.dispatch(Dispatch { owed, waiting: Vec::new() }).await;
        }
        Ok(())
    }

    fn routing<'b>(&'b mut self, group: Option<&'b mut BackfillGroup>) -> Routing<'b> {
        let Self { id, log, store, rpc, random, mirror, slow_filters, work_max, .. } = self;
        Routing {
            id: *id,
            retention_us: log.retention_us,
            publications: &log.publications,
            store,
            rpc,
            random,
            mirror,
            group,
            slow_filters,
            work_max: *work_max,
        }
    }

    /// Routes the entries that follow `routed`, up to `through`, to the live filter versions.
    async fn route(&mut self, entries: Vec<Entry>, through: u64) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        let routed = self.routing(None).route(entries, &mut batch)?;
        batch.put(Table::Counters, counter::ROUTED, &through);
        let owed = self.outbox.enqueue(routed, &self.mirror.hints, batch)?;
        self.routed = through;
        let waiting = std::mem::take(&mut self.waiting);
        self.dispatch(Dispatch { owed, waiting }).await;
        Ok(())
    }

    async fn dispatch(&mut self, dispatch: Dispatch) {
        if !dispatch.owed.is_empty() || !dispatch.waiting.is_empty() {
            // It fails only when the node is stopping.
            drop(self.dispatcher.send(dispatch).await);
        }
    }

    async fn sweep(&mut self, mirror_is_fresh: bool) -> Result<(), StoreError> {
        while self.log.correct_late_original()? {
            let entries = self.take_derived();
            self.read_new_shards(READING_WAIT, READ_FILTERS_MAX).await?;
            self.route(entries, self.log.last).await?;
        }
        let has_fresh_leases = mirror_is_fresh && !self.rpc.is_cut_off();
        while !self.mirror.sweep(has_fresh_leases)? {
            yield_now().await;
        }
        if has_fresh_leases {
            self.interests.forget_lapsed(self.outbox.clock.now_us());
        }
        let mut batch = Batch::default();
        self.interests.narrow(&self.log.sweep(&mut batch));
        self.store.commit(batch)?;
        self.outbox.keep_in_touch_with(&self.mirror.hints);
        while !(self.outbox.prune_expired()?
            && self.outbox.prune_old(|node, subscription| self.mirror.has(node, subscription))?)
        {
            yield_now().await;
        }
        self.outbox.close_idle_sessions()
    }
}

/// Fills a batch with the drafts that are waiting, and returns the request that ended it, if one did.
fn gather(batch: &mut Vec<(Box<Draft>, Reply)>, queue: &mut Queue) -> Option<Request> {
    let mut bytes: usize = batch.iter().map(|(draft, _)| draft.stored.entry.body.len()).sum();
    while batch.len() < BATCH_DRAFTS_MAX && bytes < BATCH_BYTES_MAX {
        match queue.try_recv().ok()? {
            Request::Publish(draft, reply) => {
                bytes += draft.stored.entry.body.len();
                batch.push((draft, reply));
            }
            other => return Some(other),
        }
    }
    None
}
