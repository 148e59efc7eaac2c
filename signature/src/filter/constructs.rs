//! What the expressions of XPath 2.0 need, where they have a twin in 1.0.
//!
//! A filter that fails on a document tells its subscriber so. A cast to a number therefore needs either the number, or
//! a text that may not be one.

use netx_xpath::syntax::{self, Binder, Comparison, Construct, Expr, Exprs, Kind, Target, Type};

use super::{
    alternatives::Needs,
    conditions::constant,
    need::{Constant, Fact},
    paths::At,
};

/// The value of a number, or of a cast of a literal to one.
fn number(expr: Expr<'_>) -> Option<Constant<'_>> {
    match expr.kind() {
        Kind::Literal(_) => None,
        Kind::Construct(
            Construct::Cast(target @ (Target::Integer | Target::Decimal | Target::Double), _),
            mut operands,
        ) => {
            let operand = operands.argument();
            let value = match operand.kind() {
                Kind::Literal(text) => Some(Constant::Number(syntax::number(text, false))),
                _ => constant(operand, true),
            };
            // A decimal has only so many places, and a cast to an integer drops the fraction.
            let is_kept =
                |it: f64| it == 0.0 || it.abs() > 1e-9 && (target != Target::Integer || it.fract() == 0.0);
            value.filter(|&value| matches!(value, Constant::Number(it) if is_kept(it)))
        }
        _ => constant(expr, true),
    }
}

impl<'a> Needs<'a> {
    pub(super) fn construct_holds(
        &mut self,
        whole: Expr<'a>,
        construct: Construct,
        mut operands: Exprs<'a>,
        at: At<'a>,
    ) {
        match construct {
            Construct::CompareValues(how) => {
                let [left, right] = [operands.argument(), operands.argument()];
                self.compares_values(left, how, right, at);
                self.compares_values(right, how.flipped(), left, at);
            }
            Construct::Bind(Binder::Some, slot) => {
                let [_, values, condition] = [operands.argument(), operands.argument(), operands.argument()];
                let each = self.selects(values, at, Fact::Exists);
                self.variables.push((slot, each));
                self.holds(condition, at);
                self.variables.pop();
            }
            Construct::Castable(_, false) => drop(self.selects(operands.argument(), at, Fact::Exists)),
            // Nothing is false.
            _ => drop(self.selects(whole, at, Fact::Exists)),
        }
    }

    pub(super) fn construct_selects(
        &mut self,
        construct: Construct,
        mut operands: Exprs<'a>,
        at: At<'a>,
        fact: Fact<'a>,
    ) -> At<'a> {
        match construct {
            Construct::Variable(slot) => {
                let known = self
                    .variables
                    .iter()
                    .find(|&&(bound, _)| bound == slot)
                    .map_or(At::Unknown, |&(_, at)| at);
                self.has(known, fact);
                known
            }
            Construct::Step | Construct::Map(None) => {
                let from = self.selects(operands.argument(), at, Fact::Exists);
                self.selects(operands.argument(), from, fact)
            }
            Construct::Nodes | Construct::Intersect | Construct::Except => {
                self.selects(operands.argument(), at, fact)
            }
            Construct::Cast(_, true) => {
                self.selects(operands.argument(), at, Fact::Exists);
                At::Unknown
            }
            _ => At::Unknown,
        }
    }

    /// What `eq` and its like need of their left side.
    fn compares_values(&mut self, left: Expr<'a>, how: Comparison, right: Expr<'a>, at: At<'a>) {
        match (left.value_type(), right.kind(), number(right)) {
            (Type::Nodes | Type::String, Kind::Literal(_), _) if how.is_equality() => {
                self.compares(left, how, right, at)
            }
            (Type::Number, _, Some(_)) if right.value_type() == Type::Number => {
                self.compares(left, how, right, at)
            }
            (Type::Nodes, _, number @ Some(_)) => {
                self.casts(left, at, Fact::of_comparison(how, number), false)
            }
            _ => self.compares_items(left, how, right, at),
        }
    }

    /// What any comparison needs of its left side if either side is typed.
    pub(super) fn compares_items(&mut self, left: Expr<'a>, how: Comparison, right: Expr<'a>, at: At<'a>) {
        let text =
            constant(right, false).filter(|it| matches!(it, Constant::Text(_)) && how == Comparison::Equal);
        let fact = Fact::of_comparison(how, number(right).or(text));
        match left.kind() {
            Kind::Construct(Construct::Step | Construct::Map(None), mut operands)
                if left.value_type() == Type::Items =>
            {
                let from = self.selects(operands.argument(), at, Fact::Exists);
                self.compares_items(operands.argument(), how, right, from);
            }
            Kind::Construct(Construct::Cast(target, true), mut operands) => {
                match (operands.argument(), target) {
                    (nodes, Target::Integer | Target::Decimal | Target::Double)
                        if nodes.value_type() == Type::Nodes && text.is_none() =>
                    {
                        self.casts(nodes, at, fact, target == Target::Integer);
                    }
                    (nodes, Target::String) if nodes.value_type() == Type::Nodes && text.is_some() => {
                        self.selects(nodes, at, fact);
                    }
                    _ => drop(self.selects(left, at, Fact::Exists)),
                }
            }
            _ if text.is_some() || fact == Fact::Exists => drop(self.selects(left, at, fact)),
            _ => self.casts(left, at, fact, false),
        }
    }

    fn casts(&mut self, nodes: Expr<'a>, at: At<'a>, fact: Fact<'a>, is_whole: bool) {
        match nodes.kind() {
            // Reading a path with predicates twice would take exponential time if they were nested.
            Kind::Path(path) if fact != Fact::Exists && !matches!(path.start, syntax::Start::Expr(..)) => {
                let reached = self.selects(nodes, at, Fact::Exists);
                self.one_of([fact, Fact::Irregular(is_whole)], |needs, fact| needs.has(reached, fact));
            }
            Kind::Construct(Construct::Variable(_), _) => {
                self.one_of([fact, Fact::Irregular(is_whole)], |needs, fact| {
                    _ = needs.selects(nodes, at, fact)
                });
            }
            _ => drop(self.selects(nodes, at, Fact::Exists)),
        }
    }
}
