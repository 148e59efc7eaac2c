//! Filters as the matcher evaluates them: twigs together, and the others alone.

use netx_xpath::{Context, Document, Filter, Undecided};

use super::{
    Verdict,
    filing::{Candidate, Filed, Filing},
};
use crate::{
    dividend::Dividend,
    document::{Gathered, gather},
    index::{Id, Probe, Registry},
    twig::{self, Op, Run, Symbols},
};

/// How a filter is evaluated once it is a candidate.
#[derive(PartialEq, Eq, Hash)]
enum Plan {
    /// Together with the other twigs.
    Twig(Box<[Op]>),
    Alone(Filter),
}

pub(super) struct Plans<K> {
    plans: Registry<K, Plan, Filed>,
    symbols: Symbols,
    filing: Filing,
}

impl<K> Default for Plans<K> {
    fn default() -> Self {
        Self { plans: Registry::default(), symbols: Symbols::default(), filing: Filing::default() }
    }
}

impl<K: Ord + Copy> Plans<K> {
    /// The key is not in use.
    pub(super) fn insert(&mut self, key: K, filter: Filter) {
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

    pub(super) fn remove(&mut self, key: &K) -> bool {
        self.plans.remove(key, |plan, filed| {
            let ops = if let Plan::Twig(ops) = &plan { &**ops } else { &[] };
            self.filing.remove(filed, ops);
            self.symbols.remove(ops);
        })
    }

    pub(super) fn len(&self) -> usize {
        self.plans.len()
    }

    /// The keys of the filters that match the document or are undecided, in order.
    pub(super) fn matches(&self, document: &Document, context: &Context) -> Vec<(K, Verdict)> {
        if self.len() == 0 {
            return Vec::new();
        }
        let Gathered { features, spans, areas } = gather(document, &self.filing.in_use);
        let probe = Probe { dividend: Dividend::new(&features), spans: &spans, areas: &areas };
        let [mut matched, mut overrun, mut failed] =
            self.evaluate(self.filing.tree.search(&probe), document, context);
        // Two features can share an irreducible, and which of them meet in a division depends on the other filters.
        for undecided in [&mut overrun, &mut failed] {
            undecided.retain(|&id| self.filing.has_all(&probe, self.plans.attached(id)));
        }

        // Keys mostly come in their own order, so this reads them in turn, and leaves little to sort.
        sort_distinct(&mut matched);
        let mut verdicts = Vec::with_capacity(matched.len() + overrun.len());
        for (ids, verdict) in
            [(matched, Verdict::Match), (overrun, Verdict::Overrun), (failed, Verdict::Failed)]
        {
            ids.into_iter().for_each(|id| self.plans.for_each_key(id, |key| verdicts.push((key, verdict))));
        }
        verdicts.sort_unstable_by_key(|&(key, _)| key);
        verdicts
    }

    /// The plans that match, those that overrun, and those that fail.
    fn evaluate(
        &self,
        candidates: impl IntoIterator<Item = Candidate>,
        document: &Document,
        context: &Context,
    ) -> [Vec<Id>; 3] {
        let mut matched = Vec::new();
        let mut overrun = Vec::new();
        let mut failed = Vec::new();
        let mut run = None;
        let start = || Run::new(document, &self.symbols, &self.filing.tries, context.work_max);
        for candidate in candidates {
            match candidate {
                Candidate::Twigs(id) => run.get_or_insert_with(start).trie(id),
                Candidate::Plan(id) => match self.plans.value(id) {
                    Plan::Twig(ops) => run.get_or_insert_with(start).twig(ops, id),
                    Plan::Alone(filter) => match filter.matches(document, context) {
                        Ok(matches) => matched.extend(matches.then_some(id)),
                        Err(Undecided::Overrun) => overrun.push(id),
                        Err(Undecided::Failed(_)) => failed.push(id),
                    },
                },
            }
        }
        let Some(mut run) = run else { return [matched, overrun, failed] };
        run.matched.append(&mut matched);
        run.overrun.append(&mut overrun);
        [run.matched, run.overrun, failed]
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
