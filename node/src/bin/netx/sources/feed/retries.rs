//! The entries whose links have failed. Each is tried again, even once the feed no longer has it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use netx::{DocumentId, Record};
use serde::{Deserialize, Serialize};

use super::entry::Entry;

/// The pause is a quarter of the time since the first failure, up to this.
const PAUSE_MAX: SignedDuration = SignedDuration::from_mins(10);
const PATIENCE: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Serialize, Deserialize)]
struct Retry {
    xml: String,
    since: Timestamp,
    due: Timestamp,
}

/// By the entry's name and text.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Retries(BTreeMap<String, Retry>);

fn key(entry: &Entry) -> String {
    format!("{} {}", entry.name, entry.version.text)
}

impl Retries {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has_due(&self, now: Timestamp) -> bool {
        self.0.values().any(|retry| retry.due <= now)
    }

    pub(super) fn is_waiting(&self, entry: &Entry, now: Timestamp) -> bool {
        self.0.get(&key(entry)).is_some_and(|retry| retry.due > now)
    }

    /// Adds those that have left the feed after its entries. It forgets any that a later version has taken over from.
    pub(super) fn extend(&mut self, entries: &mut Vec<Entry>) {
        let names = BTreeSet::<DocumentId>::from_iter(entries.iter().map(|entry| entry.name));
        let keys = BTreeSet::from_iter(entries.iter().map(key));
        let mut gone = Vec::new();
        self.0.retain(|key, retry| {
            let entry = Entry::read(Record::from(retry.xml.clone()));
            let is_gone = !names.contains(&entry.name);
            gone.extend(is_gone.then_some((retry.since, entry)));
            is_gone || keys.contains(key)
        });
        gone.sort_by_key(|&(since, _)| std::cmp::Reverse(since));
        entries.extend(gone.into_iter().map(|(_, entry)| entry));
    }

    /// Forgets all but those of some entries.
    pub(super) fn keep<'a>(&mut self, entries: impl Iterator<Item = &'a Entry>) {
        let keys = BTreeSet::from_iter(entries.map(key));
        self.0.retain(|key, _| keys.contains(key));
    }

    pub(super) fn forget(&mut self, entry: &Entry) {
        self.0.remove(&key(entry));
    }

    /// Notes a failure. False if it is time to give up.
    pub(super) fn put_off(&mut self, entry: &Entry, now: Timestamp) -> bool {
        let xml = String::from_utf8_lossy(&entry.record.xml).into();
        let retry = self.0.entry(key(entry)).or_insert(Retry { xml, since: now, due: now });
        let failing = now.duration_since(retry.since);
        retry.due = now + (failing / 4).min(PAUSE_MAX);
        failing < PATIENCE
    }
}
