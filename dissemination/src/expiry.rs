//! Rows that are due to go at a set time.

use netx_schemas::{DocumentId, delivery::SubscriptionId, encode};
use netx_store::{
    Store, StoreError, Table, Transaction,
    documents::Retraction,
    keys::{Key, SWEPT_ROWS_MAX, key},
};
use serde::{Deserialize, Serialize};

use crate::{citations, schedule::due};

/// A row of [`Table::Expiries`], whose key begins with the time.
#[derive(Serialize, Deserialize)]
pub(crate) enum Expiry {
    Withdrawal(u64),
    IdempotencyKey([u8; 32]),
    Former(SubscriptionId),
    Substitute(u64),
    Retracted(Retraction),
    Citations(citations::Key),
    Told(SubscriptionId, DocumentId),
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
pub(crate) fn expire(
    store: &(dyn Store + 'static),
    rows: &mut Transaction<'_>,
    now_us: u64,
) -> Result<bool, StoreError> {
    let mut due = due(store, Table::Expiries, now_us);
    for row in due.by_ref().take(SWEPT_ROWS_MAX) {
        let (row, expiry) = row?;
        match expiry {
            Expiry::Withdrawal(number) => rows.delete(Table::Withdrawals, key(number)),
            Expiry::IdempotencyKey(hash) => rows.delete(Table::IdempotencyKeys, hash),
            Expiry::Former(id) => rows.delete(Table::Former, key(id)),
            Expiry::Substitute(number) => rows.delete(Table::Substitutes, key(number)),
            Expiry::Retracted(Retraction { id, publisher, before, mark }) => {
                let row = key(publisher).and(id).and(mark as u64);
                // A later one has an expiry of its own.
                if rows.load::<Retraction>(Table::Retracted, &row)?.is_some_and(|it| it.before <= before) {
                    rows.delete(Table::Retracted, row);
                }
            }
            Expiry::Citations(key) => citations::index::expire(rows, key, now_us)?,
            Expiry::Told(subscription, id) => rows.delete(Table::Told, key(subscription).and(id)),
        }
        rows.delete(Table::Expiries, row);
    }
    Ok(due.next().is_none())
}
