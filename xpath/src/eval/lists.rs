//! `or`. A long list such as `id = 'a' or id = 'b' or ...` reads `id` once and looks its values up.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::compare::LOOKUP;
use super::{Evaluator, Focus, Result, once};
use crate::syntax::{Comparison, Expr, Exprs, Kind, Type};

/// Expressions with fewer nodes than this, about eight terms, are always read term by term.
const LONG: u32 = 32;
/// The work of grouping a list, for each of its nodes. It is done only once as much has been spent anyway.
const GROUPING: usize = 16;

/// The terms of an `or`.
#[derive(Default)]
pub(super) struct List<'a> {
    equalities: Vec<Equalities<'a>>,
    others: Vec<Expr<'a>>,
}

/// The constants with which one node-set is compared.
struct Equalities<'a> {
    nodes: Expr<'a>,
    texts: HashSet<&'a str>,
    numbers: HashSet<u64>,
}

impl<'a> List<'a> {
    fn new(terms: Exprs<'a>) -> Self {
        let mut list = Self::default();
        let mut places = HashMap::new();
        for term in terms {
            let Some((nodes, constant)) = equality(term) else {
                list.others.push(term);
                continue;
            };
            let place = *places.entry(nodes.nodes()).or_insert_with(|| {
                list.equalities.push(Equalities { nodes, texts: HashSet::new(), numbers: HashSet::new() });
                list.equalities.len() - 1
            });
            let group = &mut list.equalities[place];
            match constant {
                Constant::Text(text) => group.texts.insert(text),
                Constant::Number(number) => group.numbers.insert(key(number)),
            };
        }
        list
    }
}

enum Constant<'a> {
    Text(&'a str),
    Number(f64),
}

/// The two sides of `nodes = constant`, in either order.
fn equality(term: Expr<'_>) -> Option<(Expr<'_>, Constant<'_>)> {
    let Kind::Compare(Comparison::Equal, left, right) = term.kind() else { return None };
    [(left, right), (right, left)].into_iter().find_map(|(nodes, other)| match other.kind() {
        _ if nodes.value_type() != Type::Nodes || nodes.is_invariant() => None,
        Kind::Literal(text) => Some((nodes, Constant::Text(text))),
        Kind::Number(number) => Some((nodes, Constant::Number(number))),
        _ => None,
    })
}

/// Adding zero turns -0 into 0. No constant is NaN.
fn key(number: f64) -> u64 {
    (number + 0.0).to_bits()
}

impl<'a> Evaluator<'a> {
    pub(super) fn or(&self, whole: Expr<'a>, terms: Exprs<'a>, focus: Focus) -> Result<bool> {
        let size = whole.node().size();
        let grouping = GROUPING * size as usize;
        let is_costly = || size >= LONG && self.work().spent() > grouping as u64;
        let mut is_grouped = false;
        let ungrouped = terms.clone().take_while(|_| {
            is_grouped = is_costly();
            !is_grouped
        });
        match self.any_despite_failures(ungrouped, |term| self.boolean(term, focus)) {
            outcome if !is_grouped => outcome,
            // Every term is tried again, so any failure is met again.
            outcome => {
                outcome.or_else(|stop| self.defer_failure(stop).map(|_| false))?;
                let group = || self.work().spend(grouping).map(|()| Rc::new(List::new(terms)));
                self.any_of(&*once(&self.memo().lists, whole, group)?, focus)
            }
        }
    }

    fn any_of(&self, list: &List<'a>, focus: Focus) -> Result<bool> {
        let has_value = |Equalities { nodes, texts, numbers }: &Equalities<'a>| {
            self.any(*nodes, focus, &mut |item| {
                let text = self.string_value(item)?;
                self.work().spend(LOOKUP + text.len() / 8)?;
                Ok(texts.contains(&*text)
                    || (!numbers.is_empty() && numbers.contains(&key(self.read_number(&text)?))))
            })
        };
        let groups = list.equalities.len();
        self.any_despite_failures(0..groups + list.others.len(), |at| match at.checked_sub(groups) {
            None => has_value(&list.equalities[at]),
            Some(at) => self.boolean(list.others[at], focus),
        })
    }
}
