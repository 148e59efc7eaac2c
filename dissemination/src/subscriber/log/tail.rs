//! The received documents that are not sealed yet: a row for each transaction, which is also in memory.

use std::collections::BTreeMap;

use bytes::Bytes;
use netx_schemas::delivery::Publication;
use netx_store::{Store, StoreError, Table, keys::leading_number};

/// What a document takes in memory besides its bytes.
const OVERHEAD_BYTES: usize = 64;

/// A received document, which all the subscriptions that got it share.
pub(crate) struct Received {
    pub(crate) publication: Publication,
    pub(crate) body: Bytes,
}

/// A serial, and a publication with its body after it.
pub(super) type Item = (u64, Bytes);

fn damaged() -> StoreError {
    StoreError::Failed("a received document is damaged".into())
}

impl Received {
    pub(super) fn read(item: &Bytes) -> Result<Self, StoreError> {
        let (publication, body) = postcard::take_from_bytes(item).map_err(|_| damaged())?;
        Ok(Self { publication, body: item.slice_ref(body) })
    }
}

/// A row of [`Table::Received`] in the making. Each item follows its serial and its length.
#[derive(Default)]
pub(super) struct RowWriter(Vec<u8>);

impl RowWriter {
    pub(super) fn reserve(&mut self, bytes: usize) {
        self.0.reserve(bytes);
    }

    /// Returns the item's length.
    pub(super) fn add(&mut self, serial: u64, publication: &Publication, body: &[u8]) -> u64 {
        let mut row = std::mem::take(&mut self.0);
        row.extend([serial.to_le_bytes(), [0; 8]].as_flattened());
        let start = row.len();
        self.0 = postcard::to_extend(publication, row).expect("a vector has room");
        self.0.extend_from_slice(body);
        let length = (self.0.len() - start) as u64;
        self.0[start - 8..start].copy_from_slice(&length.to_le_bytes());
        length
    }

    pub(super) fn finish(self) -> Bytes {
        self.0.into_boxed_slice().into()
    }
}

/// Views of a row.
pub(super) fn items(row: &Bytes) -> Result<Vec<Item>, StoreError> {
    let take_number = |rest: &mut &[u8]| Some(u64::from_le_bytes(*rest.split_off(..8)?.first_chunk()?));
    let take_item = |rest: &mut &[u8]| {
        let serial = take_number(rest)?;
        let length = usize::try_from(take_number(rest)?).ok()?;
        Some((serial, row.slice_ref(rest.split_off(..length)?)))
    };
    let mut rest = &row[..];
    let mut items = Vec::new();
    while !rest.is_empty() {
        items.push(take_item(&mut rest).ok_or_else(damaged)?);
    }
    Ok(items)
}

fn weight(items: &[Item]) -> usize {
    items.iter().map(|(_, bytes)| OVERHEAD_BYTES + bytes.len()).sum()
}

#[derive(Default)]
pub(super) struct Tail {
    /// By their last serials.
    rows: BTreeMap<u64, Vec<Item>>,
    bytes: usize,
}

impl Tail {
    pub(super) fn load(store: &(dyn Store + 'static)) -> Result<Self, StoreError> {
        let mut tail = Self::default();
        for row in store.raw_rows(Table::Received, &[], &[]) {
            let (key, row) = row?;
            tail.push(leading_number(&key), items(&row)?);
        }
        Ok(tail)
    }

    /// The memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn push(&mut self, last: u64, items: Vec<Item>) {
        self.bytes += weight(&items);
        self.rows.insert(last, items);
    }

    pub(super) fn has_row(&self, last: u64) -> bool {
        self.rows.contains_key(&last)
    }

    pub(super) fn remove(&mut self, last: u64) {
        self.bytes -= self.rows.remove(&last).map_or(0, |items| weight(&items));
    }

    pub(super) fn get(&self, serial: u64) -> Option<&Bytes> {
        let (_, items) = self.rows.range(serial..).next()?;
        items.binary_search_by_key(&serial, |&(serial, _)| serial).ok().map(|at| &items[at].1)
    }

    /// The items of the first rows, up to about a size.
    pub(super) fn front(&self, bytes_max: usize) -> Vec<Item> {
        let mut front = Vec::new();
        let mut bytes = 0;
        for items in self.rows.values() {
            front.extend_from_slice(items);
            bytes += weight(items);
            if bytes >= bytes_max {
                break;
            }
        }
        front
    }

    /// The keys of the rows up to a serial.
    pub(super) fn rows_through(&self, serial: u64) -> Vec<u64> {
        self.rows.range(..=serial).map(|(&last, _)| last).collect()
    }
}
