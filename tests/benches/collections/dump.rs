//! Made-up papers of 1 KB, whose words follow Zipf's law.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use anyhow::Result;
use rand::{RngExt, SeedableRng, rngs::StdRng};

const VOCABULARY: f64 = 200_000.0;
const RECORD_BYTES: usize = 1000;
const QUERIES: usize = 101;

/// Commoner words are shorter.
fn word(rank: usize) -> String {
    let digits = std::iter::successors(Some(rank), |rest| Some(rest / 90).filter(|&rest| rest > 0));
    digits
        .flat_map(|it| [b"bcdfghjklmnprstvwz"[it % 90 / 5], b"aeiou"[it % 5]])
        .chain(*b"n")
        .map(char::from)
        .collect()
}

fn words(count: usize, random: &mut StdRng) -> String {
    Vec::from_iter((0..count).map(|_| word(VOCABULARY.powf(random.random()) as usize))).join(" ")
}

/// One record a line. Returns the size.
pub(crate) fn write(path: &Path, records: usize) -> Result<u64> {
    let mut file = BufWriter::new(File::create(path)?);
    let random = &mut StdRng::seed_from_u64(1);
    writeln!(file, "<papers>")?;
    for key in 0..records {
        let [first, second, title, journal] = [2, 2, 9, 1].map(|count| words(count, random));
        let mut record = format!(
            "<article key='{key}'><author>{first}</author><author>{second}</author><title>{title}</title>\
             <journal>{journal}</journal><year>{}</year><abstract>",
            random.random_range(1990..2025)
        );
        while record.len() < RECORD_BYTES - 50 {
            record += &(words(12, random) + ". ");
        }
        writeln!(file, "{record}</abstract></article>")?;
    }
    writeln!(file, "</papers>")?;
    Ok(file.into_inner()?.metadata()?.len())
}

/// By the ranks of their words. One of rank 100 is in about a tenth of the records.
pub(crate) fn queries() -> [(&'static str, Vec<String>); 3] {
    let random = &mut StdRng::seed_from_u64(2);
    let mut draw = |count, ranks: std::ops::Range<usize>| {
        let mut query =
            || Vec::from_iter((0..count).map(|_| word(random.random_range(ranks.clone())))).join(" ");
        Vec::from_iter((0..QUERIES).map(|_| query()))
    };
    [
        ("one rare word", draw(1, 5000..50_000)),
        ("two middling words", draw(2, 200..2000)),
        ("two common words", draw(2, 20..200)),
    ]
}
