//! Keeping each finished segment on two nodes, copying segments on request, and dropping those that were withdrawn.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use netx_rendezvous::{CallError, Role};
use netx_schemas::{
    NodeId, Point,
    call::{Ping, Refusal},
    collections::{Replicate, Section, SegmentId},
    membership::Right,
};
use netx_store::StoreError;
use tokio::time::{Instant, sleep, timeout};

use super::{CatalogEntry, CollectionError, Collections, removal::Removals};

const ROUND: Duration = Duration::from_secs(2);
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// A holder is replaced after this long away, so that a restart does not move a whole archive.
const ABSENCE_MAX: Duration = Duration::from_secs(60);

/// A segment of which the catalog has no word is dropped after this long, if its owner is there to announce it.
const UNHEARD_OF_MAX: Duration = Duration::from_secs(600);

/// A node that would not keep a segment is asked for none for this long.
const REFUSAL_REMEMBERED: Duration = Duration::from_secs(60);

/// How long a node that is asked to keep a segment waits for the catalog to show it finished.
const NOTICE_WAIT: Duration = Duration::from_secs(5);

/// Since when each thing has been so.
#[derive(Default)]
struct Watch {
    pinged: Option<Instant>,
    absent: BTreeMap<NodeId, Instant>,
    unheard_of: BTreeMap<SegmentId, Instant>,
    refusing: BTreeMap<NodeId, Instant>,
    removals: Removals,
}

impl Collections {
    pub(super) async fn tend_copies(self: Arc<Self>) {
        self.follow_catalog().caught_up().await;
        let mut watch = Watch::default();
        loop {
            if let Err(error) = self.drop_withdrawn(&mut watch) {
                tracing::error!(%error, "cannot drop a withdrawn segment");
            }
            if let Err(error) = self.follow_removals().and(self.purge(&mut watch.removals).await) {
                tracing::error!(%error, "cannot delete documents that were removed from a collection");
            }
            self.replace_damaged().await;
            self.restore_copies(&mut watch).await;
            sleep(ROUND).await;
        }
    }

    fn drop_withdrawn(&self, watch: &mut Watch) -> Result<(), StoreError> {
        let own = self.id;
        let is_cut_off = self.rpc.is_cut_off();
        let present = self.rpc.members_where(|is_absent| !is_absent);
        let mut doomed = Vec::new();
        let earlier = std::mem::take(&mut watch.unheard_of);
        {
            let local = self.local.lock();
            let mut catalog = self.catalog.lock();
            if !is_cut_off {
                catalog.sweep(self.clock.now_us());
            }
            // What a node announced after the backup that it now runs from.
            doomed.extend(catalog.claimed_by(own).into_iter().filter(|segment| !local.contains_key(segment)));
            for (&id, held) in local.iter().filter(|(_, held)| held.owner != own) {
                let is_withdrawn = match catalog.is_announced(id, held.owner) {
                    Some(is_announced) => !is_announced,
                    None if is_cut_off => false,
                    None => {
                        let patience = if present.contains(&held.owner) {
                            UNHEARD_OF_MAX
                        } else {
                            UNHEARD_OF_MAX.max(self.settings.retention)
                        };
                        let since = earlier.get(&id).copied().unwrap_or_else(Instant::now);
                        watch.unheard_of.entry(id).or_insert(since).elapsed() > patience
                    }
                };
                let may_hold = self.rpc.own_entitlement().reads_all();
                doomed
                    .extend((is_withdrawn || !may_hold || self.rpc.role(held.owner).is_gone()).then_some(id));
            }
        }
        doomed.into_iter().try_for_each(|segment| self.discard(segment).map(drop))
    }

    /// Copies each damaged segment again from another holder. Until one answers, what can be read of it is served.
    async fn replace_damaged(&self) {
        if !self.local.lock().values().any(|held| held.segment.is_damaged()) {
            return;
        }
        for segment in self.known_segments(|manifest| manifest.indexes.is_some()) {
            let sources =
                segment.holders.iter().filter(|&&holder| holder != self.id && !self.rpc.is_absent(holder));
            for &source in sources {
                if self.is_damaged(segment.id) && self.copy(&segment, source).await.is_ok() {
                    tracing::warn!(?source, "a damaged segment of a collection has been copied again");
                }
            }
        }
    }

