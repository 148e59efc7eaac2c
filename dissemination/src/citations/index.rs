//! The keys of the documents that this node has published, or keeps for its colleagues.

use netx_schemas::DocumentId;
use netx_store::{StoreError, Table, Transaction, segment::Entry};
use serde::{Deserialize, Serialize};

use super::{Citation, Key};
use crate::expiry::Expiry;

/// A key's row has the latest so many documents of each kind.
const DOCUMENTS_MAX: usize = 64;

/// A document can be cited for as long again as it was stored, and for at least this.
const LINGER_US_MIN: u64 = 600_000_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Known {
    id: DocumentId,
    issued_us: Option<u64>,
    until_us: Option<u64>,
}

/// A row of [`Table::Citations`].
#[derive(Default, Serialize, Deserialize)]
struct Row {
    documents: Vec<Known>,
    cited_by: Vec<Known>,
}

fn load(rows: &Transaction<'_>, key: &Key) -> Result<Row, StoreError> {
    Ok(rows.load(Table::Citations, key)?.unwrap_or_default())
}

fn listed(
    rows: &Transaction<'_>,
    keys: &[Key],
    list: impl Fn(Row) -> Vec<Known>,
) -> Result<Vec<DocumentId>, StoreError> {
    let mut ids = Vec::new();
    for key in keys {
        for Known { id, .. } in list(load(rows, key)?) {
            ids.extend((!ids.contains(&id)).then_some(id));
        }
    }
    Ok(ids)
}

/// The documents that one cites.
pub(crate) fn originals(rows: &Transaction<'_>, citation: &Citation) -> Result<Vec<DocumentId>, StoreError> {
    listed(rows, &citation.cites, |row| row.documents)
}

/// Those that cite it. One that was written before it meant another document with the same key.
pub(crate) fn corrections(
    rows: &Transaction<'_>,
    citation: &Citation,
) -> Result<Vec<DocumentId>, StoreError> {
    listed(rows, &citation.keys, |mut row| {
        row.cited_by.retain(|it| it.issued_us.is_none() || it.issued_us >= citation.issued_us);
        row.cited_by
    })
}

pub(crate) fn add(
    rows: &mut Transaction<'_>,
    id: DocumentId,
    entry: &Entry,
    citation: &Citation,
) -> Result<(), StoreError> {
    let linger = |lifetime_us: u64| entry.ends_us().saturating_add(lifetime_us.max(LINGER_US_MIN));
    let until_us = entry.metadata.lifetime_us.map(linger);
    // Some senders give an update the identifier of its original. It must not count as a correction of the next.
    let cites = citation.cites.iter().filter(|key| !citation.keys.contains(key));
    for (key, is_own) in citation.keys.iter().map(|key| (key, true)).chain(cites.map(|key| (key, false))) {
        let mut row = load(rows, key)?;
        let list = if is_own { &mut row.documents } else { &mut row.cited_by };
        let later = |until_us: Option<u64>, known: Known| Some(until_us?.max(known.until_us?));
        let until_us = list.extract_if(.., |known| known.id == id).fold(until_us, later);
        list.push(Known { id, issued_us: citation.issued_us, until_us });
        list.drain(..list.len().saturating_sub(DOCUMENTS_MAX));
        rows.put(Table::Citations, *key, &row);
        until_us.into_iter().for_each(|due_us| Expiry::Citations(*key).schedule(rows, due_us));
    }
    Ok(())
}

/// Forgets a key's documents whose time is up.
pub(crate) fn expire(rows: &mut Transaction<'_>, key: Key, now_us: u64) -> Result<(), StoreError> {
    let mut row = load(rows, &key)?;
    for list in [&mut row.documents, &mut row.cited_by] {
        list.retain(|known| known.until_us.is_none_or(|until_us| until_us > now_us));
    }
    match row.documents.is_empty() && row.cited_by.is_empty() {
        true => rows.delete(Table::Citations, key),
        false => rows.put(Table::Citations, key, &row),
    }
    Ok(())
}
