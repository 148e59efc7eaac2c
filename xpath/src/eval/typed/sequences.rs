//! The functions on sequences.

use super::{Atomic, Evaluator, Focus, Result, Sequence, Value};
use crate::{
    scalar::round,
    syntax::{Expr, Exprs, Function},
};

impl<'a> Evaluator<'a> {
    pub(super) fn sequence_call(
        &self,
        function: Function,
        mut arguments: Exprs<'a>,
        focus: Focus,
    ) -> Result<Sequence<'a>> {
        let first = arguments.argument();
        match function {
            Function::Data => {
                return self.collect(self.atomized(first, focus)?.into_iter().map(Value::Atomic));
            }
            Function::IndexOf => return self.index_of(first, arguments.argument(), focus),
            Function::DistinctValues => return self.distinct_values(first, focus),
            _ => {}
        }
        let items = self.items(first, focus)?;
        let each = items.iter().cloned();
        match (function, items.len()) {
            (Function::Head, _) => Ok(Sequence::AtMostOne(items.first().cloned())),
            (Function::Tail, _) => self.collect(each.skip(1)),
            (Function::Reverse, _) => self.collect(each.rev()),
            (Function::Subsequence, _) => {
                let from = round(self.number(arguments.argument(), focus)?);
                let length = arguments.next().map(|length| self.number(length, focus)).transpose()?;
                let until = length.map_or(f64::INFINITY, |length| from + round(length));
                let [start, end] = [from, until].map(|position| ((position - 1.0) as usize).min(items.len()));
                // It is false if either is NaN.
                self.collect(if from < until { &items[start..end] } else { &[] }.iter().cloned())
            }
            (Function::InsertBefore, length) => {
                let (before, after) = items
                    .split_at(self.index(arguments.argument(), focus)?.clamp(0, length as i128) as usize);
                self.collect(
                    before.iter().chain(&*self.items(arguments.argument(), focus)?).chain(after).cloned(),
                )
            }
            (Function::Remove, _) => {
                let removed = self.index(arguments.argument(), focus)?;
                self.collect(each.zip(0..).filter(|&(_, at)| at != removed).map(|(value, _)| value))
            }
            (Function::ZeroOrOne, count @ 2..)
            | (Function::ExactlyOne, count @ (0 | 2..))
            | (Function::OneOrMore, count @ 0) => {
                Err(self.work().fail(format_args!("{}() was given {count} items", function.name())))
            }
            _ => Ok(items),
        }
    }

    /// A position, counted from 0.
    fn index(&self, position: Expr<'a>, focus: Focus) -> Result<i128> {
        Ok(self.whole_number(position, focus)?.ok_or_else(|| self.work().fail("a position is missing"))? - 1)
    }

    fn index_of(&self, values: Expr<'a>, sought: Expr<'a>, focus: Focus) -> Result<Sequence<'a>> {
        let sought = self
            .single(sought, focus)?
            .ok_or_else(|| self.work().fail("index-of() has nothing to look for"))?;
        let values = self.atomized(values, focus)?;
        self.work().spend(super::OPERATION * values.len())?;
        let is_nan = sought.double().is_some_and(f64::is_nan);
        let found = values.iter().zip(1_u64..).filter(|(value, _)| !is_nan && value.is_same(&sought));
        self.collect(found.map(|(_, position)| Value::Atomic(Atomic::integer(position))))
    }
}
