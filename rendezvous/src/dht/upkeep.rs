//! The task that keeps one shard's holders supplied from this node's copy.
//!
//! Announcing, re-announcing, reconciling and handing over are all this one loop: whoever has records of
//! a shard sees to it that its present holders have them too.

use std::{convert::Infallible, sync::Arc, time::Duration};

use netx_schemas::{
    NodeId,
    call::Refusal,
    shard::{HandOver, ShardKey},
};
use netx_store::micros;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    RETRY, Rendezvous,
    shard::{Contents, Progress, Shard},
};
use crate::{CallError, either};

/// Copies that nothing has disturbed are compared this often.
const RECONCILE_INTERVAL: Duration = Duration::from_secs(30);

/// A mere author waits this long for each author of the shard, so that its holders' load does not grow with
/// their number. RTCP scales its reports in the same way.
const INTERVAL_PER_AUTHOR: Duration = Duration::from_millis(500);

/// After others' records arrive, copies are compared this soon, in case their author missed a holder.
const SETTLING: Duration = Duration::from_secs(3);

/// An index follows the arrivals after this pause, so that it takes many at once.
const GATHERING: Duration = Duration::from_millis(100);

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// A node that is no longer a holder keeps its copy this long, in case the change is short-lived.
const LINGERING: Duration = Duration::from_secs(30);

/// How long a node goes on asking a shard's holders, as they come and go, for records that it may have lost.
const RECALLING: Duration = Duration::from_secs(60);

impl Rendezvous {
    /// Asks a shard's holders for any of this node's records that it does not remember, as after a backup
    /// was restored. Where it still has some, comparing finds the rest without this.
    pub fn recall(self: &Arc<Self>, shard: ShardKey) {
        let node = self.clone();
        self.tasks.spawn(async move {
            let ask = |holder| node.recall_from(holder, shard);
            either(node.until_recalled(), node.placement.with_each_holder(shard, ask)).await;
        });
    }

    async fn recall_from(&self, holder: NodeId, shard: ShardKey) {
        let hand_over = HandOver { shard, author: Some(self.id) };
        while holder != self.id && self.rpc.call(holder, &hand_over).await.is_err() {
            sleep(4 * RETRY).await;
        }
    }

    /// Time that is spent cut off does not count.
    async fn until_recalled(&self) {
        sleep(RECALLING).await;
        while self.rpc.is_cut_off() {
            self.rpc.membership.until(|| !self.rpc.is_cut_off()).await;
            sleep(RECALLING).await;
        }
    }

    /// Runs until the shard is empty and out of use.
    pub(crate) async fn keep_up(self: Arc<Self>, shard: Arc<Shard>) {
        let supply = async {
            shard.arrived.until(|| shard.contents.lock().head() > 0).await;
            let supply = self.placement.with_each_holder(shard.key, |holder| shard.supply(holder));
            either(supply, self.split_when_crowded(&shard)).await;
        };
        either(self.tidy(&shard), supply).await;
    }

    async fn tidy(self: &Arc<Self>, shard: &Arc<Shard>) {
        let mut last_held = Instant::now();
        loop {
            sleep(SWEEP_INTERVAL).await;
            if let Err(error) = self.unmark_if_empty(shard) {
                tracing::error!(%error, "cannot remove a marker");
            }
            let holders = self.placement.holders(shard.key);
            let is_held = holders.contains(&self.id);
            let mut shards = self.shards.lock();
            let mut contents = shard.contents.lock();
            contents.watchers.retain(|_, (_, seen)| seen.elapsed() < LINGERING);
            // The map and this task hold the only references, and the map's lock keeps it so.
            if contents.record_sets.is_empty()
                && contents.watchers.is_empty()
                && Arc::strong_count(shard) == 2
            {
                shards.remove(&shard.key);
                return;
            }
            drop(shards);
            contents.progress.retain(|holder, _| holders.contains(holder));
            if is_held {
                last_held = Instant::now();
            }
            let has_all = |holder| {
                contents.progress.get(holder).is_some_and(|it| it.everyones >= contents.foreign_head)
            };
            let handed_over =
                last_held.elapsed() >= LINGERING && !holders.is_empty() && holders.iter().all(has_all);
            if handed_over {
                contents.caught_up_with.clear();
            }
            if let Err(error) = shard.sweep(&mut contents, handed_over) {
                tracing::error!(%error, "cannot drop old records");
            }
        }
    }
}

/// What came of comparing this copy with a holder's.
struct Comparison {
    /// The last arrival that it covered.
    head: u64,
    /// False if some authors were left for later.
    is_complete: bool,
    next_due: Instant,
}

impl Shard {
    async fn supply(&self, holder: NodeId) {
        let mut pause = RETRY;
        loop {
            let began = Instant::now();
            let outcome = if holder == self.id {
                self.supply_own_index().await
            } else {
                self.supply_peer(holder).await
            };
            let Err(error) = outcome;
            tracing::debug!(%error, ?holder, shard = ?self.key, "cannot supply a holder");
            if began.elapsed() > RECONCILE_INTERVAL {
                pause = RETRY;
            }
            if let CallError::Refused(_) = error {
                self.note_progress(holder, |progress, own_head| progress.refused = own_head);
                pause = RECONCILE_INTERVAL.min(pause * 2);
            }
            let own_head = self.contents.lock().own_head;
            sleep(RETRY).await;
            either(sleep(pause - RETRY), self.arrived.until(|| self.contents.lock().own_head > own_head))
                .await;
        }
    }

