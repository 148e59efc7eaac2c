//! What a node answers about the shards that it holds.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::future::join_all;
use netx_schemas::{
    NodeId,
    call::Refusal,
    shard::{
        Compare, Compared, Cursor, Find, Found, HandOver, Inventory, Page, Put, Read, Record, Slot, Stored,
        Topic, Versions, Wanted, Watch, Watched, WireRecord,
    },
};
use netx_store::{Batch, StoreError};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Moment, Rendezvous,
    placement::NEIGHBOURS,
    record_set::{self, BUCKETS_MAX, RecordSet},
    row::Row,
    shard::{Contents, Shard, combined},
};
use crate::{Usage, either, rpc::MAILBOX_NOTE_BYTES_MAX};

/// How long a watch waits for news.
pub(crate) const WATCH_WAIT: Duration = Duration::from_secs(5);

/// How long a new profile's confirmation waits for the publishers that follow its shard. It spares them
/// finding it after the fact; a dead one costs this once.
const WATCHERS_WAIT: Duration = Duration::from_millis(500);

/// How long a search waits for a new holder to catch up before it answers "not ready". It is long enough
/// to find a neighbour absent.
const CATCH_UP_WAIT: Duration = Duration::from_secs(4);

/// A neighbour that turns out absent makes room for another, which is asked in the next round.
const CATCH_UP_ROUNDS: usize = 3;

/// The most signatures that a reader may have arrivals sifted by.
pub const PREFILTER_MAX: usize = 16;

const FOUND_SLOTS_MAX: usize = 20_000;

/// All the mailboxes on one node may take this many times the quota of one sender in one mailbox.
const MAILBOXES_FULL_MAX: u64 = 16;

impl Rendezvous {
    pub(crate) fn serve_shards(self: &Arc<Self>) {
        self.rpc.serve(self, Self::answer_put);
        self.rpc.serve(self, Self::answer_read);
        self.rpc.serve(self, Self::answer_watch);
        self.rpc.serve(self, Self::answer_find);
        self.rpc.serve(self, Self::answer_compare);
        self.rpc.serve(self, Self::answer_inventory);
        self.rpc.serve(self, Self::answer_hand_over);
    }

    async fn answer_put(self: Arc<Self>, from: NodeId, put: Put) -> Result<Stored, Refusal> {
        let now_us = self.clock.now_us();
        let left = Moment { earliest_us: put.left_after_us.unwrap_or(now_us).min(now_us), latest_us: now_us };
        // Any key can sign a record, and each new one would get a quota of its own.
        let has_stranger = || put.records.iter().any(|it| !self.rpc.entitlements.knows(it.record.author));
        if has_stranger() && (self.rpc.catch_up(from).await.is_err() || has_stranger()) {
            return Err(Refusal::Unable("a record's author is no known member".into()));
        }
        let mut bytes = 0;
        for WireRecord { record, .. } in &put.records {
            self.check_record(put.shard, record)?;
            bytes += record.content.body.as_ref().map_or(0, |body| body.len() as u64);
        }
        self.store.check_room(bytes)?;
        let shard = self.shard(put.shard);
        self.report_orphans(&shard, &put.records)?;
        let all = self.take_in(&shard, put.records, left)?;
        let head = shard.contents.lock().head();
        self.store.sync().await?;
        shard.let_watchers_read(head).await;
        let is_crowded = shard.is_crowded(&shard.contents.lock());
        Ok(Stored { all, is_crowded, holders: self.placement.holders(put.shard) })
    }

