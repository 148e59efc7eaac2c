//! Queues of work by time, kept in tables, so that a sweep reads only what is due.

use bytes::Bytes;
use netx_schemas::encode;
use netx_store::{
    Store, StoreError, Table,
    keys::{Key, key, leading_number},
    micros,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::settings::SWEEP_INTERVAL;

/// The key of a piece of work. The same work at the same time is one row.
pub(crate) fn key_at(time_us: u64, work: &impl Serialize) -> Key {
    key(time_us).and(&blake3::hash(&encode(work)).as_bytes()[..16])
}

/// The rows of a queue up to a time.
pub(crate) fn due<T: DeserializeOwned>(
    store: &(dyn Store + 'static),
    table: Table,
    through_us: u64,
) -> impl Iterator<Item = Result<(Bytes, T), StoreError>> {
    store
        .rows(table, &[], &[])
        .take_while(move |row| !row.as_ref().is_ok_and(|(key, _)| leading_number(key) > through_us))
}

/// When to visit a chunk whose first document ends at a time. It is a little later, so that one visit serves
/// those that were published together.
pub(crate) fn after_end(now_us: u64, end_us: u64) -> u64 {
    end_us.max(now_us).saturating_add(end_us.saturating_sub(now_us) / 16).saturating_add(1_000_000)
}

/// When to visit again a chunk that is not acknowledged. The waits grow with its age, so that the visits are few
/// even if it never is.
pub(crate) fn after_backoff(now_us: u64, written_us: u64) -> u64 {
    now_us.saturating_add(micros(SWEEP_INTERVAL).max(now_us.saturating_sub(written_us) / 4))
}
