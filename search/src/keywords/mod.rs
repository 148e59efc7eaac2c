//! Which documents have these words, for the fewest bytes?
//!
//! Every node plays three parts. As a *publisher* it has an `index` of what it stores, and posts its `updates`
//! to whoever watches a word (`feeds`). As a *holder* it keeps the posting lists of the words nearest to it
//! for as long as they are asked for (`holder`, `lists`). As an *asker* it plans by gossiped popularity
//! (`gossip`, `plan`) and has the lists combined (`ranking`, `combine`, `prefilter`) for a `search`.
//!
//! Lists are a cache of the publishers' indexes, so they have one copy and no disk. They may name a document
//! that is gone, since its owner checks every hit. They must not lack one without saying so.

pub mod bloom;
mod combine;
mod feeds;
pub mod fingerprints;
mod gossip;
mod holder;
mod index;
mod list;
mod lists;
mod peers;
mod plan;
mod prefilter;
mod ranking;
mod score;
mod search;
mod sketch;
mod updates;

use std::{collections::BTreeMap, sync::Arc};

use netx_rendezvous::{BlockingPool, Signal};
use netx_schemas::words::Word;
use netx_xpath::Limits;
use parking_lot::Mutex;

use self::{feeds::Feeds, gossip::Popularity, lists::Lists, updates::Updates};
pub use self::{
    index::TextIndex,
    peers::{OverlayPeers, Peers, Role, Roster},
    prefilter::POSTING_BYTES,
    search::{Cursor, Match, Matches},
};
pub(crate) use self::{plan::Plan, score::bm25};

/// Which words have lists. A node is always adaptive; the other is what that is measured against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Those that were asked for, while that saves bytes.
    Adaptive,
    /// Those that were ever asked for.
    Forever,
}

/// A node's part in keyword search, up to the ranking of candidates.
pub struct Words<P> {
    peers: P,
    index: Arc<TextIndex>,
    /// Where the index is read.
    readers: BlockingPool,
    limits: Limits,
    policy: Policy,
    updates: Updates,
    feeds: Mutex<Feeds>,
    /// Raised when a holder has taken a post.
    posted: Signal,
    lists: Mutex<Lists>,
    /// Held while the publishers are audited. It says whether this node is on the roster of holders.
    auditing: tokio::sync::Mutex<bool>,
    popularity: Mutex<Popularity>,
    /// The share of one word's candidates that had another word, when they last met.
    overlaps: Mutex<BTreeMap<(Word, Word), f64>>,
}

impl<P: Peers> Words<P> {
    /// Starts answering other nodes.
    pub fn start(
        peers: P,
        index: Arc<TextIndex>,
        readers: BlockingPool,
        limits: Limits,
        policy: Policy,
    ) -> Arc<Self> {
        let words = Arc::new(Self {
            updates: Updates::default(),
            feeds: Mutex::default(),
            posted: Signal::default(),
            lists: Mutex::new(Lists::new(peers.random())),
            auditing: Default::default(),
            popularity: Mutex::new(Popularity::new(peers.id())),
            overlaps: Mutex::default(),
            peers,
            index,
            readers,
            limits,
            policy,
        });
        let peers = &words.peers;
        peers.serve(&words, Self::answer_watch);
        peers.serve(&words, Self::answer_audit);
        peers.serve(&words, Self::answer_post);
        peers.serve(&words, Self::answer_sift);
        peers.serve(&words, Self::answer_locate);
        peers.serve(&words, Self::answer_lead);
        peers.serve(&words, Self::answer_gossip);
        words.follow_documents();
        peers.spawn(words.clone().keep_greeting());
        words
    }

    /// How many posting lists this node holds.
    pub fn lists_held(&self) -> usize {
        self.lists.lock().len()
    }
}
