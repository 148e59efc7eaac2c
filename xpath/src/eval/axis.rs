//! Walks one axis from one node.

use std::iter::{once, successors};
use std::ops::Range;

use roxmltree::{Node, NodeId};

use super::item::namespaces;
use super::{Item, Navigator, Result};
use crate::syntax::{Axis, Namespace, NodeTest};

/// Takes the next node, and returns true to stop the walk.
pub(super) type Visit<'v> = &'v mut dyn FnMut(Item) -> Result<bool>;

impl<'a> Navigator<'a> {
    /// Visits the nodes of `axis` that pass `test`, nearest first. Returns whether `visit` stopped it.
    pub(super) fn walk(&self, from: Item, axis: Axis, test: NodeTest, visit: Visit) -> Result<bool> {
        self.work.spend(2)?;
        let node = self.node(from);
        if from.is_part() {
            return self.walk_from_part(from, axis, test, visit);
        }
        match axis {
            Axis::Child => self.each(successors(node.first_child(), Node::next_sibling), test, visit),
            Axis::Descendant | Axis::DescendantOrSelf => {
                let mut nodes = node.descendants();
                if axis == Axis::Descendant {
                    nodes.next();
                }
                self.each(nodes, test, visit)
            }
            Axis::Attribute => self.attributes(from, test, visit),
            Axis::SelfNode => self.each(once(node), test, visit),
            _ => self.walk_outwards(from, axis, test, visit),
        }
    }

    fn walk_outwards(&self, from: Item, axis: Axis, test: NodeTest, visit: Visit) -> Result<bool> {
        let node = self.node(from);
        match axis {
            Axis::Parent => self.each(node.parent().into_iter(), test, visit),
            Axis::Ancestor => self.each(node.ancestors().skip(1), test, visit),
            Axis::AncestorOrSelf => self.each(node.ancestors(), test, visit),
            Axis::FollowingSibling => self.each(node.next_siblings().skip(1), test, visit),
            Axis::PrecedingSibling => self.each(node.prev_siblings().skip(1), test, visit),
            Axis::Following => self.each(self.numbered(self.end(from)..self.end(Item::ROOT)), test, visit),
            Axis::Preceding => {
                let mut ancestors = node.ancestors().skip(1).map(|ancestor| ancestor.id().get()).peekable();
                let mut skipped = 0;
                let earlier = self.numbered(0..from.id).rev().filter(|other| {
                    ancestors.next_if_eq(&other.id().get()).inspect(|_| skipped += 1).is_none()
                });
                let stopped = self.each(earlier, test, visit)?;
                self.work.spend(skipped).map(|()| stopped)
            }
            _ => self.namespace_nodes(from, test, visit),
        }
    }

    /// From an attribute or a namespace, which has a parent but is not its child.
    fn walk_from_part(&self, from: Item, axis: Axis, test: NodeTest, visit: Visit) -> Result<bool> {
        let includes_self = matches!(axis, Axis::SelfNode | Axis::AncestorOrSelf | Axis::DescendantOrSelf);
        if includes_self && test == NodeTest::Node && visit(from)? {
            return Ok(true);
        }
        let element = Item::of(self.node(from));
        match axis {
            Axis::Parent => self.walk(element, Axis::SelfNode, test, visit),
            Axis::Ancestor | Axis::AncestorOrSelf => self.walk(element, Axis::AncestorOrSelf, test, visit),
            Axis::Following => self.each(self.numbered(self.end(from)..self.end(Item::ROOT)), test, visit),
            Axis::Preceding => self.walk(element, axis, test, visit),
            _ => Ok(false),
        }
    }

    fn numbered(&self, ids: Range<u32>) -> impl DoubleEndedIterator<Item = Node<'a, 'a>> {
        ids.filter_map(|id| self.tree.get_node(NodeId::new(id)))
    }

    /// The number of the first node after `item` and its descendants.
    pub(super) fn end(&self, item: Item) -> u32 {
        item.id + if item.is_part() { 1 } else { self.node(item).descendants().len() as u32 }
    }

    #[inline]
    fn each(&self, nodes: impl Iterator<Item = Node<'a, 'a>>, test: NodeTest, visit: Visit) -> Result<bool> {
        let cost = cost(test);
        for node in nodes {
            self.work.spend(cost)?;
            if passes(node, test) && visit(Item::of(node))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn attributes(&self, from: Item, test: NodeTest, visit: Visit) -> Result<bool> {
        for (index, attribute) in self.node(from).attributes().enumerate() {
            self.work.spend(cost(test))?;
            if part_passes(attribute.name(), attribute.namespace(), test) && visit(from.attribute(index))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn namespace_nodes(&self, from: Item, test: NodeTest, visit: Visit) -> Result<bool> {
        let node = self.node(from);
        if !node.is_element() {
            return Ok(false);
        }
        for (index, (prefix, _)) in namespaces(node).enumerate() {
            self.work.spend(cost(test))?;
            if part_passes(prefix, None, test) && visit(from.namespace(index))? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The work of testing one node.
#[inline]
fn cost(test: NodeTest) -> usize {
    let bytes = match test {
        NodeTest::Name { local, namespace: Namespace::Uri(uri) } => local.map_or(0, str::len) + uri.len(),
        NodeTest::Name { local: Some(name), .. } | NodeTest::ProcessingInstruction(Some(name)) => name.len(),
        _ => 0,
    };
    1 + bytes / 128
}

#[inline(always)]
fn passes(node: Node, test: NodeTest) -> bool {
    match test {
        NodeTest::Name { local, namespace } => {
            node.is_element()
                && local.is_none_or(|local| node.tag_name().name() == local)
                && (namespace == Namespace::Any || within(node.tag_name().namespace(), namespace))
        }
        NodeTest::Node => true,
        NodeTest::Text => node.is_text(),
        NodeTest::Comment => node.is_comment(),
        NodeTest::ProcessingInstruction(target) => {
            node.pi().is_some_and(|found| target.is_none_or(|target| found.target == target))
        }
    }
}

#[inline]
fn part_passes(name: &str, uri: Option<&str>, test: NodeTest) -> bool {
    match test {
        NodeTest::Name { local, namespace } => {
            local.is_none_or(|local| name == local) && within(uri, namespace)
        }
        other => other == NodeTest::Node,
    }
}

/// Under `xmlns=""` the tree has an empty URI, which is no namespace.
#[inline]
fn within(uri: Option<&str>, namespace: Namespace) -> bool {
    match namespace {
        Namespace::Any => true,
        Namespace::None => uri.is_none_or(str::is_empty),
        Namespace::Uri(wanted) => uri.unwrap_or_default() == wanted,
    }
}
