//! This node's mirror of what has been announced of collections, so that planning costs no round trip.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::future::join;
use netx_rendezvous::{Arrival, Following};
use netx_schemas::{
    NodeId,
    census::Extent,
    collections::{Labels, Manifest, Notice, SegmentId},
    decode,
    membership::Right,
    shard::{Slot, Topic},
};
use tokio::time::timeout;

use super::Collections;
use crate::census::Census;

/// How long the catalog gets to catch up with a member that is there to be heard.
const CATCH_UP_WAIT: Duration = Duration::from_secs(2);

enum Statement {
    Owns(Arc<Manifest>),
    Holds,
    Works(Labels),
    Nothing,
}

struct Entry {
    version: u64,
    kept_until_us: u64,
    statement: Statement,
}

/// By slot and author.
#[derive(Default)]
pub(super) struct Catalog(BTreeMap<(Slot, NodeId), Entry>);

/// A segment that has not been withdrawn.
#[derive(Clone)]
pub(crate) struct CatalogEntry {
    pub(crate) id: SegmentId,
    pub(crate) owner: NodeId,
    pub(crate) manifest: Arc<Manifest>,
    /// The nodes that have it with its index.
    pub(crate) holders: Vec<NodeId>,
}

/// Some of the catalog.
pub(crate) struct Listing {
    /// By id.
    pub(crate) segments: Vec<CatalogEntry>,
    /// The members that may own more.
    pub(crate) lacks: BTreeSet<NodeId>,
}

impl Catalog {
    /// The members that may have announced more than is here.
    fn behind(&self, census: &Census) -> BTreeSet<NodeId> {
        let mut known = BTreeMap::<NodeId, Extent>::new();
        for (&(_, author), entry) in &self.0 {
            let extent = known.entry(author).or_default();
            extent.version = extent.version.max(entry.version);
            extent.records += u32::from(!matches!(entry.statement, Statement::Nothing));
        }
        let is_known = |member, extent| known.get(&member).copied().unwrap_or_default() >= extent;
        let behind =
            census.members().filter(|&(member, it)| !it.collections.is_some_and(|it| is_known(member, it)));
        behind.map(|(member, _)| member).collect()
    }

    fn learn(&mut self, Arrival { author, record, kept_until_us, .. }: Arrival) {
        let known = self.0.get_mut(&(record.slot, author)).filter(|known| known.version >= record.version);
        if let Some(known) = known {
            known.kept_until_us = known.kept_until_us.max(kept_until_us);
            return;
        }
        let statement = match record.body.as_deref().and_then(|body| decode(body).ok()) {
            Some(Notice::Manifest(manifest)) if manifest.segment(author).0 == record.slot.0 => {
                Statement::Owns(manifest.into())
            }
            Some(Notice::Held) => Statement::Holds,
            Some(Notice::Worker(labels)) => Statement::Works(labels),
            Some(Notice::Manifest(_)) | None => Statement::Nothing,
        };
        self.0.insert((record.slot, author), Entry { version: record.version, kept_until_us, statement });
    }

    /// Takes a node's own word that it holds a segment, until its notice comes.
    pub(super) fn note_holder(&mut self, segment: SegmentId, holder: NodeId, kept_until_us: u64) {
        let entry = self.0.entry((Slot(segment.0), holder));
        entry.or_insert(Entry { version: 0, kept_until_us, statement: Statement::Holds }).statement =
            Statement::Holds;
    }

    fn in_slot(&self, slot: Slot) -> impl Iterator<Item = (NodeId, &Statement)> {
        let entries = self.0.range((slot, NodeId([0; 32]))..=(slot, NodeId([0xff; 32])));
        entries.map(|(&(_, author), entry)| (author, &entry.statement))
    }

    pub(super) fn workers(&self, manifest: &Manifest) -> Vec<NodeId> {
        let wants =
            |statement: &Statement| matches!(statement, Statement::Works(labels) if manifest.has(labels));
        self.in_slot(Notice::WORKER)
            .filter(|(_, statement)| wants(statement))
            .map(|(worker, _)| worker)
            .collect()
    }

    /// Whether its owner offers a segment. None if the catalog has no word of it.
    pub(super) fn is_announced(&self, segment: SegmentId, owner: NodeId) -> Option<bool> {
        self.0.get(&(Slot(segment.0), owner)).map(|entry| matches!(entry.statement, Statement::Owns(_)))
    }

