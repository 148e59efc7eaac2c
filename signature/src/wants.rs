//! Which of a document's features are worth gathering.

use std::collections::BTreeMap;

use crate::{
    feature::{Feature, Kind, Name, Position, Tag},
    index::{BloomFilter, Id, Interner, PieceSet, Table},
};

/// One sort of feature that a name can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Want {
    Presence,
    Edge,
    Value,
    ValueUnder,
    Span,
    /// Whether a cast of it to a number may fail.
    Irregular,
    /// The attribute's value is a [`Key`](crate::feature::Key).
    Key,
    /// The name is wanted with some key.
    Keyed,
    /// The element's value is a key for its siblings.
    SiblingKey,
    /// Its value is wanted beside such a key.
    Beside,
    /// Pieces of this length, from 1 to 64.
    Piece(Position, u8),
}

/// The sorts that are wanted of one name. The last three are sets of lengths, in which bit 0 stands for 1.
pub(crate) struct Wants {
    pub(crate) presence: bool,
    pub(crate) edge: bool,
    pub(crate) value: bool,
    pub(crate) value_under: bool,
    pub(crate) spelled: bool,
    pub(crate) span: bool,
    pub(crate) irregular: bool,
    pub(crate) key: bool,
    pub(crate) keyed: bool,
    pub(crate) sibling_key: bool,
    pub(crate) beside: bool,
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
        spelled: false,
        span: false,
        irregular: false,
        key: false,
        keyed: false,
        sibling_key: false,
        beside: false,
        starts: 0,
        inside: 0,
        ends: 0,
    };

    pub(crate) fn pieces(&self) -> bool {
        self.starts | self.inside | self.ends != 0
    }

    pub(crate) fn reading(&self) -> bool {
        self.value
            | self.value_under
            | self.spelled
            | self.span
            | self.irregular
            | self.sibling_key
            | self.beside
    }

    pub(crate) fn text(&self) -> bool {
        self.reading() | self.pieces()
    }

    fn toggle(&mut self, want: Want) {
        match want {
            Want::Presence => self.presence ^= true,
            Want::Edge => self.edge ^= true,
            Want::Value => self.value ^= true,
            Want::ValueUnder => self.value_under ^= true,
            Want::Span => self.span ^= true,
            Want::Irregular => self.irregular ^= true,
            Want::Key => self.key ^= true,
            Want::Keyed => self.keyed ^= true,
            Want::SiblingKey => self.sibling_key ^= true,
            Want::Beside => self.beside ^= true,
            Want::Piece(Position::Start, length) => self.starts ^= 1 << (length - 1),
            Want::Piece(Position::Inside, length) => self.inside ^= 1 << (length - 1),
            Want::Piece(Position::End, length) => self.ends ^= 1 << (length - 1),
        }
    }
}

pub(crate) trait Vocabulary {
    /// Whether namespaces and spellings are wanted. A matcher tells those apart as quickly by evaluating.
    const IS_FINE: bool = true;

    fn wants(&self, name: Name) -> &Wants;

    fn pieces(&self) -> BloomFilter<'_>;
}

/// What the index of stored documents holds. It files values by their names alone, and serves a wildcard from those.
pub(crate) struct Indexed;

impl Vocabulary for Indexed {
    fn wants(&self, name: Name) -> &Wants {
        match name {
            Name::ANY_ELEMENT | Name::ANY_ATTRIBUTE | Name::WORD => &Wants::NOTHING,
            _ => &Wants { presence: true, edge: true, spelled: true, span: true, ..Wants::NOTHING },
        }
    }

    fn pieces(&self) -> BloomFilter<'_> {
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
                spelled: true,
                span: true,
                ..Wants::NOTHING
            },
        }
    }

    fn pieces(&self) -> BloomFilter<'_> {
        BloomFilter::EMPTY
    }
}

/// What a matcher's filters use, counted so that it shrinks when they leave.
#[derive(Default)]
pub(crate) struct InUse {
    /// Filters that differ only in their values use the same, so each list is kept once.
    lists: Interner<Box<[(Tag, Want)]>>,
    names: Table<Tag, Counted>,
    pieces: PieceSet,
}

struct Counted {
    wants: Wants,
    lists: BTreeMap<Want, usize>,
}

impl InUse {
    /// Adds all that one filter uses, and returns what removes it.
    pub(crate) fn add(&mut self, mut list: Vec<(Tag, Want)>) -> Id {
        list.sort_unstable();
        list.dedup();
        let (id, is_new) = self.lists.add(list.into());
        for &(tag, want) in self.lists[id].iter().filter(|_| is_new) {
            let name =
                self.names.entry(tag).or_insert(Counted { wants: Wants::NOTHING, lists: BTreeMap::new() });
            *name.lists.entry(want).or_insert_with(|| {
                name.wants.toggle(want);
                0
            }) += 1;
        }
        id
    }

    pub(crate) fn remove(&mut self, id: Id) {
        for (tag, want) in self.lists.release(id).unwrap_or_default() {
            let name = self.names.get_mut(&tag).expect("the name was added");
            let lists = name.lists.get_mut(&want).expect("the want was added");
            *lists -= 1;
            if *lists == 0 {
                name.lists.remove(&want);
                name.wants.toggle(want);
            }
            if name.lists.is_empty() {
                self.names.remove(&tag);
            }
        }
    }

    /// Adds the pieces among a profile's factors.
    pub(crate) fn add_pieces(&mut self, factors: &[Feature]) {
        factors.iter().filter(|it| it.kind() == Kind::Piece).for_each(|&piece| self.pieces.add(piece));
    }

    pub(crate) fn remove_pieces(&mut self, factors: &[Feature]) {
        factors.iter().filter(|it| it.kind() == Kind::Piece).for_each(|&piece| self.pieces.remove(piece));
    }
}

impl Vocabulary for InUse {
    const IS_FINE: bool = false;

    #[inline]
    fn wants(&self, name: Name) -> &Wants {
        self.names.get(&name.tag()).map_or(&Wants::NOTHING, |name| &name.wants)
    }

    fn pieces(&self) -> BloomFilter<'_> {
        self.pieces.bloom_filter()
    }
}
