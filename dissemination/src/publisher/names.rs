//! The element and attribute names in this node's documents, which say what profiles it must read.

use std::collections::BTreeMap;

use netx_signature::Name;
use netx_store::{
    Batch, Store, StoreError, Table, Transaction,
    keys::{all_rows, key},
};
use serde::{Deserialize, Serialize};

/// With its name, a row of [`Table::Names`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Use {
    /// The first publication that has it.
    pub(crate) first: u64,
    /// After this, nothing that has it can be delivered or corrected.
    pub(crate) until_us: u64,
}

pub(super) struct Names {
    uses: BTreeMap<Name, Use>,
    /// No use ends before this.
    next_end_us: u64,
}

impl Names {
    pub(super) fn load(store: &(dyn Store + 'static)) -> Result<Self, StoreError> {
        Ok(Self { uses: all_rows(store, Table::Names).collect::<Result<_, _>>()?, next_end_us: 0 })
    }

    pub(super) fn first_use(&self, name: Name) -> Option<u64> {
        self.uses.get(&name).map(|it| it.first)
    }

    pub(super) fn note(&mut self, rows: &mut Transaction<'_>, names: &[Name], number: u64, until_us: u64) {
        for &name in names {
            let known = self.uses.entry(name).or_insert(Use { first: number, until_us: 0 });
            if known.until_us < until_us || known.first > number {
                known.first = known.first.min(number);
                // With some to spare, so that it is seldom written.
                known.until_us = known.until_us.max(until_us.saturating_add((until_us - number) / 4));
                self.next_end_us = self.next_end_us.min(known.until_us);
                rows.put(Table::Names, key(name.0), &(name, *known));
            }
        }
    }

    /// Forgets the names whose use has ended, and returns them.
    pub(super) fn sweep(&mut self, now_us: u64, batch: &mut Batch) -> Vec<Name> {
        if now_us < self.next_end_us {
            return Vec::new();
        }
        let ended =
            Vec::from_iter(self.uses.extract_if(.., |_, it| it.until_us <= now_us).map(|(name, _)| name));
        ended.iter().for_each(|name| batch.delete(Table::Names, key(name.0)));
        self.next_end_us = self.uses.values().map(|it| it.until_us).min().unwrap_or(u64::MAX);
        ended
    }
}
