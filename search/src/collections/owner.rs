//! Withdrawing this node's collections, and leasing their segments to workers.
//!
//! A worker must reach the owner for a segment's documents anyway, so the owner grants leases, and two workers
//! never race for one.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use netx_schemas::{
    NodeId,
    call::Refusal,
    collections::{Claim, Finish, Manifest, SegmentId},
};
use netx_store::micros;
use tokio::time::Instant;

use super::{CollectionError, Collections};

/// A lease ends this long after it was last renewed, and however often, after the second.
pub(super) const LEASE: Duration = Duration::from_secs(6);
const TENURE_MAX: Duration = Duration::from_secs(600);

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

impl Collections {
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
