//! The documents that are not sealed yet. They are in memory, and in a row for each transaction that added some.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use bytes::Bytes;
use netx_schemas::{DocumentId, delivery::Readers};
use netx_signature::{Lcm, Name, Summary};

use super::sealed::readers;
use crate::{
    Item, Store, StoreError, Table,
    keys::key,
    segment::{Coverage, Entry, IndexedDocument},
    varint,
};

/// What a document takes in memory besides its body.
const OVERHEAD_BYTES: usize = 512;

/// The end that is announced for open documents is at least this much later than theirs, so that it seldom changes.
const END_SLACK_US: u64 = 2_000_000;

#[derive(Clone, Default)]
struct Open {
    roots: BTreeMap<Name, Lcm>,
    ends_us: u64,
}

#[derive(Default)]
pub(super) struct Tail {
    documents: VecDeque<Arc<IndexedDocument>>,
    /// The last serial of each row.
    rows: VecDeque<u64>,
    by_readers: BTreeMap<Readers, Open>,
    pub(super) bytes: usize,
}

pub(super) fn weight(document: &IndexedDocument) -> usize {
    let labels = document.entry.metadata.meta.iter().map(|(key, value)| key.len() + value.len());
    OVERHEAD_BYTES + document.entry.body.len() + labels.sum::<usize>()
}

/// The row for some documents, whose bodies become views of it, so that they are in memory once.
pub(super) fn row(documents: &mut [IndexedDocument]) -> Bytes {
    let mut row = Vec::with_capacity(documents.iter().map(|document| document.entry.body.len() + 64).sum());
    let mut ends = Vec::with_capacity(documents.len());
    for IndexedDocument { id, entry, .. } in &*documents {
        row.extend(id.0);
        varint::put(&mut row, entry.serial);
        let start = row.len() + size_of::<u32>();
        row.resize(start, 0);
        entry.write(&mut row);
        let length = (row.len() - start) as u32;
        row[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
        ends.push(row.len());
    }
    let row = Bytes::from(row);
    for (document, end) in documents.iter_mut().zip(ends) {
        document.entry.body = row.slice(end - document.entry.body.len()..end);
    }
    row
}

fn take_item(row: &Bytes, rest: &mut &[u8]) -> Option<(DocumentId, Item)> {
    let id = DocumentId(*rest.split_off(..32)?.first_chunk()?);
    let serial = varint::take(rest)?;
    let length = u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?);
    Some((id, Item { place: 0, serial, bytes: row.slice_ref(rest.split_off(..length as usize)?) }))
}

impl Tail {
    pub(super) fn load(store: &(dyn Store + 'static)) -> Result<Self, StoreError> {
        let mut tail = Self::default();
        for row in store.raw_rows(Table::Tail, &[], &[]) {
            let (_, row) = row?;
            let mut rest = &row[..];
            let mut documents = Vec::new();
            while !rest.is_empty() {
                let cut_short = || StoreError::Failed("a row of new documents is cut short".into());
                let (id, item) = take_item(&row, &mut rest).ok_or_else(cut_short)?;
                documents.push(IndexedDocument::of_stored(id, Entry::read(item)?, false)?.into());
            }
            tail.push_row(&documents);
        }
        Ok(tail)
    }

    pub(super) fn documents(
        &self,
    ) -> impl DoubleEndedIterator<Item = &Arc<IndexedDocument>> + ExactSizeIterator {
        self.documents.iter()
    }

    pub(super) fn from(&self, serial: u64) -> impl Iterator<Item = &Arc<IndexedDocument>> {
        self.documents.range(self.documents.partition_point(|document| document.entry.serial < serial)..)
    }

    /// True if its coverage grew.
    pub(super) fn push_row(&mut self, documents: &[Arc<IndexedDocument>]) -> bool {
        self.rows.extend(documents.last().map(|last| last.entry.serial));
        self.documents.extend(documents.iter().cloned());
        documents.iter().fold(false, |grew, document| self.cover(document) | grew)
    }

    fn cover(&mut self, document: &IndexedDocument) -> bool {
        let IndexedDocument { entry, index, .. } = document;
        self.bytes += weight(document);
        let open = self.by_readers.entry(readers(entry)).or_default();
        let lasts_longer = entry.ends_us() > open.ends_us;
        if lasts_longer {
            let slack_us = END_SLACK_US.max(entry.metadata.lifetime_us.unwrap_or(0) / 4);
            open.ends_us = entry.ends_us().saturating_add(slack_us);
        }
        open.roots.entry(index.root).or_default().absorb(&index.structure) || lasts_longer
    }

    /// The documents of the first rows, up to about a size.
    pub(super) fn front(&self, bytes_max: usize) -> Vec<Arc<IndexedDocument>> {
        let mut bytes = 0;
        let mut documents = self.documents.iter().peekable();
        let mut front = Vec::new();
        for &last in &self.rows {
            while let Some(document) = documents.next_if(|document| document.entry.serial <= last) {
                bytes += weight(document);
                front.push(document.clone());
            }
            if bytes >= bytes_max {
                break;
            }
        }
        front
    }

    /// The keys of the rows up to a serial.
    pub(super) fn rows_through(&self, serial: u64) -> Vec<crate::keys::Key> {
        self.rows.iter().take_while(|&&last| last <= serial).map(|&last| key(last)).collect()
    }

    pub(super) fn drop_through(&mut self, serial: u64) {
        self.rows.retain(|&last| last > serial);
        let mut documents = std::mem::take(&mut self.documents);
        documents.drain(..documents.partition_point(|document| document.entry.serial <= serial));
        self.by_readers.clear();
        self.bytes = 0;
        documents.iter().for_each(|document| _ = self.cover(document));
        self.documents = documents;
    }

    /// Only their structure is told, since values and numbers would change with each document.
    pub(super) fn coverage(&self) -> Vec<(Readers, u64, Coverage)> {
        let describe = |(readers, Open { roots, ends_us }): (&Readers, &Open)| {
            let mut structure = Lcm::default();
            roots.values().for_each(|lcm| _ = structure.absorb(lcm));
            let coverage = Coverage {
                roots: roots.clone(),
                summary: Summary::of_structure(structure),
                ..Coverage::default()
            };
            (readers.clone(), *ends_us, coverage)
        };
        self.by_readers.iter().map(describe).collect()
    }
}
