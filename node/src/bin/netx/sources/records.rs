//! The documents to publish or to collect: whole files, or with `--split` the records in them.

use std::{
    borrow::Cow,
    io::{Cursor, Read},
    iter,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clap::Args;
use indicatif::ProgressBar;
use netx::{
    Record, Split,
    internal::{DUMP_START, record_location},
};

use crate::{
    inputs::{self, FileOptions, Found},
    output::Outcome,
};

#[derive(Args, Clone)]
pub(crate) struct SplitOptions {
    /// Make a document of each element with this name, or with * of each child of the root (repeatable)
    #[arg(long, value_name = "ELEMENT", value_delimiter = ',', value_parser = element)]
    split: Vec<String>,
    /// Let the records use the entities that this file declares (repeatable)
    #[arg(long, value_name = "FILE", requires = "split")]
    dtd: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) files: FileOptions,
}

fn element(text: &str) -> Result<String> {
    let is_name = !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || "/<>[]@=".contains(c));
    ensure!(is_name, "it must be an element's name, such as entry, and not a path");
    Ok(text.into())
}

/// Where a document came from.
pub(crate) struct Origin {
    pub(crate) path: Arc<Path>,
    pub(crate) line: Option<u64>,
    /// The file that a dump says it was first added from.
    pub(crate) first: Option<String>,
}

impl Origin {
    pub(crate) fn new(path: Arc<Path>, line: Option<u64>) -> Self {
        Self { path, line, first: None }
    }

    pub(crate) fn source(&self) -> Option<Cow<'_, str>> {
        self.first.as_deref().map(Cow::from).or_else(|| inputs::file_name(&self.path))
    }

    pub(crate) fn complain(&self, cause: impl Into<anyhow::Error>) -> Outcome {
        inputs::complain(&self.path, self.locate(cause.into()))
    }

    pub(crate) fn locate(&self, cause: anyhow::Error) -> anyhow::Error {
        self.line.into_iter().fold(cause, |cause, line| cause.context(record_location(line)))
    }
}

pub(crate) type Documents = Box<dyn Iterator<Item = (Origin, Result<Bytes>)> + Send>;

/// How files become documents.
#[derive(Clone)]
pub(crate) struct Reader {
    /// With the names of the elements.
    split: Option<(Split, String)>,
    pub(crate) files: FileOptions,
    bytes_max: usize,
    /// Whether a collection's dump is split though nothing else is.
    reads_dumps: bool,
}

impl SplitOptions {
    /// These elements, unless the user has named some.
    pub(crate) fn or(self, elements: [&str; 2]) -> Self {
        if self.split.is_empty() { Self { split: elements.map(Into::into).into(), ..self } } else { self }
    }

    pub(crate) fn split(&self, bytes_max: usize) -> Result<Split> {
        let declare = |split: Split, path: &PathBuf| {
            let declared = inputs::read(path, bytes_max).and_then(|dtd| Ok(split.dtd(&dtd)?));
            declared.with_context(|| inputs::shown(path))
        };
        let mut split = Split::new(&self.split).document_bytes_max(bytes_max);
        if let Some(encoding) = self.files.encoding {
            split = split.encoding(encoding.name())?;
        }
        self.dtd.iter().try_fold(split, declare)
    }

    pub(crate) fn reader(&self, bytes_max: usize) -> Result<Reader> {
        let split = (self.split(bytes_max)?, self.split.join(" or "));
        let mut files = self.files.clone();
        files.takes_compressed = !self.split.is_empty();
        Ok(Reader { split: files.takes_compressed.then_some(split), files, bytes_max, reads_dumps: false })
    }
}

impl Reader {
    #[must_use]
    pub(crate) fn with_dumps(self) -> Self {
        Self { reads_dumps: true, ..self }
    }

    pub(crate) fn splits(&self) -> bool {
        self.split.is_some()
    }

    /// `progress` counts the bytes that are read.
    pub(crate) fn read_all(
        self,
        files: impl Iterator<Item = Found> + Send + 'static,
        progress: ProgressBar,
    ) -> Documents {
        Box::new(files.flat_map(move |(path, found)| {
            let path = Arc::<Path>::from(path);
            let documents = found.and_then(|()| self.read(path.clone(), &progress));
            documents.unwrap_or_else(|cause| Box::new(iter::once((Origin::new(path, None), Err(cause)))))
        }))
    }

    fn read(&self, path: Arc<Path>, progress: &ProgressBar) -> Result<Documents> {
        let mut input = progress.wrap_read(inputs::open(&path)?);
        let mut head = Vec::new();
        input
            .by_ref()
            .take(if self.reads_dumps { DUMP_START.len() as u64 } else { 0 })
            .read_to_end(&mut head)?;
        let is_dump = head == DUMP_START.as_bytes();
        let input = Cursor::new(head).chain(input);
        // A record that is no part of a dump as it stands is there twice, in base64 and as text.
        let dump = || (Split::new(["*"]).document_bytes_max(self.bytes_max.saturating_mul(2)), "*".into());
        let Some((split, names)) = is_dump.then(dump).or_else(|| self.split.clone()) else {
            let bytes = self.files.read_from(&path, input, self.bytes_max)?;
            return Ok(Box::new(iter::once((Origin::new(path, None), Ok(bytes.into())))));
        };
        let mut records = split.records(input).peekable();
        ensure!(is_dump || records.peek().is_some(), "there is no element named {names} in it");
        Ok(Box::new(records.map(move |record| match record {
            Ok(Record { xml, source, line, .. }) => {
                (Origin { path: path.clone(), line, first: source }, Ok(xml))
            }
            Err(cause) => (Origin::new(path.clone(), None), Err(cause.into())),
        })))
    }
}

/// Adds a document to a request's body, after its heading.
pub(crate) fn frame(body: &mut Vec<u8>, origin: &Origin, bytes: &[u8], options: &impl serde::Serialize) {
    #[derive(serde::Serialize)]
    struct Heading<'a, T> {
        length: usize,
        source: Option<Cow<'a, str>>,
        #[serde(flatten)]
        options: T,
    }
    let heading = Heading { length: bytes.len(), source: origin.source(), options };
    serde_json::to_writer(&mut *body, &heading).expect("a heading's keys are all text");
    body.push(b'\n');
    body.extend_from_slice(bytes);
}
