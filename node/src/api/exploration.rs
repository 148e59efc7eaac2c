//! What some documents have in them: their paths, and the values at those.

use std::{cmp::Reverse, collections::BTreeMap};

use netx_xpath::{
    Outline,
    syntax::{number, seconds},
};
use serde::{Deserialize, Serialize};

use crate::Lacked;

/// So many documents are looked at. Ids are hashes, so the first by id are a fair sample.
pub(super) const SAMPLE_DOCUMENTS: u64 = 10_000;

const PATHS_MAX: usize = 5000;
/// Distinct values are counted up to the first for a path, and up to the second for all.
const PATH_VALUES_MAX: usize = 2000;
const VALUES_MAX: usize = 300_000;
const VALUES_SHOWN: usize = 5;

/// The paths that occur in some documents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Exploration {
    /// How many documents the figures are of.
    pub documents: u64,
    /// Whether those are a sample of the documents that match.
    pub sampled: bool,
    /// Whether the documents have more paths, or more values at one, than were counted.
    pub truncated: bool,
    /// In order.
    pub paths: Vec<PathSummary>,
    /// False if documents may be missing.
    pub complete: bool,
    /// Whose those would be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<Lacked>,
}

/// What is found at one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PathSummary {
    /// An XPath.
    pub path: String,
    /// How many documents have it.
    pub documents: u64,
    /// Its commonest values. A long one is cut, and ends in `…`.
    pub values: Vec<ValueCount>,
    /// Whether it has others too.
    pub more: bool,
    /// Its least value, if all are numbers or all are times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<String>,
    /// Its greatest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<String>,
}

/// A value, and how many documents have it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ValueCount {
    /// The value.
    pub value: String,
    /// The documents.
    pub documents: u64,
}

/// The least and the greatest of some values, for as long as they are all of one kind.
#[derive(Default)]
struct Range {
    ends: Option<[(f64, String); 2]>,
    is_mixed: bool,
}

impl Range {
    fn add(&mut self, value: &str, read: fn(&str) -> f64) {
        let point = if self.is_mixed { f64::NAN } else { read(value) };
        self.is_mixed = point.is_nan();
        let ends = self.ends.get_or_insert_with(|| [(point, value.into()), (point, value.into())]);
        let beyond = [point < ends[0].0, point > ends[1].0];
        ends.iter_mut()
            .zip(beyond)
            .filter(|&(_, is_beyond)| is_beyond)
            .for_each(|(end, _)| *end = (point, value.into()));
    }

    fn ends(self) -> Option<(String, String)> {
        self.ends.filter(|_| !self.is_mixed).map(|[(_, min), (_, max)]| (min, max))
    }
}

#[derive(Default)]
struct Found {
    documents: u64,
    values: BTreeMap<String, u64>,
    has_uncounted: bool,
    numbers: Range,
    times: Range,
}

/// Sums up documents' outlines in bounded memory.
#[derive(Default)]
pub(super) struct Explorer {
    pub(super) documents: u64,
    paths: BTreeMap<String, Found>,
    values: usize,
    is_truncated: bool,
}

impl Explorer {
    pub(super) fn add(&mut self, outline: Outline) {
        self.documents += 1;
        self.is_truncated |= outline.is_partial;
        for (path, values) in outline.paths {
            if self.paths.len() == PATHS_MAX && !self.paths.contains_key(&path) {
                self.is_truncated = true;
                continue;
            }
            let found = self.paths.entry(path).or_default();
            found.documents += 1;
            for value in values {
                found.numbers.add(&value, |text| number(text, false));
                found.times.add(&value, seconds);
                if let Some(count) = found.values.get_mut(&value) {
                    *count += 1;
                } else if found.values.len() < PATH_VALUES_MAX && self.values < VALUES_MAX {
                    found.values.insert(value, 1);
                    self.values += 1;
                } else {
                    found.has_uncounted = true;
                }
            }
        }
    }

    pub(super) fn finish(self, sampled: bool, lacks: Vec<Lacked>) -> Exploration {
        let describe = |(path, found): (String, Found)| {
            let mut values = Vec::from_iter(
                found.values.into_iter().map(|(value, documents)| ValueCount { value, documents }),
            );
            values.sort_by_key(|value| Reverse(value.documents));
            let more = found.has_uncounted || values.len() > VALUES_SHOWN;
            values.truncate(VALUES_SHOWN);
            let (min, max) = found.numbers.ends().or(found.times.ends()).unzip();
            PathSummary { path, documents: found.documents, values, more, min, max }
        };
        Exploration {
            documents: self.documents,
            sampled,
            truncated: self.is_truncated,
            paths: self.paths.into_iter().map(describe).collect(),
            complete: lacks.is_empty(),
            lacks,
        }
    }
}
