//! One stored document, and what is worked out from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::OnceLock,
};

use bytes::Bytes;
use netx_schemas::{
    DocumentId, NodeId, Signed,
    act::{Links, Origin},
    delivery::{Publication, Readers, TreeKind},
    words::Word,
};
use netx_signature::IndexEntry;
use netx_xpath::{Document, DocumentError, Limits, words::Forms};
use serde::{Deserialize, Serialize};

use super::vocabulary;
use crate::{Item, StoreError};

/// What is stored with a document.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    /// None for this node's own, whose serial is its publication's number.
    pub origin: Option<Origin>,
    /// How long after its serial it ends, if it does.
    pub lifetime_us: Option<u64>,
    /// The publisher's labels.
    pub meta: BTreeMap<String, String>,
    /// The name of the file that it came from.
    pub source: Option<String>,
    /// The documents that it corrects.
    pub replaces: Vec<DocumentId>,
    /// The kind of tree that its publisher asked for.
    pub tree: Option<TreeKind>,
    /// Who may read it.
    pub to: Readers,
    /// How it bears on other publications.
    pub links: Links,
    /// The publication that was kept, if this node's word for it may not be taken.
    pub evidence: Option<Box<Signed<Publication>>>,
    /// When this node first stored it, if it stands for a colleague's publication that this node has corrected. Such an
    /// entry is matched, to find who got the original, and is never sent or served.
    pub adopted_us: Option<u64>,
    /// It is a record of a collection, which a repair must not take for a publication.
    pub is_collected: bool,
}

/// One reason for a document to be here. The same bytes have an entry for each time that they were published.
#[derive(Clone, Debug)]
pub struct Entry {
    /// This node's clock when it was stored, or one more than the last serial if that is higher.
    pub serial: u64,
    /// What is stored with it.
    pub metadata: Metadata,
    /// Its exact bytes.
    pub body: Bytes,
}

impl Entry {
    /// Appends it as an item of a block, less its serial.
    pub fn write(&self, item: &mut Vec<u8>) {
        postcard::to_io(&self.metadata, &mut *item).expect("a vector has room");
        item.extend_from_slice(&self.body);
    }

    /// What [`Entry::write`] wrote.
    pub fn read(Item { serial, bytes, .. }: Item) -> Result<Self, StoreError> {
        let (metadata, body) = postcard::take_from_bytes(&bytes).map_err(|cause| {
            StoreError::Failed(format!("a stored document's labels are damaged: {cause}"))
        })?;
        Ok(Self { serial, metadata, body: bytes.slice_ref(body) })
    }

    /// When it ends, on this node's clock. [`u64::MAX`] is never.
    pub fn ends_us(&self) -> u64 {
        self.metadata.lifetime_us.map_or(u64::MAX, |lifetime_us| self.serial.saturating_add(lifetime_us))
    }

    /// Who published it and under which number, given this node's id.
    pub fn origin(&self, own: NodeId) -> Origin {
        self.metadata.origin.unwrap_or(Origin { publisher: own, number: self.serial })
    }
}

/// What was stored was within the limits of its day.
pub fn stored_limits() -> Limits {
    Limits { document_bytes_max: usize::MAX, depth_max: usize::MAX, ..Limits::default() }
}

/// Parses within those.
pub fn parse_stored(bytes: &[u8]) -> Result<Document, DocumentError> {
    Document::parse(bytes, &stored_limits())
}

/// How often a document has each of its words. Counts stop at 65,535.
#[derive(Clone, Debug, Default)]
pub struct WordCounts {
    /// In order.
    pub words: Box<[(Word, u16)]>,
    /// How many it has in all.
    pub length: u16,
    /// Each as a line of a [`vocabulary`](super::vocabulary), in any order and with repeats.
    pub(super) lines: String,
}

impl WordCounts {
    /// Takes one pass over the document.
    pub fn of(document: &Document) -> Self {
        let mut words = Vec::with_capacity(document.text().len() / 8);
        let mut lines = String::with_capacity(document.text().len());
        document.each_passage(|passage| {
            passage.each_folded(|folded, place| {
                words.push(Word::of(folded));
                vocabulary::push_line(&mut lines, folded, &passage.text()[place]);
            });
        });
        words.sort_unstable();
        let capped = |count: usize| count.try_into().unwrap_or(u16::MAX);
        let counts = words.chunk_by(PartialEq::eq).map(|run| (run[0], capped(run.len())));
        Self { words: counts.collect(), length: capped(words.len()), lines }
    }

    /// Those of a stored document. One that no longer parses has none.
    pub fn of_stored(body: &[u8]) -> Self {
        parse_stored(body).map(|document| Self::of(&document)).unwrap_or_default()
    }

    /// How often it has a word, if it does.
    pub fn count(&self, word: Word) -> Option<u16> {
        self.words.binary_search_by_key(&word, |&(word, _)| word).ok().map(|at| self.words[at].1)
    }

    /// How often it has any of some words, if it does.
    pub fn count_forms(&self, forms: &Forms) -> Option<u32> {
        let words = BTreeSet::from_iter(vocabulary::among(&self.lines, forms));
        words.into_iter().filter_map(|word| self.count(word)).map(u32::from).reduce(u32::saturating_add)
    }
}

/// An entry in memory, with what the indexes need of it.
#[derive(Debug)]
pub struct IndexedDocument {
    /// The hash of its body.
    pub id: DocumentId,
    /// The entry.
    pub entry: Entry,
    /// For queries.
    pub index: IndexEntry,
    /// For searches, once one needs it.
    pub words: OnceLock<WordCounts>,
}

impl IndexedDocument {
    /// For an entry whose body has been parsed.
    pub fn new(id: DocumentId, entry: Entry, document: &Document, with_words: bool) -> Self {
        let words = if with_words { WordCounts::of(document).into() } else { OnceLock::new() };
        Self { id, entry, index: IndexEntry::of(document), words }
    }

    /// Parses a stored entry again.
    pub fn of_stored(id: DocumentId, entry: Entry, with_words: bool) -> Result<Self, StoreError> {
        let document = parse_stored(&entry.body).map_err(|cause| {
            StoreError::Failed(format!("the stored document {id} is unreadable: {cause}"))
        })?;
        Ok(Self::new(id, entry, &document, with_words))
    }

    /// Its words, which are read now if they were not before.
    pub fn words(&self) -> &WordCounts {
        self.words.get_or_init(|| WordCounts::of_stored(&self.entry.body))
    }
}
