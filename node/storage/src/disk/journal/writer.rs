//! Appends frames to the journal's files.

use std::{
    fs::File,
    io::{Seek, SeekFrom, Write},
    path::PathBuf,
};

use super::{
    folder::{ClosedFile, JournalFolder},
    frame::{self, Seed},
};
use crate::disk::{
    error::{At, DiskError},
    row::Change,
    worker::Signal,
};

/// Small enough to stay in the processor's cache until the system has copied it.
const BUFFER_BYTES: usize = 256 << 10;

pub(super) struct Writer<'a> {
    folder: &'a JournalFolder,
    file_bytes_max: u64,
    file_closed: &'a Signal,
    /// Begun by its first batch, so that an idle store has none.
    open: Option<OpenFile>,
    written: u64,
    synced: u64,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        folder: &'a JournalFolder,
        last: u64,
        file_bytes_max: u64,
        file_closed: &'a Signal,
    ) -> Self {
        Self { folder, file_bytes_max, file_closed, open: None, written: last, synced: last }
    }

    /// The last batch that is on disk.
    pub(super) fn synced(&self) -> u64 {
        self.synced
    }

    pub(super) fn append(&mut self, changes: &[Change]) -> Result<(), DiskError> {
        let sequence = self.written + 1;
        let open = match &mut self.open {
            Some(open) => open,
            None => self.open.insert(OpenFile::begin(self.folder, sequence)?),
        };
        frame::encode(&mut open.buffer, open.seed, sequence, self.synced, changes);
        self.written = sequence;
        if open.bytes + open.buffer.len() as u64 >= self.file_bytes_max {
            self.close_file()
        } else if open.buffer.len() >= BUFFER_BYTES {
            open.flush()
        } else {
            Ok(())
        }
    }

    /// Hands all batches to the system.
    pub(super) fn flush(&mut self) -> Result<(), DiskError> {
        self.open.as_mut().map_or(Ok(()), OpenFile::flush)
    }

    pub(super) fn sync(&mut self) -> Result<(), DiskError> {
        if let Some(open) = self.open.as_mut().filter(|_| self.synced < self.written) {
            open.flush()?;
            open.file.sync_data().at(&open.path)?;
            self.synced = self.written;
            // Recovery does without the mark, so a disk that is too full for it fails only the next batch.
            open.mark_end(self.synced).ok();
        }
        Ok(())
    }

    /// Syncs the file, so that no batch in the next can outlast one in this.
    pub(super) fn close_file(&mut self) -> Result<(), DiskError> {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        open.flush()?;
        // Or a file that was once large would stay so for as long as it is recycled.
        open.file.set_len(open.bytes).at(&open.path)?;
        open.file.sync_data().at(&open.path)?;
        self.synced = self.written;
        self.folder.add_closed(ClosedFile { first: open.first, last: self.written, bytes: open.bytes });
        self.file_closed.raise();
        Ok(())
    }
}

struct OpenFile {
    file: File,
    path: PathBuf,
    first: u64,
    seed: Seed,
    /// Where the buffer goes.
    bytes: u64,
    buffer: Vec<u8>,
}

impl OpenFile {
    fn begin(folder: &JournalFolder, first: u64) -> Result<Self, DiskError> {
        let file = folder.begin(first)?;
        Ok(Self {
            file,
            path: folder.files.entry(first),
            first,
            seed: folder.seed(first),
            bytes: 0,
            buffer: vec![],
        })
    }

    fn flush(&mut self) -> Result<(), DiskError> {
        if !self.buffer.is_empty() {
            self.bytes += self.write_buffer()?;
        }
        Ok(())
    }

    /// Writes an empty frame, which vouches for those before it until the next batch takes its place.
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
