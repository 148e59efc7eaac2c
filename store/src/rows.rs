//! Conveniences over any store.

use std::ops::Bound;

use bytes::Bytes;
use netx_schemas::decode;
use serde::de::DeserializeOwned;

use crate::{Batch, Store, StoreError, Table};

/// Few enough that a page of the largest rows still fits in memory.
const PAGE_ROWS: usize = 32;

impl dyn Store {
    /// Writes a batch, unless it is empty.
    pub fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        if batch.changes.is_empty() { Ok(()) } else { self.write(batch) }
    }

    /// One row, decoded.
    pub fn load<T: DeserializeOwned>(&self, table: Table, key: &[u8]) -> Result<Option<T>, StoreError> {
        Ok(self.get(table, key)?.map(|value| decode(&value)).transpose()?)
    }

    /// The keys and decoded values of the rows that begin with `prefix`, from `prefix` + `from` on.
    pub fn rows<'a, T: DeserializeOwned>(
        &'a self,
        table: Table,
        prefix: &[u8],
        from: &[u8],
    ) -> impl Iterator<Item = Result<(Bytes, T), StoreError>> + use<'a, T> {
        self.raw_rows(table, prefix, from).map(|row| row.and_then(|(key, value)| Ok((key, decode(&value)?))))
    }

    /// The first of those rows, without reading ahead.
    pub fn first_row<T: DeserializeOwned>(
        &self,
        table: Table,
        prefix: &[u8],
        from: &[u8],
    ) -> Result<Option<(Bytes, T)>, StoreError> {
        let start = [prefix, from].concat();
        let end = end_of(prefix);
        let row = self.scan(table, (Bound::Included(&start), end.as_ref().map(Vec::as_slice)), 1)?.pop();
        row.map(|(key, value)| Ok((key, decode(&value)?))).transpose()
    }

    /// The same rows, undecoded.
    pub fn raw_rows<'a>(
        &'a self,
        table: Table,
        prefix: &[u8],
        from: &[u8],
    ) -> impl Iterator<Item = Result<(Bytes, Bytes), StoreError>> + use<'a> {
        let mut start = Some(Bound::Included([prefix, from].concat()));
        let end = end_of(prefix);
        let page_rows = if table.is_bulky() { 1 } else { PAGE_ROWS };
        let mut page = Vec::new().into_iter();
        std::iter::from_fn(move || {
            if page.len() == 0 {
                let from = start.take()?;
                let range = (from.as_ref().map(Vec::as_slice), end.as_ref().map(Vec::as_slice));
                let rows = match self.scan(table, range, page_rows) {
                    Ok(rows) => rows,
                    Err(error) => return Some(Err(error)),
                };
                start = rows.get(page_rows - 1).map(|(key, _)| Bound::Excluded(key.to_vec()));
                page = rows.into_iter();
            }
            page.next().map(Ok)
        })
    }
}

/// The first key after all those that begin with `prefix`.
fn end_of(prefix: &[u8]) -> Bound<Vec<u8>> {
    match prefix.iter().rposition(|&byte| byte != u8::MAX) {
        Some(last) => Bound::Excluded([&prefix[..last], &[prefix[last] + 1]].concat()),
        None => Bound::Unbounded,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_ends_past_its_trailing_maximal_bytes() {
        assert_eq!(end_of(&[1, 2]), Bound::Excluded(vec![1, 3]));
        assert_eq!(end_of(&[1, 255, 255]), Bound::Excluded(vec![2]));
        assert_eq!(end_of(&[255]), Bound::Unbounded);
        assert_eq!(end_of(&[]), Bound::Unbounded);
    }
}
