//! When a part of a collection is full, for those that cut a stream of documents into parts.

use netx_search::collections::{PART_BYTES, PART_DOCUMENTS_MAX};

/// The size of the part that is being filled. It counts as the collection does, so that a full one is not cut again.
#[derive(Debug, Default)]
pub struct PartSize {
    bytes: usize,
    documents: usize,
}

impl PartSize {
    /// Counts a document, and the name of the file that it came from.
    pub fn add(&mut self, xml: &[u8], source: Option<&str>) {
        self.bytes += xml.len() + source.map_or(0, str::len);
        self.documents += 1;
    }

    /// Whether the next document belongs in another part.
    pub fn is_full(&self) -> bool {
        self.bytes >= PART_BYTES || self.documents >= PART_DOCUMENTS_MAX
    }
}
