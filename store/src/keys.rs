//! The keys of rows. Numbers are big-endian, so that rows sort by them.

use netx_schemas::{DocumentId, NodeId, delivery::SubscriptionId};
use serde::de::DeserializeOwned;

use crate::{Batch, Store, StoreError, Table};

/// Bounds the work of one sweep, so that other tasks get their turn.
pub const SWEPT_ROWS_MAX: usize = 4096;

/// A key, built part by part.
#[derive(Clone, Default)]
pub struct Key(Vec<u8>);

/// What a key can be built of.
pub trait KeyPart {
    /// Adds its bytes.
    fn append_to(self, key: &mut Vec<u8>);
}

impl KeyPart for &[u8] {
    fn append_to(self, key: &mut Vec<u8>) {
        key.extend_from_slice(self);
    }
}

impl KeyPart for u64 {
    fn append_to(self, key: &mut Vec<u8>) {
        key.extend(self.to_be_bytes());
    }
}

impl KeyPart for SubscriptionId {
    fn append_to(self, key: &mut Vec<u8>) {
        self.0.append_to(key);
    }
}

impl KeyPart for NodeId {
    fn append_to(self, key: &mut Vec<u8>) {
        key.extend(self.0);
    }
}

impl KeyPart for DocumentId {
    fn append_to(self, key: &mut Vec<u8>) {
        key.extend(self.0);
    }
}

/// A key of one part.
pub fn key(first: impl KeyPart) -> Key {
    Key(Vec::with_capacity(48)).and(first)
}

impl Key {
    /// Adds a part.
    pub fn and(mut self, part: impl KeyPart) -> Self {
        part.append_to(&mut self.0);
        self
    }
}

impl std::ops::Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Key> for Vec<u8> {
    fn from(key: Key) -> Self {
        key.0
    }
}

/// The number that a key begins with.
pub fn leading_number(key: &[u8]) -> u64 {
    key.first_chunk().copied().map_or(0, u64::from_be_bytes)
}

/// The number that a key ends with.
pub fn trailing_number(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, u64::from_be_bytes)
}

/// The keys of [`Table::Counters`].
pub mod counter {
    /// The hash of the rules by which the stored documents' citations are indexed.
    pub const CITATION_RULES: &[u8] = b"citation rules";
    /// The last publication's number.
    pub const PUBLISHED: &[u8] = b"published";
    /// The last publication that live profiles have been matched against.
    pub const ROUTED: &[u8] = b"routed";
    /// The last serial given to a document or a notice.
    pub const SERIAL: &[u8] = b"serial";
    /// How many records of retractions this node has written.
    pub const RETRACTIONS: &[u8] = b"retractions";
    /// It is there once somebody has searched.
    pub const WORDS: &[u8] = b"words";
    /// The last correction that was routed.
    pub const CORRECTED: &[u8] = b"corrected";
    /// The serial of the last document that was received for an event.
    pub const RECEIVED: &[u8] = b"received";
    /// The spans of publications that repairs could not save.
    pub const LOSSES: &[u8] = b"losses";
    /// It is there while the system's clock is far ahead of the running node's.
    pub const CLOCK_JUMPED: &[u8] = b"clock jumped";
    /// Until when no event is dropped for its age, since a start took over a clock that had jumped.
    pub const SPARED_UNTIL: &[u8] = b"spared until";
    /// It is there from a repair until the subscriptions have been announced again.
    pub const REPAIRED: &[u8] = b"repaired";
    /// When this node last reached another.
    pub const IN_TOUCH: &[u8] = b"in touch";
}

/// Every row of a table.
pub fn all_rows<T: DeserializeOwned>(
    store: &(dyn Store + 'static),
    table: Table,
) -> impl Iterator<Item = Result<T, StoreError>> {
    store.rows(table, &[], &[]).map(|row| row.map(|(_, value)| value))
}

/// Deletes the rows that begin with a prefix, as many as one sweep may. True if none are left.
pub fn delete_prefix(store: &(dyn Store + 'static), table: Table, prefix: &[u8]) -> Result<bool, StoreError> {
    let mut batch = Batch::default();
    for row in store.raw_rows(table, prefix, &[]).take(SWEPT_ROWS_MAX) {
        batch.delete(table, row?.0);
    }
    let is_done = batch.changes.len() < SWEPT_ROWS_MAX;
    store.commit(batch).map(|()| is_done)
}
