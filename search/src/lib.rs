//! Pulling stored documents from wherever they are in the overlay.
//!
//! A query's signature divides the directory of root names, then the shards of the roots that remain.
//! The nodes that store the candidates evaluate it exactly, so no document travels for a query.
//! A keyword search gets its candidates from [`words`], and they too are checked where they are stored.

pub mod collections;
mod get;
mod hits;
mod judge;
mod keywords;
mod private;
mod query;
mod serve;
mod snippet;
pub mod words;

use std::sync::Arc;

use netx_dissemination::{Catalogue, Dissemination};
use netx_rendezvous::{Rendezvous, StoreError};
use netx_schemas::collections::{Labels, has_labels};
pub use netx_schemas::pull::Hit;
use netx_xpath::Limits;

use self::collections::Collections;
use self::words::{Listed, Policy, TextIndex, Words};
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
    rendezvous: Arc<Rendezvous>,
    node: Arc<Dissemination>,
    limits: Limits,
    /// Its posting lists, and its gossip.
    pub words: Arc<Words<Arc<Rendezvous>>>,
    /// The collections that it owns, indexes or holds.
    pub collections: Arc<Collections>,
    /// Only indexes, and is only asked by this node.
    private_words: Arc<Words<Arc<Rendezvous>>>,
}

impl Search {
    /// Starts indexing the library's public and private documents, and answering other nodes. A `worker` also
    /// indexes the parts of others' collections that have its labels.
    pub fn start(
        node: &Arc<Dissemination>,
        [public, private]: [Arc<dyn TextIndex>; 2],
        worker: Option<Labels>,
    ) -> Result<Arc<Self>, StoreError> {
        let collections = Collections::start(node, worker)?;
        let (rendezvous, limits) = (node.rendezvous.clone(), node.settings.limits);
        let words_of = |catalogue, index, policy| {
            let documents = Arc::new(Listed(node.library.clone(), catalogue));
            let words = Words::new(rendezvous.clone(), index, documents, limits, policy);
            // Listening begins before the index is compared with the library, so no change falls between them.
            node.library.on_relisting(catalogue, words.listener());
            words
        };
        let words = words_of(Catalogue::Public, public, Policy::Adaptive);
        let private_words = words_of(Catalogue::Private, private, Policy::Never);
        words.start();
        private_words.start_indexing();
        let search =
            Arc::new(Self { rendezvous, node: node.clone(), limits, words, collections, private_words });
        search.rendezvous.overlay.serve(&search, Self::answer_browse);
        search.rendezvous.overlay.serve(&search, Self::answer_rank_private);
        search.rendezvous.overlay.serve(&search, Self::answer_check);
        search.rendezvous.overlay.serve(&search, Self::answer_evaluate);
        search.rendezvous.overlay.serve(&search, Self::answer_fetch);
        Ok(search)
    }

    /// A published document's hit without its blocked and revoked publishers, if it has another and is in scope.
    fn admit(&self, mut hit: Hit, scope: &Scope) -> Option<Hit> {
        hit.publishers.retain(|&publisher| !self.node.shuns(publisher));
        (!hit.publishers.is_empty() && has_labels(&hit.meta, &scope.labels))
            .then_some(Hit { collection: None, ..hit })
    }
}