    async fn supply_own_index(&self) -> Result<Infallible, CallError> {
        loop {
            let head = self.contents.lock().head();
            self.update_index().await.map_err(Refusal::from)?;
            sleep(GATHERING).await;
            self.arrived.until(|| self.contents.lock().head() > head).await;
        }
    }

    /// Compares copies from time to time, and in between sends this node's own records as they come.
    async fn supply_peer(&self, holder: NodeId) -> Result<Infallible, CallError> {
        let mut sent = 0;
        let mut settling = Duration::ZERO;
        loop {
            let comparison = self.compare_with(holder, settling).await?;
            if comparison.is_complete {
                sent = comparison.head;
            }
            sent = self.announce_until_next(comparison, holder, sent).await?;
            settling = SETTLING;
        }
    }

    async fn compare_with(&self, holder: NodeId, settling: Duration) -> Result<Comparison, CallError> {
        let (head, has_foreign) = {
            let contents = self.contents.lock();
            (contents.head(), contents.record_sets.keys().any(|&author| author != self.id))
        };
        let is_mere_author = !has_foreign || !self.settings.repair;
        let outcome = self.reconcile_and_recall(holder, is_mere_author.then_some(self.id), settling).await?;
        if outcome.deferred {
            return Ok(Comparison { head, is_complete: false, next_due: Instant::now() + SETTLING });
        }
        self.note_progress(holder, |progress, _| match outcome.refused {
            true => progress.refused = head,
            false => *progress = Progress { own: head, everyones: head, refused: 0 },
        });
        let wait = match is_mere_author {
            true => self.until_turn(holder, self.interval(outcome.authors)),
            false => self.interval(0),
        };
        Ok(Comparison { head, is_complete: true, next_due: Instant::now() + wait })
    }

    /// Comparing renews this node's lease, so it must come well within that.
    fn interval(&self, authors: u32) -> Duration {
        RECONCILE_INTERVAL.max(INTERVAL_PER_AUTHOR * authors).min(self.settings.retention / 4).max(RETRY)
    }

    /// Returns how far this node's records have been sent. The first record of another author brings the next
    /// comparison forward.
    async fn announce_until_next(
        &self,
        last: Comparison,
        holder: NodeId,
        mut sent: u64,
    ) -> Result<u64, CallError> {
        let mut due = last.next_due;
        let mut is_brought_forward = false;
        while Instant::now() < due {
            let has_foreign_news = || !is_brought_forward && self.contents.lock().foreign_head > last.head;
            let has_news = || has_foreign_news() || self.contents.lock().own_head > sent;
            if timeout_at(due, self.arrived.until(has_news)).await.is_err() {
                break;
            }
            if has_foreign_news() {
                due = due.min(Instant::now() + 2 * SETTLING);
                is_brought_forward = true;
            }
            sent = self.announce_to(holder, sent).await?;
        }
        Ok(sent)
    }

    /// An author visits its holders in turn, and so finds in a third of the interval that all have died at once.
    fn until_turn(&self, holder: NodeId, interval: Duration) -> Duration {
        let holders = self.placement.holders(self.key);
        let interval_us = micros(interval);
        let rank = holders.iter().position(|&it| it == holder).unwrap_or(0);
        let turn_us = interval_us / holders.len().max(1) as u64 * rank as u64;
        // The id keeps authors apart whose clocks agree.
        let own_us = u64::from_le_bytes(self.id.0.as_chunks().0[0]) % interval_us;
        Duration::from_micros(interval_us - (self.clock.now_us() + own_us + turn_us) % interval_us).max(RETRY)
    }

    /// Puts this node's own records that came after `sent`, and returns how far that went.
    async fn announce_to(&self, holder: NodeId, sent: u64) -> Result<u64, CallError> {
        let own = self.id;
        let later = |contents: &Contents| -> Vec<u64> {
            contents
                .arrivals_after(sent)
                .filter(|&(_, author)| author == own)
                .map(|(arrival, _)| arrival)
                .collect()
        };
        let (head, arrivals) = {
            let contents = self.contents.lock();
            (contents.head(), later(&contents))
        };
        if arrivals.is_empty() {
            return Ok(head);
        }
        // A record that a crash could take back must not be out there with no author to remove it.
        self.store.sync().await.map_err(Refusal::from)?;
        let all = self.put(holder, arrivals).await?;
        self.note_progress(holder, |progress, _| match all && progress.own >= progress.refused {
            true => progress.own = head,
            false => progress.refused = head,
        });
        Ok(head)
    }

    fn note_progress(&self, holder: NodeId, update: impl FnOnce(&mut Progress, u64)) {
        let contents = &mut *self.contents.lock();
        update(contents.progress.entry(holder).or_default(), contents.own_head);
        self.progressed.raise();
    }
}
