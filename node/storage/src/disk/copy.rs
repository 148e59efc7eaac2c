//! Every row out of a store, and into a new one.

use std::{path::Path, sync::Arc};

use fjall::{OwnedWriteBatch, PersistMode, Readable, Slice};
use netx_store::StoreError;

use super::{Disk, Engine, KEY_BYTES_MAX, failed};

const BATCH_BYTES: usize = 4 << 20;

/// Whether it is among the bulky, its key and its value.
pub(crate) type RawRow = (bool, Slice, Slice);

impl Disk {
    /// As they are now, however long reading them takes.
    pub(crate) fn every_row(
        self: &Arc<Self>,
    ) -> impl Iterator<Item = Result<RawRow, StoreError>> + Send + use<> {
        let disk = self.clone();
        let snapshot = self.snapshot();
        [false, true].into_iter().flat_map(move |is_bulky| {
            let rows = snapshot.iter(&disk.engine.space_of(is_bulky).rows);
            rows.map(move |row| row.into_inner().map(|(key, value)| (is_bulky, key, value)).map_err(failed))
        })
    }
}

/// A store that is being filled.
pub(crate) struct Filling {
    batch: OwnedWriteBatch,
    batch_bytes: usize,
    engine: Engine,
}

impl Filling {
    pub(crate) fn create(path: &Path) -> Result<Self, StoreError> {
        let engine = Engine::open(path).map_err(failed)?;
        Ok(Self { batch: engine.database.batch(), batch_bytes: 0, engine })
    }

    pub(crate) fn add(&mut self, is_bulky: bool, key: Vec<u8>, value: Vec<u8>) -> Result<(), StoreError> {
        if !(1..=KEY_BYTES_MAX + 1).contains(&key.len()) || u32::try_from(value.len()).is_err() {
            return Err(StoreError::Failed("a row is of an impossible size".into()));
        }
        self.batch_bytes += key.len() + value.len();
        self.batch.insert(&self.engine.space_of(is_bulky).rows, key, value);
        if self.batch_bytes >= BATCH_BYTES {
            self.batch_bytes = 0;
            std::mem::replace(&mut self.batch, self.engine.database.batch()).commit().map_err(failed)?;
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<(), StoreError> {
        self.batch.commit().and_then(|()| self.engine.database.persist(PersistMode::SyncAll)).map_err(failed)
    }
}
