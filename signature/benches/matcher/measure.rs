//! Clocks, and the round that most figures are a median of.

use std::hint::black_box;

use cpu_time::ThreadTime;
use netx_signature::Matcher;
use netx_xpath::{Context, Document, Filter, FilterSource, Limits, roxmltree};

pub(crate) const CONTEXT: Context = Context::at(0, u64::MAX);
pub(crate) const MILLION: usize = 1_000_000;

/// A bare XPath, or JSON.
pub(crate) fn compile(filter: &str) -> Filter {
    let source = match filter.starts_with('{') {
        true => FilterSource::from_json(&serde_json::from_str(filter).unwrap()).unwrap(),
        false => filter.into(),
    };
    Filter::compile(&source, &Limits::default()).unwrap()
}

pub(crate) fn parse(xml: &str) -> Document {
    Document::parse(xml.as_bytes(), &Limits::default()).unwrap()
}

/// This thread's processor time, which other work on the machine disturbs less than it does the clock.
pub(crate) fn micros<T>(work: impl FnOnce() -> T) -> f64 {
    let start = ThreadTime::now();
    black_box(work());
    start.elapsed().as_secs_f64() * 1e6
}

pub(crate) fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

pub(crate) fn resident_bytes() -> usize {
    memory_stats::memory_stats().unwrap().physical_mem
}

pub(crate) fn loaded(xpaths: impl Iterator<Item = String>) -> Matcher<usize> {
    let mut matcher = Matcher::default();
    xpaths.enumerate().for_each(|(key, xpath)| matcher.insert(key, compile(&xpath)));
    matcher
}

/// Microseconds a document for roxmltree alone, with the text already decoded and in the cache.
pub(crate) fn parsing(batch: &[String]) -> f64 {
    let parse = |xml: &String| {
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        black_box(roxmltree::Document::parse_with_options(xml, options).unwrap());
    };
    let parse_all = || batch.iter().for_each(parse);
    parse_all();
    micros(parse_all) / batch.len() as f64
}

/// Microseconds a document, over one batch.
#[derive(Clone, Copy)]
pub(crate) struct Round {
    pub(crate) parsing: f64,
    pub(crate) matching: f64,
}

impl Round {
    /// Matching takes in decoding, parsing, signing, the index and exact evaluation. It meets each document once,
    /// so the filters that it reaches are as cold as in real use.
    pub(crate) fn run(matcher: &Matcher<usize>, batch: &[String]) -> Self {
        let parsing = parsing(batch);
        let matching =
            micros(|| batch.iter().for_each(|xml| drop(black_box(matcher.matches(&parse(xml), &CONTEXT)))));
        Self { parsing, matching: matching / batch.len() as f64 }
    }

    pub(crate) fn ratio(&self) -> f64 {
        self.matching / self.parsing
    }
}

pub(crate) fn median_of(rounds: &[Round], figure: impl Fn(&Round) -> f64) -> f64 {
    median(rounds.iter().map(figure).collect())
}

pub(crate) fn batch(count: usize, document: impl FnMut() -> String) -> Vec<String> {
    std::iter::repeat_with(document).take(count).collect()
}
