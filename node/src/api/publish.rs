//! Publishing and withdrawing documents.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZero,
    sync::Arc,
    thread,
    time::Duration,
};

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use netx_dissemination::{Dissemination, Draft, Drafter, PublishOptions};
use netx_schemas::delivery::Readers;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::{
    DocumentId, Error, ErrorCode, NodeId, Party, Schemas, Tree,
    api::{blocking::blocking, lifecycle::Lifecycle, party::Directory},
};

/// Below this, handing documents to another thread costs about as much as reading them.
const INLINE_BYTES_MAX: usize = 16 << 10;
/// One thread reads this much at a time. It is then routed together, so each subscriber gets few and large messages.
pub(crate) const CHUNK_BYTES: usize = 512 << 10;
/// How much of one caller's documents may be on its way to disk.
const WINDOW_BYTES: usize = 8 << 20;
/// What even an empty document takes in memory on that way.
const OVERHEAD_BYTES: usize = 512;

/// Consecutive publications, of which some may have been refused already.
pub(crate) type Chunk = Vec<Result<Publication, Error>>;

/// A document to publish, with its options. Text and bytes convert into one that has none.
#[derive(Clone, Debug, Default)]
pub struct Publication {
    pub(crate) bytes: Bytes,
    pub(crate) meta: BTreeMap<String, String>,
    pub(crate) source: Option<String>,
    /// Where it began in the input that it was split from.
    pub(crate) line: Option<u64>,
    pub(crate) ttl: Option<Duration>,
    pub(crate) replaces: Vec<DocumentId>,
    pub(crate) to: BTreeSet<Party>,
    pub(crate) public: bool,
    pub(crate) tree: Option<Tree>,
    pub(crate) idempotency_key: Option<String>,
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
    ///
    /// The original may also be one that this node has kept from another of its organisation. Publishing fails with
    /// [`ErrorCode::NotPublisher`] if it is neither, or if it expired or was withdrawn more than the retention period ago.
    #[must_use]
    pub fn replaces(mut self, original: DocumentId) -> Self {
        self.replaces.push(original);
        self
    }

    /// Makes it private to this node and to each that is named so. No other can receive, find or fetch it.
    #[must_use]
    pub fn only_to(mut self, reader: impl Into<Party>) -> Self {
        self.to.insert(reader.into());
        self
    }

    /// Whether to publish it to everyone, whatever [`Config::default_to`](crate::Config::default_to) says.
    #[must_use]
    pub fn public(self, public: bool) -> Self {
        Self { public, ..self }
    }

    /// Sends it down this kind of tree, and not the one that its size and audience call for.
    #[must_use]
    pub fn tree(self, kind: Tree) -> Self {
        Self { tree: Some(kind), ..self }
    }

