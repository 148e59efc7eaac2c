//! The blocks of a segment: making them, and looking things up in them.
//!
//! Its documents are numbered in the order of their ids. The index's first block is a [`Header`]. Then come a
//! table that says where each document is, the lists of words, and the lists of signatures' factors.

use std::sync::Arc;

use bytes::Bytes;
use netx_schemas::{
    DocumentId,
    collections::{Item, Section, SegmentId},
    decode, encode,
    words::{Totals, Word},
};
use netx_signature::DocumentSignature;
use netx_store::{Store, StoreError, Table};
use netx_xpath::{Document, Limits};
use serde::{Deserialize, Serialize};

use super::lists::{self, Lists, damaged};
use crate::words::Frequency;

/// A segment ends with the document that takes it past this size. It is indexed in memory, in a fraction of a second.
pub const SEGMENT_BYTES: usize = 8 << 20;
/// Or with this many documents.
pub const SEGMENT_DOCUMENTS_MAX: usize = 16_384;

/// A hit costs reading one block of documents, and one of the table.
const RECORD_BLOCK_BYTES: usize = 8 << 10;
const TABLE_ROWS: u32 = 128;

/// A row of the table is an id, its block and its place there.
const ROW_BYTES: usize = 40;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) totals: Totals,
    /// The first id in each block of the table.
    fences: Vec<DocumentId>,
    word_blocks: u32,
    factor_blocks: u32,
}

impl Header {
    /// From an index that another node may have made.
    pub(super) fn of(index: &[Bytes], documents: u32) -> Result<Self, StoreError> {
        let header: Self = decode(index.first().map_or(&[], |block| block))?;
        let blocks = 1 + header.fences.len() + header.word_blocks as usize + header.factor_blocks as usize;
        let fits = (header.totals.documents, blocks) == (documents.into(), index.len())
            && documents as usize <= SEGMENT_DOCUMENTS_MAX;
        fits.then_some(header).ok_or_else(|| damaged("it does not fit its segment"))
    }
}

pub(super) fn pack(items: &[Item]) -> Vec<Bytes> {
    let mut bytes = 0;
    let ends_block = |item: &Item| {
        bytes = bytes % RECORD_BLOCK_BYTES + item.bytes.len();
        bytes >= RECORD_BLOCK_BYTES
    };
    items.split_inclusive(ends_block).map(encode).collect()
}

/// The same records always give the same blocks. It fails on any that is past the limits.
pub(super) fn index(records: &[Bytes], limits: &Limits) -> Result<Vec<Bytes>, StoreError> {
    let mut documents = Vec::new();
    for (block, number) in records.iter().zip(0_u32..) {
        let items = decode::<Vec<Item>>(block)?.into_iter().zip(0_u32..);
        documents.extend(items.map(|(item, place)| (DocumentId::of(&item.bytes), number, place, item.bytes)));
        if documents.len() > SEGMENT_DOCUMENTS_MAX {
            return Err(damaged("its segment has too many documents"));
        }
    }
    documents.sort_unstable_by_key(|&(id, block, place, _)| (id, block, place));

    let mut by_word = Lists::new();
    let mut by_factor = Lists::new();
    let mut words = Vec::new();
    let mut totals = Totals::default();
    for ((id, _, _, bytes), number) in documents.iter().zip(0..) {
        let document = Document::parse(bytes, limits)
            .map_err(|cause| StoreError::Failed(format!("cannot read the document {id}: {cause}")))?;
        DocumentSignature::of(&document).keys().for_each(|key| by_factor.add(key, number, ()));
        words.clear();
        document.each_word(|word| words.push(word));
        words.sort_unstable();
        for run in words.chunk_by(PartialEq::eq) {
            by_word.add(run[0].0, number, (run.len() as u32, words.len() as u32));
        }
        totals = Totals { documents: totals.documents + 1, words: totals.words + words.len() as u64 };
    }

    let by_word = by_word.into_blocks();
    let by_factor = by_factor.into_blocks();
    let table = documents.chunks(TABLE_ROWS as usize);
    let fences = table.clone().map(|rows| rows[0].0).collect();
    let header =
        Header { totals, fences, word_blocks: by_word.len() as u32, factor_blocks: by_factor.len() as u32 };
    let table = table.map(|rows| {
        let row = |&(id, block, place, _): &(DocumentId, u32, u32, _)| {
            id.0.into_iter().chain(block.to_le_bytes()).chain(place.to_le_bytes())
        };
        rows.iter().flat_map(row).collect()
    });
    Ok([encode(&header)].into_iter().chain(table).chain(by_word).chain(by_factor).collect())
}

