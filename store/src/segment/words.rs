//! A segment's index for searches: a list for each word, with counts, each document's length, and the vocabulary.
//!
//! It has no positions. Phrases and snippets come from the documents.

use std::collections::BTreeSet;

use bytes::Bytes;
use netx_schemas::{
    decode, encode,
    words::{Totals, Word},
};
use netx_xpath::words::Forms;
use serde::{Deserialize, Serialize};

use super::{
    Opened, WordCounts,
    postings::{self, Dictionary, List, Postings, PostingsWriter},
    vocabulary::{self, Vocabulary},
};
use crate::{Page, PageWriter, PagedFile, StoreError};

#[derive(Serialize, Deserialize)]
struct Footer {
    dictionary: Dictionary,
    lengths: Page,
    totals: Totals,
    vocabulary: Vocabulary,
}

fn finish(
    mut file: PageWriter,
    postings: PostingsWriter,
    lengths: &[u8],
    lines: Vec<&str>,
) -> Result<Bytes, StoreError> {
    let each = lengths.as_chunks().0.iter().map(|&length| u64::from(u16::from_le_bytes(length)));
    let totals = Totals { documents: each.len() as u64, words: each.sum() };
    let footer = Footer {
        dictionary: postings.finish(&mut file),
        lengths: file.compressed(lengths),
        totals,
        vocabulary: Vocabulary::write(&mut file, lines),
    };
    file.finish(&footer)
}

/// How many words each document has.
pub struct Lengths(Bytes);

impl Lengths {
    /// Of the document at a place.
    #[inline]
    pub fn get(&self, place: u32) -> u32 {
        self.0.as_chunks().0.get(place as usize).map_or(0, |&length| u16::from_le_bytes(length).into())
    }
}

/// Reads a segment's index for searches.
#[derive(Clone)]
pub struct Words(Opened<Footer>);

impl Words {
    /// The file for some documents, in the order of their places.
    pub fn write(documents: &[&WordCounts]) -> Result<Bytes, StoreError> {
        let mut all = Vec::with_capacity(documents.iter().map(|document| document.words.len()).sum());
        for (document, place) in documents.iter().zip(0u32..) {
            all.extend(document.words.iter().map(|&(word, count)| (word.0, place, count)));
        }
        all.sort_by_key(|&(word, ..)| word);
        let mut file = PageWriter::default();
        let mut postings = PostingsWriter::new(true);
        let mut list = List::default();
        for run in all.chunk_by(|a, b| a.0 == b.0) {
            list.places.clear();
            list.places.extend(run.iter().map(|&(_, place, _)| place));
            list.counts.clear();
            list.counts.extend(run.iter().map(|&(.., count)| u32::from(count)));
            postings.add(&mut file, run[0].0, &list);
        }
        let mut lines = foldhash::HashSet::default();
        lines.extend(documents.iter().flat_map(|document| document.lines.split_terminator('\n')));
        finish(
            file,
            postings,
            &Vec::from_iter(documents.iter().flat_map(|document| document.length.to_le_bytes())),
            Vec::from_iter(lines),
        )
    }

    /// The file for several segments' documents, one after another.
    pub fn concatenate(sources: &[&Self]) -> Result<Bytes, StoreError> {
        let mut lengths = Vec::new();
        let mut lists = Vec::new();
        let mut lines = String::new();
        for source in sources {
            lines += &source.0.footer()?.vocabulary.read(source.file(), "")?;
            lists.push((source.postings()?, lengths.len() as u32 / 2));
            lengths.extend(source.file().read(source.0.footer()?.lengths)?);
        }
        let mut file = PageWriter::with_capacity(sources.iter().map(|it| it.file().bytes() as usize).sum());
        let mut postings = PostingsWriter::new(true);
        postings::merge(&lists, |word, list| postings.add(&mut file, word, list))?;
        finish(file, postings, &lengths, lines.split_terminator('\n').collect())
    }

    /// Reads nothing yet.
    pub fn new(file: PagedFile) -> Self {
        Self(Opened::new(file))
    }

    /// Its file.
    pub fn file(&self) -> &PagedFile {
        &self.0.file
    }

    fn postings(&self) -> Result<Postings<'_>, StoreError> {
        Ok(Postings { file: self.file(), dictionary: &self.0.footer()?.dictionary })
    }

    /// How many documents and words it has.
    pub fn totals(&self) -> Result<Totals, StoreError> {
        Ok(self.0.footer()?.totals)
    }

    /// The documents that have a word.
    pub fn list(&self, word: Word) -> Result<List, StoreError> {
        let mut list = List::default();
        self.postings()?.read(word.0..=word.0, &mut list)?;
        list.counts.resize(list.places.len(), 1);
        Ok(list)
    }

    /// The documents that have any of some words, with the sums of their counts.
    pub fn list_forms(&self, forms: &Forms) -> Result<List, StoreError> {
        let list = self.file().derived(&blake3::hash(&encode(forms)), || {
            let lines = self.0.footer()?.vocabulary.read(self.file(), forms.start())?;
            let mut list = List::default();
            for word in BTreeSet::from_iter(vocabulary::among(&lines, forms)) {
                self.postings()?.read(word.0..=word.0, &mut list)?;
            }
            let mut postings = Vec::from_iter(list.places.into_iter().zip(list.counts));
            postings.sort_unstable();
            let sum = |run: &[(u32, u32)]| (run[0].0, run.iter().map(|it| it.1).fold(0, u32::saturating_add));
            Ok(encode(&postings.chunk_by(|a, b| a.0 == b.0).map(sum).collect::<(Vec<_>, Vec<_>)>()))
        })?;
        let (places, counts) = decode(&list)?;
        Ok(List { places, counts })
    }

    /// How many documents have a word.
    pub fn count(&self, word: Word) -> Result<u64, StoreError> {
        self.postings()?.count(word.0)
    }

    /// Calls `take` with every word and its number of documents.
    pub fn vocabulary(&self, mut take: impl FnMut(Word, u64)) -> Result<(), StoreError> {
        self.postings()?.counts(|word, count| take(Word(word), count))
    }

    /// Each document's length.
    pub fn lengths(&self) -> Result<Lengths, StoreError> {
        self.file().cached(self.0.footer()?.lengths).map(Lengths)
    }
}
