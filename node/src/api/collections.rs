//! Archives that the overlay indexes together.

use std::collections::{BTreeMap, BTreeSet};

use netx_schemas::collections::Item;
use netx_search::collections::Summary;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Node, NodeId, Record};

/// How one owner's collection stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Collection {
    /// Its name, which other owners may use too.
    pub name: String,
    /// The node that added it.
    pub owner: NodeId,
    /// The values that its parts have for each label.
    pub meta: BTreeMap<String, BTreeSet<String>>,
    /// The size of its documents.
    pub bytes: u64,
    /// How many documents it has.
    pub documents: u64,
    /// Those that can be found.
    pub documents_indexed: u64,
    /// Those that this node can search alone.
    pub documents_here: u64,
    /// How many parts it is cut into.
    pub parts: u64,
    /// How many finished parts each holder has.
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

impl Node {
    /// Adds documents with some labels to this node's collection of that name, and returns once they are on disk.
    /// They can be found as soon as they are indexed, and no subscriber is told.
    ///
    /// Each call makes parts of its own, so give it about 8 MiB at a time. Bytes that the collection has already
    /// are skipped, and keep their labels.
    pub async fn collection_add(
        &self,
        name: &str,
        meta: &[(&str, &str)],
        records: impl IntoIterator<Item = impl Into<Record>>,
    ) -> Result<Added, Error> {
        let item = |Record { xml, source, line }| (Item { source, bytes: xml }, line);
        let (items, lines): (_, Vec<_>) = records.into_iter().map(|record| item(record.into())).unzip();
        let added = self.while_running(self.0.search.collections.add(name, &labels(meta)?, items)).await?;
        let refused = (added.refused.into_iter())
            .map(|(index, cause)| Refused { index, error: Error::from(cause).in_record(lines[index]) });
        Ok(Added { added: added.new, known: added.known, refused: refused.collect() })
    }

    /// The overlay's collections, by name, as far as their parts have all these labels.
    pub async fn collection_list(&self, meta: &[(&str, &str)]) -> Result<Vec<Collection>, Error> {
        let summaries = self
            .while_running(async { Ok::<_, Error>(self.0.search.collections.list(&labels(meta)?).await) });
        let describe = |summary| {
            let Summary {
                name,
                owner,
                meta,
                bytes,
                documents,
                documents_indexed,
                documents_here,
                parts,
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
                parts,
                holders,
            }
        };
        Ok(summaries.await?.into_iter().map(describe).collect())
    }

    /// Copies the collections of that name with their indexes, so that this node searches them alone.
    pub async fn collection_fetch(&self, name: &str) -> Result<(), Error> {
        self.while_running(self.0.search.collections.fetch(name)).await
    }

    /// Withdraws this node's collection of that name. Its other holders delete their copies.
    pub async fn collection_remove(&self, name: &str) -> Result<(), Error> {
        self.while_running(self.0.search.collections.remove(name)).await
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
