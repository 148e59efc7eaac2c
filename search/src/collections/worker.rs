//! Indexing parts: those of others if this node is a worker, and its own that no worker takes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use netx_rendezvous::{CallError, StoreError};
use netx_schemas::{
    NodeId,
    call::Refusal,
    collections::{Bundle, Claim, Finish, Notice, PartId, Section},
    encode,
    shard::{Prefix, Topic},
};
use netx_xpath::Limits;
use tokio::time::sleep;

use super::{Collections, Part, owner::LEASE, part};

/// While all that is unfinished is leased to others, it asks this often whether one of them has died.
const ASKING_INTERVAL: Duration = Duration::from_secs(1);

const CLAIMED_MAX: usize = 1024;

impl Collections {
    pub(super) fn announce_worker(&self) -> Result<(), StoreError> {
        let (topic, place, slot) = (Topic::Collections, Prefix::default(), Notice::WORKER);
        let notice = self.worker.clone().map(|labels| encode(&Notice::Worker(labels)));
        if self.rendezvous.own_body(topic, slot)? != notice {
            self.rendezvous.transact(|rows| {
                match notice {
                    Some(body) => rows.announce(topic, place, slot, body),
                    None => rows.announce_fading(topic, place, slot, None),
                }
                Ok::<_, StoreError>(())
            })?;
        }
        Ok(())
    }

    pub(super) async fn keep_working(self: Arc<Self>) {
        self.join_in().caught_up().await;
        // Parts that this node cannot index, which are left to others.
        let mut declined = BTreeSet::new();
        loop {
            self.changed.until(|| !self.unindexed(&declined).is_empty()).await;
            let mut has_worked = false;
            for (owner, mut parts) in self.unindexed(&declined) {
                parts.retain(|part| {
                    owner != self.overlay.id || self.worker.is_some() || self.is_left_to_owner(&part.offer)
                });
                let Some(part) = self.claim(owner, parts).await else { continue };
                match self.work_under_lease(&part).await {
                    Ok(()) => has_worked = true,
                    Err(CallError::Refused(Refusal::Invalid(cause))) if owner != self.overlay.id => {
                        tracing::warn!(cause, ?owner, "a part is left to others");
                        declined.insert(part.id);
                    }
                    Err(error) => tracing::warn!(%error, ?owner, "cannot index a part"),
                }
            }
            if !has_worked {
                sleep(ASKING_INTERVAL).await;
            }
        }
    }

    /// The parts that this node might index, by owner.
    fn unindexed(&self, declined: &BTreeSet<PartId>) -> BTreeMap<NodeId, Vec<Part>> {
        let mut by_owner: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for part in self.known_parts(|offer| offer.index.is_none()) {
            let is_wanted = self.worker.as_ref().is_some_and(|labels| part.offer.has(labels))
                && !declined.contains(&part.id)
                && !self.node.shuns(part.owner);
            if is_wanted || part.owner == self.overlay.id {
                by_owner.entry(part.owner).or_default().push(part);
            }
        }
        by_owner
    }

    async fn claim(&self, owner: NodeId, parts: Vec<Part>) -> Option<Part> {
        if parts.is_empty() || self.overlay.is_absent(owner) {
            return None;
        }
        let claim = Claim(parts.iter().take(CLAIMED_MAX).map(|part| part.id).collect());
        let granted = self.overlay.call(owner, &claim).await.ok()??;
        parts.into_iter().find(|part| part.id == granted)
    }

    async fn work_under_lease(&self, part: &Part) -> Result<(), CallError> {
        // A lease that is lost only wastes work: the owner takes one index for each part.
        let renew = async {
            loop {
                sleep(LEASE / 3).await;
                self.overlay.call(part.owner, &Claim(vec![part.id])).await.ok();
            }
        };
        tokio::select! {
            biased;
            outcome = self.work(part) => outcome,
            never = renew => never,
        }
    }

    async fn work(&self, &Part { id, owner, ref offer, .. }: &Part) -> Result<(), CallError> {
        let is_own = owner == self.overlay.id;
        let built = match self.held(id).and_then(|held| held.offer.index) {
            Some((bundle, _)) => bundle,
            None => {
                self.overlay.store.check_room(offer.records.bytes).map_err(Refusal::from)?;
                let records = self.pull(owner, (id, Section::Records), offer.records).await?;
                tracing::debug!(?owner, documents = offer.documents, "indexing a part");
                // This node's own were within the limits of their day.
                let unbounded =
                    Limits { document_bytes_max: usize::MAX, depth_max: usize::MAX, ..self.limits };
                let (limits, read) = (if is_own { unbounded } else { self.limits }, records.clone());
                let index = self.overlay.aside.turn().await.run(move || part::index(&read, &limits)).await;
                let index =
                    index.ok_or(CallError::Unanswered)?.map_err(|it| Refusal::Invalid(it.to_string()))?;
                let sections = (if is_own { &[][..] } else { &records }, &index[..]);
                self.shelve((owner, (**offer).clone()), sections, |_| ()).map_err(Refusal::from)?;
                Bundle::of(&index)
            }
        };
        if is_own { Ok(()) } else { self.overlay.call(owner, &Finish(id, built)).await }
    }
}
