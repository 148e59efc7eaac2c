//! The parts on this node's disk, and moving their sections between nodes.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use netx_rendezvous::{Announced, CallError, Store, StoreError, Transaction};
use netx_schemas::{
    NodeId, Table,
    call::Refusal,
    collections::{Bundle, Notice, Offer, PartId, ReadBlocks, Section},
    decode, encode,
    shard::{Prefix, Slot, Topic},
};

use super::{
    Collections,
    part::{self, Header, PART_BYTES, Reader},
};

const PAGE_BYTES: usize = 2 << 20;

/// Text of nothing but distinct short words has an index of several times its size.
const INDEX_GROWTH_MAX: u64 = 8;

#[derive(Clone)]
pub(super) struct Held {
    pub(super) owner: NodeId,
    pub(super) offer: Arc<Offer>,
    /// Only an owner holds a part that has no index.
    header: Option<Arc<Header>>,
}

pub(super) fn load(store: &(dyn Store + 'static)) -> Result<BTreeMap<PartId, Held>, StoreError> {
    let held = |row: Result<(_, (NodeId, Offer)), StoreError>| {
        let (owner, offer) = row?.1;
        let id = offer.part(owner);
        let header = offer.index.map(|_| part::block(store, id, Section::Index, 0)).transpose()?;
        let header = header.map(|block| decode(&block).map(Arc::new)).transpose()?;
        Ok((id, Held { owner, offer: offer.into(), header }))
    };
    store.rows(Table::Parts, &[], &[]).map(held).collect()
}

fn bundle(offer: &Offer, section: Section) -> Option<Bundle> {
    match section {
        Section::Records => Some(offer.records),
        Section::Index => offer.index.map(|(index, _)| index),
    }
}

pub(super) fn not_held() -> Refusal {
    Refusal::Unable("it does not hold that part".into())
}

impl Collections {
    pub(super) fn held(&self, part: PartId) -> Option<Held> {
        self.shelf.lock().get(&part).cloned()
    }

    pub(super) fn reader(&self, part: PartId) -> Option<Reader> {
        let Held { offer, header, .. } = self.held(part)?;
        Some(Reader { store: self.overlay.store.clone(), part, header: header?, added_us: offer.added_us })
    }

    /// Stores and announces a part, with the sections that are new here and whatever `also` writes. An index for
    /// a part of this node's own is dropped if that was withdrawn or finished meanwhile.
    pub(super) fn shelve(
        &self,
        (owner, mut offer): (NodeId, Offer),
        (records, index): (&[Bytes], &[Bytes]),
        also: impl FnOnce(&mut Transaction<'_>),
    ) -> Result<Announced, StoreError> {
        let header = (!index.is_empty()).then(|| Header::of(index, offer.documents)).transpose()?;
        offer.index = header.as_ref().map(|header| (Bundle::of(index), header.totals));
        self.overlay.store.check_room(records.iter().chain(index).map(|block| block.len() as u64).sum())?;
        let (id, mut shelf) = (offer.part(owner), self.shelf.lock());
        if shelf.get(&id).map_or(records.is_empty(), |held| held.header.is_some()) {
            return Ok(Announced::default());
        }
        let notice = if owner == self.overlay.id { Notice::Offer(offer.clone()) } else { Notice::Held };
        let ((), announced) = self.rendezvous.transact(|rows| {
            for (section, blocks) in [(Section::Records, records), (Section::Index, index)] {
                for (block, number) in blocks.iter().zip(0..) {
                    rows.put(Table::Blocks, part::block_key(id, section, number), block);
                }
            }
            rows.put(Table::Parts, id.0, &(owner, &offer));
            rows.announce(Topic::Collections, Prefix::default(), Slot(id.0), encode(&notice));
            also(rows);
            Ok::<_, StoreError>(())
        })?;
        shelf.insert(id, Held { owner, offer: offer.into(), header: header.map(Arc::new) });
        self.changed.raise();
        Ok(announced)
    }

    /// Deletes a part, and takes back whatever this node has announced of it.
    pub(super) fn discard(&self, id: PartId) -> Result<Announced, StoreError> {
        let mut shelf = self.shelf.lock();
        let ((), announced) = self.rendezvous.transact(|rows| {
            for section in [Section::Records, Section::Index] {
                let blocks =
                    shelf.get(&id).and_then(|held| bundle(&held.offer, section)).map_or(0, |it| it.blocks);
                (0..blocks)
                    .for_each(|number| rows.delete(Table::Blocks, part::block_key(id, section, number)));
            }
            rows.delete(Table::Parts, id.0);
            rows.announce_fading(Topic::Collections, Prefix::default(), Slot(id.0), None);
            Ok::<_, StoreError>(())
        })?;
        shelf.remove(&id);
        self.changed.raise();
        Ok(announced)
    }

    pub(super) async fn answer_read_blocks(
        self: Arc<Self>,
        _: NodeId,
        ReadBlocks { part, section, from }: ReadBlocks,
    ) -> Result<Vec<Bytes>, Refusal> {
        let bundle = self.held(part).and_then(|held| bundle(&held.offer, section)).ok_or_else(not_held)?;
        let (mut page, mut bytes) = (Vec::new(), 0);
        for number in from..bundle.blocks {
            let block = part::block(&*self.overlay.store, part, section, number)?;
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
        (part, section): (PartId, Section),
        bundle: Bundle,
    ) -> Result<Vec<Bytes>, CallError> {
        let growth = if section == Section::Index { INDEX_GROWTH_MAX } else { 1 };
        let bytes_max = growth * (2 * PART_BYTES + self.overlay.settings.message_bytes_max) as u64;
        if bundle.bytes > bytes_max || u64::from(bundle.blocks) > bytes_max / 256 {
            return Err(Refusal::Invalid(format!("a part is past the limit of {bytes_max} bytes")).into());
        }
        let (mut blocks, mut bytes) = (Vec::new(), 0);
        while blocks.len() < bundle.blocks as usize && bytes <= bundle.bytes {
            let page =
                self.overlay.call(source, &ReadBlocks { part, section, from: blocks.len() as u32 }).await?;
            if page.is_empty() {
                break;
            }
            bytes += page.iter().map(|block| block.len() as u64).sum::<u64>();
            blocks.extend(page);
        }
        match Bundle::of(&blocks) == bundle {
            true => Ok(blocks),
            false => Err(Refusal::Unable("its blocks are not those of the part".into()).into()),
        }
    }
}
