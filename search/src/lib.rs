//! Pulling stored documents from wherever they are in the overlay.
//!
//! A query's signature divides the directory of root names, then the shards of the roots that remain.
//! The nodes that store the candidates evaluate it exactly, so no document travels for a query.

mod get;
mod query;
mod serve;

use std::sync::Arc;

use netx_dissemination::{Dissemination, Library};
use netx_rendezvous::Rendezvous;
pub use netx_schemas::pull::Hit;
use netx_xpath::Limits;

pub use self::{get::GetError, query::Page};

/// A node's part in pulling: it asks, and it answers for its own library.
pub struct Search {
    rendezvous: Arc<Rendezvous>,
    library: Arc<Library>,
    limits: Limits,
}

impl Search {
    /// Starts answering other nodes.
    pub fn start(node: &Dissemination) -> Arc<Self> {
        let (rendezvous, library) = (node.rendezvous.clone(), node.library.clone());
        let search = Arc::new(Self { rendezvous, library, limits: node.settings.limits });
        search.rendezvous.overlay.serve(&search, Self::answer_evaluate);
        search.rendezvous.overlay.serve(&search, Self::answer_fetch);
        search
    }
}
