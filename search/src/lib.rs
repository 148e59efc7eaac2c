//! Pulling stored documents from wherever they are in the overlay.
//!
//! A query's signature divides the directory of root names, then the shards of the roots that remain.
//! The nodes that store the candidates evaluate it exactly, so no document travels for a query.
//! A keyword search gets its candidates from [`words`], and they too are checked where they are stored.

mod get;
mod keywords;
mod query;
mod serve;
mod snippet;
pub mod words;

use std::sync::Arc;

use netx_dissemination::{Dissemination, Library, Transfers};
use netx_rendezvous::Rendezvous;
pub use netx_schemas::pull::Hit;
use netx_xpath::Limits;

use self::words::{Policy, TextIndex, Words};
pub use self::{
    get::GetError,
    keywords::{Cursor, Keywords, Match, Matches, SearchError},
    query::Page,
};

/// A node's part in pulling: it asks, and it answers for its own library.
pub struct Search {
    rendezvous: Arc<Rendezvous>,
    library: Arc<Library>,
    transfers: Arc<Transfers>,
    limits: Limits,
    /// Its posting lists, and its gossip.
    pub words: Arc<Words<Arc<Rendezvous>>>,
}

impl Search {
    /// Starts indexing the library, and answering other nodes.
    pub fn start(node: &Dissemination, index: Arc<dyn TextIndex>) -> Arc<Self> {
        let (rendezvous, library) = (node.rendezvous.clone(), node.library.clone());
        let limits = node.settings.limits;
        let words = Words::new(rendezvous.clone(), index, library.clone(), limits, Policy::Adaptive);
        // Listening begins before the index is compared with the library, so no change falls between them.
        library.on_relisting(words.listener());
        words.start();
        let search = Arc::new(Self { rendezvous, library, transfers: node.transfers.clone(), limits, words });
        search.rendezvous.overlay.serve(&search, Self::answer_check);
        search.rendezvous.overlay.serve(&search, Self::answer_evaluate);
        search.rendezvous.overlay.serve(&search, Self::answer_fetch);
        search
    }
}
