//! What a path needs in order to select a node.

use netx_xpath::syntax::{
    Axis, Comparison, Construct, Expr, Exprs, Function, Kind, Namespace, NodeTest, Start, Step,
};

use super::{
    alternatives::Needs,
    need::{Constant, Fact, Label, Need},
};
use crate::feature::{Key, Name};

/// Predicates up to this size are read for each member of a union. Nested ones would take exponential time.
const DISTRIBUTED_PARTS_MAX: usize = 24;

/// What is known of the nodes that a path has reached.
#[derive(Clone, Copy)]
pub(super) enum At<'a> {
    /// The document node, an element or an attribute. The parent is no wildcard.
    Node {
        label: Label<'a>,
        parent: Option<Label<'a>>,
        keys: Keys,
    },
    /// A text child of an element.
    Text(Label<'a>, Option<Key>),
    Unknown,
}

/// What tells a node from its namesakes.
#[derive(Clone, Copy)]
pub(super) struct Keys {
    /// One of the element's, or of the attribute's element.
    attribute: Option<Key>,
    child: Option<Key>,
    sibling: Option<Key>,
}

impl Keys {
    const NONE: Self = Self { attribute: None, child: None, sibling: None };
}

impl<'a> At<'a> {
    pub(super) const DOCUMENT: Self = Self::Node { label: Label::DOCUMENT, parent: None, keys: Keys::NONE };

    fn label(self) -> Option<Label<'a>> {
        if let Self::Node { label, .. } = self { Some(label) } else { None }
    }

    fn keys(self) -> Keys {
        if let Self::Node { keys, .. } = self { keys } else { Keys::NONE }
    }

    fn parent(self) -> Option<Label<'a>> {
        match self {
            Self::Node { parent, .. } => parent,
            Self::Text(parent, _) => Some(parent),
            Self::Unknown => None,
        }
    }
}

impl<'a> Needs<'a> {
    /// `nodes` gives an item, of which `fact` is true if it is a node.
    pub(super) fn selects(&mut self, nodes: Expr<'a>, context: At<'a>, fact: Fact<'a>) -> At<'a> {
        let path = match nodes.kind() {
            Kind::Path(path) => path,
            Kind::Union(members) | Kind::Construct(Construct::Sequence, members) if !members.is_empty() => {
                self.one_of(members, |needs, member| _ = needs.selects(member, context, fact));
                return At::Unknown;
            }
            Kind::Construct(construct, operands) => {
                return self.construct_selects(construct, operands, context, fact);
            }
            _ => return At::Unknown,
        };
        let is_done = matches!(path.start, Start::Expr(..)) && path.steps.is_empty();
        let mut at = match path.start {
            Start::Root => At::DOCUMENT,
            Start::Context => context,
            Start::Expr(inner, predicates) => self.filters(
                inner,
                predicates,
                context,
                if path.steps.is_empty() { fact } else { Fact::Exists },
            ),
        };
        for step in path.steps {
            at = self.step(&step, at);
            step.predicates.for_each(|predicate| self.holds(predicate, at));
        }
        if !is_done {
            self.has(at, fact);
        }
        at
    }

    /// `(nodes)[predicates]` selects a node of which `fact` is true.
    fn filters(&mut self, nodes: Expr<'a>, predicates: Exprs<'a>, context: At<'a>, fact: Fact<'a>) -> At<'a> {
        match nodes.kind() {
            Kind::Union(members) if (1..=DISTRIBUTED_PARTS_MAX).contains(&predicates.size()) => {
                self.one_of(members, |needs, member| {
                    _ = needs.filters(member, predicates.clone(), context, fact)
                });
                At::Unknown
            }
            _ => {
                let at = self.selects(nodes, context, fact);
                predicates.for_each(|predicate| self.holds(predicate, at));
                at
            }
        }
    }

    /// `fact` is true of a node that has been reached, and so is known to exist.
    pub(super) fn has(&mut self, at: At<'a>, fact: Fact<'a>) {
        let fact = match (at, fact) {
            (At::Text(..), Fact::Equals(Constant::Text(""))) => Fact::Equals(Constant::EmptyTextNode),
            _ => fact,
        };
        let (label, parent, keys) = match at {
            At::Unknown => return,
            _ if fact == Fact::Exists => return,
            _ if matches!(fact, Fact::Meets(_)) => (Label::AREA, None, Keys::NONE),
            // The document node's text is the root element's.
            At::Node { label, .. } if label == Label::DOCUMENT => (Label::element(None), None, Keys::NONE),
            At::Node { label, parent, keys } => (label, parent, keys),
            At::Text(element, attribute) if !fact.allows_blank() => {
                (element, None, Keys { attribute, ..Keys::NONE })
            }
            At::Text(..) => return,
        };
        let (parent, keys) = if label.is_wildcard() { (None, Keys::NONE) } else { (parent, keys) };
        let [key, sibling] =
            [keys.attribute, keys.sibling].map(|key| key.filter(|key| key.name != label.name));
        if matches!(fact, Fact::Equals(_) | Fact::Irregular(_)) || !fact.allows_blank() {
            self.all.push(Need { label, parent, key, sibling, fact });
        }
    }

