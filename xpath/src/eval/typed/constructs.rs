//! The expressions that XPath 1.0 lacks.

use rust_decimal::prelude::ToPrimitive;

use super::{Atomic, Evaluator, Focus, Result, Sequence, Value};
use crate::syntax::{Binder, Construct, Expr, Exprs, Order, Slot, Target};

impl<'a> Evaluator<'a> {
    pub(super) fn construct(
        &self,
        construct: Construct,
        mut operands: Exprs<'a>,
        focus: Focus,
    ) -> Result<Sequence<'a>> {
        let all = operands.clone();
        let mut next = || operands.argument();
        match construct {
            Construct::Sequence => self.concatenation(all, focus),
            Construct::Range => self.range(next(), next(), focus),
            Construct::CompareValues(how) => {
                let both = self.single(next(), focus)?.zip(self.single(next(), focus)?);
                both.map_or(Ok(Sequence::EMPTY), |(a, b)| {
                    Ok(Atomic::Boolean(self.or_fail(a.compare(how, b))?).into())
                })
            }
            Construct::CompareNodes(order) => self.compare_places(order, next(), next(), focus),
            Construct::Intersect | Construct::Except => {
                self.overlap(construct == Construct::Intersect, next(), next(), focus)
            }
            Construct::If => {
                let holds = self.boolean(next(), focus)?;
                self.items([next(), next()][usize::from(!holds)], focus)
            }
            Construct::Bind(binder, slot) => {
                let [_, values, body] = [next(), next(), next()];
                self.bind(binder, slot, self.items(values, focus)?, body, focus)
            }
            Construct::Variable(slot) => Ok(self.memo().variables.borrow()[usize::from(slot)].clone()),
            Construct::Cast(target, may_be_empty) => self.cast(next(), target, may_be_empty, focus),
            Construct::Castable(target, may_be_empty) => self.castable(next(), target, may_be_empty, focus),
            Construct::Plus => self.on_number(next(), focus, |number| number.map_number(|it| it, Some)),
            Construct::Step => self.step_by(next(), next(), focus),
            Construct::Map(slot) => Ok(self.map(&self.items(next(), focus)?, slot, next())?.into()),
            Construct::Select(slot) => {
                let items = self.items(next(), focus)?;
                operands.try_fold(items, |items, predicate| self.select(&items, slot, predicate))
            }
            Construct::Nodes => self.sequence_of_nodes(&self.typed_nodes(next(), focus)?),
        }
    }

    fn concatenation(&self, members: Exprs<'a>, focus: Focus) -> Result<Sequence<'a>> {
        let mut all = Vec::new();
        for member in members {
            self.extend(&mut all, self.items(member, focus)?.iter().cloned())?;
        }
        Ok(all.into())
    }

    /// An operand that must be a whole number, if there is any.
    pub(super) fn whole_number(&self, expr: Expr<'a>, focus: Focus) -> Result<Option<i128>> {
        let whole = |value: Atomic<'a>| {
            let exact = value.exact().or_else(|| Atomic::written(value.number(self.strict))?.exact());
            let whole = exact.filter(|exact| exact.is_integer()).and_then(|exact| exact.to_i128());
            self.or_fail(whole.ok_or_else(|| format!("{} is no whole number", value.described())))
        };
        self.single(expr, focus)?.map(whole).transpose()
    }

    fn range(&self, first: Expr<'a>, last: Expr<'a>, focus: Focus) -> Result<Sequence<'a>> {
        let ends = self.whole_number(first, focus)?.zip(self.whole_number(last, focus)?);
        let Some((first, last)) = ends else { return Ok(Sequence::EMPTY) };
        if last - first > i128::from(self.work().left() / super::STORE as u64) {
            return Err(crate::Stop);
        }
        self.collect((first..=last).map(|number| Value::Atomic(Atomic::integer(number))))
    }

    fn compare_places(
        &self,
        order: Order,
        left: Expr<'a>,
        right: Expr<'a>,
        focus: Focus,
    ) -> Result<Sequence<'a>> {
        let node = |expr| Ok(self.node_set(self.optional(expr, focus)?.as_slice())?.pop());
        let holds = |(left, right)| match order {
            Order::Is => left == right,
            Order::Before => left < right,
            Order::After => left > right,
        };
        Ok(node(left)?.zip(node(right)?).map(holds).map(Atomic::Boolean).into())
    }

    fn overlap(
        &self,
        keeps_common: bool,
        left: Expr<'a>,
        right: Expr<'a>,
        focus: Focus,
    ) -> Result<Sequence<'a>> {
        let left = self.nodes(left, focus)?;
        let right = self.nodes(right, focus)?;
        self.work().spend(8 * left.len())?;
        let kept = left.iter().filter(|item| right.binary_search(item).is_ok() == keeps_common);
        self.collect(kept.copied().map(Value::Node))
    }

    fn assign(&self, slot: Slot, value: Sequence<'a>) {
        let mut variables = self.memo().variables.borrow_mut();
        variables.resize(slot.into(), Sequence::EMPTY);
        variables.push(value);
    }

    fn assign_one(&self, slot: Slot, value: &Value<'a>) -> Result<()> {
        self.work()
            .spend(4 + value.owned_bytes() / 8)
            .map(|()| self.assign(slot, Sequence::AtMostOne(Some(value.clone()))))
    }

    fn bind(
        &self,
        binder: Binder,
        slot: Slot,
        values: Sequence<'a>,
        body: Expr<'a>,
        focus: Focus,
    ) -> Result<Sequence<'a>> {
        match binder {
            Binder::Let => {
                self.assign(slot, values);
                self.items(body, focus)
            }
            Binder::For => {
                let mut all = Vec::new();
                for value in values.iter() {
                    self.assign_one(slot, value)?;
                    self.extend(&mut all, self.items(body, focus)?.iter().cloned())?;
                }
                Ok(all.into())
            }
            Binder::Some | Binder::Every => {
                let sought = binder == Binder::Some;
                let settles = |value| {
                    Ok(self.assign_one(slot, value).and_then(|()| self.boolean(body, focus))? == sought)
                };
                Ok(Atomic::Boolean(self.any_despite_failures(values.iter(), settles)? == sought).into())
            }
        }
    }

    fn cast(
        &self,
        operand: Expr<'a>,
        target: Target,
        may_be_empty: bool,
        focus: Focus,
    ) -> Result<Sequence<'a>> {
        self.work().spend(4 * super::OPERATION)?;
        match self.single(operand, focus)? {
            Some(value) => self.or_fail(value.cast(target)).map(Sequence::from),
            None if may_be_empty => Ok(Sequence::EMPTY),
            None => Err(self.work().fail(format_args!(
                "there is nothing to cast to xs:{0}; xs:{0}? allows that",
                target.as_str()
            ))),
        }
    }

    fn castable(
        &self,
        operand: Expr<'a>,
        target: Target,
        may_be_empty: bool,
        focus: Focus,
    ) -> Result<Sequence<'a>> {
        self.work().spend(8 * super::OPERATION)?;
        let is_castable = match &*self.items(operand, focus)? {
            [] => may_be_empty,
            [value] => self.atomic(value)?.cast(target).is_ok(),
            _ => false,
        };
        Ok(Atomic::Boolean(is_castable).into())
    }

    /// Makes one of some items the context item.
    fn focus_on(&self, items: &[Value<'a>], at: usize, slot: Option<Slot>) -> Result<Focus> {
        slot.map(|slot| self.assign_one(slot, &items[at])).transpose()?;
        Ok(Focus {
            item: items[at].node().unwrap_or(super::Item::ROOT),
            position: at as u32 + 1,
            size: items.len() as u32,
        })
    }

    fn map(&self, items: &[Value<'a>], slot: Option<Slot>, each: Expr<'a>) -> Result<Vec<Value<'a>>> {
        let mut all = Vec::new();
        for at in 0..items.len() {
            self.extend(&mut all, self.items(each, self.focus_on(items, at, slot)?)?.iter().cloned())?;
        }
        Ok(all)
    }

    fn step_by(&self, from: Expr<'a>, step: Expr<'a>, focus: Focus) -> Result<Sequence<'a>> {
        let all = self.map(&self.items(from, focus)?, None, step)?;
        if all.iter().any(|value| value.node().is_some()) {
            self.sequence_of_nodes(&self.node_set(&all)?)
        } else {
            Ok(all.into())
        }
    }

    fn select(&self, items: &[Value<'a>], slot: Slot, predicate: Expr<'a>) -> Result<Sequence<'a>> {
        let mut kept = Vec::new();
        for (at, value) in items.iter().enumerate() {
            if self.keeps(predicate, self.focus_on(items, at, Some(slot))?)? {
                self.extend(&mut kept, [value.clone()])?;
            }
        }
        Ok(kept.into())
    }
}
