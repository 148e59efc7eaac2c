//! Keeping each finished part on two nodes, copying parts on request, and dropping those that were withdrawn.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use netx_rendezvous::{CallError, Role, StoreError};
use netx_schemas::{
    NodeId, Point,
    call::{Ping, Refusal},
    collections::{Keep, PartId, Section},
};
use tokio::time::{Instant, sleep, timeout};

use super::{CollectionError, Collections, Part};

const ROUND: Duration = Duration::from_secs(2);
const PING_INTERVAL: Duration = Duration::from_secs(10);

/// A holder is replaced after this long away, so that a restart does not move a whole archive.
const ABSENCE_MAX: Duration = Duration::from_secs(60);

/// A part of which the board has no word is dropped after this long in touch with the overlay.
const UNHEARD_OF_MAX: Duration = Duration::from_secs(600);

/// A node that would not keep a part is asked for none for this long.
const REFUSAL_REMEMBERED: Duration = Duration::from_secs(60);

/// How long a node that is asked to keep a part waits for the board to show it finished.
const NOTICE_WAIT: Duration = Duration::from_secs(5);

/// Since when each thing has been so.
#[derive(Default)]
struct Watch {
    pinged: Option<Instant>,
    absent: BTreeMap<NodeId, Instant>,
    unheard_of: BTreeMap<PartId, Instant>,
    refusing: BTreeMap<NodeId, Instant>,
}

impl Collections {
    pub(super) async fn tend_copies(self: Arc<Self>) {
        self.join_in().caught_up().await;
        let mut watch = Watch::default();
        loop {
            if let Err(error) = self.drop_withdrawn(&mut watch) {
                tracing::error!(%error, "cannot drop a withdrawn part");
            }
            self.restore_copies(&mut watch).await;
            sleep(ROUND).await;
        }
    }

    fn drop_withdrawn(&self, watch: &mut Watch) -> Result<(), StoreError> {
        let (own, is_cut_off) = (self.overlay.id, self.overlay.is_cut_off());
        let (mut doomed, earlier) = (Vec::new(), std::mem::take(&mut watch.unheard_of));
        {
            let (shelf, mut board) = (self.shelf.lock(), self.board.lock());
            if !is_cut_off {
                board.sweep(self.overlay.clock.now_us());
            }
            // What a node announced after the backup that it now runs from.
            doomed.extend(board.claimed_by(own).into_iter().filter(|part| !shelf.contains_key(part)));
            for (&id, held) in shelf.iter().filter(|(_, held)| held.owner != own) {
                let is_withdrawn = match board.is_offered(id, held.owner) {
                    Some(is_offered) => !is_offered,
                    None if is_cut_off => false,
                    None => {
                        let since = earlier.get(&id).copied().unwrap_or_else(Instant::now);
                        watch.unheard_of.entry(id).or_insert(since).elapsed() > UNHEARD_OF_MAX
                    }
                };
                doomed.extend((is_withdrawn || self.overlay.role(held.owner).is_gone()).then_some(id));
            }
        }
        doomed.into_iter().try_for_each(|part| self.discard(part).map(drop))
    }

    async fn restore_copies(&self, watch: &mut Watch) {
        let (own, mut parts) = (self.overlay.id, self.known_parts(|_| true));
        parts.retain(|part| part.holders.contains(&own));
        let partners: BTreeSet<_> = parts.iter().flat_map(|part| part.holders.clone()).collect();
        if watch.pinged.is_none_or(|last| last.elapsed() >= PING_INTERVAL) {
            watch.pinged = Some(Instant::now());
            let present = partners.iter().filter(|&&partner| !self.overlay.is_absent(partner));
            join_all(present.map(|&partner| self.overlay.call(partner, &Ping))).await;
        }
        let absent = partners.into_iter().filter(|&partner| self.overlay.is_absent(partner));
        watch.absent =
            absent.map(|it| (it, watch.absent.get(&it).copied().unwrap_or_else(Instant::now))).collect();
        watch.refusing.retain(|_, since| since.elapsed() < REFUSAL_REMEMBERED);

        let counts =
            |holder: &NodeId| watch.absent.get(holder).is_none_or(|since| since.elapsed() < ABSENCE_MAX);
        for part in
            parts.iter().filter(|part| part.holders.iter().filter(|holder| counts(holder)).count() < 2)
        {
            let Some(keeper) = self.keeper_for(part, &watch.refusing) else { continue };
            match self.overlay.call(keeper, &Keep(part.id)).await {
                Ok(()) => self.note_holder(part.id, keeper),
                Err(error) => {
                    tracing::debug!(%error, ?keeper, "a node takes no copy of a part");
                    watch.refusing.insert(keeper, Instant::now());
                }
            }
        }
    }

