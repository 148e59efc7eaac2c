//! The functions that return a boolean or a number.

use jiff::SignedDuration;
use roxmltree::NS_XML_URI;

use super::{Evaluator, Focus, Result, TryAny};
use crate::area::{Area, sky};
use crate::scalar::{bits, round, time};
use crate::syntax::{Expr, Exprs, Function, Kind, Type};

impl<'a> Evaluator<'a> {
    pub(super) fn boolean_call(
        &self,
        call: Expr<'a>,
        function: Function,
        mut arguments: Exprs<'a>,
        focus: Focus,
    ) -> Result<bool> {
        match function {
            Function::True => Ok(true),
            Function::False => Ok(false),
            Function::Boolean => self.boolean(arguments.argument(), focus),
            Function::Not => self.boolean(arguments.argument(), focus).map(|holds| !holds),
            Function::Band => {
                let left = self.bits(arguments.argument(), focus)?;
                Ok(left.zip(self.bits(arguments.argument(), focus)?).is_some_and(|(a, b)| a & b != 0))
            }
            Function::Intersects => {
                let left = self.areas(arguments.argument(), focus)?;
                let right = self.areas(arguments.argument(), focus)?;
                left.iter().try_any(|left| right.iter().try_any(|right| left.meets(right, self.work())))
            }
            Function::Cone => self.cone(arguments, focus),
            Function::Lang => {
                let wanted = self.string(arguments.argument(), focus)?;
                let item = arguments.next().map_or(Ok(Some(focus.item)), |nodes| self.first(nodes, focus))?;
                item.map_or(Ok(false), |item| self.is_in_language(&wanted, Focus::on(item)))
            }
            Function::Matches => {
                let text = self.string(arguments.argument(), focus)?;
                self.with_pattern(call, focus, |pattern, cache| pattern.is_match(&text, cache, self.work()))
            }
            Function::Exists | Function::Empty => {
                let exists = match arguments.argument() {
                    nodes if nodes.value_type() == Type::Nodes => self.boolean(nodes, focus)?,
                    other => !self.items(other, focus)?.is_empty(),
                };
                Ok(exists == (function == Function::Exists))
            }
            Function::DeepEqual => self.deep_equal(arguments.argument(), arguments.argument(), focus),
            _ => self.search(function, arguments, focus),
        }
    }

    fn search(&self, function: Function, mut arguments: Exprs<'a>, focus: Focus) -> Result<bool> {
        let text = self.string(arguments.argument(), focus)?;
        let part = self.string(arguments.argument(), focus)?;
        Ok(match function {
            Function::StartsWith => text.starts_with(&*part),
            Function::EndsWith => text.ends_with(&*part),
            _ => text.contains(&*part),
        })
    }

    fn cone(&self, mut arguments: Exprs<'a>, focus: Focus) -> Result<bool> {
        let mut degrees = || self.number(arguments.argument(), focus);
        let Some(cone) = sky::cone(degrees()?, degrees()?, degrees()?) else { return Ok(false) };
        self.navigator.node(focus.item).descendants().try_any(|node| {
            self.work().spend(1)?;
            sky::position(node, self.work())?.map_or(Ok(false), |position| position.meets(&cone, self.work()))
        })
    }

    fn is_in_language(&self, wanted: &str, focus: Focus) -> Result<bool> {
        for node in self.navigator.node(focus.item).ancestors() {
            self.work().spend(1 + node.attributes().len())?;
            if let Some(language) = node.attribute((NS_XML_URI, "lang")) {
                return Ok(language.split_at_checked(wanted.len()).is_some_and(|(start, rest)| {
                    start.eq_ignore_ascii_case(wanted) && (rest.is_empty() || rest.starts_with('-'))
                }));
            }
        }
        Ok(false)
    }

