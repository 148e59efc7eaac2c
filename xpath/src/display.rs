//! Writes compiled expressions back as XPath.

use std::fmt::{Display, Formatter, Result};

use crate::program::Node;
use crate::syntax::{Axis, Binder, Construct, Expr, Exprs, Kind, Namespace, NodeTest, Path, Start, Step};

/// Prefixes are not kept, so a name in a namespace is written `Q{uri}name`.
impl Display for Expr<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let tighter = binding(*self) + 1;
        match self.kind() {
            Kind::Or(operands) => list(f, operands, " or ", tighter),
            Kind::And(operands) => list(f, operands, " and ", tighter),
            Kind::Union(operands) => list(f, operands, " | ", tighter),
            Kind::Compare(how, left, right) => {
                write!(f, "{} {} {}", Operand(left, tighter), how.as_str(), Operand(right, tighter))
            }
            Kind::Arithmetic(first, mut terms) => {
                Operand(first, tighter).fmt(f)?;
                terms.try_for_each(|(operator, term)| {
                    write!(f, " {} {}", operator.as_str(), Operand(term, tighter))
                })
            }
            Kind::Negate(operand) => write!(f, "-{}", Operand(operand, tighter)),
            Kind::Literal(text) => quoted(f, text),
            Kind::Number(number) => match self.integer() {
                Some(exact) => exact.fmt(f),
                None if let Node::LongNumber(text) = self.node() => f.write_str(self.program.string(text)),
                // `inf` would be an element's name.
                None if number.is_infinite() => f.write_str("1e999"),
                None if let Node::Double(_) = self.node() => write!(f, "{number:e}"),
                None => write!(f, "{number}{}", if number.fract() == 0.0 { ".0" } else { "" }),
            },
            Kind::Call(function, arguments) => {
                write!(f, "{}(", function.name())?;
                list(f, arguments, ", ", 0)?;
                f.write_str(")")
            }
            Kind::Path(path) => path.fmt(f),
            Kind::Construct(construct, operands) => write_construct(f, construct, operands, tighter),
        }
    }
}

fn write_construct(f: &mut Formatter<'_>, construct: Construct, mut operands: Exprs, tighter: u8) -> Result {
    let all = operands.clone();
    let mut next = || operands.argument();
    let name =
        |name: Expr<'_>| if let Kind::Literal(name) = name.kind() { name.to_owned() } else { String::new() };
    let mark = |may_be_empty| if may_be_empty { "?" } else { "" };
    let infix = match construct {
        Construct::Range => "to",
        Construct::CompareValues(how) => how.word(),
        Construct::CompareNodes(order) => order.as_str(),
        Construct::Intersect => "intersect",
        Construct::Except => "except",
        Construct::Map(_) => "!",
        Construct::Sequence => {
            return f.write_str("(").and_then(|()| list(f, all, ", ", 0)).and_then(|()| f.write_str(")"));
        }
        Construct::If => {
            return write!(f, "if ({}) then {} else {}", next(), Operand(next(), 1), Operand(next(), 1));
        }
        Construct::Bind(binder, _) => {
            let (from, then) = match binder {
                Binder::For => ("in", "return"),
                Binder::Let => (":=", "return"),
                Binder::Some | Binder::Every => ("in", "satisfies"),
            };
            return write!(
                f,
                "{} ${} {from} {} {then} {}",
                binder.as_str(),
                name(next()),
                Operand(next(), 1),
                next()
            );
        }
        Construct::Variable(_) => {
            let name = name(next());
            return write!(f, "{}{name}", if name == "." { "" } else { "$" });
        }
        Construct::Cast(target, true) => return write!(f, "xs:{}({})", target.as_str(), next()),
        Construct::Cast(target, false) => {
            return write!(f, "{} cast as xs:{}", Operand(next(), tighter), target.as_str());
        }
        Construct::Castable(target, may_be_empty) => {
            return write!(
                f,
                "{} castable as xs:{}{}",
                Operand(next(), tighter),
                target.as_str(),
                mark(may_be_empty)
            );
        }
        Construct::Plus => return write!(f, "+{}", Operand(next(), tighter)),
        Construct::Step => return write!(f, "{}/{}", Operand(next(), PATH), Operand(next(), PRIMARY)),
        Construct::Select(_) => {
            return Operand(next(), PRIMARY).fmt(f).and_then(|()| predicates(f, operands));
        }
        Construct::Nodes => return Operand(next(), PRIMARY).fmt(f),
    };
    write!(f, "{} {infix} {}", Operand(next(), tighter), Operand(next(), tighter))
}

