//! Dead letters: events that a handler kept failing on, which users know as "set aside". They are copied out of the
//! way of the rest, and outlast retention.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use netx_dissemination::Dissemination;
use netx_store::{Batch, Store, StoreError, Table};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Event, api::event::ExactBytes};

pub(super) const REASON_BYTES_MAX: usize = 1024;

/// An event that was set aside.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SetAside {
    /// As it first came.
    pub event: Event,
    /// How its handler failed.
    pub failure: String,
}

#[derive(Serialize, Deserialize)]
struct Row {
    reason: String,
    /// As JSON, whose form is promised.
    event: String,
    bytes: Bytes,
}

/// No name has a control character.
pub(super) fn prefix(name: &str) -> Vec<u8> {
    [name.as_bytes(), &[0]].concat()
}

pub(super) fn key(name: &str, seq: u64) -> Vec<u8> {
    [prefix(name), seq.to_be_bytes().into()].concat()
}

pub(crate) struct DeadLetters {
    store: Arc<dyn Store>,
    /// By subscription. Held through each change.
    counts: Mutex<HashMap<String, u64>>,
}

impl DeadLetters {
    pub(crate) fn load(
        store: Arc<dyn Store>,
        dissemination: &Dissemination,
    ) -> Result<Arc<Self>, StoreError> {
        let mut counts = HashMap::<String, u64>::new();
        for row in store.raw_rows(Table::DeadLetters, &[], &[]) {
            let name =
                String::from_utf8_lossy(row?.0.split(|&byte| byte == 0).next().unwrap_or_default()).into();
            *counts.entry(name).or_default() += 1;
        }
        // A crash may have come between a subscription's removal and theirs.
        let orphans =
            Vec::from_iter(counts.keys().filter(|name| dissemination.subscription(name).is_err()).cloned());
        let dead_letters = Arc::new(Self { store, counts: Mutex::new(counts) });
        orphans.iter().try_for_each(|name| dead_letters.forget_all(name))?;
        Ok(dead_letters)
    }

    pub(crate) fn count(&self, name: &str) -> u64 {
        self.counts.lock().get(name).copied().unwrap_or(0)
    }

    pub(crate) fn total(&self) -> u64 {
        self.counts.lock().values().sum()
    }

    fn set(&self, name: &str, seq: u64, row: Option<Row>) -> Result<(), StoreError> {
        let mut counts = self.counts.lock();
        let mut batch = Batch::default();
        let key = key(name, seq);
        let was_there = self.store.get(Table::DeadLetters, &key)?.is_some();
        let is_there = row.is_some();
        match row {
            Some(row) => batch.put(Table::DeadLetters, key, &row),
            None => batch.delete(Table::DeadLetters, key),
        }
        self.store.commit(batch)?;
        let count = counts.entry(name.into()).or_default();
        *count = *count + u64::from(is_there) - u64::from(was_there);
        Ok(())
    }

    /// The caller acknowledges it afterwards, so no crash leaves only that.
    pub(crate) fn put(&self, name: &str, event: &Event, reason: &str) -> Result<(), Error> {
        let bytes =
            if let Event::Document(document) = event { document.bytes.0.clone() } else { Bytes::new() };
        let seq = event.seq();
        let reason = &reason[..reason.floor_char_boundary(REASON_BYTES_MAX)];
        let event = serde_json::to_string(event).expect("an event's keys are all text");
        self.store.check_room((event.len() + bytes.len()) as u64)?;
        self.set(name, seq, Some(Row { reason: reason.into(), event, bytes }))?;
        tracing::warn!(subscription = name, seq, reason, "an event is set aside");
        Ok(())
    }

    pub(crate) fn next(&self, name: &str, after: u64) -> Result<Option<SetAside>, Error> {
        let from = after.saturating_add(1).to_be_bytes();
        let Some((_, Row { reason, event, bytes })) =
            self.store.rows(Table::DeadLetters, &prefix(name), &from).next().transpose()?
        else {
            return Ok(None);
        };
        let mut event =
            serde_json::from_str(&event).map_err(|cause| Error::new(ErrorCode::Storage, cause))?;
        if let Event::Document(document) = &mut event {
            document.bytes = ExactBytes(bytes);
        }
        Ok(Some(SetAside { event, failure: reason }))
    }

    pub(crate) async fn forget(&self, name: &str, seq: u64) -> Result<(), StoreError> {
        self.set(name, seq, None)?;
        self.store.sync().await
    }

    pub(crate) fn forget_all(&self, name: &str) -> Result<(), StoreError> {
        let mut counts = self.counts.lock();
        let mut batch = Batch::default();
        if counts.remove(name).is_some() {
            for row in self.store.raw_rows(Table::DeadLetters, &prefix(name), &[]) {
                batch.delete(Table::DeadLetters, row?.0);
            }
        }
        self.store.commit(batch)
    }
}
