//! The signature of a document.

mod found;
mod walk;

use std::{cmp::Reverse, collections::BTreeSet};

pub(crate) use self::{found::Gathered, walk::gather};
use netx_xpath::Document;
use serde::{Deserialize, Serialize};

use crate::{
    FilterSignature,
    dividend::Dividend,
    factors::{Factors, is_zero},
    feature::{Feature, Kind, Name, every_place},
    interval::Spans,
    wants::Shareable,
};

/// Past this, the names with the most values give ANY(name) in their place.
const FACTORS_WANTED: usize = 1024;
/// A document with so many names that even then it has more than this gets the signature zero.
const FACTORS_MAX: usize = 4096;

/// The distinct names of a document's elements and attributes, and the name of all words, in order.
pub fn names(document: &Document) -> Vec<Name> {
    let mut names = foldhash::HashSet::from_iter([Name::WORD]);
    for element in document.tree().descendants().filter(|node| node.is_element()) {
        names.insert(Name::element(element.tag_name().name()));
        names.extend(element.attributes().map(|attribute| Name::attribute(attribute.name())));
    }
    let mut names = Vec::from_iter(names);
    names.sort_unstable();
    names
}

/// The product of a document's features. The signature of every filter that matches the document divides it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DocumentSignature {
    factors: Factors<FACTORS_MAX>,
    spans: Spans,
}

impl DocumentSignature {
    /// Takes one pass over the document.
    pub fn of(document: &Document) -> Self {
        let Gathered { mut features, spans, .. } = gather(document, &Shareable);
        if features.len() > FACTORS_WANTED {
            generalise(&mut features);
        }
        Self { factors: Factors::multiple_of(features), spans: spans.bounded() }
    }

    /// In order, the [places](crate::FilterSignature::places) of all anchors under this name that it could have.
    pub fn places(&self, name: Name) -> Vec<u64> {
        let start = self.factors.partition_point(|feature| feature.tag() < name.tag());
        let own = self.factors[start..].iter().take_while(|feature| feature.tag() == name.tag());
        if is_zero(&self.factors) || own.clone().any(|feature| feature.kind() == Kind::Any) {
            return every_place();
        }
        own.map(|feature| feature.place()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether one of the filter's alternatives divides it and finds numbers in its ranges. If none does, the filter
    /// does not match.
    pub fn is_divisible_by(&self, filter: &FilterSignature) -> bool {
        let dividend = self.dividend();
        filter
            .alternatives()
            .any(|(factors, intervals)| self.spans.meet(intervals) && dividend.is_divisible_by(factors))
    }

    pub(crate) fn spans(&self) -> &Spans {
        &self.spans
    }

    pub(crate) fn features(&self) -> &[Feature] {
        &self.factors
    }

    pub(crate) fn dividend(&self) -> Dividend<'_> {
        Dividend::new(&self.factors)
    }
}

/// Replaces the values of one name after another by ANY(name), until few enough features are left.
fn generalise(features: &mut Vec<Feature>) {
    let mut excess = features.len() - FACTORS_WANTED;
    let runs = features.chunk_by_mut(|a, b| (a.tag(), a.kind()) == (b.tag(), b.kind()));
    let mut values: Vec<_> = runs.filter(|run| run[0].kind() == Kind::Value && run.len() > 1).collect();
    values.sort_by_key(|run| Reverse(run.len()));
    for run in values {
        if excess == 0 {
            break;
        }
        excess = excess.saturating_sub(run.len() - 1);
        run.fill(Feature::any(run[0].tag()));
    }
    features.dedup();
}
