//! The compressed files of received documents. Each has a span of serials that no other overlaps.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use bytes::Bytes;
use netx_store::{
    Batch, Blocks, FileId, PageCache, PagedFile, Store, StoreError, Table,
    keys::{all_rows, key},
};
use serde::{Deserialize, Serialize};

/// Readers go through the files in order, so few are in use at once.
const OPEN_MAX: usize = 8;

/// A file that is mostly garbage is given this long to become all garbage, before it is written again.
const COMPACTION_WAIT_US: u64 = 20_000_000;

/// A row of [`Table::ReceivedFiles`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct FileInfo {
    pub(super) id: FileId,
    pub(super) first: u64,
    pub(super) last: u64,
    /// Of its documents, before compression.
    pub(super) bytes: u64,
    /// Of those that events refer to. A file with none is deleted.
    pub(super) live_bytes: u64,
}

impl FileInfo {
    fn is_sparse(&self) -> bool {
        self.live_bytes <= self.bytes / 2
    }

    pub(super) fn save(&self, batch: &mut Batch) {
        if self.live_bytes == 0 {
            batch.delete(Table::ReceivedFiles, key(self.last));
            batch.drop_file(self.id);
        } else {
            batch.put(Table::ReceivedFiles, key(self.last), self);
        }
    }
}

pub(super) struct OpenFile {
    pub(super) file: PagedFile,
    pub(super) blocks: Blocks,
}

impl OpenFile {
    pub(super) fn get(&self, serial: u64) -> Result<Option<Bytes>, StoreError> {
        Ok(self.blocks.find(&self.file, serial)?.map(|item| item.bytes))
    }
}

pub(super) struct Files {
    store: Arc<dyn Store>,
    cache: PageCache,
    /// What a file is meant to hold.
    full_bytes: u64,
    /// By their last serials.
    all: BTreeMap<u64, FileInfo>,
    /// Those that are sparse or small, and since when.
    wasteful: BTreeMap<u64, u64>,
    open: VecDeque<(FileId, Arc<OpenFile>)>,
}

impl Files {
    pub(super) fn load(
        store: &Arc<dyn Store>,
        cache: PageCache,
        full_bytes: u64,
        now_us: u64,
    ) -> Result<Self, StoreError> {
        let mut files = Self {
            store: store.clone(),
            cache,
            full_bytes,
            all: BTreeMap::new(),
            wasteful: BTreeMap::new(),
            open: VecDeque::new(),
        };
        for info in all_rows(&**store, Table::ReceivedFiles) {
            files.note(info?, now_us);
        }
        Ok(files)
    }

    /// Follows a [`FileInfo::save`] that has been written.
    pub(super) fn note(&mut self, info: FileInfo, now_us: u64) {
        if info.live_bytes == 0 {
            self.all.remove(&info.last);
            self.wasteful.remove(&info.last);
            self.open.retain(|&(id, _)| id != info.id);
            return;
        }
        self.all.insert(info.last, info);
        if info.is_sparse() || info.bytes < self.full_bytes / 4 {
            self.wasteful.entry(info.last).or_insert(now_us);
        }
    }

    /// The file whose span has a serial.
    pub(super) fn find(&self, serial: u64) -> Option<FileInfo> {
        self.all.range(serial..).next().map(|(_, &info)| info).filter(|info| info.first <= serial)
    }

    /// Those that end between two serials.
    pub(super) fn between(&self, first: u64, last: u64) -> impl Iterator<Item = FileInfo> {
        self.all.range(first..=last).map(|(_, &info)| info)
    }

    pub(super) fn open(&mut self, id: FileId) -> Result<Arc<OpenFile>, StoreError> {
        if let Some((_, open)) = self.open.iter().find(|&&(known, _)| known == id) {
            return Ok(open.clone());
        }
        let file = PagedFile::stored(self.store.open_file(id)?, &self.cache);
        let open = Arc::new(OpenFile { blocks: file.footer()?, file });
        self.open.truncate(OPEN_MAX - 1);
        self.open.push_front((id, open.clone()));
        Ok(open)
    }

    /// Writing it again would hide what it has lost, so it stays until its last event goes.
    fn is_damaged(&self, info: &FileInfo) -> bool {
        self.store.open_file(info.id).is_ok_and(|file| file.damage().is_some())
    }

    /// Neighbours that are worth writing again as one, in order.
    pub(super) fn next_compaction(&mut self, now_us: u64) -> Option<Vec<FileInfo>> {
        loop {
            let has_waited = |(_, since_us): &(&u64, &u64)| now_us.abs_diff(**since_us) >= COMPACTION_WAIT_US;
            let (&last, _) = self.wasteful.iter().find(has_waited)?;
            let run = self.run_ending_at(last);
            if run.len() > 1 || run.iter().any(FileInfo::is_sparse) {
                // If it fails, it waits again.
                self.wasteful.insert(last, now_us);
                return Some(run);
            }
            self.wasteful.remove(&last);
        }
    }

    /// A file, with those before it that are of like size. Each document is then copied only a few times.
    fn run_ending_at(&self, last: u64) -> Vec<FileInfo> {
        let mut bytes = 0;
        let joins = |info: &FileInfo| {
            let fits = info.live_bytes <= 2 * bytes && bytes + info.live_bytes <= self.full_bytes;
            let is_first = bytes == 0;
            bytes += info.live_bytes;
            (is_first || fits) && !self.is_damaged(info)
        };
        let mut run = Vec::from_iter(self.all.range(..=last).rev().map(|(_, &info)| info).take_while(joins));
        run.reverse();
        run
    }
}
