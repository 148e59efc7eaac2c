//! Making and deleting segments. A job runs beside the node, and its outcome then takes effect in one transaction.
//!
//! Until then its files are no part of the store, so a crash anywhere leaves things as they were.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use netx_schemas::DocumentId;

use super::{Changed, DocumentStore, Group, Kind, Mark, Sealed, marks::Marks, sealed::Info, tail::weight};
use crate::{
    Batch, BlockSize, PageCache, PagedFile, Store, StoreError, Table, Transaction,
    keys::key,
    segment::{
        DOCUMENTS_MAX, Entry, IndexedDocument, Metadata, Records, Segment, Signatures, WordCounts, Words,
    },
};

/// Listeners are told of each deleted document only while they are no more than this.
const REMOVED_NAMED_BYTES_MAX: usize = 1 << 20;

pub(super) enum Task {
    Seal(Vec<Arc<IndexedDocument>>),
    /// Seals what a repair has saved, which is not in the tail.
    Restore(Vec<Arc<IndexedDocument>>),
    /// Reads the documents, and seals again those that have not ended.
    Rebuild(Vec<Arc<Sealed>>),
    /// Copies the blocks as they are, and merges the indexes.
    Concatenate(Vec<Arc<Sealed>>),
    IndexWords(Arc<Sealed>),
    /// Deletes tombstones.
    Forget(Arc<Sealed>),
}

/// Work on segments that blocks.
pub struct Job {
    task: Task,
    builder: Builder,
}

/// What a job has made, and what that replaces.
#[derive(Default)]
pub struct Outcome {
    sealed_through: Option<u64>,
    replaced: Vec<Arc<Sealed>>,
    made: Vec<Sealed>,
    /// The serials of the withdrawn documents that it left out.
    purged: Vec<u64>,
    /// The serials of the tombstones that it deleted, in order.
    forgotten: Vec<u64>,
    changed: Changed,
}

/// Sorts documents into groups, and writes a segment for each.
struct Builder {
    store: Arc<dyn Store>,
    cache: PageCache,
    marks: Marks,
    now_us: u64,
    retention_us: u64,
    bytes_max: usize,
    indexes_words: bool,
    known_marks: Vec<(u64, Mark)>,
    groups: BTreeMap<Group, Vec<Arc<IndexedDocument>>>,
    tombstones: Vec<(DocumentId, Entry)>,
    removed_bytes: usize,
    outcome: Outcome,
}

impl DocumentStore {
    pub(super) fn job(&self, task: Task, indexes_words: bool) -> Job {
        let builder = Builder {
            store: self.store.clone(),
            cache: self.cache.clone(),
            marks: self.marks.clone(),
            now_us: self.clock.now_us(),
            retention_us: self.retention_us,
            bytes_max: self.sealing.bytes,
            indexes_words,
            known_marks: Vec::new(),
            groups: BTreeMap::new(),
            tombstones: Vec::new(),
            removed_bytes: 0,
            outcome: Outcome::default(),
        };
        Job { task, builder }
    }

    /// Puts what a job made in the place of what it read. `forget` is given the serials of which nothing is known any
    /// more, to delete what else was kept about them.
    pub fn apply(
        &self,
        outcome: Outcome,
        forget: impl FnOnce(&mut Transaction<'_>, &[u64]) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let Outcome { sealed_through, replaced, made, purged, forgotten, changed } = outcome;
        let _writer = self.writer.lock();
        let mut rows = Transaction::new(&*self.store);
        forget(&mut rows, &forgotten)?;
        let mut batch: Batch = rows.into_batch();
        if let [first, .., last] | [first @ last] = forgotten[..] {
            let marked = self.marks.between(first, last)?.into_iter().map(|(serial, _)| serial);
            marked
                .filter(|serial| forgotten.binary_search(serial).is_ok())
                .for_each(|it| batch.delete(Table::Marks, key(it)));
        }
        replaced.iter().for_each(|sealed| sealed.delete(&mut batch));
        made.iter().for_each(|sealed| sealed.save(&mut batch));
        purged.iter().for_each(|&serial| batch.delete(Table::Purges, key(serial)));
        let rows = sealed_through.map(|serial| self.state.read().tail.rows_through(serial));
        rows.into_iter().flatten().for_each(|row| batch.delete(Table::Tail, row));
        self.store.commit(batch)?;

        let mut state = self.state.write();
        state.segments.retain(|sealed| !replaced.iter().any(|old| Arc::ptr_eq(old, sealed)));
        state.segments.extend(made.into_iter().map(Arc::new));
        state.segments.sort_by_key(|sealed| sealed.info.first_serial);
        state.withdrawn = state.withdrawn.saturating_sub(purged.len() as u64);
        sealed_through.into_iter().for_each(|serial| state.tail.drop_through(serial));
        drop(state);
        self.tell(&Changed { is_coverage_new: true, ..changed });
        Ok(())
    }
}

impl Job {
    /// Writes its files. It blocks.
    pub fn run(self) -> Result<Outcome, StoreError> {
        let Self { task, mut builder } = self;
        match task {
            Task::Seal(documents) => {
                builder.outcome.sealed_through = documents.last().map(|last| last.entry.serial);
                builder.seal(documents)?;
            }
            Task::Restore(documents) => builder.seal(documents)?,
            Task::Rebuild(sources) => builder.rebuild(sources)?,
            Task::Concatenate(sources) => builder.concatenate(sources)?,
            Task::IndexWords(source) => builder.index_words(source)?,
            Task::Forget(source) => {
                let serials =
                    source.segment.records.readable()?.map(|entry| entry.map(|(_, entry)| entry.serial));
                builder.outcome.forgotten = serials.collect::<Result<_, _>>()?;
                builder.outcome.forgotten.sort_unstable();
                builder.outcome.replaced.push(source);
            }
        }
        Ok(builder.outcome)
    }
}

impl Builder {
    fn store(&self, contents: Bytes) -> Result<PagedFile, StoreError> {
        Ok(PagedFile::stored(self.store.create_file(contents)?, &self.cache))
    }

