//! Keeps the text index in step with the documents, behind publishing.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use netx_rendezvous::either;
use netx_schemas::{
    DocumentId,
    words::{Change, Word},
};
use netx_store::StoreError;
use netx_xpath::{Document, Limits};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Duty, Peers, Words};

/// An update costs as much as a hundred documents, so they are spaced: least when a search waits for one,
/// and most when no holder watches any word.
const PAUSE_AWAITED: Duration = Duration::from_millis(200);
const PAUSE_WATCHED: Duration = Duration::from_millis(600);
const PAUSE_UNWATCHED: Duration = Duration::from_millis(4800);

const RETRY: Duration = Duration::from_secs(2);

/// What one update changed in the watched words.
pub(super) type Changes = Vec<(Word, Change)>;

impl<P: Peers> Words<P> {
    pub(super) async fn keep_indexing(self: Arc<Self>) {
        loop {
            match self.offload(Duty::Writing, Self::differences).await {
                Ok(ids) => break self.backlog.recover(&ids),
                Err(error) => tracing::error!(%error, "cannot compare the text index with the documents"),
            }
            sleep(RETRY).await;
        }
        loop {
            self.backlog.until_any().await;
            let began = Instant::now();
            let batch = self.backlog.batch();
            let count = batch.len();
            match self.offload(Duty::Writing, |words| words.update(batch)).await {
                Ok(changes) => {
                    self.post(&changes);
                    self.backlog.done(count);
                }
                Err(error) => {
                    tracing::error!(%error, "cannot index documents");
                    // The update may have got as far as the index, and no further.
                    self.forget_watches();
                    sleep(RETRY).await;
                }
            }
            either(self.backlog.until_full(), self.pause(began)).await;
        }
    }

    async fn pause(&self, began: Instant) {
        sleep_until(began + PAUSE_AWAITED).await;
        let unhurried = async {
            let mut due = began + PAUSE_WATCHED;
            sleep_until(due).await;
            // A node's first document must get it on the roster at once.
            let is_unwatched = || self.feeds.lock().is_unwatched() && self.index.totals().documents > 0;
            while due < began + PAUSE_UNWATCHED && is_unwatched() {
                due += PAUSE_WATCHED;
                sleep_until(due).await;
            }
        };
        either(self.backlog.until_awaited(), unhurried).await;
    }

    /// The documents that only the index has, or only the store.
    fn differences(&self) -> Result<Vec<DocumentId>, StoreError> {
        let [indexed, stored] = [self.index.ids()?, self.documents.ids()?].map(BTreeSet::from_iter);
        Ok(indexed.symmetric_difference(&stored).copied().collect())
    }

    /// Makes the index say of each document what the store says now, whatever happened to it meanwhile.
    fn update(&self, mut ids: Vec<DocumentId>) -> Result<Changes, StoreError> {
        let mut seen = BTreeSet::new();
        ids.retain(|&id| seen.insert(id));
        let mut added = Vec::new();
        let mut removed = Vec::new();
        for id in ids {
            if !self.index.contains(id)? {
                added.push(id);
            } else if !self.documents.is_listed(id)? {
                removed.push(id);
            }
        }
        let watched = |ids: &[DocumentId]| match ids.is_empty() || self.feeds.lock().is_unwatched() {
            true => Ok(Vec::new()),
            false => self.index.postings_among(ids, &|from| self.feeds.lock().next_watched(from)),
        };
        let gone = watched(&removed)?.into_iter().map(|(word, posting)| (word, Change::Removed(posting.id)));
        self.index.update(&removed, &mut added.iter().filter_map(|&id| self.read(id).transpose()))?;
        // Only now: a watch that comes later reads these documents from the index.
        let new = watched(&added)?.into_iter().map(|(word, posting)| (word, Change::Added(posting)));
        Ok(gone.chain(new).collect())
    }

    fn read(&self, id: DocumentId) -> Result<Option<(DocumentId, Vec<Word>)>, StoreError> {
        let Some(bytes) = self.documents.listed_bytes(id)? else { return Ok(None) };
        // It was within the limits when it was stored, which may have been lowered since.
        let document_bytes_max = self.limits.document_bytes_max.max(bytes.len()).saturating_mul(4);
        let limits = Limits { document_bytes_max, depth_max: usize::MAX, ..self.limits };
        let mut words = Vec::with_capacity(bytes.len() / 8);
        match Document::parse(&bytes, &limits) {
            Ok(document) => document.each_word(|word| words.push(word)),
            Err(error) => tracing::error!(%id, %error, "cannot read the words of a stored document"),
        }
        Ok(Some((id, words)))
    }
}