    /// Stores the records that are news. False if a quota kept some out.
    fn take_in(&self, shard: &Shard, records: Vec<WireRecord>, left: Moment) -> Result<bool, StoreError> {
        let is_mailbox = matches!(shard.key.topic, Topic::Mailbox(_));
        let quota = self.settings.mailbox_bytes_max;
        let mut room = if is_mailbox { quota.saturating_mul(MAILBOXES_FULL_MAX) } else { u64::MAX };
        room = room.saturating_sub(if is_mailbox { self.mailbox_bytes() } else { 0 });
        // Keeps a transaction from writing one of this node's own slots between the comparison and the write.
        let _authoring = records.iter().any(|it| it.record.author == self.id).then(|| self.authoring.lock());
        let mut batch = Batch::default();
        let mut all = true;
        let contents = &mut *shard.contents.lock();
        for WireRecord { record, age, lease_us } in records {
            let row = Row { prefix: shard.key.prefix, record, born: left.less(age) };
            let author = row.record.author;
            let record = &row.record.content;
            if shard.is_news(contents, author, record)
                && lease_us > 0
                && self.rpc.role(author).counts_in(record.topic)
                && row.expires_us().is_none_or(|end| end > left.latest_us)
            {
                let body_bytes = record.body.as_ref().map(|body| body.len());
                let held = record_set::usage(record.topic, contents.entry(author, record.slot));
                if self.accounts.check(author, Usage::of(record.topic, body_bytes).beyond(held)).is_err() {
                    all = false;
                    continue;
                }
                let bytes = body_bytes.unwrap_or(0);
                let exempt =
                    bytes == 0 || record.slot == Slot::MAILBOX_NOTE && bytes <= MAILBOX_NOTE_BYTES_MAX;
                if is_mailbox && !exempt {
                    let used =
                        contents.record_sets.get(&author).map_or(0, |record_set| record_set.body_bytes);
                    if bytes as u64 > room.min(quota.saturating_sub(used)) {
                        all = false;
                        continue;
                    }
                    room -= bytes as u64;
                }
                shard.save(&row, &mut batch);
                shard.admit(contents, &row, self.next_arrival());
                // A marker of this node's own may be from after its backup. It then has yet to copy its records.
                if record.slot.is_split() && author != self.id {
                    shard.drop_moved(contents, author, &mut batch);
                }
            }
            shard.renew(contents, author, lease_us, &mut batch);
        }
        self.store.commit(batch)?;
        shard.arrived.raise();
        Ok(all)
    }

    /// Shows the layers above any record of this node's that it does not remember writing.
    fn report_orphans(self: &Arc<Self>, shard: &Shard, records: &[WireRecord]) -> Result<(), StoreError> {
        let own = records.iter().filter(|it| it.record.author == self.id);
        for record in own.map(|it| &it.record.content) {
            self.last_version.fetch_max(record.version, Ordering::Relaxed);
            if !shard.is_news(&shard.contents.lock(), self.id, record) {
                continue;
            }
            if record.slot.is_split() {
                shard.key.children().for_each(|child| self.recall(child));
            } else {
                let listeners = self.orphan_listeners.lock().clone();
                listeners.iter().try_for_each(|listener| listener(record))?;
            }
        }
        Ok(())
    }

    /// The arrival that a cursor stands for, after noting that its reader follows the shard.
    fn note_watcher(&self, shard: &Shard, watcher: NodeId, cursor: Cursor) -> u64 {
        let arrival = if cursor.incarnation == self.incarnation { cursor.arrival } else { 0 };
        shard.contents.lock().watchers.insert(watcher, (arrival, Instant::now()));
        shard.progressed.raise();
        arrival
    }

    async fn answer_read(self: Arc<Self>, from: NodeId, read: Read) -> Result<Page, Refusal> {
        if read.prefilter.as_ref().is_some_and(|prefilter| prefilter.len() > PREFILTER_MAX) {
            return Err(Refusal::Invalid(format!("a prefilter has at most {PREFILTER_MAX} signatures")));
        }
        self.permit_following(from, read.shard.topic)?;
        let shard = self.shard(read.shard);
        let after = self.note_watcher(&shard, from, read.after);
        // No need to wait: whatever is handed over arrives after the reader's cursor.
        shard.begin_catching_up();
        let (head, own_head) = {
            let contents = shard.contents.lock();
            (contents.head(), contents.own_head)
        };
        if own_head > after && from != self.id && matches!(shard.key.topic, Topic::Profiles(_)) {
            self.store.sync().await?;
            shard.until_held_elsewhere(own_head).await;
        }
        if read.prefilter.is_some() {
            shard.update_index().await?;
        }
        let contents = shard.contents.lock();
        let mut unread: Box<dyn Iterator<Item = u64>> = match (&read.prefilter, &contents.index) {
            (Some(prefilter), Some(index)) => Box::new(index.sift(prefilter, after).into_iter()),
            _ => Box::new(contents.arrivals_after(after).map(|(arrival, _)| arrival)),
        };
        let (records, stopped_at) =
            shard.page(&contents, &mut unread.by_ref().take_while(|&it| it <= head))?;
        let cursor = Cursor { incarnation: self.incarnation, arrival: stopped_at.unwrap_or(head) };
        Ok(Page { records, cursor, more: stopped_at.is_some(), is_split: contents.is_split() })
    }

