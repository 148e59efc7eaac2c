//! Pulling stored documents from wherever they are in the overlay.
//!
//! A query's signature divides the directory of root names, then the shards of the roots that remain.
//! The nodes that store the candidates evaluate it exactly, so no document travels for a query.
//! A keyword search gets its candidates from [`words`], and they too are checked where they are stored.

pub mod collections;
mod get;
mod hits;
mod keywords;
mod private;
mod query;
mod serve;
mod snippet;
mod verifier;
pub mod words;

use std::sync::Arc;

use netx_dissemination::Dissemination;
use netx_rendezvous::{BlockingPool, Overlay, Rendezvous, Rpc};
use netx_schemas::{
    NodeId,
    collections::{Labels, has_labels},
};
use netx_store::{StoreError, Visibility};
use netx_xpath::Limits;

use self::{
    collections::Collections,
    words::{Listed, OverlayPeers, Policy, TextIndex, Words},
};
pub use netx_schemas::pull::Hit;

pub use self::{
    get::GetError,
    keywords::{Cursor, Keywords, Match, Matches, SearchError},
    query::Page,
};

/// Which documents a query or a search is about. The default is all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// Only those in collections of this name.
    pub collection: Option<String>,
    /// Only those with all these labels.
    pub labels: Labels,
}

/// A node's part in pulling: it asks, and it answers for its own library.
pub struct Search {
    id: NodeId,
    rpc: Arc<Rpc>,
    blocking: BlockingPool,
    rendezvous: Arc<Rendezvous>,
    peers: OverlayPeers,
    node: Arc<Dissemination>,
    limits: Limits,
    /// Its posting lists, and its gossip.
    pub words: Arc<Words<OverlayPeers>>,
    /// The collections that it owns, indexes or holds.
    pub collections: Arc<Collections>,
    /// Only indexes, and is only asked by this node.
    private_words: Arc<Words<OverlayPeers>>,
}

impl Search {
    /// Starts indexing the library's public and private documents, and answering other nodes. A `worker` also
    /// indexes the segments of others' collections that have its labels.
    pub fn start(
        overlay: &Overlay,
        rendezvous: &Arc<Rendezvous>,
        node: &Arc<Dissemination>,
        [public, private]: [Arc<dyn TextIndex>; 2],
        worker: Option<Labels>,
    ) -> Result<Arc<Self>, StoreError> {
        let collections = Collections::start(overlay, rendezvous, node, worker)?;
        let peers = OverlayPeers::new(overlay, rendezvous);
        let limits = node.settings.limits;
        let words_of = |visibility, index, policy| {
            let documents = Arc::new(Listed(node.document_store.clone(), visibility));
            let words = Words::new(peers.clone(), index, documents, limits, policy);
            // Listening begins before the index is compared with the library, so no change falls between them.
            node.document_store.on_relisting(visibility, words.listener());
            words
        };
        let words = words_of(Visibility::Public, public, Policy::Adaptive);
        let private_words = words_of(Visibility::Private, private, Policy::Never);
        words.start();
        private_words.start_indexing();
        let search = Arc::new(Self {
            id: overlay.id,
            rpc: overlay.rpc.clone(),
            blocking: overlay.blocking.clone(),
            rendezvous: rendezvous.clone(),
            peers,
            node: node.clone(),
            limits,
            words,
            collections,
            private_words,
        });
        search.rpc.serve(&search, Self::answer_browse);
        search.rpc.serve(&search, Self::answer_rank_private);
        search.rpc.serve(&search, Self::answer_check);
        search.rpc.serve(&search, Self::answer_evaluate);
        search.rpc.serve(&search, Self::answer_fetch);
        Ok(search)
    }

    /// A published document's hit without its blocked and revoked publishers, if it has another and is in scope.
    fn admit(&self, mut hit: Hit, scope: &Scope) -> Option<Hit> {
        hit.publishers.retain(|&publisher| !self.node.shuns(publisher));
        (!hit.publishers.is_empty() && has_labels(&hit.meta, &scope.labels))
            .then_some(Hit { collection: None, ..hit })
    }
}
