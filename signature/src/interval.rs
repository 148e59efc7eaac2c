//! Numeric ranges, which no factor can express.
//!
//! `a > 10 and a < 20` is true of a document whose two `a` are 5 and 25. So a document does not give points but a
//! span for each name, from its least number to its greatest, and a range needs only to overlap that.

use netx_xpath::Bounds;
use serde::{Deserialize, Serialize};

use crate::{
    factors::Malformed,
    feature::{Name, Tag},
};

/// A number rounded to single precision, as an integer that sorts the same. Rounding never reverses an order, so
/// it is safe as long as bounds are inclusive.
pub(crate) type Rank = i32;

pub(crate) fn rank(number: f64) -> Rank {
    let magnitude = (number as f32).abs().to_bits() as Rank;
    if number < 0.0 { -magnitude } else { magnitude }
}

/// Some number of a name is at least `low`, and some number is at most `high`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "[[u8; 4]; 3]", into = "[[u8; 4]; 3]")]
pub(crate) struct Interval {
    pub(crate) tag: Tag,
    pub(crate) low: Rank,
    pub(crate) high: Rank,
}

impl Interval {
    pub(crate) fn unbounded(tag: Tag) -> Self {
        Self { tag, low: Rank::MIN, high: Rank::MAX }
    }

    pub(crate) fn width(&self) -> u32 {
        self.high.max(self.low).abs_diff(self.low)
    }

    fn cover(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high), ..self }
    }

    pub(crate) fn overlaps(&self, span: &Self) -> bool {
        (self.low <= span.high) & (self.high >= span.low)
    }
}

/// A box on the Earth: an interval of latitudes, and one of longitudes.
#[derive(Clone, Copy)]
pub(crate) struct Area(pub(crate) [Interval; 2]);

impl Area {
    pub(crate) fn of(bounds: Bounds) -> Self {
        let interval = |name: Name, [low, high]: [f64; 2]| Interval {
            tag: name.tag(),
            low: rank(low),
            high: rank(high),
        };
        Self([interval(Name::LATITUDE, bounds.latitudes), interval(Name::LONGITUDE, bounds.longitudes)])
    }

    /// The one that a profile's intervals start with.
    pub(crate) fn leading(intervals: &[Interval]) -> Option<Self> {
        let &first = intervals.first_chunk::<2>()?;
        (first.map(|it| it.tag) == [Name::LATITUDE, Name::LONGITUDE].map(Name::tag)).then_some(Self(first))
    }

    pub(crate) fn cover(self, other: Self) -> Self {
        Self([0, 1].map(|axis| self.0[axis].cover(other.0[axis])))
    }
}

impl From<[[u8; 4]; 3]> for Interval {
    fn from([tag, low, high]: [[u8; 4]; 3]) -> Self {
        Self { tag: Tag::from_le_bytes(tag), low: Rank::from_le_bytes(low), high: Rank::from_le_bytes(high) }
    }
}

impl From<Interval> for [[u8; 4]; 3] {
    fn from(Interval { tag, low, high }: Interval) -> Self {
        [tag.to_le_bytes(), low.to_le_bytes(), high.to_le_bytes()]
    }
}

/// A signature with more spans than this has none, and then meets every interval.
const SPANS_MAX: usize = 1024;

/// The span of each name's numbers in a document, in order of name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Option<Vec<Interval>>")]
pub(crate) struct Spans(Option<Vec<Interval>>);

impl Default for Spans {
    fn default() -> Self {
        Self(Some(Vec::new()))
    }
}

impl Spans {
    pub(crate) const UNKNOWN: Self = Self(None);

    /// Widens each span to cover another's.
    pub(crate) fn absorb(&mut self, other: &Self) {
        let (Some(own), Some(others)) = (&mut self.0, &other.0) else { return *self = Self::UNKNOWN };
        for other in others {
            match own.binary_search_by_key(&other.tag, |span| span.tag) {
                Ok(at) => own[at] = own[at].cover(*other),
                Err(at) => own.insert(at, *other),
            }
        }
        self.0.take_if(|spans| spans.len() > SPANS_MAX);
    }

    pub(crate) fn of(mut numbers: Vec<Interval>) -> Self {
        numbers.sort_unstable_by_key(|number| number.tag);
        numbers.dedup_by(|next, span| {
            let same_name = next.tag == span.tag;
            if same_name {
                *span = span.cover(*next);
            }
            same_name
        });
        Self(Some(numbers))
    }

    pub(crate) fn bounded(self) -> Self {
        Self(self.0.filter(|spans| spans.len() <= SPANS_MAX).map(|spans| spans.to_vec()))
    }

    /// All of them, unless they were too many to keep.
    pub(crate) fn listed(&self) -> Option<&[Interval]> {
        self.0.as_deref()
    }

    /// None if the name has no number.
    pub(crate) fn get(&self, tag: Tag) -> Option<Interval> {
        let Some(spans) = &self.0 else { return Some(Interval::unbounded(tag)) };
        spans.binary_search_by_key(&tag, |span| span.tag).ok().map(|at| spans[at])
    }

    /// The box around all of the document's areas.
    pub(crate) fn area(&self) -> Option<Area> {
        Some(Area([self.get(Name::LATITUDE.tag())?, self.get(Name::LONGITUDE.tag())?]))
    }

    pub(crate) fn meet(&self, intervals: &[Interval]) -> bool {
        intervals.iter().all(|interval| self.get(interval.tag).is_some_and(|span| interval.overlaps(&span)))
    }
}

impl TryFrom<Option<Vec<Interval>>> for Spans {
    type Error = Malformed;

    fn try_from(spans: Option<Vec<Interval>>) -> Result<Self, Malformed> {
        let listed = spans.as_deref().unwrap_or_default();
        if listed.len() > SPANS_MAX {
            return Err(Malformed::TooMany("intervals", SPANS_MAX));
        }
        let sound =
            listed.is_sorted_by(|a, b| a.tag < b.tag) && listed.iter().all(|span| span.low <= span.high);
        if sound { Ok(Self(spans)) } else { Err(Malformed::Unsorted) }
    }
}
