//! Why a document is stored here, and so who may learn of it.

#![allow(missing_docs)]

use std::collections::{BTreeMap, BTreeSet};

use netx_schemas::{
    NodeId,
    delivery::{Readers, SubscriptionId},
};
use netx_signature::Name;
use serde::{Deserialize, Serialize};

/// One publisher's reason for a document to be here, for one set of readers.
#[derive(Serialize, Deserialize)]
pub struct Reference {
    pub publisher: NodeId,
    pub to: Readers,
    /// Of the latest publication.
    pub number: u64,
    pub meta: BTreeMap<String, String>,
    pub source: Option<String>,
    /// On this node's clock.
    pub ends_us: u64,
    /// Sooner, if what lasts longest is an earlier publication that has been replaced.
    pub shown_until_us: u64,
    pub is_replaced: bool,
}

/// A row of `Table::References`.
#[derive(Serialize, Deserialize)]
pub struct References {
    pub root: Name,
    pub all: Vec<Reference>,
}

/// A row of `Table::Audiences`: whom one pass over a publication sent its document to.
pub type Audience = Vec<(NodeId, Vec<SubscriptionId>)>;

/// The two text indexes of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// Its words go into the overlay's posting lists and gossip.
    Public,
    /// Nothing of it leaves the node, except in an answer to one of a document's readers.
    Private,
}

/// What must be on record about a document.
#[derive(Default)]
pub struct Exposure {
    pub is_stored: bool,
    /// Anyone may fetch it.
    pub is_located: bool,
    /// Whether queries find it, by [`Visibility`].
    pub is_listed: [bool; 2],
    /// Those who have it in private, this node among them.
    pub readers: BTreeSet<NodeId>,
}

impl Reference {
    fn visibility(&self) -> Visibility {
        if self.to.is_public() { Visibility::Public } else { Visibility::Private }
    }
}

impl References {
    pub fn is_listed(&self, visibility: Visibility) -> bool {
        self.all.iter().any(|reference| reference.visibility() == visibility && !reference.is_replaced)
    }

    pub fn is_by(&self, publisher: NodeId) -> bool {
        self.all.iter().any(|reference| reference.publisher == publisher)
    }

    pub fn exposure(&self, own: NodeId) -> Exposure {
        let private = self.all.iter().filter(|reference| !reference.to.is_public());
        Exposure {
            is_stored: !self.all.is_empty(),
            is_located: self.all.iter().any(|reference| reference.to.is_public()),
            is_listed: [Visibility::Public, Visibility::Private].map(|it| self.is_listed(it)),
            readers: private.flat_map(|it| it.to.0.iter().copied().chain([it.publisher, own])).collect(),
        }
    }
}
