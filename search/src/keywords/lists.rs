//! The lists that a node holds, the publishers that they draw on, and when a list is no longer worth it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use netx_schemas::{
    NodeId,
    words::{Change, IndexStatus, PartialList, Post, Totals, Word},
};
use tokio::time::Instant;

use super::{
    POSTING_BYTES, Policy, Roster,
    list::{AGE_MAX, DOCUMENTS_MAX, List, SourceId},
};

const LISTS_MAX: usize = 50_000;

/// About 60 MB.
const POSTINGS_MAX: usize = 600_000;

/// However cheap or dear its upkeep, a list that nobody asks for lasts between these.
const IDLE_MIN: Duration = Duration::from_secs(10);
const IDLE_MAX: Duration = Duration::from_secs(30 * 24 * 3600);

const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

/// A word that could not be listed is not tried again for this long.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(600);

/// A roster read during a partition lacks the other side, so a publisher must stay off it for this long.
const UNLISTED_WAIT: Duration = Duration::from_secs(3600);

/// Encoded sizes: a watch with an empty reply, a post with its reply but no changes, and a change.
const WATCH_BYTES: u64 = 32;
const POST_BYTES: u64 = 18;
const CHANGE_BYTES: u64 = 41;

struct Source {
    id: NodeId,
    /// None until it has been heard from.
    epoch: Option<u32>,
    sequence: u64,
    totals: Totals,
    unlisted_since: Option<Instant>,
    /// When it last posted.
    posted: Option<Instant>,
}

