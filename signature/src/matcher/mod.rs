//! Many filters against one document, exactly.

mod filing;

use netx_xpath::{Context, Document, Filter, Overrun};

use self::filing::{Candidate, Filed, Filing};
use crate::{
    dividend::Dividend,
    document::{Gathered, gather},
    index::{Id, Probe, Registry},
    twig::{self, Op, Run, Symbols},
};

/// Why a filter is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It matches the document.
    Match,
    /// It ran out of work, so whether it matches is unknown.
    Overrun,
}

/// How a filter is evaluated once it is a candidate.
#[derive(PartialEq, Eq, Hash)]
enum Plan {
    /// Together with the other twigs.
    Twig(Box<[Op]>),
    Alone(Filter),
}

type Plans<K> = Registry<K, Plan, Filed>;

/// Filters under keys. Equal filters are stored and evaluated once, and twigs share their steps and tests.
///
/// It reads a document only for what its filters use. That lets it index more than a signature can carry: pieces
/// of text, and values beside the attribute or sibling that names them.
pub struct Matcher<K> {
    plans: Plans<K>,
    symbols: Symbols,
    filing: Filing,
}

impl<K> Default for Matcher<K> {
    fn default() -> Self {
        Self { plans: Registry::default(), symbols: Symbols::default(), filing: Filing::default() }
    }
}

impl<K: Ord + Copy> Matcher<K> {
    /// Adds a filter, in place of any that the key had.
    pub fn insert(&mut self, key: K, filter: Filter) {
        self.remove(&key);
        let plan = match twig::compile(&filter) {
            Some(instructions) => Plan::Twig(self.symbols.add(instructions)),
            None => Plan::Alone(filter.clone()),
        };
        match self.plans.insert(key, plan) {
            Ok(id) => {
                let ops_of = |id| match self.plans.value(id) {
                    Plan::Twig(ops) => Some(&**ops),
                    Plan::Alone(_) => None,
                };
                let filed = self.filing.add(id, &filter, ops_of);
                self.plans.attach(id, filed);
            }
            Err(Plan::Twig(ops)) => self.symbols.remove(&ops),
            Err(Plan::Alone(_)) => {}
        }
    }

    /// True if the key was there.
    pub fn remove(&mut self, key: &K) -> bool {
        self.plans.remove(key, |plan, filed| {
            let ops = if let Plan::Twig(ops) = &plan { &**ops } else { &[] };
            self.filing.remove(filed, ops);
            self.symbols.remove(ops);
        })
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.plans.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The keys of the filters that match the document or overran, in order.
    pub fn matches(&self, document: &Document, context: &Context) -> Vec<(K, Verdict)> {
        let Gathered { features, spans, areas } = gather(document, &self.filing.in_use);
        let probe = Probe { dividend: Dividend::new(&features), spans: &spans, areas: &areas };
        let (mut matched, mut overrun) = self.evaluate(self.filing.tree.search(&probe), document, context);
        // Two features can share an irreducible, and which of them meet in a division depends on the other filters.
        overrun.retain(|&id| self.filing.has_all(&probe, self.plans.attached(id)));

        // Keys mostly come in their own order, so this reads them in turn, and leaves little to sort.
        sort_distinct(&mut matched);
        let mut verdicts = Vec::with_capacity(matched.len() + overrun.len());
        for (ids, verdict) in [(matched, Verdict::Match), (overrun, Verdict::Overrun)] {
            ids.into_iter().for_each(|id| self.plans.for_each_key(id, |key| verdicts.push((key, verdict))));
        }
        verdicts.sort_unstable_by_key(|&(key, _)| key);
        verdicts
    }

    /// The plans that match, and those that overrun.
    fn evaluate(
        &self,
        candidates: impl IntoIterator<Item = Candidate>,
        document: &Document,
        context: &Context,
    ) -> (Vec<Id>, Vec<Id>) {
        let mut matched = Vec::new();
        let mut overrun = Vec::new();
        let mut run = None;
        let start = || Run::new(document, &self.symbols, &self.filing.tries, context.work_max);
        for candidate in candidates {
            match candidate {
                Candidate::Twigs(id) => run.get_or_insert_with(start).trie(id),
                Candidate::Plan(id) => match self.plans.value(id) {
                    Plan::Twig(ops) => run.get_or_insert_with(start).twig(ops, id),
                    Plan::Alone(filter) => match filter.matches(document, context) {
                        Ok(matches) => matched.extend(matches.then_some(id)),
                        Err(Overrun) => overrun.push(id),
                    },
                },
            }
        }
        let Some(mut run) = run else { return (matched, overrun) };
        run.matched.append(&mut matched);
        run.overrun.append(&mut overrun);
        (run.matched, run.overrun)
    }
}

/// Where many of all ids are among them, marking each in a bitmap is several times quicker than comparing.
fn sort_distinct(ids: &mut Vec<Id>) {
    let words = ids.iter().max().map_or(0, |&last| last as usize / 64 + 1);
    if words > ids.len() {
        return ids.sort_unstable();
    }
    let mut bitmap = vec![0_u64; words];
    ids.drain(..).for_each(|id| bitmap[id as usize / 64] |= 1 << (id % 64));
    for (mut word, first) in bitmap.into_iter().zip((0..).step_by(64)) {
        while word != 0 {
            ids.push(first + word.trailing_zeros());
            word &= word - 1;
        }
    }
}
