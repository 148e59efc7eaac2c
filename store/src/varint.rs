//! Lists of numbers in few bytes: LEB128 for single ones, and bit packing for long runs.

use bitpacking::{BitPacker, BitPacker4x};

const RUN: usize = BitPacker4x::BLOCK_LEN;
const BITS_MAX: u8 = 16;

pub(crate) fn put(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[inline]
pub(crate) fn take(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Adds numbers of at most 16 bits.
pub(crate) fn put_all(bytes: &mut Vec<u8>, numbers: &[u32]) {
    let (runs, rest) = numbers.as_chunks::<RUN>();
    let packer = BitPacker4x::new();
    for run in runs {
        let bits = packer.num_bits(run);
        bytes.push(bits);
        let start = bytes.len();
        bytes.resize(start + BitPacker4x::compressed_block_size(bits), 0);
        packer.compress(run, &mut bytes[start..], bits);
    }
    rest.iter().for_each(|&number| put(bytes, number.into()));
}

/// Adds `count` numbers to some others, and returns the new ones.
pub(crate) fn take_all<'n>(bytes: &mut &[u8], count: usize, all: &'n mut Vec<u32>) -> Option<&'n mut [u32]> {
    let start = all.len();
    all.resize(start + count, 0);
    let numbers = &mut all[start..];
    let (runs, rest) = numbers.as_chunks_mut::<RUN>();
    let packer = BitPacker4x::new();
    for run in runs {
        let bits = bytes.split_off_first().copied().filter(|&bits| bits <= BITS_MAX)?;
        packer.decompress(bytes.split_off(..BitPacker4x::compressed_block_size(bits))?, run, bits);
    }
    for number in rest {
        *number = u16::try_from(take(bytes)?).ok()?.into();
    }
    Some(numbers)
}
