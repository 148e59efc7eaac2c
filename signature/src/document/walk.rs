//! One pass over a document, which gathers the features that someone wants.

use netx_xpath::{
    Document,
    roxmltree::{Node, NodeId, NodeType},
};

use crate::{
    feature::{Feature, Name, Position},
    index::Interval,
    text::{Reading, VALUE_BYTES_MAX, fold_into},
    wants::{Vocabulary, Wants},
};

/// A document's features, distinct and ascending, and its numbers.
pub(crate) fn gather(document: &Document, vocabulary: &impl Vocabulary) -> (Vec<Feature>, Vec<Interval>) {
    let mut walk = Walk {
        found: Found {
            vocabulary,
            features: Vec::with_capacity(128),
            recent: [Feature::ZERO; _],
            numbers: Vec::new(),
        },
        any_element: vocabulary.wants(Name::ANY_ELEMENT),
        any_attribute: vocabulary.wants(Name::ANY_ATTRIBUTE),
        open: Vec::with_capacity(16),
        text: String::with_capacity(256),
        readers: 0,
        whole_readers: 0,
        scanning: Vec::new(),
    };
    for node in document.tree().root_element().descendants() {
        match node.node_type() {
            NodeType::Element => walk.element(node),
            NodeType::Text => walk.text(node),
            _ => {}
        }
    }
    walk.close_down_to(None);
    let Found { mut features, numbers, .. } = walk.found;
    features.sort_unstable();
    features.dedup();
    (features, numbers)
}

struct Walk<'a, V> {
    found: Found<'a, V>,
    any_element: &'a Wants,
    any_attribute: &'a Wants,
    open: Vec<Open<'a>>,
    /// The folded text of the open elements that read theirs. The string value of each is a tail of it, so
    /// nesting costs nothing more.
    text: String,
    /// How many open elements read their text.
    readers: usize,
    /// How many of those need all of it, however long.
    whole_readers: usize,
    /// The names of the open elements whose text will be scanned. One nested in a namesake need not be.
    scanning: Vec<Name>,
}

struct Open<'a> {
    id: NodeId,
    name: Name,
    wants: &'a Wants,
    text_start: usize,
    reads: bool,
    reads_whole: bool,
    scans: bool,
}

/// A folded text is known to be too long at this length, even with a space at both ends.
const ENOUGH_BYTES: usize = VALUE_BYTES_MAX + 3;

impl<V: Vocabulary> Walk<'_, V> {
    fn element(&mut self, node: Node) {
        self.close_down_to(node.parent());
        let name = Name::element(node.tag_name().name());
        let wants = self.found.vocabulary.wants(name);
        self.found.structure(name, wants, self.parent());
        for attribute in node.attributes() {
            self.attribute(Name::attribute(attribute.name()), name, attribute.value());
        }
        let reads = wants.text() || self.any_element.text();
        let reads_whole = wants.pieces() || self.any_element.pieces();
        let scans = wants.inside != 0 && !self.scanning.contains(&name);
        self.readers += usize::from(reads);
        self.whole_readers += usize::from(reads_whole);
        self.scanning.extend(scans.then_some(name));
        self.open.push(Open {
            id: node.id(),
            name,
            wants,
            text_start: self.text.len(),
            reads,
            reads_whole,
            scans,
        });
    }

    fn parent(&self) -> Name {
        self.open.last().map_or(Name::DOCUMENT, |parent| parent.name)
    }

    fn attribute(&mut self, name: Name, element: Name, value: &str) {
        let wants = self.found.vocabulary.wants(name);
        self.found.structure(name, wants, element);
        if wants.text() || self.any_attribute.text() {
            let start = self.append(value, wants.pieces() || self.any_attribute.pieces());
            let value = trimmed(&self.text[start..]);
            for (name, wants) in [(name, wants), (Name::ANY_ATTRIBUTE, self.any_attribute)] {
                self.found.text(name, wants, Some(element), value);
                self.found.scan(name, wants, value);
            }
            self.text.truncate(start);
        }
    }

    fn text(&mut self, node: Node) {
        self.close_down_to(node.parent());
        if self.readers == 0 {
            return;
        }
        let start = self.append(node.text().unwrap_or_default(), self.whole_readers > 0);
        let value = trimmed(&self.text[start..]);
        // An only child says nothing that its parent's value does not.
        if let Some(parent) = self.open.last().filter(|_| !value.is_empty() && node.has_siblings()) {
            self.found.text(parent.name, parent.wants, None, value);
            self.found.text(Name::ANY_ELEMENT, self.any_element, None, value);
        }
    }

    fn append(&mut self, text: &str, whole: bool) -> usize {
        let start = self.text.len();
        fold_into(&mut self.text, text, if whole { usize::MAX } else { start + ENOUGH_BYTES });
        start
    }

    fn close_down_to(&mut self, parent: Option<Node>) {
        let parent = parent.map(|parent| parent.id());
        while let Some(element) = self.open.pop_if(|element| Some(element.id) != parent) {
            if element.reads {
                self.read(&element);
            }
        }
    }

    fn read(&mut self, element: &Open) {
        let value = trimmed(&self.text[element.text_start..]);
        self.found.text(element.name, element.wants, Some(self.parent()), value);
        self.found.text(Name::ANY_ELEMENT, self.any_element, None, value);
        if element.scans {
            self.found.scan(element.name, element.wants, value);
            self.scanning.pop();
        }
        if self.open.is_empty() {
            self.found.scan(Name::ANY_ELEMENT, self.any_element, value);
        }
        self.whole_readers -= usize::from(element.reads_whole);
        self.readers -= 1;
        if self.readers == 0 {
            self.text.clear();
        }
    }
}

