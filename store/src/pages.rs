//! The layout that all files share: pages, each followed by its checksum, and at the end the place of a footer.

use std::{cell::RefCell, io::Cursor, sync::Arc};

use bytes::Bytes;
use netx_schemas::{decode, encode};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter, sync::DefaultLifecycle};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64;
use zstd::{
    bulk::{Compressor, Decompressor},
    zstd_safe::{MAGICNUMBER, compress_bound, find_frame_compressed_size, get_frame_content_size},
};

use crate::{Damage, FileId, StoreError, StoredFile};

const CHECKSUM_BYTES: usize = 4;
/// The footer's [`Page`], as a page of its own.
const TRAILER_BYTES: usize = 12;

const CACHE_BYTES: u64 = 24 << 20;
/// What an item of the cache takes besides its bytes.
const CACHE_OVERHEAD_BYTES: u64 = 128;

const COMPRESSION_LEVEL: i32 = 1;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::new(COMPRESSION_LEVEL).expect("the level is valid"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// Where a page is in its file.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Page {
    offset: u32,
    stored_bytes: u32,
    /// Zero if it is not compressed.
    expanded_bytes: u32,
}

impl Page {
    pub(crate) fn stored_bytes(self) -> usize {
        self.stored_bytes as usize
    }
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    (xxh3_64(bytes) as u32).to_le_bytes()
}

/// A file in the making, in memory.
#[derive(Default)]
pub struct PageWriter(Vec<u8>);

impl PageWriter {
    /// One with room for so many bytes.
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// Adds a page as it is.
    pub fn plain(&mut self, bytes: &[u8]) -> Page {
        let page = Page { offset: self.0.len() as u32, stored_bytes: bytes.len() as u32, expanded_bytes: 0 };
        self.0.extend_from_slice(bytes);
        self.0.extend(checksum(bytes));
        page
    }

    /// Adds a page as a zstd frame, even if that is no smaller: a frame can be found without the footer.
    pub fn compressed(&mut self, bytes: &[u8]) -> Page {
        let offset = self.0.len();
        self.0.reserve(compress_bound(bytes.len()));
        let mut end = Cursor::new(&mut self.0);
        end.set_position(offset as u64);
        match COMPRESSOR.with_borrow_mut(|compressor| compressor.compress_to_buffer(bytes, &mut end)) {
            Ok(stored_bytes) if !bytes.is_empty() => {
                self.0.extend(checksum(&self.0[offset..]));
                Page {
                    offset: offset as u32,
                    stored_bytes: stored_bytes as u32,
                    expanded_bytes: bytes.len() as u32,
                }
            }
            _ => {
                self.0.truncate(offset);
                self.plain(bytes)
            }
        }
    }

    /// Adds a page of another file, without expanding it.
    pub fn copy(&mut self, from: &PagedFile, page: Page) -> Result<Page, StoreError> {
        Ok(Page { expanded_bytes: page.expanded_bytes, ..self.plain(&from.verified(page)?) })
    }

    /// The whole file.
    pub fn finish(mut self, footer: &impl Serialize) -> Result<Bytes, StoreError> {
        let Page { offset, stored_bytes, expanded_bytes } = self.compressed(&encode(footer));
        self.plain([offset, stored_bytes, expanded_bytes].map(u32::to_le_bytes).as_flattened());
        match u32::try_from(self.0.len()) {
            Ok(_) => Ok(self.0.into()),
            Err(_) => Err(StoreError::Failed("a file would be past the limit of 4 GiB".into())),
        }
    }
}

#[derive(Clone)]
struct ByLength;

/// A file, and a page's offset or the hash of what was worked out.
type CacheKey = (FileId, u128);

impl Weighter<CacheKey, Bytes> for ByLength {
    fn weight(&self, _: &CacheKey, bytes: &Bytes) -> u64 {
        CACHE_OVERHEAD_BYTES + bytes.len() as u64
    }
}

/// A node's pages in memory, up to a fixed size. Clones share it.
#[derive(Clone)]
pub struct PageCache(Arc<quick_cache::sync::Cache<CacheKey, Bytes, ByLength>>);

impl Default for PageCache {
    fn default() -> Self {
        // An item must fit in one shard.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(4096)
            .weight_capacity(CACHE_BYTES)
            .build();
        let options = options.expect("the options are complete");
        let lifecycle = DefaultLifecycle::default();
        Self(Arc::new(quick_cache::sync::Cache::with_options(
            options,
            ByLength,
            DefaultHashBuilder::default(),
            lifecycle,
        )))
    }
}

#[derive(Clone)]
enum Source {
    Memory(Bytes),
    Stored(Arc<dyn StoredFile>, PageCache),
}

/// Reads a file that a [`PageWriter`] made, or that another node says one did.
#[derive(Clone)]
pub struct PagedFile {
    source: Source,
    page_bytes_max: usize,
}

impl PagedFile {
    /// A file of the store.
    pub fn stored(file: Arc<dyn StoredFile>, cache: &PageCache) -> Self {
        Self { source: Source::Stored(file, cache.clone()), page_bytes_max: usize::MAX }
    }

    /// One that is not stored yet.
    pub fn in_memory(bytes: Bytes) -> Self {
        Self { source: Source::Memory(bytes), page_bytes_max: usize::MAX }
    }

    /// Refuses to expand a page past a size.
    #[must_use]
    pub fn bounded(self, page_bytes_max: usize) -> Self {
        Self { page_bytes_max, ..self }
    }

