//! The words of a whole document, in the passages within which a phrase can run.

use std::ops::Range;

use roxmltree::Node;

use super::{Word, split::split_with};
use crate::Document;

/// Calls `take` with each word of the text and then of the attribute values, with the string that it is in,
/// its place there, and whether it begins a passage.
///
/// A passage is an attribute's value, or all the text within an element that has text of its own. So
/// `<p>flood <b>warning</b></p>` is one, and `<a>flood</a><b>warning</b>` is two.
pub fn each_word<'a>(document: &'a Document, mut take: impl FnMut(Word, &'a str, Range<usize>, bool)) {
    let mut buffer = String::new();
    let mut read = |text: &'a str, begins: &mut bool| {
        split_with(text, &mut buffer, |word, place| {
            take(Word::of(word), text, place, std::mem::take(begins))
        });
    };
    let is_prose =
        |node: Node| node.is_text() && node.text().is_some_and(|text| !text.trim_ascii().is_empty());
    let (mut passage_end, mut begins) = (0, true);
    for (index, node) in document.tree().descendants().enumerate() {
        if index >= passage_end {
            if node.is_element() && node.children().any(is_prose) {
                (passage_end, begins) = (index + node.descendants().len(), true);
            }
        } else if node.is_text() {
            read(node.text().unwrap_or_default(), &mut begins);
        }
    }
    for attribute in document.tree().descendants().flat_map(|node| node.attributes()) {
        read(attribute.value(), &mut true);
    }
}

/// A document's words, made ready for many queries.
pub(crate) struct Text {
    distinct: Vec<Word>,
    /// Each word as [`spell`] has it, with a zero between passages.
    spelled: Vec<u8>,
}

/// Only the first byte has its top bit set, so a search for bytes finds whole words.
pub(super) fn spell(word: Word) -> [u8; 8] {
    let mut bytes = word.to_ascii();
    bytes[0] |= 0x80;
    bytes
}

impl Text {
    pub(crate) fn of(document: &Document) -> Self {
        let (mut distinct, mut spelled) = (Vec::new(), Vec::new());
        each_word(document, |word, _, _, begins| {
            distinct.push(word);
            spelled.extend(begins.then_some(0));
            spelled.extend(spell(word));
        });
        distinct.sort_unstable();
        distinct.dedup();
        distinct.shrink_to_fit();
        Self { distinct, spelled }
    }

    pub(super) fn has(&self, word: Word) -> bool {
        self.distinct.binary_search(&word).is_ok()
    }

    pub(super) fn spelled(&self) -> &[u8] {
        &self.spelled
    }
}
