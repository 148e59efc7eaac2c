//! Whom each publication was sent to, so that its corrections reach them too.
//!
//! A row has the publications of one short span of numbers that one pass routed. They are kept as long as the
//! publication's entry or its tombstone.

use std::collections::BTreeMap;

use netx_schemas::{NodeId, delivery::SubscriptionId};
use netx_store::{
    Batch, Store, StoreError, Table, Transaction,
    keys::{counter, key, leading_number},
};
use serde::{Deserialize, Serialize};

/// A span is 65 ms of numbers.
const SPAN: u64 = 1 << 16;

pub(crate) type Audience = Vec<(NodeId, Vec<SubscriptionId>)>;

/// A row of [`Table::Audiences`].
#[derive(Default, Serialize, Deserialize)]
struct Row {
    nodes: Vec<NodeId>,
    /// Each publication's number within the span, a place among the nodes, and the subscriptions there.
    deliveries: Vec<(u16, usize, Vec<SubscriptionId>)>,
}

impl Row {
    fn audience(&self, number: u64) -> impl Iterator<Item = (NodeId, Vec<SubscriptionId>)> {
        let own = self.deliveries.iter().filter(move |&&(within, ..)| u64::from(within) == number % SPAN);
        own.filter_map(|(_, node, subscriptions)| Some((*self.nodes.get(*node)?, subscriptions.clone())))
    }
}

/// The audiences of one pass, until they are written.
#[derive(Default)]
pub(crate) struct Audiences(BTreeMap<u64, (Row, BTreeMap<NodeId, usize>)>);

impl Audiences {
    pub(crate) fn add(&mut self, number: u64, node: NodeId, subscriptions: Vec<SubscriptionId>) {
        let (row, places) = self.0.entry(number / SPAN).or_default();
        let place = *places.entry(node).or_insert_with(|| {
            row.nodes.push(node);
            row.nodes.len() - 1
        });
        row.deliveries.push(((number % SPAN) as u16, place, subscriptions));
    }

    pub(crate) fn get(&self, number: u64) -> Audience {
        self.0.get(&(number / SPAN)).into_iter().flat_map(|(row, _)| row.audience(number)).collect()
    }

    /// `pass` is any number that no other pass has.
    pub(crate) fn write(self, pass: u64, batch: &mut Batch) {
        self.0
            .into_iter()
            .for_each(|(span, (row, _))| batch.put(Table::Audiences, key(span).and(pass), &row));
    }
}

/// Whom a publication has been routed to so far. A node is there once for each pass.
pub(crate) fn load(store: &(dyn Store + 'static), number: u64) -> Result<Audience, StoreError> {
    let mut audience = Audience::new();
    for row in store.rows::<Row>(Table::Audiences, &key(number / SPAN), &[]) {
        audience.extend(row?.1.audience(number));
    }
    Ok(audience)
}

/// Whether a correction may still concern a subscription that was last matched at a time.
pub(crate) fn may_be_corrected(store: &(dyn Store + 'static), matched_us: u64) -> Result<bool, StoreError> {
    let corrected: u64 = store.load(Table::Counters, counter::CORRECTED)?.unwrap_or(0);
    let oldest = store.first_row::<Row>(Table::Audiences, &[], &[])?;
    Ok(oldest.is_some_and(|(key, _)| leading_number(&key) <= matched_us.max(corrected) / SPAN))
}

/// Deletes the audiences and the trees of some publications, which are in order.
pub(crate) fn forget(
    store: &(dyn Store + 'static),
    rows: &mut Transaction<'_>,
    numbers: &[u64],
) -> Result<(), StoreError> {
    for numbers in numbers.chunk_by(|a, b| a / SPAN == b / SPAN) {
        let span = numbers[0] / SPAN;
        let is_forgotten = |number| numbers.binary_search(&number).is_ok();
        for row in store.rows::<Row>(Table::Audiences, &key(span), &[]) {
            let (key, mut row) = row?;
            row.deliveries.retain(|&(within, ..)| !is_forgotten(span * SPAN + u64::from(within)));
            match row.deliveries.is_empty() {
                true => rows.delete(Table::Audiences, key),
                false => rows.put(Table::Audiences, key, &row),
            }
        }
        // The first six bytes of a number are its span.
        for row in store.raw_rows(Table::Trees, &span.to_be_bytes()[2..], &[]) {
            let (key, _) = row?;
            if is_forgotten(leading_number(&key)) {
                rows.delete(Table::Trees, key);
            }
        }
    }
    Ok(())
}
