//! A subscription's filter versions, and the records by which publishers find them.
//!
//! A filter version is one filter and the span of time that it answers for. Replacing a filter ends one filter version and
//! begins the next in one transaction, so a publisher that hears of it late still knows which applied when.

use std::{collections::BTreeSet, sync::Arc};

use netx_rendezvous::{Entitlements, Keyring, Random, Rendezvous, Transaction, Usage};
use netx_schemas::{
    NodeId,
    delivery::{Conditions, SubscriptionId, WireFilter},
    encode,
    envelope::Envelope,
    hints::Hints,
    pull::Moment,
    shard::{Prefix, Profile, Record, Slot, Topic},
};
use netx_signature::{FilterSignature, Name};
use netx_store::{Clock, StoreError, Table, keys::key, micros};
use netx_xpath::{Filter, FilterSource};
use serde::{Deserialize, Serialize};

use super::{Inbox, SubscribeOptions, chores::Chore};
use crate::settings::SWEEP_INTERVAL;

/// Each anchor's record has the whole filter. With more than this, one record goes where all publishers look.
const ANCHOR_NAMES_MAX: usize = 16;

/// A row of [`Table::Subscriptions`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub(crate) id: SubscriptionId,
    pub(crate) name: String,
    pub(crate) options: SubscribeOptions,
    pub(crate) current: FilterVersion,
    /// Each with the time that it ended.
    pub(crate) ended: Vec<(FilterVersion, u64)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FilterVersion {
    /// Random, so that a node restored from a backup repeats none.
    pub(crate) number: u64,
    pub(crate) filter: FilterSource,
    pub(crate) conditions: Conditions,
    /// The publishers that it is for, if any.
    pub(crate) from: BTreeSet<NodeId>,
    /// The nodes that those stood for when it was last announced.
    pub(crate) sealed_to: BTreeSet<NodeId>,
    /// Zero for all that is stored.
    pub(crate) began_us: u64,
    /// When it was made, if it began before that.
    pub(crate) replays_until_us: Option<u64>,
    pub(crate) anchors: Vec<(Option<Name>, FilterSignature)>,
}

impl FilterVersion {
    pub(super) fn new(number: u64, options: &SubscribeOptions, filter: &Filter) -> Self {
        let signature = match options.from.is_empty() {
            true => FilterSignature::of(filter),
            false => FilterSignature::without_words_and_areas(filter),
        };
        let mut anchors = signature.by_anchor_name();
        if anchors.len() > ANCHOR_NAMES_MAX {
            anchors = vec![(None, signature)];
        }
        let SubscribeOptions { filter, conditions, from, .. } = options.clone();
        Self {
            number,
            filter,
            conditions,
            from,
            sealed_to: BTreeSet::new(),
            began_us: 0,
            replays_until_us: None,
            anchors,
        }
    }

    /// Adds what its records count for in a quota, at most.
    pub(super) fn added_to(&self, usage: Usage) -> Usage {
        let records = self.anchors.len() as u64;
        let each = 2 * encode(self).len() + 1200 + 80 * self.from.len();
        Usage { profiles: usage.profiles + records, bytes: usage.bytes + records * each as u64 }
    }

    pub(super) fn beginning(self, since: Option<Moment>, now_us: u64) -> Self {
        let began_us = since.map_or(now_us, |since| since.time_us(now_us).min(now_us));
        Self { began_us, replays_until_us: since.map(|_| now_us), ..self }
    }
}

impl Definition {
    pub(super) fn versions(&self) -> impl Iterator<Item = &FilterVersion> {
        [&self.current].into_iter().chain(self.ended.iter().map(|(version, _)| version))
    }

    /// The records that must be with their holders for it to be in force.
    pub(super) fn slots(&self) -> impl Iterator<Item = (Topic, Prefix, Slot)> {
        self.versions().flat_map(|version| {
            let slot = Slot::from_pair(self.id.0, version.number);
            let slots = move |&(name, ref signature): &(_, FilterSignature)| {
                let index_entry = (Topic::ProfileDirectory, Prefix::default(), Slot::of_name(name));
                [(Topic::Profiles(name), Prefix::common(&signature.places()), slot), index_entry]
            };
            version.anchors.iter().flat_map(slots)
        })
    }
}

/// Writes filter versions' records in a transaction.
pub(super) struct Announcer<'t, 'a> {
    pub(super) rows: &'t mut Transaction<'a>,
    pub(super) rendezvous: &'t Arc<Rendezvous>,
    clock: &'t Clock,
    keys: &'t Keyring,
    entitlements: &'t Entitlements,
    random: &'t Random,
    hints: Hints,
}

impl Announcer<'_, '_> {
    pub(super) fn save(&mut self, definition: &Definition) {
        self.rows.put(Table::Subscriptions, key(definition.id), definition);
    }

    pub(super) fn begin(
        &mut self,
        id: SubscriptionId,
        version: &mut FilterVersion,
    ) -> Result<(), StoreError> {
        version.sealed_to = self.entitlements.nodes(&version.from);
        for (name, place, slot, body) in self.records(id, version, false) {
            self.rows.announce(Topic::Profiles(name), place, slot, body);
            if self.rendezvous.own_body(Topic::ProfileDirectory, Slot::of_name(name))?.is_none() {
                self.list(name);
            }
        }
        Ok(())
    }