    async fn restore_copies(&self, watch: &mut Watch) {
        let own = self.id;
        let mut segments = self.known_segments(|_| true);
        segments.retain(|segment| segment.holders.contains(&own));
        let partners: BTreeSet<_> = segments.iter().flat_map(|segment| segment.holders.clone()).collect();
        if watch.pinged.is_none_or(|last| last.elapsed() >= PING_INTERVAL) {
            watch.pinged = Some(Instant::now());
            let present = partners.iter().filter(|&&partner| !self.rpc.is_absent(partner));
            join_all(present.map(|&partner| self.rpc.call(partner, &Ping))).await;
        }
        let absent = partners.into_iter().filter(|&partner| self.rpc.is_absent(partner));
        watch.absent =
            absent.map(|it| (it, watch.absent.get(&it).copied().unwrap_or_else(Instant::now))).collect();
        watch.refusing.retain(|_, since| since.elapsed() < REFUSAL_REMEMBERED);

        let counts =
            |holder: &NodeId| watch.absent.get(holder).is_none_or(|since| since.elapsed() < ABSENCE_MAX);
        for segment in segments
            .iter()
            .filter(|segment| segment.holders.iter().filter(|holder| counts(holder)).count() < 2)
        {
            let Some(keeper) = self.keeper_for(segment, &watch.refusing) else { continue };
            match self.rpc.call(keeper, &Replicate(segment.id)).await {
                Ok(()) => self.note_holder(segment.id, keeper),
                Err(error) => {
                    tracing::debug!(%error, ?keeper, "a node takes no copy of a segment");
                    watch.refusing.insert(keeper, Instant::now());
                }
            }
        }
    }

    /// A worker if there is one, and otherwise any node that holds shards. Nearness to the segment spreads the load.
    fn keeper_for(&self, segment: &CatalogEntry, refusing: &BTreeMap<NodeId, Instant>) -> Option<NodeId> {
        let workers = self.catalog.lock().workers(&segment.manifest);
        let point = Point::of(&segment.id.0);
        let members = self.rpc.members_where(|is_absent| !is_absent).into_iter();
        let willing =
            members.filter(|&node| self.rpc.role(node) == Role::Holder).chain(workers.iter().copied());
        willing
            .filter(|node| {
                self.rpc.entitlements.of(*node).is_unlimited()
                    && !segment.holders.contains(node)
                    && !refusing.contains_key(node)
                    && !self.rpc.is_absent(*node)
            })
            .min_by_key(|node| (!workers.contains(node), point.distance(node.point())))
    }

    pub(super) fn note_holder(&self, segment: SegmentId, holder: NodeId) {
        let kept_until_us = self.clock.now_us().saturating_add(self.settings.retention_us());
        self.catalog.lock().note_holder(segment, holder, kept_until_us);
    }

    pub(super) async fn answer_replicate(
        self: Arc<Self>,
        from: NodeId,
        Replicate(id): Replicate,
    ) -> Result<(), Refusal> {
        self.follow_catalog();
        let find = || {
            self.known_segments(|manifest| manifest.indexes.is_some())
                .into_iter()
                .find(|segment| segment.id == id)
        };
        timeout(NOTICE_WAIT, self.changed.until(|| find().is_some())).await.ok();
        let segment = find().filter(|segment| !self.node.shuns(segment.owner));
        let segment = segment.ok_or_else(|| Refusal::Unable("it knows no such finished segment".into()))?;
        let _copying = self.copying.lock().await;
        let quota = self.settings.quotas.index_bytes_max;
        let theirs =
            |held: &Arc<super::Held>| if held.owner == segment.owner { held.manifest.bytes() } else { 0 };
        let bytes =
            self.local.lock().values().map(theirs).fold(segment.manifest.bytes(), u64::saturating_add);
        if self.worker.is_none() && bytes > quota {
            return Err(Refusal::Unable(format!(
                "it keeps at most {quota} bytes of one member's collections"
            )));
        }
        self.copy(&segment, from).await.map_err(|error| Refusal::Unable(error.to_string()))
    }

    async fn copy(
        &self,
        &CatalogEntry { id, owner, ref manifest, .. }: &CatalogEntry,
        source: NodeId,
    ) -> Result<(), CallError> {
        let Some(indexes) =
            manifest.indexes.as_ref().filter(|_| self.held(id).is_none() || self.is_damaged(id))
        else {
            return Ok(());
        };
        self.store.check_room(manifest.bytes()).map_err(Refusal::from)?;
        let records = self.pull(source, id, Section::Records, manifest.records).await?;
        let index = self.pull_index(source, id, [indexes.signatures, indexes.words]).await?;
        self.store_segment(owner, (**manifest).clone(), Some(records), Some(index))
            .await
            .map_err(Refusal::from)?;
        Ok(self.store.sync().await.map_err(Refusal::from)?)
    }

    /// Copies the finished segments of the collections with a name, so that this node searches them itself.
    pub async fn fetch(self: &Arc<Self>, name: &str) -> Result<(), CollectionError> {
        self.rpc.own_entitlement().require_all(Right::Read)?;
        let (segments, completeness) = self.named(name).await?;
        let mut missed = 0;
        for segment in segments.iter().filter(|segment| !segment.holders.contains(&self.id)) {
            self.store.check_room(segment.manifest.bytes())?;
            let mut sources = segment.holders.iter().filter(|&&holder| !self.rpc.is_absent(holder));
            loop {
                let Some(&source) = sources.next() else { break missed += 1 };
                if self.copy(segment, source).await.is_ok() {
                    break;
                }
            }
        }
        if missed == 0 { completeness } else { Err(CollectionError::Unreachable(missed)) }
    }
}
