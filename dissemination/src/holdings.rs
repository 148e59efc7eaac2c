//! Why a document is stored here, and so who may learn of it.

use std::collections::{BTreeMap, BTreeSet};

use netx_schemas::{
    NodeId,
    delivery::{Readers, SubscriptionId},
};
use netx_signature::Name;
use serde::{Deserialize, Serialize};

/// One publisher's reason for a document to be here, for one set of readers.
#[derive(Serialize, Deserialize)]
pub(crate) struct Holding {
    pub(crate) publisher: NodeId,
    pub(crate) to: Readers,
    /// Of the latest publication.
    pub(crate) number: u64,
    pub(crate) meta: BTreeMap<String, String>,
    pub(crate) source: Option<String>,
    /// On this node's clock.
    pub(crate) ends_us: u64,
    /// Sooner, if what lasts longest is an earlier publication that has been replaced.
    pub(crate) shown_until_us: u64,
    pub(crate) is_replaced: bool,
}

/// A row of `Table::Holdings`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Holdings {
    pub(crate) root: Name,
    pub(crate) all: Vec<Holding>,
}

/// A row of `Table::Audiences`: whom one pass over a publication sent its document to.
pub(crate) type Audience = Vec<(NodeId, Vec<SubscriptionId>)>;

/// The two text indexes of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Catalogue {
    /// Its words go into the overlay's posting lists and gossip.
    Public,
    /// Nothing of it leaves the node, except in an answer to one of a document's readers.
    Private,
}

/// What must be on record about a document.
#[derive(Default)]
pub(crate) struct Exposure {
    pub(crate) is_stored: bool,
    /// Anyone may fetch it.
    pub(crate) is_located: bool,
    /// Whether queries find it, by [`Catalogue`].
    pub(crate) is_listed: [bool; 2],
    /// Those who have it in private, this node among them.
    pub(crate) readers: BTreeSet<NodeId>,
}

impl Holding {
    fn catalogue(&self) -> Catalogue {
        if self.to.is_public() { Catalogue::Public } else { Catalogue::Private }
    }
}

impl Holdings {
    pub(crate) fn is_listed(&self, catalogue: Catalogue) -> bool {
        self.all.iter().any(|holding| holding.catalogue() == catalogue && !holding.is_replaced)
    }

    pub(crate) fn is_by(&self, publisher: NodeId) -> bool {
        self.all.iter().any(|holding| holding.publisher == publisher)
    }

    pub(crate) fn exposure(&self, own: NodeId) -> Exposure {
        let private = self.all.iter().filter(|holding| !holding.to.is_public());
        Exposure {
            is_stored: !self.all.is_empty(),
            is_located: self.all.iter().any(|holding| holding.to.is_public()),
            is_listed: [Catalogue::Public, Catalogue::Private].map(|it| self.is_listed(it)),
            readers: private.flat_map(|it| it.to.0.iter().copied().chain([it.publisher, own])).collect(),
        }
    }
}
