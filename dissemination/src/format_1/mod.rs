//! Converts the tables of a data folder of format 1, except those of collections.

mod documents;
mod events;
mod migration;
mod outboxes;
mod records;
mod rows;
mod subscriptions;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use netx_schemas::NodeId;
use netx_store::{
    Batch, Clock, Store, StoreError, Table,
    format_1::OldStore,
    keys::{counter, leading_number},
    micros,
};

use self::migration::Migration;
use crate::{Settings, expiry::Expiry};

/// Their keys and rows have not changed.
const UNCHANGED: [Table; 5] =
    [Table::Node, Table::IdempotencyKeys, Table::Former, Table::Webhooks, Table::DeadLetters];

/// Fills an empty store from one of format 1, for the node with this id. It blocks, and leaves the last sync to its
/// caller. If it fails or is interrupted, start again with an empty store.
///
/// `progress` is told now and then how many steps are done, and of how many.
pub fn migrate(
    old: &dyn OldStore,
    new: &Arc<dyn Store>,
    id: NodeId,
    clock: &Clock,
    settings: Settings,
    retention: Duration,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(), StoreError> {
    let migration =
        Migration::new(old, new, id, clock.now_us(), settings.sealing, micros(retention), progress)?;
    for table in UNCHANGED {
        migration.convert(table, |key, value, batch| {
            batch.changes.push((table, key.into(), Some(value)));
            Ok(())
        })?;
    }
    convert_counters(&migration)?;
    convert_expiries(&migration)?;
    subscriptions::convert(&migration)?;
    records::convert(&migration)?;
    documents::convert(&migration)?;
    outboxes::convert(&migration)?;
    events::convert(&migration)?;
    migration.finish();
    Ok(())
}

fn convert_counters(migration: &Migration<'_>) -> Result<(), StoreError> {
    let mut batch = Batch::default();
    for (old, new) in [
        (counter::PUBLISHED, counter::PUBLISHED),
        (counter::PUBLISHED, counter::SERIAL),
        // When the last correction was is not known, so it is taken to be as late as it can be.
        (counter::PUBLISHED, counter::CORRECTED),
        (counter::ROUTED, counter::ROUTED),
        (counter::IN_TOUCH, counter::IN_TOUCH),
    ] {
        if let Some(number) = migration.load::<u64>(Table::Counters, old)? {
            batch.put(Table::Counters, new, &number);
        }
    }
    migration.new.commit(batch)
}

/// Those of documents are now their segments' business.
fn convert_expiries(migration: &Migration<'_>) -> Result<(), StoreError> {
    migration.convert(Table::Expiries, |key, value, batch| {
        let expiry = match netx_schemas::decode(&value)? {
            rows::Expiry::IdempotencyKey(hash) => Expiry::IdempotencyKey(hash),
            rows::Expiry::Former(id) => Expiry::Former(id),
            rows::Expiry::Reference(_) | rows::Expiry::LogEntry(..) | rows::Expiry::Audience(_) => {
                return Ok(());
            }
        };
        batch.put(Table::Expiries, expiry.key(leading_number(&key)), &expiry);
        Ok(())
    })
}
