//! The published documents that a node stores: its own, and those that it keeps for others.
//!
//! A new one goes into the open `tail`, which is rows in the store. `jobs` seal that into a segment for each `group`
//! of like documents, merge small segments, and delete those that have expired, as the `plan` says. Segments never
//! change, so a withdrawal or a correction is a `mark`, which whoever serves a document checks.

mod change;
mod jobs;
mod log;
mod losses;
mod marks;
mod plan;
mod repair;
mod sealed;
mod tail;

use std::sync::Arc;

use bytes::Bytes;
use netx_schemas::{DocumentId, NodeId, Principal, decode, delivery::Readers, encode};
use parking_lot::{Mutex, RwLock};

pub use self::{
    change::{Change, Retraction},
    jobs::{Job, Outcome},
    losses::Loss,
    marks::Mark,
    plan::Sealing,
    repair::DamagedSegments,
    sealed::{Group, Kind, Sealed},
};
use self::{losses::Losses, marks::Marks, tail::Tail};
use crate::{
    Clock, PageCache, Store, StoreError, Table, UnlessDamaged,
    keys::counter,
    segment::{Coverage, Entry, IndexedDocument},
};

/// What a transaction or a job did.
#[derive(Default)]
pub struct Changed {
    /// The new documents.
    pub added: Vec<Arc<IndexedDocument>>,
    /// Documents that were withdrawn, replaced or deleted.
    pub removed: Vec<(DocumentId, Entry)>,
    /// How many more were deleted, which are too many to name.
    pub removed_unnamed: u64,
    /// Whether [`DocumentStore::coverage`] may give something else now.
    pub is_coverage_new: bool,
}

type Listener = Box<dyn Fn(&Changed) + Send + Sync>;

/// What the store has at one moment. Its files stay readable for as long as this is kept.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// The sealed segments, less those of tombstones.
    pub segments: Vec<Arc<Sealed>>,
    /// The documents that are not sealed yet, oldest first.
    pub tail: Vec<Arc<IndexedDocument>>,
}

/// What some documents have between them.
pub struct Covered<'a> {
    /// Who may read them.
    pub readers: &'a Readers,
    /// None of them lasts past this.
    pub ends_us: u64,
    /// What they may match.
    pub coverage: &'a Coverage,
}

/// What a reader may have of one document.
struct Served {
    entries: Vec<(Entry, Visibility)>,
    /// It may be hiding more.
    damage: Option<StoreError>,
}

#[derive(Default)]
struct State {
    /// In the order of their first serials.
    segments: Vec<Arc<Sealed>>,
    tail: Tail,
    /// The withdrawn documents that are still in a segment or the tail.
    withdrawn: u64,
    /// Nobody pays for an index of words until somebody searches.
    indexes_words: bool,
}

/// A node's published documents.
pub struct DocumentStore {
    id: NodeId,
    store: Arc<dyn Store>,
    clock: Clock,
    cache: PageCache,
    sealing: Sealing,
    /// How long tombstones are kept.
    retention_us: u64,
    marks: Marks,
    losses: Losses,
    /// The last serial given out. It is held through each transaction.
    writer: Mutex<u64>,
    state: RwLock<State>,
    listeners: RwLock<Vec<Listener>>,
}

impl DocumentStore {
    /// Loads what is known of each segment, and reads the tail again.
    pub fn open(
        id: NodeId,
        store: Arc<dyn Store>,
        clock: Clock,
        cache: PageCache,
        sealing: Sealing,
        retention_us: u64,
    ) -> Result<Self, StoreError> {
        let marks = Marks::new(store.clone());
        let state = State {
            segments: Sealed::load_all(&*store, &cache)?,
            tail: Tail::load(&*store)?,
            withdrawn: marks.purges(0).try_fold(0, |count, purge| purge.map(|_| count + 1))?,
            indexes_words: store.get(Table::Counters, counter::WORDS)?.is_some(),
        };
        let writer = Mutex::new(store.load(Table::Counters, counter::SERIAL)?.unwrap_or(0));
        Ok(Self {
            id,
            losses: Losses::load(&*store)?,
            store,
            clock,
            cache,
            sealing,
            retention_us,
            marks,
            writer,
            state: state.into(),
            listeners: RwLock::default(),
        })
    }

