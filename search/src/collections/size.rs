//! When a segment of a collection is full, for those that cut a stream of documents into segments.

use netx_store::segment::DOCUMENTS_MAX;

/// A segment ends with the document that takes it past this size.
pub const SEGMENT_BYTES: usize = 32 << 20;

/// The size of the segment that is being filled. It counts as the collection does, so that a full one is not cut again.
#[derive(Debug, Default)]
pub struct SegmentSize {
    bytes: usize,
    documents: usize,
}

impl SegmentSize {
    /// Counts a document, and the name of the file that it came from.
    pub fn add(&mut self, xml: &[u8], source: Option<&str>) {
        self.bytes += xml.len() + source.map_or(0, str::len);
        self.documents += 1;
    }

    /// Whether the next document belongs in another segment.
    pub fn is_full(&self) -> bool {
        self.bytes >= SEGMENT_BYTES || self.documents >= DOCUMENTS_MAX
    }
}
