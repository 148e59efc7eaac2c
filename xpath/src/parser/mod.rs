//! Recursive descent from an XPath to a [`Program`], with its types checked on the way.
//!
//! Operands are written out as they are read, and their parent is then inserted before them. A run of
//! operators becomes one node, so only nesting, which is limited, makes the tree deep.

mod call;
mod path;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::BitOrAssign;

use crate::lexer::{Lexer, Token};
use crate::pattern::{PATTERN_BYTES_MAX, Pattern};
use crate::program::{Node, Operation, Program, Rare, Span};
use crate::syntax::{Comparison, Operator, Type, number};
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
        Parser { lexer, expression, limits, out: &mut out, stored, depth: 0, peak: 0, predicates: 0 }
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
    stored: BTreeMap<&'a str, Span>,
    depth: usize,
    /// The greatest depth within the comparison being read.
    peak: usize,
    /// How many predicates are open.
    predicates: usize,
}

/// The parts of its context on which an expression depends.
#[derive(Clone, Copy, Default, PartialEq)]
struct Uses {
    node: bool,
    position: bool,
}

impl BitOrAssign for Uses {
    fn bitor_assign(&mut self, other: Self) {
        self.node |= other.node;
        self.position |= other.position;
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
        self.or()?;
        match self.lexer.token {
            Token::End => Ok(()),
            _ => Err(self.expected("an operator or the end")),
        }
    }

    /// An expression inside brackets of any kind.
    fn nested(&mut self) -> Result<Uses> {
        self.depth += 1;
        self.reach(self.depth)?;
        let uses = self.or();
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

    fn or(&mut self) -> Result<Uses> {
        self.list(Operation::Or, "or", |parser| parser.list(Operation::And, "and", |p| p.comparison(true)))
    }

    fn list(
        &mut self,
        operation: Operation,
        separator: &str,
        operand: fn(&mut Self) -> Result<Uses>,
    ) -> Result<Uses> {
        let first = self.mark();
        let mut uses = operand(self)?;
        let mut last = first;
        while self.eat(separator)? {
            last = self.mark();
            uses |= operand(self)?;
            if operation == Operation::Union {
                self.require_nodes(first, "|")?;
                self.require_nodes(last, "|")?;
            }
        }
        if last.node != first.node {
            self.wrap(first, operation, uses);
        }
        Ok(uses)
    }

    /// `=` and `!=` if `equality`, or else the four orderings, which bind tighter.
    fn comparison(&mut self, equality: bool) -> Result<Uses> {
        let operand =
            |parser: &mut Self| if equality { parser.comparison(false) } else { parser.arithmetic(true) };
        let outer_peak = std::mem::replace(&mut self.peak, self.depth);
        let left = self.mark();
        let mut uses = operand(self)?;
        let mut chained = false;
        while let Some(how) =
            Comparison::spelled(self.lexer.text()).filter(|how| how.is_equality() == equality)
        {
            // `a = b = c` is `(a = b) = c`, and as deep.
            if std::mem::replace(&mut chained, true) {
                self.reach(self.peak + 1)?;
            }
            self.lexer.advance()?;
            let right = self.mark();
            uses |= operand(self)?;
            if !equality && !self.expression.strict {
                self.require_orderable(left, how)?;
                self.require_orderable(right, how)?;
            }
            self.wrap(left, Operation::Compare(how), uses);
        }
        self.peak = self.peak.max(outer_peak);
        Ok(uses)
    }

    /// `+` and `-` if `additive`, or else `*`, `div` and `mod`.
    fn arithmetic(&mut self, additive: bool) -> Result<Uses> {
        let operand = |parser: &mut Self| if additive { parser.arithmetic(false) } else { parser.unary() };
        let belongs =
            |operator: &Operator| matches!(operator, Operator::Add | Operator::Subtract) == additive;
        let first = self.mark();
        let mut uses = operand(self)?;
        let first_end = self.out.nodes.len();
        while let Some(operator) = Operator::spelled(self.lexer.text()).filter(belongs) {
            self.lexer.advance()?;
            self.out.nodes.push(Node::Operator(operator));
            uses |= operand(self)?;
        }
        if self.out.nodes.len() > first_end {
            self.wrap(first, Operation::Arithmetic, uses);
        }
        Ok(uses)
    }

    fn unary(&mut self) -> Result<Uses> {
        let start = self.mark();
        // An even number of signs still converts to a number, so two are kept.
        let mut signs = 0;
        while self.eat("-")? {
            signs = signs % 2 + 1;
        }
        let uses = self.list(Operation::Union, "|", Self::path)?;
        for _ in 0..signs {
            self.wrap(start, Operation::Negate, uses);
        }
        Ok(uses)
    }

    /// A literal, a number, a call or an expression in parentheses.
    fn primary(&mut self) -> Result<Uses> {
        let node = match self.lexer.token {
            Token::Literal(text) => Node::Literal(self.store(text)),
            Token::Number(text) => match text.parse::<u64>() {
                Ok(integer) => Node::Integer(integer.to_ne_bytes()),
                Err(_) => Node::Number(number(text, true).to_ne_bytes()),
            },
            Token::Name { .. } => return self.call(),
            Token::Symbol("(") => {
                self.lexer.advance()?;
                let uses = self.nested()?;
                return self.expect(")").map(|()| uses);
            }
            _ => return Err(self.expected("a path, a value or a function")),
        };
        self.out.nodes.push(node);
        self.lexer.advance().map(|()| Uses::default())
    }

    fn require_orderable(&self, operand: Mark, how: Comparison) -> Result<()> {
        match self.literal(operand) {
            Some(text) if number(text, false).is_nan() => Err(self.error(
                operand.byte,
                format_args!(
                    "{0} compares numbers, and this string is not one; for times, write seconds(a) {0} seconds(b)",
                    how.as_str()
                ),
            )),
            _ => Ok(()),
        }
    }

    fn require_nodes(&self, operand: Mark, user: impl Display) -> Result<()> {
        let found = match self.out.nodes[operand.node].value_type() {
            Type::Nodes => return Ok(()),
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
    fn wrap(&mut self, start: Mark, operation: Operation, uses: Uses) {
        let size = (self.out.nodes.len() - start.node + 1) as u32;
        // Remembering a constant such as `-1` or `true()` would cost more than working it out.
        let trivial =
            size <= 2 && !matches!(self.out.nodes.last(), Some(Node::Step { .. } | Node::Literal(_)));
        let invariant = self.predicates > 0 && uses == Uses::default() && !trivial;
        self.out.nodes.insert(start.node, Node::Parent { operation, invariant, size });
    }

    fn store(&mut self, text: &'a str) -> Span {
        *self.stored.entry(text).or_insert_with(|| {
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
