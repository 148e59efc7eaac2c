//! This node's mirror of what has been announced of collections, so that planning costs no round trip.

use std::{collections::BTreeMap, sync::Arc};

use netx_rendezvous::{Arrival, Following};
use netx_schemas::{
    NodeId,
    collections::{Labels, Notice, Offer, PartId},
    decode,
    shard::{Slot, Topic},
};

use super::Collections;

enum Says {
    Offers(Arc<Offer>),
    Holds,
    Works(Labels),
    Nothing,
}

struct Entry {
    version: u64,
    kept_until_us: u64,
    says: Says,
}

/// By slot and author.
#[derive(Default)]
pub(super) struct Board(BTreeMap<(Slot, NodeId), Entry>);

/// A part that has not been withdrawn.
#[derive(Clone)]
pub(crate) struct Part {
    pub(super) id: PartId,
    pub(super) owner: NodeId,
    pub(crate) offer: Arc<Offer>,
    /// The nodes that have it with its index.
    pub(super) holders: Vec<NodeId>,
}

impl Board {
    fn learn(&mut self, Arrival { author, record, kept_until_us, .. }: Arrival) {
        let known = self.0.get_mut(&(record.slot, author)).filter(|known| known.version >= record.version);
        if let Some(known) = known {
            known.kept_until_us = known.kept_until_us.max(kept_until_us);
            return;
        }
        let says = match record.body.as_deref().and_then(|body| decode(body).ok()) {
            Some(Notice::Offer(offer)) if offer.part(author).0 == record.slot.0 => Says::Offers(offer.into()),
            Some(Notice::Held) => Says::Holds,
            Some(Notice::Worker(labels)) => Says::Works(labels),
            Some(Notice::Offer(_)) | None => Says::Nothing,
        };
        self.0.insert((record.slot, author), Entry { version: record.version, kept_until_us, says });
    }

    /// Takes a node's own word that it holds a part, until its notice comes.
    pub(super) fn note_holder(&mut self, part: PartId, holder: NodeId, kept_until_us: u64) {
        let entry = self.0.entry((Slot(part.0), holder));
        entry.or_insert(Entry { version: 0, kept_until_us, says: Says::Holds }).says = Says::Holds;
    }

    fn in_slot(&self, slot: Slot) -> impl Iterator<Item = (NodeId, &Says)> {
        let entries = self.0.range((slot, NodeId([0; 32]))..=(slot, NodeId([0xff; 32])));
        entries.map(|(&(_, author), entry)| (author, &entry.says))
    }

    pub(super) fn workers(&self, offer: &Offer) -> Vec<NodeId> {
        let wants = |says: &Says| matches!(says, Says::Works(labels) if offer.has(labels));
        self.in_slot(Notice::WORKER).filter(|(_, says)| wants(says)).map(|(worker, _)| worker).collect()
    }

    /// Whether its owner offers a part. None if the board has no word of it.
    pub(super) fn is_offered(&self, part: PartId, owner: NodeId) -> Option<bool> {
        self.0.get(&(Slot(part.0), owner)).map(|entry| matches!(entry.says, Says::Offers(_)))
    }

    /// The parts that a node says it owns or holds.
    pub(super) fn claimed_by(&self, node: NodeId) -> Vec<PartId> {
        let claims = self
            .0
            .iter()
            .filter(|(key, it)| key.1 == node && matches!(it.says, Says::Offers(_) | Says::Holds));
        claims.map(|(&(slot, _), _)| PartId(slot.0)).collect()
    }

    pub(super) fn sweep(&mut self, now_us: u64) {
        self.0.retain(|_, entry| entry.kept_until_us > now_us);
    }
}

impl Collections {
    /// Begins to follow the board and to act on it, unless that has begun.
    pub(super) fn join_in(self: &Arc<Self>) -> &Following {
        self.following.get_or_init(|| {
            self.overlay.tasks.spawn(self.clone().keep_working());
            self.overlay.tasks.spawn(self.clone().tend_copies());
            let collections = Arc::downgrade(self);
            self.rendezvous.follow(Topic::Collections, None, move |arrivals| {
                if let Some(collections) = collections.upgrade() {
                    let mut board = collections.board.lock();
                    arrivals.into_iter().for_each(|arrival| board.learn(arrival));
                    collections.changed.raise();
                }
                Ok(())
            })
        })
    }

    /// The parts that are wanted, by id, once the board has been read.
    pub(crate) async fn parts(self: &Arc<Self>, is_wanted: impl Fn(&Offer) -> bool) -> Vec<Part> {
        self.join_in().caught_up().await;
        self.known_parts(is_wanted)
    }

    /// What is on the shelf counts before the board has it, and while the board is out of reach.
    pub(super) fn known_parts(&self, is_wanted: impl Fn(&Offer) -> bool) -> Vec<Part> {
        let (own, mut parts) = (self.overlay.id, BTreeMap::new());
        let (shelf, board) = (self.shelf.lock(), self.board.lock());
        for (&id, held) in shelf.iter().filter(|(_, held)| is_wanted(&held.offer)) {
            if held.owner == own || board.is_offered(id, held.owner).is_none() {
                parts.insert(id, (held.owner, held.offer.clone()));
            }
        }
        for (&(slot, author), entry) in &board.0 {
            if let Says::Offers(offer) = &entry.says
                && author != own
                && is_wanted(offer)
            {
                parts.insert(PartId(slot.0), (author, offer.clone()));
            }
        }
        let describe = |(id, (owner, offer)): (PartId, (NodeId, Arc<Offer>))| {
            let others = board.in_slot(Slot(id.0)).filter(|(_, says)| matches!(says, Says::Holds));
            let others = others.map(|(holder, _)| holder).chain([owner]).filter(|&holder| holder != own);
            let holders = others.chain(shelf.contains_key(&id).then_some(own));
            let holders =
                holders.filter(|&holder| offer.index.is_some() && !self.overlay.role(holder).is_gone());
            Part { id, owner, holders: holders.collect(), offer }
        };
        parts.into_iter().map(describe).filter(|part| !self.overlay.role(part.owner).is_gone()).collect()
    }
}
