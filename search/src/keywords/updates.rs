//! Turns changes to the stored documents into changes to the lists that holders watch, behind publishing.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use netx_rendezvous::{Signal, either};
use netx_schemas::{
    DocumentId,
    words::{Change, Posting, Word},
};
use netx_store::{
    StoreError,
    documents::Changed,
    segment::{IndexedDocument, WordCounts},
};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{Peers, Words};

/// Updates are gathered for this long, unless a search waits for them or they have this many bytes.
const PAUSE: Duration = Duration::from_millis(600);
const BATCH_BYTES: usize = 4 << 20;

/// Past this, the holders are told to ask again.
const QUEUED_BYTES_MAX: usize = 8 * BATCH_BYTES;

/// So are they when documents that went unnamed may be this part of their lists.
const STALE_SHARE_MAX: u64 = 4;

enum Update {
    Added(Arc<IndexedDocument>),
    Removed(DocumentId, Bytes),
}

#[derive(Default)]
struct Queue {
    updates: Vec<Update>,
    bytes: usize,
    unnamed: u64,
    /// Counts the changes that were noted, then those that were posted, and those that a search waits for.
    noted: u64,
    posted: u64,
    awaited: u64,
}

#[derive(Default)]
pub(super) struct Updates {
    queue: Mutex<Queue>,
    changed: Signal,
}

impl Updates {
    fn note(&self, Changed { added, removed, removed_unnamed, .. }: &Changed) {
        let queue = &mut *self.queue.lock();
        for (id, entry) in removed.iter().filter(|(_, entry)| entry.metadata.to.is_public()) {
            queue.bytes += entry.body.len();
            queue.updates.push(Update::Removed(*id, entry.body.clone()));
        }
        for document in added.iter().filter(|document| document.entry.metadata.to.is_public()) {
            queue.bytes += document.entry.body.len();
            queue.updates.push(Update::Added(document.clone()));
        }
        if queue.bytes > QUEUED_BYTES_MAX {
            queue.updates = Vec::new();
        }
        queue.unnamed += removed_unnamed;
        queue.noted += 1;
        self.changed.raise();
    }

    async fn until(&self, condition: impl Fn(&Queue) -> bool) {
        self.changed.until(|| condition(&self.queue.lock())).await;
    }

    /// Ends when all that came before this call is owed to its watchers.
    pub(super) async fn catch_up(&self) {
        let noted = {
            let queue = &mut *self.queue.lock();
            queue.awaited = queue.noted;
            queue.noted
        };
        self.changed.raise();
        self.until(|queue| queue.posted >= noted).await;
    }
}

impl<P: Peers> Words<P> {
    pub(super) fn follow_documents(self: &Arc<Self>) {
        let words = Arc::downgrade(self);
        self.index.documents.on_change(move |changed| {
            // A watch that comes later reads these documents from the index.
            if let Some(words) = words.upgrade().filter(|words| !words.feeds.lock().is_unwatched()) {
                words.updates.note(changed);
            }
        });
        self.peers.spawn(self.clone().keep_posting());
    }

    async fn keep_posting(self: Arc<Self>) {
        let Updates { queue, changed } = &self.updates;
        let mut stale = 0;
        loop {
            self.updates.until(|queue| queue.noted > queue.posted).await;
            let (updates, has_overflowed, noted) = {
                let queue = &mut *queue.lock();
                stale += std::mem::take(&mut queue.unnamed);
                (
                    std::mem::take(&mut queue.updates),
                    std::mem::take(&mut queue.bytes) > QUEUED_BYTES_MAX,
                    queue.noted,
                )
            };
            let words = self.clone();
            let changes = self.readers.run(move || words.changes(updates)).await;
            let changes =
                changes.inspect_err(|error| tracing::error!(%error, "cannot post changes to lists"));
            match changes {
                Ok(changes) if !has_overflowed && stale * STALE_SHARE_MAX <= self.index.documents.count() => {
                    self.post(&changes)
                }
                _ => {
                    stale = 0;
                    self.forget_watches();
                }
            }
            queue.lock().posted = noted;
            changed.raise();
            either(
                self.updates.until(|queue| queue.awaited > queue.posted || queue.bytes >= BATCH_BYTES),
                sleep(PAUSE),
            )
            .await;
        }
    }

    /// What some updates change in the watched words.
    fn changes(&self, updates: Vec<Update>) -> Result<Vec<(Word, Change)>, StoreError> {
        let mut changes = Vec::new();
        let mut add = |words: &WordCounts, change: &dyn Fn(u16) -> Change| {
            let feeds = self.feeds.lock();
            let watched = words.words.iter().filter(|&&(word, _)| feeds.is_watched(word));
            changes.extend(watched.map(|&(word, count)| (word, change(count))));
        };
        for update in updates {
            match update {
                Update::Added(document) => {
                    let words = document.words();
                    let length = words.length.into();
                    add(words, &|count| {
                        Change::Added(Posting { id: document.id, count: count.into(), length })
                    });
                }
                // The same bytes may be stored for another reason.
                Update::Removed(id, _) if self.index.is_listed(id)? => {}
                Update::Removed(id, body) => add(&WordCounts::of_stored(&body), &|_| Change::Removed(id)),
            }
        }
        Ok(changes)
    }
}
