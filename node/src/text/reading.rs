//! The text index as one update left it.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    io,
    sync::Arc,
};

use netx_schemas::{
    DocumentId,
    words::{Posting, Totals, Word},
};
use tantivy::{
    DocId, DocSet, InvertedIndexReader, Searcher, SegmentReader, TERMINATED,
    columnar::ColumnValues,
    postings::{Postings, SegmentPostings},
    schema::IndexRecordOption,
};

use super::{Fields, ID_COLUMNS, LENGTH_COLUMN};

type Column = Arc<dyn ColumnValues<u64>>;

struct Segment {
    reader: SegmentReader,
    words: Arc<InvertedIndexReader>,
    keys: Arc<InvertedIndexReader>,
    id: Vec<Column>,
    length: Column,
    /// Of the documents that are not deleted.
    length_sum: u64,
}

impl Segment {
    fn new(reader: &SegmentReader, fields: Fields) -> tantivy::Result<Self> {
        let column = |name| tantivy::Result::Ok(reader.fast_fields().u64(name)?.first_or_default_col(0));
        let length = column(LENGTH_COLUMN)?;
        Ok(Self {
            reader: reader.clone(),
            words: reader.inverted_index(fields.words)?,
            keys: reader.inverted_index(fields.key)?,
            id: ID_COLUMNS.into_iter().map(column).collect::<Result<_, _>>()?,
            length_sum: reader.doc_ids_alive().map(|doc| length.get_val(doc)).sum(),
            length,
        })
    }

    fn id(&self, doc: DocId) -> DocumentId {
        let mut id = [0; 32];
        for (bytes, column) in id.as_chunks_mut().0.iter_mut().zip(&self.id) {
            *bytes = column.get_val(doc).to_le_bytes();
        }
        DocumentId(id)
    }

    fn posting(&self, at: &SegmentPostings) -> Posting {
        Posting { id: self.id(at.doc()), count: at.term_freq(), length: self.length.get_val(at.doc()) as u32 }
    }

    fn find(&self, id: DocumentId) -> io::Result<Option<DocId>> {
        let Some(term) = self.keys.terms().get(Fields::key_bytes(&id))? else { return Ok(None) };
        let mut docs = self.keys.read_postings_from_terminfo(&term, IndexRecordOption::Basic)?;
        while docs.doc() != TERMINATED && self.reader.is_deleted(docs.doc()) {
            docs.advance();
        }
        Ok(Some(docs.doc()).filter(|&doc| doc != TERMINATED))
    }

    fn docs(&self, word: Word) -> io::Result<Option<SegmentPostings>> {
        let term = self.words.terms().get(word.to_ascii())?;
        term.map(|term| self.words.read_postings_from_terminfo(&term, IndexRecordOption::WithFreqs))
            .transpose()
    }

    fn commonest(&self, count: usize) -> io::Result<impl Iterator<Item = Word>> {
        let mut terms = self.words.terms().stream()?;
        let mut commonest = BinaryHeap::new();
        while let Some((key, term)) = terms.next() {
            let entry = Reverse((term.doc_freq, Word::from_ascii(key)));
            if commonest.len() < count {
                commonest.push(entry);
            } else if let Some(mut rarest) = commonest.peek_mut().filter(|rarest| entry < **rarest) {
                *rarest = entry;
            }
        }
        Ok(commonest.into_iter().map(|Reverse((_, word))| word))
    }
}

pub(super) struct View {
    segments: Vec<Arc<Segment>>,
    pub(super) totals: Totals,
}

impl View {
    /// Segments that have not changed since an earlier view are taken from it.
    pub(super) fn new(searcher: &Searcher, fields: Fields, earlier: Option<&Self>) -> tantivy::Result<Self> {
        let version = |reader: &SegmentReader| (reader.segment_id(), reader.num_deleted_docs());
        let segment = |reader| {
            let mut earlier = earlier.into_iter().flat_map(|view| &view.segments);
            match earlier.find(|segment| version(&segment.reader) == version(reader)) {
                Some(same) => Ok(same.clone()),
                None => Segment::new(reader, fields).map(Arc::new),
            }
        };
        let segments: Vec<_> = searcher.segment_readers().iter().map(segment).collect::<Result<_, _>>()?;
        let words = segments.iter().map(|segment| segment.length_sum).sum();
        Ok(Self { segments, totals: Totals { documents: searcher.num_docs(), words } })
    }

    pub(super) fn ids(&self) -> Vec<DocumentId> {
        self.segments.iter().flat_map(|it| it.reader.doc_ids_alive().map(|doc| it.id(doc))).collect()
    }

    pub(super) fn contains(&self, id: DocumentId) -> io::Result<bool> {
        self.segments.iter().try_fold(false, |found, segment| Ok(found || segment.find(id)?.is_some()))
    }

    pub(super) fn postings(&self, word: Word) -> io::Result<Vec<Posting>> {
        let mut postings = Vec::new();
        for segment in &self.segments {
            let Some(mut docs) = segment.docs(word)? else { continue };
            while docs.doc() != TERMINATED {
                postings.extend((!segment.reader.is_deleted(docs.doc())).then(|| segment.posting(&docs)));
                docs.advance();
            }
        }
        Ok(postings)
    }

    pub(super) fn postings_among(
        &self,
        ids: &[DocumentId],
        next_wanted: &dyn Fn(Word) -> Option<Word>,
    ) -> io::Result<Vec<(Word, Posting)>> {
        let words: Vec<_> =
            std::iter::successors(next_wanted(Word(0)), |last| next_wanted(Word(last.0.checked_add(1)?)))
                .collect();
        let mut postings = Vec::new();
        for segment in &self.segments {
            let mut among =
                ids.iter().filter_map(|&id| segment.find(id).transpose()).collect::<io::Result<Vec<_>>>()?;
            among.sort_unstable();
            for &word in words.iter().take_while(|_| !among.is_empty()) {
                let Some(mut docs) = segment.docs(word)? else { continue };
                // Each side skips to the other, so the shorter one sets the cost.
                while let Some(&doc) = among.get(among.partition_point(|&doc| doc < docs.doc())) {
                    if docs.seek(doc) == doc {
                        postings.push((word, segment.posting(&docs)));
                        docs.advance();
                    }
                }
            }
        }
        Ok(postings)
    }

    /// Deleted documents count until their segment is merged.
    pub(super) fn commonest(&self, count: usize) -> io::Result<Vec<(Word, u64)>> {
        let mut words = BTreeSet::new();
        for segment in &self.segments {
            words.extend(segment.commonest(count)?);
        }
        let mut counted: Vec<_> = words.into_iter().map(|word| (word, 0)).collect();
        for segment in &self.segments {
            for (word, documents) in &mut counted {
                *documents +=
                    segment.words.terms().get(word.to_ascii())?.map_or(0, |term| u64::from(term.doc_freq));
            }
        }
        counted.sort_by_key(|&(_, documents)| Reverse(documents));
        counted.truncate(count);
        Ok(counted)
    }
}
