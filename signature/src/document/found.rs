//! The features of one name or one text.

use netx_xpath::Document;

use crate::{
    feature::{Feature, Key, Name, Position, Spelling},
    interval::{Area, Interval, Spans, rank},
    text::Reading,
    wants::{Vocabulary, Wants},
};

const RECENT: usize = 128;

/// An element with more pairs of siblings than this gives ANY(name) in their place.
const PAIRS_MAX: usize = 256;

/// A decimal holds any number of so many digits.
const PLAIN_BYTES_MAX: usize = 28;

/// Past this many areas, neighbours in the document share a box.
const AREAS_MAX: usize = 64;

/// What a document has of the things that someone wants.
pub(crate) struct Gathered {
    /// Distinct and ascending.
    pub(crate) features: Vec<Feature>,
    pub(crate) spans: Spans,
    /// The spans have one box around them all.
    pub(crate) areas: Vec<Area>,
}

/// An element's value, kept until its siblings have been read.
pub(super) struct Sibling<'a> {
    pub(super) name: Name,
    pub(super) wants: &'a Wants,
    pub(super) value: u64,
}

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
    spelling: Option<Spelling>,
    reading: Option<Reading>,
}

impl<'a> Text<'a> {
    pub(super) const EMPTY_NODE: Self =
        Self { folded: "", spelling: None, reading: Some(Reading::EMPTY_TEXT_NODE) };

    pub(super) fn trimmed(folded: &'a str) -> Self {
        let folded = folded.strip_prefix(' ').unwrap_or(folded);
        Self { folded: folded.strip_suffix(' ').unwrap_or(folded), spelling: None, reading: None }
    }

    pub(super) fn spelled(self, spelling: Spelling) -> Self {
        Self { spelling: Some(spelling), ..self }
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

    /// Adds what belongs to the document as a whole.
    pub(super) fn finish(mut self, document: &Document) -> Gathered {
        if self.vocabulary.wants(Name::WORD).value {
            self.features.extend(document.distinct_words().iter().map(|&word| Feature::word(word)));
        }
        let starts = self.vocabulary.wants(Name::WORD).starts;
        if starts != 0 {
            document.each_passage(|passage| {
                passage.each_folded(|word, _| {
                    for length in lengths(starts, word.len()) {
                        self.piece(Feature::piece(Name::WORD, Position::Start, &word.as_bytes()[..length]));
                    }
                });
            });
        }
        let mut areas = Vec::new();
        if self.vocabulary.wants(Name::LATITUDE).span {
            let all = Vec::from_iter(document.areas().into_iter().map(Area::of));
            let neighbours = all.chunks(all.len().div_ceil(AREAS_MAX).max(1));
            areas.extend(neighbours.filter_map(|areas| areas.iter().copied().reduce(Area::cover)));
            self.numbers.extend(areas.iter().flat_map(|area| area.0));
        }
        self.features.sort_unstable();
        self.features.dedup();
        Gathered { features: self.features, spans: Spans::of(self.numbers), areas }
    }

    /// The pairs among the children of one element.
    pub(super) fn pairs(&mut self, children: &[Sibling]) {
        let keys = children.iter().filter(|child| child.wants.sibling_key);
        let values = children.iter().filter(|child| child.wants.beside);
        let are_many = keys.clone().count() * values.clone().count() > PAIRS_MAX;
        for &Sibling { name, value, .. } in values {
            if are_many {
                self.add(Feature::any(name.tag()));
                continue;
            }
            for key in keys.clone().filter(|key| key.name != name) {
                self.add(Feature::value_beside(Key::new(key.name, key.value), name, value));
            }
        }
    }

    pub(super) fn add(&mut self, feature: Feature) {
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
        if wants.reading() {
            self.value(name, wants, parent, text);
        }
        let bytes = text.folded.as_bytes();
        for length in lengths(wants.starts, bytes.len()) {
            self.piece(Feature::piece(name, Position::Start, &bytes[..length]));
        }
        for length in lengths(wants.ends, bytes.len()) {
            self.piece(Feature::piece(name, Position::End, &bytes[bytes.len() - length..]));
        }
    }

    fn value(&mut self, name: Name, wants: &Wants, parent: Option<Name>, text: &mut Text) {
        let reading = text.reading();
        if wants.spelled {
            let value = Feature::value(name, reading.hash());
            self.add(text.spelling.filter(|_| reading.is_text()).map_or(value, |it| value.spelled(it)));
        }
        if wants.value {
            self.add(Feature::value(name, reading.hash()));
        }
        if let Some(parent) = parent.filter(|_| wants.value_under) {
            self.add(Feature::value_under(parent, name, reading.hash()));
        }
        if wants.irregular {
            let is_plain = matches!(reading, Reading::Number(_))
                && text.folded.len() <= PLAIN_BYTES_MAX
                && !text.folded.contains('e');
            for is_whole in [false, true]
                .into_iter()
                .filter(|&is_whole| !is_plain || is_whole && text.folded.contains('.'))
            {
                self.add(Feature::irregular(name, is_whole));
            }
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
        let bloom_filter = self.vocabulary.pieces();
        for length in lengths(wants.inside, text.folded.len()) {
            let mut window = 0;
            let mask = u64::MAX >> (64 - 8 * length);
            let piece = |byte: &u8| {
                window = window << 8 | u64::from(*byte);
                Feature::inside(name, window & mask)
            };
            let pieces = text.folded.as_bytes().iter().map(piece);
            pieces.filter(|&piece| bloom_filter.may_contain(piece)).for_each(|piece| self.add_rare(piece));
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
