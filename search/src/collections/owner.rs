//! Adding to this node's collections and withdrawing them, and leasing their segments to workers.
//!
//! A worker must reach the owner for a segment's documents anyway, so the owner grants leases, and two workers
//! never race for one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use netx_rendezvous::Usage;
use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    collections::{Bundle, Claim, Finish, Item, Labels, Manifest, Section, SegmentId},
};
use netx_store::{Batch, StoreError, Table, micros};
use netx_xpath::{Document, DocumentError, Limits};
use tokio::{task::yield_now, time::Instant};

use super::{CollectionError, Collections, SegmentSize, segment};

pub(super) const NAME_BYTES_MAX: usize = 255;
pub(super) const LABELS_BYTES_MAX: usize = 4096;

/// A lease ends this long after it was last renewed, and however often, after the second.
pub(super) const LEASE: Duration = Duration::from_secs(6);
const TENURE_MAX: Duration = Duration::from_secs(600);

const ROWS_DELETED_AT_ONCE: usize = 4096;

/// What became of some documents.
#[derive(Debug, Default)]
pub struct Added {
    /// How many are now in the collection, and were not.
    pub new: u64,
    /// How many were in it already.
    pub known: u64,
    /// The rest, each with its place among those given.
    pub refused: Vec<(usize, DocumentError)>,
}

struct Lease {
    worker: NodeId,
    began: Instant,
    renewed: Instant,
}

#[derive(Default)]
pub(super) struct Leases {
    by_segment: BTreeMap<SegmentId, Lease>,
    last_asked: BTreeMap<NodeId, Instant>,
}

impl Leases {
    /// A worker's own lease comes first. One that has had a segment for too long does not get it again.
    fn grant(&mut self, worker: NodeId, segments: &[SegmentId]) -> Option<SegmentId> {
        let now = Instant::now();
        let lease = |segment: &SegmentId| self.by_segment.get(segment);
        let is_theirs = |segment: &&_| {
            lease(segment).is_some_and(|it| it.worker == worker && now < it.began + TENURE_MAX)
        };
        let is_free =
            |segment: &&_| lease(segment).is_none_or(|it| it.worker != worker && now > it.renewed + LEASE);
        let &segment = segments.iter().find(is_theirs).or_else(|| segments.iter().find(is_free))?;
        let began = lease(&segment).filter(|it| it.worker == worker).map_or(now, |it| it.began);
        self.by_segment.insert(segment, Lease { worker, began, renewed: now });
        self.last_asked.insert(worker, now);
        Some(segment)
    }
}

/// A row of [`Table::Collected`] begins with this.
fn prefix(collection: &str) -> [u8; 16] {
    let hash = blake3::hash(collection.as_bytes());
    std::array::from_fn(|i| hash.as_bytes()[i])
}

/// Documents that are new to a collection, and sound, with their ids.
struct Sifted {
    items: Vec<Item>,
    ids: BTreeSet<DocumentId>,
    refused: Vec<(usize, DocumentError)>,
}

fn sift(fresh: Vec<(usize, DocumentId, Item)>, limits: &Limits) -> Sifted {
    let mut sifted =
        Sifted { items: Default::default(), ids: Default::default(), refused: Default::default() };
    for (place, id, item) in fresh {
        match Document::parse(&item.bytes, limits) {
            Ok(_) => sifted.items.extend(sifted.ids.insert(id).then_some(item)),
            Err(error) => sifted.refused.push((place, error)),
        }
    }
    sifted
}

impl Collections {
    /// Adds documents to a collection of this node's, as one or more segments. It ends when those are on disk
    /// and offered, which is before they are indexed.
    pub async fn add(
        self: &Arc<Self>,
        name: &str,
        meta: &Labels,
        items: Vec<Item>,
    ) -> Result<Added, CollectionError> {
        if !(1..=NAME_BYTES_MAX).contains(&name.len()) || name.chars().any(char::is_control) {
            return Err(CollectionError::BadName);
        }
        if meta.iter().map(|(key, value)| key.len() + value.len() + 2).sum::<usize>() > LABELS_BYTES_MAX {
            return Err(CollectionError::LabelsTooLarge);
        }
        self.follow_catalog();
        let _adding = self.adding.lock().await;
        let count = items.len();
        let mut added = Added::default();
        let mut items = items.into_iter().enumerate();
        while items.len() > 0 {
            let mut fresh = Vec::new();
            let mut size = SegmentSize::default();
            while !size.is_full()
                && let Some((place, item)) = items.next()
            {
                let id = DocumentId::of(&item.bytes);
                if !self.is_collected(name, id)? {
                    size.add(&item.bytes, item.source.as_deref());
                    fresh.push((place, id, item));
                }
                tokio::task::coop::consume_budget().await;
            }
            let limits = self.limits;
            let sifted = self.blocking.permit().await.run(move || sift(fresh, &limits)).await;
            let mut sifted = sifted.ok_or_else(|| StoreError::Failed("the node is stopping".into()))?;
            added.new += sifted.items.len() as u64;
            added.refused.append(&mut sifted.refused);
            self.manifest(name, meta, sifted).await?;
        }
        added.known = (count - added.refused.len()) as u64 - added.new;
        Ok(added)
    }

