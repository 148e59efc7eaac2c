//! How many documents have each word, by gossip.
//!
//! Each round a node pulls one other's synopsis and merges it into its own. A synopsis keeps only the
//! commonest words, so its size is fixed; a word that is not in it is rare, which is all that a plan needs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    encode,
    pull::WordStatistics,
    words::{Gossip, Synopsis, Totals, Word},
};
use netx_xpath::words::Query;
use tokio::time::{Instant, sleep};

use super::{Peers, Words, fingerprints, sketch};

/// With 20 bytes for each, a synopsis is at most 42 KB.
const WORDS_MAX: usize = 2048;

/// A node also adds to words that are common elsewhere, as far down its own order as this.
const OWN_WORDS_MAX: usize = 4 * WORDS_MAX;

/// Rounds come this often while there is news, and ever more slowly when there is none.
const ROUND: Duration = Duration::from_secs(2);
const ROUND_QUIET: Duration = Duration::from_secs(16);

/// Sketches only grow. What has left the overlay is forgotten after two of these.
const EPOCH: Duration = Duration::from_secs(15 * 60);

type Key = [u8; 4];

fn key(word: Word) -> Key {
    (word.0 as u32).to_le_bytes()
}

/// A synopsis, with what is worked out from it.
struct Tally {
    synopsis: Synopsis,
    digest: u64,
    totals: Totals,
    /// The estimate for a word that is not in it.
    rare: u64,
}

impl Tally {
    fn new(epoch: u64) -> Self {
        let synopsis = Synopsis { epoch, documents: [0; 256], lengths: [0; 256], words: Vec::new() };
        Self { synopsis, digest: 0, totals: Totals::default(), rare: 0 }
    }

    fn estimate(&self, word: Word) -> Option<u64> {
        let words = &self.synopsis.words;
        words.binary_search_by_key(&key(word), |entry| entry.0).ok().map(|at| sketch::estimate(&words[at].1))
    }

    /// Takes in entries in any order, and keeps the commonest.
    fn absorb(&mut self, entries: Vec<(Key, [u8; 16])>) {
        let words = &mut self.synopsis.words;
        words.extend(entries);
        words.sort_by_key(|entry| u32::from_be_bytes(entry.0));
        words.dedup_by(|later, kept| {
            (later.0 == kept.0).then(|| sketch::merge(&mut kept.1, &later.1)).is_some()
        });
        if words.len() >= WORDS_MAX {
            let rank = |entry: &(Key, [u8; 16])| (sketch::estimate(&entry.1), entry.0);
            let mut ranks: Vec<_> = words.iter().map(rank).collect();
            let (_, &mut least, _) = ranks.select_nth_unstable(words.len() - WORDS_MAX);
            words.retain(|entry| rank(entry) >= least);
            words.shrink_to_fit();
            self.rare = least.0 / 2;
        }
        let Synopsis { documents, lengths, .. } = &self.synopsis;
        self.totals = Totals { documents: sketch::estimate(documents), words: sketch::estimate(lengths) };
        self.digest = fingerprints::digest([DocumentId::of(&encode(&self.synopsis))]);
    }
}

pub(super) struct Popularity {
    seed: u64,
    current: Tally,
    /// Stands in while the current epoch is still being counted.
    previous: Tally,
    epoch_began: Instant,
    own: BTreeMap<Key, u64>,
    /// How many documents this node had when it last counted in this epoch.
    counted: Option<u64>,
    has_news: bool,
    has_joined: bool,
}

impl Popularity {
    pub(super) fn new(id: NodeId) -> Self {
        Self {
            seed: u64::from_le_bytes(id.0.as_chunks().0[0]),
            current: Tally::new(0),
            previous: Tally::new(0),
            epoch_began: Instant::now(),
            own: BTreeMap::new(),
            counted: None,
            has_news: false,
            has_joined: false,
        }
    }

    pub(super) fn totals(&self) -> Totals {
        std::cmp::max_by_key(self.current.totals, self.previous.totals, |totals| totals.documents)
    }

    fn enter(&mut self, epoch: u64) {
        if epoch > self.current.synopsis.epoch {
            self.previous = std::mem::replace(&mut self.current, Tally::new(epoch));
            self.epoch_began = Instant::now();
            self.counted = None;
            self.has_news = true;
            self.own.clear();
        }
    }

    fn add_own(&self, (key, registers): &mut (Key, [u8; 16])) {
        let seed = sketch::mix(self.seed ^ u64::from(u32::from_le_bytes(*key)));
        sketch::add(registers, seed, self.own.get(key).copied().unwrap_or(0));
    }

