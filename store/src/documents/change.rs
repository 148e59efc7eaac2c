//! Adding and marking documents, in one transaction with other rows.

use std::sync::Arc;

use netx_schemas::{DocumentId, NodeId};
use serde::{Deserialize, Serialize};

use super::{Changed, DocumentStore, Mark, marks, tail};
use crate::{
    StoreError, Table, Transaction,
    keys::{counter, key},
    segment::{Entry, IndexedDocument, Origin},
};

/// Says that a publisher's earlier publications of a document no longer stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retraction {
    /// The document.
    pub id: DocumentId,
    /// Whose publications.
    pub publisher: NodeId,
    /// It is about the publications before this number.
    pub before: u64,
    /// What becomes of them.
    pub mark: Mark,
}

impl Retraction {
    /// For one publication, and its publisher's earlier ones.
    pub fn through(id: DocumentId, Origin { publisher, number }: Origin, mark: Mark) -> Self {
        Self { id, publisher, before: number.saturating_add(1), mark }
    }
}

/// A transaction on the documents.
pub struct Change<'a> {
    /// Other rows to write with them.
    pub rows: Transaction<'a>,
    documents: &'a DocumentStore,
    now_us: u64,
    last_serial: u64,
    added: Vec<IndexedDocument>,
    removed: Vec<(DocumentId, Entry)>,
    withdrawn: u64,
}

impl Change<'_> {
    /// Serials come from the clock, so that a node restored from a backup repeats none.
    pub fn next_serial(&mut self) -> u64 {
        self.last_serial = self.now_us.max(self.last_serial + 1);
        self.last_serial
    }

    /// Stores a document. Its serial must be higher than any stored before.
    pub fn add(&mut self, document: IndexedDocument) {
        self.last_serial = self.last_serial.max(document.entry.serial);
        self.added.push(document);
    }

    /// A document's entries, with those that this transaction has added.
    fn entries(&self, id: DocumentId) -> Result<Vec<Entry>, StoreError> {
        let stored = self.documents.entries(id, self.documents.id)?.into_iter().map(|(entry, _)| entry);
        let staged = self.added.iter().filter(|it| it.id == id && it.entry.metadata.adopted_us.is_none());
        Ok(stored.chain(staged.map(|document| document.entry.clone())).collect())
    }

    /// Those of them that are neither replaced nor withdrawn.
    pub fn listed(&self, id: DocumentId) -> Result<Vec<Entry>, StoreError> {
        let mut listed = Vec::new();
        for entry in self.entries(id)? {
            let mark: Option<Mark> = self.rows.load(Table::Marks, &key(entry.serial))?;
            listed.extend((mark < Some(Mark::Replaced)).then_some(entry));
        }
        Ok(listed)
    }

    /// Marks the entries that a retraction is about, and returns whether that hid any that was public.
    pub fn retract(
        &mut self,
        Retraction { id, publisher, before, mark }: Retraction,
    ) -> Result<bool, StoreError> {
        let mut any_public = false;
        for entry in self.entries(id)? {
            let origin = entry.origin(self.documents.id);
            if origin.publisher == publisher
                && origin.number < before
                && marks::set(&mut self.rows, entry.serial, mark, self.now_us)?
                && mark >= Mark::Replaced
            {
                self.withdrawn += u64::from(mark == Mark::Withdrawn);
                any_public |= entry.metadata.to.is_public();
                self.removed.push((id, entry));
            }
        }
        Ok(any_public)
    }

    /// Whether this node has published a document, and still knows that it has.
    pub fn has_published(&self, id: DocumentId) -> Result<bool, StoreError> {
        let is_staged = self.added.iter().any(|it| it.id == id && it.entry.metadata.origin.is_none());
        Ok(is_staged || !self.documents.publications(id)?.is_empty())
    }
}

impl DocumentStore {
    /// Runs `change`, alone among transactions, and applies what it did unless it fails. Nothing is synced.
    pub fn change<T>(
        &self,
        change: impl FnOnce(&mut Change<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut last_serial = self.writer.lock();
        let mut staged = Change {
            rows: Transaction::new(&*self.store),
            documents: self,
            now_us: self.clock.now_us(),
            last_serial: *last_serial,
            added: Vec::new(),
            removed: Vec::new(),
            withdrawn: 0,
        };
        let output = change(&mut staged)?;
        let mut batch = staged.rows.into_batch();
        if let Some(last) = staged.added.last().map(|document| document.entry.serial) {
            batch.changes.push((Table::Tail, key(last).into(), Some(tail::row(&mut staged.added))));
        }
        if staged.last_serial != *last_serial {
            batch.put(Table::Counters, counter::SERIAL, &staged.last_serial);
        }
        self.store.commit(batch)?;
        *last_serial = staged.last_serial;
        if !staged.added.is_empty() || !staged.removed.is_empty() {
            let added = Vec::from_iter(staged.added.into_iter().map(Arc::new));
            let mut state = self.state.write();
            state.withdrawn += staged.withdrawn;
            let is_coverage_new = state.tail.push_row(&added);
            drop(state);
            self.tell(&Changed { added, removed: staged.removed, removed_unnamed: 0, is_coverage_new });
        }
        Ok(output)
    }
}
