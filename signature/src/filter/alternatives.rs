//! From needs joined by `and` and `or` to a bounded list of alternatives. Dropping a need is always safe.

use std::cmp::Reverse;

use netx_xpath::syntax::Slot;

use super::{need::Need, paths::At};

/// An alternative keeps this many needs.
pub(crate) const NEEDS_MAX: usize = 48;
/// Choices are multiplied out as long as that gives no more alternatives than this.
const PRODUCT_MAX: usize = 32;

/// Needs that must all be met.
pub(crate) type Alternative<'a> = Vec<Need<'a>>;

/// Everything in `all`, and one alternative of each choice.
#[derive(Default)]
pub(super) struct Needs<'a> {
    pub(super) all: Alternative<'a>,
    choices: Vec<Vec<Alternative<'a>>>,
    /// What is known of the variables of the `some` expressions around.
    pub(super) variables: Vec<(Slot, At<'a>)>,
}

impl<'a> Needs<'a> {
    /// Also needs what `add` finds for one of some options.
    pub(super) fn one_of<T>(&mut self, options: impl IntoIterator<Item = T>, add: impl Fn(&mut Self, T)) {
        let mut choice = Vec::new();
        for option in options {
            let mut needs = Self { variables: self.variables.clone(), ..Self::default() };
            add(&mut needs, option);
            let alternatives = needs.into_alternatives();
            if alternatives.iter().any(Vec::is_empty) {
                return;
            }
            choice.extend(alternatives);
        }
        self.choices.push(choice);
    }

    /// The most selective choice is always kept. One that would multiply too far gives its GCD instead.
    pub(super) fn into_alternatives(mut self) -> Vec<Alternative<'a>> {
        let selective = |choice: &[Alternative]| choice.iter().all(|needs| needs.iter().any(says_something));
        self.choices.sort_by_cached_key(|choice| Reverse((selective(choice), choice.len())));
        let mut kept = Vec::new();
        let mut count = 1;
        for choice in self.choices {
            if kept.is_empty() || count * choice.len() <= PRODUCT_MAX {
                count *= choice.len();
                kept.push(choice);
            } else {
                self.all.extend(common(&choice));
            }
        }
        kept.iter().rev().fold(vec![trimmed(self.all)], |heads, tails| {
            heads
                .iter()
                .flat_map(|head| tails.iter().map(|tail| trimmed([&head[..], tail].concat())))
                .collect()
        })
    }
}

fn says_something(need: &Need) -> bool {
    !need.fact.is_structure()
}

fn trimmed(mut needs: Alternative) -> Alternative {
    if needs.len() > NEEDS_MAX {
        needs.sort_by_key(says_something);
        needs.drain(..needs.len() - NEEDS_MAX);
    }
    needs
}

/// What every alternative needs: their GCD.
pub(crate) fn common<'a>(alternatives: &[Alternative<'a>]) -> Alternative<'a> {
    let mut common = alternatives.first().cloned().unwrap_or_default();
    common.retain(|need| alternatives.iter().all(|needs| needs.contains(need)));
    common
}
