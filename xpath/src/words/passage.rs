//! A document's text, in the passages within which a phrase can run.

use std::ops::Range;

use roxmltree::Node;

use super::{
    Word,
    html::{self, Piece},
    split,
};

/// An attribute's value, or all the text within an element that has text of its own, without markup.
///
/// So `<p>flood <b>warning</b></p>` is one passage, and `<a>flood</a><b>warning</b>` is two.
#[derive(Default)]
pub struct Passage {
    text: String,
    /// Where inline markup stood with no space beside it. Only a reader can tell whether that ends a word, as
    /// `CO<sub>2</sub>` and `rivers<sup>2</sup>` show, so such a passage is read both ways.
    seams: Vec<usize>,
}

impl Passage {
    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Calls `take` with each word of either reading and its place in the text, in order.
    pub fn each_word(&self, mut take: impl FnMut(Word, Range<usize>)) {
        self.each_folded(|folded, place| take(Word::of(folded), place));
    }

    /// The same with each word's folded text.
    pub fn each_folded(&self, mut take: impl FnMut(&str, Range<usize>)) {
        if self.seams.is_empty() {
            return self.read(&[], take);
        }
        let mut words = Vec::new();
        for seams in self.readings() {
            self.read(seams, |folded, place| words.push((place.start, place.end, folded.to_owned())));
        }
        words.sort_unstable();
        words.dedup();
        words.into_iter().for_each(|(start, end, folded)| take(&folded, start..end));
    }

    /// For each way to read it, the places where it is cut.
    pub(super) fn readings(&self) -> impl Iterator<Item = &[usize]> {
        [&[][..]].into_iter().chain((!self.seams.is_empty()).then_some(&self.seams[..]))
    }

    pub(super) fn read(&self, seams: &[usize], mut take: impl FnMut(&str, Range<usize>)) {
        let mut start = 0;
        for end in seams.iter().copied().chain([self.text.len()]) {
            split(&self.text[start..end], |word, place| take(word, start + place.start..start + place.end));
            start = end;
        }
    }

    fn clear(&mut self) {
        self.text.clear();
        self.seams.clear();
    }

    /// Adds text that follows markup.
    fn push(&mut self, text: &str) {
        let is_tight = |c: char| !c.is_whitespace();
        if self.text.ends_with(is_tight) && text.starts_with(is_tight) {
            self.seams.push(self.text.len());
        }
        self.text.push_str(text);
    }

    /// Adds text that may be escaped HTML, whose attributes go to `values`.
    fn push_unescaped<'a>(&mut self, text: &'a str, values: &mut Vec<&'a str>) {
        html::read(text, |piece| match piece {
            Piece::Text(text) => self.push(&html_escape::decode_html_entities(text)),
            Piece::Break => self.text.push(' '),
            Piece::Value(value) => values.push(value),
        });
    }

    fn push_element<'a>(&mut self, element: Node<'a, '_>, values: &mut Vec<&'a str>) {
        let is_block = |node: Node| html::is_block(node.tag_name().name());
        for node in element.descendants() {
            if is_block(node) || node.prev_sibling().is_some_and(is_block) {
                self.text.push(' ');
            }
            if node.is_text() {
                self.push_unescaped(node.text().unwrap_or_default(), values);
            }
        }
    }
}

/// The passages within a node. Its own attributes are not within it.
pub(crate) fn each_passage(root: Node, mut take: impl FnMut(&Passage)) {
    let is_prose =
        |node: Node| node.is_text() && node.text().is_some_and(|text| !text.trim_ascii().is_empty());
    let mut passage = Passage::default();
    let mut values = Vec::new();
    let mut passage_end = 0;
    for (index, node) in root.descendants().enumerate() {
        values.extend(node.attributes().filter(|_| index > 0).map(|attribute| attribute.value()));
        if index >= passage_end && node.is_element() && node.children().any(is_prose) {
            passage_end = index + node.descendants().len();
            passage.clear();
            passage.push_element(node, &mut values);
            take(&passage);
        }
    }
    each_value(values, take);
}

/// The passages of some values, and of the attributes of any HTML in them.
pub(super) fn each_value(mut values: Vec<&str>, mut take: impl FnMut(&Passage)) {
    let mut passage = Passage::default();
    let mut next = 0;
    while let Some(&value) = values.get(next) {
        next += 1;
        passage.clear();
        passage.push_unescaped(value, &mut values);
        take(&passage);
    }
}
