//! Contents that end with their own checksum.

use std::io::{self, Read, Write};

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

pub(crate) const BYTES: u64 = 8;
pub(crate) const FAILED: &str = "it fails its checksum";

const BUFFER_BYTES: usize = 64 << 10;

pub(crate) fn of(body: &[u8]) -> [u8; BYTES as usize] {
    xxh3_64(body).to_le_bytes()
}

pub(crate) fn append(body: &[u8]) -> Vec<u8> {
    [body, &of(body)].concat()
}

/// None unless the contents are sound.
pub(crate) fn strip(contents: &[u8]) -> Option<&[u8]> {
    contents.split_last_chunk().filter(|(body, checksum)| of(body) == **checksum).map(|(body, _)| body)
}

/// Copies contents of so many bytes, checksum and all, and says whether they are sound.
pub(crate) fn copy(mut from: impl Read, bytes: u64, mut to: impl Write) -> io::Result<bool> {
    let mut hasher = Xxh3Default::new();
    let mut buffer = vec![0; bytes.min(BUFFER_BYTES as u64) as usize];
    let body_bytes = bytes.saturating_sub(BYTES);
    for offset in (0..body_bytes).step_by(BUFFER_BYTES) {
        let piece = &mut buffer[..(body_bytes - offset).min(BUFFER_BYTES as u64) as usize];
        from.read_exact(piece)?;
        hasher.update(piece);
        to.write_all(piece)?;
    }
    let claimed = &mut buffer[..(bytes - body_bytes) as usize];
    from.read_exact(claimed)?;
    to.write_all(claimed)?;
    Ok(*claimed == hasher.digest().to_le_bytes())
}
