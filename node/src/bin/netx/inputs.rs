//! The documents that `PATH` arguments name: files, the `*.xml` below folders, and `-`.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use encoding_rs::Encoding;
use globset::{GlobBuilder, GlobMatcher};
use walkdir::WalkDir;

use crate::output::{Outcome, printable, say};

pub(crate) const STANDARD_INPUT: &str = "-";

/// A document's bytes, or why they could not be had.
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    pub(crate) bytes: Result<Vec<u8>>,
}

/// A file to read, or a path that leads to none.
pub(crate) type Found = (PathBuf, Result<()>);

/// The endings of compressed files.
const COMPRESSED: [&str; 4] = ["gz", "bz2", "xz", "zst"];

/// Which files of a folder to take, and how to read them.
#[derive(Args, Clone, Default)]
pub(crate) struct FileOptions {
    /// In a folder, take the files with these names too, such as '*.cap' (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    include: Vec<GlobMatcher>,
    /// The encoding of a file that declares none, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub(crate) encoding: Option<&'static Encoding>,
    /// A name such as `a.xml.gz` is taken too.
    #[arg(skip)]
    pub(crate) takes_compressed: bool,
}

fn glob(text: &str) -> Result<GlobMatcher> {
    ensure!(!text.contains('/'), "it is matched with a file's name alone, and so has no /");
    Ok(GlobBuilder::new(text).case_insensitive(true).build()?.compile_matcher())
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).context("no encoding has this name")
}

impl FileOptions {
    /// Whether a file that is found in a folder is one to read.
    pub(crate) fn takes(&self, path: &Path) -> bool {
        let name = Path::new(path.file_name().unwrap_or_default());
        let plain = match name.file_stem() {
            Some(stem) if self.takes_compressed && has_ending(name, &COMPRESSED) => Path::new(stem),
            _ => name,
        };
        has_ending(plain, &["xml"]) || self.include.iter().any(|glob| glob.is_match(name))
    }

    /// The paths as they were given, and in a folder the files that it takes, in order.
    pub(crate) fn find(&self, paths: Vec<PathBuf>) -> impl Iterator<Item = Found> + Send + use<> {
        let options = self.clone();
        paths.into_iter().flat_map(move |path| {
            if is_folder(&path) { below(&path, &options) } else { vec![(path, Ok(()))] }
        })
    }

    /// A file that is one document.
    pub(crate) fn read(&self, path: &Path, bytes_max: usize) -> Result<Vec<u8>> {
        self.read_from(path, open(path)?, bytes_max)
    }

    /// The same for one that is open.
    pub(crate) fn read_from(&self, path: &Path, input: impl Read, bytes_max: usize) -> Result<Vec<u8>> {
        ensure!(!has_ending(path, &COMPRESSED), "a compressed file is read only with --split ELEMENT");
        let bytes = read_to_end(input, bytes_max)?;
        Ok(match self.encoding {
            Some(fallback) => netx_xpath::self_describing(bytes, fallback)?,
            None => bytes,
        })
    }

    pub(crate) fn read_all(
        self,
        paths: Vec<PathBuf>,
        bytes_max: usize,
    ) -> impl Iterator<Item = Input> + Send {
        let found = self.find(paths);
        found
            .map(move |(path, found)| Input { bytes: found.and_then(|()| self.read(&path, bytes_max)), path })
    }
}

fn is_folder(path: &Path) -> bool {
    path != STANDARD_INPUT && path.is_dir()
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|own| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}

fn below(folder: &Path, options: &FileOptions) -> Vec<Found> {
    let is_xml = |path: &Path| options.takes(path);
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut found: Vec<_> = entries
        .filter_map(|entry| match entry {
            Ok(file) => {
                (file.file_type().is_file() && is_xml(file.path())).then(|| (file.into_path(), Ok(())))
            }
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                // A link back up leads to nothing new, and a broken one matters only if it is named as XML.
                let cause = error
                    .into_io_error()
                    .filter(|cause| cause.kind() != io::ErrorKind::NotFound || is_xml(&path));
                Some((path, Err(cause?.into())))
            }
        })
        .collect();
    if found.is_empty() {
        found.push((folder.into(), Err(anyhow!("there is no *.xml file in this folder; see --include"))));
    }
    found
}

pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(if path == STANDARD_INPUT { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// One file or standard input, of which no more is read than it takes to refuse it.
pub(crate) fn read(path: &Path, bytes_max: usize) -> Result<Vec<u8>> {
    read_to_end(open(path)?, bytes_max)
}

fn read_to_end(input: impl Read, bytes_max: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(8 << 10);
    input.take((bytes_max as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= bytes_max,
        "the document is past the limit of {bytes_max} bytes (document_bytes_max)"
    );
    Ok(bytes)
}

/// The last part of a path, which is all that other nodes learn of it.
pub(crate) fn file_name(path: &Path) -> Option<Cow<'_, str>> {
    path.file_name().filter(|_| path != STANDARD_INPUT).map(|name| name.to_string_lossy())
}

pub(crate) fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).into()
}

/// Names one bad file among many.
pub(crate) fn complain(path: &Path, cause: impl Into<anyhow::Error>) -> Outcome {
    say!("netx: {}: {:#}", shown(path), cause.into());
    Outcome::Failed
}