fn trimmed(folded: &str) -> &str {
    let folded = folded.strip_prefix(' ').unwrap_or(folded);
    folded.strip_suffix(' ').unwrap_or(folded)
}

struct Found<'a, V> {
    vocabulary: &'a V,
    features: Vec<Feature>,
    /// Drops most repeats before they reach the sort.
    recent: [Feature; 128],
    numbers: Vec<Interval>,
}

impl<V: Vocabulary> Found<'_, V> {
    fn add(&mut self, feature: Feature) {
        let (tag, rest) = feature.halves();
        let recent = &mut self.recent[(tag ^ rest) as usize % 128];
        if *recent != feature || feature == Feature::ZERO {
            *recent = feature;
            self.features.push(feature);
        }
    }

    fn structure(&mut self, name: Name, wants: &Wants, parent: Name) {
        if wants.presence {
            self.add(Feature::present(name.tag()));
        }
        if wants.edge {
            self.add(Feature::edge(parent, name));
        }
    }

    fn text(&mut self, name: Name, wants: &Wants, parent: Option<Name>, text: &str) {
        if wants.value || wants.value_under || wants.span {
            self.value(name, wants, parent, Reading::of(text));
        }
        let bytes = text.as_bytes();
        for length in lengths(wants.starts, bytes.len()) {
            self.piece(Feature::piece(name, Position::Start, &bytes[..length]));
        }
        for length in lengths(wants.ends, bytes.len()) {
            self.piece(Feature::piece(name, Position::End, &bytes[bytes.len() - length..]));
        }
    }

    fn value(&mut self, name: Name, wants: &Wants, parent: Option<Name>, reading: Reading) {
        if let Some(hash) = reading.hash() {
            if wants.value {
                self.add(Feature::value(name, hash));
            }
            if let Some(parent) = parent.filter(|_| wants.value_under) {
                self.add(Feature::value_with(name, hash, parent.0));
            }
        }
        let (low, high) = match reading {
            Reading::Number(number) => (number, number),
            Reading::LongNumber => {
                self.add(Feature::any(name.tag()));
                (f64::NEG_INFINITY, f64::INFINITY)
            }
            Reading::Text(_) | Reading::TooLong => return,
        };
        if wants.span {
            self.numbers.push(Interval { tag: name.tag(), low, high });
        }
    }

    fn scan(&mut self, name: Name, wants: &Wants, text: &str) {
        for length in lengths(wants.inside, text.len()) {
            for window in text.as_bytes().windows(length) {
                self.piece(Feature::piece(name, Position::Inside, window));
            }
        }
    }

    fn piece(&mut self, piece: Feature) {
        if self.vocabulary.may_want_piece(piece) {
            self.add(piece);
        }
    }
}

/// The lengths in a set, in which bit 0 stands for 1, up to a limit.
fn lengths(mut set: u64, limit: usize) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let length = set.trailing_zeros() as usize + 1;
        let fits = set != 0 && length <= limit;
        set &= set.wrapping_sub(1);
        fits.then_some(length)
    })
}
