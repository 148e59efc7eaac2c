//! What a path needs in order to select a node.

use netx_xpath::syntax::{Axis, Comparison, Expr, Exprs, Function, Kind, NodeTest, Start, Step};

use super::{
    alternatives::Needs,
    need::{Fact, Label, Need},
};

/// What is known of the nodes that a path has reached.
#[derive(Clone, Copy)]
pub(super) enum At<'a> {
    /// The document node, an element or an attribute. The parent is no wildcard.
    Node {
        label: Label<'a>,
        parent: Option<Label<'a>>,
    },
    /// A text child of an element.
    Text(Label<'a>),
    Unknown,
}

impl<'a> At<'a> {
    pub(super) const DOCUMENT: Self = Self::Node { label: Label::DOCUMENT, parent: None };

    fn label(self) -> Option<Label<'a>> {
        if let Self::Node { label, .. } = self { Some(label) } else { None }
    }

    fn parent(self) -> Option<Label<'a>> {
        match self {
            Self::Node { parent, .. } => parent,
            Self::Text(parent) => Some(parent),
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
        let (label, parent) = match at {
            _ if fact == Fact::Exists => return,
            // The document node's text is the root element's.
            At::Node { label, .. } if label == Label::DOCUMENT => (Label::element(None), None),
            At::Node { label, parent } => (label, parent.filter(|_| !label.is_wildcard())),
            At::Text(element) if !fact.allows_blank() => (element, None),
            At::Text(_) | At::Unknown => return,
        };
        if matches!(fact, Fact::Equals(_)) || !fact.allows_blank() {
            self.all.push(Need { label, parent, fact });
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
                return from.parent().map_or(At::Unknown, |label| At::Node { label, parent: None });
            }
            (_, NodeTest::Text) => return At::Text(parent.unwrap_or(Label::element(None))),
            (_, NodeTest::Name { local, .. }) => local.or_else(|| named_by(step.predicates.clone())),
            _ => return At::Unknown,
        };
        let label =
            if step.axis == Axis::Attribute { Label::attribute(local) } else { Label::element(local) };
        let parent = parent.filter(|parent| !parent.is_wildcard());
        self.exists(label, parent);
        if let (Axis::Parent, Some(child), false) = (step.axis, from.label(), label.is_wildcard()) {
            self.exists(child, Some(label));
        }
        At::Node { label, parent }
    }

    pub(super) fn exists(&mut self, label: Label<'a>, parent: Option<Label<'a>>) {
        if !label.is_wildcard() {
            self.all.push(Need { label, parent: None, fact: Fact::Exists });
            self.all.extend(parent.map(|_| Need { label, parent, fact: Fact::Exists }));
        }
    }
}

/// The local name that some of these conditions, which must all hold, demand of the context node.
fn named_by(mut conditions: Exprs<'_>) -> Option<&str> {
    conditions.find_map(|condition| match condition.kind() {
        Kind::And(terms) => named_by(terms),
        Kind::Compare(Comparison::Equal, left, right) => {
            name_in(left, right).or_else(|| name_in(right, left))
        }
        _ => None,
    })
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
