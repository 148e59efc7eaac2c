//! A holder's requests and answers: entering a word, and making sure that its list is whole.
//!
//! A publisher's silence could mean that it has no news or that its posts do not arrive. So a holder that is
//! asked for a list first audits the publishers, if it has not lately.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use netx_schemas::{
    NodeId,
    call::Refusal,
    words::{Audit, Locate, Owners, Post, Sift, Sifted, Watch, Word},
};
use tokio::time::Instant;

use super::{Peers, Role, Words, feeds::HEALING, fingerprints, lists::Lists, prefilter, score};
use crate::sources::CALLS_AT_ONCE;

/// Among this many publishers an audit lasts for [`AUDIT_LIFETIME_MIN`].
const PUBLISHERS_FEW: f64 = 16.0;
const AUDIT_LIFETIME_MIN: Duration = Duration::from_secs(1);

/// What went wrong is looked into again this soon.
const DOUBT_LIFETIME: Duration = Duration::from_millis(200);

/// An audit by every holder costs the square of the overlay's size. Lasting for its cube keeps each node's
/// share falling as the overlay grows, and leaves large overlays to rely on posts.
fn audit_lifetime(publishers: usize) -> Duration {
    AUDIT_LIFETIME_MIN.mul_f64((publishers as f64 / PUBLISHERS_FEW).clamp(1.0, 100.0).powi(3))
}

/// A list that is ready to be read, if it is still there.
#[derive(Clone, Copy)]
struct Opened {
    number: u64,
    is_new: bool,
    /// Whether the publishers are known.
    has_roster: bool,
}

impl<P: Peers> Words<P> {
    pub(super) async fn answer_post(self: Arc<Self>, from: NodeId, post: Post) -> Result<Vec<u64>, Refusal> {
        Ok(self.lists.lock().take_post(from, post, self.policy))
    }

    pub(super) async fn answer_sift(
        self: Arc<Self>,
        _: NodeId,
        sift: Sift,
    ) -> Result<Option<Sifted>, Refusal> {
        let Some(opened) = self.open(sift.word).await else { return Ok(None) };
        let (set, term_weight, complete) = {
            let lists = &mut *self.lists.lock();
            let totals = lists.totals;
            let complete = is_whole(lists, sift.word, opened);
            let Some(list) = lists.get(sift.word).filter(|list| list.number == opened.number) else {
                return Ok(None);
            };
            let term_weight =
                sift.term_weight.unwrap_or_else(|| score::term_weight(list.size() as u64, totals));
            (list.scored(term_weight), term_weight, complete)
        };
        let size = set.len() as u64;
        let kept = prefilter::sift(set, sift.prefilter, sift.size_max)?;
        Ok(Some(Sifted { size, term_weight, complete, entered: opened.is_new, kept }))
    }

    /// The reply is None unless the list is still there as it was sifted a moment ago.
    pub(super) async fn answer_locate(
        self: Arc<Self>,
        _: NodeId,
        locate: Locate,
    ) -> Result<Option<Owners>, Refusal> {
        let lists = &mut *self.lists.lock();
        let Some(list) = lists.get(locate.word) else { return Ok(None) };
        let mut places: BTreeMap<_, Vec<u32>> = BTreeMap::new();
        for (fingerprint, place) in fingerprints::sums(locate.fingerprints.gaps.into_iter()).zip(0..) {
            let mut owners = list.owners(fingerprints::span(fingerprint)).peekable();
            // Its owner has restarted since, and is not to be taken as having withdrawn it.
            if owners.peek().is_none() && !list.lacking.is_empty() {
                return Ok(None);
            }
            owners.for_each(|source| places.entry(source).or_default().push(place));
        }
        Ok(Some(
            places
                .into_iter()
                .filter_map(|(source, places)| Some((lists.source(source)?.0, places)))
                .collect(),
        ))
    }

