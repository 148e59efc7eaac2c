//! Rows that are due to go at a set time.

use netx_schemas::{DocumentId, NodeId, delivery::SubscriptionId, encode};
use netx_store::{
    Batch, Store, StoreError, Table, Transaction,
    keys::{Key, SWEPT_ROWS_MAX, key},
};
use serde::{Deserialize, Serialize};

use crate::schedule::due;

/// A row of [`Table::Expiries`], whose key begins with the time.
#[derive(Serialize, Deserialize)]
pub(crate) enum Expiry {
    Withdrawal(u64),
    IdempotencyKey([u8; 32]),
    Former(SubscriptionId),
    Substitute(u64),
    Retracted(NodeId, DocumentId),
}

impl Expiry {
    pub(crate) fn key(&self, due_us: u64) -> Key {
        key(due_us).and(&encode(self)[..])
    }

    pub(crate) fn schedule(&self, rows: &mut Transaction<'_>, due_us: u64) {
        rows.put(Table::Expiries, self.key(due_us), self);
    }
}

/// Removes some of what is due. True if that was all.
pub(crate) fn expire(store: &(dyn Store + 'static), now_us: u64) -> Result<bool, StoreError> {
    let mut batch = Batch::default();
    for row in due(store, Table::Expiries, now_us).take(SWEPT_ROWS_MAX) {
        let (row, expiry) = row?;
        match expiry {
            Expiry::Withdrawal(number) => batch.delete(Table::Withdrawals, key(number)),
            Expiry::IdempotencyKey(hash) => batch.delete(Table::IdempotencyKeys, hash),
            Expiry::Former(id) => batch.delete(Table::Former, key(id)),
            Expiry::Substitute(number) => batch.delete(Table::Substitutes, key(number)),
            Expiry::Retracted(publisher, id) => batch.delete(Table::Retracted, key(publisher).and(id)),
        }
        batch.delete(Table::Expiries, row);
    }
    let is_done = batch.changes.len() < 2 * SWEPT_ROWS_MAX;
    store.commit(batch).map(|()| is_done)
}
