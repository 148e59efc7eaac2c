//! One batch, as a journal file has it.
//!
//! The header is five little-endian `u64`: the batch's sequence number, that of the last batch that was on disk when
//! this one was written, the body's length, its checksum, and the checksum of those four. The body has each change:
//! the key's length (`u16`), the value's (`u32`, all ones for a deletion), the key and the value.

use bytes::{Buf, BufMut, Bytes};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::disk::row::Change;

const HEADER_BYTES: usize = 40;
/// A file always reaches this far past its frames, and is that long on disk before they are written. So no crash leaves
/// a frame at the end of its file, and one that is there shows that the file was cut.
pub(super) const MARGIN_BYTES: usize = 64;
const DELETION: u32 = u32::MAX;

/// Makes a frame valid only in the file that it was written to, and not once that has been recycled.
#[derive(Clone, Copy)]
pub(super) struct Seed(u64);

impl Seed {
    pub(super) fn new(salt: u64, file: u64) -> Self {
        Self(xxh3_64_with_seed(&file.to_le_bytes(), salt))
    }
}

pub(super) fn encode(buffer: &mut Vec<u8>, seed: Seed, sequence: u64, synced: u64, changes: &[Change]) {
    let start = buffer.len();
    buffer.put_bytes(0, HEADER_BYTES);
    for Change { key, value } in changes {
        buffer.put_u16_le(key.len() as u16);
        buffer.put_u32_le(value.as_ref().map_or(DELETION, |value| value.len() as u32));
        buffer.put_slice(key);
        buffer.put_slice(value.as_deref().unwrap_or_default());
    }
    let (header, body) = buffer[start..].split_at_mut(HEADER_BYTES);
    let (fields, mut checksum) = header.split_at_mut(HEADER_BYTES - 8);
    let mut unfilled = &mut *fields;
    for field in [sequence, synced, body.len() as u64, xxh3_64(body)] {
        unfilled.put_u64_le(field);
    }
    checksum.put_u64_le(xxh3_64_with_seed(fields, seed.0));
}

/// The fields of the header that `bytes` begin with, if it is sound.
fn header(bytes: &[u8], seed: Seed) -> Option<[u64; 4]> {
    let (fields, checksum) = bytes.first_chunk::<HEADER_BYTES>()?.split_last_chunk::<8>()?;
    let mut rest = fields;
    let header @ [sequence, synced, _, _] = std::array::from_fn(|_| rest.get_u64_le());
    (synced < sequence && *checksum == xxh3_64_with_seed(fields, seed.0).to_le_bytes()).then_some(header)
}

/// Whether a file was cut, given what follows its last good frame.
pub(super) fn is_cut(tail: &[u8], seed: Seed) -> bool {
    let frame_bytes = match header(tail, seed) {
        Some([_, _, length, _]) if length > 0 => length.saturating_add(HEADER_BYTES as u64),
        _ => 0,
    };
    (tail.len() as u64) < frame_bytes.saturating_add(MARGIN_BYTES as u64)
}

/// A frame whose header is sound.
pub(super) struct Frame<'a> {
    pub(super) sequence: u64,
    pub(super) synced: u64,
    body: &'a [u8],
    body_checksum: u64,
}

impl<'a> Frame<'a> {
    /// The frame that `bytes` begin with. Cheap enough to try at every offset of a file.
    pub(super) fn parse(bytes: &'a [u8], seed: Seed) -> Option<Self> {
        let [sequence, synced, length, body_checksum] = header(bytes, seed)?;
        let body = bytes[HEADER_BYTES..].get(..usize::try_from(length).ok()?)?;
        Some(Self { sequence, synced, body, body_checksum })
    }

    pub(super) fn bytes(&self) -> usize {
        HEADER_BYTES + self.body.len()
    }

    /// Whether this is no batch, and only says how far the journal was synced.
    pub(super) fn is_end_mark(&self) -> bool {
        self.body.is_empty()
    }

    /// None if the body is torn or damaged. The values are copies, so that none keeps a whole file in memory.
    pub(super) fn changes(&self) -> Option<Vec<Change>> {
        if xxh3_64(self.body) != self.body_checksum {
            return None;
        }
        let mut body = self.body;
        let mut changes = Vec::new();
        while !body.is_empty() {
            let key_bytes = body.try_get_u16_le().ok()?;
            let value_bytes = body.try_get_u32_le().ok()?;
            let key = body.split_off(..usize::from(key_bytes))?;
            let value = match value_bytes {
                DELETION => None,
                bytes => Some(Bytes::copy_from_slice(body.split_off(..bytes as usize)?)),
            };
            changes.push(Change::checked(key, value)?);
        }
        Some(changes)
    }
}
