//! The overlay's records.
//!
//! Those of profiles, mailboxes and rosters are signed, sealed and keyed just as they were, so they are copied. The rest
//! spoke of single documents, and their authors announce segments in their place.

use netx_schemas::{
    Signed,
    shard::{Prefix, Record, Slot, Topic},
};
use netx_store::{StoreError, Table, Transaction};
use serde::de::DeserializeOwned;

use super::migration::Migration;
use crate::subscriber::chores::Chore;

/// The tags of the profile directory, profiles, mailboxes and rosters, which are the same in both formats.
const KEPT_TOPICS: [u32; 4] = [0, 1, 5, 6];

/// The roster of the nodes that had documents.
const PUBLISHERS: Slot = Slot::from_pair(0, 0);

/// What a row begins with.
fn front<T: DeserializeOwned>(row: &[u8]) -> Result<T, StoreError> {
    let front = postcard::take_from_bytes(row).map(|(front, _)| front);
    front.map_err(|cause| StoreError::Failed(format!("a record of format 1 is damaged: {cause}")))
}

pub(super) fn convert(migration: &Migration<'_>) -> Result<(), StoreError> {
    migration.convert(Table::Leases, |key, value, batch| {
        if KEPT_TOPICS.contains(&front(&value)?) {
            batch.changes.push((Table::Leases, key.into(), Some(value)));
        }
        Ok(())
    })?;
    migration.convert(Table::Records, |key, value, batch| {
        let (_, topic): (Prefix, u32) = front(&value)?;
        if !KEPT_TOPICS.contains(&topic) {
            return Ok(());
        }
        let (_, Signed { author, content, .. }): (Prefix, Signed<Record>) = front(&value)?;
        if (content.topic, content.slot) == (Topic::Rosters, PUBLISHERS) {
            return Ok(());
        }
        if author == migration.id && content.topic == Topic::ProfileDirectory {
            // Its last profile may be gone already, or be one that has ended and will run out.
            let chore = Chore::Directory(content.slot.name());
            let mut rows = Transaction::new(&**migration.new);
            chore.schedule(&mut rows, 0);
            chore.schedule_after_retention(&mut rows, migration.now_us);
            batch.changes.extend(rows.into_batch().changes);
        }
        batch.changes.push((Table::Records, key.into(), Some(value)));
        Ok(())
    })
}
