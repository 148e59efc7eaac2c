//! The segments of collections: what is announced of them, and the requests that move, index and search them.

use std::collections::BTreeMap;

use netx_signature::Summary;
use serde::{Deserialize, Serialize};

use crate::{NodeId, encode, shard::Slot, words::Totals};

/// Attribute-value pairs.
pub type Labels = BTreeMap<String, String>;

/// The hash of a segment's owner and of all that never changes about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SegmentId(#[serde(with = "serde_bytes")] pub [u8; 32]);

/// The files of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Section {
    /// Its documents.
    Records,
    /// Its index for queries.
    Signatures,
    /// Its index for searches.
    Words,
}

/// The size and the hash of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileDigest {
    /// Its size.
    pub bytes: u64,
    #[serde(with = "serde_bytes")]
    hash: [u8; 32],
}

impl FileDigest {
    /// That of some contents.
    pub fn of(contents: &[u8]) -> Self {
        Self { bytes: contents.len() as u64, hash: blake3::hash(contents).into() }
    }
}

/// What a worker has made of a segment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Indexes {
    /// Its index for queries.
    pub signatures: FileDigest,
    /// Its index for searches.
    pub words: FileDigest,
    /// How many documents and words that has.
    pub totals: Totals,
    /// The LCM of its documents' structures, and the spans of their numbers.
    pub summary: Summary,
}

/// What its owner says of a segment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The collection's name.
    pub collection: String,
    /// The labels of all its documents.
    pub meta: Labels,
    /// On the owner's clock. Its documents were added one a microsecond, up to this.
    pub added_us: u64,
    /// How many documents it has.
    pub documents: u32,
    /// Their size, before compression.
    pub document_bytes: u64,
    /// Their file.
    pub records: FileDigest,
    /// Once it is finished.
    pub indexes: Option<Indexes>,
    /// The documents that have been removed from it since.
    pub removed: Places,
    /// The segment whose remaining documents it has, if it is one that was written again.
    pub supersedes: Option<SegmentId>,
}

/// A set of places in a segment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Places(#[serde(with = "serde_bytes")] Vec<u8>);

impl Places {
    /// Whether it has a place.
    pub fn has(&self, place: u16) -> bool {
        self.0.get(usize::from(place / 8)).is_some_and(|byte| byte >> (place % 8) & 1 == 1)
    }

    /// Adds a place.
    pub fn insert(&mut self, place: u16) {
        let at = usize::from(place / 8);
        self.0.resize(self.0.len().max(at + 1), 0);
        self.0[at] |= 1 << (place % 8);
    }

    /// How many it has.
    pub fn count(&self) -> u32 {
        self.0.iter().map(|byte| byte.count_ones()).sum()
    }
}

impl Manifest {
    /// The segment that it is, from this owner.
    pub fn segment(&self, owner: NodeId) -> SegmentId {
        let Self { collection, meta, added_us, documents, document_bytes, records, .. } = self;
        let lasting = encode(&(owner, collection, meta, added_us, documents, document_bytes, records));
        SegmentId(blake3::derive_key("netx segment", &lasting))
    }

    /// Whether it has all these labels.
    pub fn has(&self, labels: &Labels) -> bool {
        has_labels(&self.meta, labels)
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        let indexes = self.indexes.iter().flat_map(|indexes| [indexes.signatures, indexes.words]);
        indexes.map(|file| file.bytes).fold(self.records.bytes, u64::saturating_add)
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
    Manifest(Box<Manifest>),
    /// Its author holds another's segment, with its index. The slot is the segment's id.
    Held,
    /// Its author indexes the segments that have these labels. The slot is [`Notice::WORKER`].
    Worker(Labels),
}

impl Notice {
    /// The slot of a worker's notice.
    pub const WORKER: Slot = Slot([0; 32]);
}

/// Asks a holder for the next piece of a segment's file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ReadSection {
    /// Of which segment.
    pub segment: SegmentId,
    /// Which file.
    pub section: Section,
    /// Where the piece begins.
    pub offset: u64,
}

/// Asks an owner for the lease on one of these segments, or to renew it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim(pub Vec<SegmentId>);

/// Asks an owner to fetch a segment's index from the holder of its lease, and to announce it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Finish {
    /// The segment.
    pub segment: SegmentId,
    /// Its index for queries.
    pub signatures: FileDigest,
    /// Its index for searches.
    pub words: FileDigest,
}

/// Asks a node to fetch a finished segment from the sender, and to hold it too.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Replicate(pub SegmentId);
