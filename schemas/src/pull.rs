//! Requests to the nodes that store documents.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use netx_xpath::FilterSource;
use serde::{Deserialize, Serialize};

use crate::{
    DocumentId, NodeId, Signed,
    chunks::Outline,
    collections::{Labels, SegmentId},
    delivery::Publication,
    words::{Scored, TermWeight, Totals},
};

/// Which of a node's documents a request is about. It covers only those that the asker may read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Among {
    /// Those that were published.
    Published,
    /// Those that were published to everyone.
    Public,
    /// Those that were published to some.
    Private,
    /// Those in some segments of collections, all of which the node must hold.
    Segments(Vec<SegmentId>),
}

/// What a document must meet to be a hit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Criteria {
    /// An XPath.
    pub filter: Option<FilterSource>,
    /// A keyword query.
    pub keywords: Option<String>,
    /// Labels, if it was published. The asker chooses a collection's segments by theirs.
    pub labels: Labels,
    /// One of these must have published it, if any are named.
    pub from: BTreeSet<NodeId>,
    /// Whether hits are to come with their [`Evidence`].
    pub wants_evidence: bool,
}

/// Asks a node for its next hits: best first, and without keywords by id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Select {
    /// Where to look.
    pub among: Among,
    /// What for.
    pub criteria: Criteria,
    /// One for each word of the keywords.
    pub term_weights: Vec<TermWeight>,
    /// Only hits after this.
    pub after: Option<Scored>,
    /// How many are wanted.
    pub limit: usize,
}

/// Asks a node which of some candidates are hits among its public documents.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    /// What they must meet.
    pub criteria: Criteria,
    /// Best first.
    pub candidates: Vec<Scored>,
}

/// How a document came to be stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Provenance {
    /// It was published.
    Published {
        /// By whom.
        publishers: Vec<NodeId>,
        /// The labels of its latest publication.
        meta: BTreeMap<String, String>,
    },
    /// It is in this segment of a collection.
    Collected(SegmentId),
}

/// A document that meets the criteria.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verified {
    /// Its id and score.
    pub scored: Scored,
    /// When it was last published, or was added, by its publisher's clock.
    pub published_us: u64,
    /// Why the node has it.
    pub provenance: Provenance,
    /// The name of the file that it came from.
    pub source: Option<String>,
    /// Some of its text, if there are keywords.
    pub snippet: String,
    /// If it was asked for.
    pub evidence: Option<Evidence>,
}

/// What lets an asker check a hit from a node whose rights are limited.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// The document.
    pub body: Bytes,
    /// The other nodes' publications of it that the node has kept.
    pub publications: Vec<Signed<Publication>>,
}

/// The first hits. A node stops early rather than work or reply without bound.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selected {
    /// In order.
    pub hits: Vec<Verified>,
    /// If there may be more, the last candidate that this answer speaks for.
    pub through: Option<Scored>,
    /// Whether some document could not be decided within the node's limits.
    pub undecided: bool,
}

/// Asks a node how many documents have each word of a query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CountWords {
    /// Where to look.
    pub among: Among,
    /// The query.
    pub keywords: String,
}

/// What BM25 needs to know of some documents.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WordStatistics {
    /// How many have each word.
    pub documents: Vec<u64>,
    /// Their size.
    pub totals: Totals,
}

impl WordStatistics {
    /// Adds those of other documents.
    pub fn absorb(&mut self, other: &Self) {
        for (sum, &more) in self.documents.iter_mut().zip(&other.documents) {
            *sum = sum.saturating_add(more);
        }
        self.totals.absorb(other.totals);
    }
}

/// Asks a node how many of its documents' words are still to be indexed. It waits a little for that to reach zero.
///
/// There is no number if no search has lately missed any.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct AwaitIndex;

/// Asks for a document's bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fetch {
    /// Where to look.
    pub among: Among,
    /// The document.
    pub id: DocumentId,
}

/// A stored document.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fetched {
    /// A small one.
    Whole(Bytes),
    /// A large one, whose chunks any node that stores it will serve.
    Chunked(Outline),
}

/// A document, with any other nodes' publications of it that were kept as evidence.
pub type Proven = (Fetched, Vec<Signed<Publication>>);
