//! One pass over a document, which gathers the features that someone wants.

use netx_xpath::{
    Document,
    roxmltree::{Node, NodeId, NodeType},
};
use smallvec::SmallVec;

use super::found::{Found, Text};
use crate::{
    feature::{Feature, Key, Name},
    interval::Spans,
    text::{enough_for_a_value, fold_into},
    wants::{Vocabulary, Wants},
};

/// A document's features, distinct and ascending, and the spans of its numbers.
pub(crate) fn gather(document: &Document, vocabulary: &impl Vocabulary) -> (Vec<Feature>, Spans) {
    let mut walk = Walk {
        found: Found::new(vocabulary),
        any_element: vocabulary.wants(Name::ANY_ELEMENT),
        any_attribute: vocabulary.wants(Name::ANY_ATTRIBUTE),
        open: Vec::with_capacity(16),
        readers: Vec::with_capacity(16),
        whole_readers: 0,
        scanning: Vec::new(),
        text: String::with_capacity(512),
        keys: Vec::new(),
    };
    for node in document.tree().root_element().descendants() {
        match node.node_type() {
            NodeType::Element => walk.element(node),
            NodeType::Text if !walk.readers.is_empty() => walk.text(node),
            _ => {}
        }
    }
    walk.close_down_to(None);
    walk.found.finish()
}

struct Walk<'a, V> {
    found: Found<'a, V>,
    any_element: &'a Wants,
    any_attribute: &'a Wants,
    open: Vec<Open>,
    /// Those of the open elements, outermost first.
    readers: Vec<Reader<'a>>,
    /// How many of them need all of their text, however long.
    whole_readers: usize,
    /// The names of those that will scan their text. One nested in a namesake need not.
    scanning: Vec<Name>,
    /// The folded text inside the outermost reader. Each one's string value is a tail of it, so nesting costs
    /// nothing more.
    text: String,
    /// The current element's.
    keys: Vec<Key>,
}

struct Open {
    id: NodeId,
    name: Name,
    text_start: usize,
    readers_start: usize,
}

/// A name under which a node's text is wanted: its own, the wildcard, or its own with a key.
struct Reader<'a> {
    name: Name,
    wants: &'a Wants,
    scans: bool,
}

impl<'a, V: Vocabulary> Walk<'a, V> {
    fn element(&mut self, node: Node) {
        self.close_down_to(node.parent());
        let name = Name::element(node.tag_name().name());
        let wants = self.found.vocabulary.wants(name);
        self.found.structure(name, wants, self.parent());
        self.keys.clear();
        if node.attributes().len() > 0 {
            self.attributes(node, name);
        }
        self.open(node.id(), name, wants, (Name::ANY_ELEMENT, self.any_element));
    }

    fn parent(&self) -> Name {
        self.open.last().map_or(Name::DOCUMENT, |parent| parent.name)
    }

    fn attributes(&mut self, node: Node, element: Name) {
        let mut attributes = SmallVec::<[_; 8]>::new();
        for attribute in node.attributes() {
            let name = Name::attribute(attribute.name());
            let wants = self.found.vocabulary.wants(name);
            self.found.structure(name, wants, element);
            if wants.key {
                let start = self.append(attribute.value());
                self.keys.push(Key::new(name, Text::trimmed(&self.text[start..]).reading().hash()));
                self.text.truncate(start);
            }
            if wants.text() | wants.keyed | self.any_attribute.text() {
                attributes.push((name, wants, attribute.value()));
            }
        }
        // An attribute is read as an element would be, except that its text is no part of its ancestors'.
        for (name, wants, value) in attributes {
            let text_start = self.text.len();
            let readers_start = self.readers.len();
            let outer = std::mem::take(&mut self.whole_readers);
            self.add_readers(name, wants, (Name::ANY_ATTRIBUTE, self.any_attribute), false);
            self.append(value);
            self.read(readers_start, text_start, element);
            self.text.truncate(text_start);
            self.whole_readers = outer;
        }
    }

    fn open(&mut self, id: NodeId, name: Name, wants: &'a Wants, wildcard: (Name, &'a Wants)) {
        self.open.push(Open { id, name, text_start: self.text.len(), readers_start: self.readers.len() });
        self.add_readers(name, wants, wildcard, true);
    }

    #[inline]
    fn add_readers(&mut self, name: Name, wants: &'a Wants, wildcard: (Name, &'a Wants), nests: bool) {
        self.add_reader(name, wants, nests);
        self.add_reader(wildcard.0, wildcard.1, nests);
        for at in 0..if wants.keyed { self.keys.len() } else { 0 } {
            let keyed = name.with(self.keys[at]);
            self.add_reader(keyed, self.found.vocabulary.wants(keyed), nests);
        }
    }

    #[inline]
    fn add_reader(&mut self, name: Name, wants: &'a Wants, nests: bool) {
        if wants.text() {
            let scans = wants.inside != 0 && !(nests && self.scanning.contains(&name));
            if scans {
                self.scanning.push(name);
            }
            self.whole_readers += usize::from(wants.pieces());
            self.readers.push(Reader { name, wants, scans });
        }
    }

    fn text(&mut self, node: Node) {
        self.close_down_to(node.parent());
        let Some(parent) = self.open.last().filter(|_| !self.readers.is_empty()) else { return };
        let readers_start = parent.readers_start;
        let raw = node.text().unwrap_or_default();
        let start = self.append(raw);
        let mut text = if raw.is_empty() { Text::EMPTY_NODE } else { Text::trimmed(&self.text[start..]) };
        // An only child says nothing that its parent's value does not.
        if raw.is_empty() || !text.is_empty() && node.has_siblings() {
            for reader in &self.readers[readers_start..] {
                self.found.text(reader.name, reader.wants, None, &mut text);
            }
        }
    }

    fn append(&mut self, text: &str) -> usize {
        let start = self.text.len();
        fold_into(
            &mut self.text,
            text,
            if self.whole_readers > 0 { usize::MAX } else { enough_for_a_value(text) },
        );
        start
    }

    #[inline]
    fn close_down_to(&mut self, parent: Option<Node>) {
        let parent = parent.map(|parent| parent.id());
        while let Some(element) = self.open.pop_if(|element| Some(element.id) != parent) {
            if element.readers_start < self.readers.len() {
                self.read(element.readers_start, element.text_start, self.parent());
            }
        }
    }

    /// Gives the innermost readers their text, and ends them.
    fn read(&mut self, readers_start: usize, text_start: usize, parent: Name) {
        let mut text = Text::trimmed(&self.text[text_start..]);
        for &Reader { name, wants, scans } in &self.readers[readers_start..] {
            self.found.text(name, wants, Some(parent), &mut text);
            if scans {
                self.found.scan(name, wants, &text);
                self.scanning.pop();
            }
            self.whole_readers -= usize::from(wants.pieces());
        }
        self.readers.truncate(readers_start);
        if self.readers.is_empty() {
            self.text.clear();
        }
    }
}