    fn seal(&mut self, documents: Vec<Arc<IndexedDocument>>) -> Result<(), StoreError> {
        let serial = |document: Option<&Arc<IndexedDocument>>| document.map_or(0, |it| it.entry.serial);
        self.known_marks = self.marks.between(serial(documents.first()), serial(documents.last()))?;
        for document in documents {
            if !self.drops(document.id, &document.entry) {
                self.groups.entry(Group::of(&document.entry)).or_default().push(document);
            }
        }
        self.write_groups()?;
        self.write_tombstones()
    }

    fn rebuild(&mut self, sources: Vec<Arc<Sealed>>) -> Result<(), StoreError> {
        let mut bytes = 0;
        for Sealed { info, segment } in sources.iter().map(|sealed| &**sealed) {
            self.known_marks = self.marks.between(info.first_serial, info.last_serial)?;
            if info.last_end_us <= self.now_us && segment.records.file().is_damaged() {
                // All have expired, so damage costs only their tombstones.
                for entry in segment.records.readable()? {
                    let (_, entry) = entry?;
                    self.drops(DocumentId::of(&entry.body), &entry);
                }
                continue;
            }
            for document in segment.records.documents()? {
                let (id, entry) = document?;
                if self.drops(id, &entry) {
                    continue;
                }
                let document = IndexedDocument::of_stored(id, entry, self.indexes_words)?;
                bytes += weight(&document);
                self.groups.entry(info.group.clone()).or_default().push(document.into());
                if bytes >= self.bytes_max {
                    bytes = 0;
                    self.write_groups()?;
                }
            }
        }
        self.outcome.replaced = sources;
        self.write_groups()?;
        self.write_tombstones()
    }

    /// Whether an entry has ended. If anything may still refer to it, it leaves a tombstone.
    fn drops(&mut self, id: DocumentId, entry: &Entry) -> bool {
        let mark = self.known_marks.binary_search_by_key(&entry.serial, |&(serial, _)| serial);
        let mark = mark.ok().map(|at| self.known_marks[at].1);
        if mark == Some(Mark::Withdrawn) {
            self.outcome.purged.push(entry.serial);
        } else if entry.ends_us() > self.now_us {
            return false;
        }
        if mark < Some(Mark::Replaced) {
            self.removed_bytes += entry.body.len() + size_of::<Entry>();
            match self.removed_bytes <= REMOVED_NAMED_BYTES_MAX {
                true => self.outcome.changed.removed.push((id, entry.clone())),
                false => self.outcome.changed.removed_unnamed += 1,
            }
        }
        if entry.metadata.origin.is_none() || mark.is_some() {
            let ends_us = entry.ends_us().min(self.now_us).saturating_add(self.retention_us);
            let lifetime_us = Some(ends_us.saturating_sub(entry.serial));
            let metadata = Metadata { origin: entry.metadata.origin, lifetime_us, ..Metadata::default() };
            self.tombstones.push((id, Entry { serial: entry.serial, metadata, body: Bytes::new() }));
        }
        true
    }