pub(crate) const PATH: u8 = 11;
pub(crate) const PRIMARY: u8 = 12;

/// How tightly an expression holds together.
fn binding(expr: Expr) -> u8 {
    match expr.kind() {
        Kind::Construct(Construct::If | Construct::Bind(..), _) => 0,
        // A bare `/` would take a following `and` or `*` for a name.
        Kind::Path(Path { start: Start::Root, steps }) if steps.is_empty() => 0,
        Kind::Or(_) => 1,
        Kind::And(_) => 2,
        Kind::Compare(..) | Kind::Construct(Construct::CompareValues(_) | Construct::CompareNodes(_), _) => 3,
        Kind::Construct(Construct::Range, _) => 4,
        Kind::Arithmetic(..) => 5,
        Kind::Construct(Construct::Cast(_, false) | Construct::Castable(..), _) => 6,
        Kind::Negate(_) | Kind::Construct(Construct::Plus, _) => 7,
        Kind::Union(_) => 8,
        Kind::Construct(Construct::Intersect | Construct::Except, _) => 9,
        Kind::Construct(Construct::Map(_), _) => 10,
        Kind::Path(_) | Kind::Construct(Construct::Step | Construct::Select(_), _) => PATH,
        _ => PRIMARY,
    }
}

/// An expression, in parentheses if it binds less tightly than this.
pub(crate) struct Operand<'a>(pub(crate) Expr<'a>, pub(crate) u8);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if binding(self.0) < self.1 { write!(f, "({})", self.0) } else { self.0.fmt(f) }
    }
}

fn list(f: &mut Formatter<'_>, exprs: Exprs, separator: &str, binding: u8) -> Result {
    for (index, expr) in exprs.enumerate() {
        write!(f, "{}{}", if index == 0 { "" } else { separator }, Operand(expr, binding))?;
    }
    Ok(())
}

fn quoted(f: &mut Formatter<'_>, text: &str) -> Result {
    if text.contains('\'') { write!(f, "\"{}\"", text.replace('"', "\"\"")) } else { write!(f, "'{text}'") }
}

fn predicates(f: &mut Formatter<'_>, mut predicates: Exprs) -> Result {
    predicates.try_for_each(|predicate| write!(f, "[{predicate}]"))
}

impl Display for Path<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.fmt_steps(f, usize::MAX)
    }
}

impl Path<'_> {
    /// Writes the start and at most `count` steps.
    pub(crate) fn fmt_steps(&self, f: &mut Formatter<'_>, count: usize) -> Result {
        let mut slash = "/";
        match &self.start {
            Start::Root if self.steps.is_empty() || count == 0 => f.write_str("/")?,
            Start::Root => {}
            Start::Context => slash = "",
            Start::Expr(expr, filters) => {
                Operand(*expr, PRIMARY).fmt(f)?;
                predicates(f, filters.clone())?;
            }
        }
        let mut steps = self.steps.clone().take(count).peekable();
        while let Some(step) = steps.next() {
            if slash == "/" && step.is_bare(Axis::DescendantOrSelf) && steps.peek().is_some() {
                slash = "//";
                continue;
            }
            if slash == "/" && step.axis == Axis::Descendant && step.positional.is_none() {
                write!(f, "//{}", Step { axis: Axis::Child, ..step })?;
            } else {
                write!(f, "{slash}{step}")?;
            }
            slash = "/";
        }
        Ok(())
    }
}

impl Display for Step<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.axis {
            _ if self.is_bare(Axis::SelfNode) => f.write_str("."),
            _ if self.is_bare(Axis::Parent) => f.write_str(".."),
            Axis::Child => self.test.fmt(f),
            Axis::Attribute => write!(f, "@{}", self.test),
            axis => write!(f, "{}::{}", axis.as_str(), self.test),
        }?;
        predicates(f, self.predicates.clone())
    }
}

impl Display for NodeTest<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match *self {
            Self::Name { local, namespace: Namespace::Uri(uri) } => {
                write!(f, "Q{{{uri}}}{}", local.unwrap_or("*"))
            }
            Self::Name { local, .. } => f.write_str(local.unwrap_or("*")),
            Self::Node => f.write_str("node()"),
            Self::Text => f.write_str("text()"),
            Self::Comment => f.write_str("comment()"),
            Self::ProcessingInstruction(target) => {
                f.write_str("processing-instruction(")?;
                target.map_or(Ok(()), |target| quoted(f, target))?;
                f.write_str(")")
            }
        }
    }
}
