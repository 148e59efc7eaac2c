//! Rows that are due to go at a set time.

use netx_rendezvous::Transaction;
use netx_schemas::{DocumentId, delivery::SubscriptionId, encode};
use netx_store::{
    StoreError, Table,
    keys::{SWEPT_ROWS_MAX, delete_prefix, key, leading_number},
};
use serde::{Deserialize, Serialize};

use crate::{DocumentWriter, change::Change};

/// A row of [`Table::Expiries`], whose key begins with the time.
#[derive(Serialize, Deserialize)]
pub(crate) enum Expiry {
    Reference(DocumentId),
    LogEntry(DocumentId, u64),
    Audience(DocumentId),
    IdempotencyKey([u8; 32]),
    Former(SubscriptionId),
}

impl Expiry {
    pub(crate) fn schedule(&self, rows: &mut Transaction<'_>, due_us: u64) {
        rows.put(Table::Expiries, key(due_us).and(&encode(self)[..]), self);
    }
}

impl Change<'_, '_> {
    pub(crate) fn schedule(&mut self, due_us: u64, expiry: &Expiry) {
        expiry.schedule(self.rows, due_us);
    }

    pub(crate) fn schedule_after_retention(&mut self, expiry: &Expiry) {
        self.schedule(self.writer.clock.now_us().saturating_add(self.writer.retention_us), expiry);
    }
}

impl DocumentWriter {
    /// Removes some of what is due. True if that was all.
    pub(crate) fn expire(&self) -> Result<bool, StoreError> {
        let now_us = self.clock.now_us();
        self.change(|change| {
            let mut scheduled = self.store.rows(Table::Expiries, &[], &[]);
            for _ in 0..SWEPT_ROWS_MAX {
                let next = scheduled.next().transpose()?;
                let Some((row, expiry)) = next.filter(|(row, _)| leading_number(row) <= now_us) else {
                    return Ok(true);
                };
                match expiry {
                    Expiry::Reference(id) => change.drop_expired(id)?,
                    Expiry::LogEntry(id, number) => {
                        change.rows.delete(Table::Log, key(number));
                        change.rows.delete(Table::Publications, key(id).and(number));
                    }
                    Expiry::Audience(id) => {
                        let delete = |table| delete_prefix(&*self.store, table, &id.0);
                        if !(self.is_own(id)? || delete(Table::Audiences)? && delete(Table::Trees)?) {
                            break;
                        }
                    }
                    Expiry::IdempotencyKey(hash) => change.rows.delete(Table::IdempotencyKeys, hash),
                    Expiry::Former(id) => change.rows.delete(Table::Former, key(id)),
                }
                change.rows.delete(Table::Expiries, row);
            }
            Ok(false)
        })
    }
}
