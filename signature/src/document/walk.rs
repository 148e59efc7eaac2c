//! One pass over a document, which gathers the features that someone wants.

use netx_xpath::{
    Document,
    roxmltree::{Node, NodeId, NodeType},
};
use smallvec::SmallVec;

use super::found::{Found, Gathered, Sibling, Text};
use crate::{
    feature::{Feature, Key, Name, Spelling},
    text::{enough_for_a_value, fold_into},
    wants::{Vocabulary, Wants},
};

pub(crate) fn gather(document: &Document, vocabulary: &impl Vocabulary) -> Gathered {
    let mut walk = Walk {
        found: Found::new(vocabulary),
        any_element: vocabulary.wants(Name::ANY_ELEMENT),
        any_attribute: vocabulary.wants(Name::ANY_ATTRIBUTE),
        open: Vec::with_capacity(16),
        readers: SmallVec::new(),
        whole_readers: 0,
        scanning: Vec::new(),
        text: String::with_capacity(512),
        spelling: Spelling::default(),
        keys: Vec::new(),
        siblings: Vec::new(),
        namespace: None,
    };
    for node in document.tree().root_element().descendants() {
        match node.node_type() {
            NodeType::Element => walk.element(node),
            NodeType::Text if !walk.readers.is_empty() => walk.text(node),
            _ => {}
        }
    }
    walk.close_down_to(None);
    walk.found.finish(document)
}

struct Walk<'a, V> {
    found: Found<'a, V>,
    any_element: &'a Wants,
    any_attribute: &'a Wants,
    open: Vec<Open>,
    /// Those of the open elements, outermost first.
    readers: SmallVec<[Reader<'a>; 8]>,
    /// How many of them need all of their text, however long.
    whole_readers: usize,
    /// The names of those that will scan their text. One nested in a namesake need not.
    scanning: Vec<Name>,
    /// The folded text inside the outermost reader. Each one's string value is a tail of it, so nesting costs
    /// nothing more.
    text: String,
    /// Of all the text that has been read.
    spelling: Spelling,
    /// The current element's.
    keys: Vec<Key>,
    /// Among the children of the open elements.
    siblings: Vec<Sibling<'a>>,
    /// That of the last element.
    namespace: Option<&'a str>,
}

struct Open {
    id: NodeId,
    name: Name,
    text_start: usize,
    spelling_start: Spelling,
    readers_start: usize,
    siblings_start: usize,
}

/// A name under which a node's text is wanted: its own, the wildcard, or its own with a key.
struct Reader<'a> {
    name: Name,
    wants: &'a Wants,
    scans: bool,
}

impl<'a, V: Vocabulary> Walk<'a, V> {
    fn element(&mut self, node: Node<'a, '_>) {
        if V::IS_FINE {
            let uri = node.tag_name().namespace().unwrap_or_default();
            if self.namespace.replace(uri).is_none_or(|last| !std::ptr::eq(last, uri)) {
                self.found.add(Feature::namespace(uri));
            }
        }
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
            self.read(readers_start, text_start, Self::spelling(value), element);
            self.text.truncate(text_start);
            self.whole_readers = outer;
        }
    }

    fn open(&mut self, id: NodeId, name: Name, wants: &'a Wants, wildcard: (Name, &'a Wants)) {
        self.open.push(Open {
            id,
            name,
            text_start: self.text.len(),
            spelling_start: self.spelling,
            readers_start: self.readers.len(),
            siblings_start: self.siblings.len(),
        });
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
        let spelling = Self::spelling(raw);
        self.spelling = self.spelling.then(spelling);
        let mut text = if raw.is_empty() {
            Text::EMPTY_NODE
        } else {
            Text::trimmed(&self.text[start..]).spelled(spelling)
        };
        // An only child says nothing that its parent's value does not.
        if raw.is_empty() || !text.is_empty() && node.has_siblings() {
            for reader in &self.readers[readers_start..] {
                self.found.text(reader.name, reader.wants, None, &mut text);
            }
        }
    }

    fn spelling(text: &str) -> Spelling {
        if V::IS_FINE { Spelling::of(text) } else { Spelling::default() }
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
            if element.siblings_start < self.siblings.len() {
                self.found.pairs(&self.siblings[element.siblings_start..]);
                self.siblings.truncate(element.siblings_start);
            }
            if element.readers_start < self.readers.len() {
                let spelling = self.spelling.since(element.spelling_start);
                self.read(element.readers_start, element.text_start, spelling, self.parent());
            }
        }
    }

    /// Gives the innermost readers their text, and ends them.
    fn read(&mut self, readers_start: usize, text_start: usize, spelling: Spelling, parent: Name) {
        let mut text = Text::trimmed(&self.text[text_start..]).spelled(spelling);
        for &Reader { name, wants, scans } in &self.readers[readers_start..] {
            self.found.text(name, wants, Some(parent), &mut text);
            if wants.sibling_key | wants.beside {
                self.siblings.push(Sibling { name, wants, value: text.reading().hash() });
            }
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
