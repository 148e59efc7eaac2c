//! The text index, on tantivy.
//!
//! It keeps each word's documents and counts, and no positions or text: phrases and snippets come from the
//! documents. All of it can be made again from the store, so one that cannot be opened is thrown away.

mod reading;
#[cfg(test)]
mod tests;
mod tokenizer;

use std::{
    fs, io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
};

use netx_schemas::{
    DocumentId,
    words::{Posting, Totals, Word},
};
use netx_search::words::{Duty, TextIndex};
use netx_store::StoreError;
use netx_xpath::words::READING_VERSION;
use parking_lot::{Mutex, RwLock};
use tantivy::{
    Index, IndexReader, IndexSettings, IndexWriter, ReloadPolicy, TantivyDocument, Term,
    directory::MmapDirectory,
    indexer::IndexWriterOptions,
    schema::{FAST, Field, INDEXED, IndexRecordOption, Schema, TextFieldIndexing, TextOptions},
    store::Compressor,
};

use self::{reading::View, tokenizer::Eights};

type Result<T> = std::result::Result<T, StoreError>;
type Job = Box<dyn FnOnce() + Send>;

/// A larger update is written in several segments.
const WRITER_BYTES: usize = 48 << 20;

/// The columns that have a document's id, eight bytes each, and its length.
const ID_COLUMNS: [&str; 4] = ["id0", "id1", "id2", "id3"];
const LENGTH_COLUMN: &str = "length";

fn failed(cause: impl std::fmt::Display) -> StoreError {
    StoreError::Failed(format!("in the text index: {cause}"))
}

#[derive(Clone, Copy)]
struct Fields {
    words: Field,
    key: Field,
    id: [Field; 4],
    length: Field,
}

impl Fields {
    fn with_schema() -> (Self, Schema) {
        let mut schema = Schema::builder();
        let indexing = TextFieldIndexing::default().set_tokenizer(Eights::NAME).set_fieldnorms(false);
        let words = TextOptions::default()
            .set_indexing_options(indexing.set_index_option(IndexRecordOption::WithFreqs));
        let fields = Self {
            // An index with another schema does not open, and so is made again.
            words: schema.add_text_field(&format!("words_{READING_VERSION}"), words),
            key: schema.add_bytes_field("key", INDEXED),
            id: ID_COLUMNS.map(|name| schema.add_u64_field(name, FAST)),
            length: schema.add_u64_field(LENGTH_COLUMN, FAST),
        };
        (fields, schema.build())
    }

    /// Half an id tells documents apart as well as the whole, and each byte of a term costs time.
    fn key_bytes(id: &DocumentId) -> &[u8] {
        &id.0[..16]
    }

    fn key(&self, id: DocumentId) -> Term {
        Term::from_field_bytes(self.key, Self::key_bytes(&id))
    }

    fn document(&self, id: DocumentId, words: &[Word]) -> TantivyDocument {
        let mut document = TantivyDocument::with_capacity(8 * words.len() + 64);
        document.add_text(self.words, Eights::spell(words));
        document.add_bytes(self.key, Self::key_bytes(&id));
        for (&field, &bytes) in self.id.iter().zip(id.0.as_chunks().0) {
            document.add_u64(field, u64::from_le_bytes(bytes));
        }
        document.add_u64(self.length, words.len() as u64);
        document
    }
}

pub(crate) struct Text {
    index: Index,
    fields: Fields,
    reader: IndexReader,
    view: RwLock<Arc<View>>,
    /// Made for the first update, and again after one that failed.
    writer: Mutex<Option<IndexWriter>>,
    /// For writing and for reading, until it closes.
    threads: Mutex<Vec<(mpsc::Sender<Job>, JoinHandle<()>)>>,
    is_closing: AtomicBool,
}

