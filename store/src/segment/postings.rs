//! An inverted index: for each key, the places of the documents that have it.
//!
//! The dictionary is pages of keys in order. Each key is its distance from the last, and then its list: a lone
//! document, a short list, or the page of a long one. A list is the gaps between its places, and then any counts.

use std::{cmp::Reverse, collections::BinaryHeap, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

use super::DOCUMENTS_MAX;
use crate::{Page, PageWriter, PagedFile, StoreError, varint};

/// Finding a key reads one page and, on average, half its keys.
const PAGE_BYTES: usize = 1 << 10;
const INLINE_BYTES_MAX: usize = 128;

/// The documents that have a key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct List {
    /// Ascending.
    pub places: Vec<u32>,
    /// How often each has it, if the index keeps that.
    pub counts: Vec<u32>,
}

/// Where the dictionary's pages are. It belongs in the file's footer.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Dictionary {
    /// Each with its first key.
    pages: Vec<(u64, Page)>,
    has_counts: bool,
}

pub(super) struct PostingsWriter {
    dictionary: Dictionary,
    page: Vec<u8>,
    first_key: u64,
    last_key: u64,
    numbers: Vec<u32>,
    encoded: Vec<u8>,
}

impl PostingsWriter {
    pub(super) fn new(has_counts: bool) -> Self {
        let dictionary = Dictionary { pages: Vec::new(), has_counts };
        Self {
            dictionary,
            page: Vec::new(),
            first_key: 0,
            last_key: 0,
            numbers: Vec::new(),
            encoded: Vec::new(),
        }
    }

    /// Keys must ascend, and no list is empty.
    pub(super) fn add(&mut self, file: &mut PageWriter, key: u64, list: &List) {
        if self.page.is_empty() {
            self.first_key = key;
            self.last_key = key;
        }
        varint::put(&mut self.page, key - std::mem::replace(&mut self.last_key, key));
        match (&list.places[..], &list.counts[..]) {
            (&[place], [] | [1]) => varint::put(&mut self.page, u64::from(place) << 1 | 1),
            _ => self.add_list(file, list),
        }
        if self.page.len() >= PAGE_BYTES {
            self.close_page(file);
        }
    }

    fn add_list(&mut self, file: &mut PageWriter, list: &List) {
        self.encoded.clear();
        self.numbers.clear();
        let mut next = 0;
        self.numbers.extend(list.places.iter().map(|&place| place - std::mem::replace(&mut next, place + 1)));
        varint::put_all(&mut self.encoded, &self.numbers);
        self.numbers.clear();
        self.numbers.extend(list.counts.iter().map(|count| count - 1));
        varint::put_all(&mut self.encoded, &self.numbers);

        let is_long = self.encoded.len() > INLINE_BYTES_MAX;
        if is_long {
            let page = file.plain(&self.encoded);
            self.encoded.clear();
            postcard::to_io(&page, &mut self.encoded).expect("a vector has room");
        }
        varint::put(&mut self.page, (list.places.len() as u64) << 2 | u64::from(is_long) << 1);
        varint::put(&mut self.page, self.encoded.len() as u64);
        self.page.extend_from_slice(&self.encoded);
    }

    fn close_page(&mut self, file: &mut PageWriter) {
        if !self.page.is_empty() {
            self.dictionary.pages.push((self.first_key, file.plain(&self.page)));
            self.page.clear();
        }
    }

    pub(super) fn finish(mut self, file: &mut PageWriter) -> Dictionary {
        self.close_page(file);
        self.dictionary
    }
}

/// A key's list, as its page has it.
#[derive(Clone, Copy)]
enum Encoded<'a> {
    Lone(u32),
    Inline(usize, &'a [u8]),
    Paged(usize, &'a [u8]),
}

impl Encoded<'_> {
    fn documents(self) -> usize {
        match self {
            Self::Lone(_) => 1,
            Self::Inline(count, _) | Self::Paged(count, _) => count,
        }
    }
}

/// Reads the next key of a page. None at its end.
#[inline]
fn next_key<'a>(page: &mut &'a [u8], key: &mut u64) -> Option<Encoded<'a>> {
    *key = key.checked_add(varint::take(page)?)?;
    let head = varint::take(page)?;
    if head & 1 == 1 {
        return Some(Encoded::Lone(u16::try_from(head >> 1).ok()?.into()));
    }
    let count = usize::try_from(head >> 2).ok().filter(|&count| count <= DOCUMENTS_MAX)?;
    let length = usize::try_from(varint::take(page)?).ok()?;
    let bytes = page.split_off(..length)?;
    Some(if head & 2 == 0 { Encoded::Inline(count, bytes) } else { Encoded::Paged(count, bytes) })
}

#[derive(Clone, Copy)]
pub(super) struct Postings<'a> {
    pub(super) file: &'a PagedFile,
    pub(super) dictionary: &'a Dictionary,
}