    /// A worker if there is one, and otherwise any node that holds shards. Nearness to the part spreads the load.
    fn keeper_for(&self, part: &Part, refusing: &BTreeMap<NodeId, Instant>) -> Option<NodeId> {
        let (workers, point) = (self.board.lock().workers(&part.offer), Point::of(&part.id.0));
        let members = self.overlay.members_where(|is_absent| !is_absent).into_iter();
        let willing =
            members.filter(|&node| self.overlay.role(node) == Role::Holder).chain(workers.iter().copied());
        willing
            .filter(|node| {
                !part.holders.contains(node) && !refusing.contains_key(node) && !self.overlay.is_absent(*node)
            })
            .min_by_key(|node| (!workers.contains(node), point.distance(node.point())))
    }

    pub(super) fn note_holder(&self, part: PartId, holder: NodeId) {
        let kept_until_us = self.overlay.clock.now_us().saturating_add(self.overlay.settings.retention_us());
        self.board.lock().note_holder(part, holder, kept_until_us);
    }

    pub(super) async fn answer_keep(self: Arc<Self>, from: NodeId, Keep(id): Keep) -> Result<(), Refusal> {
        self.join_in();
        let find = || self.known_parts(|offer| offer.index.is_some()).into_iter().find(|part| part.id == id);
        timeout(NOTICE_WAIT, self.changed.until(|| find().is_some())).await.ok();
        let part = find().filter(|part| !self.node.shuns(part.owner));
        let part = part.ok_or_else(|| Refusal::Unable("it knows no such finished part".into()))?;
        let (_copying, quota) = (self.copying.lock().await, self.overlay.settings.quotas.index_bytes_max);
        let theirs = |held: &super::Held| if held.owner == part.owner { held.offer.bytes() } else { 0 };
        let bytes = self.shelf.lock().values().map(theirs).fold(part.offer.bytes(), u64::saturating_add);
        if self.worker.is_none() && bytes > quota {
            return Err(Refusal::Unable(format!(
                "it keeps at most {quota} bytes of one member's collections"
            )));
        }
        self.copy(&part, from).await.map_err(|error| Refusal::Unable(error.to_string()))
    }

    async fn copy(&self, &Part { id, owner, ref offer, .. }: &Part, source: NodeId) -> Result<(), CallError> {
        let Some((index, _)) = offer.index.filter(|_| self.held(id).is_none()) else { return Ok(()) };
        self.overlay.store.check_room(offer.bytes()).map_err(Refusal::from)?;
        let records = self.pull(source, (id, Section::Records), offer.records).await?;
        let index = self.pull(source, (id, Section::Index), index).await?;
        self.shelve((owner, (**offer).clone()), (&records, &index), |_| ()).map_err(Refusal::from)?;
        Ok(self.overlay.store.sync().await.map_err(Refusal::from)?)
    }

    /// Copies the finished parts of the collections with a name, so that this node searches them itself.
    pub async fn fetch(self: &Arc<Self>, name: &str) -> Result<(), CollectionError> {
        self.named(name).await?;
        let (parts, mut missed) = (self.known_parts(|offer| offer.collection == name), 0);
        for part in parts.iter().filter(|part| !part.holders.contains(&self.overlay.id)) {
            self.overlay.store.check_room(part.offer.bytes())?;
            let mut sources = part.holders.iter().filter(|&&holder| !self.overlay.is_absent(holder));
            loop {
                let Some(&source) = sources.next() else { break missed += 1 };
                if self.copy(part, source).await.is_ok() {
                    break;
                }
            }
        }
        if missed == 0 { Ok(()) } else { Err(CollectionError::Unreachable(missed)) }
    }
}
