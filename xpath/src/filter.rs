//! A compiled filter.

use std::sync::Arc;

use crate::eval::{Evaluator, Focus};
use crate::program::{Node, Program};
use crate::syntax::{Branch, Expr};
use crate::{Document, FilterError, FilterSource, Limits, Overrun, parser};

/// A compiled filter. Clones share it. Filters that differ only in spacing or prefixes are equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Filter(Arc<Program>);

/// What a filter is evaluated with, apart from the document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context {
    /// When the document was published, in milliseconds since 1970: the "now" of `timediff()`.
    pub published_ms: i64,
    /// The work allowed, as in [`Limits::work_max`].
    pub work_max: u64,
}

impl Filter {
    /// Checks and compiles a filter. Every error but an overrun is found here, not while matching.
    pub fn compile(source: &FilterSource, limits: &Limits) -> Result<Self, FilterError> {
        parser::compile(source, limits).map(|program| Self(Arc::new(program)))
    }

    /// Whether the filter is true of `document`. The same inputs always take the same work.
    pub fn matches(&self, document: &Document, context: &Context) -> Result<bool, Overrun> {
        let mut evaluator = Evaluator::new(document, context);
        for branch in self.branches() {
            evaluator.strict = branch.strict;
            if evaluator.boolean(branch.expr, Focus::ROOT)? && evaluator.has_words(branch, document)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Its alternatives, one for each expression of its source.
    pub fn branches(&self) -> impl Iterator<Item = Branch<'_>> + Clone {
        let (program, mut index) = (&*self.0, 0);
        std::iter::from_fn(move || {
            let &Node::Branch { strict, words } = program.nodes.get(index as usize)? else { return None };
            let expr = Expr { program, index: index + 1 };
            index = expr.index + expr.node().size();
            Some(Branch { strict, expr, words: words.map(|index| program.query(index)) })
        })
    }
}
