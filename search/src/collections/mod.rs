//! Collections: large sets of documents, cut into labelled parts that workers index. After GridLucene.
//!
//! The `owner` stores each `part` and offers it on the `board`. A `worker` takes the lease on one, fetches it
//! whole and builds its `lists`. The owner fetches those and announces them, so both now have it on their
//! `shelf`, and `copies` keeps it at two. A searcher is `asking` one holder of each part, and merges the `answers`.

mod answers;
mod asking;
mod board;
mod copies;
mod lists;
mod owner;
mod part;
mod shelf;
mod worker;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use netx_dissemination::Dissemination;
use netx_rendezvous::{Following, Overlay, QuotaError, Rendezvous, Signal, StoreError};
use netx_schemas::{
    NodeId,
    collections::{Labels, PartId},
};
use netx_xpath::Limits;
use parking_lot::Mutex;

pub(crate) use self::board::Part;
use self::{board::Board, owner::Leases, shelf::Held};
pub use self::{
    owner::Added,
    part::{PART_BYTES, PART_DOCUMENTS_MAX},
};

/// Why something could not be done with a collection.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CollectionError {
    /// It cannot have this name.
    #[error("a collection's name has 1 to {} bytes and no control character", owner::NAME_BYTES_MAX)]
    BadName,
    /// Its labels are too long.
    #[error("a collection's labels are past the limit of {} bytes", owner::LABELS_BYTES_MAX)]
    LabelsTooLarge,
    /// There is none of this name.
    #[error("there is no collection named {0:?}")]
    Unknown(String),
    /// It is another node's.
    #[error("this node does not own the collection {0:?}")]
    NotOwner(String),
    /// Some of its parts could not be fetched.
    #[error("{0} of the collection's parts are not indexed yet, or their holders do not answer")]
    Unreachable(usize),
    /// This node has all the room in the index that a member gets.
    #[error(transparent)]
    Quota(#[from] QuotaError),
    /// The disk is full or failing.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// How one owner's collection stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// Its name.
    pub name: String,
    /// Who added it.
    pub owner: NodeId,
    /// The values that its parts have for each label.
    pub meta: BTreeMap<String, BTreeSet<String>>,
    /// The size of its documents.
    pub bytes: u64,
    /// Its documents.
    pub documents: u64,
    /// Those that can be found.
    pub documents_indexed: u64,
    /// Those that can be found with no other node.
    pub documents_here: u64,
    /// Its parts.
    pub parts: u64,
    /// How many finished parts each holder has.
    pub holders: BTreeMap<NodeId, u64>,
}

/// A node's part in collections.
pub struct Collections {
    node: Arc<Dissemination>,
    rendezvous: Arc<Rendezvous>,
    overlay: Arc<Overlay>,
    limits: Limits,
    /// The labels of the parts that it indexes for others, if it is a worker.
    worker: Option<Labels>,
    board: Mutex<Board>,
    /// From the first use on, so that a node with no use for collections polls nobody.
    following: OnceLock<Following>,
    /// Locked before the board, and held through each transaction.
    shelf: Mutex<BTreeMap<PartId, Held>>,
    leases: Mutex<Leases>,
    /// Raised when the board or the shelf changes.
    changed: Signal,
    /// Held while documents are added, so that none goes into two parts.
    adding: tokio::sync::Mutex<()>,
    /// Held while a part is copied for others, since it is in memory meanwhile.
    copying: tokio::sync::Mutex<()>,
}

impl Collections {
    pub(crate) fn start(node: &Arc<Dissemination>, worker: Option<Labels>) -> Result<Arc<Self>, StoreError> {
        let (rendezvous, overlay) = (node.rendezvous.clone(), node.rendezvous.overlay.clone());
        let (board, following, leases, changed, adding, copying) = Default::default();
        let (shelf, limits) = (Mutex::new(shelf::load(&*overlay.store)?), node.settings.limits);
        let node = node.clone();
        let collections = Arc::new(Self {
            node,
            rendezvous,
            overlay,
            limits,
            worker,
            board,
            following,
            shelf,
            leases,
            changed,
            adding,
            copying,
        });
        let overlay = &collections.overlay;
        overlay.serve(&collections, Self::answer_read_blocks);
        overlay.serve(&collections, Self::answer_claim);
        overlay.serve(&collections, Self::answer_finish);
        overlay.serve(&collections, Self::answer_keep);
        overlay.serve(&collections, Self::answer_count);
        overlay.serve(&collections, Self::answer_seek);
        overlay.serve(&collections, Self::answer_pick);
        collections.announce_worker()?;
        if collections.worker.is_some() || !collections.shelf.lock().is_empty() {
            collections.join_in();
        }
        Ok(collections)
    }

    /// Fails unless some collection has this name.
    pub async fn named(self: &Arc<Self>, name: &str) -> Result<(), CollectionError> {
        let is_known = !self.parts(|offer| offer.collection == name).await.is_empty();
        if is_known { Ok(()) } else { Err(CollectionError::Unknown(name.into())) }
    }

    /// The collections that have parts with some labels, as far as those parts go, by name and owner.
    pub async fn list(self: &Arc<Self>, labels: &Labels) -> Vec<Summary> {
        let mut summaries = BTreeMap::new();
        for Part { owner, offer, holders, .. } in self.parts(|offer| offer.has(labels)).await {
            let (meta, holders_none, [bytes, documents, documents_indexed, documents_here, parts]) =
                Default::default();
            let name = offer.collection.clone();
            let summary = summaries.entry((name.clone(), owner)).or_insert(Summary {
                name,
                owner,
                meta,
                bytes,
                documents,
                documents_indexed,
                documents_here,
                parts,
                holders: holders_none,
            });
            for (key, value) in &offer.meta {
                summary.meta.entry(key.clone()).or_default().insert(value.clone());
            }
            let documents = u64::from(offer.documents);
            summary.bytes = summary.bytes.saturating_add(offer.records.bytes);
            summary.parts += 1;
            summary.documents += documents;
            summary.documents_indexed += if offer.index.is_some() { documents } else { 0 };
            summary.documents_here += if holders.contains(&self.overlay.id) { documents } else { 0 };
            holders.into_iter().for_each(|holder| *summary.holders.entry(holder).or_default() += 1);
        }
        summaries.into_values().collect()
    }
}
