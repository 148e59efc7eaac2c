//! Queries, searches and collections.

use bytes::Bytes;
use futures::Stream;

use super::Node;
use crate::{
    Added, Addition, Collection, Counts, DocumentId, Error, Exploration, Grouping, Page, Query, Record,
    Search, api::prefix::IdPrefix,
};

impl Node {
    /// Finds up to `limit` stored documents that match, at most 10,000. `after` is the last [`Page::next`].
    pub async fn query(
        &self,
        query: impl Into<Query>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page, Error> {
        self.0.finder.page(query.into(), after, limit).await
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
        self.0.finder.page(search.into().into(), after, limit).await
    }

    /// Counts the hits of a query or a search, in at most 100,000 groups. Its order and its columns play no part.
    pub async fn count(&self, query: impl Into<Query>, grouping: &Grouping) -> Result<Counts, Error> {
        self.0.finder.count(query.into(), grouping).await
    }

    /// The paths and values that occur in the hits of a query or a search, or in a sample of 10,000.
    pub async fn explore(&self, query: impl Into<Query>) -> Result<Exploration, Error> {
        self.0.finder.explore(query.into()).await
    }

    /// A document's exact bytes, from this node or from one that stores it.
    pub async fn get(&self, id: DocumentId) -> Result<Bytes, Error> {
        self.0.finder.get(id).await
    }

    /// The one stored document whose id begins with these digits, of which there must be at least four.
    pub async fn resolve_document(&self, prefix: &str) -> Result<DocumentId, Error> {
        let prefix = IdPrefix::of_document(prefix)?;
        let after = prefix.before().map(|id| id.to_string());
        prefix.only_in(self.query("/*", after.as_deref(), 2).await?)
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

    /// The collections of that name as one XML file, in pieces and in the order of adding. [`Split`](crate::Split)
    /// gives the same records back, with `*` for their name.
    pub async fn collection_export(
        &self,
        name: &str,
    ) -> Result<impl Stream<Item = Result<Bytes, Error>> + Send + use<>, Error> {
        self.0.collections.export(name).await
    }

    /// Withdraws this node's collection of that name. Its other holders delete their copies.
    pub async fn collection_remove(&self, name: &str) -> Result<(), Error> {
        self.0.collections.remove(name).await
    }
}
