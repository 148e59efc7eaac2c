//! The pieces of text that filters look for, behind a test quick enough to run at every byte of a document.
//!
//! An Aho-Corasick automaton would have to be rebuilt whenever a filter came or went. A Bloom filter whose bits for
//! one piece lie in one word can be mended a word at a time, from a list in the same order.

use std::collections::{BTreeMap, btree_map::Entry};

use crate::feature::Feature;

/// Past this many pieces a word, the words are doubled. At this many, about 1 test in 130 passes wrongly.
const PIECES_A_WORD: usize = 4;

pub(crate) struct PieceSet {
    /// How many filters use each piece, by its hash.
    users: BTreeMap<u64, u32>,
    /// A power of two of them, chosen by the hash's leading bits.
    words: Vec<u64>,
    /// From here on, words may still have their twin's bits from the last doubling.
    mended: usize,
}

impl Default for PieceSet {
    fn default() -> Self {
        Self { users: BTreeMap::new(), words: vec![0; 64], mended: 64 }
    }
}

fn hash(piece: Feature) -> u64 {
    let (tag, rest) = piece.halves();
    u64::from(tag ^ rest).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn bits(hash: u64) -> u64 {
    1 << (hash >> 20 & 63) | 1 << (hash >> 26 & 63) | 1 << (hash >> 32 & 63)
}

/// The test alone, small enough to stay in registers during a scan.
#[derive(Clone, Copy)]
pub(crate) struct BloomFilter<'a> {
    words: &'a [u64],
    shift: u32,
}

impl BloomFilter<'_> {
    pub(crate) const EMPTY: Self = Self { words: &[0; 2], shift: 63 };

    /// False only if no filter needs it.
    #[inline]
    pub(crate) fn may_contain(self, piece: Feature) -> bool {
        let hash = hash(piece);
        bits(hash) & !self.words[(hash >> self.shift) as usize] == 0
    }
}

impl PieceSet {
    fn shift(&self) -> u32 {
        64 - self.words.len().trailing_zeros()
    }

    pub(crate) fn bloom_filter(&self) -> BloomFilter<'_> {
        BloomFilter { words: &self.words, shift: self.shift() }
    }

    pub(crate) fn add(&mut self, piece: Feature) {
        if self.users.len() > self.words.len() * PIECES_A_WORD {
            self.words = self.words.iter().flat_map(|&word| [word, word]).collect();
            self.mended = 0;
        }
        for _ in 0..4 {
            if self.mended < self.words.len() {
                self.mend(self.mended);
                self.mended += 1;
            }
        }
        let hash = hash(piece);
        let shift = self.shift();
        *self.users.entry(hash).or_default() += 1;
        self.words[(hash >> shift) as usize] |= bits(hash);
    }

    /// Undoes one `add`.
    pub(crate) fn remove(&mut self, piece: Feature) {
        let Entry::Occupied(mut users) = self.users.entry(hash(piece)) else { return };
        *users.get_mut() -= 1;
        if *users.get() == 0 {
            users.remove();
            self.mend((hash(piece) >> self.shift()) as usize);
        }
    }

    fn mend(&mut self, word: usize) {
        let first = (word as u64) << self.shift();
        let hashes = self.users.range(first..=first | ((1 << self.shift()) - 1));
        self.words[word] = hashes.fold(0, |word, (&hash, _)| word | bits(hash));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::feature::Name;

    #[test]
    fn it_keeps_what_is_in_use_and_forgets_most_of_the_rest() {
        let piece = |n| Feature::inside(Name(7 << 32), n);
        let mut set = PieceSet::default();
        (0..6000).chain(0..1000).for_each(|n| set.add(piece(n)));
        (0..3000).for_each(|n| set.remove(piece(n)));
        assert!((0..1000).chain(3000..6000).all(|n| set.bloom_filter().may_contain(piece(n))));
        assert!((1000..3000).filter(|&n| set.bloom_filter().may_contain(piece(n))).count() < 20);
    }
}
