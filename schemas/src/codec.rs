//! Values to bytes and back, and the versions of those formats.

mod budget;

use std::cell::Cell;

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use self::budget::{Budget, metered};

/// The version of everything that crosses the wire, signatures of documents and filters included.
pub const WIRE_VERSION: u32 = 2;

/// The version of a data folder.
pub const FOLDER_VERSION: u32 = 2;

/// What a message may carry besides one document of the largest size.
pub const MESSAGE_OVERHEAD_BYTES_MAX: usize = 8 << 20;

/// Shorter messages gain too little from compression.
const COMPRESSED_BYTES_MIN: usize = 512;

/// The lists in a message may take this many times the limit on its size, once decoded.
const GROWTH_MAX: usize = 4;

/// A thread keeps no larger buffer.
const SCRATCH_BYTES_MAX: usize = 2 << 20;

const PLAIN: u8 = 0;
const COMPRESSED: u8 = 1;

/// Bytes that are not what they should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// They do not spell a value of the expected type.
    #[error("malformed data: {0}")]
    Malformed(String),
    /// They would unpack to more than is allowed.
    #[error("a message of {bytes} bytes is past the limit of {bytes_max}")]
    TooLarge {
        /// The size that the message claims.
        bytes: usize,
        /// The limit.
        bytes_max: usize,
    },
    /// Their items would take more memory than this.
    #[error("a message's items would take more than the limit of {0} bytes of memory")]
    TooManyItems(usize),
}

fn malformed(cause: impl ToString) -> DecodeError {
    DecodeError::Malformed(cause.to_string())
}

fn append<T: Serialize + ?Sized>(value: &T, buffer: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, buffer).expect("postcard writes any sized value to a Vec")
}

/// A value in postcard.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Bytes {
    append(value, Vec::with_capacity(128)).into()
}

/// The value that [`encode`] wrote, with nothing after it.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    match postcard::take_from_bytes(bytes).map_err(malformed)? {
        (value, []) => Ok(value),
        _ => Err(malformed("bytes left over")),
    }
}

/// A value as it travels: a byte for its kind, then postcard, compressed if that saves an eighth.
pub fn pack<T: Serialize>(kind: u8, value: &T) -> Bytes {
    with_scratch(|[plain, compressed]| {
        plain.clear();
        *plain = append(value, std::mem::take(plain));
        if plain.len() >= COMPRESSED_BYTES_MIN {
            let room = with_length(compressed, lz4_flex::block::get_maximum_output_size(plain.len()));
            let bytes = lz4_flex::compress_into(plain, room).expect("it has the room that is needed");
            if bytes < plain.len() - plain.len() / 8 {
                return [&[kind, COMPRESSED], &(plain.len() as u32).to_le_bytes()[..], &room[..bytes]]
                    .concat()
                    .into();
            }
        }
        [&[kind, PLAIN], &plain[..]].concat().into()
    })
}

/// Lends this thread's buffers. New ones would be grown, cleared and paged in for each message.
fn with_scratch<T>(work: impl FnOnce(&mut [Vec<u8>; 2]) -> T) -> T {
    thread_local!(static SCRATCH: Cell<[Vec<u8>; 2]> = Cell::default());
    let mut buffers = SCRATCH.take();
    let output = work(&mut buffers);
    SCRATCH
        .set(buffers.map(|buffer| if buffer.capacity() <= SCRATCH_BYTES_MAX { buffer } else { Vec::new() }));
    output
}

fn with_length(buffer: &mut Vec<u8>, bytes: usize) -> &mut [u8] {
    buffer.resize(bytes.max(buffer.len()), 0);
    &mut buffer[..bytes]
}

/// The value that [`pack`] wrote, unless it would take more than `bytes_max`.
pub fn unpack<T: DeserializeOwned>(message: &[u8], bytes_max: usize) -> Result<T, DecodeError> {
    match message {
        [_, PLAIN, plain @ ..] => decode_within(plain, bytes_max),
        [_, COMPRESSED, compressed @ ..] => {
            let (bytes, block) = lz4_flex::block::uncompressed_size(compressed).map_err(malformed)?;
            if bytes > bytes_max {
                return Err(DecodeError::TooLarge { bytes, bytes_max });
            }
            with_scratch(|[_, plain]| {
                let plain = with_length(plain, bytes);
                let written = lz4_flex::decompress_into(block, plain).map_err(malformed)?;
                decode_within(&plain[..written], bytes_max)
            })
        }
        _ => Err(malformed("unknown packing")),
    }
}

fn decode_within<T: DeserializeOwned>(bytes: &[u8], bytes_max: usize) -> Result<T, DecodeError> {
    let memory_max = bytes_max.saturating_mul(GROWTH_MAX);
    let mut reader = postcard::Deserializer::from_bytes(bytes);
    let budget = Budget::new(Some(memory_max));
    let value = T::deserialize(metered(&mut reader, &budget));
    budget.get().ok_or(DecodeError::TooManyItems(memory_max))?;
    match (value.map_err(malformed)?, reader.finalize().map_err(malformed)?) {
        (value, []) => Ok(value),
        _ => Err(malformed("bytes left over")),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::deliver::WirePayload;

    #[test]
    fn repetitive_messages_shrink_and_come_back() {
        let text = "<a>flood</a>".repeat(1000);
        let message = pack(0, &text);
        assert!(message.len() < 200);
        assert_eq!(unpack(&message, 20_000), Ok(text));
        assert_eq!(
            unpack::<String>(&message, 1000),
            Err(DecodeError::TooLarge { bytes: 12_002, bytes_max: 1000 })
        );
    }

    #[test]
    fn a_small_message_cannot_fill_memory_with_empty_items() {
        fn refusal<T: Serialize + DeserializeOwned + Clone>(item: T, count: usize) -> Option<DecodeError> {
            let nested = (7u8, Ok::<_, ()>(Some(vec![vec![item; count]])));
            unpack::<(u8, Result<Option<Vec<Vec<T>>>, ()>)>(&pack(0, &nested), 100_000).err()
        }
        assert_eq!(refusal(WirePayload::default(), 10_000), Some(DecodeError::TooManyItems(400_000)));
        assert_eq!(refusal(BTreeMap::from([(0u8, 0u8)]), 1000), Some(DecodeError::TooManyItems(400_000)));
        assert_eq!(refusal(WirePayload::default(), 100), None);
        assert_eq!(refusal([0u64; 4], 12_000), None);
    }

    #[test]
    fn damaged_messages_are_errors() {
        for message in [&[][..], &[0, 7], &[0, PLAIN, 1, b'a', b'b'], &[0, COMPRESSED, 9, 0, 0, 0, 0xff]] {
            assert!(unpack::<String>(message, 1000).is_err(), "{message:?}");
        }
    }
}
