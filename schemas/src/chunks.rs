//! A large document as chunks, each of which can be checked against the document's id on its own.
//!
//! BLAKE3 is a Merkle tree, so the id already commits to every aligned chunk, and no second hash is needed.

use blake3::hazmat::{ChainingValue, HasherExt, Mode, merge_subtrees_non_root, merge_subtrees_root};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::DocumentId;

/// The size of every chunk but the last.
pub const CHUNK_BYTES: usize = 64 << 10;

/// A document larger than this travels in chunks.
pub const WHOLE_BYTES_MAX: usize = 4 * CHUNK_BYTES;

/// The hashes of a document's chunks: one level of the tree under its id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline(Bytes);

fn hash(index: usize, chunk: &[u8]) -> ChainingValue {
    blake3::Hasher::new().set_input_offset((index * CHUNK_BYTES) as u64).update(chunk).finalize_non_root()
}

/// The hashes of the two subtrees over two or more chunks.
fn halves(hashes: &[ChainingValue]) -> [ChainingValue; 2] {
    let (left, right) = hashes.split_at(hashes.len().next_power_of_two() / 2);
    [left, right].map(|half| match half {
        &[only] => only,
        _ => {
            let [left, right] = halves(half);
            merge_subtrees_non_root(&left, &right, Mode::Hash)
        }
    })
}

impl Outline {
    /// The outline of a document of more than one chunk.
    pub fn of(body: &[u8]) -> Self {
        Self(body.chunks(CHUNK_BYTES).enumerate().flat_map(|(index, chunk)| hash(index, chunk)).collect())
    }

    fn hashes(&self) -> &[ChainingValue] {
        self.0.as_chunks().0
    }

    /// How many chunks there are.
    pub fn chunks(&self) -> usize {
        self.hashes().len()
    }

    /// Whether these hashes make up an id.
    pub fn leads_to(&self, id: DocumentId) -> bool {
        self.chunks() >= 2 && self.0.len() == size_of_val(self.hashes()) && {
            let [left, right] = halves(self.hashes());
            merge_subtrees_root(&left, &right, Mode::Hash) == id.0
        }
    }

    /// Whether these bytes are that chunk.
    pub fn admits(&self, index: usize, chunk: &[u8]) -> bool {
        let shortest = if self.chunks().checked_sub(1) == Some(index) { 1 } else { CHUNK_BYTES };
        (shortest..=CHUNK_BYTES).contains(&chunk.len())
            && self.hashes().get(index).is_some_and(|&expected| expected == hash(index, chunk))
    }
}

/// Asks for one chunk. A node that is itself still receiving the document answers when it has it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ReadChunk {
    /// The document.
    pub id: DocumentId,
    /// How many chunks it has.
    pub chunks: usize,
    /// Which of them, from 0.
    pub index: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_ties_each_chunk_to_the_id_and_to_its_place() {
        for bytes in [CHUNK_BYTES + 1, 4 * CHUNK_BYTES, 5 * CHUNK_BYTES - 7, 11 * CHUNK_BYTES + 1024] {
            let body: Vec<u8> = (0..bytes).map(|at| (at % 251) as u8).collect();
            let outline = Outline::of(&body);
            assert!(outline.leads_to(DocumentId::of(&body)) && !outline.leads_to(DocumentId::of(&body[1..])));
            assert!(!outline.admits(usize::MAX, &body[..CHUNK_BYTES]));
            for (index, chunk) in body.chunks(CHUNK_BYTES).enumerate() {
                let mut altered = chunk.to_vec();
                altered[0] ^= 1;
                assert!(outline.admits(index, chunk));
                assert!(!outline.admits(index, &altered) && !outline.admits(index + 1, chunk));
                assert!(!outline.admits(index, &chunk[1..]) && !outline.admits(index, &body));
            }
        }
    }

    #[test]
    fn a_malformed_outline_leads_nowhere() {
        for bytes in [0, 32, 65] {
            assert!(!Outline(vec![0; bytes].into()).leads_to(DocumentId([0; 32])));
        }
    }
}
