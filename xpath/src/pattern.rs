//! The regular expressions of `matches()`, `replace()` and `tokenize()`.
//!
//! A lazy DFA reads a byte in constant time, except when it must build a state. It is driven by hand so that
//! both costs are counted as work, and from an empty cache so that the count is the same on every machine.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    convert::Infallible,
    fmt::Display,
    hash::{Hash, Hasher},
    ops::Range,
};

use regex_automata::{
    Input,
    hybrid::dfa::{Cache, DFA},
    nfa::thompson::{self, NFA, WhichCaptures, pikevm::PikeVM},
    util::captures::Captures,
};
use regex_syntax::{
    ast::{self, Ast, ClassSetItem, Flag},
    hir::translate::TranslatorBuilder,
};

use crate::{FilterError, Stop, function::Function, work::Work};

/// The memory for all the patterns of one filter. A Unicode `\w` takes about 20 KB.
pub(crate) const PATTERN_BYTES_MAX: usize = 8 << 20;
const CACHE_BYTES_MAX: usize = 256 << 10;
/// For the caches of all its patterns together, of which there may be thousands.
const CACHES_BYTES_MAX: usize = 16 << 20;

#[derive(Debug)]
pub(crate) struct Pattern(DFA);

impl Pattern {
    /// Compiles a pattern, taking its size from `bytes_left`.
    pub(crate) fn new(
        function: Function,
        text: &str,
        flags: &str,
        bytes_left: &mut usize,
    ) -> Result<Self, FilterError> {
        if let Some(flag) = flags.chars().find(|flag| !"imsxq".contains(*flag)) {
            return Err(FilterError::invalid(format_args!(
                "the flag {flag:?} is not one of i, m, s, x and q"
            )));
        }
        let is_literal = flags.contains('q');
        let text = &if is_literal { regex_syntax::escape(text) } else { with_xml_classes(text) };
        let too_large = || {
            FilterError::limit(format_args!(
                "the filter's patterns need more than the limit of {PATTERN_BYTES_MAX} bytes"
            ))
        };
        let bad = |cause: &dyn Display| FilterError::invalid(format_args!("bad regular expression: {cause}"));
        let mut parser = ast::parse::ParserBuilder::new()
            .ignore_whitespace(flags.contains('x') && !is_literal)
            .nest_limit(32)
            .build();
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
        if function != Function::Matches && syntax.properties().minimum_len() == Some(0) {
            return Err(bad(&format_args!(
                "it matches the empty string, which {}() does not allow",
                function.name()
            )));
        }
        let captures =
            if function == Function::Replace { WhichCaptures::All } else { WhichCaptures::Implicit };
        let config = NFA::config().nfa_size_limit(Some(*bytes_left)).which_captures(captures);
        let nfa =
            thompson::Compiler::new().configure(config).build_from_hir(&syntax).map_err(|_| too_large())?;
        *bytes_left = bytes_left.checked_sub(nfa.memory_usage()).ok_or_else(too_large)?;
        let config = DFA::config()
            .unicode_word_boundary(true)
            .cache_capacity(CACHE_BYTES_MAX)
            .skip_cache_capacity_check(true);
        DFA::builder().configure(config).build_from_nfa(nfa).map(Self).map_err(FilterError::invalid)
    }

    pub(crate) fn is_match(&self, text: &str, cache: &mut Cache, work: &Work) -> Result<bool, Stop> {
        if let Ok(end) = self.run_dfa(Input::new(text).earliest(true), cache, work)? {
            return Ok(end.is_some());
        }
        // A DFA cannot find word boundaries in text that is not ASCII.
        work.spend(self.states().saturating_mul(text.len() + 1))?;
        let simulation = self.simulation()?;
        Ok(simulation.is_match(&mut simulation.create_cache(), text))
    }

    fn simulation(&self) -> Result<PikeVM, Stop> {
        PikeVM::new_from_nfa(self.0.get_nfa().clone()).map_err(|_| Stop)
    }

    /// Calls `take` with each match in turn. The DFA finds where one ends, so only that much is simulated.
    pub(crate) fn each_match(
        &self,
        text: &str,
        cache: &mut Cache,
        work: &Work,
        mut take: impl FnMut(Range<usize>, &Captures) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let groups = self.0.get_nfa().group_info().all_group_len();
        work.spend(64 + self.states().saturating_mul(32 * groups))?;
        let simulation = self.simulation()?;
        let mut threads = simulation.create_cache();
        let mut captures = simulation.create_captures();
        let mut start = 0;
        while let Some(end) =
            self.run_dfa(Input::new(text).range(start..), cache, work)?.unwrap_or(Some(text.len()))
        {
            work.spend((self.states() * groups.div_ceil(8)).saturating_mul(end - start + 1))?;
            simulation.search(&mut threads, &Input::new(text).range(start..end), &mut captures);
            let Some(found) = captures.get_match() else { break };
            take(found.range(), &captures)?;
            start = found.end();
        }
        Ok(())
    }

