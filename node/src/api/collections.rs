//! Archives that the overlay indexes together.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, future::ready, stream};
use netx_search::{
    Search,
    collections::{Item, Summary},
};
use serde::{Deserialize, Serialize};

#[cfg(doc)]
use crate::Node;
use crate::{
    DocumentId, Error, ErrorCode, Filter, NodeId, Record,
    api::{blocking::blocking, dump, lifecycle::Lifecycle},
};

/// How one owner's collection stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Collection {
    /// Its name, which other owners may use too.
    pub name: String,
    /// The node that added it.
    pub owner: NodeId,
    /// The values that its segments have for each label.
    pub meta: BTreeMap<String, BTreeSet<String>>,
    /// The size of its documents.
    pub bytes: u64,
    /// How many documents it has.
    pub documents: u64,
    /// Those that can be found.
    pub documents_indexed: u64,
    /// Those that this node can search alone.
    pub documents_here: u64,
    /// How many segments it is cut into.
    pub parts: u64,
    /// How many finished segments each holder has.
    pub holders: BTreeMap<NodeId, u64>,
}

/// Which collection to add documents to, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Addition {
    name: String,
    meta: Vec<(String, String)>,
    key: Option<Filter>,
    public: bool,
}

impl Addition {
    /// To this node's collection of a name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), meta: Vec::new(), key: None, public: false }
    }

    /// Adds a label for all these documents.
    #[must_use]
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.meta.push((key.into(), value.into()));
        self
    }

    /// Has each document replace those in the collection for which an XPath has the same value.
    #[must_use]
    pub fn key(self, xpath: impl Into<Filter>) -> Self {
        Self { key: Some(xpath.into()), ..self }
    }

    /// Whether to add them though this node has a [`Config::default_to`](crate::Config::default_to). Every member can
    /// read a collection, as far as its rights go.
    #[must_use]
    pub fn public(self, public: bool) -> Self {
        Self { public, ..self }
    }
}

/// What [`Node::collection_add`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Added {
    /// The documents that are new to the collection.
    pub added: u64,
    /// Those that it had already, or that a later one with the same key stands for.
    pub known: u64,
    /// The earlier documents that have made way for one with the same key.
    #[serde(default)]
    pub replaced: u64,
    /// The rest.
    pub refused: Vec<Refused>,
}

/// A record that was left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Refused {
    /// Its place among those given, from 0.
    pub index: usize,
    /// Why.
    pub error: Error,
}

/// Adds to this node's collections, and lists and fetches the overlay's.
pub(crate) struct Collections {
    search: Arc<Search>,
    /// Its documents are private by default, which a collection cannot be.
    is_private: bool,
    lifecycle: Arc<Lifecycle>,
}

impl Collections {
    pub(crate) fn new(search: Arc<Search>, is_private: bool, lifecycle: Arc<Lifecycle>) -> Self {
        Self { search, is_private, lifecycle }
    }

    pub(crate) fn own_sizes(&self) -> BTreeMap<String, u64> {
        self.search.collections.own_sizes()
    }

    pub(crate) async fn add(
        &self,
        Addition { name, meta, key, public }: &Addition,
        records: impl IntoIterator<Item = impl Into<Record>>,
    ) -> Result<Added, Error> {
        if self.is_private && !public {
            let complaint = "this node's documents are private by default, and a collection is for every member: say `public`";
            return Err(Error::new(ErrorCode::NotPermitted, complaint));
        }
        let item = |Record { xml, source, line }| (Item { source, bytes: xml }, line);
        let (items, lines): (_, Vec<_>) = records.into_iter().map(|record| item(record.into())).unzip();
        let added = self
            .lifecycle
            .while_running(self.search.collections.add(
                name,
                &labels(meta)?,
                key.as_ref().map(|key| &key.0),
                items,
            ))
            .await?;
        let refused = (added.refused.into_iter())
            .map(|(index, cause)| Refused { index, error: Error::from(cause).in_record(lines[index]) });
        Ok(Added {
            added: added.new,
            known: added.known,
            replaced: added.replaced,
            refused: refused.collect(),
        })
    }

    pub(crate) async fn list(&self, meta: &[(&str, &str)]) -> Result<Vec<Collection>, Error> {
        let summaries = self
            .lifecycle
            .while_running(async { Ok::<_, Error>(self.search.collections.list(&labels(meta)?).await) });
        let describe = |summary| {
            let Summary {
                name,
                owner,
                meta,
                bytes,
                documents,
                documents_indexed,
                documents_here,
                segments,
                holders,
            } = summary;
            Collection {
                name,
                owner,
                meta,
                bytes,
                documents,
                documents_indexed,
                documents_here,
                parts: segments,
                holders,
            }
        };
        Ok(summaries.await?.into_iter().map(describe).collect())
    }

    pub(crate) async fn fetch(&self, name: &str) -> Result<(), Error> {
        self.lifecycle.while_running(self.search.collections.fetch(name)).await
    }

    pub(crate) async fn export(
        &self,
        name: &str,
    ) -> Result<impl Stream<Item = Result<Bytes, Error>> + Send + use<>, Error> {
        let segments = self.lifecycle.while_running(self.search.collections.export(name)).await?;
        let records = segments.map_err(Error::from).and_then(|items| {
            blocking(move || {
                let mut text = String::new();
                items.iter().for_each(|item| dump::write(&mut text, item));
                Ok(text.into())
            })
        });
        let fixed = |text: &'static str| stream::iter([Ok(text.into())]);
        // Nothing follows an error, so a dump that lacks records also lacks its end.
        let pieces = fixed(dump::DUMP_START).chain(records).chain(fixed(dump::DUMP_END));
        Ok(pieces
            .scan(true, |is_sound, piece| ready(std::mem::replace(is_sound, piece.is_ok()).then_some(piece))))
    }

    /// False if it is in none of this node's collections.
    pub(crate) async fn remove_document(&self, id: DocumentId) -> Result<bool, Error> {
        self.lifecycle.while_running(self.search.collections.remove_document(id)).await
    }

    pub(crate) async fn remove(&self, name: &str) -> Result<(), Error> {
        self.lifecycle.while_running(self.search.collections.remove(name)).await
    }
}

pub(crate) fn labels(
    pairs: &[(impl AsRef<str>, impl AsRef<str>)],
) -> Result<BTreeMap<String, String>, Error> {
    let mut labels = BTreeMap::new();
    for (key, value) in pairs.iter().map(|(key, value)| (key.as_ref(), value.as_ref())) {
        if key.is_empty() || labels.insert(key.into(), value.into()).is_some() {
            return Err(Error::new(
                ErrorCode::BadRequest,
                format!("the label {key:?} is empty or given twice"),
            ));
        }
    }
    Ok(labels)
}
