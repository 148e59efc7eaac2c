//! Random documents and filters over one small vocabulary, so that about a third of all pairs match and
//! the filters spread over several shards.

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

const ROOTS: [&str; 3] = ["alert", "quake", "order"];
const AREAS: [&str; 3] = ["coast", "valley", "city"];

pub(crate) fn document(random: &mut StdRng) -> String {
    let root = pick(&ROOTS, random);
    let area = pick(&AREAS, random);
    let level = random.random_range(0..5);
    let urgent = if random.random_bool(0.3) { "<urgent/>" } else { "" };
    // A few are long enough to be compressed, and fewer still to travel in chunks.
    let note = "and so on, ".repeat(match random.random_range(0..100) {
        0..2 => 30_000,
        2..10 => 500,
        _ => 1,
    });
    format!("<{root} area='{area}'><level>{level}</level>{urgent}<note>{note}</note></{root}>")
}

pub(crate) fn filter(random: &mut StdRng) -> String {
    let root = pick(&ROOTS, random);
    let area = pick(&AREAS, random);
    let level = random.random_range(0..5);
    match random.random_range(0..8) {
        0 => format!("/{root}"),
        1 => format!("/*[@area = '{area}']"),
        2 => format!("//level[. > {level}]"),
        3 => format!("/{root}[level != {level}]"),
        4 => format!("//urgent | //level[. = {level}]"),
        5 => format!("/{root} or //@area = '{area}'"),
        6 => format!("not(/{root})"),
        _ => "//urgent".into(),
    }
}

fn pick(words: &[&'static str], random: &mut StdRng) -> &'static str {
    words.choose(random).expect("there are words")
}

/// A document with so many bytes of random text, which does not compress.
pub fn noise(root: &str, bytes: usize, seed: u64) -> String {
    let mut text = vec![0; bytes];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut text);
    for byte in &mut text {
        *byte = b'?' + *byte % 64;
    }
    format!("<{root}>{}</{root}>", String::from_utf8_lossy(&text))
}
