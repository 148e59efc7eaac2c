//! Inverted lists in blocks, such that one read finds any key's list.
//!
//! A block has the keys that hash to it. Each is followed by its number of documents and their entries: the
//! gap from the document before, and whatever else the list has, as varints.

use bytes::Bytes;
use netx_store::StoreError;
use serde::{Serialize, de::DeserializeOwned};

/// This many entries make a block of a few kilobytes.
const ENTRIES_PER_BLOCK: usize = 1024;

/// One to one, and even in its high bits whatever the keys are.
fn scatter(key: u64) -> u64 {
    (key ^ key >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn block_of_scattered(scattered: u64, blocks: u32) -> u32 {
    ((u128::from(scattered) * u128::from(blocks)) >> 64) as u32
}

/// Which of so many blocks has a key.
pub(super) fn block_of(key: u64, blocks: u32) -> u32 {
    block_of_scattered(scatter(key), blocks)
}

fn append(bytes: &mut Vec<u8>, value: &impl Serialize) {
    *bytes = postcard::to_extend(value, std::mem::take(bytes)).expect("numbers and bytes always encode");
}

/// Lists in the making. `T` is what an entry has besides its document.
pub(super) struct Lists<T>(Vec<(u64, u32, T)>);

impl<T: Serialize + Copy> Lists<T> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn add(&mut self, key: u64, document: u32, detail: T) {
        self.0.push((scatter(key), document, detail));
    }

    /// There is at least one block.
    pub(super) fn into_blocks(mut self) -> Vec<Bytes> {
        self.0.sort_unstable_by_key(|&(scattered, document, _)| (scattered, document));
        let mut blocks = vec![Vec::new(); 1 + self.0.len() / ENTRIES_PER_BLOCK];
        let mut entries = Vec::new();
        let count = blocks.len() as u32;
        for list in self.0.chunk_by(|a, b| a.0 == b.0) {
            entries.clear();
            let mut last = 0;
            for &(_, document, detail) in list {
                append(&mut entries, &(document - std::mem::replace(&mut last, document), detail));
            }
            let block = &mut blocks[block_of_scattered(list[0].0, count) as usize];
            append(block, &(list[0].0.to_le_bytes(), list.len() as u32, entries.len() as u32));
            block.extend(&entries);
        }
        blocks.into_iter().map(Bytes::from).collect()
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> StoreError {
    StoreError::Failed(format!("a collection's index is damaged: {cause}"))
}

/// A key's number of documents and their entries, from its block.
pub(super) fn find(mut block: &[u8], key: u64) -> Result<(u32, &[u8]), StoreError> {
    while !block.is_empty() {
        let ((scattered, documents, bytes), rest) =
            postcard::take_from_bytes::<([u8; 8], u32, u32)>(block).map_err(damaged)?;
        let (entries, rest) =
            rest.split_at_checked(bytes as usize).ok_or_else(|| damaged("a list is cut short"))?;
        if u64::from_le_bytes(scattered) == scatter(key) {
            return Ok((documents, entries));
        }
        block = rest;
    }
    Ok((0, &[]))
}

/// A key's list, from its block.
pub(super) fn read<T: DeserializeOwned>(block: &[u8], key: u64) -> Result<Vec<(u32, T)>, StoreError> {
    let (count, mut entries) = find(block, key)?;
    let mut list = Vec::with_capacity(entries.len().min(count as usize));
    let mut document = 0_u32;
    while !entries.is_empty() {
        let ((gap, detail), rest) = postcard::take_from_bytes(entries).map_err(damaged)?;
        document = document.saturating_add(gap);
        entries = rest;
        list.push((document, detail));
    }
    Ok(list)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_gives_its_list_and_a_damaged_block_an_error() {
        let mut lists = Lists::new();
        let multiples = |key: u64| (0..3000).filter(move |&document| u64::from(document) % key == 0);
        for key in 1..500 {
            multiples(key).rev().for_each(|document| lists.add(key, document, document + 7));
        }
        let blocks = lists.into_blocks();
        let block = |key| &blocks[block_of(key, blocks.len() as u32) as usize];
        for key in 1..500 {
            assert_eq!(read(block(key), key), Ok(multiples(key).map(|it| (it, it + 7)).collect()));
        }
        assert_eq!(read::<u32>(block(500), 500), Ok(Vec::new()));
        assert!(read::<u32>(&block(1)[..block(1).len() - 1], 0).is_err());
    }
}
