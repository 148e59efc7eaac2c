//! Sessions, and their entries, which were a row each.

use netx_schemas::{NodeId, Signed, decode, delivery::Publication};
use netx_store::{Batch, StoreError, Table, format_1::OldTable, keys::key};

use super::{
    migration::{BATCH_ROWS, Migration},
    rows,
};
use crate::{
    publisher::{
        Offsets,
        chunk::{Chunk, Expiring},
    },
    schedule::after_end,
};

/// A chunk counts as filled with its last entry, so retention takes the others up to this much later.
const CHUNK_SPAN_US: u64 = 60_000_000;

pub(super) fn convert(migration: &Migration<'_>) -> Result<(), StoreError> {
    migration.convert(Table::Sessions, |_, value, batch| {
        let (node, rows::Offsets { head, acknowledged, deposited, floor, pruned }): (NodeId, _) =
            decode(&value)?;
        let offsets = Offsets { head, acknowledged, deposited, floor, contact_us: migration.now_us };
        batch.put(Table::Sessions, node.0, &(node, offsets));
        pruned.into_iter().for_each(|(id, count)| batch.put(Table::Lapsed, key(node).and(id), &count));
        convert_entries(migration, node)
    })
}

fn convert_entries(migration: &Migration<'_>, node: NodeId) -> Result<(), StoreError> {
    let mut open: Option<(Chunk, u64)> = None;
    for row in migration.rows(Table::Outbox.into(), &node.0) {
        let (_, rows::OutboxEntry { header, number, filled_us }) = row?;
        let is_ended = |(chunk, began_us): &mut (Chunk, u64)| {
            chunk.last != header.previous()
                || chunk.last.incarnation != header.position.incarnation
                || chunk.entries.len() == BATCH_ROWS
                || began_us.abs_diff(filled_us) > CHUNK_SPAN_US
        };
        if let Some((chunk, _)) = open.take_if(is_ended) {
            write(migration, node, &chunk)?;
        }
        let (chunk, _) = open.get_or_insert_with(|| (Chunk::after(header.previous(), filled_us), filled_us));
        // What is not in the log has ended.
        let logged: Option<Signed<Publication>> = migration.load(OldTable::LOG, &key(number))?;
        let expires_us = logged.map_or(Some(0), |signed| signed.content.expires_us);
        chunk.push(header.position.incarnation, number, expires_us, header.addressees);
        chunk.filled_us = chunk.filled_us.max(filled_us);
        migration.step();
    }
    open.map_or(Ok(()), |(chunk, _)| write(migration, node, &chunk))
}

fn write(migration: &Migration<'_>, node: NodeId, chunk: &Chunk) -> Result<(), StoreError> {
    let mut batch = Batch::default();
    batch.put(Table::Outbox, chunk.key(node), chunk);
    if let Some(end_us) = chunk.first_end_us() {
        let expiring = Expiring { filled_us: chunk.filled_us, chunks: vec![(node, chunk.last.count)] };
        expiring.schedule(&mut batch, after_end(migration.now_us, end_us), migration.retention_us);
    }
    migration.new.commit(batch)
}
