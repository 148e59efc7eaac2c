//! The signature index that a holder keeps over a shard, by arrival.

use std::collections::{BTreeMap, BTreeSet};

use netx_schemas::{
    decode,
    shard::{Profile, SegmentSummary, Topic, Wanted},
};
use netx_signature::{DocumentSignature, Key, Lcm, ProfileIndex};

use super::row::Row;

pub(crate) enum Index {
    Profiles {
        live: Box<ProfileIndex<u64>>,
        tombstones: BTreeSet<u64>,
    },
    Directory(BTreeMap<u64, Lcm>),
    /// Each list with the latest time at which it can have been written.
    Segments(BTreeMap<u64, (u64, Vec<SegmentSummary>)>),
}

impl Index {
    /// None for a topic that is only read whole or by slot.
    pub(crate) fn for_topic(topic: Topic) -> Option<Self> {
        match topic {
            Topic::Profiles(_) => Some(Self::Profiles { live: Box::default(), tombstones: BTreeSet::new() }),
            Topic::DocumentDirectory => Some(Self::Directory(BTreeMap::new())),
            Topic::Segments => Some(Self::Segments(BTreeMap::new())),
            Topic::ProfileDirectory | Topic::Retractions | Topic::Mailbox(_) => None,
            Topic::Rosters | Topic::Postings(_) | Topic::Collections | Topic::Checkpoints => None,
        }
    }

    /// A body that is no signature is left out, which harms only its author.
    pub(crate) fn insert(&mut self, arrival: u64, row: &Row) {
        let outcome = match (self, &row.record.content.body) {
            (Self::Profiles { live, .. }, Some(body)) => {
                decode(body).map(|profile: Profile| live.insert(arrival, &profile.signature))
            }
            (Self::Profiles { tombstones, .. }, None) => {
                tombstones.insert(arrival);
                Ok(())
            }
            (Self::Directory(entries), Some(body)) => {
                decode(body).map(|lcm| drop(entries.insert(arrival, lcm)))
            }
            (Self::Segments(lists), Some(body)) => {
                decode(body).map(|list| drop(lists.insert(arrival, (row.born.latest_us, list))))
            }
            (Self::Directory(_) | Self::Segments(_), None) => Ok(()),
        };
        if let Err(error) = outcome {
            tracing::warn!(%error, "a record's signature is unreadable");
        }
    }

    pub(crate) fn remove(&mut self, arrival: u64) {
        match self {
            Self::Profiles { live, tombstones } => {
                live.remove(&arrival);
                tombstones.remove(&arrival);
            }
            Self::Directory(entries) => drop(entries.remove(&arrival)),
            Self::Segments(lists) => drop(lists.remove(&arrival)),
        }
    }

    /// The arrivals after one that a publisher of these documents must know of, in order.
    pub(crate) fn sift(&self, documents: &[DocumentSignature], after: u64) -> Vec<u64> {
        let Self::Profiles { live, tombstones } = self else { return Vec::new() };
        let dividing = documents.iter().flat_map(|document| live.candidates(document));
        let all = dividing.chain(tombstones.range(after..).copied());
        all.filter(|&arrival| arrival > after).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The arrivals that may have what is wanted.
    pub(crate) fn search(&self, wanted: &Wanted, now_us: u64) -> Vec<u64> {
        match (self, wanted) {
            (Self::Directory(entries), Wanted::DividedBy(divisor)) => {
                entries.iter().filter(|(_, lcm)| divisor.divides(lcm)).map(|(&arrival, _)| arrival).collect()
            }
            (Self::Segments(lists), _) => {
                let matching = lists.iter().filter(|(_, (born_us, list))| {
                    let age_us = now_us.saturating_sub(*born_us);
                    let mut live = list
                        .iter()
                        .filter(|it| it.lifetime_us.is_none_or(|lifetime_us| lifetime_us > age_us));
                    live.any(|segment| may_have(segment, wanted))
                });
                matching.map(|(&arrival, _)| arrival).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn may_have(SegmentSummary { summary, values, .. }: &SegmentSummary, wanted: &Wanted) -> bool {
    match wanted {
        Wanted::DividedBy(divisor) => summary.may_match(divisor, values),
        Wanted::Document(id) => values.may_have(Key::of_id(&id.0)),
        Wanted::Slot(_) => true,
    }
}