    /// Where the first match ends, if the DFA can tell.
    fn run_dfa(
        &self,
        input: Input,
        cache: &mut Cache,
        work: &Work,
    ) -> Result<Result<Option<usize>, GaveUp>, Stop> {
        let dfa = &self.0;
        let Ok(mut state) = dfa.start_state_forward(cache, &input) else { return Ok(Err(GaveUp)) };
        let mut end = None;
        let mut at = input.start();
        while let Some(&byte) = input.haystack().get(at) {
            let known =
                if state.is_tagged() { None } else { Some(dfa.next_state_untagged(cache, state, byte)) };
            state = match known.filter(|known| !known.is_unknown()) {
                Some(known) => known,
                None => {
                    work.spend(32 + 2 * self.states())?;
                    let Ok(built) = dfa.next_state(cache, state, byte) else { return Ok(Err(GaveUp)) };
                    built
                }
            };
            if state.is_tagged() {
                // A state is a match one byte after the match has ended.
                end = state.is_match().then_some(at).or(end);
                if !state.is_match() || input.get_earliest() {
                    break;
                }
            }
            at += 1;
        }
        work.spend(4 + (at - input.start()) / 2)?;
        Ok(match state {
            _ if state.is_quit() => Err(GaveUp),
            _ if at < input.end() => Ok(end),
            _ => dfa
                .next_eoi_state(cache, state)
                .map(|last| last.is_match().then_some(at).or(end))
                .or(Err(GaveUp)),
        })
    }

    fn states(&self) -> usize {
        self.0.get_nfa().states().len()
    }
}

struct GaveUp;

/// Writes out the classes that XML Schema has and Rust lacks.
fn with_xml_classes(pattern: &str) -> String {
    const FIRST: &str = r"\x3AA-Z_a-z\xC0-\xD6\xD8-\xF6\xF8-\u02FF\u0370-\u037D\u037F-\u1FFF\u200C\u200D\u2070-\u218F\u2C00-\u2FEF\u3001-\uD7FF\uF900-\uFDCF\uFDF0-\uFFFD\U00010000-\U000EFFFF";
    const LATER: &str = r"\-.0-9\xB7\u0300-\u036F\u203F\u2040";
    const CLASSES: [(&str, [&str; 2]); 4] = [
        ("i", [FIRST, ""]),
        ("c", [LATER, FIRST]),
        ("p{IsBasicLatin}", [r"\x00-\x7F", ""]),
        ("p{IsLatin-1Supplement}", [r"\x80-\xFF", ""]),
    ];
    let mut written = String::with_capacity(pattern.len());
    let mut rest = pattern;
    while let Some((before, escaped)) = rest.split_once('\\') {
        written += before;
        let is_next = |name: &str| escaped.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name));
        let length = match CLASSES.into_iter().find(|(name, _)| is_next(name)) {
            Some((name, [some, more])) => {
                let not = if escaped.starts_with(char::is_uppercase) { "^" } else { "" };
                written.extend(["[", not, some, more, "]"]);
                name.len()
            }
            None => {
                let length = escaped.chars().next().map_or(0, char::len_utf8);
                written.extend(["\\", &escaped[..length]]);
                length
            }
        };
        rest = &escaped[length..];
    }
    written + rest
}

/// The states that a filter's patterns have built during one evaluation.
#[derive(Default)]
pub(crate) struct Caches {
    by_index: BTreeMap<u16, Box<Cache>>,
    bytes: usize,
    /// The last pattern that was not in quotes, by its function, text and flags.
    computed: Option<((Function, String, String), Pattern, Cache)>,
}

impl Caches {
    /// Runs the pattern that has this index in its filter.
    pub(crate) fn run<T>(
        &mut self,
        index: u16,
        pattern: &Pattern,
        work: &Work,
        run: impl FnOnce(&Pattern, &mut Cache) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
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
        let found = run(pattern, cache);
        self.bytes = self.bytes - before + cache.memory_usage();
        found
    }

    /// Runs a pattern that the document has a part in.
    pub(crate) fn run_computed<T>(
        &mut self,
        source: (Function, String, String),
        work: &Work,
        run: impl FnOnce(&Pattern, &mut Cache) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let (_, pattern, cache) = match self.computed.take().filter(|(known, ..)| *known == source) {
            Some(known) => self.computed.insert(known),
            None => {
                work.spend(1000 + 64 * source.1.len())?;
                let room = PATTERN_BYTES_MAX.min(work.left().try_into().unwrap_or(usize::MAX));
                let mut left = room;
                let pattern = Pattern::new(source.0, &source.1, &source.2, &mut left);
                let pattern =
                    pattern.map_err(|cause| if cause.is_limit() { Stop } else { work.fail(cause) })?;
                work.spend(room - left)?;
                let cache = pattern.0.create_cache();
                self.computed.insert((source, pattern, cache))
            }
        };
        run(pattern, cache)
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
        let pattern = Pattern::new(Function::Matches, pattern, "", &mut { PATTERN_BYTES_MAX }).unwrap();
        let text: String = (0..70).map(|n| format!("{n:b}")).collect();
        let mut caches = Caches::default();
        let work = Work::new(u64::MAX);
        let mut most = 0;
        for index in 0..120 {
            assert_eq!(
                caches.run(index, &pattern, &work, |it, cache| it.is_match(&text, cache, &work)),
                Ok(false)
            );
            most = most.max(caches.by_index.values().map(|cache| cache.memory_usage()).sum());
        }
        assert!((CACHES_BYTES_MAX..CACHES_BYTES_MAX + CACHE_BYTES_MAX).contains(&most), "{most}");
    }
}
