//! Bloom filters of document ids, and the counting filters that holders fold them from.
//!
//! The number of hashes is fixed and sizes are powers of two. So the upper half of a filter can be laid over
//! the lower, which gives exactly the filter that would have been built at that size.

use netx_schemas::{DocumentId, words::FilterBits};

/// Within a quarter of the least traffic for lists that differ in size by up to a thousand times.
const HASHES: usize = 8;

const BITS_MIN: usize = 64;
const BITS_MAX: usize = 1 << 24;

/// A counting filter has at least this many counters for each id, which is the most that is worth sending.
const COUNTERS_PER_ID: usize = 24;

/// An id is a hash already. Its first eight bytes are its fingerprint, and each three after them pick a bit.
fn picks(id: DocumentId, bits: usize) -> impl Iterator<Item = usize> {
    (0..HASHES).map(move |hash| {
        let [a, b, c] = [8, 9, 10].map(|first| id.0[first + 3 * hash]);
        u32::from_le_bytes([a, b, c, 0]) as usize & (bits - 1)
    })
}

/// The chance that a stranger passes a filter of so many ids.
pub fn false_positive_rate(bits: usize, ids: usize) -> f64 {
    (1.0 - (-((HASHES * ids) as f64) / bits as f64).exp()).powi(HASHES as i32)
}

/// The sizes that a filter can have, in bits.
pub fn sizes() -> impl Iterator<Item = usize> {
    (BITS_MIN.ilog2()..=BITS_MAX.ilog2()).map(|power| 1 << power)
}

/// The size that costs the least traffic, and that cost: the filter's bits, plus `error_bits` for each of
/// the `strangers` that passes it (Chen et al., 2008).
pub fn cheapest(ids: usize, strangers: f64, error_bits: f64) -> (usize, f64) {
    let cost = |bits| (bits, bits as f64 + error_bits * strangers * false_positive_rate(bits, ids));
    sizes().map(cost).fold(cost(BITS_MIN), |best, next| if next.1 < best.1 { next } else { best })
}

/// A Bloom filter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bloom(FilterBits);

impl Bloom {
    /// A filter of some ids, in one of the [`sizes`].
    pub fn of(ids: impl IntoIterator<Item = DocumentId>, bits: usize) -> Self {
        let mut bytes = vec![0; bits / 8];
        ids.into_iter().for_each(|id| picks(id, bits).for_each(|bit| bytes[bit / 8] |= 1 << (bit % 8)));
        Self(FilterBits(bytes))
    }

    /// The filter that a peer sent, if it has one of the [`sizes`].
    pub fn from_wire(bits: FilterBits) -> Option<Self> {
        sizes().any(|size| size == 8 * bits.0.len()).then_some(Self(bits))
    }

    /// The filter as it travels.
    pub fn into_wire(self) -> FilterBits {
        self.0
    }

    /// Its size.
    pub fn bits(&self) -> usize {
        8 * self.0.0.len()
    }

    /// True of every id that it was made of, and of a few others.
    pub fn passes(&self, id: DocumentId) -> bool {
        picks(id, self.bits()).all(|bit| self.0.0[bit / 8] & (1 << (bit % 8)) != 0)
    }
}

/// A Bloom filter with a counter of four bits for each bit, so that ids can be removed (Fan et al., 2000).
///
/// Each block holds 64 counters, one word for each binary digit. Folding is then a few ORs a block.
#[derive(Clone, Debug)]
pub struct Counting(Vec<[u64; 4]>);

impl Counting {
    /// An empty filter with room for so many ids.
    pub fn with_room(ids: usize) -> Self {
        let counters = (ids * COUNTERS_PER_ID).next_power_of_two().clamp(BITS_MIN, BITS_MAX);
        Self(vec![[0; 4]; counters / 64])
    }

    /// Whether it still has room for so many ids.
    pub fn has_room(&self, ids: usize) -> bool {
        (ids * COUNTERS_PER_ID).min(BITS_MAX) <= 64 * self.0.len()
    }

    /// Adds an id.
    pub fn insert(&mut self, id: DocumentId) {
        self.count(id, 0);
    }

    /// Takes out an id that was added.
    pub fn remove(&mut self, id: DocumentId) {
        self.count(id, u64::MAX);
    }

    /// A carry runs on through ones, and a borrow through zeros, which `inversion` turns into ones.
    fn count(&mut self, id: DocumentId, inversion: u64) {
        for counter in picks(id, 64 * self.0.len()) {
            let digits = &mut self.0[counter / 64];
            let mut carry = 1 << (counter % 64);
            // A full counter has lost count. It stays full, since a false negative must never come of it.
            if digits.iter().fold(carry, |full, digit| full & digit) == 0 {
                for digit in digits {
                    (*digit, carry) = (*digit ^ carry, (*digit ^ inversion) & carry);
                }
            }
        }
    }

    /// The plain filter in one of the [`sizes`], unless that is larger than this one.
    pub fn fold(&self, bits: usize) -> Option<Bloom> {
        if bits > 64 * self.0.len() {
            return None;
        }
        let mut words = vec![0; bits / 64];
        for layer in self.0.chunks(words.len()) {
            words.iter_mut().zip(layer).for_each(|(word, [a, b, c, d])| *word |= a | b | c | d);
        }
        Some(Bloom(FilterBits(words.into_iter().flat_map(u64::to_le_bytes).collect())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(numbers: std::ops::Range<u32>) -> impl Iterator<Item = DocumentId> {
        numbers.map(|number| DocumentId::of(&number.to_le_bytes()))
    }

    #[test]
    fn folding_after_removals_gives_the_filter_of_what_is_left() {
        let mut counting = Counting::with_room(1000);
        ids(0..1000).for_each(|id| counting.insert(id));
        ids(0..700).for_each(|id| counting.remove(id));
        for bits in [64, 2048, 32_768] {
            assert_eq!(counting.fold(bits), Some(Bloom::of(ids(700..1000), bits)));
        }
        assert_eq!(counting.fold(65_536), None);
    }

    #[test]
    fn overflowing_counters_lose_no_id() {
        let mut counting = Counting::with_room(1);
        ids(0..130).for_each(|id| counting.insert(id));
        ids(5..130).for_each(|id| counting.remove(id));
        let filter = counting.fold(64).unwrap();
        assert!(ids(0..5).all(|id| filter.passes(id)));
    }

    #[test]
    fn strangers_pass_at_the_predicted_rate_and_more_of_them_call_for_more_bits() {
        let filter = Bloom::of(ids(0..1000), 8192);
        let passed = ids(1000..51_000).filter(|&id| filter.passes(id)).count() as f64;
        assert!((passed / 50_000.0 / false_positive_rate(8192, 1000) - 1.0).abs() < 0.2);
        assert!(cheapest(1000, 1e3, 88.0).0 < cheapest(1000, 1e6, 88.0).0);
    }
}
