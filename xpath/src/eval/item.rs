//! XPath's nodes. The tree has no nodes for attributes and namespaces, so they are parts of their element.

use roxmltree::{Attribute, NS_XML_URI, Node, NodeId};

use super::Result;
use crate::{scalar::is_space, work::Work};

/// A node. Items sort in document order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Item {
    /// The tree's nodes are numbered in document order.
    pub(super) id: u32,
    /// 0 for the tree's node itself, then its namespaces from 1, then its attributes from `ATTRIBUTES`.
    part: u32,
}

const ATTRIBUTES: u32 = 1 << 31;

impl Item {
    pub(crate) const ROOT: Self = Self { id: 0, part: 0 };

    #[inline]
    pub(super) fn of(node: Node) -> Self {
        Self { id: node.id().get(), part: 0 }
    }

    pub(super) fn namespace(self, index: usize) -> Self {
        Self { part: 1 + index as u32, ..self }
    }

    #[inline]
    pub(super) fn attribute(self, index: usize) -> Self {
        Self { part: ATTRIBUTES + index as u32, ..self }
    }

    /// Whether it is an attribute or a namespace.
    #[inline]
    pub(super) fn is_part(self) -> bool {
        self.part != 0
    }
}

/// The prefix and URI of each namespace node of an element.
pub(super) fn namespaces<'a>(element: Node<'a, 'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
    let declared =
        element.namespaces().map(|namespace| (namespace.name().unwrap_or_default(), namespace.uri()));
    std::iter::once(("xml", NS_XML_URI)).chain(declared).filter(|(_, uri)| !uri.is_empty())
}

pub(super) enum View<'a> {
    Node(Node<'a, 'a>),
    Attribute(Attribute<'a, 'a>),
    Namespace { prefix: &'a str, uri: &'a str },
}

/// Reads a document's nodes and walks its axes, and counts that as work.
pub(crate) struct Navigator<'a> {
    pub(super) tree: &'a roxmltree::Document<'a>,
    pub(crate) work: Work,
}

impl<'a> Navigator<'a> {
    /// The tree's node that `item` is, or is a part of.
    #[inline]
    pub(super) fn node(&self, item: Item) -> Node<'a, 'a> {
        self.tree.get_node(NodeId::new(item.id)).expect("items come from this tree")
    }

    /// The tree's node, unless `item` is only a part of one.
    pub(crate) fn whole(&self, item: Item) -> Option<Node<'a, 'a>> {
        (!item.is_part()).then(|| self.node(item))
    }

    #[inline]
    pub(super) fn view(&self, item: Item) -> Result<View<'a>> {
        let node = self.node(item);
        let view = match item.part {
            0 => Some(View::Node(node)),
            ATTRIBUTES.. => node.attributes().nth((item.part - ATTRIBUTES) as usize).map(View::Attribute),
            part => {
                self.work.spend(part as usize)?;
                namespaces(node).nth(part as usize - 1).map(|(prefix, uri)| View::Namespace { prefix, uri })
            }
        };
        Ok(view.expect("items come from this tree"))
    }

    pub(super) fn local_name(&self, item: Item) -> Result<&'a str> {
        Ok(match self.view(item)? {
            View::Node(node) => {
                node.pi().map_or_else(|| node.tag_name().name(), |instruction| instruction.target)
            }
            View::Attribute(attribute) => attribute.name(),
            View::Namespace { prefix, .. } => prefix,
        })
    }

    pub(crate) fn namespace_uri(&self, item: Item) -> Result<&'a str> {
        let uri = match self.view(item)? {
            View::Node(node) => node.tag_name().namespace(),
            View::Attribute(attribute) => attribute.namespace(),
            View::Namespace { .. } => None,
        };
        Ok(uri.unwrap_or_default())
    }

    /// The name with its prefix, which only the document's text still has.
    pub(super) fn qualified_name(&self, item: Item) -> Result<&'a str> {
        let start = match self.view(item)? {
            View::Node(node) if node.is_element() => node.range().start + "<".len(),
            View::Attribute(attribute) => attribute.range().start,
            _ => return self.local_name(item),
        };
        let rest = &self.tree.input_text()[start..];
        let name = rest.split(|c| is_space(c) || matches!(c, '/' | '>' | '=')).next().unwrap_or(rest);
        self.work.spend(name.len() / 2).map(|()| name)
    }

    /// Offers `stop` the pieces of a string value until it returns true, and says whether it did.
    #[inline]
    pub(super) fn pieces(&self, item: Item, mut stop: impl FnMut(&'a str) -> Result<bool>) -> Result<bool> {
        let node = match self.view(item)? {
            View::Attribute(attribute) => return stop(attribute.value()),
            View::Namespace { uri, .. } => return stop(uri),
            View::Node(node) if node.is_element() || node.is_root() => node,
            View::Node(node) => return stop(node.text().or_else(|| node.pi()?.value).unwrap_or_default()),
        };
        for descendant in node.descendants() {
            self.work.spend(1)?;
            if descendant.is_text() && stop(descendant.text().unwrap_or_default())? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