    /// The segments that a node says it owns or holds.
    pub(super) fn claimed_by(&self, node: NodeId) -> Vec<SegmentId> {
        let claims = self.0.iter().filter(|(key, it)| {
            key.1 == node && matches!(it.statement, Statement::Owns(_) | Statement::Holds)
        });
        claims.map(|(&(slot, _), _)| SegmentId(slot.0)).collect()
    }

    pub(super) fn sweep(&mut self, now_us: u64) {
        self.0.retain(|_, entry| entry.kept_until_us > now_us);
    }
}

impl Collections {
    /// Begins to follow the catalog and to act on it, unless that has begun.
    pub(super) fn follow_catalog(self: &Arc<Self>) -> &Following {
        self.following.get_or_init(|| {
            self.tasks.spawn(self.clone().keep_working());
            self.tasks.spawn(self.clone().tend_copies());
            let collections = Arc::downgrade(self);
            self.rendezvous.follow(Topic::Collections, None, move |arrivals| {
                if let Some(collections) = collections.upgrade() {
                    let mut catalog = collections.catalog.lock();
                    arrivals.into_iter().for_each(|arrival| catalog.learn(arrival));
                    collections.changed.raise();
                }
                Ok(())
            })
        })
    }

    /// The segments that are wanted, by id, once the catalog has been read.
    pub(crate) async fn segments(
        self: &Arc<Self>,
        is_wanted: impl Fn(&Manifest) -> bool,
    ) -> Vec<CatalogEntry> {
        self.follow_catalog().caught_up().await;
        self.known_segments(is_wanted)
    }

    /// The same for an answer that must say whether it is complete.
    pub(crate) async fn listing(self: &Arc<Self>, is_wanted: impl Fn(&Manifest) -> bool) -> Listing {
        let (census, ()) = join(self.registrar.census(), self.follow_catalog().caught_up()).await;
        let behind = || self.catalog.lock().behind(&census);
        let is_coming = |member: &NodeId| census.knows_collections(*member) && !self.rpc.is_absent(*member);
        let mut lacks = behind();
        if lacks.iter().any(is_coming) {
            timeout(CATCH_UP_WAIT, self.changed.until(|| !behind().iter().any(is_coming))).await.ok();
            lacks = behind();
        }
        lacks.retain(|&member| !self.node.shuns(member));
        Listing { segments: self.known_segments(is_wanted), lacks }
    }

    /// What is stored here counts before the catalog has it, and while the catalog is out of reach.
    pub(super) fn known_segments(&self, is_wanted: impl Fn(&Manifest) -> bool) -> Vec<CatalogEntry> {
        let own = self.id;
        let mut segments = BTreeMap::new();
        let local = self.local.lock();
        let catalog = self.catalog.lock();
        for (&id, held) in local.iter().filter(|(_, held)| is_wanted(&held.manifest)) {
            if held.owner == own || catalog.is_announced(id, held.owner).is_none() {
                segments.insert(id, (held.owner, held.manifest.clone()));
            }
        }
        for (&(slot, author), entry) in &catalog.0 {
            if let Statement::Owns(manifest) = &entry.statement
                && author != own
                && self.rpc.entitlements.of(author).require(Right::Publish).is_ok()
                && is_wanted(manifest)
            {
                segments.insert(SegmentId(slot.0), (author, manifest.clone()));
            }
        }
        for (owner, superseded) in
            Vec::from_iter(segments.values().filter_map(|(owner, it)| Some((*owner, it.supersedes?))))
        {
            if segments.get(&superseded).is_some_and(|(own, _)| *own == owner) {
                segments.remove(&superseded);
            }
        }
        let describe = |(id, (owner, manifest)): (SegmentId, (NodeId, Arc<Manifest>))| {
            let others =
                catalog.in_slot(Slot(id.0)).filter(|(_, statement)| matches!(statement, Statement::Holds));
            // Any other could make up hits in the owner's name.
            let others =
                others.map(|(holder, _)| holder).filter(|&it| self.rpc.entitlements.of(it).is_unlimited());
            let others = others.chain([owner]).filter(|&holder| holder != own);
            let holders = others.chain(local.contains_key(&id).then_some(own));
            let holders =
                holders.filter(|&holder| manifest.indexes.is_some() && !self.rpc.role(holder).is_gone());
            CatalogEntry { id, owner, holders: holders.collect(), manifest }
        };
        segments.into_iter().map(describe).filter(|segment| !self.rpc.role(segment.owner).is_gone()).collect()
    }
}
