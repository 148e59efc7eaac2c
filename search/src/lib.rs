//! Pulling stored documents from wherever they are in the overlay.
//!
//! An [`xpath`](Search::query) query divides the LCMs in the overlay's index to find its `sources`: the nodes whose
//! segments may match. A search by [`keywords`] has posting lists combined, or asks those sources too. Each source finds
//! and verifies its `local` hits, so no document travels, and the asker merges the `hits`, or their `count`. The segments of
//! [`collections`] are asked in the same way. A `census` of the members shows whom the index may have left out.

mod census;
pub mod collections;
mod count;
mod evidence;
mod get;
mod hits;
pub mod keywords;
mod local;
mod question;
mod sources;
mod xpath;

use std::sync::{Arc, atomic::AtomicU64};

use netx_dissemination::Dissemination;
use netx_rendezvous::{Overlay, Rendezvous};
use netx_schemas::collections::Labels;
use netx_store::{Clock, StoreError};
use netx_xpath::Limits;

use self::{
    census::Registrar,
    collections::Collections,
    keywords::{OverlayPeers, Policy, TextIndex, Words},
    local::Responder,
    sources::Asker,
};
pub use self::{
    count::Counts,
    get::GetError,
    hits::Hit,
    keywords::{Cursor, Match, Matches},
    question::Question,
    sources::{Scope, SearchError},
    xpath::{Bookmark, Page},
};

/// A node's part in pulling: it asks, and it answers for the documents that it stores.
pub struct Search {
    asker: Asker,
    node: Arc<Dissemination>,
    limits: Limits,
    clock: Clock,
    /// How many documents the searches that wait are waiting for.
    unindexed: AtomicU64,
    /// It answers for as long as this is kept.
    _responder: Arc<Responder>,
    /// Its posting lists, and its gossip.
    pub words: Arc<Words<OverlayPeers>>,
    /// The collections that it owns, indexes or holds.
    pub collections: Arc<Collections>,
}

impl Search {
    /// Starts answering other nodes. A `worker` also indexes the segments of others'
    /// collections that have its labels.
    pub fn start(
        overlay: &Overlay,
        rendezvous: &Arc<Rendezvous>,
        node: &Arc<Dissemination>,
        worker: Option<Labels>,
    ) -> Result<Arc<Self>, StoreError> {
        let registrar = Registrar::start(overlay, rendezvous);
        let collections = Collections::start(overlay, rendezvous, node, &registrar, worker)?;
        let limits = node.settings.limits;
        let index = TextIndex::new(node.documents.clone(), overlay.id);
        let peers = OverlayPeers::new(overlay, rendezvous, &node.announcer, &registrar);
        Ok(Arc::new(Self {
            asker: Asker::new(overlay, rendezvous, node, registrar),
            node: node.clone(),
            limits,
            clock: overlay.clock.clone(),
            unindexed: AtomicU64::default(),
            _responder: Responder::start(overlay, node, &collections, &index),
            words: Words::start(peers, index, overlay.readers.clone(), limits, Policy::Adaptive),
            collections,
        }))
    }
}
