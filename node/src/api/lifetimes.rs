//! How long a node keeps things. The data folder remembers it, so that a restart keeps nothing for longer than it should.

use std::time::Duration;

use bytes::Bytes;
use netx_schemas::decode;
use netx_store::{Batch, Store, StoreError, Table, format_1::OldStore};
use serde::{Deserialize, Serialize};

use crate::Config;

const ROW: &str = "lifetimes";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Lifetimes {
    pub(crate) retention: Duration,
    pub(crate) default_ttl: Option<Duration>,
}

impl Lifetimes {
    /// Those of the last start, changed by `config`.
    pub(crate) fn recall(store: &(dyn Store + 'static), config: &Config) -> Result<Self, StoreError> {
        Self::from_row(store.get(Table::Node, ROW.as_bytes())?, config)
    }

    /// The same from a folder of format 1.
    pub(crate) fn recall_old(store: &dyn OldStore, config: &Config) -> Result<Self, StoreError> {
        Self::from_row(store.get(Table::Node.into(), ROW.as_bytes())?, config)
    }

    fn from_row(row: Option<Bytes>, config: &Config) -> Result<Self, StoreError> {
        let first = Self { retention: Config::RETENTION_AT_FIRST, default_ttl: None };
        let last = row.as_deref().map(decode).transpose()?.unwrap_or(first);
        Ok(Self {
            retention: if config.retention.is_zero() { last.retention } else { config.retention },
            default_ttl: config.default_ttl.or(last.default_ttl).filter(|ttl| !ttl.is_zero()),
        })
    }

    pub(crate) async fn remember(&self, store: &dyn Store) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        batch.put(Table::Node, ROW, self);
        store.write(batch)?;
        store.sync().await
    }
}
