//! One word's posting list, at its holder.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use netx_schemas::{
    DocumentId,
    words::{Posting, TermWeight},
};
use tokio::time::Instant;

use super::{
    bloom::{Bloom, Counting},
    fingerprints,
    score::{Set, score},
};

/// A longer list would not travel in one message. Such a word is searched by asking everyone.
pub(super) const DOCUMENTS_MAX: usize = 200_000;

/// Publishers can forget a watch that is older, whatever became of its holder.
pub(super) const AGE_MAX: Duration = Duration::from_secs(60 * 24 * 3600);

/// A publisher, by its place among the holder's.
pub(super) type SourceId = u32;

pub(super) struct List {
    pub(super) number: u64,
    /// The count and the length, for each document and each publisher that has it.
    postings: BTreeMap<(DocumentId, SourceId), (u32, u32)>,
    size: usize,
    digest: u64,
    /// Made when a filter is first wanted, and kept in step from then on.
    counting: Option<Counting>,
    /// The publishers whose part is not in it.
    pub(super) lacking: BTreeSet<SourceId>,
    /// Held while they are asked for it.
    pub(super) gathering: Arc<tokio::sync::Mutex<()>>,
    pub(super) made: Instant,
    pub(super) asked: Instant,
    /// What its posts have cost since it was last asked for.
    pub(super) upkeep_bytes: u64,
}

impl List {
    pub(super) fn new(number: u64, lacking: BTreeSet<SourceId>) -> Self {
        Self {
            number,
            postings: BTreeMap::new(),
            size: 0,
            digest: 0,
            counting: None,
            lacking,
            gathering: Arc::default(),
            made: Instant::now(),
            asked: Instant::now(),
            upkeep_bytes: 0,
        }
    }

    /// Its distinct documents.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn postings(&self) -> usize {
        self.postings.len()
    }

    /// Who has the documents from one id to another.
    pub(super) fn owners(&self, [first, last]: [DocumentId; 2]) -> impl Iterator<Item = SourceId> {
        self.postings.range((first, 0)..=(last, SourceId::MAX)).map(|(&(_, source), _)| source)
    }

    pub(super) fn insert(&mut self, source: SourceId, Posting { id, count, length }: Posting) {
        if self.owners([id, id]).next().is_none() {
            self.size += 1;
            self.digest ^= fingerprints::digest([id]);
            self.counting.take_if(|counting| !counting.has_room(self.size));
            self.counting.iter_mut().for_each(|counting| counting.insert(id));
        }
        self.postings.insert((id, source), (count, length));
    }

    pub(super) fn remove(&mut self, source: SourceId, id: DocumentId) {
        if self.postings.remove(&(id, source)).is_some() && self.owners([id, id]).next().is_none() {
            self.size -= 1;
            self.digest ^= fingerprints::digest([id]);
            self.counting.iter_mut().for_each(|counting| counting.remove(id));
        }
    }

    pub(super) fn remove_all(&mut self, source: SourceId) {
        let ids: Vec<_> = self.postings.keys().filter(|key| key.1 == source).map(|key| key.0).collect();
        ids.into_iter().for_each(|id| self.remove(source, id));
    }

    fn distinct(&self) -> impl Iterator<Item = Posting> {
        let mut last = None;
        let firsts = self.postings.iter().filter(move |((id, _), _)| last.replace(*id) != Some(*id));
        firsts.map(|(&(id, _), &(count, length))| Posting { id, count, length })
    }

    pub(super) fn scored(&self, term_weight: TermWeight) -> Set {
        self.distinct().map(|posting| score(posting, term_weight)).collect()
    }

    /// Its filter, if it has just the ids with this digest.
    pub(super) fn filter(&mut self, digest: u64, bits: usize) -> Option<Bloom> {
        if digest != self.digest {
            return None;
        }
        if self.counting.is_none() {
            let mut counting = Counting::with_room(self.size);
            self.distinct().for_each(|posting| counting.insert(posting.id));
            self.counting = Some(counting);
        }
        self.counting.as_ref()?.fold(bits)
    }
}
