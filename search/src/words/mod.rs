//! Which documents have these words, for the fewest bytes?
//!
//! Every node plays three parts. As a *publisher* it indexes what it stores (`indexer`) and posts changes
//! to whoever watches a word (`feeds`). As a *holder* it keeps the posting lists of the words nearest to it
//! for as long as they are asked for (`holder`, `lists`). As an *asker* it plans by gossiped popularity
//! (`gossip`, `plan`) and has the lists combined (`ranking`, `combine`, `prefilter`).
//!
//! Lists are a cache of the publishers' indexes, so they have one copy and no disk. They may name a document
//! that is gone, since its owner checks every hit. They must not lack one without saying so.

mod backlog;
pub mod bloom;
mod combine;
mod everyone;
mod feeds;
pub mod fingerprints;
mod gossip;
mod holder;
mod index;
mod indexer;
mod list;
mod lists;
mod merge;
mod peers;
mod plan;
mod prefilter;
mod ranking;
mod score;
mod sketch;

use std::{collections::BTreeMap, sync::Arc};

use netx_rendezvous::Signal;
use netx_schemas::{DocumentId, words::Word};
use netx_xpath::Limits;
use parking_lot::Mutex;

use self::{backlog::Backlog, feeds::Feeds, gossip::Popularity, lists::Lists};
pub(crate) use self::{
    index::Listed,
    merge::Merger,
    plan::{Frequency, evaluate},
    ranking::COUNT_MAX,
    score::fill_term_weights,
};
pub use self::{
    index::{Documents, Duty, TextIndex},
    peers::{OverlayPeers, Peers, Role},
    prefilter::POSTING_BYTES,
};

/// Which words have lists. A node is always adaptive; the others are what that is measured against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Those that were asked for, while that saves bytes.
    Adaptive,
    /// Those that were ever asked for.
    Forever,
    /// None: every search asks every publisher.
    Never,
}

/// A node's part in keyword search, up to the ranking of candidates.
pub struct Words<P> {
    peers: P,
    index: Arc<dyn TextIndex>,
    documents: Arc<dyn Documents>,
    limits: Limits,
    policy: Policy,
    backlog: Backlog,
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
    /// A part that does nothing until it is started.
    pub fn new(
        peers: P,
        index: Arc<dyn TextIndex>,
        documents: Arc<dyn Documents>,
        limits: Limits,
        policy: Policy,
    ) -> Arc<Self> {
        Arc::new(Self {
            backlog: Backlog::default(),
            feeds: Mutex::default(),
            posted: Signal::default(),
            lists: Mutex::new(Lists::new(peers.random())),
            auditing: Default::default(),
            popularity: Mutex::new(Popularity::new(peers.id())),
            overlaps: Mutex::default(),
            peers,
            index,
            documents,
            limits,
            policy,
        })
    }

    /// Squares the index with the documents, and starts answering other nodes.
    pub fn start(self: &Arc<Self>) {
        let peers = &self.peers;
        peers.serve(self, Self::answer_watch);
        peers.serve(self, Self::answer_audit);
        peers.serve(self, Self::answer_rank);
        peers.serve(self, Self::answer_post);
        peers.serve(self, Self::answer_sift);
        peers.serve(self, Self::answer_locate);
        peers.serve(self, Self::answer_lead);
        peers.serve(self, Self::answer_gossip);
        self.start_indexing();
        peers.spawn(self.clone().keep_enrolled());
    }

    pub(crate) fn start_indexing(self: &Arc<Self>) {
        self.peers.spawn(self.clone().keep_indexing());
    }

    /// What to call with documents that have just been listed or unlisted. It only queues their ids.
    pub fn listener(&self) -> impl Fn(&[DocumentId]) + Send + Sync + use<P> {
        let backlog = self.backlog.clone();
        move |ids| backlog.note(ids)
    }

    /// How many posting lists this node holds.
    pub fn lists_held(&self) -> usize {
        self.lists.lock().len()
    }
}
