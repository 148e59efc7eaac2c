//! A segment's documents: blocks of entries, a table of their ids in order, and each one's rank in that.

use std::collections::BTreeSet;

use bytes::Bytes;
use netx_schemas::DocumentId;
use serde::{Deserialize, Serialize};

use super::{DOCUMENTS_MAX, Entry, Opened};
use crate::{BlockSize, BlockWriter, Blocks, Item, Page, PageWriter, PagedFile, StoreError, UnlessDamaged};

/// A row of the table is an id and its place.
const ROW_BYTES: usize = 34;
const ROWS_PER_PAGE: usize = 64;

#[derive(Serialize, Deserialize)]
struct Footer {
    blocks: Blocks,
    /// The pages of the table, each with the first eight bytes of its first id.
    table: Vec<([u8; 8], Page)>,
    ranks: Page,
}

type Row = (DocumentId, u16);

fn read_row(row: &[u8; ROW_BYTES]) -> Row {
    let [id @ .., low, high] = *row;
    (DocumentId(id), u16::from_le_bytes([low, high]))
}

fn fence(id: DocumentId) -> [u8; 8] {
    id.0.as_chunks().0[0]
}

fn finish(mut file: PageWriter, blocks: BlockWriter, mut rows: Vec<Row>) -> Result<Bytes, StoreError> {
    assert!(rows.len() <= DOCUMENTS_MAX, "a segment's places have 16 bits");
    let blocks = blocks.finish(&mut file);
    // The stable sort merges runs that are already in order.
    rows.sort_by_key(|&(id, _)| (u64::from_be_bytes(fence(id)), id));
    let mut ranks = vec![[0; 2]; rows.len()];
    rows.iter()
        .enumerate()
        .for_each(|(rank, &(_, place))| ranks[usize::from(place)] = (rank as u16).to_le_bytes());
    let mut page = Vec::new();
    let write = |rows: &[Row]| {
        page.clear();
        for (id, place) in rows {
            page.extend(id.0);
            page.extend(place.to_le_bytes());
        }
        (fence(rows[0].0), file.plain(&page))
    };
    let table = rows.chunks(ROWS_PER_PAGE).map(write).collect();
    let ranks = file.plain(ranks.as_flattened());
    file.finish(&Footer { blocks, table, ranks })
}

/// Reads a segment's documents.
#[derive(Clone)]
pub struct Records(Opened<Footer>);

impl Records {
    /// The file of some documents, of which there are at most [`DOCUMENTS_MAX`].
    pub fn write<'a>(
        documents: impl Iterator<Item = (DocumentId, &'a Entry)> + Clone,
        block_size: BlockSize,
    ) -> Result<Bytes, StoreError> {
        let mut file =
            PageWriter::with_capacity(documents.clone().map(|(_, entry)| entry.body.len() * 2 / 3).sum());
        let mut blocks = BlockWriter::new(block_size);
        let mut rows = Vec::new();
        let mut item = Vec::new();
        for (id, entry) in documents {
            item.clear();
            entry.write(&mut item);
            blocks.add(&mut file, entry.serial, &item);
            rows.push((id, rows.len() as u16));
        }
        finish(file, blocks, rows)
    }

    /// The file of several segments' documents, one after another.
    pub fn concatenate(sources: &[&Self]) -> Result<Bytes, StoreError> {
        let mut file = PageWriter::with_capacity(sources.iter().map(|it| it.file().bytes() as usize).sum());
        let mut blocks = BlockWriter::default();
        let mut rows = Vec::new();
        for source in sources {
            blocks.copy(&mut file, source.file(), &source.0.footer()?.blocks)?;
            let first = rows.len() as u16;
            rows.extend(source.rows()?.into_iter().map(|(id, place)| (id, first + place)));
        }
        finish(file, blocks, rows)
    }

    /// Reads nothing yet.
    pub fn new(file: PagedFile) -> Self {
        Self(Opened::new(file))
    }

    /// Its file.
    pub fn file(&self) -> &PagedFile {
        &self.0.file
    }

    /// How many documents it has.
    pub fn count(&self) -> Result<u32, StoreError> {
        let count = self.0.footer()?.blocks.items();
        if count as usize <= DOCUMENTS_MAX {
            Ok(count)
        } else {
            Err(self.file().damaged("it has too many documents"))
        }
    }

    /// The ids with their places, by id.
    pub fn rows(&self) -> Result<Vec<(DocumentId, u16)>, StoreError> {
        let count = self.count()? as usize;
        let mut rows = Vec::with_capacity(count);
        for &(_, page) in &self.0.footer()?.table {
            rows.extend(self.file().read(page)?.as_chunks().0.iter().map(read_row));
            if rows.len() > count {
                break;
            }
        }
        let fits = rows.len() == count && rows.iter().all(|&(_, place)| usize::from(place) < count);
        fits.then_some(rows).ok_or_else(|| self.file().damaged("its table of ids does not fit its documents"))
    }

    /// The id and place of the document with a rank.
    pub fn row(&self, rank: u32) -> Result<(DocumentId, u16), StoreError> {
        let page = self.0.footer()?.table.get(rank as usize / ROWS_PER_PAGE);
        let page = page.map(|&(_, page)| self.file().cached(page)).transpose()?.unwrap_or_default();
        let row = page.as_chunks().0.get(rank as usize % ROWS_PER_PAGE).map(read_row);
        row.ok_or_else(|| self.file().damaged("a document is not in its table of ids"))
    }

