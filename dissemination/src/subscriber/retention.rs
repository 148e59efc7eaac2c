//! Dropping events when their time is up, and saying so when this node has been away for longer than that.
//!
//! An event goes when the retention period ends, or sooner once it is acknowledged and its document has expired.

use netx_schemas::delivery::{GapReason, SubscriptionId};
use netx_signature::Name;
use netx_store::{
    Batch, StoreError, Table,
    keys::{SWEPT_ROWS_MAX, all_rows, counter, delete_prefix, key},
    micros,
};
use tokio::task::yield_now;

use super::{
    Inbox,
    chores::Chore,
    distinct::Deduplicator,
    log::{Cause, Chunk, forget_publisher},
    writer::EventWriter,
};
use crate::{
    schedule::{after_backoff, after_end, due},
    settings::{SILENCE_MIN, SWEEP_INTERVAL},
};

/// The note of being in touch is renewed after this part of the retention period.
const IN_TOUCH_NOTES_PER_RETENTION: u64 = 64;

/// Other tasks get their turn after this many removed subscriptions.
const PURGED_AT_ONCE: usize = 64;

impl Inbox {
    pub(crate) async fn sweep(&self) -> Result<(), StoreError> {
        let is_in_touch = !self.rpc.is_cut_off();
        self.report_absence(is_in_touch)?;
        self.file_if_due().await?;
        let now_us = self.clock.now_us();
        self.note_clock_jump()?;
        let is_spared = self.store.load(Table::Counters, counter::SPARED_UNTIL)? > Some(now_us);
        let oldest_us = if is_spared { 0 } else { now_us.saturating_sub(self.settings.retention_us()) };
        if is_in_touch {
            self.forget_silent_publishers(oldest_us)?;
        }
        for (queue, through_us) in [(Table::ChoresByTime, now_us), (Table::ChoresByAge, oldest_us)] {
            while !self.do_chores(queue, through_us, oldest_us)? {
                yield_now().await;
            }
        }
        while !self.purge_removed()? {
            yield_now().await;
        }
        if self.registry.lock().unsynced.is_empty() { Ok(()) } else { self.flush().await }
    }

