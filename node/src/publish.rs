//! Publishing and withdrawing documents.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use futures::future::join_all;
use netx_dissemination::{Draft, PublishOptions};
use netx_xpath::Limits;
use serde::{Deserialize, Serialize};

use crate::{DocumentId, Error, ErrorCode, Node, NodeId, node::blocking, period};

/// Below this, handing a document to another thread costs about as much as reading it.
const INLINE_BYTES_MAX: usize = 16 << 10;

/// A document to publish, with its options. Text and bytes convert into one that has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Publication {
    #[serde(rename = "base64", with = "base64")]
    bytes: Bytes,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    meta: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "period")]
    ttl: Option<Duration>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replaces: Vec<DocumentId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<String>,
}

impl Publication {
    /// XML in the encoding that it declares. Its bytes are kept exactly.
    pub fn new(xml: impl Into<Bytes>) -> Self {
        Self { bytes: xml.into(), ..Self::default() }
    }

    /// Adds a label that travels with the document.
    #[must_use]
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.meta.insert(key.into(), value.into());
        self
    }

    /// Names the file that the document came from.
    #[must_use]
    pub fn source(self, file_name: impl Into<String>) -> Self {
        Self { source: Some(file_name.into()), ..self }
    }

    /// Ends the document's delivery and storage after this long.
    #[must_use]
    pub fn ttl(self, lifetime: Duration) -> Self {
        Self { ttl: Some(lifetime), ..self }
    }

    /// Corrects an earlier document of this node: whoever got that gets this, matching or not.
    #[must_use]
    pub fn replaces(mut self, original: DocumentId) -> Self {
        self.replaces.push(original);
        self
    }

    /// Makes a retry safe: the same bytes under the same key are published once in a retention period.
    #[must_use]
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }

    fn draft(self, limits: &Limits) -> Result<Draft, Error> {
        let Self { bytes, meta, source, ttl, replaces, idempotency_key } = self;
        let complaint = if ttl.is_some_and(|ttl| ttl.is_zero()) {
            "the ttl must be longer than zero"
        } else if meta.contains_key("") {
            "a meta key is empty"
        } else if idempotency_key.as_deref() == Some("") {
            "the idempotency key is empty"
        } else {
            return Ok(Draft::new(
                bytes,
                PublishOptions { meta, source, ttl, replaces, idempotency_key },
                limits,
            )?);
        };
        Err(Error::new(ErrorCode::BadRequest, complaint))
    }
}

impl<T: Into<Bytes>> From<T> for Publication {
    fn from(xml: T) -> Self {
        Self::new(xml)
    }
}

/// Proof that a document is on its publisher's disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The hash of its bytes.
    pub id: DocumentId,
    /// The subscriptions found so far. Any that were out of reach get it later.
    pub matched: usize,
    /// The tree that it is sent down, as pairs of parent and child.
    pub tree: Vec<(NodeId, NodeId)>,
}

impl Node {
    /// Publishes a document, and returns once it is on disk.
    pub async fn publish(&self, publication: impl Into<Publication>) -> Result<Receipt, Error> {
        let mut outcomes = self.publish_all(vec![publication.into()]).await?;
        outcomes.pop().expect("one outcome for each publication")
    }

    /// Publishes documents in order, with one write to disk. One that is refused does not hold up the rest.
    pub async fn publish_all(
        &self,
        publications: Vec<Publication>,
    ) -> Result<Vec<Result<Receipt, Error>>, Error> {
        let size: usize = publications.iter().map(|publication| publication.bytes.len()).sum();
        let limits = self.0.limits;
        let prepare = move || Ok(publications.into_iter().map(|one| one.draft(&limits)).collect::<Vec<_>>());
        self.while_running(async {
            let drafts = if size <= INLINE_BYTES_MAX { prepare()? } else { blocking(prepare).await? };
            let receipts = drafts.into_iter().map(|draft| {
                let queued = draft.map(|draft| self.0.dissemination.publish(draft));
                async {
                    let netx_dissemination::Receipt { id, matched, tree } = queued?.await?;
                    Ok(Receipt { id, matched, tree })
                }
            });
            Ok::<_, Error>(join_all(receipts).await)
        })
        .await
    }

    /// Withdraws this node's publication of a document, and tells the subscriptions that got it.
    pub async fn withdraw(&self, id: DocumentId) -> Result<(), Error> {
        self.while_running(self.0.dissemination.withdraw(id)).await
    }
}

mod base64 {
    use bytes::Bytes;
    use data_encoding::BASE64;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        BASE64
            .decode(String::deserialize(deserializer)?.as_bytes())
            .map(Bytes::from)
            .map_err(de::Error::custom)
    }
}
