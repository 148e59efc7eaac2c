//! Writes compiled expressions back as XPath.

use std::fmt::{Display, Formatter, Result};

use crate::syntax::{Axis, Expr, Exprs, Kind, Namespace, NodeTest, Path, Start, Step};

/// Prefixes are not kept, so a name in a namespace is written `{uri}name`.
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
                // `inf` would be an element's name.
                None if number.is_infinite() => f.write_str("1e999"),
                None => write!(f, "{number:?}"),
            },
            Kind::Call(function, arguments) => {
                write!(f, "{}(", function.name())?;
                list(f, arguments, ", ", 0)?;
                f.write_str(")")
            }
            Kind::Path(path) => path.fmt(f),
        }
    }
}

/// How tightly an expression holds together.
fn binding(expr: Expr) -> u8 {
    match expr.kind() {
        Kind::Or(_) => 0,
        Kind::And(_) => 1,
        Kind::Compare(..) => 2,
        Kind::Arithmetic(..) => 3,
        Kind::Negate(_) => 4,
        Kind::Union(_) => 5,
        // A bare `/` would take a following `and` or `*` for a name.
        Kind::Path(Path { start: Start::Root, steps }) if steps.is_empty() => 0,
        _ => 6,
    }
}

/// An expression, in parentheses if it binds less tightly than this.
struct Operand<'a>(Expr<'a>, u8);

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
    if text.contains('\'') { write!(f, "\"{text}\"") } else { write!(f, "'{text}'") }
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
                write!(f, "({expr})")?;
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
                write!(f, "{{{uri}}}{}", local.unwrap_or("*"))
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
