//! What an expression needs in order to be true. Whatever is not understood here needs nothing.
//!
//! The trap is the empty node-set: `a = ''` needs an `a`, but `string(a) = ''` is true without one.

use netx_xpath::{
    Bounds,
    syntax::{self, Comparison, Expr, Exprs, Function, Kind, Type},
    words::{Forms, Query, Term},
};

use super::{
    alternatives::Needs,
    need::{Constant, Fact, Label, Need},
    paths::{At, name_in},
};
use crate::feature::Position;

impl<'a> Needs<'a> {
    pub(super) fn of(condition: Expr<'a>, at: At<'a>) -> Self {
        let mut needs = Self::default();
        needs.holds(condition, at);
        needs
    }

    /// `condition` converts to true. So does a number that equals a position.
    pub(super) fn holds(&mut self, condition: Expr<'a>, at: At<'a>) {
        match condition.kind() {
            Kind::And(terms) => terms.for_each(|term| self.holds(term, at)),
            Kind::Or(terms) => self.one_of(terms, |needs, term| needs.holds(term, at)),
            Kind::Path(_) | Kind::Union(_) => drop(self.selects(condition, at, Fact::Exists)),
            Kind::Construct(construct, operands) => self.construct_holds(condition, construct, operands, at),
            Kind::Compare(how, left, right)
                if [left, right].iter().any(|it| it.value_type() == Type::Items) =>
            {
                self.compares_items(left, how, right, at);
                self.compares_items(right, how.flipped(), left, at);
            }
            Kind::Compare(how, left, right) => {
                self.compares(left, how, right, at);
                self.compares(right, how.flipped(), left, at);
            }
            Kind::Call(function, mut arguments) => {
                let Some(first) = arguments.next() else { return };
                let position = match function {
                    Function::Boolean => return self.holds(first, at),
                    Function::Count | Function::Exists => {
                        self.selects(first, at, Fact::Exists);
                        return;
                    }
                    Function::Cone => return self.is_in_cone(first, arguments),
                    Function::String | Function::NormalizeSpace => {
                        return self.reads(condition, at, Fact::Exists);
                    }
                    Function::Intersects => {
                        return arguments.for_each(|second| {
                            self.meets(first, second, at);
                            self.meets(second, first, at);
                        });
                    }
                    Function::StartsWith => Position::Start,
                    Function::Contains => Position::Inside,
                    Function::EndsWith => Position::End,
                    _ => return,
                };
                if let Some(Kind::Literal(needle)) = arguments.next().map(Expr::kind)
                    && !Fact::Has(position, needle).allows_blank()
                {
                    self.reads(first, at, Fact::Has(position, needle));
                }
            }
            Kind::Arithmetic(..) | Kind::Negate(_) | Kind::Literal(_) | Kind::Number(_) => {}
        }
    }

    /// A term of a keyword query holds.
    pub(super) fn has_words(&mut self, query: &'a Query, term: &Term) {
        match term {
            Term::Phrase(places) => self.all.extend(places.iter().filter_map(|&place| {
                let (word, text) = &query.words()[place];
                let fact = match query.forms(place).map(Forms::start) {
                    Some("") => return None,
                    Some(start) => Fact::Has(Position::Start, start),
                    None => Fact::Word(*word, text),
                };
                Some(Need::new(Label::WORD, fact))
            })),
            Term::All(terms) => terms.iter().for_each(|term| self.has_words(query, term)),
            Term::Any(terms) => self.one_of(terms, |needs, term| needs.has_words(query, term)),
            Term::Not(_) => {}
        }
    }

    /// What a true `intersects()` needs of one side.
    fn meets(&mut self, areas: Expr<'a>, other: Expr<'a>, at: At<'a>) {
        let Kind::Literal(text) = other.kind() else {
            self.selects(areas, at, Fact::Exists);
            return;
        };
        let mut boxes = Vec::from_iter(Bounds::of_text(text));
        // `areas` is read once for each box, which would double the needs at every level of nesting.
        if let [first, _] = boxes[..]
            && areas.calls(Function::Intersects)
        {
            boxes = vec![Bounds { longitudes: [-180.0, 180.0], ..first }];
        }
        self.one_of(boxes, |needs, bounds| _ = needs.selects(areas, at, Fact::Meets(bounds)));
    }

    fn is_in_cone(&mut self, first: Expr<'a>, rest: Exprs<'a>) {
        self.exists(Label::element(Some("Position2D")), None);
        let degrees =
            |expr| if let Constant::Number(number) = constant(expr, true)? { Some(number) } else { None };
        if let Ok(cone) = Vec::from_iter([first].into_iter().chain(rest).filter_map(degrees)).try_into() {
            let bounds = Vec::from_iter(
                Bounds::of_cone(cone).map(|bounds| Need::new(Label::AREA, Fact::Meets(bounds))),
            );
            if !bounds.is_empty() {
                self.one_of(bounds, |needs, need| needs.all.push(need));
            }
        }
    }

