//! Adding to this node's collections and withdrawing them, and leasing their parts to workers.
//!
//! A worker must reach the owner for a part's documents anyway, so the owner grants leases, and two workers
//! never race for one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use netx_rendezvous::{Batch, StoreError, Usage, micros};
use netx_schemas::{
    DocumentId, NodeId, Table,
    call::Refusal,
    collections::{Bundle, Claim, Finish, Item, Labels, Offer, PartId, Section},
};
use netx_xpath::{Document, DocumentError, Limits};
use tokio::{task::yield_now, time::Instant};

use super::{
    CollectionError, Collections,
    part::{self, PART_BYTES, PART_DOCUMENTS_MAX},
};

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
    by_part: BTreeMap<PartId, Lease>,
    last_asked: BTreeMap<NodeId, Instant>,
}

impl Leases {
    /// A worker's own lease comes first. One that has had a part for too long does not get it again.
    fn grant(&mut self, worker: NodeId, parts: &[PartId]) -> Option<PartId> {
        let now = Instant::now();
        let lease = |part: &PartId| self.by_part.get(part);
        let is_theirs =
            |part: &&_| lease(part).is_some_and(|it| it.worker == worker && now < it.began + TENURE_MAX);
        let is_free =
            |part: &&_| lease(part).is_none_or(|it| it.worker != worker && now > it.renewed + LEASE);
        let &part = parts.iter().find(is_theirs).or_else(|| parts.iter().find(is_free))?;
        let began = lease(&part).filter(|it| it.worker == worker).map_or(now, |it| it.began);
        self.by_part.insert(part, Lease { worker, began, renewed: now });
        self.last_asked.insert(worker, now);
        Some(part)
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
    let (items, ids, refused) = Default::default();
    let mut sifted = Sifted { items, ids, refused };
    for (place, id, item) in fresh {
        match Document::parse(&item.bytes, limits) {
            Ok(_) => sifted.items.extend(sifted.ids.insert(id).then_some(item)),
            Err(error) => sifted.refused.push((place, error)),
        }
    }
    sifted
}

impl Collections {
    /// Adds documents to a collection of this node's, as one or more parts. It ends when those are on disk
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
        self.join_in();
        let (_adding, count) = (self.adding.lock().await, items.len());
        let (mut added, mut items) = (Added::default(), items.into_iter().enumerate());
        while items.len() > 0 {
            let (mut fresh, mut bytes) = (Vec::new(), 0);
            while bytes < PART_BYTES
                && fresh.len() < PART_DOCUMENTS_MAX
                && let Some((place, item)) = items.next()
            {
                let id = DocumentId::of(&item.bytes);
                if !self.is_collected(name, id)? {
                    bytes += item.bytes.len() + item.source.as_ref().map_or(0, String::len);
                    fresh.push((place, id, item));
                }
                tokio::task::coop::consume_budget().await;
            }
            let limits = self.limits;
            let sifted = self.overlay.aside.turn().await.run(move || sift(fresh, &limits)).await;
            let mut sifted = sifted.ok_or_else(|| StoreError::Failed("the node is stopping".into()))?;
            added.new += sifted.items.len() as u64;
            added.refused.append(&mut sifted.refused);
            self.offer(name, meta, sifted).await?;
        }
        added.known = (count - added.refused.len()) as u64 - added.new;
        Ok(added)
    }

    /// A row counts only while its part is here, so a removal that is cut short hides nothing from a later add.
    fn is_collected(&self, name: &str, id: DocumentId) -> Result<bool, StoreError> {
        let part = self.overlay.store.load(Table::Collected, &[&prefix(name)[..], &id.0].concat())?;
        Ok(part.is_some_and(|part| self.shelf.lock().contains_key(&part)))
    }

