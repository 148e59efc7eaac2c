//! Visits the nodes of a path one by one, with no set built or sorted, and stops as soon as it can.
//!
//! Going depth first is safe only while no node can be reached twice: `//a//a//a` would otherwise take cubic
//! time on nested `a`s. From the first step where that could happen, whole sets are built instead.

use super::axis::Visit;
use super::{Evaluator, Focus, Item, Result};
use crate::syntax::{Axis, Expr, Kind, Start, Step, Steps};

/// How many steps may be in progress at once, each of which takes stack.
const OPEN_STEPS_MAX: u32 = 32;

/// What is known about all the nodes that a step starts from.
#[derive(Clone, Copy, PartialEq)]
enum Spread {
    One,
    /// None contains another, and they come in document order.
    Disjoint,
    Nested,
}

impl Spread {
    /// The spread after `axis`, or `None` if it might reach a node twice.
    #[inline]
    fn after(self, axis: Axis) -> Option<Self> {
        match (self, axis) {
            (_, Axis::SelfNode) | (Self::One, Axis::Parent) => Some(self),
            (Self::Nested, Axis::Child | Axis::Attribute | Axis::Namespace) => Some(Self::Nested),
            (_, Axis::Child | Axis::Attribute | Axis::Namespace) | (Self::One, Axis::FollowingSibling) => {
                Some(Self::Disjoint)
            }
            (Self::One, _) | (Self::Disjoint, Axis::Descendant | Axis::DescendantOrSelf) => {
                Some(Self::Nested)
            }
            _ => None,
        }
    }
}

impl<'a> Evaluator<'a> {
    /// Visits the nodes of `expr` in no set order, some perhaps twice. Returns whether `visit` stopped it.
    pub(super) fn any(&self, expr: Expr<'a>, focus: Focus, visit: Visit) -> Result<bool> {
        if !expr.is_invariant() {
            match expr.kind() {
                Kind::Union(mut operands) => {
                    return operands.try_any(|operand| self.any(operand, focus, visit));
                }
                Kind::Path(path) => match path.start {
                    Start::Root => return self.stream(Item::ROOT, path.steps, visit),
                    Start::Context => return self.stream(focus.item, path.steps, visit),
                    Start::Expr(..) => {}
                },
                _ => {}
            }
        }
        self.nodes(expr, focus)?.iter().try_any(|&item| self.work().spend(1).and_then(|()| visit(item)))
    }

    /// The first node of `expr` in document order.
    pub(super) fn first(&self, expr: Expr<'a>, focus: Focus) -> Result<Option<Item>> {
        let in_order = match expr.kind() {
            _ if expr.is_invariant() => return Ok(self.nodes(expr, focus)?.first().copied()),
            Kind::Path(path) => matches!(path.start, Start::Expr(..)) || streams_in_order(path.steps),
            _ => false,
        };
        let mut first: Option<Item> = None;
        self.any(expr, focus, &mut |item| {
            first = Some(first.map_or(item, |earlier| earlier.min(item)));
            Ok(in_order)
        })?;
        Ok(first)
    }

    fn stream(&self, from: Item, steps: Steps<'a>, visit: Visit) -> Result<bool> {
        let open = self.open_steps.get();
        let mut spread = Some(Spread::One);
        let mut count = 0;
        for axis in steps.axes() {
            spread = spread.and_then(|spread| spread.after(axis));
            count += 1;
        }
        self.work().spend(steps.size() / 4)?;
        if spread.is_none() || open + count > OPEN_STEPS_MAX {
            return self.steps(vec![from], steps)?.into_iter().try_any(visit);
        }
        self.open_steps.set(open + count);
        let stopped = self.descend(from, steps, visit);
        self.open_steps.set(open);
        stopped
    }

    fn descend(&self, from: Item, mut steps: Steps<'a>, visit: Visit) -> Result<bool> {
        self.work().spend(steps.size() / 8)?;
        let Some(step) = steps.next() else { return visit(from) };
        if steps.is_empty() {
            return self.step_from(from, &step, visit);
        }
        self.step_from(from, &step, &mut |item| self.descend(item, steps.clone(), visit))
    }

    /// Visits the nodes that one step selects from one node, nearest first.
    #[inline]
    pub(super) fn step_from(&self, from: Item, step: &Step<'a>, visit: Visit) -> Result<bool> {
        if step.predicates.is_empty() {
            self.navigator.walk(from, step.axis, step.test, visit)
        } else if let Some(plain) = step.positional {
            self.by_position(from, step, plain.into())?.into_iter().try_any(visit)
        } else {
            self.navigator.walk(from, step.axis, step.test, &mut |item| {
                Ok(self.all_hold(step.predicates.clone(), item)? && visit(item)?)
            })
        }
    }

    /// A step whose predicates, after the first `plain`, may depend on position.
    fn by_position(&self, from: Item, step: &Step<'a>, plain: usize) -> Result<Vec<Item>> {
        let counted = step.predicates.clone().skip(plain);
        // `following-sibling::a[1]` need look no further than the first.
        let needed = counted.clone().next().and_then(Expr::integer).unwrap_or(u64::MAX);
        let mut items = Vec::new();
        self.work().spend(plain)?;
        self.navigator.walk(from, step.axis, step.test, &mut |item| {
            if self.all_hold(step.predicates.clone().take(plain), item)? {
                items.push(item);
            }
            Ok(items.len() as u64 >= needed)
        })?;
        self.filter(items, counted)
    }

    /// Whether `item` passes predicates that do not depend on position.
    #[inline]
    pub(super) fn all_hold(&self, predicates: impl Iterator<Item = Expr<'a>>, item: Item) -> Result<bool> {
        self.every(predicates, Focus::on(item))
    }
}

fn streams_in_order(steps: Steps) -> bool {
    let mut spread = Spread::One;
    steps.axes().all(|axis| {
        let keeps_order = match axis {
            Axis::Ancestor | Axis::AncestorOrSelf | Axis::Preceding | Axis::PrecedingSibling => false,
            Axis::SelfNode | Axis::Attribute => true,
            _ => spread != Spread::Nested,
        };
        keeps_order && spread.after(axis).map(|next| spread = next).is_some()
    })
}

/// `Iterator::any` for a test that can overrun.
pub(super) trait TryAny: Iterator {
    #[inline]
    fn try_any(&mut self, mut test: impl FnMut(Self::Item) -> Result<bool>) -> Result<bool> {
        for item in self {
            if test(item)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl<I: Iterator> TryAny for I {}
