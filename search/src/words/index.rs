//! What keyword search needs of a node's documents, and of its text index.

use std::sync::Arc;

use bytes::Bytes;
use netx_dissemination::DocumentWriter;
use netx_schemas::{
    DocumentId,
    words::{Posting, Totals, Word},
};
use netx_store::{StoreError, Visibility};
use tokio::sync::oneshot;

use super::{Peers, Words};

type Result<T> = std::result::Result<T, StoreError>;

/// The documents that a search may find on this node.
pub trait Documents: Send + Sync + 'static {
    /// The ids of them all.
    fn ids(&self) -> Result<Vec<DocumentId>>;

    /// Whether a document is one of them.
    fn is_listed(&self, id: DocumentId) -> Result<bool>;

    /// Its bytes, if it is.
    fn listed_bytes(&self, id: DocumentId) -> Result<Option<Bytes>>;
}

/// One catalogue of a library.
pub(crate) struct Listed(pub(crate) Arc<DocumentWriter>, pub(crate) Visibility);

impl Documents for Listed {
    fn ids(&self) -> Result<Vec<DocumentId>> {
        self.0.listed_ids(self.1)
    }

    fn is_listed(&self, id: DocumentId) -> Result<bool> {
        self.0.is_listed(self.1, id)
    }

    fn listed_bytes(&self, id: DocumentId) -> Result<Option<Bytes>> {
        self.0.listed_bytes(self.1, id)
    }
}

/// Jobs of one duty never wait behind those of the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Updating the index, and whatever else takes as long.
    Writing,
    /// Answering a search.
    Reading,
}

/// An inverted index. The node provides it over tantivy, the simulator in memory.
///
/// A crash may take it back to any earlier update, or empty it.
pub trait TextIndex: Send + Sync + 'static {
    /// Runs a job where it may block, or drops it if the index has closed. All the calls below but
    /// [`TextIndex::totals`] are made from jobs.
    fn run(&self, duty: Duty, job: Box<dyn FnOnce() + Send>);

    /// Removes documents that it has and adds ones that it lacks, all visible together.
    fn update(
        &self,
        removed: &[DocumentId],
        added: &mut dyn Iterator<Item = Result<(DocumentId, Vec<Word>)>>,
    ) -> Result<()>;

    /// Its size.
    fn totals(&self) -> Totals;

    /// Its documents.
    fn ids(&self) -> Result<Vec<DocumentId>>;

    /// Whether it has a document.
    fn contains(&self, id: DocumentId) -> Result<bool>;

    /// A word's postings, in any order.
    fn postings(&self, word: Word) -> Result<Vec<Posting>>;

    /// The postings that some documents have of the wanted words. `next_wanted` gives the first of those
    /// words from a given one on.
    fn postings_among(
        &self,
        ids: &[DocumentId],
        next_wanted: &dyn Fn(Word) -> Option<Word>,
    ) -> Result<Vec<(Word, Posting)>>;

    /// About the `count` commonest words, each with about its number of documents.
    fn commonest(&self, count: usize) -> Result<Vec<(Word, u64)>>;
}

impl<P: Peers> Words<P> {
    pub(super) async fn offload<T: Send + 'static>(
        self: &Arc<Self>,
        duty: Duty,
        job: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let words = self.clone();
        let (done, outcome) = oneshot::channel();
        let job = move || {
            if !done.is_closed() {
                done.send(job(&words)).ok();
            }
        };
        self.index.run(duty, Box::new(job));
        outcome.await.unwrap_or_else(|_| Err(StoreError::Failed("the text index has closed".into())))
    }
}