    /// A row counts only while its segment is here, so a removal that is cut short hides nothing from a later add.
    fn is_collected(&self, name: &str, id: DocumentId) -> Result<bool, StoreError> {
        let segment = self.store.load(Table::Collected, &[&prefix(name)[..], &id.0].concat())?;
        Ok(segment.is_some_and(|segment| self.local.lock().contains_key(&segment)))
    }

    async fn manifest(
        &self,
        name: &str,
        meta: &Labels,
        Sifted { items, ids, .. }: Sifted,
    ) -> Result<(), CollectionError> {
        if items.is_empty() {
            return Ok(());
        }
        let own = self.id;
        let records = segment::pack(&items);
        let documents = items.len() as u32;
        drop(items);
        self.accounts.check(own, Usage { profiles: 0, bytes: 2 * LABELS_BYTES_MAX as u64 })?;
        let collection = name.into();
        let meta = meta.clone();
        let added_us = self.clock.now_us();
        let manifest =
            Manifest { collection, meta, added_us, documents, records: Bundle::of(&records), index: None };
        let segment = manifest.segment(own);
        let prefix = prefix(name);
        let announced = self.store_segment((own, manifest), (&records, &[]), |rows| {
            ids.iter().for_each(|id| rows.put(Table::Collected, [&prefix[..], &id.0].concat(), &segment));
        })?;
        self.rendezvous.settle(&announced).await?;
        Ok(())
    }

    /// Withdraws a collection of this node's. Its other holders then delete their copies.
    pub async fn remove(self: &Arc<Self>, name: &str) -> Result<(), CollectionError> {
        let segments = self.segments(|manifest| manifest.collection == name).await;
        let _adding = self.adding.lock().await;
        let own = self.known_segments(|manifest| manifest.collection == name).into_iter();
        let discard = |segment: super::Segment| (segment.owner == self.id).then(|| self.discard(segment.id));
        let withdrawn = own.filter_map(discard).collect::<Result<Vec<_>, _>>()?;
        if withdrawn.is_empty() {
            return Err(if segments.is_empty() {
                CollectionError::Unknown
            } else {
                CollectionError::NotOwner
            }(name.into()));
        }
        for announced in withdrawn {
            self.rendezvous.settle(&announced).await?;
        }
        let store = &self.store;
        let mut from = Vec::new();
        loop {
            let mut batch = Batch::default();
            for row in store.raw_rows(Table::Collected, &prefix(name), &from).take(ROWS_DELETED_AT_ONCE) {
                batch.delete(Table::Collected, row?.0);
            }
            let Some((_, last, _)) = batch.changes.last() else { return Ok(()) };
            from = last[16..].to_vec();
            store.commit(batch)?;
            yield_now().await;
        }
    }

    fn unfinished(&self, segment: SegmentId) -> Option<Arc<Manifest>> {
        self.held(segment)
            .filter(|held| held.owner == self.id && held.manifest.index.is_none())
            .map(|it| it.manifest)
    }

    /// Whether no worker is about to take a segment of this node's, as far as can be told.
    pub(super) fn is_left_to_owner(&self, manifest: &Manifest) -> bool {
        let is_new = self.clock.now_us().saturating_sub(manifest.added_us) < micros(LEASE);
        let workers = self.catalog.lock().workers(manifest);
        let leases = self.leases.lock();
        let is_coming =
            |worker| is_new || leases.last_asked.get(worker).is_some_and(|at| at.elapsed() < LEASE);
        !workers.iter().any(|worker| *worker != self.id && is_coming(worker))
    }

    pub(super) async fn answer_claim(
        self: Arc<Self>,
        from: NodeId,
        Claim(mut segments): Claim,
    ) -> Result<Option<SegmentId>, Refusal> {
        if self.node.shuns(from) {
            return Ok(None);
        }
        segments.retain(|&segment| self.unfinished(segment).is_some());
        let mut leases = self.leases.lock();
        leases.by_segment.retain(|&segment, lease| {
            // The owner is the last resort, so its tenure has no end.
            self.unfinished(segment).is_some() && (lease.worker != from || from != self.id)
        });
        Ok(leases.grant(from, &segments))
    }

    pub(super) async fn answer_finish(
        self: Arc<Self>,
        from: NodeId,
        Finish(segment, bundle): Finish,
    ) -> Result<(), Refusal> {
        let is_theirs = self.leases.lock().by_segment.get(&segment).is_some_and(|lease| lease.worker == from);
        let manifest = self.unfinished(segment).filter(|_| is_theirs);
        let manifest =
            manifest.ok_or_else(|| Refusal::Invalid("the lease on that segment is another's".into()))?;
        let index = self.pull(from, (segment, Section::Index), bundle).await;
        let index = index.map_err(|error| Refusal::Unable(format!("cannot fetch the index: {error}")))?;
        self.note_holder(segment, from);
        self.store_segment((self.id, (*manifest).clone()), (&[], &index), |_| ())?;
        Ok(())
    }
}