    /// An argument of `intersects`: one text, or that of each node. What is no area is left out.
    fn areas(&self, expr: Expr<'a>, focus: Focus) -> Result<Vec<Area>> {
        let charge = |text: &str| self.work().spend(16 + 4 * text.len());
        let mut areas = Vec::new();
        for value in self.items(expr, focus)?.iter() {
            let text = self.atomic(value)?.into_text();
            charge(&text)?;
            areas.extend(match value.node().and_then(|item| self.navigator.whole(item)) {
                Some(node) => Area::of_node(node, &text, self.work())?,
                None => Area::read(&text),
            });
        }
        Ok(areas)
    }

    /// An argument that must be a 64-bit integer.
    fn bits(&self, expr: Expr<'a>, focus: Focus) -> Result<Option<u64>> {
        match (expr.integer(), expr.kind()) {
            (Some(exact), _) => Ok(Some(exact)),
            (_, Kind::Negate(operand)) => Ok(self.bits(operand, focus)?.map(u64::wrapping_neg)),
            _ if matches!(expr.value_type(), Type::Nodes | Type::String | Type::Items) => {
                let text = self.string(expr, focus)?;
                self.work().spend(text.len() / 2).map(|()| bits(&text))
            }
            _ => {
                let number = self.number(expr, focus)?;
                let fits = number.fract() == 0.0 && (i64::MIN as f64..u64::MAX as f64).contains(&number);
                Ok(fits.then_some(number as i128 as u64))
            }
        }
    }

    pub(super) fn number_call(
        &self,
        function: Function,
        mut arguments: Exprs<'a>,
        focus: Focus,
    ) -> Result<f64> {
        match function {
            Function::Last => Ok(focus.size.into()),
            Function::Position => Ok(focus.position.into()),
            Function::Count => match arguments.argument() {
                nodes if nodes.value_type() == Type::Nodes => {
                    self.nodes(nodes, focus).map(|items| items.len() as f64)
                }
                other => self.items(other, focus).map(|items| items.len() as f64),
            },
            Function::Sum => self.sum(arguments.argument(), focus),
            Function::StringLength => {
                self.string_or_context(arguments, focus).map(|text| text.chars().count() as f64)
            }
            Function::Number if arguments.is_empty() => self.read_number(&self.string_value(focus.item)?),
            Function::Number => self.number(arguments.argument(), focus),
            Function::Floor => self.number(arguments.argument(), focus).map(f64::floor),
            Function::Ceiling => self.number(arguments.argument(), focus).map(f64::ceil),
            Function::Round => self.number(arguments.argument(), focus).map(round),
            Function::CompareIntegers => {
                let left = self.bits(arguments.argument(), focus)?;
                let order = left.zip(self.bits(arguments.argument(), focus)?).map(|(a, b)| a.cmp(&b));
                Ok(order.map_or(f64::NAN, |order| (order as i8).into()))
            }
            Function::Seconds => {
                Ok(self.time(arguments.argument(), focus)?.map_or(f64::NAN, |time| time.as_secs_f64()))
            }
            _ => self.timediff(arguments, focus),
        }
    }

    fn sum(&self, nodes: Expr<'a>, focus: Focus) -> Result<f64> {
        let items = self.nodes(nodes, focus)?;
        items.iter().try_fold(0.0, |sum, &item| Ok(sum + self.read_number(&self.string_value(item)?)?))
    }

    fn timediff(&self, mut arguments: Exprs<'a>, focus: Focus) -> Result<f64> {
        let from = self.time(arguments.argument(), focus)?;
        let until = match arguments.next() {
            Some(until) => self.time(until, focus)?,
            None => Some(SignedDuration::from_millis(self.published_ms)),
        };
        Ok(from.zip(until).map_or(f64::NAN, |(from, until)| (until - from).as_millis_f64()))
    }

    fn time(&self, expr: Expr<'a>, focus: Focus) -> Result<Option<SignedDuration>> {
        let text = self.string(expr, focus)?;
        self.work().spend(32 + text.len() / 2).map(|()| time(&text))
    }
}
