//! Node-sets, built a step at a time and kept in document order.

use std::collections::HashSet;
use std::rc::Rc;

use super::stream::TryAny;
use super::{Evaluator, Focus, Item, Result, Work};
use crate::syntax::{Axis, Expr, Function, Kind, NodeTest, Start, Step, Steps, Type};

/// The work of keeping a node in a set, set high so that the work limit bounds memory too.
const STORE: usize = 3;

impl<'a> Evaluator<'a> {
    /// The value of an expression of type node-set.
    pub(crate) fn nodes(&self, expr: Expr<'a>, focus: Focus) -> Result<Rc<Vec<Item>>> {
        self.remember(|memo| &memo.nodes, expr, || self.build(expr, focus).map(Rc::new))
    }

    fn build(&self, expr: Expr<'a>, focus: Focus) -> Result<Vec<Item>> {
        match expr.kind() {
            Kind::Path(path) => self.steps(self.start(&path.start, focus)?, path.steps),
            Kind::Call(Function::Id, mut arguments) => self.by_id(arguments.argument(), focus),
            Kind::Call(_, mut arguments) => {
                Ok(Vec::from_iter(self.boolean(arguments.argument(), focus)?.then_some(Item::ROOT)))
            }
            Kind::Union(mut operands) => {
                let mut set = Collector::new(self);
                operands.try_any(|operand| self.any(operand, focus, &mut |item| set.push(item)))?;
                set.finish()
            }
            _ => self.typed_nodes(expr, focus),
        }
    }

    pub(crate) fn start(&self, start: &Start<'a>, focus: Focus) -> Result<Vec<Item>> {
        match start {
            Start::Root => Ok(vec![Item::ROOT]),
            Start::Context => Ok(vec![focus.item]),
            Start::Expr(expr, predicates) => {
                let items = self.nodes(*expr, focus)?;
                self.work().spend(items.len())?;
                self.filter(Rc::unwrap_or_clone(items), predicates.clone())
            }
        }
    }

    pub(super) fn steps(&self, items: Vec<Item>, mut steps: Steps<'a>) -> Result<Vec<Item>> {
        self.work().spend(8 + steps.size())?;
        steps.try_fold(items, |items, step| self.step(&items, &step))
    }

    /// The nodes that one step selects from a set.
    pub(crate) fn step(&self, from: &[Item], step: &Step<'a>) -> Result<Vec<Item>> {
        let mut set = Collector::new(self);
        if step.positional.is_some() {
            for &item in from {
                self.step_from(item, step, &mut |item| set.push(item))?;
            }
            return set.finish();
        }
        self.sweep(from, step, &mut set)?;
        self.filter(set.finish()?, step.predicates.clone())
    }

    /// Walks an axis from a whole set in linear time, by leaving out what an earlier walk has covered.
    fn sweep(&self, from: &[Item], step: &Step<'a>, set: &mut Collector) -> Result<()> {
        let Step { axis, test, .. } = *step;
        let mut walk = |item| self.navigator.walk(item, axis, test, &mut |item| set.push(item)).map(drop);
        self.work().spend(from.len())?;
        match axis {
            Axis::Descendant | Axis::DescendantOrSelf => {
                let mut covered = 0;
                for &item in from {
                    if item.id >= covered || item.is_part() {
                        walk(item)?;
                        covered = covered.max(self.navigator.end(item));
                    }
                }
                Ok(())
            }
            Axis::Following => {
                from.iter().copied().min_by_key(|&item| self.navigator.end(item)).map_or(Ok(()), walk)
            }
            Axis::Preceding => from.last().copied().map_or(Ok(()), walk),
            Axis::FollowingSibling | Axis::PrecedingSibling => {
                self.work().spend(4 * from.len())?;
                let mut parents = HashSet::new();
                let mut once_a_parent = |&item: &Item| {
                    let is_new = !item.is_part()
                        && parents.insert(self.navigator.node(item).parent().map(|parent| parent.id()));
                    if is_new { walk(item) } else { Ok(()) }
                };
                match axis {
                    Axis::FollowingSibling => from.iter().try_for_each(once_a_parent),
                    _ => from.iter().rev().try_for_each(&mut once_a_parent),
                }
            }
            Axis::Ancestor | Axis::AncestorOrSelf => {
                // An ancestor that comes before the previous node is that node's ancestor too.
                let mut previous = Item::ROOT;
                for &item in from {
                    self.navigator.walk(item, axis, NodeTest::Node, &mut |ancestor| {
                        Ok(ancestor < previous
                            || self
                                .navigator
                                .walk(ancestor, Axis::SelfNode, test, &mut |item| set.push(item))?)
                    })?;
                    previous = item;
                }
                Ok(())
            }
            _ => from.iter().copied().try_for_each(walk),
        }
    }

    /// Keeps the items that pass each predicate in turn, with positions counted in the order given.
    pub(crate) fn filter(
        &self,
        mut items: Vec<Item>,
        predicates: impl Iterator<Item = Expr<'a>>,
    ) -> Result<Vec<Item>> {
        for predicate in predicates {
            self.work().spend(1)?;
            let size = items.len();
            let mut kept = 0;
            for index in 0..size {
                let focus = Focus { item: items[index], position: index as u32 + 1, size: size as u32 };
                let holds = self.keeps(predicate, focus)?;
                items[kept] = focus.item;
                kept += usize::from(holds);
            }
            items.truncate(kept);
        }
        Ok(items)
    }

    /// A predicate that gives a number is a position.
    #[inline]
    pub(super) fn keeps(&self, predicate: Expr<'a>, focus: Focus) -> Result<bool> {
        match predicate.value_type() {
            Type::Number => Ok(self.number(predicate, focus)? == f64::from(focus.position)),
            Type::Items => self.typed_predicate(predicate, focus),
            _ => self.boolean(predicate, focus),
        }
    }
}

/// Gathers nodes in any order, dropping repeats before they outgrow the set.
pub(super) struct Collector<'e> {
    work: &'e Work,
    items: Vec<Item>,
    in_order: bool,
    tidy_at: usize,
}

impl<'e> Collector<'e> {
    pub(super) fn new(evaluator: &'e Evaluator) -> Self {
        Self { work: evaluator.work(), items: Vec::new(), in_order: true, tidy_at: 1 << 16 }
    }

    /// Returns false, so that a walk goes on.
    #[inline]
    pub(super) fn push(&mut self, item: Item) -> Result<bool> {
        self.work.spend(STORE)?;
        match self.items.last() {
            Some(&last) if last == item => return Ok(false),
            Some(&last) if last > item => self.in_order = false,
            _ => {}
        }
        self.items.push(item);
        if self.items.len() >= self.tidy_at {
            self.tidy()?;
            self.tidy_at = self.tidy_at.max(4 * self.items.len());
        }
        Ok(false)
    }

    fn tidy(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.in_order, true) {
            self.work.spend(2 * self.items.len())?;
            // The stable sort merges the runs that walks leave.
            self.items.sort();
            self.items.dedup();
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Vec<Item>> {
        self.tidy().map(|()| self.items)
    }
}