    async fn answer_watch(self: Arc<Self>, from: NodeId, watch: Watch) -> Result<Watched, Refusal> {
        self.permit_following(from, watch.shard.topic)?;
        let shard = self.shard(watch.shard);
        let after = self.note_watcher(&shard, from, watch.after);
        let news = timeout(WATCH_WAIT, shard.arrived.until(|| shard.contents.lock().head() > after)).await;
        Ok(Watched { news: news.is_ok(), holders: self.placement.holders(watch.shard) })
    }

    async fn answer_find(self: Arc<Self>, from: NodeId, find: Find) -> Result<Found, Refusal> {
        self.permit_finding(from, find.shard.topic, &find.wanted)?;
        let shard = self.shard(find.shard);
        let ready = shard.catch_up().await;
        shard.update_index().await?;
        let mut slots: BTreeMap<Slot, Vec<NodeId>> = BTreeMap::new();
        let contents = shard.contents.lock();
        for (author, slot) in search(&contents, &find.wanted, self.clock.now_us()) {
            if Some(slot) > find.after {
                slots.entry(slot).or_default().push(author);
            }
            if slots.len() > FOUND_SLOTS_MAX + 1 {
                slots.pop_last();
            }
        }
        let more = slots.len() > FOUND_SLOTS_MAX;
        let slots = slots.into_iter().take(FOUND_SLOTS_MAX).collect();
        Ok(Found {
            slots,
            more,
            digests: contents.searchable_digests(),
            ready,
            is_split: contents.is_split(),
            holders: self.placement.holders(find.shard),
        })
    }

    async fn answer_compare(self: Arc<Self>, from: NodeId, compare: Compare) -> Result<Compared, Refusal> {
        let mut digests = Vec::new();
        let mut authors = 0;
        let mut is_crowded = false;
        if let Some(shard) = self.existing_shard(compare.shard) {
            let contents = &mut *shard.contents.lock();
            let mut batch = Batch::default();
            shard.renew(contents, from, compare.lease_us, &mut batch);
            self.store.commit(batch)?;
            digests = contents.digests(self.permitted_author(from, compare.author));
            authors = contents.record_sets.len() as u32;
            is_crowded = shard.is_crowded(contents);
        }
        // Agreeing is as good as a put to the sender, so what is agreed on must be on disk.
        self.store.sync().await?;
        let digests = (combined(&digests) != compare.digest).then_some(digests);
        Ok(Compared { digests, authors, is_crowded, holders: self.placement.holders(compare.shard) })
    }

    async fn answer_inventory(
        self: Arc<Self>,
        from: NodeId,
        inventory: Inventory,
    ) -> Result<Versions, Refusal> {
        if self.permitted_author(from, Some(inventory.author)) != Some(inventory.author) {
            return Err(Refusal::NotPermitted);
        }
        if !(1..=BUCKETS_MAX).contains(&inventory.buckets.len()) {
            return Err(Refusal::Invalid(format!("an inventory has 1 to {BUCKETS_MAX} buckets")));
        }
        let shard = self.shard(inventory.shard);
        let contents = shard.contents.lock();
        let empty = RecordSet::default();
        let record_set = contents.record_sets.get(&inventory.author).unwrap_or(&empty);
        Ok(record_set.versions(&inventory.buckets, inventory.after))
    }

    async fn answer_hand_over(self: Arc<Self>, from: NodeId, hand_over: HandOver) -> Result<(), Refusal> {
        let Some(shard) = self.existing_shard(hand_over.shard) else { return Ok(()) };
        let outcome =
            shard.reconcile(from, self.permitted_author(from, hand_over.author), Duration::ZERO).await;
        outcome.map(drop).map_err(|error| Refusal::Unable(error.to_string()))
    }
}

