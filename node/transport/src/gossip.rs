//! Keeping the members' membership logs alike.
//!
//! A node with news nudges a few peers with its digest, and one that differs comes to fetch what it lacks.
//! A departure or an assignment goes to all peers at once. Both ends of a new connection nudge, and now and then a node
//! compares unasked, so whoever was down or cut off catches up.

use std::{
    collections::{HashSet, VecDeque},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use futures::future::join_all;
use netx_schemas::{
    ChainError, NodeId, decode, encode,
    membership::{Fact, FactId, LogPage, LogRequest},
};
use parking_lot::Mutex;
use rand::seq::SliceRandom;
use serde::de::DeserializeOwned;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use crate::{State, link::Link, membership_log::Source};

/// How many peers hear of ordinary news.
const FANOUT: usize = 4;
/// News waits this long for more, and longer in a large overlay, where there is more of it.
const GATHERING: Duration = Duration::from_millis(100);
const GATHERING_PER_MEMBER: Duration = Duration::from_millis(10);
const COMPARE_PAUSE_MIN: Duration = Duration::from_secs(5);
/// Fetches take turns, or a newcomer would get the whole log from each peer. A slow one has this long alone.
const TURN: Duration = Duration::from_millis(500);
const REPLY_WAIT: Duration = Duration::from_secs(10);
/// Enough for the fullest membership log.
const PAGES_MAX: usize = 1024;
/// Enough to name every fact of the fullest membership log.
const MESSAGE_BYTES_MAX: usize = 4 << 20;
/// How long a user's request waits for a peer, unless its link is too slow for that.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);
const CATCH_UP_PEERS: usize = 8;

/// The peers to fetch from. Each is here at most once.
#[derive(Default)]
pub(crate) struct FetchQueue {
    waiting: Mutex<VecDeque<NodeId>>,
    running: Mutex<HashSet<NodeId>>,
    added: Notify,
}

impl FetchQueue {
    fn add(&self, peer: NodeId) {
        let mut waiting = self.waiting.lock();
        if !waiting.contains(&peer) {
            waiting.push_back(peer);
            self.added.notify_one();
        }
    }

    fn begin(&self) -> Option<NodeId> {
        let mut waiting = self.waiting.lock();
        let mut running = self.running.lock();
        let free = waiting.iter().position(|peer| running.insert(*peer))?;
        waiting.remove(free)
    }

    fn end(&self, peer: NodeId) {
        self.running.lock().remove(&peer);
        self.added.notify_one();
    }
}

pub(crate) async fn ask<T: DeserializeOwned>(link: &Link, request: &LogRequest) -> Option<T> {
    let reply = timeout(REPLY_WAIT, link.request_membership(encode(request))).await.ok()?.ok()?;
    decode(Some(&reply).filter(|reply| reply.len() <= MESSAGE_BYTES_MAX)?).ok()
}

/// None if the request is malformed.
pub(crate) async fn answer(state: Arc<State>, peer: NodeId, request: Bytes) -> Option<Bytes> {
    let log = &state.membership.log;
    Some(match decode(Some(&request).filter(|request| request.len() <= MESSAGE_BYTES_MAX)?).ok()? {
        LogRequest::Nudge(digest) => {
            if digest != log.lock().digest() {
                state.fetch_queue.add(peer);
            }
            encode(&())
        }
        LogRequest::Compare(digest) => {
            let mut log = log.lock();
            encode(&if digest == log.digest() { Vec::new() } else { log.bucket_digests() })
        }
        LogRequest::Fetch { buckets, have, from } => {
            let have = HashSet::from_iter(have);
            encode(&log.lock().page(buckets, &have, from))
        }
        LogRequest::Tell(facts) => {
            let took_all = absorb(&state, peer, facts).await?;
            if !took_all {
                state.fetch_queue.add(peer);
            }
            encode(&(took_all && state.membership.saved().await.is_ok()))
        }
        LogRequest::Peers => encode(&state.peers.ids()),
    })
}

/// Whether all were taken. None at a forgery, which no honest member passes on.
async fn absorb(state: &Arc<State>, peer: NodeId, facts: Vec<Fact>) -> Option<bool> {
    /// Checking signatures holds the membership log, for which new connections wait.
    const AT_ONCE: usize = 16;
    let mut facts = facts.into_iter();
    let mut took_all = true;
    while facts.len() > 0 {
        let is_honest = state.update_log(|update| {
            facts.by_ref().take(AT_ONCE).all(|fact| {
                let added = update.add(fact, Source::Member);
                took_all &= added.is_ok();
                added != Err(ChainError::Broken)
            })
        });
        if !is_honest {
            tracing::warn!("closing the connection to {peer:.8}: it passed on a forged fact about a member");
            state.peers.disconnect(peer);
            return None;
        }
        tokio::task::yield_now().await;
    }
    Some(took_all)
}

/// Gets what a connected peer has and this node lacks.
pub(crate) async fn fetch(state: &Arc<State>, peer: NodeId) -> Option<()> {
    let link = state.peers.link_if_connected(peer)?;
    let log = &state.membership.log;
    let digest = log.lock().digest();
    let theirs: Vec<FactId> = ask(&link, &LogRequest::Compare(digest)).await?;
    let (buckets, have) = log.lock().differences(&theirs);
    let mut next = (buckets != 0).then_some(0);
    for _ in 0..PAGES_MAX {
        let Some(from) = next else { break };
        let page: LogPage = ask(&link, &LogRequest::Fetch { buckets, have: have.clone(), from }).await?;
        absorb(state, peer, page.facts).await?;
        next = page.next;
    }
    Some(())
}

pub(crate) fn nudge(state: &Arc<State>, peers: impl IntoIterator<Item = NodeId>) {
    let request = LogRequest::Nudge(state.membership.log.lock().digest());
    let links: Vec<_> = peers.into_iter().filter_map(|peer| state.peers.link_if_connected(peer)).collect();
    state.spawn(async move { drop(join_all(links.iter().map(|link| ask::<()>(link, &request))).await) });
}

fn some_peers(state: &State, count: usize) -> Vec<NodeId> {
    let mut peers = state.peers.ids();
    peers.shuffle(&mut rand::rng());
    peers.truncate(count);
    peers
}

/// Fetches from several peers now, for an answer that should not be stale.
pub(crate) async fn catch_up(state: &Arc<State>) {
    let fetch = |peer| timeout(PATIENCE.max(state.reply_timeout(peer)), fetch(state, peer));
    join_all(some_peers(state, CATCH_UP_PEERS).into_iter().map(fetch)).await;
}

/// Tells every peer, and counts those that have it on disk within `patience`.
pub(crate) async fn tell_all(state: &State, facts: Vec<Fact>, patience: Duration) -> usize {
    let request = &LogRequest::Tell(facts);
    let tell = |peer| async move {
        let link = state.peers.link_if_connected(peer)?;
        timeout(patience.max(state.reply_timeout(peer)), ask(&link, request)).await.ok()?
    };
    let told = join_all(state.peers.ids().into_iter().map(tell)).await;
    told.into_iter().filter(|outcome| *outcome == Some(true)).count()
}

pub(crate) async fn run_fetches(state: Arc<State>) {
    loop {
        let Some(peer) = state.fetch_queue.begin() else {
            state.fetch_queue.added.notified().await;
            continue;
        };
        let fetching = state.clone();
        let (done, ended) = tokio::sync::oneshot::channel::<()>();
        state.spawn(async move {
            fetch(&fetching, peer).await;
            fetching.fetch_queue.end(peer);
            drop(done);
        });
        timeout(TURN, ended).await.ok();
    }
}

pub(crate) async fn spread(state: Arc<State>) {
    let membership = &state.membership;
    let mut has_news = false;
    let mut nudged = Instant::now();
    let mut compared = Instant::now();
    loop {
        let gathering = GATHERING_PER_MEMBER * membership.log.lock().len() as u32;
        let compare_at = compared + COMPARE_PAUSE_MIN.max(3 * gathering);
        let due = if has_news { compare_at.min(nudged + gathering) } else { compare_at };
        has_news |= tokio::time::timeout_at(due, membership.news.notified()).await.is_ok();
        sleep(GATHERING).await;
        let is_urgent = membership.urgent.swap(false, Ordering::Relaxed);
        if is_urgent || has_news && nudged.elapsed() >= gathering {
            nudge(&state, some_peers(&state, if is_urgent { usize::MAX } else { FANOUT }));
            has_news = false;
            nudged = Instant::now();
        }
        if Instant::now() >= compare_at {
            some_peers(&state, 1).into_iter().for_each(|peer| state.fetch_queue.add(peer));
            compared = Instant::now();
        }
    }
}
