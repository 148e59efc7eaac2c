//! A segment of published documents, and what is kept in memory of it.

use std::sync::Arc;

use netx_schemas::delivery::Readers;
use serde::{Deserialize, Serialize};

use crate::{
    Batch, FileId, PageCache, PagedFile, Store, StoreError, Table,
    keys::all_rows,
    segment::{Coverage, Entry, Segment},
};

/// What a segment's entries are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    /// This node's publications, which are its log.
    Own,
    /// Documents that it keeps for other publishers.
    Kept,
    /// The ids and serials of documents that have ended, by which they can still be corrected.
    Tombstones,
}

/// Documents share a segment only if they end at about the same age, and have the same readers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group {
    /// What they are.
    pub kind: Kind,
    /// Who may read them, besides this node.
    pub readers: Readers,
    /// The logarithm of their lifetimes in microseconds, if they end.
    pub lifetime_class: Option<u32>,
}

/// The publisher of a private document may read it too.
pub(super) fn readers(entry: &Entry) -> Readers {
    let mut readers = entry.metadata.to.clone();
    if !readers.is_public() {
        readers.0.extend(entry.metadata.origin.map(|origin| origin.publisher));
    }
    readers
}

impl Group {
    pub(super) fn of(entry: &Entry) -> Self {
        Self {
            kind: if entry.metadata.origin.is_none() { Kind::Own } else { Kind::Kept },
            readers: readers(entry),
            lifetime_class: entry.metadata.lifetime_us.map(|lifetime_us| lifetime_us.max(1).ilog2()),
        }
    }
}

/// With the names of its files, a row of [`Table::Sealed`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Info {
    /// What its documents have in common.
    pub group: Group,
    /// How many they are.
    pub documents: u32,
    /// What they would take in memory.
    pub weight: u64,
    /// The least of their serials.
    pub first_serial: u64,
    /// The greatest.
    pub last_serial: u64,
    /// When the first of them ends.
    pub first_end_us: u64,
    /// When all have.
    pub last_end_us: u64,
    /// The sum of their lengths, once their words are indexed.
    pub words: u64,
    /// What they may match.
    pub coverage: Coverage,
}

/// A row of [`Table::Sealed`]. It names the records, the signatures and the words.
pub(super) type Row = (Info, FileId, Option<FileId>, Option<FileId>);

/// A segment of published documents.
pub struct Sealed {
    /// What is known without reading it.
    pub info: Info,
    /// Its files.
    pub segment: Segment,
}

impl Sealed {
    pub(super) fn load_all(
        store: &(dyn Store + 'static),
        cache: &PageCache,
    ) -> Result<Vec<Arc<Self>>, StoreError> {
        let open = |id| store.open_file(id).map(|file| PagedFile::stored(file, cache));
        let mut all = Vec::new();
        for row in all_rows::<Row>(store, Table::Sealed) {
            let (info, records, signatures, words) = row?;
            let segment =
                Segment::new(open(records)?, signatures.map(open).transpose()?, words.map(open).transpose()?);
            all.push(Arc::new(Self { info, segment }));
        }
        all.sort_by_key(|sealed| sealed.info.first_serial);
        Ok(all)
    }

    fn id(&self) -> FileId {
        self.segment.records.file().id().expect("a sealed segment is stored")
    }

    pub(super) fn save(&self, batch: &mut Batch) {
        let [_, signatures, words] = self.segment.file_ids();
        batch.put(Table::Sealed, self.id().key(), &(&self.info, self.id(), signatures, words));
        self.segment.file_ids().into_iter().flatten().for_each(|id| batch.keep_file(id));
    }

    pub(super) fn delete(&self, batch: &mut Batch) {
        batch.delete(Table::Sealed, self.id().key());
        self.segment.file_ids().into_iter().flatten().for_each(|id| batch.drop_file(id));
    }

    /// Whether some of its documents have been found unreadable.
    pub fn has_damaged_records(&self) -> bool {
        self.segment.records.file().is_damaged()
    }

    pub(super) fn may_have(&self, serial: u64) -> bool {
        (self.info.first_serial..=self.info.last_serial).contains(&serial)
    }
}