    fn write_groups(&mut self) -> Result<(), StoreError> {
        for (group, all) in std::mem::take(&mut self.groups) {
            for documents in all.chunks(DOCUMENTS_MAX) {
                let records = self.store(Records::write(
                    documents.iter().map(|it| (it.id, &it.entry)),
                    BlockSize::Large,
                )?)?;
                let (signatures, coverage) =
                    Signatures::write(&Vec::from_iter(documents.iter().map(|it| (it.id, &it.index))))?;
                let words = self
                    .indexes_words
                    .then(|| Words::write(&Vec::from_iter(documents.iter().map(|it| it.words()))));
                let words = words.map(|file| self.store(file?)).transpose()?;
                let info = Info {
                    weight: documents.iter().map(|document| weight(document) as u64).sum(),
                    coverage,
                    ..describe(group.clone(), documents.iter().map(|document| &document.entry))
                };
                self.add(info, Segment::new(records, Some(self.store(signatures)?), words))?;
            }
        }
        Ok(())
    }

    fn write_tombstones(&mut self) -> Result<(), StoreError> {
        let lifetime_class = Some(self.retention_us.max(1).ilog2());
        let group = Group { kind: Kind::Tombstones, readers: Default::default(), lifetime_class };
        for tombstones in std::mem::take(&mut self.tombstones).chunks(DOCUMENTS_MAX) {
            let records = self.store(Records::write(
                tombstones.iter().map(|(id, entry)| (*id, entry)),
                BlockSize::Large,
            )?)?;
            let info = describe(group.clone(), tombstones.iter().map(|(_, entry)| entry));
            self.add(info, Segment::new(records, None, None))?;
        }
        Ok(())
    }

    fn concatenate(&mut self, sources: Vec<Arc<Sealed>>) -> Result<(), StoreError> {
        let mut info = sources[0].info.clone();
        for Sealed { info: other, .. } in sources[1..].iter().map(|sealed| &**sealed) {
            info.documents += other.documents;
            info.weight += other.weight;
            info.first_serial = info.first_serial.min(other.first_serial);
            info.last_serial = info.last_serial.max(other.last_serial);
            info.first_end_us = info.first_end_us.min(other.first_end_us);
            info.last_end_us = info.last_end_us.max(other.last_end_us);
        }
        let segments = || sources.iter().map(|sealed| &sealed.segment);
        let records = self.store(Records::concatenate(&Vec::from_iter(segments().map(|it| &it.records)))?)?;
        let mut segment = Segment::new(records, None, None);
        if let Some(all) = segments().map(|it| it.signatures.as_ref()).collect::<Option<Vec<_>>>() {
            let file;
            (file, info.coverage) = Signatures::concatenate(&all, &segment.records)?;
            segment.signatures = Some(Signatures::new(self.store(file)?));
        }
        if let Some(all) = segments().map(|it| it.words.as_ref()).collect::<Option<Vec<_>>>() {
            segment.words = Some(Words::new(self.store(Words::concatenate(&all)?)?));
        }
        self.outcome.replaced = sources;
        self.add(info, segment)
    }

    /// In pieces, since the lists are sorted in memory. A document in a damaged block has no words.
    fn index_words(&mut self, source: Arc<Sealed>) -> Result<(), StoreError> {
        let mut entries = source.segment.records.readable()?.peekable();
        let mut places = (0..source.info.documents).peekable();
        let mut pieces = Vec::new();
        while places.peek().is_some() {
            let mut documents = Vec::new();
            let mut bytes = 0;
            while let Some(place) = places.next_if(|_| bytes < self.bytes_max) {
                let entry = entries.next_if(|next| !next.as_ref().is_ok_and(|&(found, _)| found > place));
                let body = entry.transpose()?.map(|(_, entry)| entry.body).unwrap_or_default();
                bytes += body.len();
                documents.push(WordCounts::of_stored(&body));
            }
            pieces.push(Words::new(PagedFile::in_memory(Words::write(&Vec::from_iter(&documents))?)));
        }
        drop(entries);
        let words = Words::new(self.store(Words::concatenate(&Vec::from_iter(&pieces))?)?);
        self.add(source.info.clone(), Segment { words: Some(words), ..source.segment.clone() })?;
        self.outcome.replaced.push(source);
        Ok(())
    }

    fn add(&mut self, mut info: Info, segment: Segment) -> Result<(), StoreError> {
        info.words = segment.words.as_ref().map(Words::totals).transpose()?.unwrap_or_default().words;
        self.outcome.made.push(Sealed { info, segment });
        Ok(())
    }
}

fn describe<'a>(group: Group, entries: impl Iterator<Item = &'a Entry> + Clone) -> Info {
    let serials = entries.clone().map(|entry| entry.serial);
    let ends = entries.clone().map(Entry::ends_us);
    Info {
        group,
        documents: entries.count() as u32,
        weight: 0,
        first_serial: serials.clone().min().unwrap_or(0),
        last_serial: serials.max().unwrap_or(0),
        first_end_us: ends.clone().min().unwrap_or(0),
        last_end_us: ends.max().unwrap_or(0),
        words: 0,
        coverage: Default::default(),
    }
}
