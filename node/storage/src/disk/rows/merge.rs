//! A tree's rows, with newer changes laid over them.

use std::{cmp::Ordering, iter};

use bytes::Bytes;

use crate::disk::{
    error::DiskError,
    row::{Change, Key},
};

pub(in crate::disk) type Row = Result<(Key, Bytes), DiskError>;

/// Both are in key order, and so is the result.
pub(super) fn merge(changes: Vec<Change>, older: impl Iterator<Item = Row>) -> impl Iterator<Item = Row> {
    let mut changes = changes.into_iter().peekable();
    let mut older = older.peekable();
    iter::from_fn(move || {
        loop {
            let order = match (changes.peek(), older.peek()) {
                (Some(change), Some(Ok((key, _)))) => change.key.cmp(key),
                (Some(_), None) => Ordering::Less,
                (None, _) | (_, Some(Err(_))) => Ordering::Greater,
            };
            match order {
                Ordering::Greater => return older.next(),
                Ordering::Equal => _ = older.next(),
                Ordering::Less => {}
            }
            if let Change { key, value: Some(value) } = changes.next()? {
                return Some(Ok((key, value)));
            }
        }
    })
}
