//! This crate's part in repairing a store.

use std::time::Duration;

use netx_schemas::NodeId;
use netx_store::{
    Clock, DocumentStore, PageCache, Salvage, StoreError,
    documents::{DamagedSegments, Sealing},
    micros,
};

use crate::{publisher, subscriber};

/// Saves the documents and events that can be read, and makes their tables agree. This blocks.
pub fn repair(
    salvage: &mut Salvage,
    id: NodeId,
    clock: &Clock,
    retention: Duration,
) -> Result<(), StoreError> {
    let retention_us = micros(retention);
    let store = salvage.store.clone();
    let open = || {
        DocumentStore::open(
            id,
            store.clone(),
            clock.clone(),
            PageCache::default(),
            Sealing::default(),
            retention_us,
        )
    };
    let damaged = DamagedSegments::take(salvage)?;
    subscriber::repair::repair(salvage, clock.now_us())?;
    open()?.repair(damaged, salvage)?;
    publisher::repair::repair(salvage, &open()?, clock.now_us(), retention_us)
}
