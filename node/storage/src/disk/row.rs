//! Rows as the store keeps them: all tables in one order of keys.

use std::ops::{Bound, Range};

use bytes::Bytes;
use lsm_tree::Slice;
use netx_store::{Batch, KeyRange};

use super::error::DiskError;

/// lsm-tree's limit, less the table's number.
pub(super) const KEY_BYTES_MAX: usize = u16::MAX as usize - 1;
/// The journal uses the next length to mark a deletion.
pub(super) const VALUE_BYTES_MAX: usize = u32::MAX as usize - 1;
/// What a row takes in memory besides its bytes: its share of a half-full B-tree node, and its allocations.
const ROW_OVERHEAD_BYTES: usize = 160;

/// A table's number and then a row's key. A short one takes no allocation.
pub(crate) type Key = Slice;

/// A row that is set, or with no value deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub(super) key: Key,
    pub(super) value: Option<Bytes>,
}

impl Change {
    /// None if no table could have such a row.
    pub(crate) fn checked(key: &[u8], value: Option<Bytes>) -> Option<Self> {
        let (&table, rest) = key.split_first()?;
        let fits = rest.len() <= KEY_BYTES_MAX && value_bytes(&value) <= VALUE_BYTES_MAX;
        (fits && table < u8::MAX).then(|| Self { key: key.into(), value })
    }

    pub(super) fn all_of(batch: Batch) -> Result<Vec<Self>, DiskError> {
        let changes = batch.changes.into_iter().map(|(table, row, value)| match value_bytes(&value) {
            ..=VALUE_BYTES_MAX => Ok(Self { key: key(table as u8, &row)?, value }),
            bytes => Err(DiskError::ValueTooLong(bytes)),
        });
        changes.collect()
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        memory_bytes(&self.key, &self.value)
    }
}

pub(super) fn value_bytes(value: &Option<Bytes>) -> usize {
    value.as_ref().map_or(0, Bytes::len)
}

pub(super) fn memory_bytes(key: &Key, value: &Option<Bytes>) -> usize {
    ROW_OVERHEAD_BYTES + key.len() + value_bytes(value)
}

pub(super) fn key(table: u8, row: &[u8]) -> Result<Key, DiskError> {
    let mut short = [table; 64];
    match short.get_mut(1..=row.len()) {
        Some(rest) => {
            rest.copy_from_slice(row);
            Ok(short[..=row.len()].into())
        }
        None if row.len() <= KEY_BYTES_MAX => Ok([&[table], row].concat().into()),
        None => Err(DiskError::KeyTooLong(row.len())),
    }
}

/// All the keys of a table.
pub(super) fn keys_of(table: u8) -> Range<Key> {
    [table].into()..[table + 1].into()
}

/// The same keys as `bounds`. The start may lie past the end.
pub(super) fn range(table: u8, bounds: KeyRange<'_>) -> Result<Range<Key>, DiskError> {
    let mut range = keys_of(table);
    match bounds.0 {
        Bound::Included(row) => range.start = key(table, row)?,
        Bound::Excluded(row) => range.start = successor(&key(table, row)?),
        Bound::Unbounded => {}
    }
    match bounds.1 {
        Bound::Included(row) => range.end = successor(&key(table, row)?),
        Bound::Excluded(row) => range.end = key(table, row)?,
        Bound::Unbounded => {}
    }
    Ok(range)
}

/// The next key that there can be.
fn successor(key: &Key) -> Key {
    if key.len() <= KEY_BYTES_MAX {
        return [key, &[0][..]].concat().into();
    }
    // No table is numbered 255.
    let last = key.iter().rposition(|&byte| byte < u8::MAX).unwrap_or(0);
    [&key[..last], &[key[last] + 1]].concat().into()
}
