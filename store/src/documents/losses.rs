//! The spans of this node's publications that repairs could not save, so that whoever is owed one gets a gap.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Batch, Store, StoreError, Table, keys::counter};

/// Some publications between two numbers are lost.
#[derive(Serialize, Deserialize)]
pub struct Loss {
    /// The least number that one can have had.
    pub first: u64,
    /// The greatest.
    pub last: u64,
    /// After this, none of them is owed to anybody.
    pub ends_us: u64,
}

impl Loss {
    /// Stores it, for the next [`DocumentStore`](super::DocumentStore) that is opened.
    pub fn record(self, store: &(dyn Store + 'static)) -> Result<(), StoreError> {
        let Losses(mut all) = Losses::load(store)?;
        all.push(self);
        let mut batch = Batch::default();
        batch.put(Table::Counters, counter::LOSSES, &all);
        store.write(batch)
    }
}

pub(super) struct Losses(Vec<Loss>);

impl Losses {
    pub(super) fn load(store: &(dyn Store + 'static)) -> Result<Self, StoreError> {
        Ok(Self(store.load(Table::Counters, counter::LOSSES)?.unwrap_or_default()))
    }

    /// Whether a publication with one of some numbers may be lost, and still be owed.
    pub(super) fn meet(&self, numbers: RangeInclusive<u64>, now_us: u64) -> bool {
        self.0
            .iter()
            .any(|it| it.ends_us > now_us && it.first <= *numbers.end() && it.last >= *numbers.start())
    }
}
