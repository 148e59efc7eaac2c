//! A segment: up to 65,536 documents that never change, in three files.
//!
//! The `records` have the documents, and find them by id. The `signatures` find them by what a filter needs, and the
//! `words` by keyword. A document's *place* is its position in the records, and its *rank* that in the order of ids.

mod entry;
mod postings;
mod records;
mod signatures;
#[cfg(test)]
mod tests;
mod vocabulary;
mod words;

use std::sync::{Arc, OnceLock};

pub use netx_schemas::act::Origin;
use serde::de::DeserializeOwned;

pub use self::{
    entry::{Entry, IndexedDocument, Metadata, WordCounts, parse_stored, stored_limits},
    postings::List,
    records::Records,
    signatures::{Coverage, Ranks, Signatures},
    words::{Lengths, Words},
};
use crate::{FileId, PagedFile, StoreError};

/// Places and ranks have 16 bits.
pub const DOCUMENTS_MAX: usize = 1 << 16;

/// The files of one segment. Each is opened when it is first read.
#[derive(Clone)]
pub struct Segment {
    /// Its documents.
    pub records: Records,
    /// None if it is not to be queried, or not yet.
    pub signatures: Option<Signatures>,
    /// None until somebody searches.
    pub words: Option<Words>,
}

impl Segment {
    /// The segment in some files.
    pub fn new(records: PagedFile, signatures: Option<PagedFile>, words: Option<PagedFile>) -> Self {
        Self {
            records: Records::new(records),
            signatures: signatures.map(Signatures::new),
            words: words.map(Words::new),
        }
    }

    /// Its records, signatures and words.
    pub fn files(&self) -> [Option<&PagedFile>; 3] {
        [
            Some(self.records.file()),
            self.signatures.as_ref().map(Signatures::file),
            self.words.as_ref().map(Words::file),
        ]
    }

    /// The names of those.
    pub fn file_ids(&self) -> [Option<FileId>; 3] {
        self.files().map(|file| file?.id())
    }

    /// Whether any of its files has been found damaged.
    pub fn is_damaged(&self) -> bool {
        self.files().into_iter().flatten().any(PagedFile::is_damaged)
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        self.files().into_iter().flatten().map(PagedFile::bytes).sum()
    }
}

/// A file with its footer, once that has been read. Clones share it.
struct Opened<T> {
    file: PagedFile,
    footer: Arc<OnceLock<T>>,
}

impl<T> Clone for Opened<T> {
    fn clone(&self) -> Self {
        Self { file: self.file.clone(), footer: self.footer.clone() }
    }
}

impl<T: DeserializeOwned> Opened<T> {
    fn new(file: PagedFile) -> Self {
        Self { file, footer: Default::default() }
    }

    fn footer(&self) -> Result<&T, StoreError> {
        match self.footer.get() {
            Some(footer) => Ok(footer),
            None => self.file.footer().map(|footer| self.footer.get_or_init(|| footer)),
        }
    }
}
