//! The profiles that a publisher has read, each with the span of its log that it answers for.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap},
    ops::RangeInclusive,
    sync::Arc,
};

use netx_rendezvous::{Arrival, Keyring, Moment, Overlay, Rpc};
use netx_schemas::{
    DecodeError, NodeId,
    collections::has_labels,
    decode,
    delivery::{Conditions, Publication, SubscriptionId, WireFilter},
    hints::Hints,
    shard::Profile,
};
use netx_signature::{Matcher, Verdict};
use netx_store::{
    Batch, Clock, Store, StoreError, Table,
    keys::{Key, all_rows, key},
};
use netx_xpath::{Context, Document, Filter, FilterSource, Limits};
use serde::{Deserialize, Serialize};

use crate::audiences;

/// How many filters one step reads, sorts, puts live or forgets. That takes a few milliseconds.
pub(super) const STEP_FILTERS_MAX: usize = 512;

/// One filter of one subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct FilterVersionId {
    pub(super) node: NodeId,
    pub(super) subscription: u64,
    filter_version: u64,
}

impl FilterVersionId {
    pub(super) fn subscriber(self) -> (NodeId, SubscriptionId) {
        (self.node, SubscriptionId(self.subscription))
    }

    /// Those of a node's subscriptions between two ids.
    fn all(node: NodeId, subscriptions: RangeInclusive<u64>) -> RangeInclusive<Self> {
        Self { node, subscription: *subscriptions.start(), filter_version: 0 }..=Self {
            node,
            subscription: *subscriptions.end(),
            filter_version: u64::MAX,
        }
    }

