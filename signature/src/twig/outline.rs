//! A document as twigs see it: a flat list of its elements, and of the attributes and texts that a twig may select.

use std::ops::Range;

use netx_xpath::roxmltree::{Document, NodeId, NodeType};

use super::{
    symbols::{ANY_ELEMENT, Label, Symbols, TEXT},
    test::Subject,
};

/// A node's place in document order, in which an element's attributes come before its children.
pub(super) type Place = u32;

pub(super) const DOCUMENT: Place = 0;

/// Set in the label of an element.
const ELEMENT: Label = 1 << 31;

#[derive(Clone, Copy)]
pub(super) struct Item {
    pub(super) parent: Place,
    /// The place after its last descendant.
    pub(super) end: Place,
    node: NodeId,
    /// Its place among the node's attributes, if it is one.
    attribute: Option<u32>,
}

pub(super) struct Outline<'a> {
    tree: &'a Document<'a>,
    items: Vec<Item>,
    /// Apart from the items, since steps scan them.
    labels: Vec<Label>,
}

fn selecting(wanted: Label) -> impl Fn(Label) -> bool {
    let (mask, bits) = if wanted == ANY_ELEMENT { (ELEMENT, ELEMENT) } else { (!ELEMENT, wanted) };
    move |label| label & mask == bits
}

impl<'a> Outline<'a> {
    pub(super) fn new(tree: &'a Document<'a>, symbols: &Symbols) -> Self {
        let nodes = tree.descendants();
        let mut items = Vec::with_capacity(nodes.len());
        let mut labels = Vec::with_capacity(nodes.len());
        items.push(Item { parent: DOCUMENT, end: 1, node: tree.root().id(), attribute: None });
        labels.push(ANY_ELEMENT);
        let mut open = DOCUMENT;
        for node in nodes {
            labels.push(match node.node_type() {
                NodeType::Element => {
                    ELEMENT | symbols.label(false, node.tag_name().name()).unwrap_or(ANY_ELEMENT)
                }
                NodeType::Text if symbols.selects_text() => TEXT,
                _ => continue,
            });
            let parent = close_up_to(&mut items, open, node.parent().map(|parent| parent.id()));
            open = items.len() as Place;
            items.push(Item { parent, end: open + 1, node: node.id(), attribute: None });
            if !symbols.selects_attributes() {
                continue;
            }
            for (attribute, index) in node.attributes().zip(0..).filter(|(it, _)| it.namespace().is_none()) {
                if let Some(label) = symbols.label(true, attribute.name()) {
                    labels.push(label);
                    items.push(Item {
                        parent: open,
                        end: labels.len() as Place,
                        node: node.id(),
                        attribute: Some(index),
                    });
                }
            }
        }
        close_up_to(&mut items, open, None);
        Self { tree, items, labels }
    }

    /// The labels of the steps that select a place.
    #[inline]
    pub(super) fn labels(&self, place: Place) -> [Label; 2] {
        let label = self.labels[place as usize];
        [label & !ELEMENT, if label & ELEMENT == 0 { label } else { ANY_ELEMENT }]
    }

    #[inline]
    pub(super) fn select(&self, range: Range<Place>, wanted: Label, selected: &mut Vec<Place>) {
        let selects = selecting(wanted);
        let labels = &self.labels[range.start as usize..range.end as usize];
        for (chunk, first) in labels.chunks(32).zip(range.step_by(32)) {
            let mut found =
                chunk.iter().zip(0..).fold(0, |found, (&label, at)| found | u32::from(selects(label)) << at);
            while found != 0 {
                selected.push(first + found.trailing_zeros());
                found &= found - 1;
            }
        }
    }

    #[inline]
    pub(super) fn select_children(&self, parent: Place, wanted: Label, selected: &mut Vec<Place>) {
        let selects = selecting(wanted);
        self.children(parent)
            .filter(|&it| selects(self.labels[it as usize]))
            .for_each(|it| selected.push(it));
    }

    #[inline]
    pub(super) fn item(&self, place: Place) -> &Item {
        &self.items[place as usize]
    }

    #[inline]
    pub(super) fn children(&self, parent: Place) -> impl Iterator<Item = Place> {
        let end = self.item(parent).end;
        let within = move |place: Place| (place < end).then_some(place);
        std::iter::successors(within(parent + 1), move |&child| within(self.item(child).end))
    }

    /// The descendants of some places in order, each once.
    #[inline]
    pub(super) fn descendants(&self, places: &[Place]) -> impl Iterator<Item = Range<Place>> {
        let mut covered = 0;
        places.iter().map(move |&place| {
            let start = covered.max(place + 1);
            covered = covered.max(self.item(place).end);
            start..covered
        })
    }

    pub(super) fn subject(&self, place: Place) -> Subject<'a> {
        let item = self.item(place);
        let node = self.tree.get_node(item.node).expect("the items come from this tree");
        let attribute = item.attribute.and_then(|index| node.attributes().nth(index as usize));
        attribute.map_or(Subject::Node(node), |attribute| Subject::Value(attribute.value()))
    }
}

/// Ends the open items inside `ancestor`, and returns its place.
#[inline]
fn close_up_to(items: &mut [Item], mut open: Place, ancestor: Option<NodeId>) -> Place {
    let end = items.len() as Place;
    loop {
        let item = &mut items[open as usize];
        item.end = end;
        if open == DOCUMENT || Some(item.node) == ancestor {
            return open;
        }
        open = item.parent;
    }
}
