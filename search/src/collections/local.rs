//! The segments on this node's disk, and moving their sections between nodes.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use netx_rendezvous::{Announced, CallError, Transaction};
use netx_schemas::{
    NodeId,
    call::Refusal,
    collections::{Bundle, Manifest, Notice, ReadBlocks, Section, SegmentId},
    decode, encode,
    shard::{Prefix, Slot, Topic},
};
use netx_store::{Store, StoreError, Table};

use super::{
    Collections,
    segment::{self, Header, Reader, SEGMENT_BYTES},
};

const PAGE_BYTES: usize = 2 << 20;

/// Text of nothing but distinct short words has an index of several times its size.
const INDEX_GROWTH_MAX: u64 = 8;

#[derive(Clone)]
pub(super) struct Held {
    pub(super) owner: NodeId,
    pub(super) manifest: Arc<Manifest>,
    /// Only an owner holds a segment that has no index.
    header: Option<Arc<Header>>,
}

pub(super) fn load(store: &(dyn Store + 'static)) -> Result<BTreeMap<SegmentId, Held>, StoreError> {
    let held = |row: Result<(_, (NodeId, Manifest)), StoreError>| {
        let (owner, manifest) = row?.1;
        let id = manifest.segment(owner);
        let header = manifest.index.map(|_| segment::block(store, id, Section::Index, 0)).transpose()?;
        let header = header.map(|block| decode(&block).map(Arc::new)).transpose()?;
        Ok((id, Held { owner, manifest: manifest.into(), header }))
    };
    store.rows(Table::Segments, &[], &[]).map(held).collect()
}

fn bundle(manifest: &Manifest, section: Section) -> Option<Bundle> {
    match section {
        Section::Records => Some(manifest.records),
        Section::Index => manifest.index.map(|(index, _)| index),
    }
}

pub(super) fn not_held() -> Refusal {
    Refusal::Unable("it does not hold that segment".into())
}

impl Collections {
    pub(super) fn held(&self, segment: SegmentId) -> Option<Held> {
        self.local.lock().get(&segment).cloned()
    }

    pub(super) fn reader(&self, segment: SegmentId) -> Option<Reader> {
        let Held { manifest, header, .. } = self.held(segment)?;
        Some(Reader { store: self.store.clone(), segment, header: header?, added_us: manifest.added_us })
    }

    /// Stores and announces a segment, with the sections that are new here and whatever `also` writes. An index for
    /// a segment of this node's own is dropped if that was withdrawn or finished meanwhile.
    pub(super) fn store_segment(
        &self,
        (owner, mut manifest): (NodeId, Manifest),
        (records, index): (&[Bytes], &[Bytes]),
        also: impl FnOnce(&mut Transaction<'_>),
    ) -> Result<Announced, StoreError> {
        let header = (!index.is_empty()).then(|| Header::of(index, manifest.documents)).transpose()?;
        manifest.index = header.as_ref().map(|header| (Bundle::of(index), header.totals));
        self.store.check_room(records.iter().chain(index).map(|block| block.len() as u64).sum())?;
        let id = manifest.segment(owner);
        let mut local = self.local.lock();
        if local.get(&id).map_or(records.is_empty(), |held| held.header.is_some()) {
            return Ok(Announced::default());
        }
        let notice = if owner == self.id { Notice::Manifest(manifest.clone()) } else { Notice::Held };
        let ((), announced) = self.rendezvous.transact(|rows| {
            for (section, blocks) in [(Section::Records, records), (Section::Index, index)] {
                for (block, number) in blocks.iter().zip(0..) {
                    rows.put(Table::Blocks, segment::block_key(id, section, number), block);
                }
            }
            rows.put(Table::Segments, id.0, &(owner, &manifest));
            rows.announce(Topic::Collections, Prefix::default(), Slot(id.0), encode(&notice));
            also(rows);
            Ok::<_, StoreError>(())
        })?;
        local.insert(id, Held { owner, manifest: manifest.into(), header: header.map(Arc::new) });
        self.changed.raise();
        Ok(announced)
    }

    /// Deletes a segment, and takes back whatever this node has announced of it.
    pub(super) fn discard(&self, id: SegmentId) -> Result<Announced, StoreError> {
        let mut local = self.local.lock();
        let ((), announced) = self.rendezvous.transact(|rows| {
            for section in [Section::Records, Section::Index] {
                let blocks =
                    local.get(&id).and_then(|held| bundle(&held.manifest, section)).map_or(0, |it| it.blocks);
                (0..blocks)
                    .for_each(|number| rows.delete(Table::Blocks, segment::block_key(id, section, number)));
            }
            rows.delete(Table::Segments, id.0);
            rows.announce_expiring(Topic::Collections, Prefix::default(), Slot(id.0), None);
            Ok::<_, StoreError>(())
        })?;
        local.remove(&id);
        self.changed.raise();
        Ok(announced)
    }

    pub(super) async fn answer_read_blocks(
        self: Arc<Self>,
        _: NodeId,
        ReadBlocks { segment, section, from }: ReadBlocks,
    ) -> Result<Vec<Bytes>, Refusal> {
        let bundle =
            self.held(segment).and_then(|held| bundle(&held.manifest, section)).ok_or_else(not_held)?;
        let mut page = Vec::new();
        let mut bytes = 0;
        for number in from..bundle.blocks {
            let block = segment::block(&*self.store, segment, section, number)?;
            bytes += block.len();
            if bytes > PAGE_BYTES && !page.is_empty() {
                break;
            }
            page.push(block);
        }
        Ok(page)
    }

    /// Fetches a whole section from a node, which may be this one, and checks it.
    pub(super) async fn pull(
        &self,
        source: NodeId,
        (segment, section): (SegmentId, Section),
        bundle: Bundle,
    ) -> Result<Vec<Bytes>, CallError> {
        let growth = if section == Section::Index { INDEX_GROWTH_MAX } else { 1 };
        let bytes_max = growth * (2 * SEGMENT_BYTES + self.settings.message_bytes_max) as u64;
        if bundle.bytes > bytes_max || u64::from(bundle.blocks) > bytes_max / 256 {
            return Err(Refusal::Invalid(format!("a segment is past the limit of {bytes_max} bytes")).into());
        }
        let mut blocks = Vec::new();
        let mut bytes = 0;
        while blocks.len() < bundle.blocks as usize && bytes <= bundle.bytes {
            let page =
                self.rpc.call(source, &ReadBlocks { segment, section, from: blocks.len() as u32 }).await?;
            if page.is_empty() {
                break;
            }
            bytes += page.iter().map(|block| block.len() as u64).sum::<u64>();
            blocks.extend(page);
        }
        match Bundle::of(&blocks) == bundle {
            true => Ok(blocks),
            false => Err(Refusal::Unable("its blocks are not those of the segment".into()).into()),
        }
    }
}
