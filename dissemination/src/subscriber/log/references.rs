//! How many events refer to each received document. With the last of them it is garbage.

use std::collections::BTreeMap;

use netx_store::{
    Store, StoreError, Table, Transaction,
    keys::{key, leading_number},
};
use serde::{Deserialize, Serialize};

/// A row of [`Table::References`] lists these, for the documents of one transaction that are still referred to.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Reference {
    pub(super) serial: u64,
    pub(super) bytes: u64,
    pub(super) events: u32,
}

/// What a transaction has made garbage.
#[derive(Default)]
pub(super) struct Garbage {
    pub(super) documents: Vec<Reference>,
    /// The keys of the rows that have no other documents.
    pub(super) rows: Vec<u64>,
}

/// The documents between two serials that are still referred to, in order.
pub(super) fn live(
    store: &(dyn Store + 'static),
    first: u64,
    last: u64,
) -> Result<Vec<Reference>, StoreError> {
    let mut live = Vec::new();
    for row in store.rows::<Vec<Reference>>(Table::References, &[], &key(first)) {
        let (key, references) = row?;
        live.extend(references.into_iter().filter(|it| (first..=last).contains(&it.serial)));
        if leading_number(&key) >= last {
            break;
        }
    }
    Ok(live)
}

/// Takes a reference from a document each time that its serial is named.
pub(super) fn release(
    store: &(dyn Store + 'static),
    rows: &mut Transaction<'_>,
    serials: BTreeMap<u64, u32>,
) -> Result<Garbage, StoreError> {
    let mut garbage = Garbage::default();
    let mut next = serials.keys().next();
    while let Some(&serial) = next
        && let Some((key, mut references)) =
            store.first_row::<Vec<Reference>>(Table::References, &[], &key(serial))?
    {
        for reference in &mut references {
            reference.events = reference.events.saturating_sub(*serials.get(&reference.serial).unwrap_or(&0));
        }
        garbage.documents.extend(references.extract_if(.., |reference| reference.events == 0));
        let last = leading_number(&key);
        if references.is_empty() {
            rows.delete(Table::References, key);
            garbage.rows.push(last);
        } else {
            rows.put(Table::References, key, &references);
        }
        next = serials.range(last + 1..).next().map(|(serial, _)| serial);
    }
    Ok(garbage)
}
