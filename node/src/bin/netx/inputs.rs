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

const STANDARD_INPUT: &str = "-";

/// A document's bytes, or why they could not be had.
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    pub(crate) bytes: Result<Vec<u8>>,
}

/// Reads each in turn: the paths as they were given, and a folder in order of name.
pub(crate) fn read_all(paths: Vec<PathBuf>, bytes_max: usize) -> impl Iterator<Item = Input> + Send {
    let found =
        paths.into_iter().flat_map(|path| if is_folder(&path) { below(&path) } else { vec![(path, Ok(()))] });
    found.map(move |(path, found)| Input { bytes: found.and_then(|()| read(&path, bytes_max)), path })
}

fn is_folder(path: &Path) -> bool {
    path != STANDARD_INPUT && path.is_dir()
}

fn below(folder: &Path) -> Vec<(PathBuf, Result<()>)> {
    let is_xml =
        |path: &Path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"));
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

/// One file or standard input, of which no more is read than it takes to refuse it.
pub(crate) fn read(path: &Path, bytes_max: usize) -> Result<Vec<u8>> {
    let enough = (bytes_max as u64).saturating_add(1);
    let mut bytes = Vec::with_capacity(8 << 10);
    if path == STANDARD_INPUT {
        io::stdin().take(enough).read_to_end(&mut bytes)?;
    } else {
        File::open(path)?.take(enough).read_to_end(&mut bytes)?;
    }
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
