//! A compiled filter.

use std::sync::Arc;

use crate::{
    Context, Document, FilterError, FilterSource, Limits, Undecided,
    eval::{Evaluator, Focus},
    parser,
    program::{Node, Operation, Program},
    syntax::{Branch, Expr, Kind, Type},
    words::Query,
};

/// A compiled filter. Clones share it. Filters that differ only in spacing or prefixes are equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Filter(Arc<Program>);

impl Filter {
    /// Checks and compiles a filter. Every error that does not depend on values is found here.
    pub fn compile(source: &FilterSource, limits: &Limits) -> Result<Self, FilterError> {
        parser::compile(source, limits).map(|program| Self(Arc::new(program)))
    }

    /// Whether the filter is true of `document`. The same inputs always take the same work.
    pub fn matches(&self, document: &Document, context: &Context) -> Result<bool, Undecided> {
        let mut evaluator = Evaluator::new(document, context);
        let mut outcome = Ok(false);
        for branch in self.branches() {
            evaluator.strict = branch.strict;
            let holds =
                || Ok(evaluator.boolean(branch.expr, Focus::ROOT)? && evaluator.has_words(branch, document)?);
            match evaluator.explained(holds()) {
                Ok(false) => {}
                failed @ Err(Undecided::Failed(_)) => outcome = failed,
                settled => return settled,
            }
        }
        outcome
    }

    /// The terms of its outermost `or`, each as a filter. None if it has no such `or`, or has words or patterns.
    pub fn terms(&self) -> Option<impl Iterator<Item = Self>> {
        let mut branches = self.branches();
        let branch = branches.next().filter(|_| branches.next().is_none() && self.0.rare.is_none())?;
        let Kind::Or(terms) = branch.expr.kind() else { return None };
        Some(terms.map(move |term| Self(Arc::new(self.0.part(branch.strict, term.nodes())))))
    }

    /// Whether it calls `now()`, and so may judge a stored document otherwise when it is asked again.
    pub fn reads_clock(&self) -> bool {
        let is_now = |node: &Node| matches!(node, Node::Parent { operation: Operation::Call(function), .. } if function.reads_clock());
        self.0.nodes.iter().any(is_now) || self.branches().any(|it| it.words.is_some_and(Query::reads_clock))
    }

    /// False only if no document can make it [fail](Undecided::Failed). A filter of XPath 1.0 never fails.
    pub fn may_fail(&self) -> bool {
        let may_fail = |node: &Node| match *node {
            Node::Parent { operation: Operation::Construct(_), .. } => true,
            Node::Parent {
                operation: Operation::Call(function) | Operation::CallWithPattern(function, _),
                ..
            } if function.may_fail() => true,
            _ => node.value_type() == Type::Items,
        };
        self.0.nodes.iter().any(may_fail) || self.branches().any(|branch| branch.words.is_some())
    }

    /// Its alternatives, one for each expression of its source.
    pub fn branches(&self) -> impl Iterator<Item = Branch<'_>> + Clone {
        let program = &*self.0;
        let mut index = 0;
        std::iter::from_fn(move || {
            let &Node::Branch { strict, words } = program.nodes.get(index as usize)? else { return None };
            let expr = Expr { program, index: index + 1 };
            index = expr.index + expr.node().size();
            Some(Branch { strict, expr, words: words.map(|index| program.query(index)) })
        })
    }
}
