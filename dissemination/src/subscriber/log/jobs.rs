//! Writing a file of received documents, from the tail or from files that are mostly garbage.
//!
//! A job runs beside the node. Its file is no part of the store until its outcome is applied, so a crash anywhere
//! leaves things as they were.

use std::sync::Arc;

use netx_store::{BlockWriter, PageWriter, Store, StoreError, StoredFile};

use super::{files::OpenFile, references, tail::Item};

pub(super) enum Source {
    Tail(Vec<Item>),
    Files(Vec<Arc<OpenFile>>),
}

/// Work that blocks.
pub(crate) struct Job {
    pub(super) store: Arc<dyn Store>,
    pub(super) source: Source,
    /// The source has all that is stored from this serial to the last.
    pub(super) first: u64,
    pub(super) last: u64,
}

/// What takes the place of the documents between two serials.
pub(crate) struct Outcome {
    pub(super) first: u64,
    pub(super) last: u64,
    /// None if all were garbage.
    pub(super) file: Option<Arc<dyn StoredFile>>,
    /// Of its documents, before compression.
    pub(super) bytes: u64,
}

impl Job {
    pub(crate) fn run(self) -> Result<Outcome, StoreError> {
        let Self { store, source, first, last } = self;
        let live = references::live(&*store, first, last)?;
        if live.is_empty() {
            return Ok(Outcome { first, last, file: None, bytes: 0 });
        }
        let mut file = PageWriter::default();
        let mut blocks = BlockWriter::default();
        let mut add = |serial, item: &[u8]| {
            if live.binary_search_by_key(&serial, |reference| reference.serial).is_ok() {
                blocks.add(&mut file, serial, item);
            }
        };
        match source {
            Source::Tail(items) => items.iter().for_each(|(serial, item)| add(*serial, item)),
            Source::Files(sources) => {
                for source in sources {
                    for block in 0..source.blocks.count() {
                        source
                            .blocks
                            .read(&source.file, block)?
                            .for_each(|item| add(item.serial, &item.bytes));
                    }
                }
            }
        }
        let blocks = blocks.finish(&mut file);
        let file = store.create_file(file.finish(&blocks)?)?;
        Ok(Outcome {
            first,
            last,
            file: Some(file),
            bytes: live.iter().map(|reference| reference.bytes).sum(),
        })
    }
}
