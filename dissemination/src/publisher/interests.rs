//! Which shards of profiles a publisher follows: those of the directory's names that its documents use.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use futures::{FutureExt, future::BoxFuture};
use netx_rendezvous::{Arrival, Following, PREFILTER_MAX, Rendezvous, Signal};
use netx_schemas::shard::Topic;
use netx_signature::{DocumentSignature, Name, names};
use netx_store::{StoreError, UnlessDamaged};
use parking_lot::Mutex;

use super::{
    log::{Entry, Log},
    mirror::STEP_FILTERS_MAX,
};

/// With this much waiting for the router, followers pause.
const NEWS_BYTES_MAX: usize = 256 << 20;

/// The records that followers have read and the router has not, and their size.
#[derive(Default)]
pub(super) struct Arrivals {
    arrivals: Mutex<(VecDeque<Arrival>, usize)>,
    arrived: Signal,
}

impl Arrivals {
    pub(super) async fn wait(&self) {
        self.arrived.until(|| !self.is_empty()).await;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.arrivals.lock().0.is_empty()
    }

    /// The oldest, up to a step's worth.
    fn take(&self) -> Vec<Arrival> {
        let (arrivals, bytes) = &mut *self.arrivals.lock();
        let taken = Vec::from_iter(arrivals.drain(..arrivals.len().min(STEP_FILTERS_MAX)));
        *bytes -= taken.iter().map(Arrival::bytes).sum::<usize>();
        if arrivals.is_empty() {
            arrivals.shrink_to_fit();
        }
        taken
    }

    fn add(&self, page: Vec<Arrival>) -> Result<(), StoreError> {
        let (arrivals, bytes) = &mut *self.arrivals.lock();
        if *bytes > NEWS_BYTES_MAX {
            return Err(StoreError::Failed("profiles come faster than they are stored".into()));
        }
        *bytes += page.iter().map(Arrival::bytes).sum::<usize>();
        arrivals.extend(page);
        self.arrived.raise();
        Ok(())
    }
}

pub(super) struct Interests {
    pub(super) news: Arc<Arrivals>,
    rendezvous: Arc<Rendezvous>,
    /// The directory's names, and when the last lease on each runs out.
    listed: BTreeMap<Option<Name>, u64>,
    /// None does before this.
    next_lapse_us: u64,
    following: BTreeMap<Topic, Following>,
    /// Followed anew since the last document, which should wait a moment for them.
    unread: BTreeSet<Topic>,
    /// While this node has few documents, holders send only the profiles that may match one of them.
    /// After that it mirrors whole shards.
    prefilter: Option<Vec<(Vec<Name>, DocumentSignature)>>,
}

impl Interests {
    pub(super) fn resume(rendezvous: &Arc<Rendezvous>, log: &Log) -> Result<Self, StoreError> {
        let mut interests = Self {
            news: Arc::default(),
            rendezvous: rendezvous.clone(),
            listed: BTreeMap::new(),
            next_lapse_us: u64::MAX,
            following: BTreeMap::new(),
            unread: BTreeSet::new(),
            prefilter: Some(Vec::new()),
        };
        for entry in log.read(0) {
            let Some(entry) = entry.unless_damaged()? else {
                // Whoever may have wanted it is to be told, and only its names are known.
                interests.prefilter = None;
                break;
            };
            interests.widen(&entry.document.as_ref().map(names).unwrap_or_default(), &entry);
            if interests.prefilter.is_none() {
                break;
            }
        }
        // Even with no document left, the mirror must hear of subscriptions that end.
        if log.last > 0 && interests.following.is_empty() {
            interests.follow(Topic::ProfileDirectory);
        }
        Ok(interests)
    }

