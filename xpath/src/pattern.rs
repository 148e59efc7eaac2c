//! The regular expressions of `matches()`.
//!
//! A lazy DFA reads a byte in constant time, except when it must build a state. It is driven by hand so that
//! both costs are counted as work, and from an empty cache so that the count is the same on every machine.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    convert::Infallible,
    fmt::Display,
    hash::{Hash, Hasher},
};

use regex_automata::{
    Input,
    hybrid::dfa::{Cache, DFA},
    nfa::thompson::{self, NFA, WhichCaptures, pikevm::PikeVM},
};
use regex_syntax::{
    ast::{self, Ast, ClassSetItem, Flag},
    hir::translate::TranslatorBuilder,
};

use crate::{FilterError, Overrun, work::Work};

/// The memory for all the patterns of one filter. A Unicode `\w` takes about 20 KB.
pub(crate) const PATTERN_BYTES_MAX: usize = 8 << 20;
const CACHE_BYTES_MAX: usize = 256 << 10;
/// For the caches of all its patterns together, of which there may be thousands.
const CACHES_BYTES_MAX: usize = 16 << 20;

#[derive(Debug)]
pub(crate) struct Pattern(DFA);

impl Pattern {
    /// Compiles a pattern, taking its size from `bytes_left`.
    pub(crate) fn new(text: &str, flags: &str, bytes_left: &mut usize) -> Result<Self, FilterError> {
        if let Some(flag) = flags.chars().find(|flag| !"imsx".contains(*flag)) {
            return Err(FilterError::invalid(format_args!("the flag {flag:?} is not one of i, m, s and x")));
        }
        let too_large = || {
            FilterError::limit(format_args!(
                "the filter's patterns need more than the limit of {PATTERN_BYTES_MAX} bytes"
            ))
        };
        let bad = |cause: &dyn Display| FilterError::invalid(format_args!("bad regular expression: {cause}"));
        let mut parser =
            ast::parse::ParserBuilder::new().ignore_whitespace(flags.contains('x')).nest_limit(32).build();
        let written = parser.parse(text).map_err(|error| bad(error.kind()))?;
        let Ok(class_bytes) = ast::visit(&written, WideClasses { count: 0, folded: flags.contains('i') });
        *bytes_left = bytes_left.checked_sub(class_bytes).ok_or_else(too_large)?;
        let syntax = TranslatorBuilder::new()
            .case_insensitive(flags.contains('i'))
            .multi_line(flags.contains('m'))
            .dot_matches_new_line(flags.contains('s'))
            .build()
            .translate(text, &written)
            .map_err(|error| bad(error.kind()))?;
        let config = NFA::config().nfa_size_limit(Some(*bytes_left)).which_captures(WhichCaptures::Implicit);
        let nfa =
            thompson::Compiler::new().configure(config).build_from_hir(&syntax).map_err(|_| too_large())?;
        *bytes_left = bytes_left.checked_sub(nfa.memory_usage()).ok_or_else(too_large)?;
        let config = DFA::config()
            .unicode_word_boundary(true)
            .cache_capacity(CACHE_BYTES_MAX)
            .skip_cache_capacity_check(true);
        DFA::builder().configure(config).build_from_nfa(nfa).map(Self).map_err(FilterError::invalid)
    }

    fn is_match(&self, text: &str, cache: &mut Cache, work: &Work) -> Result<bool, Overrun> {
        if let Some(found) = self.run_dfa(text, cache, work)? {
            return Ok(found);
        }
        // A DFA cannot find word boundaries in text that is not ASCII.
        work.spend(self.states().saturating_mul(text.len() + 1))?;
        let simulation = PikeVM::new_from_nfa(self.0.get_nfa().clone()).map_err(|_| Overrun)?;
        Ok(simulation.is_match(&mut simulation.create_cache(), text))
    }

