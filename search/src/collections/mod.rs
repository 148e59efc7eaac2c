//! Collections: large sets of documents, cut into labelled segments that workers index. After GridLucene.
//!
//! An `addition` is stored as segments, which their `owner` offers in the `catalog`. A `worker` takes the lease on one, fetches it whole
//! and builds the `files` of its index. The owner fetches those and announces them, so both now have a `local` copy,
//! and `copies` keeps it at two. A `removal` of one document is a mark in its segment's manifest.

mod addition;
mod catalog;
mod copies;
mod export;
mod files;
mod format_1;
mod local;
mod owner;
mod removal;
mod repair;
mod size;
mod worker;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use netx_dissemination::Dissemination;
use netx_rendezvous::{
    Accounts, BlockingPool, Denied, Following, Overlay, QuotaError, Rendezvous, Rpc, Signal, Tasks,
};
use netx_schemas::{
    NodeId,
    collections::{Labels, SegmentId},
};
use netx_signature::{Divisor, ValueFilter};
use netx_store::{Clock, PageCache, Store, StoreError};
use netx_xpath::{FilterError, Limits};
use parking_lot::Mutex;

use self::{addition::KeyIndex, catalog::Catalog, owner::Leases};
pub use self::{
    addition::{Added, RecordError},
    files::Item,
    format_1::migrate,
    repair::repair,
    size::{SEGMENT_BYTES, SegmentSize},
};
pub(crate) use self::{
    catalog::{CatalogEntry, Listing},
    local::Held,
};
use crate::{
    census::Registrar,
    sources::{Scope, SearchError},
};