impl Text {
    /// Opens the index in a folder, or makes an empty one there. This blocks.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::open_intact(path).or_else(|error| {
            tracing::warn!(%error, "the text index is made again from the documents");
            fs::remove_dir_all(path).map_err(failed)?;
            Self::open_intact(path)
        })
    }

    fn open_intact(path: &Path) -> Result<Self> {
        fs::create_dir_all(path).map_err(failed)?;
        let (fields, schema) = Fields::with_schema();
        let settings = IndexSettings {
            docstore_compression: Compressor::None,
            docstore_compress_dedicated_thread: false,
            ..IndexSettings::default()
        };
        let directory = MmapDirectory::open(path).map_err(failed)?;
        let index =
            Index::builder().schema(schema).settings(settings).open_or_create(directory).map_err(failed)?;
        // A damaged segment would otherwise show only as missing hits.
        if let Some(file) = index.validate_checksum().map_err(failed)?.iter().next() {
            return Err(failed(format_args!("{} is damaged", file.display())));
        }
        index.tokenizers().register(Eights::NAME, Eights::default());
        let reader: IndexReader =
            index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into().map_err(failed)?;
        let view = View::new(&reader.searcher(), fields, None).map_err(failed)?;
        let threads = ["netx-text-write", "netx-text-read"].map(start_thread).into_iter();
        Ok(Self {
            index,
            fields,
            reader,
            view: RwLock::new(view.into()),
            writer: Mutex::default(),
            threads: Mutex::new(threads.collect::<io::Result<_>>().map_err(failed)?),
            is_closing: false.into(),
        })
    }

    /// Gives up the update under way, and blocks until no job holds on to the data folder.
    pub(crate) fn close(&self) {
        self.is_closing.store(true, Ordering::Relaxed);
        let threads = std::mem::take(&mut *self.threads.lock());
        for (jobs, thread) in threads {
            drop(jobs);
            thread.join().ok();
        }
        self.writer.lock().take();
    }

    fn view(&self) -> Arc<View> {
        self.view.read().clone()
    }

    fn reload(&self) -> Result<()> {
        self.reader.reload().map_err(failed)?;
        let view = View::new(&self.reader.searcher(), self.fields, Some(&self.view())).map_err(failed)?;
        *self.view.write() = view.into();
        Ok(())
    }

    fn new_writer(&self) -> Result<IndexWriter> {
        let options =
            IndexWriterOptions::builder().memory_budget_per_thread(WRITER_BYTES).num_merge_threads(1);
        self.index.writer_with_options(options.build()).map_err(failed)
    }
}

fn start_thread(name: &str) -> io::Result<(mpsc::Sender<Job>, JoinHandle<()>)> {
    let (sender, jobs) = mpsc::channel::<Job>();
    Ok((sender, thread::Builder::new().name(name.into()).spawn(|| jobs.into_iter().for_each(|job| job()))?))
}

impl TextIndex for Text {
    fn run(&self, duty: Duty, job: Job) {
        if let Some((jobs, _)) = self.threads.lock().get(usize::from(duty == Duty::Reading)) {
            jobs.send(job).ok();
        }
    }

    fn update(
        &self,
        removed: &[DocumentId],
        added: &mut dyn Iterator<Item = Result<(DocumentId, Vec<Word>)>>,
    ) -> Result<()> {
        let mut added = added.peekable();
        if removed.is_empty() && added.peek().is_none() {
            return Ok(());
        }
        // A writer that is dropped on the way out takes its half of an update with it.
        let mut kept = self.writer.lock();
        let is_new = kept.is_none();
        let mut writer = kept.take().map_or_else(|| self.new_writer(), Ok)?;
        removed.iter().for_each(|&id| _ = writer.delete_term(self.fields.key(id)));
        let mut queued_bytes = 0;
        for document in added {
            if self.is_closing.load(Ordering::Relaxed) {
                return Err(failed("it is closing"));
            }
            let (id, words) = document?;
            if is_new {
                // An update that failed may have reached the disk all the same.
                writer.delete_term(self.fields.key(id));
            }
            writer.add_document(self.fields.document(id, &words)).map_err(failed)?;
            // tantivy's queue is bounded by count alone. Preparing a commit waits until it is empty.
            queued_bytes += 8 * words.len();
            if queued_bytes > WRITER_BYTES {
                queued_bytes = 0;
                writer.prepare_commit().map_err(failed)?;
            }
        }
        writer.commit().map_err(failed)?;
        self.reload()?;
        *kept = Some(writer);
        Ok(())
    }

    fn totals(&self) -> Totals {
        self.view.read().totals
    }

    fn ids(&self) -> Result<Vec<DocumentId>> {
        Ok(self.view().ids())
    }

    fn contains(&self, id: DocumentId) -> Result<bool> {
        self.view().contains(id).map_err(failed)
    }

    fn postings(&self, word: Word) -> Result<Vec<Posting>> {
        self.view().postings(word).map_err(failed)
    }

    fn postings_among(
        &self,
        ids: &[DocumentId],
        next_wanted: &dyn Fn(Word) -> Option<Word>,
    ) -> Result<Vec<(Word, Posting)>> {
        self.view().postings_among(ids, next_wanted).map_err(failed)
    }

    fn commonest(&self, count: usize) -> Result<Vec<(Word, u64)>> {
        self.view().commonest(count).map_err(failed)
    }
}
