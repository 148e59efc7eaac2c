//! A text index in memory, as plain as can be. A crash empties it.

use std::collections::BTreeMap;

use netx_schemas::{
    DocumentId,
    words::{Posting, Totals, Word},
};
use netx_search::words::{Duty, TextIndex};
use netx_store::StoreError;
use parking_lot::RwLock;

type Result<T> = std::result::Result<T, StoreError>;

struct Entry {
    length: u32,
    /// In order.
    words: Box<[Word]>,
    counts: Box<[u32]>,
}

/// The twin of a node's tantivy index.
#[derive(Default)]
pub struct MemoryIndex {
    documents: RwLock<BTreeMap<DocumentId, Entry>>,
    totals: RwLock<Totals>,
}

impl TextIndex for MemoryIndex {
    fn run(&self, _: Duty, job: Box<dyn FnOnce() + Send>) {
        job();
    }

    fn update(
        &self,
        removed: &[DocumentId],
        added: &mut dyn Iterator<Item = Result<(DocumentId, Vec<Word>)>>,
    ) -> Result<()> {
        let added = added.collect::<Result<Vec<_>>>()?;
        let mut documents = self.documents.write();
        let mut totals = self.totals.write();
        for id in removed {
            totals.words -= u64::from(documents.remove(id).expect("it has what is removed").length);
        }
        for (id, mut all) in added {
            all.sort_unstable();
            totals.words += all.len() as u64;
            let runs = all.chunk_by(PartialEq::eq).map(|run| (run[0], run.len() as u32));
            let (words, counts): (Vec<_>, Vec<_>) = runs.unzip();
            let entry =
                Entry { length: all.len() as u32, words: words[..].into(), counts: counts[..].into() };
            assert!(documents.insert(id, entry).is_none(), "it lacks what is added");
        }
        totals.documents = documents.len() as u64;
        Ok(())
    }

    fn totals(&self) -> Totals {
        *self.totals.read()
    }

    fn ids(&self) -> Result<Vec<DocumentId>> {
        Ok(self.documents.read().keys().copied().collect())
    }

    fn contains(&self, id: DocumentId) -> Result<bool> {
        Ok(self.documents.read().contains_key(&id))
    }

    fn postings(&self, word: Word) -> Result<Vec<Posting>> {
        let posting = |(&id, entry): (_, &Entry)| {
            let place = entry.words.binary_search(&word).ok()?;
            Some(Posting { id, count: entry.counts[place], length: entry.length })
        };
        Ok(self.documents.read().iter().filter_map(posting).collect())
    }

    fn postings_among(
        &self,
        ids: &[DocumentId],
        next_wanted: &dyn Fn(Word) -> Option<Word>,
    ) -> Result<Vec<(Word, Posting)>> {
        let documents = self.documents.read();
        let mut postings = Vec::new();
        for (&id, Entry { length, words, counts }) in ids.iter().filter_map(|id| documents.get_key_value(id))
        {
            let wanted = words.iter().zip(counts).filter(|&(&word, _)| next_wanted(word) == Some(word));
            postings.extend(wanted.map(|(&word, &count)| (word, Posting { id, count, length: *length })));
        }
        Ok(postings)
    }

    fn commonest(&self, count: usize) -> Result<Vec<(Word, u64)>> {
        let mut all: Vec<_> =
            self.documents.read().values().flat_map(|entry| &entry.words).copied().collect();
        all.sort_unstable();
        let mut counted: Vec<_> = all.chunk_by(PartialEq::eq).map(|run| (run[0], run.len() as u64)).collect();
        counted.sort_by_key(|&(_, documents)| std::cmp::Reverse(documents));
        counted.truncate(count);
        Ok(counted)
    }
}
