//! Reading a stored file, which on disk is followed by its checksum.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use netx_store::{Damage, FileId, StoreError, StoredFile};

use super::Reference;
use crate::{
    checksum,
    disk::error::{At, DiskError},
};

/// Another node can make a file whose pages are nonsense. Each read of it must not cost reading it all.
const VERDICT_TRUSTED: Duration = Duration::from_secs(1);

/// It holds no descriptor, so there may be any number.
pub(crate) struct Handle {
    pub(super) reference: Arc<Reference>,
    /// With the checksum.
    pub(super) stored_bytes: u64,
}

/// Copies a file as it lies on disk, and then fails if it is damaged.
pub(in crate::disk) fn copy_verified(path: &Path, to: impl Write) -> Result<(), DiskError> {
    let file = File::open(path).at(path)?;
    let is_sound = checksum::copy(&file, file.metadata().at(path)?.len(), to).at(path)?;
    if is_sound { Ok(()) } else { Err(DiskError::damaged(path, checksum::FAILED)) }
}

impl Handle {
    /// A file that is missing opens as an empty one, so that it costs only what it had.
    pub(in crate::disk) fn open(reference: Arc<Reference>) -> Result<Self, StoreError> {
        let path = reference.path();
        let stored_bytes = match path.metadata().at(&path).map_err(|error| reference.blame(error)) {
            Ok(metadata) => metadata.len(),
            Err(error) if error.is_damage() => 0,
            Err(error) => return Err(error),
        };
        Ok(Self { reference, stored_bytes })
    }

    /// Its size with its checksum.
    pub(crate) fn stored_bytes(&self) -> u64 {
        self.stored_bytes
    }

    /// Copies it with its checksum, so that a copy of a damaged file is known for one too.
    pub(crate) fn copy_to(&self, to: impl Write) -> io::Result<()> {
        if self.stored_bytes > 0 && !checksum::copy(File::open(self.path())?, self.stored_bytes, to)? {
            self.reference.condemn(Damage::new(self.path(), checksum::FAILED));
        }
        Ok(())
    }

    fn read_exact(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let Reference { id, shared, .. } = &*self.reference;
        let file = shared.descriptors.get_or_insert_with(id, || File::open(self.path()).map(Arc::new))?;
        let mut buffer = vec![0; length];
        read_exact_at(&file, &mut buffer, offset).map(|()| buffer)
    }
}

impl StoredFile for Handle {
    fn id(&self) -> FileId {
        self.reference.id
    }

    fn bytes(&self) -> u64 {
        self.stored_bytes.saturating_sub(checksum::BYTES)
    }

    fn read(&self, offset: u64, length: usize) -> Result<Bytes, StoreError> {
        // Before allocating, since a damaged file may have given the length.
        if offset.checked_add(length as u64).is_none_or(|end| end > self.bytes()) {
            return Err(StoreError::DamagedFile(Damage::new(self.path(), "it is cut short")));
        }
        let read = self.read_exact(offset, length);
        read.map(Bytes::from)
            .map_err(|cause| self.reference.blame(DiskError::Io { path: self.path(), cause }))
    }

    fn path(&self) -> PathBuf {
        self.reference.path()
    }

    fn verify(&self) -> Result<(), StoreError> {
        let mut verified = self.reference.verified.lock();
        if let Some(damage) = self.damage() {
            return Err(StoreError::DamagedFile(damage));
        }
        if verified.is_none_or(|at| at.elapsed() >= VERDICT_TRUSTED) {
            copy_verified(&self.path(), io::sink()).map_err(|error| self.reference.blame(error))?;
            *verified = Some(Instant::now());
        }
        Ok(())
    }

    fn damage(&self) -> Option<Damage> {
        self.reference.damage.get().cloned()
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut filled = 0;
    while filled < buffer.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut buffer[filled..], offset + filled as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            bytes => filled += bytes,
        }
    }
    Ok(())
}
