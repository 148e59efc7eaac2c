//! The features of one name or one text.

use crate::{
    feature::{Feature, Name, Position},
    interval::{Interval, Spans, rank},
    text::Reading,
    wants::{Vocabulary, Wants},
};

const RECENT: usize = 128;

pub(super) struct Found<'a, V> {
    pub(super) vocabulary: &'a V,
    features: Vec<Feature>,
    /// Drops most repeats before they reach the sort.
    recent: [Feature; RECENT],
    numbers: Vec<Interval>,
}

/// A text, read as a value at most once however many names it is filed under.
pub(super) struct Text<'a> {
    folded: &'a str,
    reading: Option<Reading>,
}

impl<'a> Text<'a> {
    pub(super) const EMPTY_NODE: Self = Self { folded: "", reading: Some(Reading::EMPTY_TEXT_NODE) };

    pub(super) fn trimmed(folded: &'a str) -> Self {
        let folded = folded.strip_prefix(' ').unwrap_or(folded);
        Self { folded: folded.strip_suffix(' ').unwrap_or(folded), reading: None }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.folded.is_empty()
    }

    pub(super) fn reading(&mut self) -> Reading {
        *self.reading.get_or_insert_with(|| Reading::of(self.folded))
    }
}

impl<'a, V: Vocabulary> Found<'a, V> {
    pub(super) fn new(vocabulary: &'a V) -> Self {
        Self {
            vocabulary,
            features: Vec::with_capacity(120),
            recent: [Feature::ZERO; _],
            numbers: Vec::new(),
        }
    }

    pub(super) fn finish(mut self) -> (Vec<Feature>, Spans) {
        self.features.sort_unstable();
        self.features.dedup();
        (self.features, Spans::of(self.numbers))
    }

    fn add(&mut self, feature: Feature) {
        let (tag, rest) = feature.halves();
        let recent = &mut self.recent[(tag ^ rest) as usize % RECENT];
        if *recent != feature || feature == Feature::ZERO {
            *recent = feature;
            self.features.push(feature);
        }
    }

    pub(super) fn structure(&mut self, name: Name, wants: &Wants, parent: Name) {
        if wants.presence {
            self.add(Feature::present(name.tag()));
        }
        if wants.edge {
            self.add(Feature::edge(parent, name));
        }
    }

    /// All but the pieces inside. A text child has no `parent` to give.
    pub(super) fn text(&mut self, name: Name, wants: &Wants, parent: Option<Name>, text: &mut Text) {
        if wants.value | wants.value_under | wants.span {
            self.value(name, wants, parent, text.reading());
        }
        let bytes = text.folded.as_bytes();
        for length in lengths(wants.starts, bytes.len()) {
            self.piece(Feature::piece(name, Position::Start, &bytes[..length]));
        }
        for length in lengths(wants.ends, bytes.len()) {
            self.piece(Feature::piece(name, Position::End, &bytes[bytes.len() - length..]));
        }
    }

    fn value(&mut self, name: Name, wants: &Wants, parent: Option<Name>, reading: Reading) {
        if wants.value {
            self.add(Feature::value(name, reading.hash()));
        }
        if let Some(parent) = parent.filter(|_| wants.value_under) {
            self.add(Feature::value_under(parent, name, reading.hash()));
        }
        let span = match reading {
            Reading::Number(number) => Interval { tag: name.tag(), low: rank(number), high: rank(number) },
            Reading::LongNumber(_) => {
                self.add(Feature::any(name.tag()));
                Interval::unbounded(name.tag())
            }
            Reading::Text(_) => return,
        };
        if wants.span {
            self.numbers.push(span);
        }
    }

    /// The pieces inside.
    pub(super) fn scan(&mut self, name: Name, wants: &Wants, text: &Text) {
        let sieve = self.vocabulary.pieces();
        for length in lengths(wants.inside, text.folded.len()) {
            let mut window = 0;
            let mask = u64::MAX >> (64 - 8 * length);
            let piece = |byte: &u8| {
                window = window << 8 | u64::from(*byte);
                Feature::inside(name, window & mask)
            };
            let pieces = text.folded.as_bytes().iter().map(piece);
            pieces.filter(|&piece| sieve.may_contain(piece)).for_each(|piece| self.add_rare(piece));
        }
    }

    /// Kept out of the loop that runs at every byte.
    #[cold]
    #[inline(never)]
    fn add_rare(&mut self, piece: Feature) {
        self.add(piece);
    }

    fn piece(&mut self, piece: Feature) {
        if self.vocabulary.pieces().may_contain(piece) {
            self.add(piece);
        }
    }
}

/// The lengths in a set, in which bit 0 stands for 1, up to a limit.
fn lengths(mut set: u64, limit: usize) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let length = set.trailing_zeros() as usize + 1;
        let fits = set != 0 && length <= limit;
        set &= set.wrapping_sub(1);
        fits.then_some(length)
    })
}
