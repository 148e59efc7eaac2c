//! An outbox's entries as they are stored.

use netx_schemas::{
    NodeId,
    delivery::{Addressees, DeliveryHeader, Position},
};
use netx_store::{
    Batch, Table,
    keys::{Key, key},
};
use serde::{Deserialize, Serialize};

use crate::schedule::key_at;

/// A row of [`Table::Outbox`]: the positions that one pass filled for one node. One whose entry has been pruned is
/// blank, and delivers nothing.
#[derive(Serialize, Deserialize)]
pub(crate) struct Chunk {
    /// The position before its first.
    pub(crate) previous: Position,
    /// All its positions have this one's incarnation.
    pub(crate) last: Position,
    pub(crate) filled_us: u64,
    pub(crate) entries: Vec<StoredEntry>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredEntry {
    pub(crate) count: u64,
    pub(crate) number: u64,
    pub(crate) expires_us: Option<u64>,
    pub(crate) addressees: Addressees,
}

/// One position of an outbox.
pub(super) struct OutboxEntry {
    pub(super) header: DeliveryHeader,
    /// No publication has zero, which a blank has.
    pub(super) number: u64,
}

/// A row of [`Table::OutboxExpiries`]: chunks that were filled together, each named by its last count.
#[derive(Serialize, Deserialize)]
pub(crate) struct Expiring {
    pub(crate) filled_us: u64,
    pub(crate) chunks: Vec<(NodeId, u64)>,
}

impl Expiring {
    /// Has them visited at a time, unless retention will have taken them.
    pub(crate) fn schedule(&self, batch: &mut Batch, due_us: u64, retention_us: u64) {
        if !self.chunks.is_empty() && due_us < self.filled_us.saturating_add(retention_us) {
            batch.put(Table::OutboxExpiries, key_at(due_us, self), self);
        }
    }
}

impl Chunk {
    /// One with no positions yet.
    pub(crate) fn after(previous: Position, filled_us: u64) -> Self {
        Self { previous, last: previous, filled_us, entries: Vec::new() }
    }

    pub(crate) fn key(&self, node: NodeId) -> Key {
        key(node).and(self.last.count)
    }

    /// Fills the next position.
    pub(crate) fn push(
        &mut self,
        incarnation: u64,
        number: u64,
        expires_us: Option<u64>,
        addressees: Addressees,
    ) {
        self.last = Position { count: self.last.count + 1, incarnation };
        self.entries.push(StoredEntry { count: self.last.count, number, expires_us, addressees });
    }

    /// When the first of its documents expires, if any does.
    pub(crate) fn first_end_us(&self) -> Option<u64> {
        self.entries.iter().filter_map(|entry| entry.expires_us).min()
    }

    /// Its positions after a count, blank or not.
    pub(super) fn into_entries(self, after: u64) -> impl Iterator<Item = OutboxEntry> {
        let Self { previous, last, entries, .. } = self;
        let mut stored = entries.into_iter().filter(move |entry| entry.count > after).peekable();
        (previous.count.max(after) + 1..=last.count).map(move |count| {
            let entry = stored.next_if(|entry| entry.count == count);
            let (number, addressees) =
                entry.map(|entry| (entry.number, entry.addressees)).unwrap_or_default();
            let follows = if count == previous.count + 1 { previous.incarnation } else { last.incarnation };
            OutboxEntry {
                header: DeliveryHeader { position: Position { count, ..last }, follows, addressees },
                number,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_follow_each_other_across_pruned_entries() {
        let previous = Position { count: 10, incarnation: 1 };
        let chunk = || {
            let mut chunk = Chunk::after(previous, 0);
            (101..=104).for_each(|number| chunk.push(2, number, None, Addressees::default()));
            chunk.entries.retain(|entry| entry.number == 102);
            chunk
        };
        let all = Vec::from_iter(chunk().into_entries(0));
        assert!(all.iter().map(|entry| entry.number).eq([0, 102, 0, 0]));
        assert_eq!(all[0].header.previous(), previous);
        assert!(all.windows(2).all(|pair| pair[1].header.previous() == pair[0].header.position));
        assert!(
            chunk()
                .into_entries(12)
                .map(|entry| entry.header)
                .eq(all[2..].iter().map(|it| it.header.clone()))
        );
    }
}
