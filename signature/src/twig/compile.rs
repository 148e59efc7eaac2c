//! From a filter to a list of instructions for a stack of node-sets.
//!
//! `//info[area/zone = 'A']/event` becomes: descendants `info`, children `area`, children `zone`, test `= 'A'`, back 2,
//! children `event`. The filter matches if no set on the way is empty.

use netx_xpath::{
    Filter,
    syntax::{Axis, Comparison, Expr, Function, Kind, Namespace, NodeTest, Start},
};

use super::test::Test;
use crate::filter::{Constant, constant};

/// An instruction takes at most one pass over a document, so this bounds a twig's work.
const INSTRUCTIONS_MAX: usize = 64;

/// What a step selects. Attributes count as children of their element.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    AnyElement,
    Text,
    Element(&'a str),
    /// One in no namespace.
    Attribute(&'a str),
}

pub(crate) enum Instruction<'a> {
    /// Pushes a set.
    Children(Target<'a>),
    Descendants(Target<'a>),
    /// Narrows the top set.
    Test(Test),
    /// Pops so many sets, and narrows the one below to the nodes from which the top one was reached.
    Back(u32),
}

/// None if the filter is no twig.
pub(crate) fn compile(filter: &Filter) -> Option<Vec<Instruction<'_>>> {
    let mut branches = filter.branches();
    let branch = branches.next().filter(|branch| branch.words.is_none() && branches.next().is_none())?;
    let mut compiler = Compiler { strict: branch.strict, depth: 0, out: Vec::with_capacity(16) };
    compiler.condition(branch.expr)?;
    // At the end, it no longer matters which nodes remain.
    compiler.out.pop_if(|last| matches!(last, Instruction::Back(_)));
    (1..=INSTRUCTIONS_MAX).contains(&compiler.out.len()).then_some(compiler.out)
}

struct Compiler<'a> {
    strict: bool,
    /// How many sets lie on that of the document node.
    depth: u32,
    out: Vec<Instruction<'a>>,
}

impl<'a> Compiler<'a> {
    /// Narrows the top set to the nodes of which `condition` holds.
    fn condition(&mut self, condition: Expr<'a>) -> Option<()> {
        let depth = self.depth;
        match condition.kind() {
            Kind::And(mut terms) => terms.try_for_each(|term| self.condition(term))?,
            Kind::Call(Function::Exists, mut arguments) => self.path(arguments.argument())?,
            Kind::Compare(how, left, right) => match left.kind() {
                Kind::Path(_) => self.comparison(left, how, right)?,
                _ => self.comparison(right, how.flipped(), left)?,
            },
            _ => self.path(condition)?,
        }
        match (std::mem::replace(&mut self.depth, depth) - depth, self.out.last_mut()) {
            (0, _) => {}
            (pushed, Some(Instruction::Back(count))) => *count += pushed,
            (pushed, _) => self.out.push(Instruction::Back(pushed)),
        }
        Some(())
    }

    fn comparison(&mut self, nodes: Expr<'a>, how: Comparison, other: Expr<'a>) -> Option<()> {
        let test = match constant(other, !how.is_equality() || !matches!(other.kind(), Kind::Literal(_)))? {
            Constant::Text(text) => Test::Text { is_equal: how == Comparison::Equal, text: text.into() },
            Constant::Number(number) => Test::Number { how, bits: number.to_bits(), strict: self.strict },
            _ => return None,
        };
        self.path(nodes).map(|()| self.out.push(Instruction::Test(test)))
    }

    fn path(&mut self, expr: Expr<'a>) -> Option<()> {
        let Kind::Path(mut path) = expr.kind() else { return None };
        if !matches!((path.start, self.depth), (Start::Context, _) | (Start::Root, 0)) {
            return None;
        }
        while let Some(mut step) = path.steps.next() {
            match (step.axis, step.test) {
                (Axis::SelfNode, NodeTest::Node) => {}
                (Axis::DescendantOrSelf, NodeTest::Node) if step.predicates.is_empty() => {
                    step = path.steps.next().filter(|next| next.axis == Axis::Attribute)?;
                    self.push(Instruction::Descendants(attribute(step.test)?));
                }
                (Axis::Attribute, test) => self.push(Instruction::Children(attribute(test)?)),
                (Axis::Child, test) => self.elements(Instruction::Children, test)?,
                (Axis::Descendant, test) => self.elements(Instruction::Descendants, test)?,
                _ => return None,
            }
            step.predicates.try_for_each(|predicate| self.condition(predicate))?;
        }
        Some(())
    }

    fn elements(&mut self, along: fn(Target<'a>) -> Instruction<'a>, test: NodeTest<'a>) -> Option<()> {
        let (target, namespace) = match test {
            NodeTest::Name { local, namespace } => {
                (local.map_or(Target::AnyElement, Target::Element), namespace)
            }
            NodeTest::Text => (Target::Text, Namespace::Any),
            _ => return None,
        };
        self.push(along(target));
        let uri = match namespace {
            Namespace::Any => None,
            Namespace::None => Some(""),
            Namespace::Uri(uri) => Some(uri),
        };
        self.out.extend(uri.map(|uri| Instruction::Test(Test::Namespace(uri.into()))));
        Some(())
    }

    fn push(&mut self, step: Instruction<'a>) {
        self.depth += 1;
        self.out.push(step);
    }
}

fn attribute(test: NodeTest<'_>) -> Option<Target<'_>> {
    let NodeTest::Name { local, namespace: Namespace::None } = test else { return None };
    local.map(Target::Attribute)
}
