//! Counting hits, in groups by their values.

use std::collections::{BTreeMap, BTreeSet};

use netx_xpath::Scalar;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::{
    DocumentId, NodeId,
    pull::{Among, Cells, Criteria},
};

/// The most groups in an answer, and the most bytes in their texts.
pub const GROUPS_MAX: usize = 100_000;
/// See [`GROUPS_MAX`].
pub const TEXT_BYTES_MAX: usize = 8 << 20;

/// An answer would be past one of those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("the answer is past the limit of {GROUPS_MAX} groups, or of {TEXT_BYTES_MAX} bytes in their values")]
pub struct TooManyGroups;

/// What is worked out from a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Measure {
    /// The sum of its numbers.
    Sum,
    /// Its least number, or if it has none its first text.
    Min,
    /// Its greatest number, or if it has none its last text.
    Max,
}

/// A measure of some values. It does not depend on their order, since sums are decimal as far as 28 digits go.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Figure {
    exact: Option<[u8; 16]>,
    inexact: f64,
    extreme: Option<Scalar>,
}

impl Figure {
    fn of(measure: Measure, value: &Scalar, times: u64) -> Self {
        let number = value.number();
        if measure != Measure::Sum {
            let text =
                || Some(value.clone()).filter(|it| matches!(it, Scalar::Text(text) if !text.is_empty()));
            return Self { extreme: number.map(Scalar::Number).or_else(text), ..Self::default() };
        }
        let Some(number) = number else { return Self::default() };
        let exact = Decimal::from_str_exact(value.to_string().trim())
            .ok()
            .and_then(|it| it.checked_mul(times.into()));
        let inexact = if exact.is_some() { 0.0 } else { number * times as f64 };
        Self { exact: Some(exact.unwrap_or_default().serialize()), inexact, extreme: None }
    }

    fn absorb(&mut self, measure: Measure, other: Self) {
        self.inexact += other.inexact;
        if let Some(more) = other.exact.map(Decimal::deserialize) {
            match self.exact.map_or(Decimal::ZERO, Decimal::deserialize).checked_add(more) {
                Some(sum) => self.exact = Some(sum.serialize()),
                None => self.inexact += nearest(more),
            }
        }
        let is_number = |value: &Scalar| matches!(value, Scalar::Number(_));
        let both = self.extreme.take().into_iter().chain(other.extreme);
        self.extreme = match measure {
            Measure::Max => both.max_by(|a, b| (is_number(a), a).cmp(&(is_number(b), b))),
            _ => both.min(),
        };
    }

    /// None if there was no value to go by.
    pub fn value(self) -> Option<Scalar> {
        self.exact
            .map(|sum| Scalar::Number(nearest(Decimal::deserialize(sum)) + self.inexact))
            .or(self.extreme)
    }
}

/// The crate's own conversion may be off by a bit.
fn nearest(decimal: Decimal) -> f64 {
    decimal.to_string().parse().unwrap_or(f64::NAN)
}

fn text_bytes<'a>(values: impl Iterator<Item = &'a Option<Scalar>>) -> usize {
    values.map(|value| if let Some(Scalar::Text(text)) = value { text.len() } else { 0 }).sum()
}

/// The documents that have the same values.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Group {
    /// How many they are.
    pub documents: u64,
    /// One for each measure.
    pub figures: Vec<Figure>,
}

/// Counts of some documents.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// How many they are. One with several values is in several groups.
    pub documents: u64,
    /// By their values.
    pub groups: BTreeMap<Vec<Option<Scalar>>, Group>,
    #[serde(skip)]
    text_bytes: usize,
}

