//! A run of items in compressed blocks, each found by its place in the run or by its serial number.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Page, PageWriter, PagedFile, StoreError, StoredFile, UnlessDamaged, pages, varint};

/// Larger blocks hardly compress better.
const BLOCK_BYTES_MAX: usize = 32 << 10;
const BLOCK_ITEMS_MAX: u32 = 128;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Block {
    first_place: u32,
    first_serial: u64,
    page: Page,
}

/// Where the blocks of a file are. It belongs in the file's footer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Blocks {
    blocks: Vec<Block>,
    items: u32,
}

/// About how many bytes a block has once it is compressed. Reading one item expands its whole block, in a time that
/// follows that size.
#[derive(Clone, Copy)]
pub enum BlockSize {
    /// For items that are written once and searched often.
    Small = 3 << 10,
    /// For those that are seldom read, since it is quicker to write.
    Large = 16 << 10,
}

/// Cuts items into blocks. In a block, each is its serial's distance from the last, its length and its bytes. The
/// first has its whole serial, so that a block can be read without the footer.
pub struct BlockWriter {
    size: BlockSize,
    /// What should compress to that, if it does as the last block did.
    block_bytes: usize,
    written: Blocks,
    open: Vec<u8>,
    first_place: u32,
    first_serial: u64,
    last_serial: u64,
}

impl Default for BlockWriter {
    fn default() -> Self {
        Self::new(BlockSize::Large)
    }
}

impl BlockWriter {
    /// One with no items yet.
    pub fn new(size: BlockSize) -> Self {
        let written = Blocks::default();
        Self {
            size,
            block_bytes: 2 * size as usize,
            written,
            open: Vec::new(),
            first_place: 0,
            first_serial: 0,
            last_serial: 0,
        }
    }

    /// Adds an item. It can be found by its serial if those ascend.
    pub fn add(&mut self, file: &mut PageWriter, serial: u64, item: &[u8]) {
        if self.open.is_empty() {
            self.first_place = self.written.items;
            self.first_serial = serial;
            self.last_serial = 0;
        }
        let gap = serial.wrapping_sub(std::mem::replace(&mut self.last_serial, serial));
        varint::put(&mut self.open, gap);
        varint::put(&mut self.open, item.len() as u64);
        self.open.extend_from_slice(item);
        self.written.items += 1;
        if self.open.len() >= self.block_bytes || self.written.items - self.first_place == BLOCK_ITEMS_MAX {
            self.close_block(file);
        }
    }

    fn close_block(&mut self, file: &mut PageWriter) {
        if !self.open.is_empty() {
            let page = file.compressed(&self.open);
            self.block_bytes =
                BLOCK_BYTES_MAX.min(self.size as usize * self.open.len() / page.stored_bytes());
            self.written.blocks.push(Block {
                first_place: self.first_place,
                first_serial: self.first_serial,
                page,
            });
            self.open.clear();
        }
    }

    /// Adds all the items of another file, without expanding them.
    pub fn copy(
        &mut self,
        file: &mut PageWriter,
        from: &PagedFile,
        blocks: &Blocks,
    ) -> Result<(), StoreError> {
        self.close_block(file);
        for block in &blocks.blocks {
            let first_place = self.written.items + block.first_place;
            self.written.blocks.push(Block { first_place, page: file.copy(from, block.page)?, ..*block });
        }
        self.written.items += blocks.items;
        Ok(())
    }

    /// Writes the last block.
    pub fn finish(mut self, file: &mut PageWriter) -> Blocks {
        self.close_block(file);
        self.written
    }
}

/// One item, as it is read.
#[derive(Clone, Debug)]
pub struct Item {
    /// Counts from zero in its file.
    pub place: u32,
    /// As it was added.
    pub serial: u64,
    /// A view of its block.
    pub bytes: Bytes,
}

/// The items of one block.
pub struct Items {
    rest: Bytes,
    place: u32,
    serial: u64,
}