    /// Enters a word if it is not in, and asks for the parts that its list lacks.
    async fn open(self: &Arc<Self>, word: Word) -> Option<Opened> {
        self.join_gossip();
        let arrived = Instant::now();
        let has_roster = self.audit(arrived).await;
        let (number, gathering, is_new) = {
            let mut lists = self.lists.lock();
            lists.ask(word).map(|(list, is_new)| (list.number, list.gathering.clone(), is_new))?
        };
        let _gathering = gathering.lock().await;
        // Twice, since a part may be lost, or find that its publisher has restarted.
        for _ in 0..2 {
            let lacking: Vec<_> = {
                let lists = &mut *self.lists.lock();
                let lacking = lists.get(word).filter(|list| list.number == number)?.lacking.clone();
                lacking.into_iter().filter_map(|source| Some((source, lists.source(source)?))).collect()
            };
            let watch = &Watch { word, list: number };
            let asking = stream::iter(lacking).map(|(source, (publisher, epoch))| async move {
                (source, epoch, self.peers.call(publisher, watch).await)
            });
            let mut parts = asking.buffer_unordered(CALLS_AT_ONCE);
            while let Some((source, epoch, part)) = parts.next().await {
                if part.is_ok_and(|part| !self.lists.lock().take_part(number, source, epoch, part)) {
                    return None;
                }
            }
        }
        self.doubt_the_absent();
        Some(Opened { number, is_new, has_roster })
    }

    fn doubt_the_absent(&self) {
        let absent = self.peers.absent();
        let lists = &mut *self.lists.lock();
        lists.doubtful.extend(absent.iter().filter_map(|id| lists.publishers.get(id)));
    }

    /// Brings the roster up to date for a request that arrived at some moment. False if it may be partial.
    async fn read_roster(&self, arrived: Instant) -> bool {
        let began = Instant::now();
        let returns = self.peers.returns();
        let is_healed = {
            let lists = &mut *self.lists.lock();
            let lifetime = audit_lifetime(lists.publishers.len());
            let audits = &mut lists.audits;
            audits.returns.take_if(|&mut (seen, _)| seen != returns);
            let is_healed =
                returns == 0 || audits.returns.get_or_insert((returns, began)).1.elapsed() > HEALING;
            let lasts = |allowed_for| if allowed_for == returns { lifetime } else { AUDIT_LIFETIME_MIN };
            if audits.roster.is_some_and(|(read, allowed_for)| read + lasts(allowed_for) > arrived) {
                return true;
            }
            is_healed
        };
        let roster = self.peers.roster(Role::Publisher).await;
        let mut lists = self.lists.lock();
        lists.set_roster(&roster, began, |node| self.peers.is_gone(node));
        lists.audits.roster = roster.complete.then_some((began, if is_healed { returns } else { 0 }));
        roster.complete
    }

    /// Reads the roster and audits the publishers, as far as either is due. False if some may be unknown.
    async fn audit(&self, arrived: Instant) -> bool {
        let mut is_enrolled = self.auditing.lock().await;
        if !*is_enrolled {
            *is_enrolled = self.peers.enrol(Role::Holder).await;
            // A publisher that came since the last reading did not know to greet this node.
            self.lists.lock().audits.roster = None;
        }
        let has_roster = self.read_roster(arrived).await && *is_enrolled;
        let began = Instant::now();
        let is_due = |last: Option<Instant>, span| last.is_none_or(|last| last + span <= arrived);
        let (due, of_everyone) = {
            let lists = self.lists.lock();
            let of_everyone = is_due(lists.audits.everyone, audit_lifetime(lists.publishers.len()));
            let due: Vec<_> = match of_everyone {
                true => lists.publishers.values().copied().collect(),
                false if is_due(lists.audits.doubtful, DOUBT_LIFETIME) => {
                    lists.doubtful.iter().copied().collect()
                }
                false => return has_roster,
            };
            // One that has not been heard from has no part in any list yet.
            let due = due.into_iter().filter_map(|source| Some((source, lists.source(source)?)));
            let is_in_question = |&(source, (_, epoch)): &(_, (_, Option<u32>))| {
                epoch.is_some() || lists.doubtful.contains(&source)
            };
            (due.filter(is_in_question).collect::<Vec<_>>(), of_everyone)
        };
        let auditing =
            stream::iter(due).for_each_concurrent(CALLS_AT_ONCE, |(source, (id, epoch))| async move {
                let status = self.peers.call(id, &Audit).await;
                let lists = &mut *self.lists.lock();
                lists.doubtful.remove(&source);
                if !status.is_ok_and(|status| lists.hear_reply(source, epoch, status)) {
                    lists.doubtful.extend(lists.publishers.get(&id));
                }
            });
        auditing.await;
        let audits = &mut self.lists.lock().audits;
        audits.everyone = if of_everyone { Some(began) } else { audits.everyone };
        audits.doubtful = Some(began);
        has_roster
    }
}

fn is_whole(lists: &mut Lists, word: Word, opened: Opened) -> bool {
    opened.has_roster
        && lists.doubtful.is_empty()
        && lists.get(word).is_some_and(|list| list.lacking.is_empty())
}
