//! A segment's index for queries: the lower levels of the hierarchy of LCMs, and a list for each value.

use std::collections::BTreeMap;

use bytes::Bytes;
use netx_schemas::{DocumentId, encode};
use netx_signature::{
    Alternative, Divisor, IndexEntry, Key, Lcm, Name, Numbers, Structures, Summary, ValueFilter,
};
use serde::{Deserialize, Serialize};

use super::{
    DOCUMENTS_MAX, Opened, Records,
    postings::{self, Dictionary, List, Postings, PostingsWriter},
};
use crate::{Page, PageWriter, PagedFile, StoreError};

const BLOCK_DOCUMENTS: usize = 512;

/// The top of a segment's hierarchy, which is kept in memory and announced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// For each root name, the LCM of the structures of its documents.
    pub roots: BTreeMap<Name, Lcm>,
    /// Of all its documents.
    pub summary: Summary,
    /// Their values and ids.
    pub values: ValueFilter,
}

impl Coverage {
    fn absorb(&mut self, other: &Self) {
        self.summary.absorb(&other.summary);
        other.roots.iter().for_each(|(&root, lcm)| _ = self.roots.entry(root).or_default().absorb(lcm));
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Block {
    documents: u32,
    summary: Summary,
    structures: Page,
    numbers: Page,
}

#[derive(Serialize, Deserialize)]
struct Footer {
    blocks: Vec<Block>,
    values: Dictionary,
    coverage: Page,
}

/// Writes the lists of values, and gathers their keys for as long as a filter could hold them.
struct Writer {
    file: PageWriter,
    postings: PostingsWriter,
    keys: Vec<Key>,
}

impl Writer {
    fn new(file: PageWriter) -> Self {
        Self { file, postings: PostingsWriter::new(false), keys: Vec::new() }
    }

    fn add(&mut self, key: u64, list: &List) {
        self.postings.add(&mut self.file, key, list);
        self.keys.extend((self.keys.len() <= ValueFilter::KEYS_MAX).then_some(Key(key as u32)));
    }

    fn finish(
        mut self,
        blocks: Vec<Block>,
        mut coverage: Coverage,
        ids: impl Iterator<Item = DocumentId>,
    ) -> Result<(Bytes, Coverage), StoreError> {
        self.keys.extend(ids.take(ValueFilter::KEYS_MAX + 1).map(|id| Key::of_id(&id.0)));
        coverage.values = ValueFilter::of(&self.keys);
        let values = self.postings.finish(&mut self.file);
        let page = self.file.compressed(&encode(&coverage));
        Ok((self.file.finish(&Footer { blocks, values, coverage: page })?, coverage))
    }
}

/// A set of ranks.
#[derive(Clone)]
pub struct Ranks(Bytes);

impl Ranks {
    /// Those of all the documents in some records.
    pub fn all(records: &Records) -> Result<Self, StoreError> {
        let count = records.count()?;
        let word = |first: u32| (u64::MAX >> (first + 64).saturating_sub(count)).to_le_bytes();
        Ok(Self((0..count).step_by(64).flat_map(word).collect()))
    }

    /// Whether it has a rank.
    pub fn contains(&self, rank: u32) -> bool {
        self.0.get(rank as usize / 8).is_some_and(|byte| byte >> (rank % 8) & 1 == 1)
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        std::iter::successors(self.first_from(0), |rank| self.first_from(rank + 1))
    }

    /// Its first rank from one on.
    pub fn first_from(&self, rank: u32) -> Option<u32> {
        let mut mask = u64::MAX << (rank % 64);
        let words = self.0.as_chunks().0.iter().zip(0..).skip(rank as usize / 64);
        let mut words = words
            .map(|(&word, index)| (u64::from_le_bytes(word) & std::mem::replace(&mut mask, u64::MAX), index));
        words.find(|&(word, _)| word != 0).map(|(word, index): (u64, u32)| 64 * index + word.trailing_zeros())
    }
}

/// Reads a segment's index for queries.
#[derive(Clone)]
pub struct Signatures(Opened<Footer>);

impl Signatures {
    /// The file for some documents, in the order of their places.
    pub fn write(documents: &[(DocumentId, &IndexEntry)]) -> Result<(Bytes, Coverage), StoreError> {
        let entries = Vec::from_iter(documents.iter().map(|&(_, entry)| entry));
        let mut file = PageWriter::default();
        let mut coverage = Coverage::default();
        let mut blocks = Vec::new();
        for entries in entries.chunks(BLOCK_DOCUMENTS) {
            let mut summary = Summary::default();
            for entry in entries {
                summary.add(entry);
                coverage.roots.entry(entry.root).or_default().absorb(&entry.structure);
            }
            coverage.summary.absorb(&summary);
            let structures = file.compressed(&encode(&Structures::of(entries)));
            let numbers = file.compressed(&encode(&Numbers::of(entries)));
            blocks.push(Block { documents: entries.len() as u32, summary, structures, numbers });
        }

        let mut pairs = Vec::with_capacity(entries.iter().map(|entry| entry.keys.len()).sum());
        for (entry, place) in entries.iter().zip(0..) {
            pairs.extend(entry.keys.iter().map(|key| u64::from(key.0) << 16 | place));
        }
        pairs.sort_unstable();
        let mut writer = Writer::new(file);
        let mut list = List::default();
        for run in pairs.chunk_by(|a, b| a >> 16 == b >> 16) {
            list.places.clear();
            list.places.extend(run.iter().map(|&pair| u32::from(pair as u16)));
            writer.add(run[0] >> 16, &list);
        }
        writer.finish(blocks, coverage, documents.iter().map(|&(id, _)| id))
    }

    /// The file for several segments' documents, one after another, which `records` has.
    pub fn concatenate(sources: &[&Self], records: &Records) -> Result<(Bytes, Coverage), StoreError> {
        let mut file = PageWriter::with_capacity(sources.iter().map(|it| it.file().bytes() as usize).sum());
        let mut coverage = Coverage::default();
        let mut blocks = Vec::new();
        let mut lists = Vec::new();
        let mut first_place = 0;
        for source in sources {
            coverage.absorb(&source.coverage()?);
            lists.push((source.values()?, first_place));
            for block in &source.0.footer()?.blocks {
                let structures = file.copy(source.file(), block.structures)?;
                let numbers = file.copy(source.file(), block.numbers)?;
                blocks.push(Block { structures, numbers, ..block.clone() });
                first_place += block.documents;
            }
        }
        let mut writer = Writer::new(file);
        postings::merge(&lists, |key, list| writer.add(key, list))?;
        writer.finish(blocks, coverage, records.rows()?.into_iter().map(|(id, _)| id))
    }

    /// Reads nothing yet.
    pub fn new(file: PagedFile) -> Self {
        Self(Opened::new(file))
    }

    /// Its file.
    pub fn file(&self) -> &PagedFile {
        &self.0.file
    }

    /// What its writer returned.
    pub fn coverage(&self) -> Result<Coverage, StoreError> {
        netx_schemas::decode(&self.file().read(self.0.footer()?.coverage)?)
            .map_err(|cause| self.file().damaged(cause))
    }

    fn values(&self) -> Result<Postings<'_>, StoreError> {
        Ok(Postings { file: self.file(), dictionary: &self.0.footer()?.values })
    }

    /// The documents that a filter may match. The answer is cached, so later pages of a query cost only their hits.
    pub fn candidates(&self, divisor: &Divisor, records: &Records) -> Result<Ranks, StoreError> {
        let bits = self.file().derived(&blake3::hash(&encode(divisor)), || {
            let mut places = Vec::new();
            let mut bits = Vec::new();
            for alternative in divisor.alternatives() {
                self.descend(alternative, &mut places)?;
                if !places.is_empty() {
                    bits.resize(8 * (records.count()? as usize).div_ceil(64), 0);
                    for rank in places.drain(..).map(records.ranks()?) {
                        bits.get_mut(rank as usize / 8).into_iter().for_each(|byte| *byte |= 1 << (rank % 8));
                    }
                }
            }
            Ok(bits.into())
        });
        bits.map(Ranks)
    }

    /// The places of the documents that have all the values of an alternative. None if it needs none.
    fn having_values(&self, alternative: &Alternative) -> Result<Option<Vec<u32>>, StoreError> {
        let mut having: Option<Vec<u32>> = None;
        for choices in alternative.values() {
            let mut list = List::default();
            for keys in choices {
                self.values()?.read(keys.start().0.into()..=keys.end().0.into(), &mut list)?;
            }
            list.places.sort();
            list.places.dedup();
            if let Some(earlier) = having {
                let mut earlier = earlier.into_iter().peekable();
                list.places.retain(|place| {
                    while earlier.next_if(|other| other < place).is_some() {}
                    earlier.peek() == Some(place)
                });
            }
            if list.places.is_empty() {
                return Ok(Some(Vec::new()));
            }
            having = Some(list.places);
        }
        Ok(having)
    }

    /// Divides each block's LCM, and in those that leave no remainder, each document's structure.
    fn descend(&self, alternative: &Alternative, found: &mut Vec<u32>) -> Result<(), StoreError> {
        let having = self.having_values(alternative)?;
        let mut rest = having.as_deref();
        let mut end = 0;
        let mut inside = Vec::new();
        for block in &self.0.footer()?.blocks {
            let start = end;
            end = block.documents.saturating_add(start).min(DOCUMENTS_MAX as u32);
            inside.clear();
            match &mut rest {
                Some([]) => break,
                Some(rest) => {
                    let own =
                        rest.split_off(..rest.partition_point(|&place| place < end)).unwrap_or_default();
                    inside.extend(own.iter().map(|place| place - start));
                }
                None => inside.extend(0..end - start),
            }
            if inside.is_empty() || !block.summary.admits(alternative) {
                continue;
            }
            if alternative.has_ranges() {
                self.file().decode::<Numbers>(block.numbers)?.meet(alternative, &mut inside);
            }
            if !inside.is_empty() {
                self.file().decode::<Structures>(block.structures)?.divide(alternative, &mut inside);
            }
            found.extend(inside.iter().map(|place| start + place));
        }
        Ok(())
    }
}
