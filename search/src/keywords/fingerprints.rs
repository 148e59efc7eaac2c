//! Short stand-ins for ids, for a receiver that has the ids themselves.

use std::ops::Range;

use netx_schemas::{
    DocumentId,
    words::{Fingerprints, Scored},
};

/// Fingerprints this long are taken at their word. Lists of the largest size confuse two once in 400 million.
pub const FULL_BITS: u8 = 64;

fn fingerprint(id: DocumentId, bits: u8) -> u64 {
    let (words, _) = id.0.as_chunks();
    u64::from_be_bytes(words[0]) >> (FULL_BITS - bits.clamp(1, FULL_BITS))
}

/// The fingerprints of ids, which are in order.
pub fn of(ids: impl IntoIterator<Item = DocumentId>, bits: u8) -> Fingerprints {
    Fingerprints { bits, gaps: gaps(ids.into_iter().map(|id| fingerprint(id, bits))).collect() }
}

/// Numbers that are in order, each as its distance from the one before.
pub(super) fn gaps(numbers: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    numbers.scan(0, |last, number| Some(number.wrapping_sub(std::mem::replace(last, number))))
}

/// The numbers again. They stop where a peer's would overflow, so they are in order.
pub(super) fn sums(gaps: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    gaps.scan(0u64, |sum, gap| sum.checked_add(gap).inspect(|&next| *sum = next))
}

/// Each fingerprint, with the part of a set in the order of ids that has it.
pub(super) fn find<'a>(
    fingerprints: &'a Fingerprints,
    set: &'a [Scored],
) -> impl Iterator<Item = (u64, Range<usize>)> {
    sums(fingerprints.gaps.iter().copied()).map(|wanted| {
        let start = set.partition_point(|item| fingerprint(item.id, fingerprints.bits) < wanted);
        (wanted, start..set.partition_point(|item| fingerprint(item.id, fingerprints.bits) <= wanted))
    })
}

/// The first and last id that a full fingerprint can stand for.
pub(super) fn span(fingerprint: u64) -> [DocumentId; 2] {
    [0, u8::MAX].map(|filler| {
        let mut id = [filler; 32];
        id[..8].copy_from_slice(&fingerprint.to_be_bytes());
        DocumentId(id)
    })
}

/// A hash of a set of ids, from bytes that no fingerprint has. That of a union is the XOR of its parts'.
pub(super) fn digest(ids: impl IntoIterator<Item = DocumentId>) -> u64 {
    ids.into_iter().fold(0, |digest, id| digest ^ u64::from_le_bytes(id.0.as_chunks().0[3]))
}
