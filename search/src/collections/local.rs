//! The segments on this node's disk, and moving their files between nodes.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use netx_rendezvous::{Announced, CallError, Transaction};
use netx_schemas::{
    NodeId,
    call::Refusal,
    collections::{FileDigest, Manifest, Notice, ReadSection, Section, SegmentId},
    encode,
    shard::{Prefix, Slot, Topic},
};
use netx_store::{Batch, FileId, PagedFile, StoreError, StoredFile, Table, keys::all_rows, segment::Segment};

use super::{Collections, SEGMENT_BYTES, files::IndexFiles};

const PIECE_BYTES: u64 = 2 << 20;

/// Text of nothing but distinct short words has an index of several times its size.
const INDEX_GROWTH_MAX: u64 = 4;

/// A segment that is stored here. Only its owner holds one that has no index.
pub(crate) struct Held {
    pub(crate) owner: NodeId,
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) segment: Segment,
}

/// A row of [`Table::Segments`]: the owner, the manifest, and the records, signatures and words.
pub(super) type Row = (NodeId, Manifest, [Option<FileId>; 3]);

/// Adds a row of [`Table::Segments`], and those that keep its files.
pub(super) fn save(batch: &mut Batch, owner: NodeId, manifest: &Manifest, files: [Option<FileId>; 3]) {
    batch.put(Table::Segments, manifest.segment(owner).0, &(owner, manifest, files));
    files.into_iter().flatten().for_each(|file| batch.keep_file(file));
}

fn not_held() -> Refusal {
    Refusal::Unable("it does not hold that segment".into())
}

impl Collections {
    /// No page of a segment that keeps to the limits is larger.
    pub(super) fn page_bytes_max(&self) -> usize {
        SEGMENT_BYTES + self.settings.message_bytes_max
    }

    fn open(&self, owner: NodeId, file: Arc<dyn StoredFile>) -> PagedFile {
        let file = PagedFile::stored(file, &self.cache);
        if owner == self.id { file } else { file.bounded(self.page_bytes_max()) }
    }

    /// Opens the stored segments, and announces any that the overlay has not been told of.
    pub(super) fn load(&self) -> Result<(), StoreError> {
        let mut local = BTreeMap::new();
        for row in all_rows::<Row>(&*self.store, Table::Segments) {
            let (owner, manifest, [records, signatures, words]) = row?;
            let open = |id: Option<FileId>| {
                id.map(|id| Ok::<_, StoreError>(self.open(owner, self.store.open_file(id)?))).transpose()
            };
            let records =
                open(records)?.ok_or_else(|| StoreError::Failed("a segment has no documents".into()))?;
            let segment = Segment::new(records, open(signatures)?, open(words)?);
            local.insert(
                manifest.segment(owner),
                Arc::new(Held { owner, manifest: manifest.into(), segment }),
            );
        }
        let (announced, _) = self.rendezvous.own_slots(Topic::Collections);
        self.rendezvous.transact(|rows| {
            let unannounced = local.iter().filter(|(id, _)| !announced.contains(&Slot(id.0)));
            unannounced.for_each(|(&id, held)| self.announce(rows, id, held));
            Ok::<_, StoreError>(())
        })?;
        *self.local.lock() = local;
        Ok(())
    }

    pub(super) fn announce(
        &self,
        rows: &mut Transaction<'_>,
        id: SegmentId,
        Held { owner, manifest, .. }: &Held,
    ) {
        let notice =
            if *owner == self.id { Notice::Manifest(Box::new((**manifest).clone())) } else { Notice::Held };
        rows.announce(Topic::Collections, Prefix::default(), Slot(id.0), encode(&notice));
    }

    pub(super) fn held(&self, segment: SegmentId) -> Option<Arc<Held>> {
        self.local.lock().get(&segment).cloned()
    }

    pub(super) fn is_damaged(&self, segment: SegmentId) -> bool {
        self.held(segment).is_some_and(|held| held.segment.is_damaged())
    }

    /// Some segments, each once, which must all be here with their indexes and with so many removals marked.
    pub(crate) fn finished(&self, ids: &[(SegmentId, u32)]) -> Result<Vec<(SegmentId, Arc<Held>)>, Refusal> {
        let finished = |&(id, removed): &(SegmentId, u32)| {
            let is_ready = |held: &Arc<Held>| {
                held.manifest.indexes.is_some() && held.manifest.removed.count() >= removed
            };
            Some((id, self.held(id).filter(is_ready)?))
        };
        let all = || ids.iter().map(finished).collect::<Option<BTreeMap<_, _>>>();
        let all = all().or_else(|| self.follow_removals().ok().and_then(|()| all()));
        all.map(Vec::from_iter).ok_or_else(not_held)
    }

