//! `distinct-values()` and `deep-equal()`, to which values of unlike types are merely different.

use std::{borrow::Cow, collections::HashMap};

use roxmltree::Node;

use super::{Atomic, Evaluator, Focus, OPERATION, Result, Sequence, Value};
use crate::{
    eval::{Item, TryAny, item::View},
    syntax::Expr,
};

/// Values that are the same have the same key.
#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Text(Cow<'a, str>),
    Bits(u64),
}

impl<'a> Atomic<'a> {
    fn key(&self) -> Key<'a> {
        match self {
            Self::Plain(text) | Self::String(text) => Key::Text(text.clone()),
            _ => Key::Bits(
                self.double()
                    .or(self.magnitude())
                    .filter(|it| !it.is_nan())
                    .map_or(0, |it| (it + 0.0).to_bits()),
            ),
        }
    }

    /// NaN is the same as itself.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Months(0), Self::Duration(rest)) | (Self::Duration(rest), Self::Months(0)) => {
                rest.is_zero()
            }
            _ if let Some((a, b)) = self.double().zip(other.double()).filter(|(a, _)| a.is_nan()) => {
                a.is_nan() == b.is_nan()
            }
            _ if self.double().is_some() != other.double().is_some() => false,
            _ => {
                (self.double().is_some() || self.target() == other.target())
                    && self.order(other).is_ok_and(|it| it.is_some_and(|it| it.is_eq()))
            }
        }
    }
}

/// The elements and texts below a node, each with its depth there.
fn outline<'a>(top: Node<'a, 'a>) -> impl Iterator<Item = (usize, Node<'a, 'a>)> {
    let mut open = Vec::new();
    top.descendants().filter(move |&node| node == top || node.is_element() || node.is_text()).map(
        move |node| {
            while open.pop_if(|&mut last| Some(last) != node.parent()).is_some() {}
            open.push(node);
            (open.len(), node)
        },
    )
}

impl<'a> Evaluator<'a> {
    pub(super) fn distinct_values(&self, expr: Expr<'a>, focus: Focus) -> Result<Sequence<'a>> {
        let mut seen = HashMap::<_, Vec<Atomic>>::new();
        let mut distinct = Vec::new();
        for value in self.atomized(expr, focus)? {
            let alike = seen.entry(value.key()).or_default();
            self.work().spend(OPERATION * (1 + alike.len()))?;
            if !alike.iter().any(|known| known.is_same(&value)) {
                self.work().spend(6 * super::STORE)?;
                alike.push(value.clone());
                self.extend(&mut distinct, [Value::Atomic(value)])?;
            }
        }
        Ok(distinct.into())
    }

    pub(in crate::eval) fn deep_equal(&self, left: Expr<'a>, right: Expr<'a>, focus: Focus) -> Result<bool> {
        let left = self.items(left, focus)?;
        let right = self.items(right, focus)?;
        let differ = |pair: (&Value<'a>, &Value<'a>)| match pair {
            (&Value::Node(a), &Value::Node(b)) => self.nodes_differ(a, b),
            (a @ Value::Atomic(_), b @ Value::Atomic(_)) => Ok(!self.atomic(a)?.is_same(&self.atomic(b)?)),
            _ => Ok(true),
        };
        Ok(left.len() == right.len() && !left.iter().zip(right.iter()).try_any(differ)?)
    }

    fn nodes_differ(&self, left: Item, right: Item) -> Result<bool> {
        let (left, right) = match (self.navigator.view(left)?, self.navigator.view(right)?) {
            (View::Node(left), View::Node(right)) => (left, right),
            (View::Attribute(a), View::Attribute(b)) => {
                return self.work().spend(a.value().len() / 8).map(|()| a != b);
            }
            (View::Namespace { prefix, uri }, View::Namespace { prefix: other, uri: its }) => {
                return Ok((prefix, uri) != (other, its));
            }
            _ => return Ok(true),
        };
        let mut others = outline(right);
        let own = |node: Node<'a, 'a>| {
            let name = node.tag_name();
            let text = node.text().filter(|_| !node.is_element());
            (
                node.node_type(),
                name.name(),
                name.namespace().unwrap_or_default(),
                text,
                node.pi(),
                node.attributes().len(),
            )
        };
        self.work().spend(left.descendants().len() + right.descendants().len())?;
        let differs = outline(left).try_any(|(depth, node)| {
            let Some((_, other)) =
                others.next().filter(|&(its_depth, other)| its_depth == depth && own(other) == own(node))
            else {
                return Ok(true);
            };
            let bytes =
                node.text().map_or(0, str::len) + node.attributes().map(|it| it.value().len()).sum::<usize>();
            self.work().spend(OPERATION + node.attributes().len().pow(2) + bytes / 8)?;
            Ok(!node.attributes().all(|attribute| other.attributes().any(|its| its == attribute)))
        })?;
        Ok(differs || others.next().is_some())
    }
}
