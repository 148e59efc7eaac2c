//! Reading a tree that may be damaged, block by block, without changing it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use lsm_tree::{
    CompressionType, InternalValue, SeqNo,
    coding::Decode,
    file::{MAGIC_BYTES, TABLES_FOLDER},
    table::{
        Block, DataBlock,
        block::{BlockType, Header, decoder::ParsedItem},
    },
};
use netx_store::Damage;

use super::listing;
use crate::disk::{
    error::{self, DiskError, noting},
    numbered::NumberedFolder,
    row::Key,
};

/// The files of one tree.
pub(in crate::disk) struct Remains {
    /// Each with what is added to its rows' sequence numbers, if that is known.
    files: Vec<(PathBuf, Option<SeqNo>)>,
}

impl Remains {
    /// Verifies every file, and adds what is wrong to `damage`.
    pub(in crate::disk) fn survey(tree: &Path, damage: &mut Vec<Damage>) -> Result<Self, DiskError> {
        let Some(listed) = noting(listing::read(tree), damage)? else {
            let folder = NumberedFolder::new(tree.join(TABLES_FOLDER), 1);
            let files = folder.list_if_there()?.into_iter().map(|id| (folder.entry(id), None));
            return Ok(Self { files: files.collect() });
        };
        listed.iter().try_for_each(|file| noting(file.verify(), damage).map(drop))?;
        Ok(Self { files: listed.into_iter().map(|file| (file.path, Some(file.base))).collect() })
    }

    /// The latest of each row in the sound blocks. Where a block is lost, an earlier value may show.
    pub(in crate::disk) fn rows(&self, table: u8) -> Result<BTreeMap<Key, Bytes>, DiskError> {
        let mut latest = BTreeMap::new();
        for (path, base) in &self.files {
            let contents = noting(error::read(path), &mut Vec::new())?.unwrap_or_default();
            for InternalValue { key, value } in rows_in(&contents).filter(|row| row.key.user_key[0] == table)
            {
                // Only a file that has not been compacted has rows numbered zero, and those are mostly the newest.
                let unlisted = if key.seqno == 0 { SeqNo::MAX } else { key.seqno };
                let seqno = base.map_or(unlisted, |base| base.saturating_add(key.seqno));
                if latest.get(&key.user_key).is_none_or(|&(known, _)| known <= seqno) {
                    let value = (!key.is_tombstone()).then(|| Bytes::copy_from_slice(&value));
                    latest.insert(Key::from(&key.user_key[..]), (seqno, value));
                }
            }
        }
        Ok(latest.into_iter().filter_map(|(key, (_, value))| Some((key, value?))).collect())
    }
}

fn rows_in(mut rest: &[u8]) -> impl Iterator<Item = InternalValue> {
    let blocks = std::iter::from_fn(move || {
        while !rest.is_empty() {
            if let Some(block) = take_block(&mut rest) {
                return Some(block);
            }
        }
        None
    });
    blocks
        .filter(|block| block.header.block_type == BlockType::Data)
        .map(DataBlock::new)
        .flat_map(|block| Vec::from_iter(block.iter().map(|row| row.materialize(block.as_slice()))))
}

/// Moves past a block if its header is sound, so that no value in it can pass for a block, and otherwise past a byte.
fn take_block(rest: &mut &[u8]) -> Option<Block> {
    let mut start = *rest;
    let header = start.starts_with(&MAGIC_BYTES).then(|| Header::decode_from(&mut { start }).ok()).flatten();
    let bytes = header.map_or(1, |header| Header::serialized_len() + header.data_length as usize);
    *rest = start.get(bytes..).unwrap_or_default();
    let header = header?;
    let is_plain = header.data_length == header.uncompressed_length;
    // Only the file's footer says which it is, and a compressed block may have just the size of its contents.
    let body = start.get(Header::serialized_len()..bytes)?;
    let is_compressed = !is_plain
        || lz4_flex::decompress_into(body, &mut vec![0; body.len()]).is_ok_and(|bytes| bytes == body.len());
    Block::from_reader(&mut start, if is_compressed { CompressionType::Lz4 } else { CompressionType::None })
        .ok()
}
