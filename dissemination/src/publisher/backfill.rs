//! Matching new profiles against the log, in order, before they see live documents.
//!
//! That one step serves `--since`, a subscription made a moment before a publication, and a publisher that
//! was cut off. If a crash interrupts it, it starts again, and the subscriber drops the repeats.

use std::collections::{BTreeMap, BTreeSet};

use netx_rendezvous::StoreError;
use netx_schemas::{NodeId, delivery::SubscriptionId};
use netx_signature::{FilterSignature, Matcher, Verdict};

use super::{
    log::{Entry, Log},
    mirror::{Newcomer, TermId},
};

/// A step is larger than a batch of live documents, so that a cohort gains on a busy publisher.
const STEP_ENTRIES_MAX: usize = 1024;
const STEP_BYTES_MAX: usize = 4 << 20;

/// Terms that go through the log together.
#[derive(Default)]
pub(super) struct Cohort {
    /// The first publication number that it has not seen.
    next: u64,
    step_entries: usize,
    /// A publication on which an appeal has given all its members one verdict.
    pub(super) ruling: Option<(u64, Option<Verdict>)>,
    pub(super) members: Vec<Newcomer>,
    pub(super) matcher: Matcher<TermId>,
    pub(super) subscriptions: BTreeSet<(NodeId, SubscriptionId)>,
}

/// Sorts newcomers into those with nothing to catch up on, and cohorts. A cohort's members have about as
/// far to go, so that a new subscription does not wait for one that asked for a year.
pub(super) fn enrol(newcomers: Vec<Newcomer>, log: &Log, routed: u64) -> (Vec<Newcomer>, Vec<Cohort>) {
    let (mut current, mut cohorts) = (Vec::new(), BTreeMap::new());
    for newcomer in newcomers {
        let start = if newcomer.from_us > routed { newcomer.from_us } else { first_possible(&newcomer, log) };
        let Some(behind) = routed.checked_sub(start) else {
            current.push(newcomer);
            continue;
        };
        let cohort =
            cohorts.entry(behind.max(1 << 20).ilog2() / 2).or_insert_with(|| Cohort::starting_at(start));
        cohort.next = cohort.next.min(start);
        cohort.add(newcomer);
    }
    (current, cohorts.into_values().collect())
}

/// No document can match before the first one that has one of the filter's anchors.
fn first_possible(newcomer: &Newcomer, log: &Log) -> u64 {
    let anchors = FilterSignature::of(&newcomer.filter).by_anchor_name().into_iter();
    let first_uses =
        anchors.filter_map(|(name, _)| name.map_or(Some(0), |name| log.first_use.get(&name).copied()));
    first_uses.min().unwrap_or(u64::MAX).max(newcomer.from_us)
}

impl Cohort {
    pub(super) fn starting_at(next: u64) -> Self {
        Self { next, step_entries: STEP_ENTRIES_MAX, ..Self::default() }
    }

    /// Its steps begin small, since the next document may well stop it again.
    pub(super) fn after_appeal(number: u64, verdict: Option<Verdict>, members: Vec<Newcomer>) -> Self {
        let mut cohort =
            Self { step_entries: 2, ruling: Some((number, verdict)), ..Self::starting_at(number) };
        members.into_iter().for_each(|member| cohort.add(member));
        cohort
    }

    fn add(&mut self, member: Newcomer) {
        self.matcher.insert(member.id, member.filter.clone());
        self.subscriptions.insert(member.id.subscriber());
        self.members.push(member);
    }

    /// Takes out the members with these ids, which are in order.
    pub(super) fn remove(&mut self, ids: &[TermId]) -> Vec<Newcomer> {
        for id in ids {
            self.matcher.remove(id);
            self.subscriptions.remove(&id.subscriber());
        }
        self.members.extract_if(.., |member| ids.binary_search(&member.id).is_ok()).collect()
    }

    /// The next entries up to `through`, and whether they are the last.
    pub(super) fn step(&mut self, log: &Log, through: u64) -> Result<(Vec<Entry>, bool), StoreError> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for entry in log.read(self.next) {
            let entry = entry?;
            if entry.number() > through {
                break;
            }
            self.next = entry.number() + 1;
            bytes += entry.document.as_ref().map_or(0, |(body, _)| body.len());
            entries.push(entry);
            if entries.len() == self.step_entries || bytes >= STEP_BYTES_MAX {
                self.step_entries = STEP_ENTRIES_MAX.min(2 * self.step_entries);
                return Ok((entries, false));
            }
        }
        Ok((entries, true))
    }
}
