//! How a compiled filter is stored: its tree in prefix order, twelve bytes a node, beside one string.
//!
//! `a[b = 'x']/c` is `Branch Path Step(a) Compare Path Step(b) Literal(x) Step(c)`. A node with operands is
//! followed by them and knows its `size`, itself included. A step's predicates follow it within its path.

use std::collections::HashMap;

use crate::{
    function::Function,
    operators::{Axis, Comparison, Construct, Operator, Type},
    pattern::Pattern,
    words::Query,
};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Program {
    pub(crate) nodes: Box<[Node]>,
    pub(crate) strings: Box<str>,
    /// Few filters have any, and the rest should pay one word.
    pub(crate) rare: Option<Box<Rare>>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rare {
    pub(crate) patterns: Box<[Pattern]>,
    pub(crate) queries: Box<[Query]>,
}

/// A part of [`Program::strings`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    /// One alternative of the filter. Its expression follows. `words` is an index in [`Rare::queries`].
    Branch {
        strict: bool,
        words: Option<u32>,
    },
    /// `invariant` marks an expression in a predicate or a loop that has the same value every time.
    Parent {
        operation: Operation,
        value_type: Type,
        invariant: bool,
        size: u32,
    },
    Literal(Span),
    /// The bytes of an `f64`, which itself would double the alignment. It gives back the decimal that was written.
    Number([u8; 8]),
    /// The same for a literal with an exponent.
    Double([u8; 8]),
    /// The text of a literal with more digits than those hold.
    LongNumber(Span),
    /// The bytes of a `u64`: a literal that `band` needs exactly.
    Integer([u8; 8]),
    /// Stands between the operands of [`Operation::Arithmetic`].
    Operator(Operator),
    /// `plain` counts the predicates before the first that depends on position, or is [`ALL_PLAIN`].
    Step {
        axis: Axis,
        test: Test,
        plain: u8,
        name: Span,
    },
    /// Follows a step whose test has a prefix.
    Uri(Span),
}

const _: () = assert!(size_of::<Node>() == 12);

pub(crate) const ALL_PLAIN: u8 = u8::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Or,
    And,
    Union,
    Compare(Comparison),
    Arithmetic,
    Negate,
    Call(Function),
    /// A call with a regular expression in quotes, and the index of that in [`Rare::patterns`].
    CallWithPattern(Function, u16),
    Construct(Construct),
    AbsolutePath,
    RelativePath,
    /// An expression, its predicates and then any steps.
    FilterPath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Test {
    Node,
    Text,
    Comment,
    AnyInstruction,
    Instruction,
    /// `*`
    Wildcard,
    /// `prefix:*`
    WildcardInUri,
    NameAnywhere,
    NameInNoNamespace,
    NameInUri,
}

impl Node {
    /// How many nodes this one and its operands take.
    pub(crate) fn size(self) -> u32 {
        match self {
            Self::Parent { size, .. } => size,
            _ => 1,
        }
    }
}

impl Program {
    /// A program of one of its expressions, which uses nothing [`Rare`]. It depends on nothing else in this one.
    pub(crate) fn part(&self, strict: bool, expression: &[Node]) -> Self {
        let mut strings = String::new();
        let mut spans = HashMap::new();
        let mut copy = |span: Span| {
            *spans.entry(span).or_insert_with(|| {
                let start = strings.len() as u32;
                strings += self.string(span);
                Span { start, end: strings.len() as u32 }
            })
        };
        let nodes = expression.iter().map(|&node| match node {
            Node::Literal(span) => Node::Literal(copy(span)),
            Node::LongNumber(span) => Node::LongNumber(copy(span)),
            Node::Uri(span) => Node::Uri(copy(span)),
            Node::Step { axis, test, plain, name } => Node::Step { axis, test, plain, name: copy(name) },
            other => other,
        });
        let nodes = [Node::Branch { strict, words: None }].into_iter().chain(nodes).collect();
        Self { nodes, strings: strings.into(), rare: None }
    }

    pub(crate) fn pattern(&self, index: u16) -> &Pattern {
        &self.rare.as_ref().expect("a call has its pattern").patterns[usize::from(index)]
    }

    pub(crate) fn query(&self, index: u32) -> &Query {
        &self.rare.as_ref().expect("a branch with words has its query").queries[index as usize]
    }

    #[inline]
    pub(crate) fn node(&self, index: u32) -> Node {
        self.nodes[index as usize]
    }

    #[inline]
    pub(crate) fn string(&self, span: Span) -> &str {
        &self.strings[span.start as usize..span.end as usize]
    }
}
