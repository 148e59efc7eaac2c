//! Documents and queries whose words follow Zipf's law.

use bytes::Bytes;
use rand::{RngExt, rngs::StdRng};

const EXPONENT: f64 = 1.2;

/// With six letters and a space each, these make a document of 1 KB.
const DOCUMENT_WORDS: usize = 144;

/// Queries leave out this many of the commonest words.
pub(crate) const STOP_WORDS: usize = 100;

/// Words are known by their rank, from 0.
pub(crate) struct Vocabulary {
    /// The weight of the words up to each.
    cumulative: Vec<f64>,
}

pub(crate) fn spell(rank: usize) -> String {
    (0..6).map(|place| char::from(b'a' + (rank / 26usize.pow(place) % 26) as u8)).collect()
}

pub(crate) fn xml(words: &[usize]) -> Bytes {
    let text: Vec<_> = words.iter().map(|&rank| spell(rank)).collect();
    format!("<text>{}</text>", text.join(" ")).into()
}

impl Vocabulary {
    pub(crate) fn new(size: usize) -> Self {
        let sums = (1..=size).scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-EXPONENT);
            Some(*sum)
        });
        Self { cumulative: sums.collect() }
    }

    fn draw(&self, from: f64, random: &mut StdRng) -> usize {
        let weight = random.random_range(from..self.cumulative[self.cumulative.len() - 1]);
        self.cumulative.partition_point(|&sum| sum <= weight)
    }

    pub(crate) fn document(&self, random: &mut StdRng) -> Vec<usize> {
        (0..DOCUMENT_WORDS).map(|_| self.draw(0.0, random)).collect()
    }

    /// Distinct words.
    pub(crate) fn query(&self, length: usize, random: &mut StdRng) -> Vec<usize> {
        let mut words = Vec::new();
        while words.len() < length {
            let word = self.draw(self.cumulative[STOP_WORDS - 1], random);
            if !words.contains(&word) {
                words.push(word);
            }
        }
        words
    }
}
