//! Recursive descent from an XPath to a [`Program`], with its types checked on the way.
//!
//! Operands are written out as they are read, and their parent is then inserted before them. A run of
//! operators becomes one node, so only nesting, which is limited, makes the tree deep.

mod binding;
mod call;
mod operators;
mod path;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::BitOrAssign;

use crate::lexer::{Lexer, Token, unquoted};
use crate::pattern::{PATTERN_BYTES_MAX, Pattern};
use crate::program::{Node, Operation, Program, Rare, Span};
use crate::syntax::{Construct, Slot, Type, number};
use crate::words::Query;
use crate::{Expression, FilterError, FilterSource, Limits};

type Result<T> = std::result::Result<T, FilterError>;

pub(crate) fn compile(source: &FilterSource, limits: &Limits) -> Result<Program> {
    if source.any.is_empty() {
        return Err(FilterError::invalid("a filter needs at least one XPath"));
    }
    let mut out = Output {
        nodes: Vec::with_capacity(32),
        strings: String::with_capacity(128),
        patterns: Vec::new(),
        queries: Vec::new(),
        pattern_bytes_left: PATTERN_BYTES_MAX,
    };
    for expression in &source.any {
        let is_words_alone = expression.words.is_some() && expression.xpath.is_empty();
        let xpath = if is_words_alone { "true()" } else { &expression.xpath };
        if xpath.len() > limits.xpath_bytes_max {
            return Err(FilterError::limit(format_args!(
                "the XPath has {} bytes, over the limit of {} (xpath_bytes_max)",
                xpath.len(),
                limits.xpath_bytes_max
            )));
        }
        let lexer = Lexer::new(xpath)?;
        let stored = BTreeMap::new();
        let scope = Vec::new();
        Parser {
            lexer,
            expression,
            limits,
            out: &mut out,
            stored,
            scope,
            item: None,
            depth: 0,
            peak: 0,
            loops: 0,
        }
        .branch()?;
        if u32::try_from(out.nodes.len().max(out.strings.len())).is_err() {
            return Err(FilterError::limit("the filter is larger than 4 GiB"));
        }
    }
    // Exact copies, since shrinking in place would leave a hole in the heap beside every filter.
    Ok(Program {
        nodes: out.nodes[..].into(),
        strings: out.strings[..].into(),
        rare: (!out.patterns.is_empty() || !out.queries.is_empty())
            .then(|| Box::new(Rare { patterns: out.patterns.into(), queries: out.queries.into() })),
    })
}

struct Output {
    nodes: Vec<Node>,
    strings: String,
    patterns: Vec<Pattern>,
    queries: Vec<Query>,
    pattern_bytes_left: usize,
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    expression: &'a Expression,
    limits: &'a Limits,
    out: &'a mut Output,
    /// Where each string seen so far is stored.
    stored: BTreeMap<Cow<'a, str>, Span>,
    /// The name and type of each variable, by its slot.
    scope: Vec<(&'a str, Type)>,
    /// The variable that has the context item, if that may be no node.
    item: Option<Slot>,
    depth: usize,
    /// The greatest depth within the chain of operators being read.
    peak: usize,
    /// How many predicates and loops are open.
    loops: usize,
}

/// The parts of its context on which an expression depends.
#[derive(Clone, Copy, Default, PartialEq)]
struct Uses {
    node: bool,
    position: bool,
    /// The outermost of the variables.
    variable: Option<Slot>,
}

impl Uses {
    const NODE: Self = Self { node: true, position: false, variable: None };

    /// What is left of it outside an expression that has a focus of its own.
    fn beyond_focus(self) -> Self {
        Self { variable: self.variable, ..Self::default() }
    }
}

impl BitOrAssign for Uses {
    fn bitor_assign(&mut self, other: Self) {
        self.node |= other.node;
        self.position |= other.position;
        self.variable = self.variable.into_iter().chain(other.variable).min();
    }
}

/// Where an expression starts, in the output and in the XPath.
#[derive(Clone, Copy)]
struct Mark {
    node: usize,
    byte: usize,
}

impl<'a> Parser<'a> {
    fn branch(&mut self) -> Result<()> {
        if self.lexer.token == Token::End {
            return Err(FilterError::invalid("the XPath is empty"));
        }
        let mut words = None;
        if self.expression.words.is_some() {
            words = Some(self.out.queries.len() as u32);
            self.out.queries.push(Query::compile(self.expression, self.limits)?);
        }
        self.out.nodes.push(Node::Branch { strict: self.expression.strict, words });
        self.sequence(Self::single)?;
        match self.lexer.token {
            Token::End => Ok(()),
            _ => Err(self.expected("an operator or the end")),
        }
    }

    /// An expression inside brackets of any kind.
    fn nested(&mut self) -> Result<Uses> {
        self.depth += 1;
        self.reach(self.depth)?;
        let uses = self.single();
        self.depth -= 1;
        uses
    }

    fn reach(&mut self, depth: usize) -> Result<()> {
        self.peak = self.peak.max(depth);
        let max = self.limits.xpath_depth_max;
        if depth > max {
            let cause = format!("the XPath is nested deeper than the limit of {max} (xpath_depth_max)");
            return Err(FilterError::limit(cause).at(self.lexer.xpath, self.lexer.start));
        }
        Ok(())
    }

    /// Begins a chain such as `a = b = c`, which is `(a = b) = c` and as deep. It returns what `end_chain` needs.
    fn begin_chain(&mut self) -> usize {
        std::mem::replace(&mut self.peak, self.depth)
    }