    /// Follows whatever may match one more document.
    pub(super) fn widen(&mut self, names: &[Name], entry: &Entry) {
        let Some(document) = &entry.document else { return };
        let mut refiltered = Vec::new();
        if let Some(prefilter) = &mut self.prefilter {
            prefilter.push((names.to_vec(), DocumentSignature::of(document)));
            // A prefilter shows its documents' values to the holders.
            let is_full = prefilter.len() > PREFILTER_MAX || !entry.unsigned.publication.to.is_public();
            let is_touched = |name: Option<Name>| is_full || name.is_none_or(|name| names.contains(&name));
            let followed = self.following.keys();
            refiltered
                .extend(followed.filter(|topic| matches!(topic, Topic::Profiles(name) if is_touched(*name))));
            self.prefilter.take_if(|_| is_full);
        }
        for topic in refiltered {
            self.following[&topic].refilter(self.prefilter_for(topic));
            self.unread.insert(topic);
        }
        self.follow(Topic::ProfileDirectory);
        for &name in names {
            if self.listed.contains_key(&Some(name)) {
                self.follow(Topic::Profiles(Some(name)));
            }
        }
    }

    /// Stops following the shards of names that are out of use.
    pub(super) fn narrow(&mut self, names: &[Name]) {
        for topic in names.iter().map(|&name| Topic::Profiles(Some(name))) {
            self.following.remove(&topic);
            self.unread.remove(&topic);
        }
    }

    /// Stops following the shards of names that have left the directory.
    pub(super) fn forget_lapsed(&mut self, now_us: u64) {
        if now_us <= self.next_lapse_us {
            return;
        }
        let lapsed =
            Vec::from_iter(self.listed.extract_if(.., |_, &mut kept_until_us| kept_until_us < now_us));
        self.next_lapse_us = self.listed.values().copied().min().unwrap_or(u64::MAX);
        for topic in lapsed.iter().map(|&(name, _)| Topic::Profiles(name)) {
            self.following.remove(&topic);
            self.unread.remove(&topic);
        }
        // If a lease only seemed to run out, as after the machine slept, its name is then listed again at once.
        if let Some(directory) = self.following.get(&Topic::ProfileDirectory).filter(|_| !lapsed.is_empty()) {
            directory.refilter(None);
        }
    }

    /// Takes a step's worth of news. It acts on the directory's, and returns the profiles'.
    pub(super) fn take_news(&mut self, log: &Log) -> Vec<Arrival> {
        let mut arrivals = self.news.take();
        for entry in arrivals.extract_if(.., |arrival| arrival.record.topic == Topic::ProfileDirectory) {
            // A tombstone counts too: the shard may have tombstones that the mirror lacks.
            let name = entry.record.slot.name();
            let kept_until_us = self.listed.entry(name).or_default();
            *kept_until_us = entry.kept_until_us.max(*kept_until_us);
            self.next_lapse_us = self.next_lapse_us.min(*kept_until_us);
            if name.is_none_or(|name| log.names.first_use(name).is_some()) {
                self.follow(Topic::Profiles(name));
            }
        }
        arrivals
    }

    /// Counts every followed shard as followed anew, since an earlier wait for it may have been given up.
    pub(super) fn await_all(&mut self) {
        self.unread.extend(self.following.keys());
    }

    /// For each shard followed anew since the last call, a future that ends when it has been read.
    pub(super) fn take_unread(&mut self) -> Vec<BoxFuture<'static, ()>> {
        std::mem::take(&mut self.unread)
            .iter()
            .map(|topic| self.following[topic].caught_up().boxed())
            .collect()
    }

    fn prefilter_for(&self, topic: Topic) -> Option<Vec<DocumentSignature>> {
        let Topic::Profiles(name) = topic else { return None };
        let using = self
            .prefilter
            .as_ref()?
            .iter()
            .filter(|(names, _)| name.is_none_or(|name| names.contains(&name)));
        Some(using.map(|(_, signature)| signature.clone()).collect())
    }

    fn follow(&mut self, topic: Topic) {
        if self.following.contains_key(&topic) {
            return;
        }
        let news = self.news.clone();
        let take = move |arrivals| news.add(arrivals);
        self.following.insert(topic, self.rendezvous.follow(topic, self.prefilter_for(topic), take));
        self.unread.insert(topic);
    }
}
