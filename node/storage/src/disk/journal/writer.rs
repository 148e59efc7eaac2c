//! Appends frames to the journal's files.
//!
//! After a write or a sync has failed, the system may have dropped any page that was not synced, and a second sync
//! would not say so. The file is therefore given up, and its unsynced batches go from memory into a new one.

use std::{
    collections::VecDeque,
    fs::File,
    io::{Seek, SeekFrom, Write},
    path::PathBuf,
};

use super::{
    folder::{ClosedFile, JournalFolder},
    frame::{self, MARGIN_BYTES, Seed},
};
use crate::disk::{
    error::{At, DiskError},
    row::Change,
    worker::Signal,
};

/// Small enough to stay in the processor's cache until the system has copied it.
const BUFFER_BYTES: usize = 256 << 10;

/// Growing a file takes a sync, so it doubles, by a step between these.
const GROWTH_BYTES_MIN: u64 = 4 << 10;
const GROWTH_BYTES_MAX: u64 = 4 << 20;

pub(super) struct Writer<'a> {
    folder: &'a JournalFolder,
    file_bytes_max: u64,
    file_closed: &'a Signal,
    /// Begun by its first batch, so that an idle store has none.
    open: Option<OpenFile>,
    written: u64,
    synced: u64,
    /// The batches after `synced`, whether or not they are written.
    unsynced: VecDeque<Vec<Change>>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        folder: &'a JournalFolder,
        last: u64,
        file_bytes_max: u64,
        file_closed: &'a Signal,
    ) -> Self {
        let unsynced = VecDeque::new();
        Self { folder, file_bytes_max, file_closed, open: None, written: last, synced: last, unsynced }
    }

    /// The last batch that is on disk.
    pub(super) fn synced(&self) -> u64 {
        self.synced
    }

    /// Takes the next batch, for the next [`Self::flush`].
    pub(super) fn push(&mut self, changes: Vec<Change>) {
        self.unsynced.push_back(changes);
    }

    /// Hands all batches to the system.
    pub(super) fn flush(&mut self) -> Result<(), DiskError> {
        while let Some(changes) = self.unsynced.get((self.written - self.synced) as usize) {
            let sequence = self.written + 1;
            let open = match &mut self.open {
                Some(open) => open,
                None => self.open.insert(OpenFile::begin(self.folder, sequence)?),
            };
            frame::encode(&mut open.buffer, open.seed, sequence, self.synced, changes);
            self.written = sequence;
            if open.bytes + open.buffer.len() as u64 >= self.file_bytes_max {
                self.close_written()?;
            } else if open.buffer.len() >= BUFFER_BYTES {
                open.flush()?;
            }
        }
        self.open.as_mut().map_or(Ok(()), OpenFile::flush)
    }

    pub(super) fn sync(&mut self) -> Result<(), DiskError> {
        self.flush()?;
        self.sync_written()
    }

    fn sync_written(&mut self) -> Result<(), DiskError> {
        if let Some(open) = self.open.as_mut().filter(|_| self.synced < self.written) {
            open.flush()?;
            open.file.sync_data().at(&open.path)?;
            self.unsynced.drain(..(self.written - self.synced) as usize);
            self.synced = self.written;
            // Recovery does without the mark, so a disk that is too full for it fails only the next batch.
            open.mark_end(self.synced).ok();
        }
        Ok(())
    }

    /// Syncs the file, so that no batch in the next can outlast one in this.
    pub(super) fn close_file(&mut self) -> Result<(), DiskError> {
        self.flush()?;
        self.close_written()
    }

    fn close_written(&mut self) -> Result<(), DiskError> {
        self.sync_written()?;
        if let Some(open) = &self.open {
            // Or a file that was once large would stay so for as long as it is recycled. It is synced, or its old length
            // could be taken for granted when it is.
            open.file
                .set_len(open.bytes + MARGIN_BYTES as u64)
                .and_then(|()| open.file.sync_data())
                .at(&open.path)?;
        }
        self.give_up_file();
        Ok(())
    }

    /// Writes no more to the file. The batches that it has not synced go to the next.
    pub(super) fn give_up_file(&mut self) {
        self.written = self.synced;
        if let Some(open) = self.open.take().filter(|open| open.first <= self.synced) {
            self.folder.add_closed(ClosedFile { first: open.first, last: self.synced, bytes: open.bytes });
            self.file_closed.raise();
        }
    }
}

struct OpenFile {
    file: File,
    path: PathBuf,
    first: u64,
    seed: Seed,
    /// Where the buffer goes.
    bytes: u64,
    /// Its length, which is on disk.
    allocated_bytes: u64,
    buffer: Vec<u8>,
}

impl OpenFile {
    fn begin(folder: &JournalFolder, first: u64) -> Result<Self, DiskError> {
        let file = folder.begin(first)?;
        let path = folder.files.entry(first);
        let allocated_bytes = file.metadata().at(&path)?.len();
        Ok(Self { file, path, first, seed: folder.seed(first), bytes: 0, allocated_bytes, buffer: vec![] })
    }

    fn flush(&mut self) -> Result<(), DiskError> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let needed_bytes = self.bytes + (self.buffer.len() + MARGIN_BYTES) as u64;
        if needed_bytes > self.allocated_bytes {
            let bytes = needed_bytes + needed_bytes.clamp(GROWTH_BYTES_MIN, GROWTH_BYTES_MAX);
            self.file.set_len(bytes).and_then(|()| self.file.sync_data()).at(&self.path)?;
            self.allocated_bytes = bytes;
        }
        self.bytes += self.write_buffer()?;
        Ok(())
    }

    /// Writes an empty frame into the margin, which vouches for those before it until the next batch takes its place.
    fn mark_end(&mut self, synced: u64) -> Result<(), DiskError> {
        frame::encode(&mut self.buffer, self.seed, synced + 1, synced, &[]);
        self.write_buffer().map(drop)
    }

    fn write_buffer(&mut self) -> Result<u64, DiskError> {
        let written =
            self.file.seek(SeekFrom::Start(self.bytes)).and_then(|_| self.file.write_all(&self.buffer));
        let bytes = self.buffer.len() as u64;
        self.buffer.clear();
        self.buffer.shrink_to(8 * BUFFER_BYTES);
        written.map(|()| bytes).at(&self.path)
    }
}
