//! The top of the hierarchy of LCMs, which is in the overlay's index.
//!
//! A node has a record in the directory for each root name, and one record that lists its segments. Since that is
//! replaced whole, no reader finds a document missing while it moves from one segment to another, and sealing leaves
//! no tombstones. Of private documents the index learns only whom they are for.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use netx_rendezvous::{Overlay, Rendezvous, ReplicationStatus, Signal, Transaction};
use netx_schemas::{
    NodeId,
    call::Refusal,
    census::{Digests, Enquire, Holdings},
    encode,
    shard::{Prefix, SegmentSummary, Slot, Topic},
};
use netx_signature::{Lcm, Name, Summary, ValueFilter};
use netx_store::{
    Clock, StoreError,
    documents::{Covered, DocumentStore},
    micros,
};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::Checkpointer;

/// Changes are gathered for this long after each announcement.
const PAUSE: Duration = Duration::from_millis(200);

/// A record reaches its holders within this, if they are in touch.
const SPREADING: Duration = Duration::from_secs(2);

/// The list of segments stays under this. Past it, the largest summaries are folded into one that has no values.
pub(crate) const LIST_BYTES_MAX: usize = 48 << 10;
const FOLDED_BYTES_MAX: usize = 20 << 10;

/// An LCM cannot lose a document, so the directory only grows, and is worked out afresh this seldom.
const DIRECTORY_LIFETIME: Duration = Duration::from_secs(600);

/// What the records say. Times are on this node's clock.
#[derive(Default)]
struct Announced {
    directory: BTreeMap<Name, Lcm>,
    segments: Vec<(u64, Summary, ValueFilter)>,
    /// When the last private document for each reader ends.
    readers: BTreeMap<NodeId, u64>,
}

/// Keeps a node's records in step with its stored documents.
pub struct Announcer {
    id: NodeId,
    clock: Clock,
    rendezvous: Arc<Rendezvous>,
    documents: Arc<DocumentStore>,
    checkpointer: Arc<Checkpointer>,
    /// With the time when its directory was last worked out afresh. None if every record is to be written again.
    last: Mutex<Option<(Announced, Instant)>>,
    is_due: Arc<Notify>,
    /// Some documents may be missing from the records.
    is_behind: Arc<AtomicBool>,
    /// The checkpoint has the records' digests, so they must not change.
    is_closed: AtomicBool,
    /// How often the list has named segments when holders may have taken all the earlier ones to have ended.
    appearances: AtomicU64,
    appeared: Signal,
}

impl Announcer {
    pub(crate) fn start(
        overlay: &Overlay,
        rendezvous: &Arc<Rendezvous>,
        documents: &Arc<DocumentStore>,
        checkpointer: &Arc<Checkpointer>,
    ) -> Arc<Self> {
        let announcer = Arc::new(Self {
            id: overlay.id,
            clock: overlay.clock.clone(),
            rendezvous: rendezvous.clone(),
            documents: documents.clone(),
            checkpointer: checkpointer.clone(),
            last: Mutex::default(),
            is_due: Arc::default(),
            is_behind: Arc::new(true.into()),
            is_closed: AtomicBool::default(),
            appearances: AtomicU64::default(),
            appeared: Signal::default(),
        });
        let is_due = announcer.is_due.clone();
        let is_behind = announcer.is_behind.clone();
        documents.on_change(move |change| {
            if change.is_coverage_new {
                is_behind.store(true, Ordering::SeqCst);
                is_due.notify_one();
            }
        });
        overlay.rpc.serve(&announcer, Self::answer_enquire);
        overlay.tasks.spawn(announcer.clone().keep_announcing());
        announcer
    }

    async fn keep_announcing(self: Arc<Self>) {
        loop {
            if let Err(error) = self.announce() {
                tracing::error!(%error, "cannot announce the stored documents");
                self.is_due.notify_one();
            }
            sleep(PAUSE).await;
            self.is_due.notified().await;
        }
    }