    fn note_clock_jump(&self) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        match (self.clock.is_behind_system(), self.store.get(Table::Counters, counter::CLOCK_JUMPED)?) {
            (true, None) => batch.put(Table::Counters, counter::CLOCK_JUMPED, &true),
            (false, Some(_)) => batch.delete(Table::Counters, counter::CLOCK_JUMPED),
            _ => return Ok(()),
        }
        self.store.commit(batch)
    }

    /// If the last run saw the clock jump, its events seem older to this one than they are.
    pub(super) fn spare_events_after_clock_jump(&self) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        if self.store.get(Table::Counters, counter::CLOCK_JUMPED)?.is_some() {
            let until_us = self.clock.now_us().saturating_add(self.settings.retention_us());
            batch.put(Table::Counters, counter::SPARED_UNTIL, &until_us);
            batch.delete(Table::Counters, counter::CLOCK_JUMPED);
        }
        self.store.commit(batch)
    }

    /// Others keep an absent node's subscriptions for the retention period, so after that anything may be missing.
    pub(super) fn report_absence(&self, is_in_touch: bool) -> Result<(), StoreError> {
        let now_us = self.clock.now_us();
        let retention_us = self.settings.retention_us();
        let noted_us: Option<u64> = self.store.load(Table::Counters, counter::IN_TOUCH)?;
        let away_us = noted_us.map(|noted_us| now_us.saturating_sub(noted_us));
        // The note is renewed only by a sweep, which a short retention period may well end before.
        let is_too_long = away_us > Some(retention_us.max(2 * micros(SWEEP_INTERVAL)));
        let is_due = away_us
            .is_none_or(|away_us| is_in_touch && away_us > retention_us / IN_TOUCH_NOTES_PER_RETENTION);
        if !is_too_long && !is_due {
            return Ok(());
        }
        self.write(|writer| {
            writer.change.rows.put(Table::Counters, counter::IN_TOUCH, &now_us);
            if is_too_long { writer.report_gap(None, None, GapReason::Absence) } else { Ok(()) }
        })
    }

    /// A publisher forgets a session that has been silent for as long, so both ends start again from nothing.
    fn forget_silent_publishers(&self, oldest_us: u64) -> Result<(), StoreError> {
        let oldest_us = oldest_us.min(self.clock.now_us().saturating_sub(micros(SILENCE_MIN)));
        let sources = &mut self.registry.lock().sources;
        let silent =
            sources.iter().filter(|(_, it)| !it.is_blocked && it.heard_us.max(it.written_us) < oldest_us);
        let silent = Vec::from_iter(silent.map(|(&publisher, _)| publisher));
        let mut batch = Batch::default();
        silent.iter().for_each(|publisher| batch.delete(Table::Positions, publisher.0));
        self.store.commit(batch)?;
        silent.iter().for_each(|publisher| _ = sources.remove(publisher));
        Ok(())
    }

    /// Does some of a queue's chores up to a time. True if that was all.
    fn do_chores(&self, queue: Table, through_us: u64, oldest_us: u64) -> Result<bool, StoreError> {
        let mut chores = due::<Chore>(&*self.store, queue, through_us).peekable();
        if chores.peek().is_none() {
            return Ok(true);
        }
        let mut names = Vec::<Option<Name>>::new();
        self.write(|writer| {
            let mut work = 0;
            while work + writer.log.visited() < SWEPT_ROWS_MAX
                && let Some((row, chore)) = chores.next().transpose()?
            {
                writer.change.rows.delete(queue, row);
                work += 1;
                match chore {
                    Chore::Trim { stored_us, chunks } => {
                        work += chunks.len();
                        trim(writer, stored_us, chunks, stored_us <= oldest_us)?;
                    }
                    Chore::Distinct(subscription, documents) => {
                        work += documents.len();
                        let mut deduplicator = Deduplicator { rows: &mut writer.change.rows, subscription };
                        documents.into_iter().try_for_each(|id| deduplicator.forget(id, oldest_us))?;
                    }
                    // While it may return, it may send again whatever it stores.
                    Chore::Heard(id, publisher) if writer.registry.subscriptions.contains_key(&id) => {
                        let rows = &mut writer.change.rows;
                        let is_gone = self.rpc.role(publisher).is_gone()
                            && !writer.registry.sources.contains_key(&publisher);
                        if !(is_gone && forget_publisher(rows, id, publisher)?) {
                            chore.schedule_after_retention(rows, writer.now_us.max(through_us + 1));
                        }
                    }
                    Chore::Heard(..) => {}
                    Chore::Directory(name) => names.push(name),
                }
            }
            Ok(())
        })?;
        self.tidy_directory(&names)?;
        Ok(chores.peek().is_none())
    }

    /// Deletes some of what removed subscriptions have left. True if that was all.
    fn purge_removed(&self) -> Result<bool, StoreError> {
        let mut removed = all_rows::<SubscriptionId>(&*self.store, Table::Removed);
        for id in removed.by_ref().take(PURGED_AT_ONCE) {
            let prefix = key(id?);
            for table in [Table::Seen, Table::Heard, Table::Notices, Table::Distinct] {
                if !delete_prefix(&*self.store, table, &prefix)? {
                    return Ok(false);
                }
            }
            let is_purged = self.write(|writer| {
                for row in self.store.rows::<Chunk>(Table::Events, &prefix, &[]) {
                    if writer.log.visited() >= SWEPT_ROWS_MAX {
                        return Ok(false);
                    }
                    let (row, chunk) = row?;
                    writer.log.release(&chunk);
                    writer.change.rows.delete(Table::Events, row);
                }
                writer.change.rows.delete(Table::Removed, prefix);
                Ok(true)
            })?;
            if !is_purged {
                return Ok(false);
            }
        }
        Ok(removed.next().is_none())
    }
}

/// Trims chunks that were stored together, and schedules the next visit to those that stay.
fn trim(
    writer: &mut EventWriter<'_, '_, '_>,
    stored_us: u64,
    chunks: Vec<(SubscriptionId, u64)>,
    is_retention_over: bool,
) -> Result<(), StoreError> {
    let EventWriter { change, log, registry, now_us, .. } = writer;
    let cause = if is_retention_over { Cause::Retention } else { Cause::Expiry };
    let mut unacknowledged = Vec::new();
    let mut lasting = Vec::new();
    let mut next_end_us = u64::MAX;
    for chunk @ (id, last_seq) in chunks {
        let Some(subscription) = registry.subscriptions.get(&id) else { continue };
        if !is_retention_over && subscription.progress.acknowledged < last_seq {
            unacknowledged.push(chunk);
        } else if let Some(end_us) = log.trim(&mut change.rows, chunk, cause)? {
            lasting.push(chunk);
            next_end_us = next_end_us.min(end_us);
        }
    }
    log.schedule_trim(&mut change.rows, stored_us, unacknowledged, after_backoff(*now_us, stored_us));
    log.schedule_trim(&mut change.rows, stored_us, lasting, after_end(*now_us, next_end_us));
    Ok(())
}
