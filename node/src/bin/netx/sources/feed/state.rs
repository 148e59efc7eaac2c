//! The file `feed-HASH` in the data folder: which entries have been published, and so which are new.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::Path,
};

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use netx::DocumentId;
use netx_xpath::syntax::seconds;
use serde::{Deserialize, Serialize};

use super::{
    entry::{Entry, Version},
    fetch::HttpState,
    retries::Retries,
};
use crate::files::write_whole;

/// An entry is forgotten once the feed has not had it for this long.
const ENTRY_RETENTION: SignedDuration = SignedDuration::from_hours(90 * 24);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct FeedState {
    #[serde(flatten)]
    pub(super) http: HttpState,
    last_poll: Timestamp,
    #[serde(skip_serializing_if = "Retries::is_empty")]
    pub(super) retries: Retries,
    /// The names of the entries that came before a page that could not be read.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) before_unread_page: BTreeSet<DocumentId>,
    /// The user has been told of `--follow`.
    pub(super) has_hinted: bool,
    /// By name. Careless feeds give one name to several.
    items: BTreeMap<DocumentId, Vec<Item>>,
    /// What format 1 knew. Each becomes an item when the feed next has it.
    #[serde(rename = "entries", skip_serializing_if = "BTreeMap::is_empty")]
    first_format: BTreeMap<DocumentId, FirstFormatItem>,
    /// The hash of the file as it is on disk.
    #[serde(skip)]
    saved: Option<DocumentId>,
}

#[derive(Serialize, Deserialize)]
struct Item {
    version: Version,
    /// None if it was refused.
    published: Option<DocumentId>,
    /// How many corrections it has had.
    revision: u64,
    last_seen: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct FirstFormatItem {
    /// Atom's `updated`.
    version: Option<String>,
    published: Option<DocumentId>,
    last_seen: Timestamp,
}

/// An entry to publish.
pub(super) struct Change {
    pub(super) entry: Entry,
    /// Which of the items with its name it corrects.
    corrects: Option<usize>,
}

impl FeedState {
    pub(super) fn load(file: &Path) -> Result<Self> {
        let state = match fs::read(file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            json => json.and_then(|json| Ok(serde_json::from_slice(&json)?)),
        };
        state.with_context(|| format!("cannot read {}", file.display()))
    }

    pub(super) fn save(&mut self, file: &Path) -> Result<()> {
        let json = serde_json::to_vec(self)?;
        let hash = Some(DocumentId::of(&json));
        if self.saved != hash {
            write_whole(file, &json)?;
            self.saved = hash;
        }
        Ok(())
    }

    /// What to publish of a poll's entries, from the last in the feed to the first.
    pub(super) fn changes(&mut self, entries: Vec<Entry>, now: Timestamp) -> Vec<Change> {
        let previous_poll = std::mem::replace(&mut self.last_poll, now);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (position, entry) in entries.into_iter().enumerate() {
            self.migrate(&entry);
            groups.entry(entry.name).or_default().push((position, entry));
        }
        let mut changes = Vec::new();
        for (name, group) in groups {
            let (positions, mut entries): (Vec<_>, Vec<_>) = group.into_iter().rev().unzip();
            entries.dedup_by(|a, b| a.version == b.version);
            let items = self.items.entry(name).or_default();
            let found = match entries.iter().all(|entry| entry.version.updated.is_some()) {
                true => changes_by_time(entries, items, now),
                false => changes_by_text(entries, items, previous_poll, now),
            };
            changes.extend(positions.into_iter().zip(found));
        }
        changes.sort_by_key(|&(position, _)| std::cmp::Reverse(position));
        changes.into_iter().map(|(_, change)| change).collect()
    }

    /// Whether an entry is known, and so are those on the pages after it.
    pub(super) fn has_read_past(&self, entry: &Entry) -> bool {
        self.items.get(&entry.name).is_some_and(|items| !items.is_empty())
            && !self.before_unread_page.contains(&entry.name)
    }

    fn migrate(&mut self, entry: &Entry) {
        if let Some(FirstFormatItem { version, published, last_seen }) =
            self.first_format.remove(&entry.first_format_name)
        {
            let updated = version.map(|text| seconds(&text)).filter(|time| !time.is_nan());
            let version = Version { updated, ..entry.version.clone() };
            self.items.entry(entry.name).or_default().push(Item {
                version,
                published,
                revision: 0,
                last_seen,
            });
        }
    }

    fn corrected(&self, change: &Change) -> Option<&Item> {
        self.items.get(&change.entry.name)?.get(change.corrects?)
    }

    pub(super) fn replaced_by(&self, change: &Change) -> Vec<DocumentId> {
        Vec::from_iter(self.corrected(change).and_then(|item| item.published))
    }