    pub(super) fn end(&mut self, id: SubscriptionId, version: &FilterVersion) {
        for (name, place, slot, body) in self.records(id, version, true) {
            self.rows.announce_expiring(Topic::Profiles(name), place, slot, Some(body));
            let swept_us = self.after_sweep_us();
            Chore::Directory(name).schedule_after_retention(self.rows, swept_us);
        }
    }

    pub(super) fn tombstone(&mut self, id: SubscriptionId, version: &FilterVersion) {
        for (name, place, slot, _) in self.records(id, version, true) {
            self.rows.announce_expiring(Topic::Profiles(name), place, slot, None);
            Chore::Directory(name).schedule(self.rows, 0);
        }
    }

    /// By when the shards have been swept. It is rounded, so that many changes under one name make one chore.
    fn after_sweep_us(&self) -> u64 {
        let sweep_us = micros(SWEEP_INTERVAL);
        (self.clock.now_us() / sweep_us + 3) * sweep_us
    }

    fn list(&mut self, name: Option<Name>) {
        self.rows.announce(
            Topic::ProfileDirectory,
            Prefix::default(),
            Slot::of_name(name),
            Default::default(),
        );
    }

    fn records(
        &self,
        id: SubscriptionId,
        version: &FilterVersion,
        ended: bool,
    ) -> Vec<(Option<Name>, Prefix, Slot, bytes::Bytes)> {
        let reach_back_us = match version.began_us {
            0 => u64::MAX,
            began_us => self.clock.now_us().saturating_sub(began_us),
        };
        let filter = version.filter.clone();
        let replay_age_us =
            version.replays_until_us.map(|made_us| self.clock.now_us().saturating_sub(made_us));
        let conditions = Conditions { replay_age_us, ..version.conditions.clone() };
        let versions = WireFilter { filter, reach_back_us, ended, hints: self.hints }.encode(&conditions);
        let publishers = version.sealed_to.iter().filter_map(|&publisher| self.keys.pair_key(publisher));
        let versions = match version.from.is_empty() {
            true => Envelope::Open(versions),
            false => Envelope::seal(&versions, self.random.bytes(), publishers),
        };
        let record = |(name, signature): &(_, FilterSignature)| {
            let profile = Profile { signature: signature.clone(), filter: versions.clone() };
            (
                *name,
                Prefix::common(&signature.places()),
                Slot::from_pair(id.0, version.number),
                encode(&profile),
            )
        };
        version.anchors.iter().map(record).collect()
    }
}

impl Inbox {
    pub(super) fn announce<T>(
        &self,
        write: impl FnOnce(&mut Announcer<'_, '_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let rendezvous = &self.rendezvous;
        let Self { clock, keys, random, .. } = self;
        let hints = self.rpc.hints(self.fanout);
        Ok(rendezvous
            .transact(|rows| {
                write(&mut Announcer {
                    rows,
                    rendezvous,
                    clock,
                    keys,
                    entitlements: &self.rpc.entitlements,
                    random,
                    hints,
                })
            })?
            .0)
    }

    pub(super) fn definition(&self, id: SubscriptionId) -> Result<Option<Definition>, StoreError> {
        self.store.load(Table::Subscriptions, &key(id))
    }

    /// Takes some names out of the directory, unless they anchor any of this node's profiles.
    pub(super) fn tidy_directory(&self, names: &[Option<Name>]) -> Result<(), StoreError> {
        if names.is_empty() {
            return Ok(());
        }
        self.announce(|Announcer { rows, rendezvous, .. }| {
            for &name in names {
                let slot = Slot::of_name(name);
                if rendezvous.own_body(Topic::ProfileDirectory, slot)?.is_some()
                    && !rendezvous.has_own(Topic::Profiles(name))
                {
                    rows.announce_expiring(Topic::ProfileDirectory, Prefix::default(), slot, None);
                }
            }
            Ok(())
        })
    }

    /// Squares the overlay with this node's subscriptions, after it was restored from a backup that is older
    /// than one of its records.
    pub(crate) fn meet_orphan(&self, record: &Record) -> Result<(), StoreError> {
        let _registry = self.registry.lock();
        self.announce(|announcer| {
            // Whatever is adopted or replaced here may leave its name unused, at once or when it runs out.
            let name = if let Topic::Profiles(name) = record.topic { name } else { record.slot.name() };
            let swept_us = announcer.after_sweep_us();
            Chore::Directory(name).schedule(announcer.rows, swept_us);
            Chore::Directory(name).schedule_after_retention(announcer.rows, swept_us);
            if record.topic == Topic::ProfileDirectory {
                if announcer.rendezvous.has_own(Topic::Profiles(record.slot.name())) {
                    announcer.list(record.slot.name());
                } else {
                    announcer.rendezvous.recall(Topic::Profiles(record.slot.name()).into());
                }
                return Ok(());
            }
            let (id, number) = record.slot.pair();
            match self.definition(SubscriptionId(id))? {
                // Publishers have seen this filter version end, so the same filter needs another.
                Some(mut definition) if definition.current.number == number => {
                    announcer.tombstone(definition.id, &definition.current);
                    definition.current.number = self.random.number();
                    announcer.begin(definition.id, &mut definition.current)?;
                    announcer.save(&definition);
                }
                Some(definition) if definition.versions().any(|version| version.number == number) => {}
                _ if record.body.is_none() => {}
                _ => announcer.rows.announce_expiring(record.topic, record.place, record.slot, None),
            }
            Ok(())
        })
    }
}
