//! From the needs of one alternative to factors and intervals.

use smallvec::SmallVec;

use super::{
    NEEDS_MAX,
    need::{Constant, Fact, Need},
};
use crate::{
    feature::{Feature, Name, Position, Tag},
    index::Profile,
    interval::{Area, Interval, rank},
    text::fold,
    wants::Want,
};

/// The lengths of the pieces that `contains` is looked for in. They fit a word, and each in use costs a pass.
const INSIDE_BYTES: [usize; 6] = [8, 6, 4, 3, 2, 1];
/// A long needle gives this many pieces from each end.
const INSIDE_PIECES_MAX: usize = 3;
/// `starts-with` and `ends-with` go by at most this many bytes.
const END_BYTES_MAX: usize = 64;

impl Need<'_> {
    /// Its factor in a signature that is stored or sent, if it has one.
    pub(crate) fn factor(&self) -> Option<Feature> {
        factor(self.label.name, self.parent.map(|parent| parent.name), self.fact).map(|(_, factor)| factor)
    }

    /// The further factor by which such a signature tells spellings apart.
    pub(crate) fn spelling(&self) -> Option<Feature> {
        let Fact::Equals(value @ Constant::Text(_)) = self.fact else { return None };
        let name = self.label.name;
        value
            .spelled(name)
            .filter(|&it| !self.label.is_wildcard() && it != Feature::value(name, value.hash()))
    }

    /// A value is hashed with its name and its parent's, so it already says that the one is in the other.
    fn implies_edge_of(&self, other: &Self) -> bool {
        let names = |need: &Self| (need.label.name, need.parent.map(|parent| parent.name));
        matches!(self.fact, Fact::Equals(_)) && self.key.is_none() && names(self) == names(other)
    }
}

fn factor(name: Name, parent: Option<Name>, fact: Fact) -> Option<(Want, Feature)> {
    Some(match (fact, parent) {
        (Fact::Exists, None) => (Want::Presence, Feature::present(name.tag())),
        (Fact::Exists, Some(parent)) => (Want::Edge, Feature::edge(parent, name)),
        (Fact::Equals(value), None) => (Want::Value, Feature::value(name, Constant::hash(value))),
        (Fact::Equals(value), Some(parent)) => {
            (Want::ValueUnder, Feature::value_under(parent, name, value.hash()))
        }
        (Fact::Namespace(uri), _) => (Want::Edge, Feature::namespace(uri)),
        (Fact::Word(word, _), _) => (Want::Value, Feature::word(word)),
        (Fact::Has(..) | Fact::Irregular(_) | Fact::AtLeast(_) | Fact::AtMost(_) | Fact::Meets(_), _) => {
            return None;
        }
    })
}

/// Gathers factors and intervals. Needs go in last first, since what is written last is usually deepest in the
/// path, and the most particular.
#[derive(Default)]
struct Draft {
    factors: SmallVec<[(Want, Feature); 16]>,
    intervals: SmallVec<[Interval; 2]>,
    /// Only one, since two boxes may be met by different areas.
    area: Option<Area>,
}

impl Draft {
    fn add(&mut self, name: Name, parent: Option<Name>, fact: Fact) {
        match fact {
            Fact::AtLeast(low) => self.narrow(Interval { low: rank(low), ..Interval::unbounded(name.tag()) }),
            Fact::AtMost(high) => {
                self.narrow(Interval { high: rank(high), ..Interval::unbounded(name.tag()) })
            }
            Fact::Meets(bounds) => self.area = Some(Area::of(bounds)),
            _ => self.factors.extend(factor(name, parent, fact)),
        }
    }

    fn narrow(&mut self, to: Interval) {
        match self.intervals.iter_mut().find(|interval| interval.tag == to.tag) {
            Some(interval) => {
                (interval.low, interval.high) = (interval.low.max(to.low), interval.high.min(to.high))
            }
            None => self.intervals.push(to),
        }
    }

    fn add_pieces(&mut self, name: Name, position: Position, needle: &str) {
        let folded = fold(needle).into_bytes();
        let at_an_end = folded.len().clamp(1, END_BYTES_MAX);
        let inside = INSIDE_BYTES.into_iter().find(|&length| length <= folded.len()).unwrap_or(1);
        let (length, heads, tails) = match position {
            Position::Start => (at_an_end, 1, 0),
            Position::Inside => (inside, INSIDE_PIECES_MAX, INSIDE_PIECES_MAX),
            Position::End => (at_an_end, 0, 1),
        };
        let pieces = folded.rchunks_exact(length).take(tails).chain(folded.chunks_exact(length).take(heads));
        let want = Want::Piece(position, length as u8);
        self.factors.extend(pieces.map(|piece| (want, Feature::piece(name, position, piece))));
    }

    fn finish(mut self, mut uses: impl FnMut(Tag, Want)) -> Profile {
        self.intervals.sort_by_key(Interval::width);
        let intervals = self.area.into_iter().flat_map(|area| area.0).chain(self.intervals).take(NEEDS_MAX);
        let intervals = intervals.inspect(|interval| uses(interval.tag, Want::Span)).collect();
        let mut kept = SmallVec::<[Feature; 16]>::new();
        for &(want, factor) in &self.factors {
            let implied =
                || self.factors.iter().any(|&(_, other)| other.tag() == factor.tag() && other != factor);
            if !(kept.contains(&factor) || want == Want::Presence && implied()) {
                uses(factor.tag(), want);
                kept.push(factor);
            }
        }
        Profile { factors: kept[..].into(), intervals }
    }
}

/// What any document's signature can answer.
pub(crate) fn shareable_profile(needs: &[Need]) -> Profile {
    let mut draft = Draft::default();
    needs
        .iter()
        .rev()
        .for_each(|need| draft.add(need.label.name, need.parent.map(|parent| parent.name), need.fact));
    let spellings =
        needs.iter().filter_map(Need::spelling).take(NEEDS_MAX.saturating_sub(draft.factors.len()));
    draft.factors.extend(spellings.map(|factor| (Want::Value, factor)));
    draft.finish(|_, _| {})
}

/// With pieces and keys as well. `uses` hears of all that a document must be read for.
pub(crate) fn local_profile(needs: &[Need], mut uses: impl FnMut(Tag, Want)) -> Profile {
    let mut draft = Draft::default();
    for need in needs.iter().rev() {
        let mut name = need.label.name;
        let mut parent = need.parent.map(|parent| parent.name);
        if let Some(key) = need.key {
            uses(key.name.tag(), Want::Key);
            uses(name.tag(), Want::Keyed);
            name = name.with(key);
            parent = None;
        }
        match need.fact {
            Fact::Equals(value) if let (Some(sibling), None) = (need.sibling, need.key) => {
                uses(sibling.name.tag(), Want::SiblingKey);
                draft.factors.push((Want::Beside, Feature::value_beside(sibling, name, value.hash())));
            }
            Fact::Irregular(is_whole) => {
                draft.factors.push((Want::Irregular, Feature::irregular(name, is_whole)))
            }
            Fact::Has(position, needle) => draft.add_pieces(name, position, needle),
            Fact::Exists if needs.iter().any(|other| other.implies_edge_of(need)) => {}
            fact => draft.add(name, parent, fact),
        }
    }
    draft.finish(uses)
}