    async fn answer_enquire(self: Arc<Self>, _: NodeId, _: Enquire) -> Result<Holdings, Refusal> {
        let is_announced = !self.is_behind.load(Ordering::SeqCst) || self.announce().is_ok();
        let collections = Some(self.rendezvous.own_extent(Topic::Collections));
        Ok(Holdings { documents: is_announced.then(|| self.digests()), collections })
    }

    fn digests(&self) -> Digests {
        // Not in the middle of an announcement.
        let _last = self.last.lock();
        Digests {
            directory: self.rendezvous.own_digest(Topic::DocumentDirectory),
            segments: self.rendezvous.own_digest(Topic::Segments),
            rosters: self.rendezvous.own_digest(Topic::Rosters),
        }
    }

    /// Announces for the last time, and has the checkpoint say so.
    pub(crate) async fn close(&self) -> Result<(), StoreError> {
        self.announce()?;
        self.is_closed.store(true, Ordering::SeqCst);
        self.checkpointer.close(self.digests());
        self.confirm().await?;
        self.checkpointer.settle().await;
        Ok(())
    }

    /// Has every record written again, as when a holder has one from after this node's backup.
    pub(crate) fn start_over(&self) {
        *self.last.lock() = None;
        self.is_due.notify_one();
    }

    /// Announces what is stored now, and returns whether the holders have it.
    pub async fn confirm(&self) -> Result<bool, StoreError> {
        self.announce()?;
        let own = |topic| {
            self.rendezvous.own_slots(topic).0.into_iter().map(move |slot| (topic, Prefix::default(), slot))
        };
        let list = (Topic::Segments, self.slot().place(), self.slot());
        let slots = Vec::from_iter(own(Topic::DocumentDirectory).chain(own(Topic::Rosters)).chain([list]));
        Ok(self.rendezvous.settle(&self.rendezvous.announced(slots)).await? == ReplicationStatus::Confirmed)
    }

    /// Waits until this node has begun to list public documents more than so many times, and returns how often.
    pub async fn appeared(&self, seen: u64) -> u64 {
        let appearances = || self.appearances.load(Ordering::Relaxed);
        self.appeared.until(|| appearances() > seen).await;
        appearances()
    }

    fn slot(&self) -> Slot {
        Slot(self.id.0)
    }

    fn announce(&self) -> Result<(), StoreError> {
        let mut last = self.last.lock();
        if self.is_closed.load(Ordering::SeqCst) {
            return Ok(());
        }
        self.is_behind.store(false, Ordering::SeqCst);
        let earlier = last.take();
        let recent = earlier.as_ref().filter(|(_, since)| since.elapsed() < DIRECTORY_LIFETIME);
        let since = recent.map_or_else(Instant::now, |&(_, since)| since);
        let present = self.survey(recent.map(|(announced, _)| &announced.directory));
        let earlier = earlier.map(|(announced, _)| announced);
        let written = self.rendezvous.transact(|records| {
            self.write_directory(records, &present, earlier.as_ref());
            self.write_readers(records, &present, earlier.as_ref());
            let is_new = match &earlier {
                Some(earlier) => earlier.segments != present.segments,
                None => !present.segments.is_empty() || self.rendezvous.has_own(Topic::Segments),
            };
            if is_new {
                records.announce(Topic::Segments, self.slot().place(), self.slot(), self.list(&present));
            }
            Ok::<_, StoreError>(())
        });
        written.inspect_err(|_| self.is_behind.store(true, Ordering::SeqCst))?;
        let soon_us = self.clock.now_us().saturating_add(micros(SPREADING));
        let was_listed = earlier.is_some_and(|it| it.segments.iter().any(|&(ends_us, ..)| ends_us > soon_us));
        if !was_listed && !present.segments.is_empty() {
            self.appearances.fetch_add(1, Ordering::Relaxed);
            self.appeared.raise();
        }
        *last = Some((present, since));
        Ok(())
    }

