//! Archives that the overlay indexes together.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use netx_search::{
    Search,
    collections::{Item, Summary},
};
use serde::{Deserialize, Serialize};

#[cfg(doc)]
use crate::Node;
use crate::{Error, ErrorCode, NodeId, Record, api::lifecycle::Lifecycle};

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

/// What [`Node::collection_add`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Added {
    /// The documents that are new to the collection.
    pub added: u64,
    /// Those that it had already.
    pub known: u64,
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
    lifecycle: Arc<Lifecycle>,
}

impl Collections {
    pub(crate) fn new(search: Arc<Search>, lifecycle: Arc<Lifecycle>) -> Self {
        Self { search, lifecycle }
    }

    pub(crate) async fn add(
        &self,
        name: &str,
        meta: &[(&str, &str)],
        records: impl IntoIterator<Item = impl Into<Record>>,
    ) -> Result<Added, Error> {
        let item = |Record { xml, source, line }| (Item { source, bytes: xml }, line);
        let (items, lines): (_, Vec<_>) = records.into_iter().map(|record| item(record.into())).unzip();
        let added =
            self.lifecycle.while_running(self.search.collections.add(name, &labels(meta)?, items)).await?;
        let refused = (added.refused.into_iter())
            .map(|(index, cause)| Refused { index, error: Error::from(cause).in_record(lines[index]) });
        Ok(Added { added: added.new, known: added.known, refused: refused.collect() })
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
