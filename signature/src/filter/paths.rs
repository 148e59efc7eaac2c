//! What a path needs in order to select a node.

use netx_xpath::syntax::{Axis, Comparison, Expr, Exprs, Function, Kind, NodeTest, Start, Step};

use super::{
    alternatives::Needs,
    need::{Constant, Fact, Label, Need},
};
use crate::feature::{Key, Name};

/// What is known of the nodes that a path has reached.
#[derive(Clone, Copy)]
pub(super) enum At<'a> {
    /// The document node, an element or an attribute. The parent is no wildcard.
    Node {
        label: Label<'a>,
        parent: Option<Label<'a>>,
        key: Option<Key>,
    },
    /// A text child of an element.
    Text(Label<'a>, Option<Key>),
    Unknown,
}

impl<'a> At<'a> {
    pub(super) const DOCUMENT: Self = Self::Node { label: Label::DOCUMENT, parent: None, key: None };

    fn label(self) -> Option<Label<'a>> {
        if let Self::Node { label, .. } = self { Some(label) } else { None }
    }

    fn key(self) -> Option<Key> {
        if let Self::Node { key, .. } = self { key } else { None }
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
    /// `nodes` selects a node of which `fact` is true.
    pub(super) fn selects(&mut self, nodes: Expr<'a>, context: At<'a>, fact: Fact<'a>) -> At<'a> {
        let path = match nodes.kind() {
            Kind::Path(path) => path,
            Kind::Union(members) => {
                self.one_of(members.map(|member| {
                    let mut needs = Self::default();
                    needs.selects(member, context, fact);
                    needs
                }));
                return At::Unknown;
            }
            _ => return At::Unknown,
        };
        let mut at = match path.start {
            Start::Root => At::DOCUMENT,
            Start::Context => context,
            Start::Expr(inner, predicates) => {
                let at = self.selects(inner, context, Fact::Exists);
                predicates.for_each(|predicate| self.holds(predicate, at));
                at
            }
        };
        for step in path.steps {
            at = self.step(&step, at);
            step.predicates.for_each(|predicate| self.holds(predicate, at));
        }
        self.has(at, fact);
        at
    }

    /// `fact` is true of a node that has been reached, and so is known to exist.
    pub(super) fn has(&mut self, at: At<'a>, fact: Fact<'a>) {
        let fact = match (at, fact) {
            (At::Text(..), Fact::Equals(Constant::Text(""))) => Fact::Equals(Constant::EmptyTextNode),
            _ => fact,
        };
        let (label, parent, key) = match at {
            _ if fact == Fact::Exists => return,
            // The document node's text is the root element's.
            At::Node { label, .. } if label == Label::DOCUMENT => (Label::element(None), None, None),
            At::Node { label, parent, key } => (label, parent, key),
            At::Text(element, key) if !fact.allows_blank() => (element, None, key),
            At::Text(..) | At::Unknown => return,
        };
        let (parent, key) = if label.is_wildcard() { (None, None) } else { (parent, key) };
        if matches!(fact, Fact::Equals(_)) || !fact.allows_blank() {
            self.all.push(Need { label, parent, key: key.filter(|key| key.attribute != label.name), fact });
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
                    key: None,
                });
            }
            (axis, NodeTest::Text) => {
                return At::Text(
                    parent.unwrap_or(Label::element(None)),
                    from.key().filter(|_| axis == Axis::Child),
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
        self.exists(label, parent);
        if let (Axis::Parent, Some(child), false) = (step.axis, from.label(), label.is_wildcard()) {
            self.exists(child, Some(label));
        }
        let key =
            if label.is_attribute { from.key() } else { find_equality(step.predicates.clone(), key_in) };
        At::Node { label, parent, key }
    }

    pub(super) fn exists(&mut self, label: Label<'a>, parent: Option<Label<'a>>) {
        if !label.is_wildcard() {
            self.all.push(Need { label, parent: None, key: None, fact: Fact::Exists });
            self.all.extend(parent.map(|_| Need { label, parent, key: None, fact: Fact::Exists }));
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

/// The key of `@a = 'x'`.
fn key_in(attribute: Expr, literal: Expr) -> Option<Key> {
    let (Kind::Path(mut path), Kind::Literal(value)) = (attribute.kind(), literal.kind()) else {
        return None;
    };
    match (path.start, path.steps.next()?, path.steps.is_empty()) {
        (
            Start::Context,
            Step { axis: Axis::Attribute, test: NodeTest::Name { local: Some(local), .. }, .. },
            true,
        ) => Some(Key::new(Name::attribute(local), Constant::Text(value).hash())),
        _ => None,
    }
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
