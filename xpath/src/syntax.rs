//! A read-only view of a compiled filter, starting from [`Filter::branches`](crate::Filter::branches).
//!
//! Abbreviations are written out, prefixes are resolved and parentheses are gone. `//a` appears as
//! `descendant::a` unless a predicate of `a` depends on position. The mode shows in the name tests, so
//! [`Branch::strict`] matters only to [`number`].

pub use crate::function::Function;
pub use crate::operators::{Axis, Binder, Comparison, Construct, Operator, Order, Slot, Target, Type};
use crate::program::{ALL_PLAIN, Node, Operation, Program, Test};
pub use crate::scalar::{is_space, number, seconds, string_value};
use crate::words::Query;

/// One alternative of a filter.
#[derive(Clone, Copy, Debug)]
pub struct Branch<'a> {
    /// Whether it was compiled in strict mode.
    pub strict: bool,
    /// What must convert to true at the document node.
    pub expr: Expr<'a>,
    /// A keyword query that the document must meet as well.
    pub words: Option<&'a Query>,
}

/// An expression.
#[derive(Clone, Copy, Debug)]
pub struct Expr<'a> {
    pub(crate) program: &'a Program,
    pub(crate) index: u32,
}

/// What an expression is made of.
#[derive(Clone, Debug)]
pub enum Kind<'a> {
    /// `a or b or ...`
    Or(Exprs<'a>),
    /// `a and b and ...`
    And(Exprs<'a>),
    /// `a | b | ...`
    Union(Exprs<'a>),
    /// `a = b`, `a < b` and the like.
    Compare(Comparison, Expr<'a>, Expr<'a>),
    /// A first operand, and the operations applied to it from left to right.
    Arithmetic(Expr<'a>, Terms<'a>),
    /// `-a`. A negative number is the negation of a positive one.
    Negate(Expr<'a>),
    /// A string in quotes.
    Literal(&'a str),
    /// A number.
    Number(f64),
    /// A function and its arguments, as many as were written.
    Call(Function, Exprs<'a>),
    /// A location path, or an expression followed by predicates or steps.
    Path(Path<'a>),
    /// One that XPath 1.0 lacks, and its operands.
    Construct(Construct, Exprs<'a>),
}

/// A path: where it starts, and its steps.
#[derive(Clone, Debug)]
pub struct Path<'a> {
    /// The nodes to which the first step applies.
    pub start: Start<'a>,
    /// The steps, of which `/` and `(a)[1]` have none.
    pub steps: Steps<'a>,
}

/// Where a path starts.
#[derive(Clone, Debug)]
pub enum Start<'a> {
    /// At the document node.
    Root,
    /// At the context node.
    Context,
    /// At the nodes of an expression that pass the predicates, as in `(a | b)[1]/c`.
    Expr(Expr<'a>, Exprs<'a>),
}

/// One step of a path.
#[derive(Clone, Debug)]
pub struct Step<'a> {
    /// The direction.
    pub axis: Axis,
    /// The nodes wanted on that axis.
    pub test: NodeTest<'a>,
    /// The predicates. One that gives a number is a position.
    pub predicates: Exprs<'a>,
    /// How many predicates come before the first that depends on position, if one does.
    pub(crate) positional: Option<u8>,
}

/// Which nodes of an axis a step keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeTest<'a> {
    /// Attributes on the attribute axis, namespaces on theirs, and elements on any other.
    Name {
        /// The local name, or `None` for `*`.
        local: Option<&'a str>,
        /// The namespace.
        namespace: Namespace<'a>,
    },
    /// `node()`
    Node,
    /// `text()`
    Text,
    /// `comment()`
    Comment,
    /// `processing-instruction()`, with its target if one is given.
    ProcessingInstruction(Option<&'a str>),
}

/// The namespace that a name test asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Namespace<'a> {
    /// Any, or none.
    Any,
    /// None.
    None,
    /// Exactly this one.
    Uri(&'a str),
}
impl Step<'_> {
    /// Whether it is `axis::node()` with no predicate.
    #[inline]
    pub(crate) fn is_bare(&self, axis: Axis) -> bool {
        self.axis == axis && self.test == NodeTest::Node && self.predicates.is_empty()
    }
}

impl<'a> Expr<'a> {
    /// What it is made of.
    #[inline(always)]
    pub fn kind(self) -> Kind<'a> {
        let Self { program, index } = self;
        let (operation, end) = match self.node() {
            Node::Parent { operation, size, .. } => (operation, index + size),
            Node::Literal(span) => return Kind::Literal(program.string(span)),
            Node::LongNumber(span) => return Kind::Number(number(program.string(span), true)),
            Node::Number(bytes) | Node::Double(bytes) => return Kind::Number(f64::from_ne_bytes(bytes)),
            Node::Integer(bytes) => return Kind::Number(u64::from_ne_bytes(bytes) as f64),
            other => unreachable!("{other:?} is no expression"),
        };
        let operands = Exprs { program, index: index + 1, end };
        let first = Self { program, index: index + 1 };
        let rest = || Exprs { program, index: first.index + first.node().size(), end };
        match operation {
            Operation::Or => Kind::Or(operands),
            Operation::And => Kind::And(operands),
            Operation::Union => Kind::Union(operands),
            Operation::Compare(how) => Kind::Compare(how, first, Self { program, index: rest().index }),
            Operation::Arithmetic => Kind::Arithmetic(first, Terms(rest())),
            Operation::Negate => Kind::Negate(first),
            Operation::Call(function) | Operation::CallWithPattern(function, _) => {
                Kind::Call(function, operands)
            }
            Operation::Construct(construct) => Kind::Construct(construct, operands),
            Operation::AbsolutePath => Kind::Path(Path { start: Start::Root, steps: Steps(operands) }),
            Operation::RelativePath => Kind::Path(Path { start: Start::Context, steps: Steps(operands) }),
            Operation::FilterPath => {
                let mut steps = Steps(rest());
                Kind::Path(Path { start: Start::Expr(first, steps.take_predicates()), steps })
            }
        }
    }

    /// The type of its value.
    #[inline]
    pub fn value_type(self) -> Type {
        self.node().value_type()
    }

    /// The exact value of a literal that is a whole number.
    #[inline]
    pub(crate) fn integer(self) -> Option<u64> {
        match self.node() {
            Node::Integer(bytes) => Some(u64::from_ne_bytes(bytes)),
            _ => None,
        }
    }

    /// Whether any part of it is a call of a function.
    pub fn calls(self, function: Function) -> bool {
        let call = Operation::Call(function);
        self.nodes().iter().any(|node| matches!(*node, Node::Parent { operation, .. } if operation == call))
    }

    /// Whether it is inside a predicate or a loop, yet has the same value every time.
    #[inline]
    pub(crate) fn is_invariant(self) -> bool {
        matches!(self.node(), Node::Parent { invariant: true, .. })
    }

    /// Its nodes. Strings are stored once, so equal expressions of one branch have equal nodes.
    pub(crate) fn nodes(self) -> &'a [Node] {
        &self.program.nodes[self.index as usize..][..self.node().size() as usize]
    }

    #[inline]
    pub(crate) fn node(self) -> Node {
        self.program.node(self.index)
    }
}

impl Node {
    /// The type of the expression that this node heads.
    #[inline]
    pub(crate) fn value_type(self) -> Type {
        match self {
            Self::Parent { value_type, .. } => value_type,
            Self::Literal(_) => Type::String,
            _ => Type::Number,
        }
    }
}

/// Expressions in the order written.
#[derive(Clone, Debug)]
pub struct Exprs<'a> {
    program: &'a Program,
    index: u32,
    end: u32,
}

