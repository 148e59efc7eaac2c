//! The segments of collections: what is announced of them, and the requests that move, index and search them.

use std::collections::BTreeMap;

use bytes::Bytes;
use netx_xpath::FilterSource;
use serde::{Deserialize, Serialize};

use crate::{
    DocumentId, NodeId, encode,
    shard::Slot,
    words::{Scored, TermWeight, Totals},
};

/// Attribute-value pairs.
pub type Labels = BTreeMap<String, String>;

/// The hash of a segment's owner and of all that never changes about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SegmentId(#[serde(with = "serde_bytes")] pub [u8; 32]);

/// The two halves of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Section {
    /// Its documents.
    Records,
    /// What a worker makes of them.
    Index,
}

/// Describes the numbered blocks of a section, which are moved whole and read one by one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bundle {
    /// How many there are.
    pub blocks: u32,
    /// Their size.
    pub bytes: u64,
    #[serde(with = "serde_bytes")]
    hash: [u8; 32],
}

impl Bundle {
    /// Describes some blocks.
    pub fn of(blocks: &[Bytes]) -> Self {
        let mut hasher = blake3::Hasher::new();
        blocks.iter().for_each(|block| _ = hasher.update(blake3::hash(block).as_bytes()));
        let bytes = blocks.iter().map(|block| block.len() as u64).sum();
        Self { blocks: blocks.len() as u32, bytes, hash: hasher.finalize().into() }
    }
}

/// One document of a collection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    /// The name of the file that it came from.
    pub source: Option<String>,
    /// Its bytes.
    pub bytes: Bytes,
}

/// What its owner says of a segment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The collection's name.
    pub collection: String,
    /// The labels of all its documents.
    pub meta: Labels,
    /// On the owner's clock.
    pub added_us: u64,
    /// How many documents it has.
    pub documents: u32,
    /// Their blocks.
    pub records: Bundle,
    /// Once it is finished.
    pub index: Option<(Bundle, Totals)>,
}

impl Manifest {
    /// The segment that it is, from this owner.
    pub fn segment(&self, owner: NodeId) -> SegmentId {
        let Self { collection, meta, added_us, documents, records, .. } = self;
        SegmentId(blake3::derive_key(
            "netx part",
            &encode(&(owner, collection, meta, added_us, documents, records)),
        ))
    }

    /// Whether it has all these labels.
    pub fn has(&self, labels: &Labels) -> bool {
        has_labels(&self.meta, labels)
    }

    /// The size of both its sections.
    pub fn bytes(&self) -> u64 {
        self.records.bytes.saturating_add(self.index.map_or(0, |(index, _)| index.bytes))
    }
}

/// Whether some labels include all that are wanted.
pub fn has_labels(meta: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| meta.get(key) == Some(value))
}

/// The body of a record in `Topic::Collections`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Notice {
    /// Its author owns a segment, and holds it. The slot is the segment's id.
    Manifest(Manifest),
    /// Its author holds another's segment, with its index. The slot is the segment's id.
    Held,
    /// Its author indexes the segments that have these labels. The slot is [`Notice::WORKER`].
    Worker(Labels),
}

impl Notice {
    /// The slot of a worker's notice.
    pub const WORKER: Slot = Slot([0; 32]);
}

/// Asks a holder for a section's blocks from one on. The reply has at least one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ReadBlocks {
    /// Of which segment.
    pub segment: SegmentId,
    /// Of which half.
    pub section: Section,
    /// The first.
    pub from: u32,
}

/// Asks an owner for the lease on one of these segments, or to renew it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim(pub Vec<SegmentId>);

/// Asks an owner to fetch a segment's index from the holder of its lease, and to announce it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Finish(pub SegmentId, pub Bundle);

/// Asks a node to fetch a finished segment from the sender, and to hold it too.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Replicate(pub SegmentId);

/// Asks a holder how many documents of some segments have each word of a query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Count {
    /// The segments.
    pub segments: Vec<SegmentId>,
    /// The query.
    pub query: String,
}

/// Asks a holder for the next hits in some segments: best first, and without keywords by id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SearchSegments {
    /// The segments.
    pub segments: Vec<SegmentId>,
    /// What hits must match.
    pub filter: Option<FilterSource>,
    /// A keyword query, with the term weight of each word.
    pub keywords: Option<(String, Vec<TermWeight>)>,
    /// Only hits after this.
    pub after: Option<Scored>,
    /// How many are wanted.
    pub limit: usize,
}

/// A document that a holder has checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SegmentHit {
    /// Its id and score.
    pub scored: Scored,
    /// Its segment.
    pub segment: SegmentId,
    /// The name of the file that it came from.
    pub source: Option<String>,
    /// Some of its text, for a keyword query.
    pub snippet: String,
}

/// The reply to a [`SearchSegments`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SegmentHits {
    /// In order.
    pub hits: Vec<SegmentHit>,
    /// If there may be more, the last candidate that this answer speaks for.
    pub through: Option<Scored>,
    /// Whether some candidate could not be decided within the holder's limits.
    pub undecided: bool,
}

/// Asks a holder for a document that may be in some segments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FetchFromSegments {
    /// The segments.
    pub segments: Vec<SegmentId>,
    /// The document.
    pub id: DocumentId,
}
