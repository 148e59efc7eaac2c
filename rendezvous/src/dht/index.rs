//! The signature index that a holder keeps over a shard, by arrival.

use std::collections::{BTreeMap, BTreeSet};

use netx_schemas::{
    decode,
    shard::{Profile, Topic},
};
use netx_signature::{DocumentIndex, DocumentSignature, FilterSignature, ProfileIndex, Structure};

pub(crate) enum Index {
    Profiles { live: ProfileIndex<u64>, tombstones: BTreeSet<u64> },
    Documents(DocumentIndex<u64>),
    Directory(BTreeMap<u64, Structure>),
}

impl Index {
    /// None for a topic that is only read whole or by slot.
    pub(crate) fn for_topic(topic: Topic) -> Option<Self> {
        match topic {
            Topic::Profiles(_) => {
                Some(Self::Profiles { live: ProfileIndex::default(), tombstones: BTreeSet::new() })
            }
            Topic::Documents(_) => Some(Self::Documents(DocumentIndex::default())),
            Topic::DocumentDirectory => Some(Self::Directory(BTreeMap::new())),
            Topic::ProfileDirectory | Topic::Locations | Topic::Mailbox(_) => None,
            Topic::Rosters | Topic::Postings(_) | Topic::Collections => None,
        }
    }

    /// A body that is no signature is left out, which harms only its author.
    pub(crate) fn insert(&mut self, arrival: u64, body: Option<&[u8]>) {
        let outcome = match (self, body) {
            (Self::Profiles { live, .. }, Some(body)) => {
                decode(body).map(|profile: Profile| live.insert(arrival, &profile.signature))
            }
            (Self::Profiles { tombstones, .. }, None) => {
                tombstones.insert(arrival);
                Ok(())
            }
            (Self::Documents(index), Some(body)) => {
                decode(body).map(|signature| index.insert(arrival, &signature))
            }
            (Self::Directory(entries), Some(body)) => {
                decode(body).map(|entry| drop(entries.insert(arrival, entry)))
            }
            (Self::Documents(_) | Self::Directory(_), None) => Ok(()),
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
            Self::Documents(index) => {
                index.remove(&arrival);
            }
            Self::Directory(entries) => {
                entries.remove(&arrival);
            }
        }
    }

    /// The arrivals after one that a publisher of these documents must know of, in order.
    pub(crate) fn sift(&self, documents: &[DocumentSignature], after: u64) -> Vec<u64> {
        let Self::Profiles { live, tombstones } = self else { return Vec::new() };
        let dividing = documents.iter().flat_map(|document| live.candidates(document));
        let all = dividing.chain(tombstones.range(after..).copied());
        all.filter(|&arrival| arrival > after).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The arrivals whose signature a filter's divides.
    pub(crate) fn divided_by(&self, filter: &FilterSignature) -> Vec<u64> {
        match self {
            Self::Documents(index) => index.candidates(filter),
            Self::Directory(entries) => entries
                .iter()
                .filter(|(_, entry)| entry.admits(filter))
                .map(|(&arrival, _)| arrival)
                .collect(),
            Self::Profiles { .. } => Vec::new(),
        }
    }
}