    fn lengthen_chain(&mut self) -> Result<()> {
        self.reach(self.peak + 1)
    }

    fn end_chain(&mut self, outer_peak: usize) {
        self.peak = self.peak.max(outer_peak);
    }

    /// One expression, or several with commas between.
    fn sequence(&mut self, member: fn(&mut Self) -> Result<Uses>) -> Result<Uses> {
        let start = self.mark();
        let mut uses = member(self)?;
        if self.lexer.text() == "," {
            while self.eat(",")? {
                uses |= member(self)?;
            }
            self.construct(start, Construct::Sequence, Type::Items, uses);
        }
        Ok(uses)
    }

    /// A literal, a number, a variable, a call or an expression in parentheses.
    fn primary(&mut self) -> Result<Uses> {
        let start = self.mark();
        let node = match self.lexer.token {
            Token::Literal(text) => Node::Literal(self.store(unquoted(text))),
            Token::Number(text) => self.number(text),
            Token::Name { .. } => return self.call(start, None),
            Token::Symbol("$") => return self.variable(),
            Token::Symbol(".") => return self.lexer.advance().map(|()| self.context_item()),
            Token::Symbol("(") => return self.parenthesised(),
            Token::Symbol("[" | "?") => {
                return Err(self.error(start.byte, "maps and arrays are not supported"));
            }
            _ => return Err(self.expected("a path, a value or a function")),
        };
        self.out.nodes.push(node);
        self.lexer.advance().map(|()| Uses::default())
    }

    fn parenthesised(&mut self) -> Result<Uses> {
        let start = self.mark();
        self.expect("(")?;
        if self.eat(")")? {
            self.construct(start, Construct::Sequence, Type::Items, Uses::default());
            return Ok(Uses::default());
        }
        let uses = self.sequence(Self::nested)?;
        self.expect(")").map(|()| uses)
    }

    fn number(&mut self, text: &'a str) -> Node {
        let bytes = || number(text, true).to_ne_bytes();
        match text.parse::<u64>() {
            Ok(integer) => Node::Integer(integer.to_ne_bytes()),
            Err(_) if text.contains(['e', 'E']) => Node::Double(bytes()),
            Err(_) if text.len() <= 1 + f64::DIGITS as usize => Node::Number(bytes()),
            Err(_) => Node::LongNumber(self.store(text)),
        }
    }

    fn type_at(&self, operand: Mark) -> Type {
        self.out.nodes[operand.node].value_type()
    }

    /// Makes a node-set of the expression that was read last.
    fn require_nodes(&mut self, operand: Mark, uses: Uses, user: impl Display) -> Result<()> {
        let found = match self.type_at(operand) {
            Type::Nodes => return Ok(()),
            Type::Items => {
                self.construct(operand, Construct::Nodes, Type::Nodes, uses);
                return Ok(());
            }
            Type::Boolean => "a boolean",
            Type::Number => "a number",
            Type::String => "a string",
        };
        Err(self.error(operand.byte, format_args!("{user} needs nodes, but this is {found}")))
    }

    fn literal(&self, operand: Mark) -> Option<&str> {
        match self.out.nodes[operand.node] {
            Node::Literal(span) => Some(&self.out.strings[span.start as usize..span.end as usize]),
            _ => None,
        }
    }

    fn mark(&self) -> Mark {
        Mark { node: self.out.nodes.len(), byte: self.lexer.start }
    }

    /// Makes everything from `start` on the operands of a new node.
    fn wrap(&mut self, start: Mark, operation: Operation, value_type: Type, uses: Uses) {
        let size = (self.out.nodes.len() - start.node + 1) as u32;
        // Remembering a constant such as `-1` or `true()` would cost more than working it out.
        let trivial =
            size <= 2 && !matches!(self.out.nodes.last(), Some(Node::Step { .. } | Node::Literal(_)));
        let invariant = self.loops > 0 && uses == Uses::default() && !trivial;
        self.out.nodes.insert(start.node, Node::Parent { operation, value_type, invariant, size });
    }

    fn construct(&mut self, start: Mark, construct: Construct, value_type: Type, uses: Uses) {
        self.wrap(start, Operation::Construct(construct), value_type, uses);
    }

    fn store(&mut self, text: impl Into<Cow<'a, str>>) -> Span {
        *self.stored.entry(text.into()).or_insert_with_key(|text| {
            let start = self.out.strings.len() as u32;
            self.out.strings.push_str(text);
            Span { start, end: self.out.strings.len() as u32 }
        })
    }

    #[inline]
    fn eat(&mut self, text: &str) -> Result<bool> {
        if self.lexer.text() != text {
            return Ok(false);
        }
        self.lexer.advance().map(|()| true)
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text)? { Ok(()) } else { Err(self.expected(format_args!("'{text}'"))) }
    }

    fn expected(&self, wanted: impl Display) -> FilterError {
        let found = match self.lexer.token {
            Token::End => "the XPath ends".into(),
            Token::Literal(_) => "found a string".into(),
            _ => format!("found '{:.40}'", self.lexer.text()),
        };
        self.error(self.lexer.start, format_args!("expected {wanted}, but {found}"))
    }

    fn error(&self, offset: usize, cause: impl Display) -> FilterError {
        FilterError::invalid(cause).at(self.lexer.xpath, offset)
    }
}