/// When the publishers were last looked into.
#[derive(Default)]
pub(super) struct Audits {
    /// The last whole reading of the roster, and the count of returns that it allows for.
    pub(super) roster: Option<(Instant, u64)>,
    /// The latest count of returns, and when it was first seen.
    pub(super) returns: Option<(u64, Instant)>,
    pub(super) everyone: Option<Instant>,
    pub(super) doubtful: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Lists {
    lists: BTreeMap<Word, List>,
    words: BTreeMap<u64, Word>,
    refused: BTreeMap<Word, Instant>,
    last_number: u64,
    postings: usize,
    swept: Option<Instant>,
    sources: BTreeMap<SourceId, Source>,
    last_source: SourceId,
    /// The sources that count.
    pub(super) publishers: BTreeMap<NodeId, SourceId>,
    /// Those of them that may have changes which they have not posted.
    pub(super) doubtful: BTreeSet<SourceId>,
    /// The sum of theirs.
    pub(super) totals: Totals,
    pub(super) audits: Audits,
}

impl Lists {
    /// Numbers start at random, so that posts meant for an earlier run find no list.
    pub(super) fn new(random: u64) -> Self {
        Self { last_number: random >> 23, ..Self::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.lists.len()
    }

    pub(super) fn get(&mut self, word: Word) -> Option<&mut List> {
        self.lists.get_mut(&word)
    }

    /// A source that counts, and its epoch if it has been heard from.
    pub(super) fn source(&self, source: SourceId) -> Option<(NodeId, Option<u32>)> {
        self.sources.get(&source).map(|source| (source.id, source.epoch))
    }

    fn known(&mut self, source: SourceId) -> &mut Source {
        self.sources.get_mut(&source).expect("each publisher has a source")
    }

    /// Notes that a word is asked for. Returns its list and whether that is new, unless it cannot have one.
    pub(super) fn ask(&mut self, word: Word) -> Option<(&List, bool)> {
        let is_over = |list: &List| list.made.elapsed() > AGE_MAX || list.asked.elapsed() > IDLE_MAX;
        if self.swept.get_or_insert_with(Instant::now).elapsed() > SWEEP_INTERVAL {
            self.swept = Some(Instant::now());
            self.refused.retain(|_, since| since.elapsed() < REFUSAL_LIFETIME);
            let over = self.lists.iter().filter(|(_, list)| is_over(list));
            over.map(|(&word, _)| word).collect::<Vec<_>>().into_iter().for_each(|word| self.end(word));
        }
        if self.refused.get(&word).is_some_and(|since| since.elapsed() < REFUSAL_LIFETIME) {
            return None;
        }
        let is_new = !self.lists.contains_key(&word);
        if is_new {
            self.last_number += 1;
            self.words.insert(self.last_number, word);
            self.lists.insert(word, List::new(self.last_number, self.publishers.values().copied().collect()));
            self.make_room();
        }
        let list = self.lists.get_mut(&word)?;
        list.asked = Instant::now();
        list.upkeep_bytes = 0;
        Some((list, is_new))
    }

    fn end(&mut self, word: Word) {
        if let Some(list) = self.lists.remove(&word) {
            self.words.remove(&list.number);
            self.postings -= list.postings();
        }
    }

    /// Past a limit, ends the lists that were asked for longest ago, with some to spare.
    fn make_room(&mut self) {
        if self.lists.len() > LISTS_MAX || self.postings > POSTINGS_MAX {
            let mut by_age: Vec<_> = self.lists.iter().map(|(&word, list)| (list.asked, word)).collect();
            by_age.sort_unstable();
            for (_, word) in by_age {
                if self.lists.len() > LISTS_MAX / 8 * 7 || self.postings > POSTINGS_MAX / 8 * 7 {
                    self.end(word);
                }
            }
        }
    }

    /// The source for a node. A new one is lacking from every list.
    fn admit(&mut self, id: NodeId) -> SourceId {
        *self.publishers.entry(id).or_insert_with(|| {
            self.last_source = self.last_source.wrapping_add(1);
            let source = self.last_source;
            let totals = Totals::default();
            self.sources.insert(
                source,
                Source { id, epoch: None, sequence: 0, totals, unlisted_since: None, posted: None },
            );
            for list in self.lists.values_mut() {
                list.lacking.insert(source);
            }
            source
        })
    }

    /// Takes a source's part out of every list.
    fn strike(&mut self, source: SourceId, is_lacking: bool) {
        for list in self.lists.values_mut() {
            self.postings -= list.postings();
            list.remove_all(source);
            self.postings += list.postings();
            match is_lacking {
                true => list.lacking.insert(source),
                false => list.lacking.remove(&source),
            };
        }
    }

    fn set_totals(&mut self, source: SourceId, totals: Totals) {
        let old = std::mem::replace(&mut self.known(source).totals, totals);
        self.totals.documents =
            self.totals.documents.wrapping_sub(old.documents).wrapping_add(totals.documents);
        self.totals.words = self.totals.words.wrapping_sub(old.words).wrapping_add(totals.words);
    }

    /// Takes in a reading of the roster that `began` at some moment.
    pub(super) fn set_roster(&mut self, roster: &Roster, began: Instant, is_gone: impl Fn(NodeId) -> bool) {
        roster.nodes.iter().for_each(|&id| _ = self.admit(id));
        let mut departed = Vec::new();
        for (&place, source) in self.sources.iter_mut().filter(|_| roster.complete) {
            // A publisher that has documents again greets the holders once the roster says so.
            let has_expired =
                roster.expired.contains(&source.id) && source.posted.is_none_or(|at| at < began);
            if roster.nodes.contains(&source.id) {
                source.unlisted_since = None;
            } else if source.unlisted_since.get_or_insert_with(Instant::now).elapsed() > UNLISTED_WAIT
                || has_expired
                || is_gone(source.id)
            {
                departed.push((source.id, place));
            }
        }
        for (id, source) in departed {
            self.publishers.remove(&id);
            self.doubtful.remove(&source);
            self.strike(source, false);
            self.set_totals(source, Totals::default());
            self.sources.remove(&source);
        }
    }

    fn hear(&mut self, id: NodeId, status: IndexStatus) -> SourceId {
        let place = self.admit(id);
        self.set_totals(place, status.totals);
        let source = self.known(place);
        if source.epoch.replace(status.epoch).is_some_and(|known| known != status.epoch) {
            source.sequence = 0;
            self.strike(place, true);
        }
        if status.is_behind {
            self.doubtful.insert(place);
        }
        place
    }

    /// Hears a reply to a request that left under the epoch `asked_in`, unless a newer one has overtaken it.
    pub(super) fn hear_reply(
        &mut self,
        source: SourceId,
        asked_in: Option<u32>,
        status: IndexStatus,
    ) -> bool {
        let Some((id, epoch)) = self.source(source) else { return false };
        let is_news = epoch == asked_in || epoch == Some(status.epoch);
        is_news && self.hear(id, status) == source
    }

    /// Adds a part to the list that asked for it. False if that list is no more.
    pub(super) fn take_part(
        &mut self,
        number: u64,
        source: SourceId,
        asked_in: Option<u32>,
        part: PartialList,
    ) -> bool {
        let is_current = self.hear_reply(source, asked_in, part.status);
        let Some(&word) = self.words.get(&number) else { return false };
        let Some(postings) = part.postings else {
            self.refuse(word);
            return false;
        };
        if is_current {
            // A post may have overtaken the part, so the part adds to what is there.
            self.change(word, source, postings.into_iter().map(Change::Added));
            self.get(word).map(|list| list.lacking.remove(&source));
        }
        self.make_room();
        self.words.contains_key(&number)
    }

    fn refuse(&mut self, word: Word) {
        self.end(word);
        if self.refused.len() < LISTS_MAX {
            self.refused.insert(word, Instant::now());
        }
    }

    fn change(&mut self, word: Word, source: SourceId, changes: impl IntoIterator<Item = Change>) {
        let Some(list) = self.lists.get_mut(&word) else { return };
        self.postings -= list.postings();
        for change in changes {
            match change {
                Change::Added(posting) => list.insert(source, posting),
                Change::Removed(id) => list.remove(source, id),
            }
        }
        self.postings += list.postings();
        if list.size() > DOCUMENTS_MAX {
            self.refuse(word);
        }
    }

    /// Applies a post, and returns the lists in it that have ended.
    ///
    /// A list ends when its upkeep since it was last asked for has cost as much as asking everyone again
    /// would. That is the time to live of Klemm et al., with the rate of upkeep measured as it goes.
    pub(super) fn take_post(&mut self, from: NodeId, post: Post, policy: Policy) -> Vec<u64> {
        let source = self.hear(from, post.status);
        self.known(source).posted = Some(Instant::now());
        let last = &mut self.known(source).sequence;
        let is_new = post.sequence > *last;
        *last = post.sequence.max(*last);
        let change_bytes = CHANGE_BYTES + POST_BYTES / post.changes.len().max(1) as u64;
        let mut ended = BTreeSet::new();
        for (number, change) in post.changes {
            if let Some(&word) = self.words.get(&number).filter(|_| is_new) {
                self.change(word, source, [change]);
                let asking_bytes = WATCH_BYTES * self.publishers.len() as u64;
                let is_worth_it = self.get(word).is_some_and(|list| {
                    list.upkeep_bytes += change_bytes;
                    let saving_bytes = asking_bytes + POSTING_BYTES * list.postings() as u64;
                    list.upkeep_bytes <= saving_bytes || list.asked.elapsed() < IDLE_MIN
                });
                if !is_worth_it && policy == Policy::Adaptive {
                    self.end(word);
                }
            }
            if !self.words.contains_key(&number) {
                ended.insert(number);
            }
        }
        self.make_room();
        ended.into_iter().collect()
    }
}