    /// Calls `listener` after each change, in their order. It must not use the store.
    pub fn on_change(&self, listener: impl Fn(&Changed) + Send + Sync + 'static) {
        self.listeners.write().push(Box::new(listener));
    }

    fn tell(&self, changed: &Changed) {
        self.listeners.read().iter().for_each(|listener| listener(changed));
    }

    /// The segments that have not ended, and the tail.
    pub fn snapshot(&self) -> Snapshot {
        let state = self.state.read();
        Snapshot {
            segments: self.live(&state).cloned().collect(),
            tail: state.tail.documents().cloned().collect(),
        }
    }

    fn live<'s>(&self, state: &'s State) -> impl Iterator<Item = &'s Arc<Sealed>> + use<'s> {
        let now_us = self.clock.now_us();
        state
            .segments
            .iter()
            .filter(move |it| it.info.group.kind != Kind::Tombstones && it.info.last_end_us > now_us)
    }

    /// Calls `take` for each segment that has not ended, and for the tail's documents by their readers.
    pub fn coverage(&self, mut take: impl FnMut(Covered<'_>)) {
        let state = self.state.read();
        let segments = Vec::from_iter(self.live(&state).cloned());
        let open = state.tail.coverage();
        drop(state);
        for Sealed { info, .. } in segments.iter().map(|sealed| &**sealed) {
            take(Covered {
                readers: &info.group.readers,
                ends_us: info.last_end_us,
                coverage: &info.coverage,
            });
        }
        for (readers, ends_us, coverage) in &open {
            take(Covered { readers, ends_us: *ends_us, coverage });
        }
    }

    /// About how many documents are stored: bytes that were published twice count twice, and one that has expired
    /// counts until all in its segment have.
    pub fn count(&self) -> u64 {
        let state = self.state.read();
        let now_us = self.clock.now_us();
        let sealed: u64 = self.live(&state).map(|sealed| u64::from(sealed.info.documents)).sum();
        let open = state.tail.documents().filter(|document| document.entry.ends_us() > now_us).count();
        (sealed + open as u64).saturating_sub(state.withdrawn)
    }

    /// None if an entry has ended or was withdrawn.
    pub fn visibility(&self, entry: &Entry) -> Result<Option<Visibility>, StoreError> {
        if entry.ends_us() <= self.clock.now_us() {
            return Ok(None);
        }
        Ok(match self.marks.get(entry.serial)? {
            None | Some(Mark::Superseded) if entry.metadata.adopted_us.is_none() => Some(Visibility::Listed),
            None | Some(Mark::Superseded | Mark::Replaced) => Some(Visibility::ById),
            Some(Mark::Withdrawn) => None,
        })
    }

    /// What has become of an entry, if anything.
    pub fn mark(&self, entry: &Entry) -> Result<Option<Mark>, StoreError> {
        self.marks.get(entry.serial)
    }

    /// The places in a segment of the documents that have a mark or a stronger one, in order.
    pub fn marked_places(
        &self,
        Sealed { info, segment }: &Sealed,
        weakest: Mark,
    ) -> Result<Vec<u32>, StoreError> {
        let mut marks = self.marks.between(info.first_serial, info.last_serial)?;
        marks.retain(|&(_, mark)| mark >= weakest);
        if marks.is_empty() {
            return Ok(Vec::new());
        }
        let places = segment.records.file().derived(&blake3::hash(&encode(&marks)), || {
            let places = marks.iter().filter_map(|&(serial, _)| segment.records.place_of(serial).transpose());
            Ok(encode(&places.collect::<Result<Vec<_>, _>>()?))
        })?;
        Ok(decode(&places)?)
    }

    /// Whether a node may know of an entry.
    pub fn is_for(&self, entry: &Entry, reader: Principal) -> bool {
        entry.metadata.adopted_us.is_none()
            && (entry.metadata.to.admits(reader)
                || [self.id, entry.origin(self.id).publisher].contains(&reader.node))
    }

    /// Every entry of a document in some kinds of segment and in the tail, whatever has become of it. Damage must
    /// not hold up corrections and deliveries, so it is passed over, and returned beside them.
    fn all_entries(
        &self,
        id: DocumentId,
        is_wanted: impl Fn(&Sealed) -> bool,
    ) -> Result<(Vec<Entry>, Option<StoreError>), StoreError> {
        let state = self.state.read();
        let segments = Vec::from_iter(state.segments.iter().filter(|sealed| is_wanted(sealed)).cloned());
        let open = Vec::from_iter(state.tail.documents().filter(|it| it.id == id).map(|it| it.entry.clone()));
        drop(state);
        let mut entries = Vec::new();
        let mut damage = None;
        for sealed in segments {
            let found =
                sealed.segment.records.entries_of(id).inspect_err(|error| damage = Some(error.clone()));
            entries.extend(found.unless_damaged()?.unwrap_or_default());
        }
        entries.extend(open);
        Ok((entries, damage))
    }

    /// A document's entries that a reader may be served, less any that are damaged.
    pub fn entries(
        &self,
        id: DocumentId,
        reader: impl Into<Principal>,
    ) -> Result<Vec<(Entry, Visibility)>, StoreError> {
        Ok(self.served(id, reader.into())?.entries)
    }

    fn served(&self, id: DocumentId, reader: Principal) -> Result<Served, StoreError> {
        let now_us = self.clock.now_us();
        let is_live =
            |sealed: &Sealed| sealed.info.group.kind != Kind::Tombstones && sealed.info.last_end_us > now_us;
        let mut entries = Vec::new();
        let (all, damage) = self.all_entries(id, is_live)?;
        for entry in all.into_iter().filter(|entry| self.is_for(entry, reader)) {
            entries.extend(self.visibility(&entry)?.map(|visibility| (entry, visibility)));
        }
        Ok(Served { entries, damage })
    }

    /// A document's bytes, unless it has expired, has been withdrawn, or is not for this reader. It is an error if
    /// damage may be hiding them.
    pub fn bytes(&self, id: DocumentId, reader: impl Into<Principal>) -> Result<Option<Bytes>, StoreError> {
        let Served { mut entries, damage } = self.served(id, reader.into())?;
        entries.pop().map(|(entry, _)| Ok(entry.body)).or(damage.map(Err)).transpose()
    }

    /// The numbers of this node's publications of a document, in order, with those that have lately ended.
    pub fn publications(&self, id: DocumentId) -> Result<Vec<u64>, StoreError> {
        let (entries, _) = self.all_entries(id, |sealed| sealed.info.group.kind != Kind::Kept)?;
        let mut numbers =
            Vec::from_iter(entries.iter().filter(|it| it.metadata.origin.is_none()).map(|it| it.serial));
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The number of this node's latest publication of a document that has not ended.
    pub fn latest_publication(&self, id: DocumentId) -> Result<Option<u64>, StoreError> {
        let entries =
            self.entries(id, self.id)?.into_iter().filter(|(entry, _)| entry.metadata.origin.is_none());
        Ok(entries.map(|(entry, _)| entry.serial).max())
    }

    /// Whether words are indexed.
    pub fn indexes_words(&self) -> bool {
        self.state.read().indexes_words
    }

    /// Has words indexed from now on, those of the stored documents too.
    pub fn index_words(&self) -> Result<(), StoreError> {
        if self.indexes_words() {
            return Ok(());
        }
        self.change(|change| {
            change.rows.put(Table::Counters, counter::WORDS, &());
            Ok(())
        })?;
        self.state.write().indexes_words = true;
        self.tell(&Changed::default());
        Ok(())
    }

    /// How many documents are in segments whose words are not indexed.
    pub fn unindexed(&self) -> u64 {
        let state = self.state.read();
        self.live(&state).filter(|it| it.segment.words.is_none()).map(|it| u64::from(it.info.documents)).sum()
    }
}

/// How a stored document can be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// By queries and searches too.
    Listed,
    /// Only by its id, since it has been replaced.
    ById,
}