    fn survey(&self, directory: Option<&BTreeMap<Name, Lcm>>) -> Announced {
        let mut present = Announced::default();
        self.documents.coverage(|Covered { readers, ends_us, coverage }| {
            // For the documents that are kept for others, which have no receipt here.
            self.checkpointer.extend(ends_us);
            for &reader in readers.0.iter().filter(|&&reader| reader != self.id) {
                let last_end_us = present.readers.entry(reader).or_default();
                *last_end_us = ends_us.max(*last_end_us);
            }
            if readers.is_public() {
                for (root, lcm) in &coverage.roots {
                    let earlier =
                        || directory.and_then(|directory| directory.get(root).cloned()).unwrap_or_default();
                    present.directory.entry(*root).or_insert_with(earlier).absorb(lcm);
                }
                present.segments.push((ends_us, coverage.summary.clone(), coverage.values.clone()));
            }
        });
        present
    }

    fn write_directory(
        &self,
        records: &mut Transaction<'_>,
        present: &Announced,
        earlier: Option<&Announced>,
    ) {
        let topic = Topic::DocumentDirectory;
        for slot in self.rendezvous.own_slots(topic).0 {
            if slot.name().is_none_or(|root| !present.directory.contains_key(&root)) {
                records.announce_expiring(topic, Prefix::default(), slot, None);
            }
        }
        for (root, lcm) in &present.directory {
            if earlier.and_then(|earlier| earlier.directory.get(root)) != Some(lcm) {
                records.announce(topic, Prefix::default(), Slot::of_name(Some(*root)), encode(lcm));
            }
        }
    }

    fn write_readers(&self, records: &mut Transaction<'_>, present: &Announced, earlier: Option<&Announced>) {
        let topic = Topic::Rosters;
        for slot in self.rendezvous.own_slots(topic).0 {
            if slot.reader().is_some_and(|reader| !present.readers.contains_key(&reader)) {
                records.announce_expiring(topic, Prefix::default(), slot, None);
            }
        }
        for (&reader, &ends_us) in &present.readers {
            if earlier.and_then(|earlier| earlier.readers.get(&reader)) == Some(&ends_us) {
                continue;
            }
            let slot = Slot::of_reader(reader);
            match self.lifetime_us(ends_us) {
                Some(lifetime_us) => {
                    records.announce_for(lifetime_us, topic, Prefix::default(), slot, Some(Bytes::new()))
                }
                None => records.announce(topic, Prefix::default(), slot, Bytes::new()),
            }
        }
    }

    fn lifetime_us(&self, ends_us: u64) -> Option<u64> {
        (ends_us != u64::MAX).then(|| ends_us.saturating_sub(self.clock.now_us()))
    }

    fn list(&self, present: &Announced) -> Bytes {
        let mut by_size =
            Vec::from_iter(present.segments.iter().map(|segment| (encode(segment).len(), segment)));
        by_size.sort_by_key(|&(bytes, _)| bytes);
        let mut list = Vec::new();
        let mut room = LIST_BYTES_MAX - FOLDED_BYTES_MAX;
        let mut folded: Option<(u64, Summary)> = None;
        for (bytes, (ends_us, summary, values)) in by_size {
            if let Some(left) = room.checked_sub(bytes) {
                room = left;
                list.push((*ends_us, summary.clone(), values.clone()));
            } else {
                let (last_end_us, all) = folded.get_or_insert_default();
                *last_end_us = (*ends_us).max(*last_end_us);
                all.absorb(summary);
            }
        }
        list.extend(folded.map(|(ends_us, summary)| (ends_us, summary, ValueFilter::Unknown)));
        let describe = |(ends_us, summary, values)| SegmentSummary {
            lifetime_us: self.lifetime_us(ends_us),
            summary,
            values,
        };
        encode(&Vec::from_iter(list.into_iter().map(describe)))
    }
}
