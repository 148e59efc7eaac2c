//! Comparisons, by section 3.4 of XPath 1.0. One with a node-set is true if it is true of any of the nodes.

use std::borrow::Cow;
use std::collections::HashSet;
use std::rc::Rc;

use super::{Evaluator, Focus, Item, Result};
use crate::syntax::{Comparison, Expr, Type};

/// The work of hashing a value and finding it in a table.
pub(super) const LOOKUP: usize = 8;

/// What comparing with a node-set needs to know about it.
pub(super) enum Values<'a> {
    /// For `=` and `!=`: the distinct string values.
    Texts(HashSet<Cow<'a, str>>),
    /// For an ordering: the number that is easiest to satisfy, or NaN.
    Bound(f64),
}

impl<'a> Evaluator<'a> {
    pub(super) fn compare(
        &self,
        how: Comparison,
        left: Expr<'a>,
        right: Expr<'a>,
        focus: Focus,
    ) -> Result<bool> {
        use Type::*;
        let types = (left.value_type(), right.value_type());
        match types {
            (Items, _) | (_, Items) => self.compare_sequences(how, left, right, focus),
            (Nodes, Boolean) | (Boolean, Nodes) => self.compare_booleans(how, left, right, focus),
            // A set that stays the same is summed up once, and the other side is compared with the summary.
            (Nodes, _) if left.is_invariant() && !right.is_invariant() && types.1 != Number => {
                self.compare_with_set(how.flipped(), right, left, focus)
            }
            (String, Nodes) if right.is_invariant() => self.compare_with_set(how, left, right, focus),
            (Nodes, Nodes) => self.compare_with_set(how, left, right, focus),
            (Nodes, _) => self.compare_nodes(how, left, right, focus),
            (_, Nodes) => self.compare_nodes(how.flipped(), right, left, focus),
            (Boolean, _) | (_, Boolean) if how.is_equality() => {
                self.compare_booleans(how, left, right, focus)
            }
            (String, String) if how.is_equality() => {
                Ok((self.string(left, focus)? == self.string(right, focus)?) == (how == Comparison::Equal))
            }
            _ => Ok(how.holds(self.number(left, focus)?, self.number(right, focus)?)),
        }
    }

    fn compare_booleans(
        &self,
        how: Comparison,
        left: Expr<'a>,
        right: Expr<'a>,
        focus: Focus,
    ) -> Result<bool> {
        Ok(how.holds(self.boolean(left, focus)?.into(), self.boolean(right, focus)?.into()))
    }

    /// Compares nodes with a string or a number.
    fn compare_nodes(&self, how: Comparison, nodes: Expr<'a>, other: Expr<'a>, focus: Focus) -> Result<bool> {
        if how.is_equality() && other.value_type() == Type::String {
            let text = self.string(other, focus)?;
            return self.any(nodes, focus, &mut |item| {
                Ok(self.has_value(item, &text)? == (how == Comparison::Equal))
            });
        }
        let number = self.number(other, focus)?;
        self.any(
            nodes,
            focus,
            &mut |item| Ok(how.holds(self.read_number(&self.string_value(item)?)?, number)),
        )
    }

    /// Whether the string value of `item` is `text`. It stops at the first difference, and copies nothing.
    #[inline]
    fn has_value(&self, item: Item, text: &str) -> Result<bool> {
        let mut rest = text;
        self.work().spend(text.len() / 32)?;
        let differs = self
            .navigator
            .pieces(item, |piece| Ok(rest.strip_prefix(piece).map(|after| rest = after).is_none()))?;
        Ok(!differs && rest.is_empty())
    }

    /// Compares nodes or a string with a node-set, in time linear in both.
    fn compare_with_set(&self, how: Comparison, left: Expr<'a>, set: Expr<'a>, focus: Focus) -> Result<bool> {
        let values = self.remember(|memo| &memo.values, set, || self.values(how, set, focus).map(Rc::new))?;
        let test = |text: &str| match &*values {
            Values::Bound(bound) => Ok(how.holds(self.read_number(text)?, *bound)),
            Values::Texts(texts) => {
                self.work().spend(LOOKUP + text.len() / 8)?;
                let equal = texts.contains(text);
                Ok(if how == Comparison::Equal { equal } else { texts.len() > usize::from(equal) })
            }
        };
        match left.value_type() {
            Type::Nodes => self.any(left, focus, &mut |item| test(&self.string_value(item)?)),
            _ => test(&self.string(left, focus)?),
        }
    }

    fn values(&self, how: Comparison, set: Expr<'a>, focus: Focus) -> Result<Values<'a>> {
        let mut values =
            if how.is_equality() { Values::Texts(HashSet::new()) } else { Values::Bound(f64::NAN) };
        let easiest =
            if matches!(how, Comparison::Less | Comparison::LessOrEqual) { f64::max } else { f64::min };
        self.any(set, focus, &mut |item| {
            let text = self.string_value(item)?;
            match &mut values {
                Values::Bound(bound) => *bound = easiest(*bound, self.read_number(&text)?),
                Values::Texts(texts) => {
                    self.work().spend(2 * LOOKUP + text.len() / 2)?;
                    texts.insert(text);
                }
            }
            Ok(false)
        })?;
        Ok(values)
    }
}
