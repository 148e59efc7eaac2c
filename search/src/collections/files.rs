//! Making the files of a collection's segment. The same documents always give the same bytes.

use std::{
    collections::VecDeque,
    panic::resume_unwind,
    thread::{self, ScopedJoinHandle},
};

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

/// So many bytes of documents are indexed in memory together, on one core.
const PIECE_BYTES: usize = 4 << 20;
/// It bounds the memory on a machine with many cores.
const PIECES_AT_ONCE_MAX: usize = 4;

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

/// The indexes of some consecutive documents.
fn index_piece(piece: Vec<(DocumentId, Entry)>, limits: &Limits) -> Result<(Signatures, Words), StoreError> {
    let index = |(id, entry): (DocumentId, Entry)| {
        let document = Document::parse(&entry.body, limits)
            .map_err(|cause| StoreError::Failed(format!("cannot read the document {id}: {cause}")))?;
        Ok(IndexedDocument::new(id, entry, &document, true))
    };
    let piece = piece.into_iter().map(index).collect::<Result<Vec<_>, StoreError>>()?;
    let (signatures, _) = Signatures::write(&Vec::from_iter(piece.iter().map(|it| (it.id, &it.index))))?;
    let words = Words::write(&Vec::from_iter(piece.iter().map(IndexedDocument::words)))?;
    Ok((Signatures::new(PagedFile::in_memory(signatures)), Words::new(PagedFile::in_memory(words))))
}

/// It fails on a document that is past the limits, and on records that are not as their manifest says.
pub(super) fn index(
    records: &Records,
    manifest: &Manifest,
    limits: &Limits,
    cores: usize,
) -> Result<IndexFiles, StoreError> {
    let mut documents = records.documents()?.peekable();
    let mut room = manifest.document_bytes;
    let mut next_piece = || {
        let mut piece = Vec::new();
        let mut bytes = 0;
        while let Some(document) = documents.next_if(|_| bytes < PIECE_BYTES) {
            let (id, entry) = document?;
            let left =
                room.checked_sub(entry.body.len() as u64).filter(|_| DocumentId::of(&entry.body) == id);
            room =
                left.ok_or_else(|| records.file().damaged("its documents are not those of its manifest"))?;
            bytes += entry.body.len();
            piece.push((id, entry));
        }
        Ok::<_, StoreError>((!piece.is_empty()).then_some(piece))
    };
    let (signatures, words) = thread::scope(|scope| {
        let finish = |job: ScopedJoinHandle<_>| job.join().unwrap_or_else(|panic| resume_unwind(panic));
        let mut running = VecDeque::new();
        let mut done = Vec::new();
        while let Some(piece) = next_piece()? {
            if running.len() >= cores.min(PIECES_AT_ONCE_MAX) {
                done.extend(running.pop_front().map(finish));
            }
            let job = thread::Builder::new()
                .name("netx-index".into())
                .spawn_scoped(scope, || index_piece(piece, limits));
            running.push_back(
                job.map_err(|cause| StoreError::Failed(format!("cannot start a thread: {cause}")))?,
            );
        }
        done.into_iter().chain(running.into_iter().map(finish)).collect::<Result<(Vec<_>, Vec<_>), _>>()
    })?;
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

#[cfg(test)]
mod tests {
    use netx_schemas::collections::{Labels, Places};

    use super::*;

    #[test]
    fn the_files_do_not_depend_on_the_cores() {
        let bodies = (0..5).map(|n| Bytes::from(format!("<r>word{n}</r>{}", " ".repeat(PIECE_BYTES / 2))));
        let items =
            Vec::from_iter(bodies.map(|bytes| (DocumentId::of(&bytes), Item { source: None, bytes })));
        let document_bytes = items.iter().map(|(_, item)| item.bytes.len() as u64).sum();
        let file = pack(items, 9).unwrap();
        let manifest = Manifest {
            collection: "c".into(),
            meta: Labels::default(),
            added_us: 9,
            documents: 5,
            document_bytes,
            records: FileDigest::of(&file),
            indexes: None,
            removed: Places::default(),
            supersedes: None,
        };
        let records = Records::new(PagedFile::in_memory(file));
        let [one, two] = [1, 2].map(|cores| index(&records, &manifest, &Limits::default(), cores).unwrap());
        assert!(one.describe(5, usize::MAX).is_ok());
        assert!(one.signatures == two.signatures && one.words == two.words);
    }
}