    /// None unless it is stored.
    pub fn id(&self) -> Option<FileId> {
        if let Source::Stored(file, _) = &self.source { Some(file.id()) } else { None }
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        match &self.source {
            Source::Memory(bytes) => bytes.len() as u64,
            Source::Stored(file, _) => file.bytes(),
        }
    }

    /// The error for contents that make no sense. The disk may be at fault, or else the node that made the file.
    pub fn damaged(&self, cause: impl std::fmt::Display) -> StoreError {
        let Source::Stored(file, _) = &self.source else {
            return StoreError::DamagedFile(Damage::new("a segment", cause));
        };
        match file.verify() {
            Err(error) if !error.is_damage() => error,
            _ => StoreError::DamagedFile(Damage::new(file.path(), cause)),
        }
    }

    /// As [`StoredFile::verify`].
    pub fn verify(&self) -> Result<(), StoreError> {
        if let Source::Stored(file, _) = &self.source { file.verify() } else { Ok(()) }
    }

    /// Whether it has been found to differ from what was written.
    pub fn is_damaged(&self) -> bool {
        matches!(&self.source, Source::Stored(file, _) if file.damage().is_some())
    }

    /// Bytes as they lie in it.
    pub fn raw(&self, offset: u64, length: usize) -> Result<Bytes, StoreError> {
        if offset.saturating_add(length as u64) > self.bytes() {
            return Err(self.damaged("it is cut short"));
        }
        match &self.source {
            Source::Memory(bytes) => Ok(bytes.slice(offset as usize..offset as usize + length)),
            Source::Stored(file, _) => file.read(offset, length),
        }
    }

    fn verified(&self, page: Page) -> Result<Bytes, StoreError> {
        let mut bytes = self.raw(page.offset.into(), page.stored_bytes as usize + CHECKSUM_BYTES)?;
        let claimed = bytes.split_off(page.stored_bytes as usize);
        if claimed != checksum(&bytes)[..] {
            return Err(self.damaged(format_args!("the page at byte {} fails its checksum", page.offset)));
        }
        Ok(bytes)
    }

    /// A page, past the cache, for those who read each once.
    pub fn read(&self, page: Page) -> Result<Bytes, StoreError> {
        let stored = self.verified(page)?;
        match page.expanded_bytes as usize {
            0 => Ok(stored),
            bytes if bytes > self.page_bytes_max => Err(self.damaged("a page is past the limit on its size")),
            bytes => {
                let expanded =
                    DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(&stored, bytes));
                expanded.map(Bytes::from).map_err(|cause| self.damaged(cause))
            }
        }
    }

    /// A page, through the cache.
    pub fn cached(&self, page: Page) -> Result<Bytes, StoreError> {
        self.remember(page.offset.into(), || self.read(page))
    }

    /// What `work_out` gives for a question about this file, through the cache.
    pub fn derived(
        &self,
        question: &blake3::Hash,
        work_out: impl FnOnce() -> Result<Bytes, StoreError>,
    ) -> Result<Bytes, StoreError> {
        self.remember(u128::from_le_bytes(question.as_bytes().as_chunks().0[0]) | 1 << 127, work_out)
    }

    fn remember(
        &self,
        key: u128,
        make: impl FnOnce() -> Result<Bytes, StoreError>,
    ) -> Result<Bytes, StoreError> {
        let Source::Stored(file, PageCache(cache)) = &self.source else { return make() };
        let key = (file.id(), key);
        cache.get(&key).map_or_else(|| make().inspect(|bytes| cache.insert(key, bytes.clone())), Ok)
    }

    /// The value in a page.
    pub fn decode<T: DeserializeOwned>(&self, page: Page) -> Result<T, StoreError> {
        decode(&self.cached(page)?).map_err(|cause| self.damaged(cause))
    }

    /// What [`PageWriter::finish`] was given.
    pub fn footer<T: DeserializeOwned>(&self) -> Result<T, StoreError> {
        let offset = self.bytes().saturating_sub((TRAILER_BYTES + CHECKSUM_BYTES) as u64) as u32;
        let trailer =
            self.verified(Page { offset, stored_bytes: TRAILER_BYTES as u32, expanded_bytes: 0 })?;
        let [offset, stored_bytes, expanded_bytes] =
            std::array::from_fn(|i| u32::from_le_bytes(trailer.as_chunks().0[i]));
        decode(&self.read(Page { offset, stored_bytes, expanded_bytes })?)
            .map_err(|cause| self.damaged(cause))
    }
}

/// The sound compressed pages in what is left of a file, found without its footer.
pub(crate) fn scavenge(contents: Bytes) -> impl Iterator<Item = Bytes> {
    let page_at = move |offset: usize| {
        let rest = contents.get(offset..)?;
        let expand = || {
            let length = find_frame_compressed_size(rest).ok()?;
            let (frame, after) = rest.split_at_checked(length)?;
            let expanded_bytes = get_frame_content_size(frame).ok()??.try_into().ok()?;
            after.starts_with(&checksum(frame)).then_some(())?;
            Some((length, zstd::bulk::decompress(frame, expanded_bytes).ok()?))
        };
        Some(rest.starts_with(&MAGICNUMBER.to_le_bytes()).then(expand).flatten())
    };
    let mut offset = 0;
    std::iter::from_fn(move || {
        loop {
            if let Some((length, page)) = page_at(offset)? {
                offset += length;
                return Some(page.into());
            }
            offset += 1;
        }
    })
}
