//! What each part of the migration has to hand: the two stores, and the count of its steps.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use bytes::Bytes;
use netx_schemas::{NodeId, decode};
use netx_store::{
    Batch, Clock, Store, StoreError, Table,
    documents::Sealing,
    format_1::{OldStore, OldTable},
};
use serde::de::DeserializeOwned;

/// A batch is written once it has this many rows or bytes.
pub(super) const BATCH_ROWS: usize = 1024;
pub(super) const BATCH_BYTES: usize = 1 << 20;

const STEPS_PER_REPORT: u64 = 256;

pub(super) struct Migration<'a> {
    pub(super) old: &'a dyn OldStore,
    pub(super) new: &'a Arc<dyn Store>,
    pub(super) id: NodeId,
    /// Time stands still, so that all parts agree on what has expired.
    pub(super) now_us: u64,
    pub(super) sealing: Sealing,
    pub(super) retention_us: u64,
    steps: u64,
    done: Cell<u64>,
    progress: RefCell<&'a mut dyn FnMut(u64, u64)>,
}

impl<'a> Migration<'a> {
    /// A step is a row of one of the tables that take the time.
    pub(super) fn new(
        old: &'a dyn OldStore,
        new: &'a Arc<dyn Store>,
        id: NodeId,
        now_us: u64,
        sealing: Sealing,
        retention_us: u64,
        progress: &'a mut dyn FnMut(u64, u64),
    ) -> Result<Self, StoreError> {
        let tables = [OldTable::LOG, OldTable::REFERENCES, Table::Outbox.into(), Table::Events.into()];
        let mut rows = tables.into_iter().flat_map(|table| old.rows(table, &[]));
        let steps = rows.try_fold(1, |count, row| row.map(|_| count + 1))?;
        progress(0, steps);
        Ok(Self {
            old,
            new,
            id,
            now_us,
            sealing,
            retention_us,
            steps,
            done: Cell::new(0),
            progress: progress.into(),
        })
    }

    pub(super) fn clock(&self) -> Clock {
        let now_us = self.now_us;
        Clock::new(move || now_us)
    }

    pub(super) fn step(&self) {
        self.done.set(self.done.get() + 1);
        if self.done.get().is_multiple_of(STEPS_PER_REPORT) {
            self.progress.borrow_mut()(self.done.get(), self.steps);
        }
    }

    pub(super) fn finish(self) {
        self.progress.into_inner()(self.steps, self.steps);
    }

    /// One old row.
    pub(super) fn load<T: DeserializeOwned>(
        &self,
        table: impl Into<OldTable>,
        key: &[u8],
    ) -> Result<Option<T>, StoreError> {
        Ok(self.old.get(table.into(), key)?.map(|value| decode(&value)).transpose()?)
    }

    /// The old rows that begin with a prefix.
    pub(super) fn rows<T: DeserializeOwned>(
        &self,
        table: OldTable,
        prefix: &[u8],
    ) -> impl Iterator<Item = Result<(Bytes, T), StoreError>> + use<'a, T> {
        self.old.rows(table, prefix).map(|row| row.and_then(|(key, value)| Ok((key, decode(&value)?))))
    }

    /// Writes what `convert` makes of each row of an old table.
    pub(super) fn convert(
        &self,
        table: impl Into<OldTable>,
        mut convert: impl FnMut(Bytes, Bytes, &mut Batch) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        let mut bytes = 0;
        for row in self.old.rows(table.into(), &[]) {
            let (key, value) = row?;
            bytes += value.len();
            convert(key, value, &mut batch)?;
            if batch.changes.len() >= BATCH_ROWS || bytes >= BATCH_BYTES {
                self.new.commit(std::mem::take(&mut batch))?;
                bytes = 0;
            }
        }
        self.new.commit(batch)
    }
}

/// The id that begins at a place in a key.
pub(super) fn id_at(key: &[u8], offset: usize) -> Result<[u8; 32], StoreError> {
    let id = key.get(offset..).and_then(<[u8]>::first_chunk).copied();
    id.ok_or_else(|| StoreError::Failed("a key of format 1 is cut short".into()))
}