    fn count(&mut self, totals: Totals, commonest: Vec<(Word, u64)>) {
        self.own = commonest.into_iter().map(|(word, count)| (key(word), count)).collect();
        self.counted = Some(totals.documents);
        self.has_news = true;
        // With the same draws, the errors of the two cancel in the mean length.
        sketch::add(&mut self.current.synopsis.documents, self.seed, totals.documents);
        sketch::add(&mut self.current.synopsis.lengths, self.seed, totals.words);
        let mut entries: Vec<_> = self.own.keys().map(|&key| (key, [0; 16])).collect();
        entries.iter_mut().for_each(|entry| self.add_own(entry));
        self.current.absorb(entries);
    }

    fn merge(&mut self, mut theirs: Synopsis) {
        self.enter(theirs.epoch);
        if theirs.epoch != self.current.synopsis.epoch || theirs.words.len() > WORDS_MAX {
            return;
        }
        let ours = &self.current.synopsis.words;
        let is_new = |entry: &&mut (Key, _)| ours.binary_search_by_key(&entry.0, |it| it.0).is_err();
        theirs.words.iter_mut().filter(is_new).for_each(|entry| self.add_own(entry));
        sketch::merge(&mut self.current.synopsis.documents, &theirs.documents);
        sketch::merge(&mut self.current.synopsis.lengths, &theirs.lengths);
        let before = self.current.digest;
        self.current.absorb(theirs.words);
        self.has_news |= self.current.digest != before;
    }
}

impl<P: Peers> Words<P> {
    /// About how many documents have a word, if it is among the commonest.
    pub fn popularity(&self, word: Word) -> Option<u64> {
        let popularity = self.popularity.lock();
        popularity.current.estimate(word).max(popularity.previous.estimate(word))
    }

    /// The same for each word of a query, and then with a guess for the rare ones.
    pub(super) fn estimates(&self, query: &Query) -> (Vec<Option<u64>>, Vec<u64>) {
        let estimates: Vec<_> = query.words().iter().map(|&(word, _)| self.popularity(word)).collect();
        let popularity = self.popularity.lock();
        let rare = popularity.current.rare.max(popularity.previous.rare);
        let sizes = estimates.iter().map(|estimate| estimate.unwrap_or(rare)).collect();
        (estimates, sizes)
    }

    /// By gossip, how many public documents have each word of a query, and how many there are.
    pub(super) fn gossiped(&self, query: &Query) -> WordStatistics {
        let (_, documents) = self.estimates(query);
        WordStatistics { documents, totals: self.popularity.lock().totals() }
    }

    /// Gossip spreads from the first search, so an overlay in which nobody searches has none.
    pub fn join_gossip(self: &Arc<Self>) {
        if !std::mem::replace(&mut self.popularity.lock().has_joined, true) {
            self.peers.spawn(self.clone().keep_gossiping());
        }
    }

    async fn keep_gossiping(self: Arc<Self>) {
        let mut pause = ROUND;
        loop {
            self.count_if_due().await;
            let partner = self.peers.partner().await;
            let gossip = {
                let Tally { synopsis, digest, .. } = &self.popularity.lock().current;
                Gossip { epoch: synopsis.epoch, digest: *digest }
            };
            if let Ok(Some(theirs)) = self.peers.call(partner, &gossip).await {
                self.popularity.lock().merge(theirs);
            }
            let has_news = std::mem::take(&mut self.popularity.lock().has_news);
            pause = if has_news { ROUND } else { ROUND_QUIET.min(pause + ROUND) };
            sleep(pause).await;
        }
    }

    /// Counting reads the whole vocabulary, so it waits for a new epoch or a quarter more documents.
    async fn count_if_due(self: &Arc<Self>) {
        let totals = self.index.totals();
        {
            let mut popularity = self.popularity.lock();
            if popularity.epoch_began.elapsed() >= EPOCH {
                let next = popularity.current.synopsis.epoch.saturating_add(1);
                popularity.enter(next);
            }
            if popularity.counted.is_some_and(|counted| totals.documents <= counted + counted / 4) {
                return;
            }
        }
        let index = self.index.clone();
        match self.readers.run(move || Ok((index.commonest(OWN_WORDS_MAX)?, index.totals()))).await {
            Ok((commonest, totals)) => self.popularity.lock().count(totals, commonest),
            Err(error) => tracing::error!(%error, "cannot count words"),
        }
    }

    pub(super) async fn answer_gossip(
        self: Arc<Self>,
        _: NodeId,
        gossip: Gossip,
    ) -> Result<Option<Synopsis>, Refusal> {
        self.join_gossip();
        let mut popularity = self.popularity.lock();
        let Tally { synopsis, digest, .. } = &popularity.current;
        let differs = *digest != gossip.digest;
        let reply = (differs && synopsis.epoch >= gossip.epoch).then(|| synopsis.clone());
        popularity.enter(gossip.epoch);
        popularity.has_news |= differs;
        Ok(reply)
    }
}
