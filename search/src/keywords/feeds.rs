//! A publisher's side of the lists: which holder watches which word, and the changes that each is owed.
//!
//! Nothing here is on disk. A publisher that loses track of a holder, by restarting or by owing it too much,
//! greets it under a new epoch, and the holder asks again for whatever it needs.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use netx_schemas::{
    NodeId,
    call::Refusal,
    words::{Audit, Change, IndexStatus, PartialList, Post, Watch, Word},
};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Peers, Role, Roster, Words,
    list::{AGE_MAX, DOCUMENTS_MAX},
};

const WATCHES_MAX: usize = 1_000_000;
const OWED_MAX: usize = 200_000;
const POST_CHANGES_MAX: usize = 20_000;
const RETRY: Duration = Duration::from_secs(1);

/// After a partition, the copies of a roster get this long to agree.
pub(super) const HEALING: Duration = Duration::from_secs(8);

/// How long an audit waits for what is owed to be posted.
const CATCH_UP_WAIT: Duration = Duration::from_secs(3);

/// Watches are aged in steps of this.
const SWEEP_INTERVAL: Duration = Duration::from_secs(24 * 3600);

struct Feed {
    holder: NodeId,
    epoch: u32,
    sequence: u64,
    owed: VecDeque<(Word, u64, Change)>,
    /// Counts the changes that have left `owed`.
    taken: u64,
    owes_greeting: bool,
    has_sender: bool,
}

#[derive(Default)]
pub(super) struct Feeds {
    feeds: Vec<Feed>,
    places: BTreeMap<NodeId, u32>,
    /// By word, feed and list: the sweeps that it has outlasted.
    watches: BTreeMap<(Word, u32, u64), u8>,
    swept: Option<Instant>,
}

impl Feeds {
    pub(super) fn is_unwatched(&self) -> bool {
        self.watches.is_empty()
    }

    pub(super) fn is_watched(&self, word: Word) -> bool {
        self.watches.range((word, 0, 0)..).next().is_some_and(|(&(next, ..), _)| next == word)
    }

    fn feed(&mut self, place: u32) -> &mut Feed {
        &mut self.feeds[place as usize]
    }

    fn place(&mut self, holder: NodeId, epoch: impl FnOnce() -> u64) -> u32 {
        *self.places.entry(holder).or_insert_with(|| {
            let epoch = epoch() as u32;
            let owed = VecDeque::new();
            self.feeds.push(Feed {
                holder,
                epoch,
                sequence: 0,
                owed,
                taken: 0,
                owes_greeting: false,
                has_sender: false,
            });
            self.feeds.len() as u32 - 1
        })
    }

    /// Drops the watches that are older than any list can be.
    fn sweep(&mut self) {
        if self.swept.get_or_insert_with(Instant::now).elapsed() >= SWEEP_INTERVAL {
            self.swept = Some(Instant::now());
            self.watches.retain(|_, sweeps| {
                *sweeps += 1;
                SWEEP_INTERVAL * u32::from(*sweeps) <= AGE_MAX + 2 * SWEEP_INTERVAL
            });
        }
    }

    fn reset(&mut self, place: u32) {
        self.watches.retain(|&(_, feed, _), _| feed != place);
        let feed = self.feed(place);
        feed.taken += std::mem::take(&mut feed.owed).len() as u64;
        feed.epoch = feed.epoch.wrapping_add(1);
        feed.owes_greeting = true;
    }
}

impl<P: Peers> Words<P> {
    fn status(&self, epoch: u32, is_behind: bool) -> IndexStatus {
        // Its totals leave out what is still to be indexed, and would distort the ranking.
        let is_behind =
            is_behind || self.index.documents.indexes_words() && self.index.documents.unindexed() > 0;
        IndexStatus { epoch, totals: self.index.totals(), is_behind }
    }

    pub(super) async fn answer_watch(
        self: Arc<Self>,
        holder: NodeId,
        watch: Watch,
    ) -> Result<PartialList, Refusal> {
        self.join_gossip();
        // Watching comes before reading, so that each document is in the part, in a post, or in both.
        let (epoch, has_room) = {
            let mut feeds = self.feeds.lock();
            feeds.sweep();
            let place = feeds.place(holder, || self.peers.random());
            let has_room = feeds.watches.len() < WATCHES_MAX;
            if has_room {
                feeds.watches.insert((watch.word, place, watch.list), 0);
            }
            (feeds.feed(place).epoch, has_room)
        };
        let snapshot = self.index.public();
        self.index.require(snapshot.segments.iter().map(|sealed| &sealed.segment))?;
        let index = self.index.clone();
        let postings = self.readers.run(move || index.postings(&snapshot, watch.word, DOCUMENTS_MAX)).await?;
        Ok(PartialList { status: self.status(epoch, false), postings: postings.filter(|_| has_room) })
    }