    /// The ranks of the documents with an id. If there is none, the range is empty, and lies where it would.
    pub fn ranks_of(&self, id: DocumentId) -> Result<std::ops::Range<u32>, StoreError> {
        let table = &self.0.footer()?.table;
        let first_page = table.partition_point(|&(first, _)| first < fence(id)).saturating_sub(1);
        let mut ranks = [first_page * ROWS_PER_PAGE; 2];
        for &(_, page) in &table[first_page..] {
            let page = self.file().cached(page)?;
            let rows = page.as_chunks().0;
            let through = rows.partition_point(|row| read_row(row).0 <= id);
            ranks[0] += rows.partition_point(|row| read_row(row).0 < id);
            ranks[1] += through;
            if through < ROWS_PER_PAGE {
                break;
            }
        }
        Ok(ranks[0] as u32..ranks[1] as u32)
    }

    /// The rank after those of an id. A damaged page counts as coming before it, since none of its rows can be read.
    pub fn rank_after(&self, id: DocumentId) -> Result<u32, StoreError> {
        let table = &self.0.footer()?.table;
        let pages = table.partition_point(|&(first, _)| first <= fence(id));
        match self.ranks_of(id).unless_damaged()? {
            Some(ranks) => Ok(ranks.end),
            None => Ok((pages.max(1) * ROWS_PER_PAGE) as u32),
        }
    }

    /// The rank of each place.
    pub fn ranks(&self) -> Result<impl Fn(u32) -> u32 + use<>, StoreError> {
        let page = self.file().cached(self.0.footer()?.ranks)?;
        Ok(move |place: u32| {
            page.as_chunks().0.get(place as usize).map_or(0, |&rank| u16::from_le_bytes(rank).into())
        })
    }

    /// The entry at a place.
    pub fn entry(&self, place: u16) -> Result<Entry, StoreError> {
        Entry::read(self.0.footer()?.blocks.at(self.file(), place.into())?)
    }

    /// The entries at some ascending places, with one error for each block that cannot be read.
    pub fn entries_at(&self, mut places: &[u32]) -> impl Iterator<Item = Result<(u32, Entry), StoreError>> {
        let blocks = std::iter::from_fn(move || {
            places.first()?;
            let footer = self.0.footer().inspect_err(|_| places = &[]);
            Some(footer.and_then(|footer| footer.blocks.take_block(self.file(), &mut places)))
        });
        blocks.flat_map(|items| {
            let failure = items.as_ref().err().cloned().map(Err);
            items.into_iter().flatten().map(|item| Ok((item.place, Entry::read(item)?))).chain(failure)
        })
    }

    /// The entries with an id.
    pub fn entries_of(&self, id: DocumentId) -> Result<Vec<Entry>, StoreError> {
        self.ranks_of(id)?.map(|rank| self.entry(self.row(rank)?.1)).collect()
    }

    /// The entry with a serial, if there is one.
    pub fn find(&self, serial: u64) -> Result<Option<Entry>, StoreError> {
        self.0.footer()?.blocks.find(self.file(), serial)?.map(Entry::read).transpose()
    }

    /// Its place.
    pub fn place_of(&self, serial: u64) -> Result<Option<u32>, StoreError> {
        Ok(self.0.footer()?.blocks.find(self.file(), serial)?.map(|item| item.place))
    }

    /// The documents that it has of some, each with its place.
    pub fn places_of(&self, documents: &BTreeSet<DocumentId>) -> Result<Vec<(DocumentId, u16)>, StoreError> {
        if documents.len() < self.0.footer()?.table.len() {
            let ranks = documents.iter().map(|&id| self.ranks_of(id)).collect::<Result<Vec<_>, _>>()?;
            return ranks.into_iter().flatten().map(|rank| self.row(rank)).collect();
        }
        let mut wanted = documents.iter().peekable();
        let mut rows = self.rows()?;
        rows.retain(|(id, _)| {
            while wanted.next_if(|&other| other < id).is_some() {}
            wanted.peek() == Some(&id)
        });
        Ok(rows)
    }

    /// The entries in their order, from a serial on if those ascend.
    pub fn entries_from(
        &self,
        serial: u64,
    ) -> Result<impl Iterator<Item = Result<Entry, StoreError>> + Send + use<>, StoreError> {
        let blocks = &self.0.footer()?.blocks;
        let records = self.clone();
        let items =
            (if serial == 0 { 0 } else { blocks.block_of(serial) }..blocks.count()).flat_map(move |block| {
                let items = records.0.footer().and_then(|footer| footer.blocks.read(records.file(), block));
                let failure = items.as_ref().err().cloned().map(Err);
                items.into_iter().flatten().map(Ok::<Item, _>).chain(failure)
            });
        Ok(items
            .filter(move |item| item.as_ref().is_ok_and(|item| item.serial >= serial) || item.is_err())
            .map(|item| Entry::read(item?)))
    }

    /// The entries outside damaged blocks, each with its place.
    pub fn readable(&self) -> Result<impl Iterator<Item = Result<(u32, Entry), StoreError>>, StoreError> {
        let footer = self.0.footer().unless_damaged()?;
        let blocks = footer.into_iter().flat_map(|Footer { blocks, .. }| {
            (0..blocks.count())
                .filter_map(|block| blocks.read(self.file(), block).unless_damaged().transpose())
        });
        Ok(blocks.flat_map(|items| {
            let failure = items.as_ref().err().cloned().map(Err);
            items.into_iter().flatten().map(|item| Ok((item.place, Entry::read(item)?))).chain(failure)
        }))
    }

    /// Every entry with its id, in their order.
    pub fn documents(
        &self,
    ) -> Result<impl Iterator<Item = Result<(DocumentId, Entry), StoreError>> + Send + use<>, StoreError>
    {
        let mut rows = self.rows()?;
        rows.sort_unstable_by_key(|&(_, place)| place);
        Ok(rows.into_iter().zip(self.entries_from(0)?).map(|((id, _), entry)| Ok((id, entry?))))
    }
}