    /// Its idempotency key. A version that comes back after another is no repeat of itself.
    pub(super) fn key(&self, change: &Change) -> String {
        match self.corrected(change) {
            Some(item) => format!("feed-{}-{}", change.entry.name, item.revision + 1),
            None => format!("feed-{}", change.entry.name),
        }
    }

    pub(super) fn note(&mut self, Change { entry, corrects }: Change, published: Option<DocumentId>) {
        let items = self.items.entry(entry.name).or_default();
        let item = Item { version: entry.version, published, revision: 0, last_seen: self.last_poll };
        match corrects.and_then(|index| items.get_mut(index)) {
            Some(earlier) => {
                *earlier = Item {
                    published: published.or(earlier.published),
                    revision: earlier.revision + 1,
                    ..item
                };
            }
            None => items.push(item),
        }
    }

    pub(super) fn forget_old(&mut self) {
        let is_recent = |last_seen| self.last_poll.duration_since(last_seen) < ENTRY_RETENTION;
        self.items.values_mut().for_each(|items| items.retain(|item| is_recent(item.last_seen)));
        self.items.retain(|_, items| !items.is_empty());
        self.before_unread_page.retain(|name| self.items.contains_key(name));
        self.first_format.retain(|_, item| is_recent(item.last_seen));
    }
}

/// In Atom, a later `updated` makes a correction, and an earlier one is a stale copy.
fn changes_by_time(mut entries: Vec<Entry>, items: &mut [Item], now: Timestamp) -> Vec<Change> {
    let time = |version: &Version| version.updated.unwrap_or(f64::NEG_INFINITY);
    entries.sort_by(|a, b| time(&a.version).total_cmp(&time(&b.version)));
    let latest_item =
        (0..items.len()).max_by(|&a, &b| time(&items[a].version).total_cmp(&time(&items[b].version)));
    let mut latest = latest_item.map(|index| (index, time(&items[index].version)));
    items.iter_mut().for_each(|item| item.last_seen = now);

    // One mistyped year must not shut out every later version.
    let is_to_come = |time| time > (now + SignedDuration::from_hours(24)).as_second() as f64;
    if let Some((_, known)) = &mut latest
        && is_to_come(*known)
        && !entries.iter().any(|entry| is_to_come(time(&entry.version)))
    {
        *known = f64::NEG_INFINITY;
    }

    let times = Vec::from_iter(entries.iter().map(|entry| time(&entry.version)));
    let is_shared =
        |own: f64| times.partition_point(|&it| it <= own) - times.partition_point(|&it| it < own) > 1;
    let mut count = items.len();
    let mut changes = Vec::new();
    for entry in entries {
        let own = time(&entry.version);
        let is_known = || items.iter().any(|item| item.version.text == entry.version.text);
        let corrects = match latest {
            Some((index, known)) if own > known => Some(index),
            Some((_, known)) if own < known || !is_shared(own) || is_known() => continue,
            _ => None,
        };
        latest = Some((corrects.unwrap_or(count), own));
        count += usize::from(corrects.is_none());
        changes.push(Change { entry, corrects });
    }
    changes
}

/// In RSS, other text under the same name makes a correction, unless different items share that name.
fn changes_by_text(
    mut entries: Vec<Entry>,
    items: &mut [Item],
    previous_poll: Timestamp,
    now: Timestamp,
) -> Vec<Change> {
    let is_shared = entries.len() > 1 || items.len() > 1;
    let mut unclaimed = BTreeMap::<_, Vec<_>>::new();
    for (index, item) in items.iter().enumerate() {
        unclaimed.entry(item.version.text).or_default().push(index);
    }
    // With no id, the same words that come again after a time away are news again.
    let is_redated = |entry: &Entry, item: &Item| entry.has_id || item.last_seen >= previous_poll;
    let is_unchanged = |entry: &Entry, item: &Item| item.version.date == entry.version.date;
    for is_same in [&is_unchanged as &dyn Fn(&Entry, &Item) -> bool, &is_redated] {
        entries.retain(|entry| {
            let Some(alike) = unclaimed.get_mut(&entry.version.text) else { return true };
            let Some(at) = alike.iter().position(|&index| is_same(entry, &items[index])) else { return true };
            let item = &mut items[alike.swap_remove(at)];
            item.version.date.clone_from(&entry.version.date);
            item.last_seen = now;
            false
        });
    }

    // Under a shared name, only a link of its own can tell which item has changed.
    let mut by_link = BTreeMap::new();
    for (index, item) in items.iter().enumerate() {
        by_link.entry(item.version.link).and_modify(|only| *only = None).or_insert(Some(index));
    }
    let corrected = |entry: Entry| {
        let index = match entry.version.link {
            _ if !is_shared => items.first().map(|_| 0),
            link @ Some(_) if entry.has_id => by_link.remove(&link).flatten(),
            _ => None,
        };
        Change { entry, corrects: index.filter(|&index| items[index].last_seen != now) }
    };
    entries.into_iter().map(corrected).collect()
}
