//! The leaves of the hierarchy: the structures and numbers of each document in a block.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Alternative, IndexEntry, Lcm};
use crate::{
    feature::Tag,
    interval::{Interval, Rank},
};

/// Each document's structure. Most share theirs with others, so each is kept and divided once.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Structures {
    distinct: Vec<Lcm>,
    of_document: Vec<u16>,
}

impl Structures {
    /// Those of at most 65,536 documents.
    pub fn of(documents: &[&IndexEntry]) -> Self {
        let mut structures = Self::default();
        let mut places = HashMap::default();
        for IndexEntry { structure, .. } in documents {
            let place = *places.entry(structure).or_insert_with(|| {
                structures.distinct.push(structure.clone());
                (structures.distinct.len() - 1) as u16
            });
            structures.of_document.push(place);
        }
        structures
    }

    /// Keeps the documents, by their places in the block, that the alternative's structure divides.
    pub fn divide(&self, alternative: &Alternative, documents: &mut Vec<u32>) {
        let mut divides = vec![None; self.distinct.len()];
        documents.retain(|&document| {
            let place = self.of_document.get(document as usize).map(|&place| usize::from(place));
            let Some(place) = place.filter(|&place| place < divides.len()) else { return true };
            *divides[place].get_or_insert_with(|| alternative.structure.divides(&self.distinct[place]))
        });
    }
}

/// The spans of each document's numbers, by name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Numbers {
    /// The documents with too many spans to keep.
    unknown: Vec<u32>,
    /// In order of their names.
    columns: Vec<Column>,
}

/// Laid out so that like bytes are together, which compresses best.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Column {
    tag: Tag,
    /// How many documents come before each that have no such number.
    gaps: Vec<u16>,
    #[serde(with = "serde_bytes")]
    lows: Vec<u8>,
    widths: Vec<u32>,
}

impl Numbers {
    /// Those of at most 65,536 documents.
    pub fn of(documents: &[&IndexEntry]) -> Self {
        let mut unknown = Vec::new();
        let mut columns = HashMap::<Tag, (Column, u32)>::default();
        for (IndexEntry { spans, .. }, document) in documents.iter().zip(0..) {
            unknown.extend(spans.listed().is_none().then_some(document));
            for span in spans.listed().unwrap_or_default() {
                let (column, next) = columns.entry(span.tag).or_default();
                column.tag = span.tag;
                column.gaps.push((document - std::mem::replace(next, document + 1)) as u16);
                column.lows.extend(span.low.to_le_bytes());
                column.widths.push(span.width());
            }
        }
        let mut columns = Vec::from_iter(columns.into_values().map(|(column, _)| column));
        columns.sort_unstable_by_key(|column| column.tag);
        Self { unknown, columns }
    }

    /// Keeps the documents, by their ascending places in the block, that have numbers in the alternative's ranges.
    pub fn meet(&self, alternative: &Alternative, documents: &mut Vec<u32>) {
        for wanted in &alternative.intervals {
            let columns = self.columns.iter().filter(|column| column.tag == wanted.tag);
            let meeting = columns.flat_map(Column::spans).filter(|(_, span)| wanted.overlaps(span));
            let mut meeting = meeting.map(|(document, _)| document).peekable();
            documents.retain(|document| {
                while meeting.next_if(|other| other < document).is_some() {}
                meeting.peek() == Some(document) || self.unknown.binary_search(document).is_ok()
            });
        }
    }
}

impl Column {
    fn spans(&self) -> impl Iterator<Item = (u32, Interval)> {
        let mut next = 0u32;
        let rows = self.gaps.iter().zip(self.lows.as_chunks().0).zip(&self.widths);
        rows.map(move |((&gap, &low), &width)| {
            let document = next.saturating_add(gap.into());
            next = document.saturating_add(1);
            let low = Rank::from_le_bytes(low);
            (document, Interval { tag: self.tag, low, high: low.saturating_add_unsigned(width) })
        })
    }
}