    /// What a true comparison needs of its left side.
    pub(super) fn compares(&mut self, left: Expr<'a>, how: Comparison, right: Expr<'a>, at: At<'a>) {
        let types = [left.value_type(), right.value_type()];
        if types.contains(&Type::Boolean) {
            return;
        }
        let numeric = !how.is_equality() || types.contains(&Type::Number);
        let constant = constant(right, numeric);
        let fact = Fact::of_comparison(how, constant);
        match (left.kind(), constant) {
            _ if types[0] == Type::Nodes => drop(self.selects(left, at, fact)),
            (
                Kind::Call(function @ (Function::Count | Function::StringLength), arguments),
                Some(Constant::Number(number)),
            ) => {
                for argument in arguments.filter(|_| !how.holds(0.0, number)) {
                    match function {
                        Function::Count => drop(self.selects(argument, at, Fact::Exists)),
                        _ => self.reads(argument, at, Fact::Exists),
                    }
                }
            }
            (_, Some(Constant::Text(""))) if how == Comparison::NotEqual => {
                self.reads(left, at, Fact::Exists)
            }
            _ if how == Comparison::NotEqual => {}
            _ if numeric => self.is_number(left, at, fact),
            _ => match (name_in(left, right), at) {
                (Some(local), At::Node { label, parent, .. }) if label.is_wildcard() => {
                    let named = if label.is_attribute { Label::attribute } else { Label::element };
                    self.exists(named(Some(local)), parent);
                }
                _ if fact.allows_blank() => {}
                _ => self.reads(left, at, fact),
            },
        }
    }

    /// `expr` converts to a number other than NaN, of which `fact` is true.
    fn is_number(&mut self, expr: Expr<'a>, at: At<'a>, fact: Fact<'a>) {
        match expr.kind() {
            Kind::Call(Function::Number, mut arguments) => match arguments.next() {
                Some(argument) => self.is_number(argument, at, fact),
                None => self.has(at, fact),
            },
            Kind::Call(Function::Floor | Function::Ceiling | Function::Round, arguments) => {
                arguments.for_each(|argument| self.is_number(argument, at, Fact::Exists));
            }
            Kind::Call(Function::Seconds | Function::Timediff, times) => {
                times.take(1).for_each(|time| self.reads(time, at, Fact::Exists));
            }
            Kind::Arithmetic(first, terms) => {
                self.is_number(first, at, Fact::Exists);
                terms.for_each(|(_, term)| self.is_number(term, at, Fact::Exists));
            }
            Kind::Negate(operand) => self.is_number(operand, at, Fact::Exists),
            _ => self.reads(expr, at, fact),
        }
    }

    /// `expr` converts to a string that is not empty, of which `fact` is true.
    fn reads(&mut self, expr: Expr<'a>, at: At<'a>, fact: Fact<'a>) {
        let Kind::Call(function, mut arguments) = expr.kind() else {
            self.selects(expr, at, fact);
            return;
        };
        let fact = match (function, fact) {
            // Folding sees through these, except for the case of letters outside ASCII.
            (
                Function::LowerCase,
                Fact::Equals(Constant::Text(text) | Constant::Folded(text)) | Fact::Has(_, text),
            ) if !text.is_ascii() => Fact::Exists,
            (Function::NormalizeSpace | Function::LowerCase, Fact::Equals(Constant::Text(text))) => {
                Fact::Equals(Constant::Folded(text))
            }
            (Function::String | Function::NormalizeSpace | Function::LowerCase, _) => fact,
            (
                Function::UpperCase
                | Function::Translate
                | Function::Substring
                | Function::SubstringBefore
                | Function::SubstringAfter,
                _,
            ) => Fact::Exists,
            _ => return,
        };
        match arguments.next() {
            Some(argument) => self.reads(argument, at, fact),
            None => self.has(at, fact),
        }
    }
}

/// The value of a literal, as a number if the comparison is of numbers. None for NaN.
pub(crate) fn constant(expr: Expr<'_>, numeric: bool) -> Option<Constant<'_>> {
    let number = match expr.kind() {
        Kind::Literal(text) if !numeric => return Some(Constant::Text(text)),
        // What strict mode reads as a number is that number in both modes.
        Kind::Literal(text) => syntax::number(text, true),
        Kind::Number(number) => number,
        Kind::Negate(operand) => match constant(operand, true)? {
            Constant::Number(number) => -number,
            _ => return None,
        },
        _ => return None,
    };
    (!number.is_nan()).then_some(Constant::Number(number))
}