impl Tally {
    /// Counts some documents that have the same cells. The last of those are for the measures.
    pub fn add(&mut self, cells: &Cells, measures: &[Measure], documents: u64) -> Result<(), TooManyGroups> {
        self.documents = self.documents.saturating_add(documents);
        let (grouping, measured) = cells.split_at(cells.len().saturating_sub(measures.len()));
        let figure = |(values, &measure): (&Vec<Scalar>, &Measure)| {
            let mut figure = Figure::default();
            values.iter().for_each(|value| figure.absorb(measure, Figure::of(measure, value, documents)));
            figure
        };
        let group = Group { documents, figures: measured.iter().zip(measures).map(figure).collect() };
        let mut keys = vec![Vec::new()];
        for values in grouping {
            let mut values =
                BTreeSet::from_iter(values.iter().filter(|it| **it != Scalar::Text(String::new())).map(Some));
            if values.is_empty() {
                values.insert(None);
            }
            if keys.len() * values.len() > GROUPS_MAX {
                return Err(TooManyGroups);
            }
            keys = keys
                .iter()
                .flat_map(|key| values.iter().map(|&value| [&key[..], &[value]].concat()))
                .collect();
        }
        keys.into_iter().try_for_each(|key| {
            self.insert(key.into_iter().map(Option::<&Scalar>::cloned).collect(), group.clone(), measures)
        })
    }

    /// Adds the counts of other documents.
    pub fn absorb(&mut self, other: Self, measures: &[Measure]) -> Result<(), TooManyGroups> {
        self.documents = self.documents.saturating_add(other.documents);
        other.groups.into_iter().try_for_each(|(key, group)| self.insert(key, group, measures))
    }

    fn insert(
        &mut self,
        key: Vec<Option<Scalar>>,
        more: Group,
        measures: &[Measure],
    ) -> Result<(), TooManyGroups> {
        let key_bytes = text_bytes(key.iter());
        let group = self.groups.entry(key).or_insert_with(|| {
            self.text_bytes += key_bytes;
            Group { documents: 0, figures: vec![Figure::default(); measures.len()] }
        });
        let figure_bytes = |group: &Group| text_bytes(group.figures.iter().map(|figure| &figure.extreme));
        self.text_bytes = self.text_bytes.saturating_sub(figure_bytes(group));
        group.documents = group.documents.saturating_add(more.documents);
        for ((figure, more), &measure) in group.figures.iter_mut().zip(more.figures).zip(measures) {
            figure.absorb(measure, more);
        }
        self.text_bytes += figure_bytes(group);
        if self.groups.len() <= GROUPS_MAX && self.text_bytes <= TEXT_BYTES_MAX {
            Ok(())
        } else {
            Err(TooManyGroups)
        }
    }
}

/// Asks a node to count its hits, each document once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Count {
    /// Where to look.
    pub among: Among,
    /// What for. Its columns are those to group by, and then one for each measure.
    pub criteria: Criteria,
    /// What to work out for each group.
    pub measures: Vec<Measure>,
    /// Whether to count, in place of hits, the documents on which an XPath of the criteria is undecided.
    pub of_unjudged: bool,
}

/// A node's counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counted {
    /// The counts.
    pub tally: Result<Tally, TooManyGroups>,
    /// Who may have published the documents. The asker may have blocked some.
    pub publishers: BTreeSet<NodeId>,
    /// Whether some document could not be decided within the node's limits.
    pub undecided: bool,
}

/// Asks a node for the cells of its next hits, by id, so that those which other nodes have too are counted once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListRows {
    /// Where to look.
    pub among: Among,
    /// What for.
    pub criteria: Criteria,
    /// Only hits after this.
    pub after: Option<DocumentId>,
}

/// The first half of an id, which is as unlikely to collide by chance and half the size.
pub type ShortId = [u8; 16];

/// Shortens an id.
pub fn short_id(id: DocumentId) -> ShortId {
    id.0.as_chunks().0[0]
}

/// Some hits, in brief.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rows {
    /// Each with its place in `cells`.
    pub hits: Vec<(ShortId, u32)>,
    /// Hits mostly share theirs.
    pub cells: Vec<Cells>,
    /// If there may be more, the last hit.
    pub through: Option<DocumentId>,
    /// Whether some document could not be decided within the node's limits.
    pub undecided: bool,
}