    fn key(self) -> Key {
        key(self.node).and(self.subscription).and(self.filter_version)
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

impl State {
    /// A holder that made a filter seem younger, or its end older, would hide documents from it.
    fn is_disputed_by(&self, arrival: &Arrival, now_us: u64) -> bool {
        let began_earlier = arrival.born.surely_precedes(self.born, now_us);
        let ended_later = self.stage != Stage::Open && self.born.surely_precedes(arrival.born, now_us);
        self.version == arrival.record.version
            && self.stage != Stage::Removed
            && (began_earlier || ended_later)
    }
}

/// A row of [`Table::Mirror`].
#[derive(Serialize, Deserialize)]
struct Row {
    id: FilterVersionId,
    state: State,
    filter_text: Option<WireFilter>,
    conditions: Conditions,
}

/// A filter version that has yet to be matched against the log.
pub(super) struct NewFilter {
    pub(super) id: FilterVersionId,
    pub(super) version: u64,
    pub(super) filter: Filter,
    pub(super) from_us: u64,
}

pub(super) struct Mirror {
    keys: Arc<Keyring>,
    clock: Clock,
    store: Arc<dyn Store>,
    rpc: Arc<Rpc>,
    subscriptions_max: u64,
    limits: Limits,
    states: BTreeMap<FilterVersionId, State>,
    /// Of the few that have any.
    conditions: BTreeMap<FilterVersionId, Conditions>,
    /// The filter versions that are served. One that has ended stays until the next sweep, since a publication from
    /// before its end may be logged and not yet routed.
    pub(super) live: Matcher<FilterVersionId>,
    /// Those of them whose verdict is not the whole answer, since they have ended, have conditions or are undecidable.
    qualified: BTreeSet<FilterVersionId>,
    pub(super) new_filters: Vec<NewFilter>,
    /// The nodes with a filter version here, and what it says of them.
    pub(super) hints: BTreeMap<NodeId, Hints>,
    /// Subscriptions that a costly document has put behind the live ones.
    pub(super) lagging: BTreeSet<(NodeId, SubscriptionId)>,
    /// The holders that have contradicted the age of a filter version. Each may do so once.
    disputes: BTreeSet<(FilterVersionId, NodeId)>,
    /// How many open filter versions each node has here.
    counts: BTreeMap<NodeId, u64>,
    /// When to look at each filter version again. A lease that has been renewed meanwhile only puts that off.
    reviews: BinaryHeap<Reverse<(u64, FilterVersionId)>>,
    /// Those among the live ones that have ended.
    ended: Vec<FilterVersionId>,
    retention_us: u64,
}

impl Mirror {
    pub(super) fn open(overlay: &Overlay, limits: Limits) -> Result<Self, StoreError> {
        let mut mirror = Self {
            keys: overlay.keys.clone(),
            clock: overlay.clock.clone(),
            store: overlay.store.clone(),
            rpc: overlay.rpc.clone(),
            subscriptions_max: overlay.settings.quotas.subscriptions_max,
            limits,
            states: Default::default(),
            conditions: Default::default(),
            live: Default::default(),
            qualified: Default::default(),
            new_filters: Default::default(),
            hints: Default::default(),
            lagging: Default::default(),
            disputes: Default::default(),
            counts: Default::default(),
            reviews: Default::default(),
            ended: Default::default(),
            retention_us: overlay.settings.retention_us(),
        };
        for row in all_rows(&*overlay.store, Table::Mirror) {
            mirror.admit(&row?);
        }
        Ok(mirror)
    }

    fn admit(&mut self, &Row { id, mut state, ref filter_text, ref conditions }: &Row) {
        self.conditions.extend((*conditions != Conditions::default()).then(|| (id, conditions.clone())));
        if let Some(filter_text) = filter_text {
            self.hints.insert(id.node, filter_text.hints);
            let compiled = Filter::compile(&filter_text.filter, &self.limits);
            state.is_undecidable = compiled.is_err();
            let everything = |_| Filter::compile(&FilterSource::from("/*"), &Limits::default());
            match compiled.or_else(everything) {
                Ok(filter) if state.is_served => self.make_live(id, filter, state),
                Ok(filter) => {
                    self.new_filters.push(NewFilter {
                        id,
                        version: state.version,
                        filter,
                        from_us: state.from_us,
                    });
                }
                Err(error) => tracing::error!(%error, "cannot compile a filter"),
            }
        }
        let old = self.states.insert(id, state);
        if old.is_none() {
            self.reviews.push(Reverse((state.kept_until_us, id)));
        }
        let was_counted = old.is_some_and(|old| old.stage == Stage::Open);
        let count = self.counts.entry(id.node).or_default();
        *count = (*count + u64::from(state.stage == Stage::Open)).saturating_sub(was_counted.into());
    }

    fn make_live(&mut self, id: FilterVersionId, filter: Filter, state: State) {
        self.live.insert(id, filter);
        let has_ended = state.stage != Stage::Open;
        self.ended.extend(has_ended.then_some(id));
        self.qualified
            .extend((has_ended || state.is_undecidable || self.conditions.contains_key(&id)).then_some(id));
    }

    fn retire(&mut self, id: FilterVersionId) {
        self.live.remove(&id);
        self.qualified.remove(&id);
    }

    /// Whether a live filter version's subscriber is owed just what its filter says, which is quicker to learn.
    pub(super) fn is_unqualified(&self, id: FilterVersionId) -> bool {
        !self.qualified.contains(&id)
    }

    /// Takes in records of profiles. Each comes many times, from each holder and under each anchor.
    pub(super) fn learn(&mut self, arrivals: Vec<Arrival>) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        for arrival in arrivals {
            let (subscription, filter_version) = arrival.record.slot.pair();
            let id = FilterVersionId { node: arrival.author, subscription, filter_version };
            match self.states.get(&id).copied() {
                None if self.is_past_quota(id.node) => {}
                None => self.replace(id, &arrival, None, &mut batch),
                Some(known) if known.version < arrival.record.version => {
                    self.replace(id, &arrival, Some(known), &mut batch)
                }
                Some(known) => self.learn_again(id, arrival, known, &mut batch),
            }
        }
        self.store.commit(batch)
    }

    /// Holders keep to the quota each by itself, so a member could spread more than that among them.
    fn is_past_quota(&self, node: NodeId) -> bool {
        self.counts.get(&node).is_some_and(|&count| count / 2 >= self.subscriptions_max)
    }

    /// A record that is known only extends its lease, unless this holder gives it another age. The filter is then
    /// matched against the log anew, over both spans.
    fn learn_again(&mut self, id: FilterVersionId, arrival: Arrival, known: State, batch: &mut Batch) {
        let kept_until_us = known.kept_until_us.max(arrival.kept_until_us);
        self.states.insert(id, State { kept_until_us, ..known });
        if known.is_disputed_by(&arrival, self.clock.now_us()) && self.disputes.insert((id, arrival.holder)) {
            let widened = Arrival { born: arrival.born.or(known.born), kept_until_us, ..arrival };
            self.replace(id, &widened, None, batch);
        }
    }

    fn replace(&mut self, id: FilterVersionId, arrival: &Arrival, earlier: Option<State>, batch: &mut Batch) {
        match describe(&self.keys, id, arrival, earlier) {
            Ok(row) => {
                self.retire(id);
                self.admit(&row);
                batch.put(Table::Mirror, id.key(), &row);
            }
            Err(error) => tracing::warn!(%error, subscriber = ?id.node, "a profile is unreadable"),
        }
    }

    /// Notes that a new filter has seen the log up to where live matching goes on.
    pub(super) fn serve(&mut self, new_filter: NewFilter, batch: &mut Batch) -> Result<(), StoreError> {
        let NewFilter { id, version, filter, .. } = new_filter;
        self.lagging.remove(&id.subscriber());
        // A later version is a new filter of its own.
        let Some(state) = self.states.get_mut(&id).filter(|state| state.version == version) else {
            return Ok(());
        };
        state.is_served = true;
        let state = *state;
        self.make_live(id, filter, state);
        if let Some(row) = self.store.load::<Row>(Table::Mirror, &id.key())? {
            batch.put(Table::Mirror, id.key(), &Row { state, ..row });
        }
        Ok(())
    }

    /// Takes a live filter version out, to go on as a new filter from one publication.
    pub(super) fn suspend(
        &mut self,
        id: FilterVersionId,
        number: u64,
        batch: &mut Batch,
    ) -> Result<Option<NewFilter>, StoreError> {
        let Some((state, row)) = self.states.get(&id).zip(self.store.load(Table::Mirror, &id.key())?) else {
            return Ok(None);
        };
        let row = Row { state: State { from_us: number, is_served: false, ..*state }, ..row };
        batch.put(Table::Mirror, id.key(), &row);
        self.retire(id);
        self.lagging.insert(id.subscriber());
        self.admit(&row);
        Ok(self.new_filters.pop_if(|new_filter| new_filter.id == id))
    }

    /// What a filter version's subscriber is owed for a publication that its filter gave this verdict on.
    pub(super) fn owed(
        &self,
        id: FilterVersionId,
        publication: &Publication,
        verdict: Verdict,
    ) -> Option<Verdict> {
        let state = self.states.get(&id).filter(|_| self.meets_conditions(id, publication))?;
        let number = publication.number;
        let is_in_span = match state.stage {
            Stage::Open => state.is_served || number >= state.from_us,
            Stage::Ended(until_us) => (state.from_us..=until_us).contains(&number),
            Stage::Removed => false,
        };
        is_in_span.then_some(if state.is_undecidable { Verdict::Overrun } else { verdict })
    }

    /// Whether a filter version has a publication only because it asked for stored documents.
    pub(super) fn is_replay(&self, id: FilterVersionId, number: u64) -> bool {
        let age_us = self.conditions.get(&id).and_then(|conditions| conditions.replay_age_us);
        age_us
            .zip(self.states.get(&id))
            .is_some_and(|(age_us, state)| number < state.born.earliest_us.saturating_sub(age_us))
    }

    fn meets_conditions(&self, id: FilterVersionId, publication: &Publication) -> bool {
        self.conditions.get(&id).is_none_or(|conditions| has_labels(&publication.meta, &conditions.labels))
    }

    /// The same for a colleague's publication, which this node stored at a time. It may have been published at any time
    /// before that, so a filter version that has ended counts too.
    pub(super) fn was_owed(
        &self,
        id: FilterVersionId,
        publication: &Publication,
        stored_us: u64,
    ) -> Result<bool, StoreError> {
        let Some(Row { state, filter_text: Some(filter_text), .. }) =
            self.store.load(Table::Mirror, &id.key())?
        else {
            return Ok(false);
        };
        let began_us = state.born.earliest_us.saturating_sub(filter_text.reach_back_us);
        Ok(began_us <= stored_us && self.meets_conditions(id, publication))
    }

    /// Tries the filter versions that have ended and are no longer live. It reads each from the store.
    pub(super) fn match_ended(
        &self,
        document: &Document,
        context: &Context,
    ) -> Result<Vec<FilterVersionId>, StoreError> {
        let mut matched = Vec::new();
        for (&id, _) in
            self.states.iter().filter(|(_, it)| it.is_served && matches!(it.stage, Stage::Ended(_)))
        {
            let filter_text =
                self.store.load::<Row>(Table::Mirror, &id.key())?.and_then(|row| row.filter_text);
            let filter = filter_text.and_then(|text| Filter::compile(&text.filter, &self.limits).ok());
            matched
                .extend(filter.filter(|filter| filter.matches(document, context) != Ok(false)).map(|_| id));
        }
        Ok(matched)
    }

    /// Whether a subscription is known and has not been removed.
    pub(super) fn has(&self, node: NodeId, SubscriptionId(subscription): SubscriptionId) -> bool {
        let mut versions = self.states.range(FilterVersionId::all(node, subscription..=subscription));
        versions.any(|(_, state)| state.stage != Stage::Removed)
    }

    /// The filter versions that have not ended.
    pub(super) fn open_versions(&self) -> impl Iterator<Item = FilterVersionId> {
        self.states.iter().filter(|(_, state)| state.stage == Stage::Open).map(|(&id, _)| id)
    }

    /// How many filter versions it has.
    pub(super) fn len(&self) -> usize {
        self.states.len()
    }

    /// Forgets some of the filter versions whose leases have run out or whose nodes are gone for good. True if that was
    /// all. One that is forgotten too soon is a new filter again when it is next read.
    pub(super) fn sweep(&mut self, has_fresh_leases: bool) -> Result<bool, StoreError> {
        for id in std::mem::take(&mut self.ended) {
            if self.states.get(&id).is_some_and(|state| state.stage != Stage::Open) {
                self.retire(id);
            }
        }
        let gone = self.counts.keys().filter(|&&node| self.rpc.role(node).is_gone());
        let of_gone = gone.flat_map(|&node| self.states.range(FilterVersionId::all(node, 0..=u64::MAX)));
        let of_gone = Vec::from_iter(of_gone.map(|(&id, _)| id).take(STEP_FILTERS_MAX));
        let mut batch = Batch::default();
        let mut work = of_gone.len();
        of_gone.into_iter().for_each(|id| self.forget(id, &mut batch));

        let now_us = self.clock.now_us();
        while has_fresh_leases
            && work < STEP_FILTERS_MAX
            && let Some(&Reverse((due_us, id))) = self.reviews.peek()
            && due_us < now_us
        {
            work += 1;
            self.reviews.pop();
            match self.needed_until_us(id, now_us)? {
                Some(until_us) => self.reviews.push(Reverse((until_us, id))),
                None => self.forget(id, &mut batch),
            }
        }
        self.hints.retain(|node, _| self.counts.get(node) > Some(&0));
        self.store.commit(batch).map(|()| work < STEP_FILTERS_MAX)
    }

    /// None if a filter version can go now.
    fn needed_until_us(&self, id: FilterVersionId, now_us: u64) -> Result<Option<u64>, StoreError> {
        let Some(state) = self.states.get(&id) else { return Ok(None) };
        if state.kept_until_us >= now_us {
            return Ok(Some(state.kept_until_us));
        }
        let Stage::Ended(ended_us) = state.stage else { return Ok(None) };
        // Its successor may be in a shard that is not followed. Then it alone says that the subscription is there to be
        // sent corrections, and those of corrections.
        let succeeds = |(&other, state): (&FilterVersionId, &State)| match state.stage {
            Stage::Open => true,
            Stage::Ended(other_us) => (other_us, other) > (ended_us, id),
            Stage::Removed => false,
        };
        let is_last = !self
            .states
            .range(FilterVersionId::all(id.node, id.subscription..=id.subscription))
            .any(succeeds);
        let is_needed = !state.is_served || is_last && audiences::may_be_corrected(&*self.store, ended_us)?;
        Ok(is_needed.then(|| now_us.saturating_add(self.retention_us)))
    }

    fn forget(&mut self, id: FilterVersionId, batch: &mut Batch) {
        let Some(state) = self.states.remove(&id) else { return };
        self.retire(id);
        self.conditions.remove(&id);
        batch.delete(Table::Mirror, id.key());
        self.disputes
            .extract_if((id, NodeId([0; 32]))..=(id, NodeId([u8::MAX; 32])), |_| true)
            .for_each(drop);
        let (node, subscription) = id.subscriber();
        if !self.has(node, subscription) {
            batch.delete(Table::Lapsed, key(node).and(subscription));
        }
        self.counts.entry(node).and_modify(|count| *count -= u64::from(state.stage == Stage::Open));
        if self.states.range(FilterVersionId::all(node, 0..=u64::MAX)).next().is_none() {
            self.counts.remove(&node);
        }
    }
}

/// Filter versions that are sealed to other publishers are as good as removed.
fn describe(
    keys: &Keyring,
    id: FilterVersionId,
    arrival: &Arrival,
    known: Option<State>,
) -> Result<Row, DecodeError> {
    let Arrival { record, born, kept_until_us, .. } = arrival;
    let profile: Option<Profile> = record.body.as_deref().map(decode).transpose()?;
    let filter_text = profile.and_then(|profile| profile.filter.open(|| keys.pair_key(id.node)));
    let (filter_text, conditions) = filter_text.as_deref().map(WireFilter::decode).transpose()?.unzip();
    let stage = match &filter_text {
        None => Stage::Removed,
        Some(filter_text) if filter_text.ended => Stage::Ended(born.latest_us),
        Some(_) => Stage::Open,
    };
    let state = State {
        version: record.version,
        stage,
        born: *born,
        from_us: born
            .earliest_us
            .saturating_sub(filter_text.as_ref().map_or(0, |filter_text| filter_text.reach_back_us)),
        kept_until_us: *kept_until_us,
        is_served: known.is_some_and(|known| known.is_served && known.stage == Stage::Open),
        is_undecidable: false,
    };
    Ok(Row { id, state, filter_text, conditions: conditions.unwrap_or_default() })
}