/// The records that are wanted.
fn search(contents: &Contents, wanted: &Wanted, now_us: u64) -> Vec<(NodeId, Slot)> {
    if let Wanted::Slot(slot) = wanted {
        let having =
            contents.record_sets.iter().filter(|(_, set)| set.entries.get(slot).is_some_and(|it| it.is_live));
        return having.map(|(&author, _)| (author, *slot)).collect();
    }
    let found = contents.index.iter().flat_map(|index| index.search(wanted, now_us));
    found.filter_map(|arrival| contents.arrivals.get(&arrival).copied()).collect()
}

impl Shard {
    fn is_news(&self, contents: &Contents, author: NodeId, record: &Record) -> bool {
        contents.entry(author, record.slot).is_none_or(|held| held.version < record.version)
            && !self.has_moved(contents, author, record)
    }

    /// Waits until another holder has this node's records up to an arrival, if any will take them. Had only
    /// publishers seen a filter end, nobody could tell this node so after it was restored from a backup.
    async fn until_held_elsewhere(&self, arrival: u64) {
        let is_held = || {
            let mut others = self.placement.holders(self.key);
            let contents = self.contents.lock();
            others.retain(|&holder| holder != self.id);
            let mut progress = others.iter().map(|it| contents.progress.get(it).copied().unwrap_or_default());
            progress.clone().any(|it| it.own >= arrival) || progress.all(|it| it.refused >= arrival)
        };
        either(self.progressed.until(is_held), self.rpc.membership.until(is_held)).await;
    }

    /// Gives the publishers that follow profiles here a moment to read up to an arrival.
    pub(crate) async fn let_watchers_read(&self, arrival: u64) {
        if !matches!(self.key.topic, Topic::ProfileDirectory | Topic::Profiles(_)) {
            return;
        }
        let lagging = |&(read, seen): &(u64, Instant)| read < arrival && seen.elapsed() < 2 * WATCH_WAIT;
        let all_read = self.progressed.until(|| !self.contents.lock().watchers.values().any(lagging));
        if timeout(WATCHERS_WAIT, all_read).await.is_err() {
            self.contents.lock().watchers.retain(|_, watcher| !lagging(watcher));
        }
    }

    /// The nodes beside this shard's key that may have records which they have not handed to this one.
    fn owing_neighbours(&self) -> Vec<(NodeId, u64)> {
        let neighbours = self.placement.closest(self.key, NEIGHBOURS);
        let others = neighbours.into_iter().filter(|&node| node != self.id);
        let mut owing: Vec<_> = others.map(|node| (node, self.rpc.members.lock().returns_of(node))).collect();
        let contents = self.contents.lock();
        owing.retain(|(node, returns)| contents.caught_up_with.get(node) != Some(returns));
        owing
    }

    /// Has the neighbours hand over what they owe. False if some have not in time.
    pub(super) async fn catch_up(self: &Arc<Self>) -> bool {
        self.begin_catching_up();
        either(self.progressed.until(|| !self.contents.lock().catching_up), sleep(CATCH_UP_WAIT)).await;
        self.owing_neighbours().is_empty()
    }

    fn begin_catching_up(self: &Arc<Self>) {
        if self.owing_neighbours().is_empty()
            || std::mem::replace(&mut self.contents.lock().catching_up, true)
        {
            return;
        }
        let shard = self.clone();
        self.tasks.spawn(async move {
            shard.placement.locate(shard.key).await;
            let ask = async |(neighbour, returns)| {
                if shard.rpc.call(neighbour, &HandOver { shard: shard.key, author: None }).await.is_ok() {
                    shard.contents.lock().caught_up_with.insert(neighbour, returns);
                }
            };
            for _ in 0..CATCH_UP_ROUNDS {
                join_all(shard.owing_neighbours().into_iter().map(ask)).await;
            }
            shard.contents.lock().catching_up = false;
            shard.progressed.raise();
        });
    }
}
