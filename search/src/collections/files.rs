//! Making the files of a collection's segment. The same documents always give the same bytes.

use bytes::Bytes;
use netx_schemas::{
    DocumentId,
    collections::{FileDigest, Indexes, Manifest},
};
use netx_store::{
    BlockSize, PagedFile, StoreError,
    segment::{Entry, IndexedDocument, Metadata, Records, Signatures, Words},
};
use netx_xpath::{Document, Limits};

/// So many bytes of documents are indexed in memory at a time.
const PIECE_BYTES: usize = 4 << 20;

/// One document of a collection.
#[derive(Clone, Debug)]
pub struct Item {
    /// The name of the file that it came from.
    pub source: Option<String>,
    /// Its bytes.
    pub bytes: Bytes,
}

/// A segment's index for queries, and its index for searches.
#[derive(Clone)]
pub(super) struct IndexFiles {
    pub(super) signatures: Bytes,
    pub(super) words: Bytes,
}

/// The file of some documents, in their order. Each one's serial is its time, and the last has `added_us`.
pub(super) fn pack(items: Vec<(DocumentId, Item)>, added_us: u64) -> Result<Bytes, StoreError> {
    let serials = added_us.saturating_sub(items.len().saturating_sub(1) as u64)..;
    let entry = |((id, Item { source, bytes }), serial)| {
        (
            id,
            Entry {
                serial,
                metadata: Metadata { source, is_collected: true, ..Metadata::default() },
                body: bytes,
            },
        )
    };
    write(&Vec::from_iter(items.into_iter().zip(serials).map(entry)))
}

pub(super) fn write(entries: &[(DocumentId, Entry)]) -> Result<Bytes, StoreError> {
    Records::write(entries.iter().map(|(id, entry)| (*id, entry)), BlockSize::Small)
}

/// It fails on a document that is past the limits, and on records that are not as their manifest says.
pub(super) fn index(
    records: &Records,
    manifest: &Manifest,
    limits: &Limits,
) -> Result<IndexFiles, StoreError> {
    let mut documents = records.documents()?.peekable();
    let mut room = manifest.document_bytes;
    let mut signatures = Vec::new();
    let mut words = Vec::new();
    while documents.peek().is_some() {
        let mut piece = Vec::new();
        let mut bytes = 0;
        while let Some(document) = documents.next_if(|_| bytes < PIECE_BYTES) {
            let (id, entry) = document?;
            let left =
                room.checked_sub(entry.body.len() as u64).filter(|_| DocumentId::of(&entry.body) == id);
            room =
                left.ok_or_else(|| records.file().damaged("its documents are not those of its manifest"))?;
            let document = Document::parse(&entry.body, limits)
                .map_err(|cause| StoreError::Failed(format!("cannot read the document {id}: {cause}")))?;
            bytes += entry.body.len();
            piece.push(IndexedDocument::new(id, entry, &document, true));
        }
        let (file, _) = Signatures::write(&Vec::from_iter(piece.iter().map(|it| (it.id, &it.index))))?;
        signatures.push(Signatures::new(PagedFile::in_memory(file)));
        let file = Words::write(&Vec::from_iter(piece.iter().map(IndexedDocument::words)))?;
        words.push(Words::new(PagedFile::in_memory(file)));
    }
    Ok(IndexFiles {
        signatures: Signatures::concatenate(&Vec::from_iter(&signatures), records)?.0,
        words: Words::concatenate(&Vec::from_iter(&words))?,
    })
}

impl IndexFiles {
    /// What a manifest says of them. Another node may have made them.
    pub(super) fn describe(&self, documents: u32, page_bytes_max: usize) -> Result<Indexes, StoreError> {
        let open = |file: &Bytes| PagedFile::in_memory(file.clone()).bounded(page_bytes_max);
        let words = Words::new(open(&self.words));
        let totals = words.totals()?;
        if totals.documents != u64::from(documents) {
            return Err(words.file().damaged("its index does not fit its documents"));
        }
        Ok(Indexes {
            signatures: FileDigest::of(&self.signatures),
            words: FileDigest::of(&self.words),
            totals,
            summary: Signatures::new(open(&self.signatures)).coverage()?.summary,
        })
    }
}
