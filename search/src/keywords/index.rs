//! The words of a node's public documents, from its segments' indexes and from its tail.
//!
//! No word is indexed until a search asks for one. From then on, segments are indexed as they are sealed.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use netx_rendezvous::Signal;
use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    words::{Posting, Totals, Word},
};
use netx_store::{
    DocumentStore, StoreError, UnlessDamaged,
    documents::{Mark, Snapshot, Visibility},
    segment::Segment,
};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

/// How long a question about progress waits for the end.
const PROGRESS_WAIT: Duration = Duration::from_millis(500);

/// A search that was refused asks about progress within this.
const REFUSAL_REMEMBERED: Duration = Duration::from_secs(60);

/// A node's index of words.
pub struct TextIndex {
    pub(super) documents: Arc<DocumentStore>,
    id: NodeId,
    /// When a request last needed words that were not indexed.
    refused: Mutex<Option<Instant>>,
    reshaped: Arc<Signal>,
}

impl TextIndex {
    /// That of the node with this id.
    pub fn new(documents: Arc<DocumentStore>, id: NodeId) -> Arc<Self> {
        let reshaped = Arc::<Signal>::default();
        let signal = reshaped.clone();
        documents.on_change(move |changed| {
            if changed.is_coverage_new {
                signal.raise();
            }
        });
        Arc::new(Self { documents, id, refused: Mutex::default(), reshaped })
    }

    /// Has words indexed from now on, and refuses unless some segments' words are.
    pub(crate) fn require<'a>(&self, mut segments: impl Iterator<Item = &'a Segment>) -> Result<(), Refusal> {
        self.documents.index_words()?;
        if segments.all(|segment| segment.words.is_some()) {
            return Ok(());
        }
        *self.refused.lock() = Some(Instant::now());
        Err(Refusal::Unable("it is still indexing its documents' words".into()))
    }

    /// How many documents are still to be indexed, unless no search has lately missed any.
    pub(crate) async fn progress(&self) -> Option<u64> {
        self.refused.lock().filter(|refused| refused.elapsed() < REFUSAL_REMEMBERED)?;
        timeout(PROGRESS_WAIT, self.reshaped.until(|| self.documents.unindexed() == 0)).await.ok();
        let unindexed = self.documents.unindexed();
        if unindexed > 0 {
            *self.refused.lock() = Some(Instant::now());
        }
        Some(unindexed)
    }

    pub(super) fn public(&self) -> Snapshot {
        let mut snapshot = self.documents.snapshot();
        snapshot.segments.retain(|sealed| sealed.info.group.readers.is_public());
        snapshot.tail.retain(|document| document.entry.metadata.to.is_public());
        snapshot
    }

    /// Of the documents whose words have been read.
    pub(super) fn totals(&self) -> Totals {
        let Snapshot { segments, tail } = self.public();
        let mut totals = Totals::default();
        for sealed in segments.iter().filter(|sealed| sealed.segment.words.is_some()) {
            totals.absorb(Totals { documents: sealed.info.documents.into(), words: sealed.info.words });
        }
        for words in tail.iter().filter_map(|document| document.words.get()) {
            totals.absorb(Totals { documents: 1, words: words.length.into() });
        }
        totals
    }

    /// Whether a search may find a document.
    pub(super) fn is_listed(&self, id: DocumentId) -> Result<bool, StoreError> {
        let entries = self.documents.entries(id, self.id)?;
        Ok(entries
            .iter()
            .any(|(entry, visibility)| *visibility == Visibility::Listed && entry.metadata.to.is_public()))
    }

    /// A word's postings in a snapshot, in any order, unless they are more than `count_max` or damage may hide some.
    /// Searches then ask this node itself, which says whether its answer is complete. It blocks.
    pub(super) fn postings(
        &self,
        snapshot: &Snapshot,
        word: Word,
        count_max: usize,
    ) -> Result<Option<Vec<Posting>>, StoreError> {
        if snapshot.segments.iter().any(|sealed| sealed.has_damaged_records()) {
            return Ok(None);
        }
        Ok(self.read_postings(snapshot, word, count_max).unless_damaged()?.flatten())
    }

    fn read_postings(
        &self,
        snapshot: &Snapshot,
        word: Word,
        count_max: usize,
    ) -> Result<Option<Vec<Posting>>, StoreError> {
        let indexed =
            || snapshot.segments.iter().filter_map(|sealed| Some((sealed, sealed.segment.words.as_ref()?)));
        let count = indexed().map(|(_, words)| words.count(word)).sum::<Result<u64, _>>()?;
        if count > count_max as u64 {
            return Ok(None);
        }
        let mut postings = Vec::with_capacity(count as usize);
        for (sealed, words) in indexed() {
            let list = words.list(word)?;
            if list.places.is_empty() {
                continue;
            }
            let records = &sealed.segment.records;
            let marked = self.documents.marked_places(sealed, Mark::Replaced)?;
            let rank = records.ranks()?;
            let lengths = words.lengths()?;
            for (place, count) in list.places.into_iter().zip(list.counts) {
                if marked.binary_search(&place).is_err() {
                    postings.push(Posting {
                        id: records.row(rank(place))?.0,
                        count,
                        length: lengths.get(place),
                    });
                }
            }
        }
        for document in &snapshot.tail {
            let words = document.words();
            if let Some(count) = words.count(word)
                && self.documents.visibility(&document.entry)? == Some(Visibility::Listed)
            {
                postings.push(Posting { id: document.id, count: count.into(), length: words.length.into() });
            }
        }
        Ok((postings.len() <= count_max).then_some(postings))
    }

    /// About the `count` commonest words, each with about its number of documents. It blocks.
    pub(super) fn commonest(&self, count: usize) -> Result<Vec<(Word, u64)>, StoreError> {
        let Snapshot { segments, tail } = self.public();
        let mut sums = BTreeMap::<Word, u64>::new();
        for words in segments.iter().filter_map(|sealed| sealed.segment.words.as_ref()) {
            let mut own = Vec::new();
            words.vocabulary(|word, documents| own.push((word, documents))).unless_damaged()?;
            keep_commonest(&mut own, count);
            own.into_iter().for_each(|(word, documents)| *sums.entry(word).or_default() += documents);
        }
        if self.documents.indexes_words() {
            let words = tail.iter().flat_map(|document| &document.words().words);
            words.for_each(|&(word, _)| *sums.entry(word).or_default() += 1);
        }
        let mut commonest = Vec::from_iter(sums);
        keep_commonest(&mut commonest, count);
        Ok(commonest)
    }
}

fn keep_commonest(words: &mut Vec<(Word, u64)>, count: usize) {
    if words.len() > count {
        words.select_nth_unstable_by_key(count, |&(word, documents)| (Reverse(documents), word));
        words.truncate(count);
    }
}