    /// Stores and announces a segment, with the files that are new here. An index for a segment of this node's own is
    /// dropped if that was withdrawn or finished meanwhile. A whole segment replaces one that is damaged.
    pub(super) async fn store_segment(
        &self,
        owner: NodeId,
        mut manifest: Manifest,
        records: Option<Bytes>,
        index: Option<IndexFiles>,
    ) -> Result<Announced, StoreError> {
        manifest.indexes =
            index.as_ref().map(|it| it.describe(manifest.documents, self.page_bytes_max())).transpose()?;
        let (signatures, words) = index.map(|index| (index.signatures, index.words)).unzip();
        let contents = [records, signatures, words];
        self.store.check_room(contents.iter().flatten().map(|file| file.len() as u64).sum())?;
        let store = self.store.clone();
        let create = move || {
            let [records, signatures, words] =
                contents.map(|it| it.map(|it| store.create_file(it)).transpose());
            Ok([records?, signatures?, words?])
        };
        let [records, signatures, words] =
            self.writer.run(create).await?.map(|it| it.map(|file| self.open(owner, file)));

        let id = manifest.segment(owner);
        let mut local = self.local.lock();
        let damaged = local.get(&id).filter(|held| held.segment.is_damaged() && records.is_some());
        let replaced = damaged.map(|held| held.segment.file_ids()).unwrap_or_default();
        let records = match local.get(&id).filter(|_| damaged.is_none()) {
            Some(held) => held.manifest.indexes.is_none().then(|| held.segment.records.file().clone()),
            None => records,
        };
        let Some(records) = records else { return Ok(Announced::default()) };
        if let Some(held) =
            local.get(&id).filter(|held| held.manifest.removed.count() > manifest.removed.count())
        {
            manifest.removed = held.manifest.removed.clone();
        }
        let held =
            Held { owner, manifest: manifest.into(), segment: Segment::new(records, signatures, words) };
        let ((), announced) = self.rendezvous.transact(|rows| {
            let mut batch = Batch::default();
            replaced.into_iter().flatten().for_each(|file| batch.drop_file(file));
            save(&mut batch, owner, &held.manifest, held.segment.file_ids());
            rows.extend(batch);
            self.announce(rows, id, &held);
            Ok::<_, StoreError>(())
        })?;
        local.insert(id, held.into());
        self.changed.raise();
        Ok(announced)
    }

    /// Deletes a segment, and takes back whatever this node has announced of it.
    pub(super) fn discard(&self, id: SegmentId) -> Result<Announced, StoreError> {
        let mut local = self.local.lock();
        let ((), announced) = self.rendezvous.transact(|rows| {
            let mut batch = Batch::default();
            let files = local.get(&id).into_iter().flat_map(|held| held.segment.file_ids());
            files.flatten().for_each(|file| batch.drop_file(file));
            batch.delete(Table::Segments, id.0);
            rows.extend(batch);
            rows.announce_expiring(Topic::Collections, Prefix::default(), Slot(id.0), None);
            Ok::<_, StoreError>(())
        })?;
        local.remove(&id);
        self.node.checkpointer.renew();
        self.changed.raise();
        Ok(announced)
    }

    pub(super) async fn answer_read_section(
        self: Arc<Self>,
        from: NodeId,
        ReadSection { segment, section, offset }: ReadSection,
    ) -> Result<Bytes, Refusal> {
        let held = self.held(segment).ok_or_else(not_held)?;
        if from != held.owner && !self.rpc.entitlements.of(from).reads_all() {
            return Err(Refusal::NotPermitted);
        }
        let file = held.segment.files()[section as usize].ok_or_else(not_held)?.clone();
        let read = move || {
            // The asker would notice damage too, but only this node can mend it.
            if offset == 0 {
                file.verify()?;
            }
            file.raw(offset, file.bytes().saturating_sub(offset).min(PIECE_BYTES) as usize)
        };
        Ok(self.readers.run(read).await?)
    }

    /// Fetches a whole file from a node, and checks it.
    pub(super) async fn pull(
        &self,
        source: NodeId,
        segment: SegmentId,
        section: Section,
        digest: FileDigest,
    ) -> Result<Bytes, CallError> {
        let bytes_max =
            2 * if section == Section::Records { 1 } else { INDEX_GROWTH_MAX } * self.page_bytes_max() as u64;
        if digest.bytes > bytes_max {
            return Err(Refusal::Invalid(format!("a segment is past the limit of {bytes_max} bytes")).into());
        }
        let mut file = Vec::new();
        while (file.len() as u64) < digest.bytes {
            let piece =
                self.rpc.call(source, &ReadSection { segment, section, offset: file.len() as u64 }).await?;
            if piece.is_empty() {
                break;
            }
            file.extend_from_slice(&piece);
        }
        match FileDigest::of(&file) == digest {
            true => Ok(file.into()),
            false => Err(Refusal::Unable("its file is not that of the segment".into()).into()),
        }
    }

    /// Both of a segment's indexes.
    pub(super) async fn pull_index(
        &self,
        source: NodeId,
        segment: SegmentId,
        [signatures, words]: [FileDigest; 2],
    ) -> Result<IndexFiles, CallError> {
        Ok(IndexFiles {
            signatures: self.pull(source, segment, Section::Signatures, signatures).await?,
            words: self.pull(source, segment, Section::Words, words).await?,
        })
    }
}