pub(super) fn block_key(segment: SegmentId, section: Section, number: u32) -> Vec<u8> {
    [&segment.0[..], &[section as u8], &number.to_be_bytes()].concat()
}

pub(super) fn block(
    store: &(dyn Store + 'static),
    segment: SegmentId,
    section: Section,
    number: u32,
) -> Result<Bytes, StoreError> {
    store
        .load(Table::Blocks, &block_key(segment, section, number))?
        .ok_or_else(|| damaged("a block is missing"))
}

/// Where a document is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Row {
    pub(super) id: DocumentId,
    block: u32,
    place: u32,
}

impl Row {
    fn read(bytes: &[u8; ROW_BYTES]) -> Self {
        let number = |start: usize| u32::from_le_bytes(std::array::from_fn(|i| bytes[start + i]));
        Self { id: DocumentId(std::array::from_fn(|i| bytes[i])), block: number(32), place: number(36) }
    }
}

/// A finished segment on this node's disk.
pub(super) struct Reader {
    pub(super) store: Arc<dyn Store>,
    pub(super) segment: SegmentId,
    pub(super) header: Arc<Header>,
    pub(super) added_us: u64,
}

impl Reader {
    fn index_block(&self, number: u32) -> Result<Bytes, StoreError> {
        block(&*self.store, self.segment, Section::Index, number)
    }

    fn word_block(&self, word: Word) -> Result<Bytes, StoreError> {
        self.index_block(
            1 + self.header.fences.len() as u32 + lists::block_of(word.0, self.header.word_blocks),
        )
    }

    pub(super) fn count(&self, word: Word) -> Result<u64, StoreError> {
        Ok(lists::find(&self.word_block(word)?, word.0)?.0.into())
    }

    /// The numbers of a word's documents.
    pub(super) fn postings(&self, word: Word) -> Result<Vec<(u32, Frequency)>, StoreError> {
        lists::read(&self.word_block(word)?, word.0)
    }

    /// The numbers of the documents that are listed under a key of their signatures.
    pub(super) fn listed(&self, key: u64) -> Result<Vec<u32>, StoreError> {
        let Header { fences, word_blocks, factor_blocks, .. } = &*self.header;
        let block =
            self.index_block(1 + fences.len() as u32 + word_blocks + lists::block_of(key, *factor_blocks))?;
        Ok(lists::read(&block, key)?.into_iter().map(|(number, ())| number).collect())
    }

    pub(super) fn row(&self, number: u32) -> Result<Row, StoreError> {
        let block = self.index_block(1 + number / TABLE_ROWS)?;
        let row = block.as_chunks().0.get((number % TABLE_ROWS) as usize);
        row.map(Row::read).ok_or_else(|| damaged("a document is not in its table"))
    }

    /// How many documents have an id up to this one.
    pub(super) fn count_through(&self, id: DocumentId) -> Result<u32, StoreError> {
        let Some(number) = (self.header.fences.partition_point(|&first| first <= id) as u32).checked_sub(1)
        else {
            return Ok(0);
        };
        let block = self.index_block(1 + number)?;
        Ok(number * TABLE_ROWS + block.as_chunks().0.partition_point(|row| Row::read(row).id <= id) as u32)
    }

    pub(super) fn item(&self, row: Row) -> Result<Item, StoreError> {
        let items: Vec<Item> = decode(&block(&*self.store, self.segment, Section::Records, row.block)?)?;
        let item =
            items.into_iter().nth(row.place as usize).filter(|item| DocumentId::of(&item.bytes) == row.id);
        item.ok_or_else(|| damaged("a document is not where its table says"))
    }
}
