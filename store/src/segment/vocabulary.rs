//! The texts of a segment's words in order, by which those with a prefix or a stem are found.
//!
//! Each is a line: the folded word, and then a tab and the word as it was written, if that has accents.

use netx_xpath::words::{Forms, Word, as_written};
use serde::{Deserialize, Serialize};

use crate::{Page, PageWriter, PagedFile, StoreError};

const PAGE_BYTES: usize = 16 << 10;

/// A page is known by so many bytes of its first word.
const FENCE_BYTES: usize = 24;

/// `source` is the text that the word came from.
pub(super) fn push_line(lines: &mut String, folded: &str, source: &str) {
    lines.push_str(folded);
    let written = as_written(folded, source);
    if !source.is_ascii() && written != folded {
        lines.extend(["\t", &written]);
    }
    lines.push('\n');
}

/// The words of some lines that are among some forms.
pub(super) fn among(lines: &str, forms: &Forms) -> impl Iterator<Item = Word> {
    lines.split_terminator('\n').filter(|line| line.starts_with(forms.start())).filter_map(|line| {
        let (folded, written) = line.split_once('\t').unwrap_or((line, line));
        forms.includes(folded, || written.into()).then(|| Word::of(folded))
    })
}

fn fence(line: &str) -> &[u8] {
    &line.as_bytes()[..line.len().min(FENCE_BYTES)]
}

/// Where its pages are. It belongs in the file's footer.
#[derive(Serialize, Deserialize)]
pub(super) struct Vocabulary(Vec<(Vec<u8>, Page)>);

impl Vocabulary {
    /// Lines may come in any order, and more than once.
    pub(super) fn write(file: &mut PageWriter, mut lines: Vec<&str>) -> Self {
        // The stable sort merges runs that are already in order.
        lines.sort();
        lines.dedup();
        let mut pages = Vec::new();
        let mut page = String::new();
        let mut lines = lines.into_iter().peekable();
        while let Some(&first) = lines.peek() {
            page.clear();
            while let Some(line) = lines.next_if(|_| page.len() < PAGE_BYTES) {
                page.extend([line, "\n"]);
            }
            pages.push((fence(first).into(), file.compressed(page.as_bytes())));
        }
        Self(pages)
    }

    /// The lines of the pages that may have words with a prefix.
    pub(super) fn read(&self, file: &PagedFile, prefix: &str) -> Result<String, StoreError> {
        let prefix = fence(prefix);
        let first = self.0.partition_point(|(first, _)| first[..] < *prefix).saturating_sub(1);
        let pages =
            self.0[first..].iter().take_while(|(first, _)| first[..] < *prefix || first.starts_with(prefix));
        let mut lines = String::new();
        for &(_, page) in pages {
            lines += str::from_utf8(&file.read(page)?).map_err(|cause| file.damaged(cause))?;
        }
        Ok(lines)
    }
}
