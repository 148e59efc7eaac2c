//! The documents that `PATH` arguments name: files, the `*.xml` below folders, and `-`.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};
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

/// The paths as they were given, and in a folder the names with these endings, in order.
pub(crate) fn find(paths: Vec<PathBuf>, endings: &'static [&str]) -> impl Iterator<Item = Found> + Send {
    paths
        .into_iter()
        .flat_map(|path| if is_folder(&path) { below(&path, endings) } else { vec![(path, Ok(()))] })
}

pub(crate) fn read_all(paths: Vec<PathBuf>, bytes_max: usize) -> impl Iterator<Item = Input> + Send {
    let found = find(paths, &[".xml"]);
    found.map(move |(path, found)| Input { bytes: found.and_then(|()| read(&path, bytes_max)), path })
}

fn is_folder(path: &Path) -> bool {
    path != STANDARD_INPUT && path.is_dir()
}

pub(crate) fn has_ending(path: &Path, endings: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_ascii_lowercase();
    endings.iter().any(|ending| name.as_encoded_bytes().ends_with(ending.as_bytes()))
}

fn below(folder: &Path, endings: &[&str]) -> Vec<Found> {
    let is_xml = |path: &Path| has_ending(path, endings);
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
        found.push((folder.into(), Err(anyhow!("there is no *.xml file in this folder"))));
    }
    found
}

pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(if path == STANDARD_INPUT { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// One file or standard input, of which no more is read than it takes to refuse it.
pub(crate) fn read(path: &Path, bytes_max: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(8 << 10);
    open(path)?.take((bytes_max as u64).saturating_add(1)).read_to_end(&mut bytes)?;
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
