//! Removing single documents from collections. A segment's manifest marks them at once, and its owner later writes
//! the segment again without them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use netx_rendezvous::Announced;
use netx_schemas::{
    DocumentId,
    collections::{FileDigest, Manifest, Places, SegmentId},
};
use netx_store::{
    Batch, PagedFile, StoreError,
    segment::{Records, stored_limits},
};
use tokio::time::Instant;

use super::{Collections, Held, files, local::save};

/// A segment is written again once nothing has been removed from it for this long.
const QUIET: Duration = Duration::from_secs(600);

/// The keys that an addition has read are kept so long for the next.
const KEYS_KEPT: Duration = Duration::from_secs(60);

/// For each segment with removals, how many, and since when.
pub(super) type Removals = BTreeMap<SegmentId, (u32, Instant)>;

impl Collections {
    /// This node's own segments, or those of one collection, less any that are superseded.
    pub(super) fn owned(&self, name: Option<&str>) -> Vec<(SegmentId, Arc<Held>)> {
        let mut owned = self.local.lock().clone();
        owned.retain(|_, held| {
            held.owner == self.id && name.is_none_or(|name| held.manifest.collection == name)
        });
        for superseded in Vec::from_iter(owned.values().filter_map(|held| held.manifest.supersedes)) {
            owned.remove(&superseded);
        }
        owned.into_iter().collect()
    }

    /// Removes a document from this node's collections. False if it is in none.
    pub async fn remove_document(self: &Arc<Self>, id: DocumentId) -> Result<bool, StoreError> {
        if self.owned(None).is_empty() {
            return Ok(false);
        }
        let _adding = self.adding.lock().await;
        let mut places = Vec::new();
        for (segment, held) in self.owned(None) {
            let found = held.segment.records.places_of(&[id].into())?.into_iter().map(|(_, place)| place);
            places.extend(
                found.filter(|&place| !held.manifest.removed.has(place)).map(|place| (segment, place)),
            );
        }
        self.remove_places(&places).await?;
        Ok(!places.is_empty())
    }

    /// It ends when the overlay has been told. The places of a segment are next to each other.
    pub(super) async fn remove_places(&self, places: &[(SegmentId, u16)]) -> Result<(), StoreError> {
        let mut announced = Vec::new();
        for run in places.chunk_by(|a, b| a.0 == b.0) {
            announced.push(
                self.mark(run[0].0, |removed| run.iter().for_each(|&(_, place)| removed.insert(place)))?,
            );
            self.node.checkpointer.renew();
        }
        for announced in &announced {
            self.rendezvous.settle(announced).await?;
        }
        if !announced.is_empty() {
            self.node.checkpointer.settle().await;
        }
        Ok(())
    }

    fn mark(&self, id: SegmentId, change: impl FnOnce(&mut Places)) -> Result<Announced, StoreError> {
        let mut local = self.local.lock();
        let Some(held) = local.get_mut(&id) else { return Ok(Announced::default()) };
        let mut manifest = (*held.manifest).clone();
        change(&mut manifest.removed);
        let marked = Held { owner: held.owner, manifest: manifest.into(), segment: held.segment.clone() };
        let ((), announced) = self.rendezvous.transact(|rows| {
            let mut batch = Batch::default();
            save(&mut batch, marked.owner, &marked.manifest, marked.segment.file_ids());
            rows.extend(batch);
            if marked.owner == self.id {
                self.announce(rows, id, &marked);
            }
            Ok::<_, StoreError>(())
        })?;
        *held = marked.into();
        self.changed.raise();
        Ok(announced)
    }

    /// Marks in this node's copies what the catalog says has been removed.
    pub(super) fn follow_removals(&self) -> Result<(), StoreError> {
        for segment in self.known_segments(|manifest| manifest.removed != Places::default()) {
            let removed = &segment.manifest.removed;
            if self.held(segment.id).is_some_and(|held| held.manifest.removed.count() < removed.count()) {
                self.mark(segment.id, |own| own.clone_from(removed))?;
            }
        }
        Ok(())
    }

    /// Deletes the bytes of removed documents, from one segment at a time.
    pub(super) async fn purge(&self, removals: &mut Removals) -> Result<(), StoreError> {
        let Ok(mut key_index) = self.adding.try_lock() else { return Ok(()) };
        key_index.take_if(|index| index.used.elapsed() > KEYS_KEPT);
        let owned = self.owned(None);
        // A crash may have come between storing one and deleting the other.
        for superseded in owned.iter().filter_map(|(_, held)| held.manifest.supersedes) {
            self.held(superseded).map(|_| self.discard(superseded)).transpose()?;
        }
        let since = |(id, held): &(SegmentId, Arc<Held>)| {
            let count = Some(held.manifest.removed.count()).filter(|&count| count > 0)?;
            Some((
                *id,
                removals.get(id).copied().filter(|it| it.0 == count).unwrap_or((count, Instant::now())),
            ))
        };
        *removals = owned.iter().filter_map(since).collect();
        let is_due = |(id, held): &(SegmentId, Arc<Held>)| {
            removals.get(id).is_some_and(|(_, since)| since.elapsed() >= QUIET) && !held.segment.is_damaged()
        };
        let Some((id, held)) = owned.into_iter().find(is_due) else { return Ok(()) };
        removals.remove(&id);
        if held.manifest.removed.count() < held.manifest.documents {
            let (manifest, records, index) = self.blocking.run(move || rewrite(id, &held)).await?;
            let announced = self.store_segment(self.id, manifest, Some(records), Some(index)).await?;
            self.rendezvous.settle(&announced).await?;
        }
        self.discard(id).map(drop)
    }
}

fn rewrite(id: SegmentId, held: &Held) -> Result<(Manifest, bytes::Bytes, files::IndexFiles), StoreError> {
    let documents = held.segment.records.documents()?.zip(0..=u16::MAX);
    // One error stands for a whole block.
    let kept =
        documents.filter(|(it, place)| it.is_err() || !held.manifest.removed.has(*place)).map(|(it, _)| it);
    let kept = kept.collect::<Result<Vec<_>, _>>()?;
    let records = files::write(&kept)?;
    let manifest = Manifest {
        documents: kept.len() as u32,
        document_bytes: kept.iter().map(|(_, entry)| entry.body.len() as u64).sum(),
        records: FileDigest::of(&records),
        removed: Places::default(),
        supersedes: Some(id),
        ..(*held.manifest).clone()
    };
    let index =
        files::index(&Records::new(PagedFile::in_memory(records.clone())), &manifest, &stored_limits(), 1)?;
    Ok((manifest, records, index))
}