    /// Makes a retry safe: the same bytes under the same key are published once in a retention period.
    #[must_use]
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }

    fn draft(self, drafter: &Drafter, preparation: &Preparation) -> Result<Draft, Error> {
        let Self { bytes, meta, source, line, ttl, replaces, to, public, tree, idempotency_key } = self;
        let complaint = if ttl.is_some_and(|ttl| ttl.is_zero()) {
            "the ttl must be longer than zero"
        } else if meta.contains_key("") {
            "a meta key is empty"
        } else if idempotency_key.as_deref() == Some("") {
            "the idempotency key is empty"
        } else if public && !to.is_empty() {
            "a document cannot be both public and private"
        } else {
            let to = Readers(preparation.directory.ids(preparation.readers(&to, public))?);
            let tree = tree.map(Tree::kind);
            let options = PublishOptions { meta, source, ttl, replaces, to, tree, idempotency_key };
            let draft = drafter.draft(bytes, options).map_err(Error::from);
            let valid =
                draft.and_then(|draft| preparation.policy.schemas.check(draft.document()).map(|()| draft));
            return valid.map_err(|cause| cause.in_record(line));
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
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Receipt {
    /// The hash of its bytes.
    pub id: DocumentId,
    /// The subscriptions found so far. Any that were out of reach get it later.
    pub matched: usize,
    /// The tree that it is sent down, as pairs of parent and child.
    pub tree: Vec<(NodeId, NodeId)>,
}

/// Roughly the memory that a publication takes.
pub(crate) fn weight(publication: &Result<Publication, Error>) -> usize {
    let labels = |it: &Publication| it.meta.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
    OVERHEAD_BYTES + publication.as_ref().map_or(0, |it| it.bytes.len() + labels(it) + 32 * it.to.len())
}

/// What a node asks of all that it publishes.
pub(crate) struct Policy {
    pub(crate) default_to: BTreeSet<Party>,
    pub(crate) schemas: Schemas,
}

/// What makes a publication ready, besides a drafter.
struct Preparation {
    directory: Directory,
    policy: Policy,
}

impl Preparation {
    fn readers<'a>(&'a self, named: &'a BTreeSet<Party>, is_public: bool) -> &'a BTreeSet<Party> {
        if named.is_empty() && !is_public { &self.policy.default_to } else { named }
    }
}

async fn draft_all(
    chunk: Chunk,
    drafter: Drafter,
    preparation: Arc<Preparation>,
) -> Vec<Result<Draft, Error>> {
    let count = chunk.len();
    let bytes = chunk.iter().map(weight).sum::<usize>();
    let readers =
        Vec::from_iter(chunk.iter().flatten().flat_map(|it| preparation.readers(&it.to, it.public)));
    preparation.directory.learn(readers).await;
    let draft =
        move || chunk.into_iter().map(|publication| publication?.draft(&drafter, &preparation)).collect();
    if bytes <= INLINE_BYTES_MAX {
        return draft();
    }
    let drafts = blocking(move || Ok(draft())).await;
    drafts.unwrap_or_else(|error| (0..count).map(|_| Err(error.clone())).collect())
}

/// Parses documents on all cores, and hands them to dissemination in order.
pub(crate) struct Publisher {
    dissemination: Arc<Dissemination>,
    preparation: Arc<Preparation>,
    lifecycle: Arc<Lifecycle>,
}

impl Publisher {
    pub(crate) fn new(
        dissemination: Arc<Dissemination>,
        directory: Directory,
        policy: Policy,
        lifecycle: Arc<Lifecycle>,
    ) -> Self {
        Self { dissemination, preparation: Arc::new(Preparation { directory, policy }), lifecycle }
    }

    /// Fails if no document could be published to some readers.
    #[cfg(feature = "http")]
    pub(crate) async fn check(&self, to: &BTreeSet<Party>, is_public: bool) -> Result<(), Error> {
        self.dissemination.drafter().check_right()?;
        let readers = self.preparation.readers(to, is_public);
        for reader in readers {
            self.preparation.directory.members(&reader.to_string(), false).await?;
        }
        self.preparation.directory.ids(readers).map(drop)
    }

    pub(crate) async fn publish(&self, publication: Publication) -> Result<Receipt, Error> {
        self.lifecycle
            .while_running(async {
                let drafts =
                    draft_all(vec![Ok(publication)], self.dissemination.drafter(), self.preparation.clone())
                        .await;
                self.queue(drafts).await.pop().expect("one outcome for each publication")
            })
            .await
    }

    pub(crate) async fn publish_all(
        &self,
        publications: Vec<Publication>,
    ) -> Result<Vec<Result<Receipt, Error>>, Error> {
        let mut rest = publications.into_iter().map(Ok);
        let chunks = std::iter::from_fn(move || {
            let mut chunk = Chunk::new();
            let mut bytes = 0;
            while bytes < CHUNK_BYTES
                && let Some(publication) = rest.next()
            {
                bytes += weight(&publication);
                chunk.push(publication);
            }
            (!chunk.is_empty()).then_some(chunk)
        });
        let outcomes = self.publish_chunks(stream::iter(chunks)).concat();
        self.lifecycle.while_running(async { Ok::<_, Error>(outcomes.await) }).await
    }

    /// The outcomes of each chunk. Later chunks are read while earlier ones are matched and flushed.
    pub(crate) fn publish_chunks(
        &self,
        chunks: impl Stream<Item = Chunk> + Send,
    ) -> impl Stream<Item = Vec<Result<Receipt, Error>>> + Send {
        let window = Arc::new(Semaphore::new(WINDOW_BYTES));
        let admit = move |chunk: Chunk| {
            // A chunk of any size leaves room for another, so that large documents overlap too.
            let bytes = chunk.iter().map(weight).sum::<usize>().min(WINDOW_BYTES / 2);
            let room = window.clone().acquire_many_owned(bytes as u32);
            async move { (room.await, chunk) }
        };
        chunks
            .then(admit)
            .map(move |(room, chunk)| async move {
                (room, draft_all(chunk, self.dissemination.drafter(), self.preparation.clone()).await)
            })
            .buffered(thread::available_parallelism().map_or(1, NonZero::get))
            .map(|(room, drafts)| {
                let outcomes = self.queue(drafts);
                async move { (outcomes.await, room).0 }
            })
            .buffered(WINDOW_BYTES / OVERHEAD_BYTES)
    }

    /// The drafts take their places in this node's order at the call, not at the first poll.
    fn queue(
        &self,
        drafts: Vec<Result<Draft, Error>>,
    ) -> impl Future<Output = Vec<Result<Receipt, Error>>> + use<> {
        let queue = |draft: Result<Draft, Error>| draft.map(|draft| self.dissemination.publish(draft));
        let queued: Vec<_> = drafts.into_iter().map(queue).collect();
        async move {
            let mut outcomes = Vec::with_capacity(queued.len());
            for queued in queued {
                let receipt = async {
                    let netx_dissemination::Receipt { id, matched, tree } = queued?.await?;
                    Ok(Receipt { id, matched, tree })
                };
                outcomes.push(receipt.await);
            }
            outcomes
        }
    }

    pub(crate) async fn withdraw(&self, id: DocumentId) -> Result<(), Error> {
        self.lifecycle.while_running(self.dissemination.withdraw(id)).await
    }
}
