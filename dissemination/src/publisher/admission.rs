//! Bringing new filters from the mirror to live matching, a step at a time.
//!
//! A publisher may learn of a million at once. Each step is a few milliseconds, and documents are routed in between.
//! They miss nothing by waiting, since they are matched against the log first.

use std::collections::BTreeMap;

use netx_signature::FilterSignature;

use super::{backfill::BackfillGroup, log::Log, mirror::NewFilter};

/// Groups gather while profiles keep coming, since each reads the log. They leave after this many steps at the latest.
const GATHERING_STEPS_MAX: usize = 256;

/// The groups that have not begun to read the log. A group's members have about as far to go, so that a new
/// subscription does not wait for one that asked for a year.
#[derive(Default)]
pub(super) struct Admission {
    gathering: BTreeMap<u32, BackfillGroup>,
    steps: usize,
}

impl Admission {
    /// Puts new filters in groups, and returns those that have nothing to catch up on.
    pub(super) fn sort(&mut self, new_filters: Vec<NewFilter>, log: &Log, routed: u64) -> Vec<NewFilter> {
        let mut current = Vec::new();
        for new_filter in new_filters {
            let start = if new_filter.from_us > routed {
                new_filter.from_us
            } else {
                first_possible(&new_filter, log)
            };
            let Some(behind) = routed.checked_sub(start) else {
                current.push(new_filter);
                continue;
            };
            let class = behind.max(1 << 20).ilog2() / 2;
            self.gathering
                .entry(class)
                .or_insert_with(|| BackfillGroup::starting_at(start))
                .join(new_filter, start);
        }
        current
    }

    /// Ends a step, and returns the groups that are to begin.
    pub(super) fn release(&mut self, is_more_coming: bool) -> Vec<BackfillGroup> {
        self.steps += 1;
        if is_more_coming && self.steps < GATHERING_STEPS_MAX {
            return Vec::new();
        }
        std::mem::take(self).gathering.into_values().collect()
    }
}

/// No document can match before the first one that has one of the filter's anchors.
fn first_possible(new_filter: &NewFilter, log: &Log) -> u64 {
    let anchors = FilterSignature::without_words_and_areas(&new_filter.filter).by_anchor_name().into_iter();
    let first_uses = anchors.filter_map(|(name, _)| name.map_or(Some(0), |name| log.names.first_use(name)));
    first_uses.min().unwrap_or(u64::MAX).max(new_filter.from_us)
}
