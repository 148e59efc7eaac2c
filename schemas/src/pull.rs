//! Requests to the nodes that store documents.

use std::collections::BTreeMap;

use bytes::Bytes;
use netx_signature::FilterSignature;
use netx_xpath::FilterSource;
use serde::{Deserialize, Serialize};

use crate::{DocumentId, NodeId, chunks::Outline};

/// A stored document that matches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hit {
    /// The document.
    pub id: DocumentId,
    /// Who published these bytes.
    pub publishers: Vec<NodeId>,
    /// The name of the file that it came from.
    pub source: Option<String>,
    /// Its labels.
    pub meta: BTreeMap<String, String>,
    /// The collection that it is in, if it is in one.
    pub collection: Option<String>,
}

/// Asks a node to evaluate a filter on some of its documents.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluate {
    /// The filter.
    pub filter: FilterSource,
    /// The candidates.
    pub ids: Vec<DocumentId>,
}

/// The outcome for the first candidates. A node stops early rather than work or reply without bound.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evaluated {
    /// How many candidates were looked at.
    pub count: usize,
    /// Those that match.
    pub hits: Vec<Hit>,
    /// Whether the filter could not be decided on some of them within the node's limits.
    pub undecided: bool,
}

/// Asks for a document's bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fetch(pub DocumentId);

/// A stored document.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fetched {
    /// A small one.
    Whole(Bytes),
    /// A large one, whose chunks any node that stores it will serve.
    Chunked(Outline),
}

/// Asks a node for the candidates among the private documents that it stores for the asker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Browse {
    /// What must divide their signatures.
    pub filter: FilterSignature,
    /// Only ids after this.
    pub after: Option<DocumentId>,
    /// At most this many.
    pub limit: usize,
}

/// Candidates, by id.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Browsed {
    /// The candidates.
    pub ids: Vec<DocumentId>,
    /// If there may be more, the last id that this answer speaks for.
    pub through: Option<DocumentId>,
}
