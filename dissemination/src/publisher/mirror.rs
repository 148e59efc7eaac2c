//! The profiles that a publisher has read, each with the span of its log that it answers for.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use netx_rendezvous::{Arrival, Batch, Moment, Overlay, StoreError};
use netx_schemas::{
    DecodeError, NodeId, Table, decode,
    delivery::{SubscriptionId, Terms},
    hints::Hints,
    shard::Profile,
};
use netx_signature::{Matcher, Verdict};
use netx_xpath::{Filter, FilterSource, Limits};
use serde::{Deserialize, Serialize};

use crate::keys::{Key, all_rows, key};

/// One filter of one subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct TermId {
    pub(super) node: NodeId,
    pub(super) subscription: u64,
    term: u64,
}

impl TermId {
    pub(super) fn subscriber(self) -> (NodeId, SubscriptionId) {
        (self.node, SubscriptionId(self.subscription))
    }

    fn key(self) -> Key {
        key(self.node).and(self.subscription).and(self.term)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Stage {
    Open,
    /// Another filter took over, no later than this.
    Ended(u64),
    Removed,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct State {
    version: u64,
    stage: Stage,
    born: Moment,
    from_us: u64,
    kept_until_us: u64,
    /// Whether it has been matched against the log from `from_us` up to where live matching took over.
    is_served: bool,
    /// Its filter is past this node's limits, so every document gives it an overrun notice.
    is_undecidable: bool,
}

/// A row of [`Table::Mirror`].
#[derive(Serialize, Deserialize)]
struct Row {
    id: TermId,
    state: State,
    terms: Option<Terms>,
}

/// A term that has yet to be matched against the log.
pub(super) struct Newcomer {
    pub(super) id: TermId,
    pub(super) version: u64,
    pub(super) filter: Filter,
    pub(super) from_us: u64,
}

pub(super) struct Mirror {
    overlay: Arc<Overlay>,
    limits: Limits,
    states: BTreeMap<TermId, State>,
    /// The terms that are served. One that has ended stays until the next sweep, since a publication from
    /// before its end may be logged and not yet routed.
    pub(super) live: Matcher<TermId>,
    pub(super) newcomers: Vec<Newcomer>,
    /// The nodes with a term here, and what it says of them.
    pub(super) hints: BTreeMap<NodeId, Hints>,
    /// Subscriptions that a costly document has put behind the live ones.
    pub(super) lagging: BTreeSet<(NodeId, SubscriptionId)>,
    /// The holders that have contradicted the age of a term. Each may do so once.
    disputes: BTreeSet<(TermId, NodeId)>,
    /// How many open terms each node has here.
    counts: BTreeMap<NodeId, u64>,
}

impl Mirror {
    pub(super) fn open(overlay: &Arc<Overlay>, limits: Limits) -> Result<Self, StoreError> {
        let (states, live, newcomers, hints, lagging, disputes, counts) = Default::default();
        let mut mirror = Self {
            overlay: overlay.clone(),
            limits,
            states,
            live,
            newcomers,
            hints,
            lagging,
            disputes,
            counts,
        };
        for row in all_rows(&*overlay.store, Table::Mirror) {
            mirror.admit(&row?);
        }
        Ok(mirror)
    }

    fn admit(&mut self, &Row { id, mut state, ref terms }: &Row) {
        if let Some(terms) = terms {
            self.hints.insert(id.node, terms.hints);
            let compiled = Filter::compile(&terms.filter, &self.limits);
            state.is_undecidable = compiled.is_err();
            let everything = |_| Filter::compile(&FilterSource::from("/*"), &Limits::default());
            match compiled.or_else(everything) {
                Ok(filter) if state.is_served => self.live.insert(id, filter),
                Ok(filter) => {
                    self.newcomers.push(Newcomer {
                        id,
                        version: state.version,
                        filter,
                        from_us: state.from_us,
                    });
                }
                Err(error) => tracing::error!(%error, "cannot compile a filter"),
            }
        }
        let was_counted = self.states.insert(id, state).is_some_and(|old| old.stage == Stage::Open);
        let count = self.counts.entry(id.node).or_default();
        *count = (*count + u64::from(state.stage == Stage::Open)).saturating_sub(was_counted.into());
    }

    /// Takes in records of profiles. Each comes many times, from each holder and under each anchor.
    pub(super) fn learn(&mut self, arrivals: Vec<Arrival>) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        let (now_us, quota) = (self.overlay.clock.now_us(), self.overlay.settings.quotas.subscriptions_max);
        for mut arrival in arrivals {
            let (subscription, term) = arrival.record.slot.pair();
            let id = TermId { node: arrival.author, subscription, term };
            let known = match self.states.get_mut(&id) {
                Some(known) if known.version >= arrival.record.version => {
                    known.kept_until_us = known.kept_until_us.max(arrival.kept_until_us);
                    // A holder that made a term seem younger, or its end older, would hide documents from it.
                    let is_disputed = arrival.born.surely_precedes(known.born, now_us)
                        || known.stage != Stage::Open && known.born.surely_precedes(arrival.born, now_us);
                    let is_same = known.version == arrival.record.version && known.stage != Stage::Removed;
                    if !(is_same && is_disputed && self.disputes.insert((id, arrival.holder))) {
                        continue;
                    }
                    (arrival.born, arrival.kept_until_us) =
                        (arrival.born.or(known.born), known.kept_until_us);
                    None
                }
                Some(known) => Some(*known),
                // Holders keep to the quota each by itself, so a member could spread more than that among them.
                None if self.counts.get(&id.node).is_some_and(|&count| count / 2 >= quota) => continue,
                None => None,
            };
            match describe(&self.overlay, id, &arrival, known) {
                Ok(row) => {
                    self.live.remove(&id);
                    self.admit(&row);
                    batch.put(Table::Mirror, id.key(), &row);
                }
                Err(error) => tracing::warn!(%error, subscriber = ?id.node, "a profile is unreadable"),
            }
        }
        self.overlay.store.commit(batch)
    }

    /// Notes that a newcomer has seen the log up to where live matching goes on.
    pub(super) fn serve(&mut self, newcomer: Newcomer, batch: &mut Batch) -> Result<(), StoreError> {
        let Newcomer { id, version, filter, .. } = newcomer;
        self.lagging.remove(&id.subscriber());
        // A later version is a newcomer of its own.
        let Some(state) = self.states.get_mut(&id).filter(|state| state.version == version) else {
            return Ok(());
        };
        state.is_served = true;
        self.live.insert(id, filter);
        if let Some(row) = self.overlay.store.load::<Row>(Table::Mirror, &id.key())? {
            batch.put(Table::Mirror, id.key(), &Row { state: *state, ..row });
        }
        Ok(())
    }

    /// Takes a live term out, to go on as a newcomer from one publication.
    pub(super) fn suspend(
        &mut self,
        id: TermId,
        number: u64,
        batch: &mut Batch,
    ) -> Result<Option<Newcomer>, StoreError> {
        let Some((state, row)) = self.states.get(&id).zip(self.overlay.store.load(Table::Mirror, &id.key())?)
        else {
            return Ok(None);
        };
        let row = Row { state: State { from_us: number, is_served: false, ..*state }, ..row };
        batch.put(Table::Mirror, id.key(), &row);
        self.live.remove(&id);
        self.lagging.insert(id.subscriber());
        self.admit(&row);
        Ok(self.newcomers.pop_if(|newcomer| newcomer.id == id))
    }

    /// What a term's subscriber is owed for a publication that its filter gave this verdict on.
    pub(super) fn owed(&self, id: TermId, number: u64, verdict: Verdict) -> Option<Verdict> {
        let state = self.states.get(&id)?;
        let is_in_span = match state.stage {
            Stage::Open => state.is_served || number >= state.from_us,
            Stage::Ended(until_us) => (state.from_us..=until_us).contains(&number),
            Stage::Removed => false,
        };
        is_in_span.then_some(if state.is_undecidable { Verdict::Overrun } else { verdict })
    }

    /// Whether a subscription is known and has not been removed.
    pub(super) fn has(&self, node: NodeId, SubscriptionId(subscription): SubscriptionId) -> bool {
        let term = |term| TermId { node, subscription, term };
        self.states.range(term(0)..=term(u64::MAX)).any(|(_, state)| state.stage != Stage::Removed)
    }

    /// Forgets the terms of nodes that are gone for good, and old tombstones. A term forgotten too soon is
    /// a newcomer again when it is next read. An ended term stays, since corrections depend on it.
    pub(super) fn sweep(&mut self, has_fresh_leases: bool) -> Result<(), StoreError> {
        let (now_us, mut batch) = (self.overlay.clock.now_us(), Batch::default());
        let gone: BTreeSet<_> =
            self.counts.keys().filter(|&&node| self.overlay.role(node).is_gone()).copied().collect();
        let has_lapsed = |id: &TermId, state: &mut State| {
            let has_ended = matches!(state.stage, Stage::Ended(_));
            has_fresh_leases && state.kept_until_us < now_us && !has_ended || gone.contains(&id.node)
        };
        for (id, state) in self.states.extract_if(.., has_lapsed) {
            self.counts.entry(id.node).and_modify(|count| *count -= u64::from(state.stage == Stage::Open));
            self.live.remove(&id);
            batch.delete(Table::Mirror, id.key());
        }
        for (id, _) in self.states.iter().filter(|(_, state)| matches!(state.stage, Stage::Ended(_))) {
            self.live.remove(id);
        }
        self.hints.retain(|node, _| self.counts.get(node) > Some(&0));
        self.disputes.retain(|(id, _)| self.states.contains_key(id));
        self.overlay.store.commit(batch)
    }
}

/// Terms that are sealed to other publishers are as good as removed.
fn describe(
    overlay: &Overlay,
    id: TermId,
    arrival: &Arrival,
    known: Option<State>,
) -> Result<Row, DecodeError> {
    let Arrival { record, born, kept_until_us, .. } = arrival;
    let profile: Option<Profile> = record.body.as_deref().map(decode).transpose()?;
    let terms = profile.and_then(|profile| profile.terms.open(|| overlay.pair_key(id.node)));
    let terms: Option<Terms> = terms.as_deref().map(decode).transpose()?;
    let stage = match &terms {
        None => Stage::Removed,
        Some(terms) if terms.ended => Stage::Ended(born.latest_us),
        Some(_) => Stage::Open,
    };
    let state = State {
        version: record.version,
        stage,
        born: *born,
        from_us: born.earliest_us.saturating_sub(terms.as_ref().map_or(0, |terms| terms.reach_back_us)),
        kept_until_us: *kept_until_us,
        is_served: known.is_some_and(|known| known.is_served && known.stage == Stage::Open),
        is_undecidable: false,
    };
    Ok(Row { id, state, terms })
}
