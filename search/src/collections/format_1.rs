//! Converts the segments that a folder of format 1 has. Each holder arrives at the same files, and so the same id.

use std::sync::Arc;

use bytes::Bytes;
use netx_schemas::{
    DocumentId, NodeId,
    collections::{FileDigest, Labels, Manifest, Places},
    decode,
    words::Totals,
};
use netx_store::{
    Batch, PagedFile, Store, StoreError, Table,
    format_1::{OldStore, OldTable},
    segment::{Records, stored_limits},
};
use serde::Deserialize;

use super::{Item, files, local};

/// A section's number of blocks, size and hash.
type Bundle = (u32, u64, DocumentId);

#[derive(Deserialize)]
struct OldManifest {
    collection: String,
    meta: Labels,
    added_us: u64,
    documents: u32,
    _records: Bundle,
    index: Option<(Bundle, Totals)>,
}

/// The key of a block has this after its segment's id, if it is one of documents.
const RECORDS: u8 = 0;

/// Writes the segments of `old` into `new`, and tells `progress` how many documents are done, of how many. It blocks.
pub fn migrate(
    old: &dyn OldStore,
    new: &Arc<dyn Store>,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(), StoreError> {
    let read = |row: Result<(Bytes, Bytes), StoreError>| row.and_then(|(id, row)| Ok((id, decode(&row)?)));
    let segments: Vec<(Bytes, (NodeId, OldManifest))> =
        old.rows(Table::Segments.into(), &[]).map(read).collect::<Result<_, _>>()?;
    let total = segments.iter().map(|(_, (_, manifest))| u64::from(manifest.documents)).sum();
    let mut done = 0;
    for (id, (owner, OldManifest { collection, meta, added_us, documents, index, .. })) in segments {
        let mut items = Vec::new();
        for row in old.rows(OldTable::BLOCKS, &[&id[..], &[RECORDS]].concat()) {
            let block: Vec<(Option<String>, Bytes)> = decode(&decode::<Bytes>(&row?.1)?)?;
            items.extend(
                block.into_iter().map(|(source, bytes)| (DocumentId::of(&bytes), Item { source, bytes })),
            );
        }
        if items.len() != documents as usize {
            return Err(StoreError::Failed(format!(
                "a segment of the collection {collection:?} lacks documents"
            )));
        }
        let document_bytes = items.iter().map(|(_, item)| item.bytes.len() as u64).sum();
        let records = files::pack(items, added_us)?;
        let digest = FileDigest::of(&records);
        let mut manifest = Manifest {
            collection,
            meta,
            added_us,
            documents,
            document_bytes,
            records: digest,
            indexes: None,
            removed: Places::default(),
            supersedes: None,
        };

        let create = |contents| new.create_file(contents).map(Some);
        let mut stored = [create(records.clone())?, None, None];
        if index.is_some() {
            let index =
                files::index(&Records::new(PagedFile::in_memory(records)), &manifest, &stored_limits(), 1)?;
            manifest.indexes = Some(index.describe(documents, usize::MAX)?);
            stored[1] = create(index.signatures)?;
            stored[2] = create(index.words)?;
        }
        let mut batch = Batch::default();
        local::save(
            &mut batch,
            owner,
            &manifest,
            stored.each_ref().map(|file| file.as_ref().map(|file| file.id())),
        );
        new.write(batch)?;
        done += u64::from(documents);
        progress(done, total);
    }
    Ok(())
}
