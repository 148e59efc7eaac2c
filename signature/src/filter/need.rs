//! What a document must have for a filter to match it, and the factors that say so.

use netx_xpath::syntax::is_space;

use crate::{
    feature::{Feature, Name, Position},
    index::{Interval, Profile},
    text::{Reading, fold},
    wants::Want,
};

/// `contains` is looked for in pieces of at most this many bytes.
const INSIDE_BYTES_MAX: usize = 8;
/// A long needle gives this many pieces from each end.
const INSIDE_PIECES_MAX: usize = 3;
/// `starts-with` and `ends-with` go by at most this many bytes.
const END_BYTES_MAX: usize = 64;

/// An element or attribute name, a wildcard or the document node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Label<'a> {
    pub(crate) name: Name,
    pub(crate) local: &'a str,
    pub(crate) is_attribute: bool,
}

impl<'a> Label<'a> {
    pub(crate) const DOCUMENT: Self = Self { name: Name::DOCUMENT, local: "/", is_attribute: false };

    pub(crate) fn element(local: Option<&'a str>) -> Self {
        Self {
            name: local.map_or(Name::ANY_ELEMENT, Name::element),
            local: local.unwrap_or("*"),
            is_attribute: false,
        }
    }

    pub(crate) fn attribute(local: Option<&'a str>) -> Self {
        let name = local.map_or(Name::ANY_ATTRIBUTE, Name::attribute);
        Self { name, local: local.unwrap_or("*"), is_attribute: true }
    }

    pub(crate) fn is_wildcard(self) -> bool {
        matches!(self.name, Name::ANY_ELEMENT | Name::ANY_ATTRIBUTE)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Constant<'a> {
    Text(&'a str),
    Number(f64),
}

/// What must be true of some node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fact<'a> {
    Exists,
    Equals(Constant<'a>),
    Has(Position, &'a str),
    AtLeast(f64),
    AtMost(f64),
}

impl Fact<'_> {
    /// Whether it might be true of a text that is all white space, or of none.
    pub(crate) fn allows_blank(self) -> bool {
        match self {
            Self::Exists => true,
            Self::Equals(Constant::Text(text)) | Self::Has(_, text) => text.chars().all(is_space),
            Self::Equals(Constant::Number(_)) | Self::AtLeast(_) | Self::AtMost(_) => false,
        }
    }
}

/// A fact about some node of a given name, and perhaps of a given parent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Need<'a> {
    pub(crate) label: Label<'a>,
    pub(crate) parent: Option<Label<'a>>,
    pub(crate) fact: Fact<'a>,
}

impl Need<'_> {
    /// Its factor in a signature that is stored or sent, if it has one.
    pub(crate) fn shareable(&self) -> Option<Feature> {
        self.whole().filter(|_| !self.label.is_wildcard()).map(|(_, feature)| feature)
    }

    fn whole(&self) -> Option<(Want, Feature)> {
        let name = self.label.name;
        let value = match self.fact {
            Fact::Exists => {
                return Some(match self.parent {
                    Some(parent) => (Want::Edge, Feature::edge(parent.name, name)),
                    None => (Want::Presence, Feature::present(name.tag())),
                });
            }
            Fact::Equals(Constant::Text(text)) => Reading::of(&fold(text)).hash()?,
            Fact::Equals(Constant::Number(number)) => Reading::Number(number).hash()?,
            Fact::Has(..) | Fact::AtLeast(_) | Fact::AtMost(_) => return None,
        };
        Some(match self.parent {
            Some(parent) => (Want::ValueUnder, Feature::value_with(name, value, parent.name.0)),
            None => (Want::Value, Feature::value(name, value)),
        })
    }

    fn pieces(&self, position: Position, text: &str, factors: &mut Vec<(Want, Feature)>) {
        let folded = fold(text);
        let bytes = folded.as_bytes();
        let length =
            bytes.len().min(if position == Position::Inside { INSIDE_BYTES_MAX } else { END_BYTES_MAX });
        let (heads, tails) = match position {
            Position::Start => (1, 0),
            Position::Inside => (INSIDE_PIECES_MAX, INSIDE_PIECES_MAX),
            Position::End => (0, 1),
        };
        let pieces = bytes.rchunks_exact(length).take(tails).chain(bytes.chunks_exact(length).take(heads));
        let want = Want::Piece(position, length as u8);
        factors.extend(pieces.map(|piece| (want, Feature::piece(self.label.name, position, piece))));
    }
}

/// One alternative as a local matcher files it. `uses` hears of all that a document must be read for.
pub(crate) fn profile(needs: &[Need], mut uses: impl FnMut(Want, Feature)) -> Profile {
    let mut factors: Vec<(Want, Feature)> = Vec::with_capacity(needs.len());
    let mut intervals: Vec<Interval> = Vec::new();
    // What is written last is usually deepest in the path, and the most particular.
    for need in needs.iter().rev() {
        let mut narrow = |low: f64, high: f64| {
            let tag = need.label.name.tag();
            match intervals.iter_mut().find(|interval| interval.tag == tag) {
                Some(interval) => {
                    (interval.low, interval.high) = (interval.low.max(low), interval.high.min(high))
                }
                None => intervals.push(Interval { tag, low, high }),
            }
        };
        match (need.whole(), need.fact) {
            (Some(factor), _) => factors.push(factor),
            (None, Fact::AtLeast(low)) => narrow(low, f64::INFINITY),
            (None, Fact::AtMost(high)) => narrow(f64::NEG_INFINITY, high),
            (None, Fact::Has(position, text)) => need.pieces(position, text, &mut factors),
            (None, Fact::Equals(Constant::Text(too_long))) => {
                need.pieces(Position::Start, too_long, &mut factors);
                need.pieces(Position::End, too_long, &mut factors);
            }
            (None, Fact::Exists | Fact::Equals(Constant::Number(_))) => {}
        }
    }
    intervals.sort_by(|a, b| a.width().total_cmp(&b.width()));
    intervals.iter().for_each(|interval| uses(Want::Span, Feature::present(interval.tag)));

    let mut kept = Vec::with_capacity(factors.len());
    for &(want, factor) in &factors {
        let implied = || factors.iter().any(|&(_, other)| other.tag() == factor.tag() && other != factor);
        if !(kept.contains(&factor) || want == Want::Presence && implied()) {
            uses(want, factor);
            kept.push(factor);
        }
    }
    Profile { factors: kept[..].into(), intervals: intervals[..].into() }
}
