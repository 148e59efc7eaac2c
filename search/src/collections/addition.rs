//! Adding documents to this node's collections, each in place of any with the same key.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use futures::future::try_join_all;
use netx_rendezvous::{Denied, Entitlement, Usage};
use netx_schemas::{
    DocumentId,
    collections::{FileDigest, Labels, Manifest, Places, SegmentId},
    encode,
    membership::Right,
};
use netx_store::{StoreError, UnlessDamaged, segment::parse_stored};
use netx_xpath::{Context, Document, DocumentError, Filter, FilterSource, Limits, Undecided, values};

use super::{CollectionError, Collections, Held, Item, SegmentSize, files};

pub(super) const NAME_BYTES_MAX: usize = 255;
pub(super) const LABELS_BYTES_MAX: usize = 4096;

/// With its labels, its summary and its removals.
const MANIFEST_BYTES_MAX: u64 = 32 << 10;

/// Why a document was left out of a collection.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RecordError {
    /// It is no readable XML, or is past a limit.
    #[error(transparent)]
    Document(#[from] DocumentError),
    /// It is beyond this node's rights.
    #[error(transparent)]
    Denied(#[from] Denied),
    /// All such records would otherwise replace each other.
    #[error("the key selects nothing in this record")]
    NoKey,
    /// Its key is too costly.
    #[error(transparent)]
    Key(#[from] Undecided),
}

/// What became of some documents.
#[derive(Debug, Default)]
pub struct Added {
    /// How many are now in the collection, and were not.
    pub new: u64,
    /// How many were in it already, or were followed by another with the same key.
    pub known: u64,
    /// How many earlier ones they have replaced.
    pub replaced: u64,
    /// The rest, each with its place among those given.
    pub refused: Vec<(usize, RecordError)>,
}

/// The hash of a key's values.
type Key = [u8; 16];

fn key_of(xpath: &Filter, document: &Document, work_max: u64) -> Result<Key, RecordError> {
    let texts = Vec::from_iter(
        values(xpath, document, &Context::at(0, work_max))?.iter().map(|it| it.to_string().trim().to_owned()),
    );
    if texts.iter().all(String::is_empty) {
        return Err(RecordError::NoKey);
    }
    Ok(blake3::hash(&encode(&texts)).as_bytes().as_chunks().0[0])
}

/// The keys of segments under the XPath that was used last, in order and each with its place. A dump comes in many
/// requests, which would otherwise each read the whole collection.
pub(super) struct KeyIndex {
    xpath: Filter,
    segments: BTreeMap<SegmentId, Vec<(Key, u16)>>,
    pub(super) used: tokio::time::Instant,
}

fn keys_in(held: &Held, xpath: &Filter, work_max: u64) -> Result<Vec<(Key, u16)>, StoreError> {
    let mut keys = Vec::new();
    for entry in held.segment.records.readable()? {
        let (place, entry) = entry?;
        let key = parse_stored(&entry.body).ok().and_then(|document| key_of(xpath, &document, work_max).ok());
        keys.extend(key.map(|key| (key, place as u16)));
    }
    keys.sort_unstable();
    Ok(keys)
}

/// What a document must pass.
struct Checks {
    limits: Limits,
    owner: Arc<Entitlement>,
    key: Option<Filter>,
    now_us: u64,
}

impl Checks {
    fn run(&self, bytes: &[u8]) -> Result<Option<Key>, RecordError> {
        let document = Document::parse_for_storing(bytes, &self.limits)?;
        self.owner.require_for(Right::Publish, &document, self.now_us)?;
        self.key.as_ref().map(|xpath| key_of(xpath, &document, self.limits.work_max)).transpose()
    }
}

/// The file of the documents that are sound and new to a collection.
struct Packed {
    records: Bytes,
    documents: u32,
    document_bytes: u64,
    refused: Vec<(usize, RecordError)>,
    /// The last document that was given for each key.
    latest: BTreeMap<Key, DocumentId>,
}

/// `segments` are the collection's. Each item comes with its place among those given.
fn pack(
    items: Vec<(usize, Item)>,
    segments: &[(SegmentId, Arc<Held>)],
    checks: &Checks,
) -> Result<Packed, StoreError> {
    let ids = Vec::from_iter(items.iter().map(|(_, item)| DocumentId::of(&item.bytes)));
    let mut new = BTreeSet::from_iter(ids.iter().copied());
    for (_, held) in segments {
        let known = held.segment.records.places_of(&new).unless_damaged()?.unwrap_or_default();
        known
            .into_iter()
            .filter(|&(_, place)| !held.manifest.removed.has(place))
            .for_each(|(id, _)| _ = new.remove(&id));
    }
    let mut sound = Vec::new();
    let mut refused = Vec::new();
    let mut latest = BTreeMap::new();
    for (id, (place, item)) in ids.into_iter().zip(items) {
        match (new.contains(&id) || checks.key.is_some()).then(|| checks.run(&item.bytes)) {
            Some(Ok(key)) => {
                latest.extend(key.map(|key| (key, id)));
                sound.extend(new.take(&id).map(|id| (key, id, item)));
            }
            Some(Err(error)) => refused.push((place, error)),
            None => {}
        }
    }
    sound.retain(|(key, id, _)| key.is_none_or(|key| latest[&key] == *id));
    let documents = sound.len() as u32;
    let document_bytes = sound.iter().map(|(.., item)| item.bytes.len() as u64).sum();
    let records = files::pack(sound.into_iter().map(|(_, id, item)| (id, item)).collect(), checks.now_us)?;
    Ok(Packed { records, documents, document_bytes, refused, latest })
}

impl Collections {
    /// Adds documents to a collection of this node's, as one or more segments. It ends when those are on disk
    /// and offered, which is before they are indexed. With a `key`, each replaces those that have the same value of it.
    pub async fn add(
        self: &Arc<Self>,
        name: &str,
        meta: &Labels,
        key: Option<&FilterSource>,
        items: Vec<Item>,
    ) -> Result<Added, CollectionError> {
        if !(1..=NAME_BYTES_MAX).contains(&name.len()) || name.chars().any(char::is_control) {
            return Err(CollectionError::BadName);
        }
        if meta.iter().map(|(key, value)| key.len() + value.len() + 2).sum::<usize>() > LABELS_BYTES_MAX {
            return Err(CollectionError::LabelsTooLarge);
        }
        let key = key.map(|key| Filter::compile(key, &self.limits)).transpose()?;
        self.rpc.own_entitlement().require(Right::Publish)?;
        self.follow_catalog();
        let mut key_index = self.adding.lock().await;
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
            let segments = self.owned(Some(name));
            // Later documents have later times, whatever the clock does.
            let last_us = segments.iter().map(|(_, held)| held.manifest.added_us).max();
            let now_us =
                self.clock.now_us().max(last_us.map_or(0, |it| it.saturating_add(next.len() as u64)));
            let checks =
                Checks { limits: self.limits, owner: self.rpc.own_entitlement(), key: key.clone(), now_us };
            let known = segments.clone();
            let mut packed = self.blocking.run(move || pack(next, &known, &checks)).await?;
            added.new += u64::from(packed.documents);
            added.refused.append(&mut packed.refused);
            if packed.documents > 0 {
                self.offer(name, meta, now_us, &packed).await?;
            }
            if let Some(xpath) = &key {
                let index =
                    key_index.take().filter(|index| index.xpath == *xpath).map(|index| index.segments);
                let index = KeyIndex {
                    xpath: xpath.clone(),
                    segments: index.unwrap_or_default(),
                    used: tokio::time::Instant::now(),
                };
                added.replaced += self.replace(key_index.insert(index), &segments, &packed.latest).await?;
            }
        }
        added.known = (count - added.refused.len()) as u64 - added.new;
        Ok(added)
    }

    /// Removes the documents of some segments that are not the latest with their key, and says how many.
    async fn replace(
        &self,
        index: &mut KeyIndex,
        segments: &[(SegmentId, Arc<Held>)],
        latest: &BTreeMap<Key, DocumentId>,
    ) -> Result<u64, StoreError> {
        let work_max = self.limits.work_max;
        let unread =
            segments.iter().filter(|(id, _)| !index.segments.contains_key(id)).cloned().map(|(id, held)| {
                let xpath = index.xpath.clone();
                self.scanners.run(move || Ok((id, keys_in(&held, &xpath, work_max)?)))
            });
        let read = try_join_all(Vec::from_iter(unread)).await?;
        index.segments.extend(read);

        let mut outdated = Vec::new();
        for (id, held) in segments {
            let records = &held.segment.records;
            for &(key, place) in &index.segments[id] {
                if let Some(latest) = latest.get(&key).filter(|_| !held.manifest.removed.has(place))
                    && records.row(records.ranks()?(place.into()))?.0 != *latest
                {
                    outdated.push((*id, place));
                }
            }
        }
        self.remove_places(&outdated).await?;
        Ok(outdated.len() as u64)
    }

    async fn offer(
        &self,
        name: &str,
        meta: &Labels,
        added_us: u64,
        packed: &Packed,
    ) -> Result<(), CollectionError> {
        self.accounts.check(self.id, Usage { profiles: 0, bytes: MANIFEST_BYTES_MAX })?;
        let manifest = Manifest {
            collection: name.into(),
            meta: meta.clone(),
            added_us,
            documents: packed.documents,
            document_bytes: packed.document_bytes,
            records: FileDigest::of(&packed.records),
            indexes: None,
            removed: Places::default(),
            supersedes: None,
        };
        let announced = self.store_segment(self.id, manifest, Some(packed.records.clone()), None).await?;
        self.node.checkpointer.renew();
        self.rendezvous.settle(&announced).await?;
        self.node.checkpointer.settle().await;
        Ok(())
    }
}
