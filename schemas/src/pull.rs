//! Requests to the nodes that store documents.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bytes::Bytes;
use netx_xpath::{Expression, FilterSource, Outline as Paths, Scalar};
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
    /// Those in some segments of collections, all of which the node must hold. It must know of at least so many
    /// records that were removed from each.
    Segments(Vec<(SegmentId, u32)>),
}

/// A time as a user gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Moment {
    /// So long before now. [`Duration::MAX`] is before everything.
    Ago(Duration),
    /// In microseconds since 1970.
    At(u64),
}

impl Moment {
    /// In microseconds since 1970.
    pub fn time_us(self, now_us: u64) -> u64 {
        match self {
            Self::Ago(age) => now_us.saturating_sub(age.as_micros().try_into().unwrap_or(u64::MAX)),
            Self::At(time_us) => time_us,
        }
    }
}

/// Some times of publication.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Window {
    /// The first of them.
    pub since_us: u64,
    /// The first after them.
    pub until_us: Option<u64>,
}

impl Window {
    /// Whether it has a time.
    pub fn has(self, time_us: u64) -> bool {
        self.meets(time_us, time_us)
    }

    /// Whether it has any time from one to another.
    pub fn meets(self, first_us: u64, last_us: u64) -> bool {
        last_us >= self.since_us && self.until_us.is_none_or(|until_us| first_us < until_us)
    }

    /// Its times that are no later than one.
    #[must_use]
    pub fn through(self, last_us: u64) -> Self {
        Self { until_us: self.until_us.into_iter().chain(last_us.checked_add(1)).min(), ..self }
    }
}

/// How hits are ordered. Equals are always by id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// All are equal.
    #[default]
    Id,
    /// The best for the keywords first.
    Score,
    /// The latest publication first.
    Newest,
    /// By the first value of an XPath, and those with none last.
    Value {
        /// The XPath.
        of: FilterSource,
        /// Whether the greatest is first.
        descending: bool,
    },
}

/// A hit's place in an answer. The earlier is the lesser.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// Bytes that sort as its time or its value does, if the order is by either.
    pub key: Bytes,
    /// Its id and score.
    pub scored: Scored,
}

impl Ord for Position {
    fn cmp(&self, other: &Self) -> Ordering {
        Self::compare_keys(&self.key, &other.key).then_with(|| self.scored.cmp(&other.scored))
    }
}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Position {
    /// A text is ordered by so many of its bytes.
    const KEY_BYTES_MAX: usize = 1024;

    /// Most keys are empty, and `memcmp` with AVX-512 is many times slower at the dangling pointer of such a one.
    pub fn compare_keys(key: &[u8], other: &[u8]) -> Ordering {
        if key.is_empty() || other.is_empty() { key.len().cmp(&other.len()) } else { key.cmp(other) }
    }

    /// That of a document with a key and no score.
    pub fn new(key: Bytes, id: DocumentId) -> Self {
        Self { key, scored: Scored { id, score: 0 } }
    }

    /// The key for [`Order::Newest`].
    pub fn key_of_time(published_us: u64) -> Bytes {
        Bytes::copy_from_slice(&(!published_us).to_be_bytes())
    }

    /// The time in such a key.
    pub fn time_us(&self) -> Option<u64> {
        self.key.first_chunk().map(|&key| !u64::from_be_bytes(key))
    }

    /// The key for [`Order::Value`].
    pub fn key_of_value(value: Option<&Scalar>, descending: bool) -> Bytes {
        let bytes = match value {
            // No text has a zero, which therefore puts a prefix first.
            Some(Scalar::Text(text)) if !text.is_empty() => {
                Some([&text.as_bytes()[..text.len().min(Self::KEY_BYTES_MAX)], &[0]].concat())
            }
            _ => value
                .and_then(Scalar::number)
                .map(f64::to_bits)
                .map(|bits| (if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }).to_be_bytes().into()),
        };
        let is_absent = u8::from(bytes.is_none());
        let bytes = bytes.into_iter().flatten().map(|byte| if descending { !byte } else { byte });
        [is_absent].into_iter().chain(bytes).collect()
    }
}

impl From<Scored> for Position {
    fn from(scored: Scored) -> Self {
        Self { key: Bytes::new(), scored }
    }
}

/// The values that one document has for each column.
pub type Cells = Vec<Vec<Scalar>>;

/// What is shown of a hit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excerpt {
    /// Some of its text, if there are keywords.
    pub snippet: String,
    /// For the columns that were asked for.
    pub cells: Cells,
    /// If they were asked for.
    pub paths: Option<Paths>,
}

/// What a document must meet to be a hit, and what is wanted of one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Criteria {
    /// An XPath.
    pub filter: Option<FilterSource>,
    /// An expression that has only words.
    pub keywords: Option<Expression>,
    /// Labels, if it was published. The asker chooses a collection's segments by theirs.
    pub labels: Labels,
    /// Whether it must be neither superseded nor past the end that it states.
    pub current: bool,
    /// One of these must have published it, if any are named.
    pub from: BTreeSet<NodeId>,
    /// When it must have been published.
    pub window: Window,
    /// The time of asking.
    pub now_us: u64,
    /// Which hits come first.
    pub order: Order,
    /// The XPaths whose values are wanted.
    pub columns: Vec<FilterSource>,
    /// Whether its paths are.
    pub wants_paths: bool,
    /// Whether hits are to come with their [`Evidence`].
    pub wants_evidence: bool,
}

/// Asks a node for its next hits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Select {
    /// Where to look.
    pub among: Among,
    /// What for.
    pub criteria: Criteria,
    /// One for each word of the keywords, if the order is by score.
    pub term_weights: Vec<TermWeight>,
    /// Only hits after this.
    pub after: Option<Position>,
    /// How many are wanted.
    pub limit: usize,
}

/// Asks a node which of some candidates are hits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    /// Where to look.
    pub among: Among,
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
    /// Where it belongs.
    pub position: Position,
    /// When it was last published, or was added, by its publisher's clock.
    pub published_us: u64,
    /// Why the node has it.
    pub provenance: Provenance,
    /// The name of the file that it came from.
    pub source: Option<String>,
    /// What is shown of it.
    pub excerpt: Excerpt,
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
    pub through: Option<Position>,
    /// Whether some document could not be decided within the node's limits.
    pub undecided: bool,
}

/// Asks a node how many documents have each word of a query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CountWords {
    /// Where to look.
    pub among: Among,
    /// The query.
    pub keywords: Expression,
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