/// Why something could not be done with a collection.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CollectionError {
    /// It cannot have this name.
    #[error("a collection's name has 1 to {} bytes and no control character", addition::NAME_BYTES_MAX)]
    BadName,
    /// Its labels are too long.
    #[error("a collection's labels are past the limit of {} bytes", addition::LABELS_BYTES_MAX)]
    LabelsTooLarge,
    /// Its key is no XPath.
    #[error(transparent)]
    Key(#[from] FilterError),
    /// There is none of this name.
    #[error("there is no collection named {0:?}")]
    Unknown(String),
    /// It is another node's.
    #[error("this node does not own the collection {0:?}")]
    NotOwner(String),
    /// Some of its segments could not be fetched.
    #[error("{0} of the collection's segments are not indexed yet, or their holders do not answer")]
    Unreachable(usize),
    /// These members may have segments of it that are not known here.
    #[error("the collection may have more segments, at {} of the members that do not answer", .0.len())]
    Lacks(std::collections::BTreeSet<NodeId>),
    /// It is beyond this node's rights.
    #[error(transparent)]
    Denied(#[from] Denied),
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
    /// The values that its segments have for each label.
    pub meta: BTreeMap<String, BTreeSet<String>>,
    /// The size of its documents.
    pub bytes: u64,
    /// Its documents.
    pub documents: u64,
    /// Those that can be found.
    pub documents_indexed: u64,
    /// Those that can be found with no other node.
    pub documents_here: u64,
    /// Its segments.
    pub segments: u64,
    /// How many finished segments each holder has.
    pub holders: BTreeMap<NodeId, u64>,
}

/// A node's part in collections.
pub struct Collections {
    node: Arc<Dissemination>,
    id: NodeId,
    clock: Clock,
    store: Arc<dyn Store>,
    settings: netx_rendezvous::Settings,
    tasks: Tasks,
    cache: PageCache,
    blocking: BlockingPool,
    readers: BlockingPool,
    scanners: BlockingPool,
    cores: usize,
    /// Writes files, and waits for no indexing.
    writer: BlockingPool,
    accounts: Arc<Accounts>,
    rpc: Arc<Rpc>,
    rendezvous: Arc<Rendezvous>,
    registrar: Arc<Registrar>,
    limits: Limits,
    /// The labels of the segments that it indexes for others, if it is a worker.
    worker: Option<Labels>,
    catalog: Mutex<Catalog>,
    /// From the first use on, so that a node with no use for collections polls nobody.
    following: OnceLock<Following>,
    /// Locked before the catalog, and held through each transaction.
    local: Mutex<BTreeMap<SegmentId, Arc<Held>>>,
    leases: Mutex<Leases>,
    /// Raised when the catalog or the local segments change.
    changed: Signal,
    /// Held while documents are added or removed, so that none is in two segments.
    adding: tokio::sync::Mutex<Option<KeyIndex>>,
    /// Held while a segment is copied for others, since it is in memory meanwhile.
    copying: tokio::sync::Mutex<()>,
}

impl Collections {
    pub(crate) fn start(
        overlay: &Overlay,
        rendezvous: &Arc<Rendezvous>,
        node: &Arc<Dissemination>,
        registrar: &Arc<Registrar>,
        worker: Option<Labels>,
    ) -> Result<Arc<Self>, StoreError> {
        let limits = node.settings.limits;
        let node = node.clone();
        let collections = Arc::new(Self {
            node,
            id: overlay.id,
            clock: overlay.clock.clone(),
            store: overlay.store.clone(),
            settings: overlay.settings,
            tasks: overlay.tasks.clone(),
            cache: overlay.cache.clone(),
            blocking: overlay.blocking.clone(),
            readers: overlay.readers.clone(),
            scanners: overlay.scanners.clone(),
            cores: overlay.cores,
            writer: overlay.readers.sibling(),
            accounts: overlay.accounts.clone(),
            rpc: overlay.rpc.clone(),
            rendezvous: rendezvous.clone(),
            registrar: registrar.clone(),
            limits,
            worker,
            catalog: Default::default(),
            following: Default::default(),
            local: Default::default(),
            leases: Default::default(),
            changed: Default::default(),
            adding: Default::default(),
            copying: Default::default(),
        });
        collections.load()?;
        overlay.rpc.serve(&collections, Self::answer_read_section);
        overlay.rpc.serve(&collections, Self::answer_claim);
        overlay.rpc.serve(&collections, Self::answer_finish);
        overlay.rpc.serve(&collections, Self::answer_replicate);
        collections.announce_worker()?;
        collections.node.checkpointer.renew();
        if collections.worker.is_some() || !collections.local.lock().is_empty() {
            collections.follow_catalog();
        }
        Ok(collections)
    }

    /// The segments that a query is about, and whose LCM its filter divides.
    pub(crate) async fn within(
        self: &Arc<Self>,
        scope: &Scope,
        divisor: &Divisor,
    ) -> Result<Listing, SearchError> {
        let Listing { mut segments, lacks } =
            self.listing(|it| scope.collection.as_ref().is_none_or(|name| *name == it.collection)).await;
        if let Some(name) = scope.collection.as_ref().filter(|_| segments.is_empty() && lacks.is_empty()) {
            return Err(SearchError::UnknownCollection(name.clone()));
        }
        segments.retain(|CatalogEntry { owner, manifest, .. }| {
            let may_match = manifest
                .indexes
                .as_ref()
                .is_none_or(|it| it.summary.may_match(divisor, &ValueFilter::Unknown));
            let is_named =
                scope.from.is_empty() || self.rpc.entitlements.principal(*owner).is_among(&scope.from);
            may_match && is_named && manifest.has(&scope.labels) && !self.node.shuns(*owner)
        });
        Ok(Listing { segments, lacks })
    }

    /// How many documents this node's own collections have, by name. It asks no other node.
    pub fn own_sizes(&self) -> BTreeMap<String, u64> {
        let mut sizes = BTreeMap::new();
        for Held { manifest, .. } in
            self.local.lock().values().map(AsRef::as_ref).filter(|it| it.owner == self.id)
        {
            let documents = manifest.documents.saturating_sub(manifest.removed.count());
            *sizes.entry(manifest.collection.clone()).or_default() += u64::from(documents);
        }
        sizes
    }

    /// The collections that have segments with some labels, as far as those segments go, by name and owner.
    pub async fn list(self: &Arc<Self>, labels: &Labels) -> Vec<Summary> {
        let mut summaries = BTreeMap::new();
        for CatalogEntry { owner, manifest, holders, .. } in
            self.segments(|manifest| manifest.has(labels)).await
        {
            let name = manifest.collection.clone();
            let summary = summaries.entry((name.clone(), owner)).or_insert_with(|| Summary {
                name,
                owner,
                meta: BTreeMap::new(),
                bytes: 0,
                documents: 0,
                documents_indexed: 0,
                documents_here: 0,
                segments: 0,
                holders: BTreeMap::new(),
            });
            for (key, value) in &manifest.meta {
                summary.meta.entry(key.clone()).or_default().insert(value.clone());
            }
            let documents = u64::from(manifest.documents.saturating_sub(manifest.removed.count()));
            summary.bytes = summary.bytes.saturating_add(manifest.document_bytes);
            summary.segments += 1;
            summary.documents += documents;
            summary.documents_indexed += if manifest.indexes.is_some() { documents } else { 0 };
            summary.documents_here += if holders.contains(&self.id) { documents } else { 0 };
            holders.into_iter().for_each(|holder| *summary.holders.entry(holder).or_default() += 1);
        }
        summaries.into_values().collect()
    }
}
