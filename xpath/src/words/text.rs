//! A document's words, in a form that is quick to search.

use super::{Word, each_passage};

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
    pub(crate) fn of(tree: &roxmltree::Document) -> Self {
        let mut distinct = Vec::new();
        let mut spelled = Vec::new();
        each_passage(tree.root(), |passage| {
            for seams in passage.readings() {
                spelled.push(0);
                passage.read(seams, |folded, _| {
                    let word = Word::of(folded);
                    distinct.push(word);
                    spelled.extend(spell(word));
                });
            }
        });
        distinct.sort_unstable();
        distinct.dedup();
        distinct.shrink_to_fit();
        Self { distinct, spelled }
    }

    pub(crate) fn distinct(&self) -> &[Word] {
        &self.distinct
    }

    pub(super) fn has(&self, word: Word) -> bool {
        self.distinct.binary_search(&word).is_ok()
    }

    pub(super) fn spelled(&self) -> &[u8] {
        &self.spelled
    }
}
