//! Queries, searches and collections.

use bytes::Bytes;

use super::Node;
use crate::{Added, Addition, Collection, DocumentId, Error, Page, Query, Record, Search};

impl Node {
    /// Finds up to `limit` stored documents that match, at most 10,000. `after` is the last [`Page::next`].
    pub async fn query(
        &self,
        query: impl Into<Query>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page, Error> {
        self.0.finder.query(query.into(), after, limit).await
    }

    /// Finds the best `limit` stored documents by keyword, at most 10,000. `after` is the last [`Page::next`].
    ///
    /// Nodes index words only once they are searched, so the first search waits for that.
    /// [`Status::documents_unindexed`](crate::Status::documents_unindexed) shows its progress.
    pub async fn search(
        &self,
        search: impl Into<Search>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page, Error> {
        self.0.finder.search(search.into(), after, limit).await
    }

    /// A document's exact bytes, from this node or from one that stores it.
    pub async fn get(&self, id: DocumentId) -> Result<Bytes, Error> {
        self.0.finder.get(id).await
    }

    /// Adds documents with some labels to this node's collection of that name, and returns once they are on disk.
    /// They can be found as soon as they are indexed, and no subscriber is told.
    ///
    /// Each call makes segments of its own, so give it about 32 MiB at a time. Bytes that the collection has already
    /// are skipped, and keep their labels.
    pub async fn collection_add(
        &self,
        name: &str,
        meta: &[(&str, &str)],
        records: impl IntoIterator<Item = impl Into<Record>>,
    ) -> Result<Added, Error> {
        let addition =
            meta.iter().fold(Addition::new(name), |addition, &(key, value)| addition.meta(key, value));
        self.collection_add_with(&addition, records).await
    }

    /// The same, with other options.
    pub async fn collection_add_with(
        &self,
        addition: &Addition,
        records: impl IntoIterator<Item = impl Into<Record>>,
    ) -> Result<Added, Error> {
        self.0.collections.add(addition, records).await
    }

    /// The overlay's collections, by name, as far as their segments have all these labels.
    pub async fn collection_list(&self, meta: &[(&str, &str)]) -> Result<Vec<Collection>, Error> {
        self.0.collections.list(meta).await
    }

    /// Copies the collections of that name with their indexes, so that this node searches them alone.
    pub async fn collection_fetch(&self, name: &str) -> Result<(), Error> {
        self.0.collections.fetch(name).await
    }

    /// Withdraws this node's collection of that name. Its other holders delete their copies.
    pub async fn collection_remove(&self, name: &str) -> Result<(), Error> {
        self.0.collections.remove(name).await
    }
}
