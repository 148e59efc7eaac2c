//! Adding to this node's collections and withdrawing them, and leasing their segments to workers.
//!
//! A worker must reach the owner for a segment's documents anyway, so the owner grants leases, and two workers
//! never race for one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use netx_rendezvous::{Denied, Entitlement, Usage};
use netx_schemas::{
    DocumentId, NodeId,
    call::Refusal,
    collections::{Claim, FileDigest, Finish, Labels, Manifest, SegmentId},
    membership::Right,
};
use netx_store::{StoreError, UnlessDamaged, micros};
use netx_xpath::{Document, DocumentError, Limits};
use tokio::time::Instant;

use super::{CollectionError, Collections, Held, Item, SegmentSize, files};

pub(super) const NAME_BYTES_MAX: usize = 255;
pub(super) const LABELS_BYTES_MAX: usize = 4096;

/// A lease ends this long after it was last renewed, and however often, after the second.
pub(super) const LEASE: Duration = Duration::from_secs(6);
const TENURE_MAX: Duration = Duration::from_secs(600);

/// With its labels and its summary.
const MANIFEST_BYTES_MAX: u64 = 24 << 10;

/// Why a document was left out of a collection.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RecordError {
    /// It is no readable XML, or is past a limit.
    #[error(transparent)]
    Document(#[from] DocumentError),
    /// It is beyond this node's rights.
    #[error(transparent)]
    Denied(#[from] Denied),
}

fn check(bytes: &[u8], limits: &Limits, owner: &Entitlement, now_us: u64) -> Result<(), RecordError> {
    Ok(owner.require_for(Right::Publish, &Document::parse_for_storing(bytes, limits)?, now_us)?)
}

/// What became of some documents.
#[derive(Debug, Default)]
pub struct Added {
    /// How many are now in the collection, and were not.
    pub new: u64,
    /// How many were in it already.
    pub known: u64,
    /// The rest, each with its place among those given.
    pub refused: Vec<(usize, RecordError)>,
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

/// The file of the documents that are sound and new to a collection.
struct Packed {
    records: Bytes,
    documents: u32,
    document_bytes: u64,
    refused: Vec<(usize, RecordError)>,
}

/// `known` are the collection's segments. Each item comes with its place among those given.
fn pack(
    items: Vec<(usize, Item)>,
    known: &[Arc<Held>],
    check: impl Fn(&[u8]) -> Result<(), RecordError>,
) -> Result<Packed, StoreError> {
    let ids = Vec::from_iter(items.iter().map(|(_, item)| DocumentId::of(&item.bytes)));
    let mut new = BTreeSet::from_iter(ids.iter().copied());
    known
        .iter()
        .try_for_each(|held| held.segment.records.remove_known(&mut new).unless_damaged().map(drop))?;
    let mut sound = Vec::new();
    let mut refused = Vec::new();
    for (id, (place, item)) in ids.into_iter().zip(items) {
        match new.contains(&id).then(|| check(&item.bytes)) {
            Some(Ok(())) => sound.extend(new.take(&id).map(|id| (id, item))),
            Some(Err(error)) => refused.push((place, error)),
            None => {}
        }
    }
    let documents = sound.len() as u32;
    let document_bytes = sound.iter().map(|(_, item)| item.bytes.len() as u64).sum();
    Ok(Packed { records: files::pack(sound)?, documents, document_bytes, refused })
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
        self.rpc.own_entitlement().require(Right::Publish)?;
        self.follow_catalog();
        let _adding = self.adding.lock().await;
        let count = items.len();
        let mut added = Added::default();
        let mut items = items.into_iter().enumerate();
        while items.len() > 0 {
            let mut next = Vec::new();
            let mut size = SegmentSize::default();
            while !size.is_full()
                && let Some((place, item)) = items.next()
            {
                size.add(&item.bytes, item.source.as_deref());
                next.push((place, item));
            }
            let is_known = |held: &&Arc<Held>| held.owner == self.id && held.manifest.collection == name;
            let known = Vec::from_iter(self.local.lock().values().filter(is_known).cloned());
            let limits = self.limits;
            let entitlement = self.rpc.own_entitlement();
            let now_us = self.clock.now_us();
            let check = move |bytes: &[u8]| check(bytes, &limits, &entitlement, now_us);
            let mut packed = self.blocking.run(move || pack(next, &known, check)).await?;
            added.new += u64::from(packed.documents);
            added.refused.append(&mut packed.refused);
            if packed.documents > 0 {
                self.offer(name, meta, packed).await?;
            }
        }
        added.known = (count - added.refused.len()) as u64 - added.new;
        Ok(added)
    }

    async fn offer(&self, name: &str, meta: &Labels, packed: Packed) -> Result<(), CollectionError> {
        self.accounts.check(self.id, Usage { profiles: 0, bytes: MANIFEST_BYTES_MAX })?;
        let manifest = Manifest {
            collection: name.into(),
            meta: meta.clone(),
            added_us: self.clock.now_us(),
            documents: packed.documents,
            document_bytes: packed.document_bytes,
            records: FileDigest::of(&packed.records),
            indexes: None,
        };
        let announced = self.store_segment(self.id, manifest, Some(packed.records), None).await?;
        self.node.checkpointer.renew();
        self.rendezvous.settle(&announced).await?;
        self.node.checkpointer.settle().await;
        Ok(())
    }

    /// Withdraws a collection of this node's. Its other holders then delete their copies.
    pub async fn remove(self: &Arc<Self>, name: &str) -> Result<(), CollectionError> {
        let segments = self.segments(|manifest| manifest.collection == name).await;
        let _adding = self.adding.lock().await;
        let own = self.known_segments(|manifest| manifest.collection == name).into_iter();
        let discard =
            |segment: super::CatalogEntry| (segment.owner == self.id).then(|| self.discard(segment.id));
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
        Ok(())
    }

    fn unfinished(&self, segment: SegmentId) -> Option<Arc<Manifest>> {
        self.held(segment)
            .filter(|held| held.owner == self.id && held.manifest.indexes.is_none())
            .map(|it| it.manifest.clone())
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
        if self.node.shuns(from) || from != self.id && !self.rpc.entitlements.of(from).is_unlimited() {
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
        Finish { segment, signatures, words }: Finish,
    ) -> Result<(), Refusal> {
        let is_theirs = self.leases.lock().by_segment.get(&segment).is_some_and(|lease| lease.worker == from);
        let manifest = self.unfinished(segment).filter(|_| is_theirs);
        let manifest =
            manifest.ok_or_else(|| Refusal::Invalid("the lease on that segment is another's".into()))?;
        let index = self.pull_index(from, segment, [signatures, words]).await;
        let index = index.map_err(|error| Refusal::Unable(format!("cannot fetch the index: {error}")))?;
        self.note_holder(segment, from);
        self.store_segment(self.id, (*manifest).clone(), None, Some(index)).await?;
        Ok(())
    }
}