impl Postings<'_> {
    /// Adds a list to another, with its places moved up by `first`.
    fn append(self, encoded: Encoded, first: u32, to: &mut List, is_cached: bool) -> Result<(), StoreError> {
        let paged;
        let (count, mut bytes) = match encoded {
            Encoded::Lone(place) => {
                to.places.push(first + place);
                to.counts.extend(self.dictionary.has_counts.then_some(1));
                return Ok(());
            }
            Encoded::Inline(count, bytes) => (count, bytes),
            Encoded::Paged(count, page) => {
                let page = postcard::from_bytes(page).map_err(|cause| self.file.damaged(cause))?;
                paged = if is_cached { self.file.cached(page) } else { self.file.read(page) }?;
                (count, &paged[..])
            }
        };
        let cut_short = || self.file.damaged("a list is cut short");
        let mut next = first;
        for gap in varint::take_all(&mut bytes, count, &mut to.places).ok_or_else(cut_short)? {
            *gap = gap.wrapping_add(next);
            next = gap.wrapping_add(1);
        }
        if self.dictionary.has_counts {
            let counts = varint::take_all(&mut bytes, count, &mut to.counts).ok_or_else(cut_short)?;
            counts.iter_mut().for_each(|count| *count += 1);
        }
        Ok(())
    }

    fn each_in(
        self,
        keys: RangeInclusive<u64>,
        mut take: impl FnMut(Encoded) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let pages = &self.dictionary.pages;
        let first = pages.partition_point(|(first, _)| first <= keys.start()).saturating_sub(1);
        for &(mut key, page) in pages[first..].iter().take_while(|(first, _)| first <= keys.end()) {
            let page = self.file.cached(page)?;
            let mut rest = &page[..];
            while let Some(encoded) = next_key(&mut rest, &mut key).filter(|_| key <= *keys.end()) {
                if key >= *keys.start() {
                    take(encoded)?;
                }
            }
        }
        Ok(())
    }

    /// Adds the lists of some keys, one after another.
    pub(super) fn read(self, keys: RangeInclusive<u64>, to: &mut List) -> Result<(), StoreError> {
        self.each_in(keys, |encoded| self.append(encoded, 0, to, true))
    }

    /// How many documents have a key.
    pub(super) fn count(self, key: u64) -> Result<u64, StoreError> {
        let mut count = 0;
        self.each_in(key..=key, |encoded| {
            count = encoded.documents() as u64;
            Ok(())
        })?;
        Ok(count)
    }

    /// Every key with its number of documents.
    pub(super) fn counts(self, mut take: impl FnMut(u64, u64)) -> Result<(), StoreError> {
        for &(mut key, page) in &self.dictionary.pages {
            let page = self.file.read(page)?;
            let mut rest = &page[..];
            while let Some(encoded) = next_key(&mut rest, &mut key) {
                take(key, encoded.documents() as u64);
            }
        }
        Ok(())
    }
}

/// Goes through one index's keys in order.
struct Cursor<'a> {
    postings: Postings<'a>,
    first_place: u32,
    next_page: usize,
    page: bytes::Bytes,
    /// Where the next key begins in the page, and the key before it.
    offset: usize,
    key: u64,
}

impl Cursor<'_> {
    fn peek(&mut self) -> Result<Option<u64>, StoreError> {
        while self.offset == self.page.len() {
            let Some(&(key, page)) = self.postings.dictionary.pages.get(self.next_page) else {
                return Ok(None);
            };
            self.page = self.postings.file.read(page)?;
            self.next_page += 1;
            self.offset = 0;
            self.key = key;
        }
        Ok(varint::take(&mut &self.page[self.offset..]).and_then(|gap| self.key.checked_add(gap)))
    }

    fn take(&mut self, to: &mut List) -> Result<(), StoreError> {
        let mut rest = &self.page[self.offset..];
        let encoded = next_key(&mut rest, &mut self.key)
            .ok_or_else(|| self.postings.file.damaged("a key is cut short"))?;
        self.offset = self.page.len() - rest.len();
        self.postings.append(encoded, self.first_place, to, false)
    }
}

/// Calls `take` with each key of some indexes and its whole list. Each index comes with its first place.
pub(super) fn merge(sources: &[(Postings, u32)], mut take: impl FnMut(u64, &List)) -> Result<(), StoreError> {
    let mut cursors = Vec::new();
    let mut heads = BinaryHeap::new();
    for &(postings, first_place) in sources {
        let mut cursor =
            Cursor { postings, first_place, next_page: 0, page: Default::default(), offset: 0, key: 0 };
        heads.extend(cursor.peek()?.map(|key| Reverse((key, cursors.len()))));
        cursors.push(cursor);
    }
    let mut list = List::default();
    while let Some(Reverse((key, source))) = heads.pop() {
        cursors[source].take(&mut list)?;
        heads.extend(cursors[source].peek()?.map(|key| Reverse((key, source))));
        if heads.peek().is_none_or(|&Reverse((next, _))| next != key) {
            take(key, &list);
            list.places.clear();
            list.counts.clear();
        }
    }
    Ok(())
}
