//! Matching new profiles against the log, in order, before they see live documents.
//!
//! That one step serves `--since`, a subscription made a moment before a publication, and a publisher that
//! was cut off. If a crash interrupts it, it starts again, and the subscriber drops the repeats.

use std::collections::BTreeSet;

use netx_schemas::{NodeId, delivery::SubscriptionId};
use netx_signature::{Matcher, Verdict};
use netx_store::{StoreError, UnlessDamaged};

use super::{
    log::{Entry, Log},
    mirror::{FilterVersionId, NewFilter},
};

/// A step is larger than a batch of live documents, so that a group gains on a busy publisher.
const STEP_ENTRIES_MAX: usize = 1024;
const STEP_BYTES_MAX: usize = 4 << 20;

/// Filter versions that go through the log together.
#[derive(Default)]
pub(super) struct BackfillGroup {
    /// The first publication number that it has not seen.
    next: u64,
    step_entries: usize,
    /// A publication on which the slow-filter queue has given all its members one verdict.
    pub(super) verdict: Option<(u64, Option<Verdict>)>,
    /// It has passed over publications that cannot be read, and its members are yet to be told.
    pub(super) has_met_damage: bool,
    /// One gap stands for all the damage in its way.
    knows_of_damage: bool,
    pub(super) members: Vec<NewFilter>,
    pub(super) matcher: Matcher<FilterVersionId>,
    pub(super) subscriptions: BTreeSet<(NodeId, SubscriptionId)>,
}

impl BackfillGroup {
    pub(super) fn starting_at(next: u64) -> Self {
        Self { next, step_entries: STEP_ENTRIES_MAX, ..Self::default() }
    }

    /// Its steps begin small, since the next document may well stop it again.
    pub(super) fn after_verdict(number: u64, verdict: Option<Verdict>, members: Vec<NewFilter>) -> Self {
        let mut group =
            Self { step_entries: 2, verdict: Some((number, verdict)), ..Self::starting_at(number) };
        members.into_iter().for_each(|member| group.add(member));
        group
    }

    /// Adds a member that must see the log from a number on. The group must not have begun.
    pub(super) fn join(&mut self, member: NewFilter, start: u64) {
        self.next = self.next.min(start);
        self.add(member);
    }

    /// Takes out some of the members, or all if they are no more than so many.
    pub(super) fn take(&mut self, count: usize) -> Vec<NewFilter> {
        let taken = self.members.split_off(self.members.len().saturating_sub(count));
        if !self.members.is_empty() {
            for member in &taken {
                self.matcher.remove(&member.id);
                self.subscriptions.remove(&member.id.subscriber());
            }
        }
        taken
    }

    fn add(&mut self, member: NewFilter) {
        self.matcher.insert(member.id, member.filter.clone());
        self.subscriptions.insert(member.id.subscriber());
        self.members.push(member);
    }

    /// Takes out the members with these ids, which are in order.
    pub(super) fn remove(&mut self, ids: &[FilterVersionId]) -> Vec<NewFilter> {
        for id in ids {
            self.matcher.remove(id);
            self.subscriptions.remove(&id.subscriber());
        }
        self.members.extract_if(.., |member| ids.binary_search(&member.id).is_ok()).collect()
    }

    /// The next entries up to `through`, and whether they are the last.
    pub(super) fn step(&mut self, log: &Log, through: u64) -> Result<(Vec<Entry>, bool), StoreError> {
        let mut entries = Vec::new();
        let mut bytes = 0;
        for entry in log.read(self.next) {
            let Some(entry) = entry.unless_damaged()? else {
                self.has_met_damage |= !std::mem::replace(&mut self.knows_of_damage, true);
                continue;
            };
            if entry.number() > through {
                break;
            }
            self.next = entry.number() + 1;
            bytes += entry.unsigned.bytes();
            entries.push(entry);
            if entries.len() == self.step_entries || bytes >= STEP_BYTES_MAX {
                self.step_entries = STEP_ENTRIES_MAX.min(2 * self.step_entries);
                return Ok((entries, false));
            }
        }
        Ok((entries, true))
    }
}
