//! Which of a document's features are worth gathering.

use std::collections::BTreeMap;

use crate::{
    feature::{Feature, Name, Position, Tag},
    index::{PieceSet, Sieve, Table},
};

/// One sort of feature that a name can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Want {
    Presence,
    Edge,
    Value,
    ValueUnder,
    Span,
    /// The attribute's value is a [`Key`](crate::feature::Key).
    Key,
    /// The name is wanted with some key.
    Keyed,
    /// Pieces of this length, from 1 to 64.
    Piece(Position, u8),
}

/// The sorts that are wanted of one name. The last three are sets of lengths, in which bit 0 stands for 1.
pub(crate) struct Wants {
    pub(crate) presence: bool,
    pub(crate) edge: bool,
    pub(crate) value: bool,
    pub(crate) value_under: bool,
    pub(crate) span: bool,
    pub(crate) key: bool,
    pub(crate) keyed: bool,
    pub(crate) starts: u64,
    pub(crate) inside: u64,
    pub(crate) ends: u64,
}

impl Wants {
    const NOTHING: Self = Self {
        presence: false,
        edge: false,
        value: false,
        value_under: false,
        span: false,
        key: false,
        keyed: false,
        starts: 0,
        inside: 0,
        ends: 0,
    };

    pub(crate) fn pieces(&self) -> bool {
        self.starts | self.inside | self.ends != 0
    }

    pub(crate) fn text(&self) -> bool {
        self.value | self.value_under | self.span | self.pieces()
    }

    fn toggle(&mut self, want: Want) {
        match want {
            Want::Presence => self.presence ^= true,
            Want::Edge => self.edge ^= true,
            Want::Value => self.value ^= true,
            Want::ValueUnder => self.value_under ^= true,
            Want::Span => self.span ^= true,
            Want::Key => self.key ^= true,
            Want::Keyed => self.keyed ^= true,
            Want::Piece(Position::Start, length) => self.starts ^= 1 << (length - 1),
            Want::Piece(Position::Inside, length) => self.inside ^= 1 << (length - 1),
            Want::Piece(Position::End, length) => self.ends ^= 1 << (length - 1),
        }
    }
}

pub(crate) trait Vocabulary {
    fn wants(&self, name: Name) -> &Wants;

    fn pieces(&self) -> Sieve<'_>;
}

/// What the index of stored documents holds. It files values by their names alone, and serves a wildcard from those.
pub(crate) struct Indexed;

impl Vocabulary for Indexed {
    fn wants(&self, name: Name) -> &Wants {
        match name {
            Name::ANY_ELEMENT | Name::ANY_ATTRIBUTE => &Wants::NOTHING,
            _ => &Wants { presence: true, edge: true, value: true, span: true, ..Wants::NOTHING },
        }
    }

    fn pieces(&self) -> Sieve<'_> {
        Shareable.pieces()
    }
}

/// What a signature holds that is sent to the holders of profiles, for filters not yet known.
pub(crate) struct Shareable;

impl Vocabulary for Shareable {
    fn wants(&self, name: Name) -> &Wants {
        match name {
            Name::ANY_ELEMENT | Name::ANY_ATTRIBUTE => &Wants { value: true, span: true, ..Wants::NOTHING },
            _ => &Wants {
                presence: true,
                edge: true,
                value: true,
                value_under: true,
                span: true,
                ..Wants::NOTHING
            },
        }
    }

    fn pieces(&self) -> Sieve<'_> {
        Sieve::EMPTY
    }
}

/// What a matcher's filters use, counted so that it shrinks when they leave.
#[derive(Default)]
pub(crate) struct InUse {
    names: Table<Tag, Counted>,
    pieces: PieceSet,
}

struct Counted {
    wants: Wants,
    users: BTreeMap<Want, usize>,
}

impl InUse {
    pub(crate) fn add(&mut self, want: Want, feature: Feature) {
        let name = self
            .names
            .entry(feature.tag())
            .or_insert(Counted { wants: Wants::NOTHING, users: BTreeMap::new() });
        *name.users.entry(want).or_insert_with(|| {
            name.wants.toggle(want);
            0
        }) += 1;
        if let Want::Piece(..) = want {
            self.pieces.add(feature);
        }
    }

    /// Undoes one `add`.
    pub(crate) fn remove(&mut self, want: Want, feature: Feature) {
        let name = self.names.get_mut(&feature.tag()).expect("the name was added");
        let users = name.users.get_mut(&want).expect("the want was added");
        *users -= 1;
        if *users == 0 {
            name.users.remove(&want);
            name.wants.toggle(want);
        }
        if name.users.is_empty() {
            self.names.remove(&feature.tag());
        }
        if let Want::Piece(..) = want {
            self.pieces.remove(feature);
        }
    }
}

impl Vocabulary for InUse {
    #[inline]
    fn wants(&self, name: Name) -> &Wants {
        self.names.get(&name.tag()).map_or(&Wants::NOTHING, |name| &name.wants)
    }

    fn pieces(&self) -> Sieve<'_> {
        self.pieces.sieve()
    }
}