impl<'a> Exprs<'a> {
    /// Whether none is left.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.index == self.end
    }

    /// An upper bound on the parts of those that are left.
    pub fn size(&self) -> usize {
        (self.end - self.index) as usize
    }

    /// The next operand, which its function or construct requires.
    #[inline]
    pub fn argument(&mut self) -> Expr<'a> {
        self.next().expect("the parser counts arguments")
    }

    #[inline]
    fn next_node(&mut self) -> Option<Node> {
        self.next().map(Expr::node)
    }
}

impl<'a> Iterator for Exprs<'a> {
    type Item = Expr<'a>;

    #[inline]
    fn next(&mut self) -> Option<Expr<'a>> {
        if self.is_empty() {
            return None;
        }
        let expr = Expr { program: self.program, index: self.index };
        self.index += expr.node().size();
        Some(expr)
    }
}

/// Arithmetic operators, each with its right operand.
#[derive(Clone, Debug)]
pub struct Terms<'a>(Exprs<'a>);

impl<'a> Iterator for Terms<'a> {
    type Item = (Operator, Expr<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let Node::Operator(operator) = self.0.next_node()? else { unreachable!("operands alternate") };
        Some((operator, self.0.next()?))
    }
}

/// The steps of a path.
#[derive(Clone, Debug)]
pub struct Steps<'a>(Exprs<'a>);

impl<'a> Steps<'a> {
    /// Whether none is left.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An upper bound on the steps and predicates that are left.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.0.size()
    }

    #[inline]
    pub(crate) fn axes(&self) -> impl Iterator<Item = Axis> {
        self.0.clone().filter_map(|part| match part.node() {
            Node::Step { axis, .. } => Some(axis),
            _ => None,
        })
    }

    #[inline]
    fn take_predicates(&mut self) -> Exprs<'a> {
        let rest = &mut self.0;
        let index = rest.index;
        while !rest.is_empty() && !matches!(rest.program.node(rest.index), Node::Step { .. }) {
            rest.next();
        }
        Exprs { program: rest.program, index, end: rest.index }
    }
}

impl<'a> Iterator for Steps<'a> {
    type Item = Step<'a>;

    #[inline]
    fn next(&mut self) -> Option<Step<'a>> {
        let program = self.0.program;
        let Node::Step { axis, test, plain, name } = self.0.next_node()? else {
            unreachable!("predicates are taken with their step")
        };
        let local = Some(program.string(name));
        let mut uri = || match self.0.next_node() {
            Some(Node::Uri(uri)) => Namespace::Uri(program.string(uri)),
            _ => unreachable!("a prefixed step is followed by its URI"),
        };
        let test = match test {
            Test::Node => NodeTest::Node,
            Test::Text => NodeTest::Text,
            Test::Comment => NodeTest::Comment,
            Test::AnyInstruction => NodeTest::ProcessingInstruction(None),
            Test::Instruction => NodeTest::ProcessingInstruction(local),
            Test::Wildcard => NodeTest::Name { local: None, namespace: Namespace::Any },
            Test::WildcardInUri => NodeTest::Name { local: None, namespace: uri() },
            Test::NameAnywhere => NodeTest::Name { local, namespace: Namespace::Any },
            Test::NameInNoNamespace => NodeTest::Name { local, namespace: Namespace::None },
            Test::NameInUri => NodeTest::Name { local, namespace: uri() },
        };
        let positional = (plain != ALL_PLAIN).then_some(plain);
        Some(Step { axis, test, predicates: self.take_predicates(), positional })
    }
}