impl Iterator for Items {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        let mut rest = &self.rest[..];
        self.serial = self.serial.wrapping_add(varint::take(&mut rest)?);
        let length = usize::try_from(varint::take(&mut rest)?).ok()?;
        let bytes = self.rest.slice_ref(rest.get(..length)?);
        let remaining = rest.len() - length;
        self.rest = self.rest.slice(self.rest.len() - remaining..);
        let place = self.place;
        self.place = place.wrapping_add(1);
        Some(Item { place, serial: self.serial, bytes })
    }
}

impl Items {
    /// The items in the sound blocks of a file, whose footer may be lost. Their places are unknown, and other
    /// compressed pages give nonsense, which the caller must tell from its own items.
    pub fn scavenge(file: &dyn StoredFile) -> Result<impl Iterator<Item = Item> + use<>, StoreError> {
        const SECTOR_BYTES: u64 = 4096;
        let mut contents = Vec::new();
        for offset in (0..file.bytes()).step_by(SECTOR_BYTES as usize) {
            let length = SECTOR_BYTES.min(file.bytes() - offset) as usize;
            contents.extend_from_slice(&file.read(offset, length).unless_damaged()?.unwrap_or_default());
        }
        Ok(pages::scavenge(contents.into()).flat_map(|rest| Self { rest, place: 0, serial: 0 }))
    }
}

impl Blocks {
    /// How many items there are.
    pub fn items(&self) -> u32 {
        self.items
    }

    /// How many blocks there are.
    pub fn count(&self) -> usize {
        self.blocks.len()
    }

    /// The block that has a serial, if any has, or else the one before those that come after it.
    pub fn block_of(&self, serial: u64) -> usize {
        self.blocks.partition_point(|block| block.first_serial <= serial).saturating_sub(1)
    }

    /// The items of a block, past the cache. There are none after the last.
    pub fn read(&self, file: &PagedFile, block: usize) -> Result<Items, StoreError> {
        self.items_with(block, |page| file.read(page))
    }

    fn items_with(
        &self,
        block: usize,
        read: impl FnOnce(Page) -> Result<Bytes, StoreError>,
    ) -> Result<Items, StoreError> {
        Ok(match self.blocks.get(block) {
            Some(block) => Items { rest: read(block.page)?, place: block.first_place, serial: 0 },
            None => Items { rest: Bytes::new(), place: 0, serial: 0 },
        })
    }

    /// The item at a place.
    pub fn at(&self, file: &PagedFile, place: u32) -> Result<Item, StoreError> {
        let block = self.blocks.partition_point(|block| block.first_place <= place).saturating_sub(1);
        let item = self.items_with(block, |page| file.cached(page))?.find(|item| item.place == place);
        item.ok_or_else(|| file.damaged("an item is not in its block"))
    }

    /// The items at the first of some ascending places, and at the others in its block, past the cache. It takes
    /// those places from the rest, even if it fails.
    pub fn take_block(&self, file: &PagedFile, places: &mut &[u32]) -> Result<Vec<Item>, StoreError> {
        let next = self.blocks.partition_point(|block| Some(&block.first_place) <= places.first());
        let end = self.blocks.get(next).map_or(u32::MAX, |block| block.first_place);
        let count = places.partition_point(|&place| place < end).max(1).min(places.len());
        let wanted = places.split_off(..count).unwrap_or_default();
        let items =
            self.read(file, next.saturating_sub(1))?.filter(|item| wanted.binary_search(&item.place).is_ok());
        let items = Vec::from_iter(items.take(count));
        if items.len() == count { Ok(items) } else { Err(file.damaged("an item is not in its block")) }
    }

    /// The item with a serial, if there is one.
    pub fn find(&self, file: &PagedFile, serial: u64) -> Result<Option<Item>, StoreError> {
        Ok(self
            .items_with(self.block_of(serial), |page| file.cached(page))?
            .find(|item| item.serial == serial))
    }
}
