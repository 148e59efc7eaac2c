//! Arithmetic, rounding and aggregates on typed values.

use std::cmp::Ordering;

use super::{Atomic, Evaluator, Focus, Result, Sequence, Value};
use crate::{
    atomic,
    syntax::{Expr, Exprs, Function, Operator, Target, Terms},
};

impl<'a> Evaluator<'a> {
    pub(super) fn negated(number: Atomic<'a>) -> atomic::Result<Atomic<'a>> {
        number.map_number(|it| -it, |it| Some(-it))
    }

    pub(super) fn on_number(
        &self,
        operand: Expr<'a>,
        focus: Focus,
        change: impl FnOnce(Atomic<'a>) -> atomic::Result<Atomic<'a>>,
    ) -> Result<Sequence<'a>> {
        let changed = |value: Atomic<'a>| self.or_fail(change(value.numeric(self.strict)));
        Ok(self.first_atomic(operand, focus)?.map(changed).transpose()?.into())
    }

    pub(super) fn typed_arithmetic(
        &self,
        first: Expr<'a>,
        mut terms: Terms<'a>,
        focus: Focus,
    ) -> Result<Sequence<'a>> {
        let result = terms.try_fold(self.first_atomic(first, focus)?, |left, (operator, right)| {
            let both = left.zip(self.first_atomic(right, focus)?);
            both.map(|(left, right)| self.or_fail(left.apply(operator, right, self.strict))).transpose()
        });
        result.map(Sequence::from)
    }

    pub(super) fn numeric_call(
        &self,
        function: Function,
        mut arguments: Exprs<'a>,
        focus: Focus,
    ) -> Result<Sequence<'a>> {
        let first = arguments.argument();
        match function {
            Function::Number => Ok(match self.first_atomic(first, focus)? {
                Some(value @ (Atomic::Plain(_) | Atomic::Number(_))) => value.numeric(self.strict),
                value => Atomic::Double(value.map_or(f64::NAN, |value| value.number(self.strict))),
            }
            .into()),
            Function::Abs => {
                self.on_number(first, focus, |number| number.map_number(f64::abs, |it| Some(it.abs())))
            }
            Function::Sum | Function::Avg => {
                let values = self.atomized(first, focus)?;
                let count = Atomic::integer(values.len());
                let mut values = values.into_iter().map(|value| value.numeric(self.strict));
                let add = |sum: Atomic<'a>, next| self.or_fail(sum.apply(Operator::Add, next, self.strict));
                match (values.next().map(|head| values.try_fold(head, add)).transpose()?, function) {
                    (Some(sum), Function::Avg) => {
                        self.or_fail(sum.apply(Operator::Divide, count, self.strict)).map(Sequence::from)
                    }
                    (None, Function::Sum) => {
                        arguments.next().map_or(Ok(count.into()), |zero| Ok(self.single(zero, focus)?.into()))
                    }
                    (sum, _) => Ok(sum.into()),
                }
            }
            Function::Min => self.extreme(first, Ordering::Less, focus),
            Function::Max => self.extreme(first, Ordering::Greater, focus),
            _ => {
                let places =
                    arguments.next().map(|places| self.whole_number(places, focus)).transpose()?.flatten();
                self.on_number(first, focus, |number| {
                    number.rounded(function, places.unwrap_or(0).clamp(-400, 400) as i32)
                })
            }
        }
    }

    /// Nodes are numbers here, and so are plain texts that all spell one. Other strings are compared as text.
    fn extreme(&self, expr: Expr<'a>, sought: Ordering, focus: Focus) -> Result<Sequence<'a>> {
        let mut best: Option<Atomic> = None;
        let mut widest = None;
        let items = self.items(expr, focus)?;
        let is_word = |value: &Value| matches!(value, Value::Atomic(text @ Atomic::Plain(_)) if text.number(self.strict).is_nan());
        let are_numbers = !items.iter().any(is_word);
        for value in items.iter() {
            let mut next = self.atomic(value)?;
            if value.node().is_some() || are_numbers && matches!(next, Atomic::Plain(_)) {
                next = Atomic::Number(self.or_fail(next.cast(Target::Double))?.number(self.strict));
            }
            if let Atomic::Double(_) = next {
                widest = Some(Target::Double);
            }
            best = match best {
                Some(known)
                    if self
                        .or_fail(next.order(&known))?
                        .map_or(known.number(true).is_nan(), |it| it != sought) =>
                {
                    Some(known)
                }
                _ => Some(next),
            };
        }
        Ok(best
            .map(|best| widest.map_or(Ok(best.clone()), |widest| self.or_fail(best.cast(widest))))
            .transpose()?
            .into())
    }
}