    fn step(&mut self, step: &Step<'a>, from: At<'a>) -> At<'a> {
        let parent = match step.axis {
            Axis::Child | Axis::Attribute => from.label(),
            Axis::SelfNode | Axis::FollowingSibling | Axis::PrecedingSibling => from.parent(),
            _ => None,
        };
        let local = match (step.axis, step.test) {
            (Axis::Namespace, _) => return At::Unknown,
            (Axis::SelfNode, NodeTest::Node) => return from,
            (Axis::Parent, NodeTest::Node) => {
                return from.parent().map_or(At::Unknown, |label| At::Node {
                    label,
                    parent: None,
                    keys: Keys::NONE,
                });
            }
            (axis, NodeTest::Text) => {
                return At::Text(
                    parent.unwrap_or(Label::element(None)),
                    from.keys().attribute.filter(|_| axis == Axis::Child),
                );
            }
            (_, NodeTest::Name { local, .. }) => {
                local.or_else(|| find_equality(step.predicates.clone(), name_in))
            }
            _ => return At::Unknown,
        };
        let label =
            if step.axis == Axis::Attribute { Label::attribute(local) } else { Label::element(local) };
        let parent = parent.filter(|parent| !parent.is_wildcard());
        let uri = match step.test {
            NodeTest::Name { namespace: Namespace::Uri(uri), .. } => Some(uri),
            NodeTest::Name { namespace: Namespace::None, .. } => Some(""),
            _ => None,
        };
        let namespace = uri.map(|uri| Need::new(Label::NAMESPACE, Fact::Namespace(uri)));
        self.all.extend(namespace.filter(|need| !label.is_attribute && !self.all.contains(need)));
        self.exists(label, parent);
        if let (Axis::Parent, Some(child), false) = (step.axis, from.label(), label.is_wildcard()) {
            self.exists(child, Some(label));
        }
        let keys = match label.is_attribute {
            true => Keys { attribute: from.keys().attribute, ..Keys::NONE },
            false => Keys {
                attribute: find_equality(step.predicates.clone(), |a, b| key_in(Axis::Attribute, a, b)),
                child: find_equality(step.predicates.clone(), |a, b| key_in(Axis::Child, a, b)),
                sibling: from.keys().child.filter(|_| step.axis == Axis::Child),
            },
        };
        At::Node { label, parent, keys }
    }

    pub(super) fn exists(&mut self, label: Label<'a>, parent: Option<Label<'a>>) {
        if !label.is_wildcard() {
            self.all.push(Need::new(label, Fact::Exists));
            self.all.extend(parent.map(|_| Need { parent, ..Need::new(label, Fact::Exists) }));
        }
    }
}

/// The first of these conditions, which must all hold, that is an equality which `read` understands.
fn find_equality<'a, T>(mut conditions: Exprs<'a>, read: fn(Expr<'a>, Expr<'a>) -> Option<T>) -> Option<T> {
    conditions.find_map(|condition| match condition.kind() {
        Kind::And(terms) => find_equality(terms, read),
        Kind::Compare(Comparison::Equal, left, right) => read(left, right).or_else(|| read(right, left)),
        _ => None,
    })
}

/// The key of `@a = 'x'`, or on the child axis of `a = 'x'`.
fn key_in(axis: Axis, nodes: Expr, literal: Expr) -> Option<Key> {
    let (Kind::Path(mut path), Kind::Literal(value)) = (nodes.kind(), literal.kind()) else {
        return None;
    };
    let step = path.steps.next().filter(|step| step.axis == axis)?;
    let (Start::Context, NodeTest::Name { local: Some(local), .. }, true) =
        (path.start, step.test, path.steps.is_empty())
    else {
        return None;
    };
    let name = if axis == Axis::Attribute { Name::attribute(local) } else { Name::element(local) };
    Some(Key::new(name, Constant::Text(value).hash()))
}

/// The `a` of `local-name() = 'a'` or `name(.) = 'p:a'`.
pub(super) fn name_in<'a>(call: Expr<'a>, literal: Expr<'a>) -> Option<&'a str> {
    let (Kind::Call(Function::LocalName | Function::Name, mut arguments), Kind::Literal(name)) =
        (call.kind(), literal.kind())
    else {
        return None;
    };
    arguments.all(is_context).then(|| name.rsplit_once(':').map_or(name, |(_, local)| local))
}

fn is_context(expr: Expr) -> bool {
    let Kind::Path(mut path) = expr.kind() else { return false };
    matches!(path.start, Start::Context)
        && path.steps.all(|step| {
            step.axis == Axis::SelfNode && step.predicates.is_empty() && step.test == NodeTest::Node
        })
}