    async fn offer(
        &self,
        name: &str,
        meta: &Labels,
        Sifted { items, ids, .. }: Sifted,
    ) -> Result<(), CollectionError> {
        if items.is_empty() {
            return Ok(());
        }
        let (own, records, documents) = (self.overlay.id, part::pack(&items), items.len() as u32);
        drop(items);
        self.overlay.accounts.check(own, Usage { profiles: 0, bytes: 2 * LABELS_BYTES_MAX as u64 })?;
        let (collection, meta, added_us) = (name.into(), meta.clone(), self.overlay.clock.now_us());
        let offer =
            Offer { collection, meta, added_us, documents, records: Bundle::of(&records), index: None };
        let (part, prefix) = (offer.part(own), prefix(name));
        let announced = self.shelve((own, offer), (&records, &[]), |rows| {
            ids.iter().for_each(|id| rows.put(Table::Collected, [&prefix[..], &id.0].concat(), &part));
        })?;
        self.rendezvous.settle(&announced).await?;
        Ok(())
    }

    /// Withdraws a collection of this node's. Its other holders then delete their copies.
    pub async fn remove(self: &Arc<Self>, name: &str) -> Result<(), CollectionError> {
        let (parts, _adding) = (self.parts(|offer| offer.collection == name).await, self.adding.lock().await);
        let own = self.known_parts(|offer| offer.collection == name).into_iter();
        let discard = |part: super::Part| (part.owner == self.overlay.id).then(|| self.discard(part.id));
        let withdrawn = own.filter_map(discard).collect::<Result<Vec<_>, _>>()?;
        if withdrawn.is_empty() {
            return Err(if parts.is_empty() { CollectionError::Unknown } else { CollectionError::NotOwner }(
                name.into(),
            ));
        }
        for announced in withdrawn {
            self.rendezvous.settle(&announced).await?;
        }
        let (store, mut from) = (&self.overlay.store, Vec::new());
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

    fn unfinished(&self, part: PartId) -> Option<Arc<Offer>> {
        self.held(part)
            .filter(|held| held.owner == self.overlay.id && held.offer.index.is_none())
            .map(|it| it.offer)
    }

    /// Whether no worker is about to take a part of this node's, as far as can be told.
    pub(super) fn is_left_to_owner(&self, offer: &Offer) -> bool {
        let is_new = self.overlay.clock.now_us().saturating_sub(offer.added_us) < micros(LEASE);
        let (workers, leases) = (self.board.lock().workers(offer), self.leases.lock());
        let is_coming =
            |worker| is_new || leases.last_asked.get(worker).is_some_and(|at| at.elapsed() < LEASE);
        !workers.iter().any(|worker| *worker != self.overlay.id && is_coming(worker))
    }

    pub(super) async fn answer_claim(
        self: Arc<Self>,
        from: NodeId,
        Claim(mut parts): Claim,
    ) -> Result<Option<PartId>, Refusal> {
        if self.node.shuns(from) {
            return Ok(None);
        }
        parts.retain(|&part| self.unfinished(part).is_some());
        let mut leases = self.leases.lock();
        leases.by_part.retain(|&part, lease| {
            // The owner is the last resort, so its tenure has no end.
            self.unfinished(part).is_some() && (lease.worker != from || from != self.overlay.id)
        });
        Ok(leases.grant(from, &parts))
    }

    pub(super) async fn answer_finish(
        self: Arc<Self>,
        from: NodeId,
        Finish(part, bundle): Finish,
    ) -> Result<(), Refusal> {
        let is_theirs = self.leases.lock().by_part.get(&part).is_some_and(|lease| lease.worker == from);
        let offer = self.unfinished(part).filter(|_| is_theirs);
        let offer = offer.ok_or_else(|| Refusal::Invalid("the lease on that part is another's".into()))?;
        let index = self.pull(from, (part, Section::Index), bundle).await;
        let index = index.map_err(|error| Refusal::Unable(format!("cannot fetch the index: {error}")))?;
        self.note_holder(part, from);
        self.shelve((self.overlay.id, (*offer).clone()), (&[], &index), |_| ())?;
        Ok(())
    }
}