    /// `None` if the DFA cannot tell.
    fn run_dfa(&self, text: &str, cache: &mut Cache, work: &Work) -> Result<Option<bool>, Overrun> {
        let dfa = &self.0;
        work.spend(4 + text.len() / 2)?;
        let Ok(mut state) = dfa.start_state_forward(cache, &Input::new(text)) else { return Ok(None) };
        for byte in text.bytes() {
            if state.is_tagged() {
                break;
            }
            let known = dfa.next_state_untagged(cache, state, byte);
            state = if known.is_unknown() {
                work.spend(32 + 2 * self.states())?;
                let Ok(built) = dfa.next_state(cache, state, byte) else { return Ok(None) };
                built
            } else {
                known
            };
        }
        Ok(match state {
            _ if state.is_quit() => None,
            _ if state.is_tagged() => Some(state.is_match()),
            _ => dfa.next_eoi_state(cache, state).ok().map(|last| last.is_match()),
        })
    }

    fn states(&self) -> usize {
        self.0.get_nfa().states().len()
    }
}

/// The states that a filter's patterns have built during one evaluation.
#[derive(Default)]
pub(crate) struct Caches {
    by_index: BTreeMap<u16, Box<Cache>>,
    bytes: usize,
}

impl Caches {
    /// Runs the pattern that has this index in its filter.
    pub(crate) fn is_match(
        &mut self,
        index: u16,
        pattern: &Pattern,
        text: &str,
        work: &Work,
    ) -> Result<bool, Overrun> {
        if self.bytes > CACHES_BYTES_MAX {
            *self = Self::default();
        }
        let (before, cache) = match self.by_index.entry(index) {
            Entry::Occupied(known) => (known.get().memory_usage(), known.into_mut()),
            Entry::Vacant(place) => {
                work.spend(32 + pattern.states())?;
                (0, place.insert(pattern.0.create_cache().into()))
            }
        };
        let found = pattern.is_match(text, cache, work);
        self.bytes = self.bytes - before + cache.memory_usage();
        found
    }
}

/// Prices a pattern's large character classes before they are built. Folding the case of one takes milliseconds.
struct WideClasses {
    count: usize,
    folded: bool,
}

impl ast::Visitor for WideClasses {
    type Output = usize;
    type Err = Infallible;

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), Infallible> {
        let flags = match ast {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        self.folded |= flags.is_some_and(|flags| flags.flag_state(Flag::CaseInsensitive).is_some());
        self.count += usize::from(matches!(ast, Ast::ClassUnicode(_)));
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        self.count += usize::from(match item {
            ClassSetItem::Empty(_) | ClassSetItem::Literal(_) | ClassSetItem::Union(_) => false,
            ClassSetItem::Range(range) => u32::from(range.end.c) - u32::from(range.start.c) > 1024,
            _ => true,
        });
        Ok(())
    }

    fn finish(self) -> Result<usize, Infallible> {
        Ok(self.count.saturating_mul(if self.folded { 128 << 10 } else { 4 << 10 }))
    }
}

// A pattern's text and flags are among its filter's strings, which are compared instead.
impl PartialEq for Pattern {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Pattern {}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caches_of_many_patterns_stay_within_their_limit() {
        // Each of its many letters widens every state, and the text leads through hundreds of states.
        let pattern = "1[01]{20}[acegikmoqsuwyACEGIKMOQSUWY!#%)+/;=?_{}é]";
        let pattern = Pattern::new(pattern, "", &mut { PATTERN_BYTES_MAX }).unwrap();
        let text: String = (0..70).map(|n| format!("{n:b}")).collect();
        let mut caches = Caches::default();
        let work = Work::new(u64::MAX);
        let mut most = 0;
        for index in 0..120 {
            assert_eq!(caches.is_match(index, &pattern, &text, &work), Ok(false));
            most = most.max(caches.by_index.values().map(|cache| cache.memory_usage()).sum());
        }
        assert!((CACHES_BYTES_MAX..CACHES_BYTES_MAX + CACHE_BYTES_MAX).contains(&most), "{most}");
    }
}