    pub(super) async fn answer_audit(
        self: Arc<Self>,
        holder: NodeId,
        _: Audit,
    ) -> Result<IndexStatus, Refusal> {
        let is_owed = timeout(CATCH_UP_WAIT, self.updates.catch_up()).await.is_ok();
        let (place, due) = {
            let mut feeds = self.feeds.lock();
            let place = feeds.place(holder, || self.peers.random());
            (place, feeds.feed(place).taken + feeds.feed(place).owed.len() as u64)
        };
        let posted = self.posted.until(|| self.feeds.lock().feed(place).taken >= due);
        let is_posted = timeout(CATCH_UP_WAIT, posted).await.is_ok();
        let epoch = self.feeds.lock().feed(place).epoch;
        Ok(self.status(epoch, !is_owed || !is_posted))
    }

    /// Owes changes to those who watch their words.
    pub(super) fn post(self: &Arc<Self>, changes: &[(Word, Change)]) {
        let all = &mut *self.feeds.lock();
        let mut touched = Vec::new();
        for &(word, change) in changes {
            for (&(_, place, list), _) in all.watches.range((word, 0, 0)..=(word, u32::MAX, u64::MAX)) {
                all.feeds[place as usize].owed.push_back((word, list, change));
                touched.push(place);
            }
        }
        for place in touched {
            if all.feed(place).owed.len() > OWED_MAX {
                all.reset(place);
            }
            self.wake_sender(all, place);
        }
    }

    pub(super) fn forget_watches(self: &Arc<Self>) {
        let feeds = &mut *self.feeds.lock();
        feeds.watches.clear();
        for place in 0..feeds.feeds.len() as u32 {
            feeds.reset(place);
            self.wake_sender(feeds, place);
        }
    }

    fn wake_sender(self: &Arc<Self>, feeds: &mut Feeds, place: u32) {
        if !std::mem::replace(&mut feeds.feed(place).has_sender, true) {
            self.peers.spawn(self.clone().send(place));
        }
    }

    /// Posts until nothing is owed, one post at a time.
    async fn send(self: Arc<Self>, place: u32) {
        while let Some((holder, post)) = self.next_post(place) {
            let began = Instant::now();
            let ended = loop {
                match self.peers.call(holder, &post).await {
                    Ok(ended) => break Some(ended),
                    // By then the holder has no list that this could matter to.
                    Err(_) if began.elapsed() > AGE_MAX => break Some(Vec::new()),
                    Err(_) => sleep(RETRY).await,
                }
                if self.feeds.lock().feed(place).epoch != post.status.epoch {
                    break None;
                }
            };
            let Feeds { feeds, watches, .. } = &mut *self.feeds.lock();
            let feed = &mut feeds[place as usize];
            if let Some(mut ended) = ended.filter(|_| feed.epoch == post.status.epoch) {
                ended.sort_unstable();
                for (word, list, _) in feed.owed.drain(..post.changes.len()) {
                    if ended.binary_search(&list).is_ok() {
                        watches.remove(&(word, place, list));
                    }
                }
                feed.taken += post.changes.len() as u64;
            }
            self.posted.raise();
        }
    }

    fn next_post(&self, place: u32) -> Option<(NodeId, Post)> {
        let mut feeds = self.feeds.lock();
        let feed = feeds.feed(place);
        if !std::mem::take(&mut feed.owes_greeting) && feed.owed.is_empty() {
            feed.has_sender = false;
            feed.owed = VecDeque::new();
            return None;
        }
        feed.sequence += 1;
        let changes = feed.owed.iter().take(POST_CHANGES_MAX).map(|&(_, list, change)| (list, change));
        let status = self.status(feed.epoch, false);
        Some((feed.holder, Post { status, sequence: feed.sequence, changes: changes.collect() }))
    }

    /// Keeps this node known to every holder while it has documents.
    pub(super) async fn keep_greeting(self: Arc<Self>) {
        let mut appearances = self.peers.appeared(0).await;
        // Holders may have dropped this node while it was off the roster.
        let mut greets_all = true;
        loop {
            let returns = self.peers.returns();
            if !self.greet(greets_all).await {
                sleep(RETRY).await;
                continue;
            }
            let healed = async {
                self.peers.returned(returns).await;
                sleep(HEALING).await;
            };
            greets_all = tokio::select! {
                biased;
                more = self.peers.appeared(appearances) => {
                    appearances = more;
                    true
                }
                () = healed => false,
            };
        }
    }

    /// False if some holder may have been left out.
    async fn greet(self: &Arc<Self>, greets_all: bool) -> bool {
        let is_enrolled = self.peers.enrol(Role::Publisher).await;
        let Roster { nodes: holders, complete, .. } = self.peers.roster(Role::Holder).await;
        let feeds = &mut *self.feeds.lock();
        for holder in holders {
            if greets_all || !feeds.places.contains_key(&holder) {
                let place = feeds.place(holder, || self.peers.random());
                feeds.feed(place).owes_greeting = true;
                self.wake_sender(feeds, place);
            }
        }
        is_enrolled && complete
    }
}
