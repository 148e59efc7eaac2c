//! Whom a node's documents are for unless they say otherwise. The data folder remembers it, so that no restart makes them
//! public.

use std::collections::BTreeSet;

use netx_store::{Batch, Store, StoreError, Table};

use crate::Party;

const ROW: &str = "default readers";

/// Those that are given, which are then remembered, or else those of the last start.
pub(crate) async fn recall(
    store: &(dyn Store + 'static),
    given: Option<Vec<Party>>,
) -> Result<BTreeSet<Party>, StoreError> {
    let Some(given) = given else { return Ok(store.load(Table::Node, ROW.as_bytes())?.unwrap_or_default()) };
    let readers = BTreeSet::from_iter(given);
    let mut batch = Batch::default();
    batch.put(Table::Node, ROW, &readers);
    store.write(batch)?;
    store.sync().await.map(|()| readers)
}
