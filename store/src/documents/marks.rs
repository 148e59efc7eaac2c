//! What has become of documents since they were stored.

use std::sync::Arc;

use netx_schemas::{
    DocumentId,
    act::{Effect, Links},
};
use serde::{Deserialize, Serialize};

use crate::{
    Store, StoreError, Table, Transaction,
    keys::{key, leading_number},
};

/// A row of [`Table::Marks`]. It lasts as long as its document's tombstone, so a reader of an old snapshot sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mark {
    /// A later document cites it. Only queries for what is current leave it out.
    Superseded,
    /// A correction hides it from queries.
    Replaced,
    /// Nobody is served it, and its segment is to be written again without it.
    Withdrawn,
}

impl Mark {
    /// What a correction or a withdrawal does to a document, which is `self` unless it cites it.
    pub fn unless_cited(self, id: DocumentId, links: &Links) -> Option<Self> {
        match links.effect {
            _ if !links.cited.contains(&id) => Some(self),
            Effect::Supersedes | Effect::Cancels => Some(Self::Superseded),
            Effect::Mentions => None,
        }
    }
}

#[derive(Clone)]
pub(super) struct Marks(Arc<dyn Store>);

impl Marks {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        Self(store)
    }

    pub(super) fn get(&self, serial: u64) -> Result<Option<Mark>, StoreError> {
        self.0.load(Table::Marks, &serial.to_be_bytes())
    }

    /// The marks from one serial to another, in order.
    pub(super) fn between(&self, first: u64, last: u64) -> Result<Vec<(u64, Mark)>, StoreError> {
        let rows = self
            .0
            .rows(Table::Marks, &[], &key(first))
            .map(|row| row.map(|(key, mark)| (leading_number(&key), mark)));
        rows.take_while(|row| !row.as_ref().is_ok_and(|&(serial, _)| serial > last)).collect()
    }

    /// The withdrawn documents whose bytes are still stored, from a serial on, each with when it was withdrawn.
    pub(super) fn purges(&self, from: u64) -> impl Iterator<Item = Result<(u64, u64), StoreError>> {
        self.0
            .rows(Table::Purges, &[], &key(from))
            .map(|row| row.map(|(key, since_us)| (leading_number(&key), since_us)))
    }
}

/// True if the entry had no mark as strong.
pub(super) fn set(
    rows: &mut Transaction<'_>,
    serial: u64,
    mark: Mark,
    now_us: u64,
) -> Result<bool, StoreError> {
    if rows.load(Table::Marks, &key(serial))? >= Some(mark) {
        return Ok(false);
    }
    rows.put(Table::Marks, key(serial), &mark);
    if mark == Mark::Withdrawn {
        rows.put(Table::Purges, key(serial), &now_us);
    }
    Ok(true)
}
