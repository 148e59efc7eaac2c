//! Reading a stored file.

use std::{fs::File, io, sync::Arc};

use bytes::Bytes;
use netx_store::{FileId, StoreError, StoredFile};

use super::Reference;
use crate::disk::error::DiskError;

/// It holds no descriptor, so there may be any number.
pub(in crate::disk) struct Handle {
    pub(super) reference: Arc<Reference>,
    pub(super) bytes: u64,
}

impl Handle {
    pub(in crate::disk) fn open(reference: Arc<Reference>) -> Result<Self, StoreError> {
        let metadata = reference.shared.folder.entry(reference.id.0).metadata();
        let bytes = metadata.map_err(|cause| failed(&reference, cause))?.len();
        Ok(Self { reference, bytes })
    }

    fn read_exact(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        // Before allocating, since a damaged file may have given the length.
        if offset.checked_add(length as u64).is_none_or(|end| end > self.bytes) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let Reference { id, shared } = &*self.reference;
        let file = shared
            .descriptors
            .get_or_insert_with(id, || File::open(shared.folder.entry(id.0)).map(Arc::new))?;
        let mut buffer = vec![0; length];
        read_exact_at(&file, &mut buffer, offset).map(|()| buffer)
    }
}

impl StoredFile for Handle {
    fn id(&self) -> FileId {
        self.reference.id
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }

    fn read(&self, offset: u64, length: usize) -> Result<Bytes, StoreError> {
        self.read_exact(offset, length).map(Bytes::from).map_err(|cause| failed(&self.reference, cause))
    }
}

fn failed(reference: &Reference, cause: io::Error) -> StoreError {
    let path = reference.shared.folder.entry(reference.id.0);
    let fault = match cause.kind() {
        io::ErrorKind::NotFound => "is missing",
        io::ErrorKind::UnexpectedEof => "is too short",
        _ => return DiskError::Io { path, cause }.into(),
    };
    StoreError::DamagedFile { file: Some(reference.id), cause: format!("{} {fault}", path.display()) }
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
