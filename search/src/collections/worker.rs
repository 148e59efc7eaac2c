//! Indexing segments: those of others if this node is a worker, and its own that no worker takes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use netx_rendezvous::CallError;
use netx_schemas::{
    NodeId,
    call::Refusal,
    collections::{Claim, Finish, Indexes, Notice, Section, SegmentId},
    encode,
    shard::{Prefix, Topic},
};
use netx_store::{
    PagedFile, StoreError,
    segment::{Records, stored_limits},
};
use tokio::time::sleep;

use super::{CatalogEntry, Collections, files, owner::LEASE};

/// While all that is unfinished is leased to others, it asks this often whether one of them has died.
const ASKING_INTERVAL: Duration = Duration::from_secs(1);

const CLAIMED_MAX: usize = 1024;

impl Collections {
    pub(super) fn announce_worker(&self) -> Result<(), StoreError> {
        let topic = Topic::Collections;
        let place = Prefix::default();
        let slot = Notice::WORKER;
        let notice = self.worker.clone().map(|labels| encode(&Notice::Worker(labels)));
        if self.rendezvous.own_body(topic, slot)? != notice {
            self.rendezvous.transact(|rows| {
                match notice {
                    Some(body) => rows.announce(topic, place, slot, body),
                    None => rows.announce_expiring(topic, place, slot, None),
                }
                Ok::<_, StoreError>(())
            })?;
        }
        Ok(())
    }

    pub(super) async fn keep_working(self: Arc<Self>) {
        self.follow_catalog().caught_up().await;
        // Segments that this node cannot index, which are left to others.
        let mut declined = BTreeSet::new();
        loop {
            self.changed.until(|| !self.unindexed(&declined).is_empty()).await;
            let mut has_worked = false;
            for (owner, mut segments) in self.unindexed(&declined) {
                segments.retain(|segment| {
                    owner != self.id || self.worker.is_some() || self.is_left_to_owner(&segment.manifest)
                });
                let Some(segment) = self.claim(owner, segments).await else { continue };
                match self.work_under_lease(&segment).await {
                    Ok(()) => has_worked = true,
                    Err(CallError::Refused(Refusal::Invalid(cause))) if owner != self.id => {
                        tracing::warn!(cause, ?owner, "a segment is left to others");
                        declined.insert(segment.id);
                    }
                    Err(error) => tracing::warn!(%error, ?owner, "cannot index a segment"),
                }
            }
            if !has_worked {
                sleep(ASKING_INTERVAL).await;
            }
        }
    }

    /// The segments that this node might index, by owner.
    fn unindexed(&self, declined: &BTreeSet<SegmentId>) -> BTreeMap<NodeId, Vec<CatalogEntry>> {
        let mut by_owner: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for segment in self.known_segments(|manifest| manifest.indexes.is_none()) {
            let is_wanted = self.worker.as_ref().is_some_and(|labels| segment.manifest.has(labels))
                && self.rpc.own_entitlement().is_unlimited()
                && !declined.contains(&segment.id)
                && !self.node.shuns(segment.owner);
            if (is_wanted || segment.owner == self.id) && !self.is_damaged(segment.id) {
                by_owner.entry(segment.owner).or_default().push(segment);
            }
        }
        by_owner
    }

    async fn claim(&self, owner: NodeId, segments: Vec<CatalogEntry>) -> Option<CatalogEntry> {
        if segments.is_empty() || self.rpc.is_absent(owner) {
            return None;
        }
        let claim = Claim(segments.iter().take(CLAIMED_MAX).map(|segment| segment.id).collect());
        let granted = self.rpc.call(owner, &claim).await.ok()??;
        segments.into_iter().find(|segment| segment.id == granted)
    }

    async fn work_under_lease(&self, segment: &CatalogEntry) -> Result<(), CallError> {
        // A lease that is lost only wastes work: the owner takes one index for each segment.
        let renew = async {
            loop {
                sleep(LEASE / 3).await;
                self.rpc.call(segment.owner, &Claim(vec![segment.id])).await.ok();
            }
        };
        tokio::select! {
            biased;
            outcome = self.work(segment) => outcome,
            never = renew => never,
        }
    }

    async fn work(
        &self,
        &CatalogEntry { id, owner, ref manifest, .. }: &CatalogEntry,
    ) -> Result<(), CallError> {
        let is_own = owner == self.id;
        if self.held(id).is_none_or(|held| held.manifest.indexes.is_none()) {
            self.store.check_room(manifest.records.bytes).map_err(Refusal::from)?;
            let (fetched, records) = match self.held(id) {
                Some(held) => (None, held.segment.records.clone()),
                None if manifest.document_bytes > self.page_bytes_max() as u64 => {
                    return Err(Refusal::Invalid("the segment is past the limit on its size".into()).into());
                }
                None => {
                    let file = self.pull(owner, id, Section::Records, manifest.records).await?;
                    (
                        Some(file.clone()),
                        Records::new(PagedFile::in_memory(file).bounded(self.page_bytes_max())),
                    )
                }
            };
            tracing::debug!(?owner, documents = manifest.documents, "indexing a segment");
            let limits = if is_own { stored_limits() } else { self.limits };
            let described = manifest.clone();
            let cores = self.cores;
            let index = self
                .blocking
                .permit()
                .await
                .run(move || files::index(&records, &described, &limits, cores))
                .await;
            let index = index.ok_or(CallError::Unanswered)?.map_err(|it| Refusal::Invalid(it.to_string()))?;
            self.store_segment(owner, (**manifest).clone(), fetched, Some(index))
                .await
                .map_err(Refusal::from)?;
        }
        match self.held(id).and_then(|held| held.manifest.indexes.clone()).filter(|_| !is_own) {
            Some(Indexes { signatures, words, .. }) => {
                self.rpc.call(owner, &Finish { segment: id, signatures, words }).await
            }
            None => Ok(()),
        }
    }
}
